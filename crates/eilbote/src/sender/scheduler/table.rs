//! All partitions, and which of them have changed.
//!
//! The only way to change a partition is through this table, which notes it. The sender
//! [schedules](super::Scheduler::schedule_changed) every noted partition before it sleeps, so no code path can leave
//! one with something to send and nobody to see to it.

use std::ops::{Index, IndexMut};

use slab::Slab;

use crate::accumulator::PartitionId;
use crate::memory::prefetch;
use crate::sender::partition::PartitionState;

#[derive(Default)]
pub(in crate::sender) struct Partitions {
    /// Boxed, so that forgotten ones take no room. With whether it is in `changed`.
    all: Slab<(Box<PartitionState>, bool)>,
    changed: std::collections::VecDeque<PartitionId>,
}

impl Partitions {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn add(&mut self, partition: impl FnOnce(PartitionId) -> PartitionState) -> PartitionId {
        let partition = partition(self.all.vacant_key());
        self.all.insert((Box::new(partition), false))
    }

    pub fn remove(&mut self, id: PartitionId) -> Box<PartitionState> {
        self.all.remove(id).0
    }

    pub fn shrink_to_fit(&mut self) {
        self.all.shrink_to_fit();
        self.changed.shrink_to_fit();
    }

    /// Ids in queues, timers and notices can outlive their partitions.
    pub fn get(&self, id: PartitionId) -> Option<&PartitionState> {
        self.all.get(id).map(|(partition, _)| &**partition)
    }

    /// For a loop over many partitions: starts to fetch those that come `next`, so that the loop need not wait for them.
    /// Each step follows pointers that the step before has fetched.
    pub fn prefetch(&self, mut next: impl Iterator<Item = PartitionId>) {
        let mut next = || self.get(next.next()?);
        next().inspect(|partition| partition.prefetch_first_batch());
        next().inspect(|partition| partition.prefetch_queue());
        next().inspect(|partition| prefetch::whole(*partition));
    }

    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        self.all.iter().map(|(id, (partition, _))| (id, &**partition))
    }

    pub fn ids_where(&self, test: impl Fn(&PartitionState) -> bool) -> Vec<PartitionId> {
        self.iter().filter(|(_, partition)| test(partition)).map(|(id, _)| id).collect()
    }

    /// Has a partition scheduled although nothing in it has changed.
    pub fn touch(&mut self, id: PartitionId) {
        if let Some((_, changed @ false)) = self.all.get_mut(id) {
            *changed = true;
            self.changed.push_back(id);
        }
    }

    pub fn touch_where(&mut self, test: impl Fn(&PartitionState) -> bool) {
        self.ids_where(test).into_iter().for_each(|id| self.touch(id));
    }

    pub fn have_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// The partition to schedule next. Call [`scheduled`](Self::scheduled) when that is done.
    pub(super) fn next_changed(&mut self) -> Option<PartitionId> {
        self.changed.get(2).and_then(|id| self.get(*id)).inspect(|partition| prefetch::whole(*partition));
        std::iter::from_fn(|| self.changed.pop_front()).find(|id| self.all.contains(*id))
    }

    pub(super) fn scheduled(&mut self, id: PartitionId) {
        self.all[id].1 = false;
    }
}

impl Index<PartitionId> for Partitions {
    type Output = PartitionState;

    fn index(&self, id: PartitionId) -> &PartitionState {
        &self.all[id].0
    }
}

impl IndexMut<PartitionId> for Partitions {
    fn index_mut(&mut self, id: PartitionId) -> &mut PartitionState {
        self.touch(id);
        &mut self.all[id].0
    }
}
