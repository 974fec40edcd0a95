//! Numbers and times for people to read.

use std::time::Duration;

use frazil_ledger::Spans;

pub const DRY_RUN: &str = "Dry run: nothing was changed.";

/// Prints a line. A reader that has gone away, as `head` does, is no reason to stop half-way.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        _ = writeln!(std::io::stdout(), $($line)*);
    }};
}
pub(crate) use say;

/// `1,234,567`
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 row`, `1,200 rows`
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(0);
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn bytes(size: u64) -> String {
    bytesize::ByteSize(size).to_string()
}

/// For a time in milliseconds since the epoch.
pub fn ago(time: Option<i64>) -> String {
    let Some(time) = time else { return "never".into() };
    let seconds = (chrono::Utc::now().timestamp_millis().saturating_sub(time) / 1000).max(0) as u64;
    let exact = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    format!("{} ago", exact.split(' ').take(2).collect::<Vec<_>>().join(" "))
}

/// The first few ranges, and how many more there are.
pub fn some_of(offsets: &Spans) -> String {
    const SHOWN: usize = 8;
    let (shown, rest) = offsets.ranges().split_at(offsets.ranges().len().min(SHOWN));
    let shown = Spans::from_iter(shown.iter().cloned());
    if rest.is_empty() {
        shown.to_string()
    } else {
        format!("{shown} and {}", counted(rest.len(), "more range"))
    }
}

/// Records' text must not reach the terminal as control codes.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
        .collect()
}
