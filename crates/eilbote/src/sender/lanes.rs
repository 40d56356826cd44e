//! All lanes, and which of them have changed.
//!
//! The only way to change a lane is through this table, which notes it. The sender [schedules](super::schedule) every
//! noted lane before it sleeps, so no code path can leave one with something to send and nobody to see to it.

use std::ops::{Index, IndexMut};

use slab::Slab;

use super::lane::Lane;
use crate::accumulator::SlotId;

#[derive(Default)]
pub(super) struct Lanes {
    /// Boxed, so that forgotten ones take no room. With whether it is in `changed`.
    all: Slab<(Box<Lane>, bool)>,
    changed: std::collections::VecDeque<SlotId>,
}

impl Lanes {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn add(&mut self, lane: impl FnOnce(SlotId) -> Lane) -> SlotId {
        let lane = lane(self.all.vacant_key());
        self.all.insert((Box::new(lane), false))
    }

    pub fn remove(&mut self, id: SlotId) -> Box<Lane> {
        self.all.remove(id).0
    }

    pub fn shrink_to_fit(&mut self) {
        self.all.shrink_to_fit();
        self.changed.shrink_to_fit();
    }

    /// Ids in queues, timers and notices can outlive their lanes.
    pub fn get(&self, id: SlotId) -> Option<&Lane> {
        self.all.get(id).map(|(lane, _)| &**lane)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &Lane)> {
        self.all.iter().map(|(id, (lane, _))| (id, &**lane))
    }

    pub fn ids_where(&self, test: impl Fn(&Lane) -> bool) -> Vec<SlotId> {
        self.iter().filter(|(_, lane)| test(lane)).map(|(id, _)| id).collect()
    }

    /// Has a lane scheduled although nothing in it has changed.
    pub fn touch(&mut self, id: SlotId) {
        if let Some((_, changed @ false)) = self.all.get_mut(id) {
            *changed = true;
            self.changed.push_back(id);
        }
    }

    pub fn have_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// The lane to schedule next. Call [`scheduled`](Self::scheduled) when that is done.
    pub fn next_changed(&mut self) -> Option<SlotId> {
        std::iter::from_fn(|| self.changed.pop_front()).find(|id| self.all.contains(*id))
    }

    pub fn scheduled(&mut self, id: SlotId) {
        self.all[id].1 = false;
    }
}

impl Index<SlotId> for Lanes {
    type Output = Lane;

    fn index(&self, id: SlotId) -> &Lane {
        &self.all[id].0
    }
}

impl IndexMut<SlotId> for Lanes {
    fn index_mut(&mut self, id: SlotId) -> &mut Lane {
        self.touch(id);
        &mut self.all[id].0
    }
}
