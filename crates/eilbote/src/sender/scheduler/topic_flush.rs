//! Telling a flush of one topic when that topic's batches are settled.

use std::sync::Arc;

use super::Scheduler;
use crate::accumulator::PartitionId;
use crate::delivery::Generation;
use crate::util::latch::Latch;

pub(super) struct TopicFlush {
    /// Those that may still have a batch from `before`.
    partitions: Vec<PartitionId>,
    before: Generation,
    settled: Arc<Latch<()>>,
}

impl Scheduler {
    /// Sets `settled` once `partitions` have no batch from `before` that generation.
    pub fn await_settled(&mut self, partitions: Vec<PartitionId>, before: Generation, settled: Arc<Latch<()>>) {
        // The flush may cover a batch that another caller has opened and not yet told us about, so ask each queue.
        partitions.iter().for_each(|&id| self.partitions[id].close_older_than(None));
        self.topic_flushes.push(TopicFlush { partitions, before, settled });
    }

    /// Each flush looks at one partition until that is done, so a turn costs the same however wide the topic is.
    pub fn release_settled(&mut self) {
        self.topic_flushes.retain_mut(|TopicFlush { partitions, before, settled }| {
            let first = |id: &PartitionId| self.partitions.get(*id)?.peek(0);
            while partitions.pop_if(|id| first(id).is_none_or(|head| head.generation >= *before)).is_some() {}
            if partitions.is_empty() {
                settled.set(());
            }
            // A caller that has given up has dropped its reference.
            !partitions.is_empty() && Arc::strong_count(settled) > 1
        });
    }
}
