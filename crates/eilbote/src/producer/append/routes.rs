//! Finding the partitions of a record that has to wait, which may be before its topic is known.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Appender, Stop};
use crate::accumulator::{Arrival, Destination, PartitionQueue, Place, Route, no_such_partition};
use crate::config::hash_key;
use crate::producer::Core;
pub(super) use crate::producer::validate::check_name;
use crate::producer::validate::check_partition;
use crate::util::clock::TimestampCache;
use crate::{Partitions, Record, Result};

impl Appender {
    /// The waiting line that a record has to join after its first attempt. It fails if that attempt refused the record.
    pub(super) fn route<'a>(&self, record: &'a Record<'a>, stop: Stop) -> Result<(Arrival<'a>, Route)> {
        let (accumulator, fields_len) = (&*self.core.accumulator, record.fields().encoded_len());
        let (timestamp, route) = match stop {
            Stop::Refused(error, queue) => return Err(self.refuse(&record.topic, queue.as_deref(), error)),
            Stop::Stalled(it) => {
                (it.timestamp, Route::Partitions(it.queues.iter().map(|queue| queue.partition).collect()))
            }
            Stop::Metadata => (
                record.timestamp.unwrap_or_else(|| accumulator.clock.timestamp(&mut TimestampCache::default())),
                without_metadata(&self.core, record).map_err(|error| self.refuse(&record.topic, None, error))?,
            ),
        };
        Ok((Arrival { record, fields_len, timestamp }, route))
    }
}

pub(super) fn without_metadata(core: &Core, record: &Record<'_>) -> Result<Route> {
    check_name(&record.topic)?;
    check_partition(record)?;
    match record.partition {
        Some(partition) => Ok(Route::to(partition)),
        None if core.hooks.partitioner.is_some() => Ok(Route::Custom),
        None => built_in(core, record),
    }
}

fn built_in(core: &Core, record: &Record<'_>) -> Result<Route> {
    let hash = hash_key(&core.accumulator.settings, record.key.as_deref())?;
    Ok(hash.map_or_else(|| Route::Any(record.fields().encoded_len()), Route::Hash))
}

/// The choice of the user's partitioner among `queues`, if there is one and it makes one.
#[inline(always)]
pub(super) fn by_partitioner(
    core: &Core,
    record: &Record<'_>,
    queues: &[Arc<PartitionQueue>],
) -> Result<Option<usize>> {
    let Some(custom) = &core.hooks.partitioner else { return Ok(None) };
    let is_available = &|partition: usize| queues[partition].is_available();
    match custom.partition(record, Partitions { count: queues.len(), is_available }) {
        Some(partition) if partition as usize >= queues.len() => {
            Err(no_such_partition(&record.topic, partition, queues.len()))
        }
        chosen => Ok(chosen.map(|partition| partition as usize)),
    }
}

/// The queues that `place` leads to. This is where the user's partitioner runs for a record that had to wait.
pub(super) fn decide(
    core: &Core,
    record: &Record<'_>,
    place: &Place,
    mut destination: Destination,
) -> Result<SmallVec<[Arc<PartitionQueue>; 1]>> {
    loop {
        let chosen = match destination {
            Destination::Queues(queues) => return Ok(queues),
            Destination::Undecided(queues, count) => by_partitioner(core, record, &queues[..count])?,
        };
        destination = place.choose(chosen.map_or_else(|| built_in(core, record), |it| Ok(Route::to(it as i32)))?);
    }
}
