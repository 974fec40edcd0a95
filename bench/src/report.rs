//! Tables of what processes used.

use frazil_tests::process::Usage;

pub fn header() {
    println!("| Work | Records | Wall, ms | CPU, ms | Records per CPU-second | Peak memory, MB |");
    println!("|---|---|---|---|---|---|");
}

pub fn row(work: &str, records: usize, usage: &Usage) {
    let Usage { wall, cpu, peak_memory } = usage;
    // Below this the clock's steps are too coarse for a rate.
    let rate = if cpu.as_millis() >= 100 {
        format!("{:.0}", records as f64 / cpu.as_secs_f64())
    } else {
        String::new()
    };
    println!(
        "| {work} | {records} | {} | {} | {rate} | {peak_memory:.0} |",
        wall.as_millis(),
        cpu.as_millis()
    );
}
