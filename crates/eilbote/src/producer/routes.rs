//! Finding the partitions of a record that has to wait, which may be before its topic is known.

use std::sync::Arc;

use eilbote_wire::topic;
use smallvec::SmallVec;

use super::intake::{Intake, Stop, invalid};
use crate::accumulator::{Arrival, Destination, Place, Route, Shared, Slot, no_such_partition};
use crate::clock::TimestampCache;
use crate::partitioner::{self, Partitions};
use crate::{Error, ErrorKind, Record, Result};

impl Intake {
    /// The line that a stopped record has to join, unless it is refused.
    pub(super) fn route<'a>(&self, record: &'a Record<'a>, stop: Stop) -> Result<(Arrival<'a>, Route)> {
        let (shared, fields_len) = (&*self.shared, record.fields().encoded_len());
        let (timestamp, route) = match stop {
            Stop::Refused(error, slot) => return Err(self.refuse(&record.topic, slot.as_deref(), error)),
            Stop::Stalled(it) => {
                (it.timestamp, Route::Partitions(it.slots.iter().map(|slot| slot.partition).collect()))
            }
            Stop::Metadata => (
                record.timestamp.unwrap_or_else(|| shared.clock.timestamp(&mut TimestampCache::default())),
                without_metadata(shared, record).map_err(|error| self.refuse(&record.topic, None, error))?,
            ),
        };
        Ok((Arrival { record, fields_len, timestamp }, route))
    }
}

fn without_metadata(shared: &Shared, record: &Record<'_>) -> Result<Route> {
    check_name(&record.topic)?;
    match record.partition {
        Some(..0) => Err(invalid("partition")),
        Some(partition) => Ok(Route::to(partition)),
        None if shared.hooks.partitioner.is_some() => Ok(Route::Custom),
        None => built_in(shared, record),
    }
}

fn built_in(shared: &Shared, record: &Record<'_>) -> Result<Route> {
    let hash = partitioner::hash_key(&shared.settings, record.key.as_deref())?;
    Ok(hash.map_or_else(|| Route::Any(record.fields().encoded_len()), Route::Hash))
}

pub(super) fn check_name(topic: &str) -> Result<()> {
    if topic::is_valid_name(topic) {
        return Ok(());
    }
    let message = format!("{:?} is no legal topic name: {}", format!("{topic:.260}"), topic::NAME_RULE);
    Err(Error::new(ErrorKind::InvalidRecord, message))
}

/// The choice of the user's partitioner among `slots`, if there is one and it makes one.
#[inline(always)]
pub(super) fn by_partitioner(shared: &Shared, record: &Record<'_>, slots: &[Arc<Slot>]) -> Result<Option<usize>> {
    match shared.hooks.partitioner.as_ref().and_then(|custom| custom.partition(record, Partitions(slots))) {
        Some(partition) if partition as usize >= slots.len() => {
            Err(no_such_partition(&record.topic, partition, slots.len()))
        }
        chosen => Ok(chosen.map(|partition| partition as usize)),
    }
}

/// The slots that `place` leads to. This is where the user's partitioner runs for a record that had to wait.
pub(super) fn decide(
    shared: &Shared,
    record: &Record<'_>,
    place: &Place,
    mut destination: Destination,
) -> Result<SmallVec<[Arc<Slot>; 1]>> {
    loop {
        let chosen = match destination {
            Destination::Slots(slots) => return Ok(slots),
            Destination::Undecided(slots, count) => by_partitioner(shared, record, &slots[..count])?,
        };
        destination = place.choose(chosen.map_or_else(|| built_in(shared, record), |it| Ok(Route::to(it as i32)))?);
    }
}
