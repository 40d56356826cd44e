//! What each sending thread keeps to itself, so that a send writes to nothing shared but its partition.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::Cache;

use crate::accumulator::{Shared, Slot, Snapshot};
use crate::clock::TimestampCache;
use crate::partitioner::Rotation;

/// One thread's view of one topic.
pub(super) struct Cursor {
    name: Box<str>,
    pub slots: Cache<Snapshot, Arc<Vec<Arc<Slot>>>>,
    pub rotation: Rotation,
}

#[derive(Default)]
pub(super) struct Cursors {
    all: Vec<Cursor>,
    by_name: HashMap<Box<str>, usize, foldhash::fast::RandomState>,
    last: usize,
}

/// Aligned so that two threads' states never share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Local {
    pub time: TimestampCache,
    pub cursors: Cursors,
}

impl Cursors {
    /// `None` until the cluster has described the topic.
    #[inline(always)]
    pub fn get(&mut self, shared: &Shared, topic: &str) -> Option<&mut Cursor> {
        if self.all.get(self.last).is_none_or(|cursor| *cursor.name != *topic) {
            self.last = self.find(shared, topic)?;
        }
        self.all.get_mut(self.last)
    }

    fn find(&mut self, shared: &Shared, topic: &str) -> Option<usize> {
        self.by_name.get(topic).copied().or_else(|| self.add(shared, topic))
    }

    #[cold]
    fn add(&mut self, shared: &Shared, topic: &str) -> Option<usize> {
        let slots = Cache::new(shared.directory.get(topic)?);
        self.by_name.insert(topic.into(), self.all.len());
        self.all.push(Cursor { name: topic.into(), slots, rotation: Rotation::new(shared.next_seed()) });
        Some(self.all.len() - 1)
    }
}
