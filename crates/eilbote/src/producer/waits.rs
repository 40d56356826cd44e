//! The two things a send waits for, metadata and memory, within one `max.block.ms`.
//!
//! Nothing is awaited once a record is in its batch, so a send that is cancelled has sent nothing.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::topic;
use futures_lite::future::{FutureExt, or};

use super::intake::{Intake, Stalled, Stop, no_such};
use crate::accumulator::{Arrival, Lookup, Notice, Slot};
use crate::outcome::Watch;
use crate::panics::shielded;
use crate::{Error, ErrorKind, Fate, Record, Result};

/// How long a partition that was just added may take to show up in metadata.
const PARTITION_GRACE: Duration = Duration::from_secs(1);

impl Intake {
    pub(super) async fn wait_and_put<W: Watch>(
        &self,
        record: &Record<'_>,
        mut stop: Stop,
        watch: &mut W,
    ) -> Result<W::Output> {
        let deadline = self.shared.clock.now() + self.shared.settings.max_block;
        loop {
            let result = match stop {
                Stop::Refused(error, slot) => return Err(self.refuse(&record.topic, slot.as_deref(), error)),
                Stop::Metadata => match self.await_partitions(&record.topic, record.partition, deadline).await {
                    Ok(count) => missing(record, count).map_or_else(|| self.attempt(record, watch), |e| Err(e.into())),
                    Err(error) => Err(error.into()),
                },
                Stop::Memory(stalled) => self.await_memory(record, *stalled, deadline, watch).await,
            };
            match result {
                Ok(output) => return Ok(output),
                Err(next) => stop = next,
            }
        }
    }

    /// The error of a send that must not wait. It starts what would let a later one through.
    #[cold]
    pub(super) fn decline_to_wait(&self, record: &Record<'_>, stop: Stop) -> Error {
        let topic = &*record.topic;
        let for_now = match stop {
            Stop::Refused(error, slot) => return self.refuse(topic, slot.as_deref(), error),
            Stop::Memory(stalled) => {
                if !self.shared.results.flushes.is_flushing() {
                    self.shared.end_lingering();
                }
                Error::new(ErrorKind::BufferFull, format!("buffer.memory has no room for {}", stalled.ways[0].slot))
            }
            Stop::Metadata => {
                let trouble = self.shared.directory.trouble(topic);
                let hopeless = self.look_up(topic).err().or(trouble.clone().filter(is_hopeless));
                if let Some(error) = hopeless.or_else(|| missing(record, self.partitions(topic)?)) {
                    return self.refuse(topic, None, error);
                }
                Error::new(ErrorKind::NoMetadata, format!("no metadata yet for topic {topic:?}")).caused_by(trouble)
            }
        };
        self.tell_interceptors(topic, for_now.with_fate(Fate::NotWritten))
    }

    /// Queues for memory on each of the record's ways, and takes the first that has some.
    async fn await_memory<W: Watch>(
        &self,
        record: &Record<'_>,
        Stalled { ways, fields_len, timestamp }: Stalled,
        deadline: Instant,
        watch: &mut W,
    ) -> Result<W::Output, Stop> {
        let mut queues: Vec<_> = ways.iter().map(|way| (&way.slot, self.shared.pool.reserve(way.need))).collect();
        self.shared.mailbox.post(Notice::Look);
        let first = poll_fn(move |cx| {
            let mut polls = queues.iter_mut().map(|(slot, reserve)| reserve.poll(cx).map(|spare| (*slot, spare)));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let granted = self.wait(deadline, first).await.and_then(|it| it.ok_or_else(|| self.no_room(&ways[0].slot)));
        let (slot, spare) = granted.map_err(|error| Stop::Refused(error, Some(ways[0].slot.clone())))?;
        self.refusals.ensure_not_halted(&record.topic)?;
        (slot.append_with(&self.shared, Arrival { record, fields_len, timestamp }, spare, watch))
            .map_err(|error| Stop::Refused(error, Some(slot.clone())))
    }

    fn no_room(&self, slot: &Slot) -> Error {
        let waited = self.shared.settings.max_block;
        Error::new(ErrorKind::BufferFull, format!("buffer.memory had no room for {slot} within {waited:?}"))
            .caused_by(slot.trouble().or_else(|| self.shared.directory.trouble(&slot.topic)))
    }

    /// The topic's partition count, once it is known and either covers `wanted` or has had its chance to.
    pub(super) async fn await_partitions(&self, topic: &str, wanted: Option<i32>, deadline: Instant) -> Result<usize> {
        let enough = || self.partitions(topic).filter(|&count| count > wanted.unwrap_or(0).max(0) as usize);
        let grace_ends = self.shared.clock.now() + PARTITION_GRACE;
        let mut refreshed = None;
        loop {
            if let Some(count) = enough().or(refreshed.filter(|_| self.shared.clock.now() >= grace_ends)) {
                return Ok(count);
            }
            match self.wait(deadline, self.look_up(topic)?.wait()).await? {
                Some(None) => refreshed = self.partitions(topic),
                Some(Some(error)) if is_hopeless(&error) => return Err(error),
                Some(Some(_)) => {}
                None => return refreshed.ok_or_else(|| self.no_metadata(topic)),
            }
        }
    }

    fn no_metadata(&self, topic: &str) -> Error {
        let waited = self.shared.settings.max_block;
        Error::new(ErrorKind::NoMetadata, format!("no metadata for topic {topic:?} within {waited:?}"))
            .caused_by(self.shared.directory.trouble(topic))
    }

    fn partitions(&self, topic: &str) -> Option<usize> {
        Some(self.shared.directory.get(topic)?.load().len()).filter(|&count| count > 0)
    }

    fn look_up(&self, topic: &str) -> Result<Arc<Lookup>> {
        if !topic::is_valid_name(topic) {
            let message = format!("{:?} is no legal topic name: {}", format!("{topic:.260}"), topic::NAME_RULE);
            return Err(Error::new(ErrorKind::InvalidRecord, message));
        }
        let (lookup, begun) = self.shared.directory.look_up(topic);
        if let Some(topic) = begun {
            self.shared.mailbox.post(Notice::Lookup(topic));
        }
        Ok(lookup)
    }

    /// `None` at the deadline, an error if the producer closes first.
    async fn wait<T>(&self, deadline: Instant, future: impl Future<Output = T>) -> Result<Option<T>> {
        let closed = async { Err(self.shared.results.flushes.closed().await) };
        shielded(or(closed, async { Ok(self.shared.mailbox.until(deadline, future).await) })).await
    }
}

fn missing(record: &Record<'_>, count: usize) -> Option<Error> {
    record.partition.filter(|&it| it >= count as i32).map(|partition| no_such(record, partition, count))
}

/// Whether asking again would get the same answer.
fn is_hopeless(error: &Error) -> bool {
    error.kind().is_misconfiguration() || error.code() == Some(ResponseError::InvalidTopicException.code())
}
