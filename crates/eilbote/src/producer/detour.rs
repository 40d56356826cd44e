//! Finding memory for a record that may go to any partition, so that it never depends on one broker.

use std::sync::Arc;

use super::intake::Intake;
use crate::accumulator::{Arrival, Need, Slot};
use crate::outcome::Watch;
use crate::partitioner::Rotation;

/// How many partitions on to look for other brokers.
const REACH: usize = 128;

/// A partition that a record can go to, and the memory that it lacks there.
pub(super) struct Way {
    pub slot: Arc<Slot>,
    pub need: Need,
}

impl Intake {
    /// Tries one partition of each broker that none of `ways` leads to, and adds those that have no room either.
    pub(super) fn detour<W: Watch>(
        &self,
        slots: &[Arc<Slot>],
        rotation: &mut Rotation,
        ways: &mut Vec<Way>,
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Option<W::Output> {
        // When no broker answers, any of them may be the first to come back.
        let (from, choosy) = (ways[0].slot.partition as usize, ways[0].slot.is_available());
        for slot in slots.iter().cycle().skip(from + 1).take(REACH.min(slots.len() - 1)) {
            if choosy && !slot.is_available() || ways.iter().any(|way| way.slot.shares_account_with(slot)) {
                continue;
            }
            match slot.append(&self.shared, arrival, watch) {
                Ok(Ok(output)) => {
                    rotation.divert(slot.partition as usize);
                    return Some(output);
                }
                Ok(Err(need)) => ways.push(Way { slot: slot.clone(), need }),
                Err(_) => {}
            }
        }
        None
    }
}
