//! What a process has used, from Linux's `/proc`.

use std::process::Output;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::lambda::Function;
use crate::project::{Project, succeeded};

/// All threads, ended ones and waited-for children included, in steps of 10 ms. Zero for a process
/// that has been waited for.
pub fn cpu_time(process_id: u32) -> Duration {
    let Ok(stat) = std::fs::read_to_string(format!("/proc/{process_id}/stat")) else {
        return Duration::ZERO;
    };
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

/// Of all processes and cores.
pub fn machine_cpu_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks = Vec::from_iter(
        stat.split_whitespace().skip(1).take(7).map(|ticks| ticks.parse::<u64>().unwrap()),
    );
    // Less those of idling and of waiting for a disk.
    Duration::from_millis(10 * (ticks.iter().sum::<u64>() - ticks[3] - ticks[4]))
}

/// The process itself comes first.
pub fn descendants(process_id: u32) -> Vec<u32> {
    let threads =
        std::fs::read_dir(format!("/proc/{process_id}/task")).into_iter().flatten().flatten();
    let children = String::from_iter(
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()),
    );
    let others = children.split_whitespace().flat_map(|child| descendants(child.parse().unwrap()));
    [process_id].into_iter().chain(others).collect()
}

/// In megabytes. `None` once the process has ended.
pub fn peak_memory(process_id: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

pub struct Usage {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_memory: f64,
}

impl Usage {
    /// Of a process that still runs.
    pub fn so_far(process: &Child, started: Instant) -> Self {
        let id = process.id().unwrap();
        Self { wall: started.elapsed(), cpu: cpu_time(id), peak_memory: peak_memory(id).unwrap() }
    }
}

/// Runs a command that must succeed.
pub async fn measure(mut command: Command) -> Usage {
    let started = Instant::now();
    let mut child = command.spawn().unwrap();
    let (id, stdout, stderr) = (child.id().unwrap(), child.stdout.take(), child.stderr.take());
    // Not `wait_with_output`, as waiting for the process removes it from /proc.
    let (usage, stdout, stderr) =
        tokio::join!(usage_at_end(id, started), drain(stdout), drain(stderr));
    succeeded(Output { status: child.wait().await.unwrap(), stdout, stderr });
    usage
}

async fn usage_at_end(process_id: u32, started: Instant) -> Usage {
    let mut peak = 0.0;
    while let Some(so_far) = peak_memory(process_id) {
        peak = so_far;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Usage { wall: started.elapsed(), cpu: cpu_time(process_id), peak_memory: peak }
}

/// A process whose pipe is full would never end.
async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes).await.unwrap();
    }
    bytes
}

/// Invokes a function with each event in turn, from a cold start on.
pub async fn measure_function(
    project: &Project,
    name: &str,
    events: impl IntoIterator<Item = Vec<u8>>,
) -> Usage {
    let started = Instant::now();
    let mut function = Function::start(project, name, &[]).await;
    for event in events {
        function.invoke(event).await.unwrap();
    }
    Usage::so_far(&function.process, started)
}

/// The same for one tick of the commit or compact function's schedule.
pub async fn measure_scheduled(project: &Project, name: &str) -> Usage {
    measure_function(project, name, [b"{}".into()]).await
}
