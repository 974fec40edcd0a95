//! `frazil status`.

use anyhow::Result;
use frazil_pipeline::Deployment;
use frazil_pipeline::status::{PartitionStatus, Status, TableStatus};
use futures::future::try_join_all;

use crate::text::{ago, bytes, counted, grouped, say, some_of};

pub async fn show(deployment: &Deployment, name: Option<&str>, json: bool) -> Result<()> {
    let pipelines = deployment.select(name)?;
    let statuses = try_join_all(pipelines.iter().map(|pipeline| pipeline.status())).await?;
    if json {
        say!(
            "{}",
            serde_json::to_string_pretty(
                &serde_json::json!({ "config_hash": deployment.config_hash, "pipelines": statuses })
            )?
        );
    } else {
        say!(
            "{}",
            statuses
                .iter()
                .map(|status| render(status, &deployment.config_hash))
                .collect::<Vec<_>>()
                .join("\n\n")
        );
    }
    Ok(())
}

pub fn render(status: &Status, config_hash: &str) -> String {
    let generation = if status.generation > 0 {
        format!(" (generation {})", status.generation)
    } else {
        String::new()
    };
    let name = if status.pipeline == status.table {
        String::new()
    } else {
        format!("{}: ", status.pipeline)
    };
    let mut lines = vec![format!("{name}{}{generation} -> {}", status.topic, status.table)];
    let mut line = |label: &str, text: String| lines.push(format!("  {label:<14}{text}"));

    if let Some(question) = &status.question {
        line("STOPPED", question.clone());
    }
    if let Some(stop) = &status.stop {
        line("STOPPED", format!("{}: {}", ago(Some(stop.since)), stop.message));
    }
    if status.paused {
        line("PAUSED", "by the config; Kafka's retention goes on".into());
    }
    match &status.main {
        Some(table) => {
            line("table", describe_contents(table));
            line("files", describe_files(table));
        }
        None => line("table", "not created yet".into()),
    }
    status
        .routed
        .iter()
        .for_each(|(name, table)| line("routed", format!("{name}: {}", describe_contents(table))));
    for (name, derived) in &status.derived {
        let contents = derived.table.as_ref().map_or("not created yet".into(), describe_contents);
        let dead_letters =
            derived.dead_letters.as_ref().map(|table| table.rows).filter(|rows| *rows > 0);
        let dead_letters = dead_letters.map(|rows| format!("; {}", counted(rows, "dead letter")));
        line("derived", format!("{name}: {contents}{}", dead_letters.unwrap_or_default()));
    }
    let newest =
        status.newest_record.map(|time| format!(", newest record from {}", ago(Some(time))));
    line("last commit", ago(status.last_commit) + &newest.unwrap_or_default());
    if status.watermark.is_some() {
        line("complete to", ago(status.watermark));
    }
    line("last compact", ago(status.last_maintenance));
    line("pending", describe_pending(status));
    let dead_letters = status.dead_letters.as_ref().filter(|table| table.rows > 0);
    line(
        "dead letters",
        dead_letters.map_or("none".into(), |table| {
            format!(
                "{} in {}",
                grouped(table.rows),
                frazil_config::dead_letter_table(&status.table)
            )
        }),
    );
    if status.redriving > 0 {
        line(
            "REDRIVING",
            format!(
                "{} in no table; if no redrive is running, run `frazil redrive`",
                counted(status.redriving, "dead letter")
            ),
        );
    }
    line("rescued", describe_rescued(status));
    for (function, release) in &status.functions {
        let differs = if release.config_hash == config_hash { "" } else { " (not this file's)" };
        line(
            function,
            format!(
                "release {}, config {}{differs}, first run {}",
                release.version,
                release.config_hash,
                ago(Some(release.since))
            ),
        );
    }
    if status.inputs > 0 {
        line("input files", grouped(status.inputs as u64));
    }
    for partition in &status.partitions {
        line(&format!("partition {}", partition.partition), describe_offsets(partition));
    }
    lines.join("\n")
}

fn describe_contents(table: &TableStatus) -> String {
    let partitioning = match table.partitioned_by.is_empty() {
        true => "unpartitioned".into(),
        false => format!(
            "{} by {}",
            counted(table.partitions, "partition"),
            table.partitioned_by.join(", ")
        ),
    };
    format!(
        "{}, {}, {}, {partitioning}",
        counted(table.rows, "row"),
        bytes(table.bytes),
        counted(table.columns, "column")
    )
}

fn describe_files(table: &TableStatus) -> String {
    format!(
        "{} ({} small), {}, {}, {}",
        counted(table.data_files, "data file"),
        grouped(table.small_files as u64),
        counted(table.delete_files, "delete file"),
        counted(table.manifests, "manifest"),
        counted(table.snapshots, "snapshot"),
    )
}

fn describe_pending(status: &Status) -> String {
    let pending = &status.pending;
    if pending.results == 0 {
        return "nothing".into();
    }
    let (rows, dead_letters) =
        (counted(pending.rows, "row"), counted(pending.dead_letters, "dead letter"));
    format!(
        "{rows} and {dead_letters} in {}, the oldest from {}",
        counted(pending.results, "result"),
        ago(pending.oldest)
    )
}

fn describe_rescued(status: &Status) -> String {
    if status.rescued.rows == 0 {
        return "none".into();
    }
    let mut fields: Vec<_> = status.rescued.fields.iter().collect();
    fields.sort_by_key(|(_, rows)| std::cmp::Reverse(**rows));
    // Paths are records' text, and must not reach the terminal as control codes.
    let fields: Vec<_> = fields
        .into_iter()
        .take(5)
        .map(|(path, rows)| format!("{} ({})", path.escape_debug(), grouped(*rows)))
        .collect();
    format!("{}; lately {}", counted(status.rescued.rows, "row"), fields.join(", "))
}

fn describe_offsets(status: &PartitionStatus) -> String {
    let Some((start, end)) = status.taken.start().zip(status.taken.end()) else {
        return "nothing yet".into();
    };
    let mut text = format!("offsets {start}-{}", end - 1);
    let pending = status.taken.without(&status.committed).count();
    if pending > 0 {
        text += &format!(", {} pending", grouped(pending));
    }
    let holes = status.holes.ranges();
    if !holes.is_empty() {
        text += &format!("; {}: {}", counted(holes.len(), "hole"), some_of(&status.holes));
    }
    if status.closed_holes > 0 {
        text += &format!("; {} closed", counted(status.closed_holes, "hole"));
    }
    text
}
