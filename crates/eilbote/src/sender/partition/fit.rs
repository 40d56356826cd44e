//! Fitting a partition's next batch to the request that will carry it. A request takes one batch of each partition.

use eilbote_wire::codec::Codec;

use super::{BatchState, Entry, PartitionState};
use crate::accumulator::{Batch, Cut};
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

impl PartitionState {
    /// The batch at `index`, taken from the queue if need be, and cut to `limits` if it can be.
    pub fn take_within(&mut self, index: usize, limits: Limits) -> Option<&mut Entry> {
        let entry = self.take(index)?;
        if entry.can_split() && entry.batch.header.body_len > limits.topic {
            self.cut(index, |batch| batch.cut(limits.topic, Cut::Everywhere));
        }
        let entry = self.take(index)?;
        let (len, raw_len) = (entry.batch.header.body_len, entry.batch.raw_len);
        let most = match entry.state {
            BatchState::Raw => limits.raw,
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
        let Some(Entry { batch: first, .. }) = self.take(index).filter(|first| first.can_merge(settings)) else {
            return;
        };
        let (created, mut len, mut count, mut later) = (first.created, first.raw_len, first.header.count, Vec::new());
        // Records grow by a few bytes as their offsets and timestamps move away from the first one's.
        let most = limits.topic.min(limits.raw) / 32 * 31;
        while len < most / 8 * 7
            && let Some(next) = self.take(index + 1).filter(|next| next.can_merge(settings))
            // The merged batch expires with its oldest record.
            && settings.longest_open().is_none_or(|age| next.batch.created <= created + age)
        {
            let (room, Batch { raw_len, header, .. }) = (most - len, &next.batch);
            if *raw_len > room && raw_len / header.count as usize <= room {
                self.cut(index + 1, |batch| batch.cut(room, Cut::Once));
            }
            let Batch { raw_len, header, .. } = &self.entries[index + 1].batch;
            if *raw_len > room || header.count > settings.batch_records - count {
                break;
            }
            (len, count) = (len + raw_len, count + header.count);
            later.extend(self.remove(index + 1).map(|next| next.batch));
        }
        if !later.is_empty() {
            self.cut(index, |first| vec![first.merge(later)]);
        }
    }
}

impl Entry {
    /// Whether it has never been sent, and no codec has worked on it, even in vain.
    fn can_merge(&self, settings: &Settings) -> bool {
        let is_raw = matches!((&self.state, settings.codec), (BatchState::Raw, _) | (BatchState::Ready, Codec::None));
        is_raw && self.failures == 0 && self.stamp.is_none() && !self.in_doubt && !self.is_suspect
    }
}
