//! Which files compaction merges. Decided from the manifests alone.
//!
//! A merge must multiply the size of every file that it takes, so a row is rewritten a bounded
//! number of times however often compaction runs.

use std::collections::BTreeMap;

use frazil_table::Table;
use frazil_table::deletes::DeleteIndex;
use frazil_table::manifest::{Content, Entry};
use frazil_table::rewrite::Input;

use super::retention::{Retention, Verdict};
use crate::deadline::HOUR_MS;
use crate::retype::Retypes;

/// A partition without a new file for this long counts as finished.
const QUIET_MS: i64 = HOUR_MS;
/// How many times the rows of its largest file a merge must hold, while more files are coming.
const ACTIVE_GROWTH: f64 = 32.0;
/// The same for a finished partition.
const QUIET_GROWTH: f64 = 1.5;
/// The same for files that have never been merged.
const LEAST_GROWTH: f64 = 1.1;
/// In a table with a key, a file is rewritten once one row in so many is deleted.
const DELETED_SHARE: u64 = 16;
const MAX_TASK_FILES: usize = 5000;

/// Files of one partition that become one.
#[derive(Debug, Clone)]
pub struct Task {
    pub inputs: Vec<Input>,
}

impl Task {
    pub fn describe_partition(&self, table: &Table) -> String {
        let file = &self.inputs[0].entry.file;
        frazil_table::partition::describe(table, file.spec_id, &file.partition)
    }

    pub fn size(&self) -> u64 {
        self.inputs.iter().map(|input| input.entry.file.size).sum()
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Those that remove the most files first.
    pub tasks: Vec<Task>,
    /// Files whose rows are all past retention.
    pub expired: Vec<Input>,
    /// Whether some delete file applies to no data file.
    pub has_dangling_deletes: bool,
}

struct Candidate {
    input: Input,
    /// It holds deleted or expired rows, which must go whatever its size.
    must_rewrite: bool,
}

impl Candidate {
    fn entry(&self) -> &Entry {
        &self.input.entry
    }

    /// A rewrite gives its output an older data sequence number than the file's own.
    fn is_unmerged(&self) -> bool {
        self.entry().sequence_number == self.entry().file_sequence_number
    }
}

impl Plan {
    pub(super) fn make(
        table: &Table,
        live: &[Entry],
        target_size: u64,
        retention: Option<&Retention>,
        retypes: &Retypes,
        now: i64,
    ) -> Self {
        let index = DeleteIndex::new(live, table);
        let mut plan = Self {
            has_dangling_deletes: !super::replace::dangling(&index, live, |_| true).is_empty(),
            ..Self::default()
        };
        let mut partitions: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
        for entry in live.iter().filter(|entry| entry.file.content == Content::Data) {
            let verdict =
                retention.map_or(Verdict::Keep, |retention| retention.verdict(&entry.file));
            let deletes = index.files_for(entry);
            let readable = deletes.iter().chain([&entry.file]).all(|file| {
                file.content_offset.is_some() || file.format.eq_ignore_ascii_case("parquet")
            });
            if verdict == Verdict::Drop {
                plan.expired.push(Input { entry: entry.clone(), deletes });
            } else if readable {
                let must_rewrite = verdict == Verdict::Trim
                    || has_deletes_due(table, entry, &index)
                    || retypes.outdate(&entry.file);
                if !must_rewrite && may_lack_field_ids(table, entry) {
                    continue;
                }
                let candidate =
                    Candidate { input: Input { entry: entry.clone(), deletes }, must_rewrite };
                partitions
                    .entry((entry.file.spec_id, &entry.file.partition))
                    .or_default()
                    .push(candidate);
            }
        }
        for candidates in partitions.into_values() {
            let is_recent = |candidate: &Candidate| {
                table
                    .metadata
                    .snapshot_by_id(candidate.entry().snapshot_id)
                    .is_some_and(|added| now - added.timestamp_ms() < QUIET_MS)
            };
            let growth =
                if candidates.iter().any(is_recent) { ACTIVE_GROWTH } else { QUIET_GROWTH };
            plan.tasks.extend(pack(choose(candidates, target_size, growth), target_size));
        }
        plan.tasks.sort_by_key(|task| std::cmp::Reverse(task.inputs.len()));
        plan
    }
}

/// Upserts delete from most files all the time, so there a file waits until it has lost a good
/// share of its rows, or has lost none for as long as snapshots are kept.
fn has_deletes_due(table: &Table, data: &Entry, index: &DeleteIndex) -> bool {
    let has_key = table.has_key();
    let can_wait = |delete: &Entry| {
        has_key
            && delete.file.referenced_data_file.is_some()
            && delete.file.rows * DELETED_SHARE < data.file.rows
            && table.metadata.snapshot_by_id(delete.snapshot_id).is_some()
    };
    index.applying_to(data).enumerate().any(|(count, delete)| count > 0 || !can_wait(delete))
}

/// Importing files gives a table a name mapping. Of such a table's files, only those named as
/// Frazil names its own are sure to have field ids.
fn may_lack_field_ids(table: &Table, entry: &Entry) -> bool {
    let own_name = || {
        entry
            .file
            .path
            .strip_prefix(&table.data_folder())?
            .strip_prefix('/')?
            .strip_suffix(".parquet")?
            .parse::<uuid::Uuid>()
            .ok()
    };
    table.property("schema.name-mapping.default").is_some() && own_name().is_none()
}

/// The files of one partition that are worth rewriting now.
fn choose(candidates: Vec<Candidate>, target_size: u64, growth: f64) -> Vec<Candidate> {
    let (mut chosen, others): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|candidate| candidate.must_rewrite);
    let mut small: Vec<_> = others
        .into_iter()
        .filter(|candidate| candidate.entry().file.size < target_size / 2)
        .collect();
    small.sort_by_key(|candidate| candidate.entry().file.rows);

