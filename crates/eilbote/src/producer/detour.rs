//! Finding memory for a record that may go to any partition, so that it never depends on one broker.

use std::sync::Arc;

use super::intake::{Intake, Stalled};
use crate::accumulator::{Arrival, Priority, Slot};
use crate::outcome::Watch;
use crate::partitioner::Rotation;

/// How many partitions on to look for other brokers.
const REACH: usize = 128;

impl Intake {
    /// Tries one partition of each broker that `stalled` has not, and adds those that have no room either.
    pub(super) fn detour<W: Watch>(
        &self,
        slots: &[Arc<Slot>],
        rotation: &mut Rotation,
        Stalled { slots: tried, .. }: &mut Stalled,
        (arrival, priority): (Arrival<'_>, Priority),
        watch: &mut W,
    ) -> Option<W::Output> {
        // When no broker answers, any of them may be the first to come back.
        let (from, choosy) = (tried[0].partition as usize, tried[0].is_available());
        for slot in slots.iter().cycle().skip(from + 1).take(REACH.min(slots.len() - 1)) {
            if choosy && !slot.is_available() || tried.iter().any(|tried| tried.shares_group_with(slot)) {
                continue;
            }
            match slot.try_append(&self.shared, arrival, priority, watch) {
                Ok(Ok(output)) => {
                    rotation.divert(slot.partition as usize);
                    return Some(output);
                }
                Ok(Err(_)) => tried.push(slot.clone()),
                Err(_) => {}
            }
        }
        None
    }
}
