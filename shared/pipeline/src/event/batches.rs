//! An event's batches, by topic. The one last used is at hand without a search.

use std::collections::BTreeMap;

use crate::batch::Batch;

pub(super) struct Batches {
    latest: Option<Batch>,
    others: BTreeMap<String, Batch>,
    /// For the first batch, which is nearly always the only one.
    capacity: usize,
}

impl Batches {
    pub fn new(event_size: usize) -> Self {
        Self { latest: None, others: Default::default(), capacity: event_size / 4 * 3 }
    }

    #[inline]
    pub fn of(&mut self, topic: &str) -> &mut Batch {
        if let Some(other) = self.latest.take_if(|batch| batch.topic != topic) {
            self.others.insert(other.topic.clone(), other);
        }
        self.latest.get_or_insert_with(|| {
            let known = self.others.remove(topic);
            known.unwrap_or_else(|| Batch::new(topic, std::mem::take(&mut self.capacity)))
        })
    }

    pub fn forget_unfinished_record(&mut self) {
        self.latest.iter_mut().for_each(Batch::forget_loose_headers);
    }

    pub fn into_sorted(mut self) -> impl Iterator<Item = Batch> {
        self.others.extend(self.latest.map(|batch| (batch.topic.clone(), batch)));
        self.others.into_values()
    }
}