    // As many full files as the small ones make, from the largest down.
    let mut full_end = small.len();
    let mut size = 0;
    for (index, candidate) in small.iter().enumerate().rev() {
        size += candidate.entry().file.size;
        if size >= target_size {
            (full_end, size) = (index, 0);
        }
    }
    chosen.extend(small.drain(full_end..));

    chosen.extend(small.drain(..growing_prefix(&small, growth)));
    small.retain(Candidate::is_unmerged);
    let joining =
        if chosen.is_empty() { growing_prefix(&small, LEAST_GROWTH) } else { small.len() };
    chosen.extend(small.drain(..joining));
    chosen
}

/// How many of the smallest files together have `growth` times the rows of the largest of them.
fn growing_prefix(by_rows: &[Candidate], growth: f64) -> usize {
    let (mut total, mut count) = (0, 0);
    for (index, candidate) in by_rows.iter().enumerate() {
        let rows = candidate.entry().file.rows;
        total += rows;
        if total as f64 >= growth * rows as f64 {
            count = index + 1;
        }
    }
    count
}

/// Keeps the files in the order of their commits, so that rows near in time stay together.
fn pack(mut chosen: Vec<Candidate>, target_size: u64) -> Vec<Task> {
    chosen.sort_by_key(|candidate| candidate.entry().sequence_number);
    let mut bins: Vec<(u64, Vec<Candidate>)> = Vec::new();
    for candidate in chosen {
        let size = candidate.entry().file.size;
        match bins.last_mut() {
            Some((filled, bin))
                if *filled + size / 2 < target_size && bin.len() < MAX_TASK_FILES =>
            {
                *filled += size;
                bin.push(candidate);
            }
            _ => bins.push((size, vec![candidate])),
        }
    }
    let worthwhile =
        bins.into_iter().map(|(_, bin)| bin).filter(|bin| bin.len() > 1 || bin[0].must_rewrite);
    worthwhile
        .map(|bin| Task { inputs: bin.into_iter().map(|candidate| candidate.input).collect() })
        .collect()
}
