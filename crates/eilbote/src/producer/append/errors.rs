//! The errors of sends that are not accepted. Each names what is really in the way, and gives the advice that fits it.

use std::fmt::Display;
use std::time::Duration;

use crate::accumulator::{Accumulator, PartitionQueue};
use crate::memory::Shortage;
use crate::{Error, ErrorKind};

const FOR_THE_CLUSTER: &str = "check the cluster, or raise buffer.memory to outlast its trouble";

pub(super) fn no_metadata(accumulator: &Accumulator, topic: &str, waited: Duration, cause: Option<Error>) -> Error {
    Error::new(ErrorKind::NoMetadata, format!("no metadata for topic {topic:?} within {waited:?}"))
        .caused_by(cause.or_else(|| accumulator.metadata.last_error(topic)))
}

pub(super) fn not_polled(late: Duration) -> Error {
    let message = format!("the send woke {late:.1?} late, so the process was suspended or its future was not polled");
    Error::new(ErrorKind::Expired, message).with_advice("send it again")
}

/// For a record that lacks memory or, without a `shortage`, its turn. A given `cause` replaces the one that this finds.
pub(super) fn no_room(
    accumulator: &Accumulator,
    queue: &PartitionQueue,
    shortage: Option<Shortage>,
    waited: Option<Duration>,
    cause: Option<Error>,
) -> Error {
    let full = |message| Error::new(ErrorKind::BufferFull, message);
    let error = match (shortage, waited) {
        (Some(Shortage::Records), _) => {
            return too_many_records(queue, waited).caused_by(cause.or_else(|| queue.last_error()));
        }
        (Some(_), Some(waited)) => full(format!("buffer.memory had no room for {queue} within {waited:?}")),
        (Some(_), None) => full(format!("buffer.memory has no room for {queue}")),
        (None, Some(waited)) => full(format!("an earlier send to {queue} kept its turn for {waited:?}")),
        (None, None) => {
            let error = full(format!("an earlier send to {queue}, which had to wait for buffer.memory, has its turn"));
            return error.with_advice("try again; if it lasts, that send is neither polled nor dropped");
        }
    };
    error.caused_by(cause.or_else(|| obstacle(accumulator, queue, shortage)))
}

pub(super) fn too_many_records(destination: impl Display, waited: Option<Duration>) -> Error {
    let message = match waited {
        Some(waited) => format!("queue.buffering.max.messages left no room for {destination} within {waited:?}"),
        None => format!("queue.buffering.max.messages leaves no room for {destination}"),
    };
    Error::new(ErrorKind::BufferFull, message).with_advice("send more slowly, or raise that limit; 0 lifts it")
}

/// For a staged record that has not had its turn.
pub(super) fn behind(accumulator: &Accumulator, queue: &PartitionQueue) -> Error {
    let error = Error::new(ErrorKind::BufferFull, format!("an earlier send to {queue} kept its turn"));
    error.caused_by(obstacle(accumulator, queue, accumulator.pool.wait_of(queue.account()).0))
}

/// Why the first in line at `queue` does not go on.
fn obstacle(accumulator: &Accumulator, queue: &PartitionQueue, shortage: Option<Shortage>) -> Option<Error> {
    match shortage {
        Some(Shortage::Records) => Some(too_many_records(queue, None).caused_by(queue.last_error())),
        Some(shortage) => holder(accumulator, queue, shortage),
        None if accumulator.metadata.waits_for_stager(queue) => Some(slow_stager()),
        None => {
            let error = Error::new(ErrorKind::BufferFull, "its future has not been polled since");
            Some(error.with_advice("await or drop every send"))
        }
    }
}

pub(super) fn slow_stager() -> Error {
    let message = "the records of a new topic are held up, in the partitioner or because the process was suspended";
    Error::new(ErrorKind::Expired, message).with_advice("keep the partitioner from blocking")
}

/// What holds the memory, unless that is just records on their way to a broker that takes them.
fn holder(accumulator: &Accumulator, queue: &PartitionQueue, shortage: Shortage) -> Option<Error> {
    let (usage, because) = (accumulator.pool.usage(), |message: &str| Error::new(ErrorKind::BufferFull, message));
    let silent = || {
        let unanswered = || Error::new(ErrorKind::Connection, "its leader is not answering");
        (!queue.is_available()).then(|| accumulator.metadata.last_error(&queue.topic).unwrap_or_else(unanswered))
    };
    if let Some(last_error) = queue.last_error() {
        Some(last_error.with_advice(FOR_THE_CLUSTER))
    } else if let Shortage::Rate(_) = shortage {
        let error = because("its broker has as much waiting as it can take within delivery.timeout.ms");
        Some(error.with_advice("send more slowly, or raise or unset delivery.timeout.ms"))
    } else if usage.callbacks > usage.limit / 2 {
        Some(because("callbacks that have yet to run hold most of it").with_advice("make the callbacks faster"))
    } else if let Some(silence) = silent() {
        Some(silence.with_advice(FOR_THE_CLUSTER))
    } else {
        let stuck = (usage.stuck > usage.limit / 2).then(|| because("partitions that are stuck hold most of it"))?;
        Some(stuck.caused_by(accumulator.metadata.last_stuck()).with_advice(FOR_THE_CLUSTER))
    }
}

/// For a record that cannot be staged.
pub(super) fn no_staging_room(accumulator: &Accumulator, topic: &str) -> Error {
    let message = format!(
        "records that wait for metadata may take a quarter of buffer.memory, \
         and this one for topic {topic:?} does not fit"
    );
    let error = Error::new(ErrorKind::BufferFull, message).caused_by(accumulator.metadata.last_error(topic));
    error.with_advice("try again, or use a send that waits")
}
