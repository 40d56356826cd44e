//! The errors of sends that do not get in. Each names what is really in the way, and gives the advice that fits it.

use std::time::Duration;

use crate::accumulator::{Shared, Shortage, Slot};
use crate::{Error, ErrorKind};

const FOR_THE_CLUSTER: &str = "check the cluster, or raise buffer.memory to outlast its trouble";

pub(super) fn no_metadata(shared: &Shared, topic: &str, waited: Duration, cause: Option<Error>) -> Error {
    Error::new(ErrorKind::NoMetadata, format!("no metadata for topic {topic:?} within {waited:?}"))
        .caused_by(cause.or_else(|| shared.directory.trouble(topic)))
}

pub(super) fn not_polled(late: Duration) -> Error {
    let message = format!("the send woke {late:.1?} late, so the process was suspended or its future was not polled");
    Error::new(ErrorKind::Expired, message).with_advice("send it again")
}

/// For a record that lacks memory or, without a `shortage`, its turn. A `cause` goes before the one that this finds.
pub(super) fn no_room(
    shared: &Shared,
    slot: &Slot,
    shortage: Option<Shortage>,
    waited: Option<Duration>,
    cause: Option<Error>,
) -> Error {
    let full = |message| Error::new(ErrorKind::BufferFull, message);
    let error = match (shortage, waited) {
        (Some(_), Some(waited)) => full(format!("buffer.memory had no room for {slot} within {waited:?}")),
        (Some(_), None) => full(format!("buffer.memory has no room for {slot}")),
        (None, Some(waited)) => full(format!("an earlier send to {slot} kept its turn for {waited:?}")),
        (None, None) => full(format!("an earlier send to {slot}, which had to wait for buffer.memory, has its turn")),
    };
    let not_polled = || full("its future has not been polled since".into()).with_advice("await or drop every send");
    error.caused_by(cause.or_else(|| shortage.map_or_else(|| Some(not_polled()), |it| holder(shared, slot, it))))
}

/// What holds the memory, unless that is just records on their way to a broker that takes them.
fn holder(shared: &Shared, slot: &Slot, shortage: Shortage) -> Option<Error> {
    let (usage, because) = (shared.pool.usage(), |message: &str| Error::new(ErrorKind::BufferFull, message));
    let silent = || {
        let unanswered = || Error::new(ErrorKind::Connection, "its leader is not answering");
        (!slot.is_available()).then(|| shared.directory.trouble(&slot.topic).unwrap_or_else(unanswered))
    };
    if let Some(trouble) = slot.trouble() {
        Some(trouble.with_advice(FOR_THE_CLUSTER))
    } else if let Shortage::Rate(_) = shortage {
        let error = because("its broker has as much waiting as it can take within delivery.timeout.ms");
        Some(error.with_advice("send more slowly, or raise or unset delivery.timeout.ms"))
    } else if usage.observers > usage.limit / 2 {
        Some(because("callbacks that have yet to run hold most of it").with_advice("make the callbacks faster"))
    } else if let Some(silence) = silent() {
        Some(silence.with_advice(FOR_THE_CLUSTER))
    } else {
        let stuck = (usage.stuck > usage.limit / 2).then(|| because("partitions that are stuck hold most of it"))?;
        Some(stuck.caused_by(shared.directory.last_stuck()).with_advice(FOR_THE_CLUSTER))
    }
}

/// For a record that cannot be staged.
pub(super) fn no_staging_room(shared: &Shared, topic: &str) -> Error {
    let message = format!("buffer.memory has no room for more records that wait for the metadata of topic {topic:?}");
    let error = Error::new(ErrorKind::BufferFull, message).caused_by(shared.directory.trouble(topic));
    error.with_advice("check that the topic can be reached, or wait for it with partition_count")
}
