//! What an ingest, a commit or a round of maintenance has done, in words.

use frazil_pipeline::commit::CommitReport;
use frazil_pipeline::ingest::Ingested;
use frazil_pipeline::maintenance::MaintenanceReport;

use crate::text::{bytes, counted, grouped};

pub fn describe_ingest(counts: Ingested) -> String {
    let mut parts = vec![counted(counts.rows, "row")];
    parts.extend(
        (counts.rescued > 0).then(|| format!("{} with rescued values", grouped(counts.rescued))),
    );
    parts.extend((counts.dead_letters > 0).then(|| counted(counts.dead_letters, "dead letter")));
    parts.extend(
        (counts.duplicates > 0)
            .then(|| format!("{} skipped", counted(counts.duplicates, "duplicate"))),
    );
    parts.extend((counts.derived_rows > 0).then(|| counted(counts.derived_rows, "derived row")));
    parts.extend(
        (counts.derived_dead_letters > 0)
            .then(|| counted(counts.derived_dead_letters, "derived dead letter")),
    );
    parts.join(", ")
}

pub fn describe_commit(report: CommitReport) -> String {
    if report.snapshots == 0 {
        return "nothing to commit".into();
    }
    let dead_letters = if report.dead_letters > 0 {
        format!(", and {}", counted(report.dead_letters, "dead letter"))
    } else {
        String::new()
    };
    format!(
        "committed {} in {}{dead_letters}",
        counted(report.rows, "row"),
        counted(report.files, "file")
    )
}

pub fn describe_maintenance(report: MaintenanceReport) -> String {
    let replaced = format!(
        "replaced {} with {} ({})",
        counted(report.files_replaced, "file"),
        grouped(report.files_written),
        bytes(report.bytes_written)
    );
    let mut parts = Vec::from_iter((report.files_replaced > 0).then_some(replaced));
    parts.extend(
        (report.snapshots_expired > 0)
            .then(|| format!("expired {}", counted(report.snapshots_expired, "snapshot"))),
    );
    parts.extend(
        (report.files_removed > 0)
            .then(|| format!("removed {}", counted(report.files_removed, "unreferenced file"))),
    );
    if parts.is_empty() { "nothing to tidy".into() } else { parts.join(", ") }
}
