//! Moves a record that may go to any partition to another broker, if its own broker's share of memory is used up.

use std::sync::Arc;

use super::{Appender, Stalled};
use crate::accumulator::{Arrival, PartitionQueue, StickyPartitioner, Watch};
use crate::memory::Priority;

/// How many of the following partitions are searched for other brokers.
const SEARCHED_PARTITIONS: usize = 128;

impl Appender {
    /// Tries one partition of each broker that is not tried yet. Those that have no room either are added to `tried`.
    pub(super) fn reroute<W: Watch>(
        &self,
        queues: &[Arc<PartitionQueue>],
        sticky: &mut StickyPartitioner,
        Stalled { queues: tried, .. }: &mut Stalled,
        (arrival, priority): (Arrival<'_>, Priority),
        watch: &mut W,
    ) -> Option<W::Output> {
        // When no broker answers, any of them may be the first to come back.
        let (from, only_available) = (tried[0].partition as usize, tried[0].is_available());
        for queue in queues.iter().cycle().skip(from + 1).take(SEARCHED_PARTITIONS.min(queues.len() - 1)) {
            let leaves_rack = tried[0].is_in_our_rack() && !queue.is_in_our_rack();
            if only_available && !queue.is_available()
                || leaves_rack
                || tried.iter().any(|tried| tried.has_same_owner_as(queue))
            {
                continue;
            }
            match queue.try_append(&self.core.accumulator, arrival, priority, watch) {
                Ok(Ok(output)) => {
                    sticky.divert(queue.partition as usize);
                    return Some(output);
                }
                Ok(Err(_)) => tried.push(queue.clone()),
                Err(_) => {}
            }
        }
        None
    }
}
