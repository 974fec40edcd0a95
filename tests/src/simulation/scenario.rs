//! What one seed plays: the topic's records, the settings, and which troubles are in.

use fastrand::Rng;
use frazil_pipeline::batch::Batch;

use super::upserts::random_changes;
use super::world::{Faults, START_MS};
use crate::project::pipeline_config;
use crate::records::DAY_MS;

const TOPIC: &str = "t";
pub const TABLE: &str = "n.t";
/// It leaves out a third of the records, and fails on a fifth of the others.
const DERIVE: &str =
    "derive = { table = 'n.d', sql = 'SELECT 10 / (id % 5) AS x FROM source WHERE id % 3 > 0' }";

#[derive(Debug, Clone)]
pub struct Record {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<String>,
    pub value: String,
    /// The field `p`, whose column is retyped.
    pub price: Option<f64>,
}

/// What other engines and operators do to the table and the ledger.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meddling {
    Append,
    AddColumn,
    Tag,
    ExpireAll,
    DeleteByPosition,
    DeleteByValue,
    RollBack,
    WipeLedger,
    BackUpLedger,
    RestoreLedger,
}

/// The commands that an operator runs while all else goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    Retype(&'static str),
    Redrive,
    Reapply,
    Fill,
}

pub struct Scenario {
    pub config: frazil_config::Pipeline,
    pub rest: bool,
    pub faults: Faults,
    pub meddling: Vec<Meddling>,
    pub repairs: Vec<Repair>,
    pub partitions: Vec<Vec<Record>>,
}

/// What a row's `id` must be.
pub fn record_id(partition: i32, offset: i64) -> i64 {
    i64::from(partition) * 1000 + offset
}

impl Scenario {
    pub fn random(rng: &mut Rng) -> Self {
        use Meddling::*;
        // A rollback may undo a delete, and one whose every trace expires before it is seen cannot
        // be detected, so those are not mixed.
        let rolls_back = rng.u8(..4) == 0;
        let upserts = rng.u8(..3) == 0;
        let others: &[&[Meddling]] = if rolls_back {
            &[&[RollBack]]
        } else if upserts {
            &[&[ExpireAll]]
        } else {
            &[&[ExpireAll], &[DeleteByPosition], &[DeleteByValue]]
        };
        let groups =
            [&[Append][..], &[AddColumn], &[Tag], &[WipeLedger], &[BackUpLedger, RestoreLedger]];
        let meddling: Vec<_> = groups
            .iter()
            .chain(others)
            .filter(|group| group[0] == RollBack || rng.u8(..3) == 0)
            .flat_map(|group| group.to_vec())
            .filter(|act| !(upserts && *act == Append))
            .collect();

        let mut settings = vec!["columns = { id = 'long' }"];
        let options = [
            "misfits = 'dead_letter'",
            "max_snapshots = 2",
            "partition_by = []",
            "sort_by = 'id'",
            "retain = '3d'",
        ];
        settings.extend(
            options
                .into_iter()
                .take(if rolls_back || upserts { 4 } else { 5 })
                .filter(|_| rng.u8(..3) == 0),
        );
        // Format 3 has no position delete files.
        settings.extend(
            (rng.bool() && !meddling.contains(&DeleteByPosition)).then_some("format_version = 3"),
        );
        let route = "route = { field = 'k', table = 'n.t_{}', max_tables = 2 }";
        let mut repairs = vec![Repair::Retype("string")];
        if upserts {
            settings.retain(|setting| !setting.starts_with("partition_by"));
            settings.push(
                ["format = 'debezium'", "format = 'debezium'\npartition_by = 'k'"][rng.usize(..2)],
            );
        } else {
            match rng.u8(..4) {
                0 => settings.push(route),
                1 => {
                    settings.push(DERIVE);
                    repairs.extend((!rolls_back).then_some(Repair::Fill));
                }
                _ => {}
            }
            repairs.push(Repair::Retype("double"));
        }
        // A rollback into the middle of either of these is more than a rewind can mend.
        repairs.extend((!rolls_back).then_some(if upserts {
            Repair::Reapply
        } else {
            Repair::Redrive
        }));
        repairs.retain(|_| rng.u8(..3) == 0);
        let count = rng.i32(1..=3);

        let mut rate = || [0, 2, 10, 40][rng.usize(..4)];
        Self {
            faults: Faults {
                crash: rate(),
                stall: rate(),
                throttle: rate(),
                lose_reply: rate(),
                land_late: rate(),
                repeat: rate(),
            },
            config: pipeline_config(&settings.join("\n")),
            rest: rng.bool(),
            meddling,
            repairs,
            partitions: (0..count)
                .map(|partition| {
                    if upserts {
                        random_changes(rng, partition, count == 1)
                    } else {
                        random_records(rng, partition)
                    }
                })
                .collect(),
        }
    }

    /// The records at these places in each partition's log.
    pub fn batch(&self, cuts: &[(usize, std::ops::Range<usize>)]) -> Batch {
        let mut batch = Batch::new(TOPIC, 0);
        for (partition, places) in cuts {
            for record in &self.partitions[*partition][places.clone()] {
                let value = batch.store(record.value.as_bytes());
                let key = record.key.as_ref().map(|key| batch.store(key.as_bytes()));
                batch.push(
                    *partition as i32,
                    record.offset,
                    Some(record.timestamp),
                    key,
                    Some(value),
                );
            }
        }
        batch
    }
}

fn random_records(rng: &mut Rng, partition: i32) -> Vec<Record> {
    let (mut offset, days) = (-1, [1, 8][rng.usize(..2)]);
    let record = |_| {
        // Gaps, as transaction markers leave.
        offset += if rng.u8(..8) == 0 { 2 } else { 1 };
        let id = record_id(partition, offset);
        let price = [None, None, Some(0.0), Some(0.0), Some(0.0), Some(0.5)][rng.usize(..6)]
            .map(|fraction| id as f64 + fraction);
        let mut fields = vec![format!(r#""id":{id}"#)];
        fields.extend(price.map(|price| format!(r#""p":{price}"#)));
        fields.extend(rng.bool().then(|| format!(r#""k":"{}""#, rng.char('a'..='c'))));
        // Whether these fit depends on which came first, and so may differ between deliveries.
        let changeable = ["1", r#""x""#, "[]", "[1]"].get(rng.usize(..12));
        fields.extend(changeable.map(|value| format!(r#""f{}":{value}"#, rng.u8(..3))));
        let value =
            if rng.u8(..12) == 0 { "garbage".into() } else { format!("{{{}}}", fields.join(",")) };
        Record {
            offset,
            timestamp: START_MS + (rng.i64(0..days) - 1) * DAY_MS + offset,
            key: None,
            value,
            price,
        }
    };
    (0..24).map(record).collect()
}
