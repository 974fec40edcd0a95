//! The results as the table and the chart of `docs/performance.md`.

use std::fmt::Write;

use frazil_tests::repository;

use super::workloads::Name;
use super::{Comparison, Outcome, Results};

const BEGIN: &str = "<!-- Written by `bench/run peers`. -->\n";
const END: &str = "<!-- The end of what it writes. -->\n";
const HEADER: &str = "| Workload | Writer | Records per CPU-second | Against the best peer | With compaction | Wall, s | First row, s | Peak memory, MB | Files | Bytes a record |\n|---|---|---|---|---|---|---|---|---|---|\n";

/// Upserts count at equal results, and so with the compaction that removes Flink's equality deletes.
fn rate(name: Name, outcome: &Outcome) -> f64 {
    outcome
        .with_compaction
        .filter(|_| name == Name::Upserts)
        .unwrap_or(outcome.records_per_cpu_second)
}

fn best_peer(name: Name, comparison: &Comparison) -> Option<f64> {
    comparison.peers.iter().map(|peer| rate(name, peer)).max_by(f64::total_cmp)
}

/// To three digits.
fn rounded(rate: f64) -> String {
    let unit = 10f64.powi((rate.log10() as i32 - 2).max(0));
    let digits = ((rate / unit).round() * unit).to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

fn rows(name: Name, comparison: &Comparison) -> String {
    let best = best_peer(name, comparison);
    let times = |rate: Option<f64>| {
        rate.zip(best).map_or(String::new(), |(rate, best)| format!("{:.1}x", rate / best))
    };
    let row = |(index, outcome): (usize, &Outcome)| {
        let is_own = index < comparison.frazil.len();
        format!(
            "| {} | {} | {} | {} | {} | {:.1} | {:.1} | {:.0} | {} | {:.1} |\n",
            if index == 0 { name.title() } else { "" },
            outcome.writer,
            rounded(rate(name, outcome)),
            times(is_own.then(|| rate(name, outcome))),
            times(outcome.with_compaction.filter(|_| is_own)),
            outcome.wall_seconds,
            outcome.first_row_seconds,
            outcome.peak_megabytes,
            outcome.files,
            outcome.bytes as f64 / outcome.records as f64,
        )
    };
    comparison.frazil.iter().chain(&comparison.peers).enumerate().map(row).collect()
}

pub fn details(name: Name, comparison: &Comparison) -> String {
    format!("{HEADER}{}", rows(name, comparison))
}

pub fn publish(results: &Results) {
    let mut text = HEADER.to_owned();
    text.extend(results.iter().map(|(name, comparison)| rows(*name, comparison)));
    text.push('\n');
    for (name, comparison) in results {
        text.extend(
            comparison
                .absent
                .iter()
                .map(|(peer, why)| format!("- {}, not {peer}: {why}\n", name.title())),
        );
    }
    let path = repository().join("docs/performance.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, after) = (page.split_once(BEGIN).unwrap().0, page.split_once(END).unwrap().1);
    std::fs::write(&path, format!("{before}{BEGIN}\n{}\n\n{END}{after}", text.trim_end())).unwrap();
    std::fs::write(path.with_file_name("side-by-side.svg"), chart(results)).unwrap();
}

/// Each writer's rate as a multiple of the best peer's.
fn chart(results: &Results) -> String {
    const LEFT: f64 = 330.0;
    const UNIT: f64 = 40.0;
    const LONGEST: f64 = 10.0;
    let (mut marks, mut y) = (String::new(), 40);
    for (name, comparison) in results {
        let Some(best) = best_peer(*name, comparison) else { continue };
        _ = writeln!(
            marks,
            r#"<text x="10" y="{}" font-weight="bold">{}</text>"#,
            y + 11,
            name.title()
        );
        for (outcomes, colour) in [(&comparison.frazil, "#0b6fb0"), (&comparison.peers, "#9aa8b5")]
        {
            for outcome in outcomes {
                let (times, writer) =
                    (rate(*name, outcome) / best, outcome.writer.replace('`', ""));
                let (width, baseline) = (times.min(LONGEST) * UNIT, y + 11);
                _ = writeln!(
                    marks,
                    r#"<text x="{}" y="{baseline}" text-anchor="end">{writer}</text><rect x="{LEFT}" y="{y}" width="{width:.0}" height="13" fill="{colour}"/><text x="{:.0}" y="{baseline}">{times:.1}x</text>"#,
                    LEFT - 6.0,
                    LEFT + width + 6.0,
                );
                y += 16;
            }
        }
        y += 12;
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"790\" height=\"{y}\" font-family=\"sans-serif\" font-size=\"11\" fill=\"#16232f\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
         <text x=\"10\" y=\"22\" font-size=\"14\">Records per CPU-second, against the best peer</text>\n{marks}</svg>\n"
    )
}
