//! Fitting a lane's next batch to the request that will carry it. A request takes one batch of each partition.

use super::{Entry, Lane, Stage};
use crate::accumulator::Cut;
use crate::config::Settings;

/// The lengths that a batch of several records must not pass.
#[derive(Debug, Clone, Copy)]
pub(in crate::sender) struct Limits {
    /// For every batch of the topic.
    pub topic: usize,
    /// For the next request, before compression and after.
    pub raw: usize,
    pub packed: usize,
}

impl Lane {
    /// The batch at `index`, taken from the slot if need be, and cut to `limits` if it can be.
    pub fn take_within(&mut self, index: usize, limits: Limits) -> Option<&mut Entry> {
        let entry = self.take(index)?;
        if entry.can_split() && entry.batch.header.body_len > limits.topic {
            self.cut(index, |batch| batch.cut(limits.topic, Cut::Everywhere));
        }
        let entry = self.take(index)?;
        let (len, raw_len) = (entry.batch.header.body_len, entry.batch.raw_len);
        let most = match entry.stage {
            Stage::Raw => limits.raw,
            // It is ready, so it gets some leeway before the work is done again.
            _ if len > limits.packed + limits.packed / 2 => {
                (raw_len as f64 * limits.packed as f64 / len as f64) as usize
            }
            _ => usize::MAX,
        };
        if entry.can_split() && raw_len > most {
            self.cut(index, |batch| batch.cut(most, Cut::Once));
        }
        self.take(index)
    }

    /// Merges later batches into the one at `index` until it reaches `limits`. That costs a copy, which is worth it
    /// where each request takes long.
    pub fn gather(&mut self, index: usize, limits: Limits, settings: &Settings) {
        let Some(first) = self.take(index).filter(|first| first.can_merge()).map(|first| &first.batch) else { return };
        let (created, mut len, mut count, mut later) = (first.created, first.raw_len, first.header.count, Vec::new());
        let fits = |entry: &Entry, count: i32| {
            // The merged batch expires with its oldest record.
            let in_time = settings.longest_open().is_none_or(|age| entry.batch.created <= created + age);
            entry.can_merge() && in_time && entry.batch.header.count <= settings.batch_records - count
        };
        while len < limits.topic.min(limits.raw) / 8 * 7
            && self.take(index + 1).is_some_and(|next| fits(next, count))
            && let Some(next) = self.remove(index + 1)
        {
            (len, count) = (len + next.batch.raw_len, count + next.batch.header.count);
            later.push(next.batch);
        }
        if !later.is_empty() {
            self.cut(index, |first| vec![first.merge(later)]);
        }
    }
}

impl Entry {
    /// Whether it has never been sent, and no work on it would be lost.
    fn can_merge(&self) -> bool {
        let is_plain =
            matches!(self.stage, Stage::Raw | Stage::Ready) && self.batch.header.body_len == self.batch.raw_len;
        is_plain && self.failures == 0 && self.stamp.is_none() && !self.in_doubt && !self.is_suspect
    }
}
