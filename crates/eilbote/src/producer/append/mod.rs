//! The way of a record from the caller into a batch, as far as it goes without waiting.

mod errors;
mod nonblocking;
mod refusals;
mod reroute;
mod routes;
pub(crate) mod stager;
mod waiting;

use std::sync::Arc;

use eilbote_wire::batch::HEADER_LEN;
use eilbote_wire::record::MAX_POSITION_LEN;

use super::runtime::Threads;
use crate::accumulator::{Arrival, Cursor, LATEST, Local, PartitionQueue, StickyPartitioner, Watch};
use crate::config::Settings;
use crate::config::hash_key;
use crate::memory::{Priority, Shortage};
use crate::util::blocking::block_on;
use crate::util::sync::{Mutex, Ordering};
use crate::util::threads::{self, Role};
use crate::{Ack, Error, ErrorKind, Record, Result, Verdict};
use waiting::Waited;

use super::Core;

/// Why a record is not in a batch yet.
pub(super) enum Stop {
    /// It never will be. The queue is known if the record got as far as that.
    Refused(Error, Option<Arc<PartitionQueue>>),
    /// The topic, or the partition that the record names, is not known.
    Metadata,
    Stalled(Box<Stalled>),
}

/// A record that has its partition and timestamp, and lacks memory or its turn.
pub(super) struct Stalled {
    /// Its own partition first. There are more only if it may go to any.
    pub queues: Vec<Arc<PartitionQueue>>,
    /// `None` if other sends are waiting at its own partition.
    pub shortage: Option<Shortage>,
    pub timestamp: i64,
}

/// A send whose first attempt did not get through.
struct Held<'a> {
    /// The record as the interceptors left it, if there are any.
    changed: Option<Record<'a>>,
    stop: Stop,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error, None)
    }
}

pub(crate) struct Appender {
    pub core: Core,
    pub(super) threads: Threads,
    /// The open transaction's refusals.
    pub(super) refused: Mutex<super::transaction::Refusals>,
}

impl Appender {
    pub(super) fn new(core: Core, threads: Threads) -> Self {
        Self { core, threads, refused: Mutex::default() }
    }

    #[inline(always)]
    pub async fn put<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        let held = match self.begin(record, Priority::Normal, &mut watch) {
            Ok(output) => return Ok(output),
            Err(held) => held,
        };
        // Boxed, to keep the future of a send that does not wait small.
        Box::pin(self.wait_for(record, *held, &mut watch)).await.map(|waited| waited.output)
    }

    #[inline]
    pub fn put_blocking<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        self.begin(record, Priority::Normal, &mut watch).or_else(|held| {
            rarely(
                || Ok(block_on(self.wait_for(record, *held, &mut watch))?.after_those_behind(&self.core.accumulator)),
            )
        })
    }

    #[inline]
    pub fn try_put<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        self.begin(record, Priority::Impatient, &mut watch).or_else(|held| {
            let Held { changed, stop } = *held;
            rarely(|| self.put_without_waiting(changed.as_ref().unwrap_or(record), stop, &mut watch))
        })
    }

    async fn wait_for<W: Watch>(
        &self,
        record: &Record<'_>,
        held: Held<'_>,
        watch: &mut W,
    ) -> Result<Waited<W::Output>> {
        self.wait_and_put(held.changed.as_ref().unwrap_or(record), held.stop, watch).await
    }

    /// Runs the interceptors and makes the first attempt.
    #[inline(always)]
    fn begin<'a, W: Watch>(
        &self,
        record: &'a Record<'a>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<W::Output, Box<Held<'a>>> {
        if self.core.hooks.interceptors.is_empty() {
            self.attempt(record, priority, watch).map_err(|stop| rarely(|| Box::new(Held { changed: None, stop })))
        } else {
            self.begin_intercepted(record, priority, watch)
        }
    }

    #[inline(never)]
    fn begin_intercepted<'a, W: Watch>(
        &self,
        record: &'a Record<'a>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<W::Output, Box<Held<'a>>> {
        let mut changed = record.reborrow();
        let stop = match self.run_interceptors(&mut changed) {
            Ok(Verdict::Filter) => return Ok(watch.filtered()),
            Ok(Verdict::Send) => match self.attempt(&changed, priority, watch) {
                Ok(output) => return Ok(output),
                Err(stop) => stop,
            },
            Err(error) => error.into(),
        };
        Err(Box::new(Held { changed: Some(changed), stop }))
    }

    #[inline(always)]
    fn run_interceptors(&self, record: &mut Record<'_>) -> Result<Verdict> {
        let interceptors = &self.core.hooks.interceptors;
        for interceptor in interceptors {
            let verdict = interceptor.on_send(record).map_err(|cause| {
                Error::new(ErrorKind::Rejected, "an interceptor rejected the record").caused_by(Some(cause))
            })?;
            if verdict == Verdict::Filter {
                self.core.meter.filtered.fetch_add(1, Ordering::Relaxed);
                interceptors.iter().for_each(|interceptor| interceptor.on_outcome(&record.topic, &Ok(Ack::FILTERED)));
                return Ok(verdict);
            }
        }
        Ok(Verdict::Send)
    }

    #[inline(always)]
    fn attempt<W: Watch>(&self, record: &Record<'_>, priority: Priority, watch: &mut W) -> Result<W::Output, Stop> {
        match Local::with(
            #[inline(always)]
            |local| self.attempt_with(local, record, priority, watch),
        ) {
            Some(result) => result,
            None => rarely(|| self.attempt_with(&mut Local::default(), record, priority, watch)),
        }
    }

    #[inline(always)]
    fn attempt_with<W: Watch>(
        &self,
        local: &mut Local,
        record: &Record<'_>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<W::Output, Stop> {
        let accumulator = &*self.core.accumulator;
        accumulator.process.ensure_current()?;
        accumulator.results.flushes.ensure_open()?;
        accumulator.halted.check(&record.topic, LATEST)?;
        let timestamp = match record.timestamp {
            None => local.timestamp(accumulator),
            Some(-1) if self.core.hooks.takes_untimed => -1,
            Some(..0) => return Err(invalid("timestamp").into()),
            Some(timestamp) => timestamp,
        };
        let attempted = local.with_cursor(
            accumulator,
            &record.topic,
            #[inline(always)]
            |cursor| self.attempt_at(cursor, record, timestamp, priority, watch),
        );
        attempted.unwrap_or(Err(Stop::Metadata))
    }

    #[inline(always)]
    fn attempt_at<W: Watch>(
        &self,
        cursor: &mut Cursor,
        record: &Record<'_>,
        timestamp: i64,
        priority: Priority,
        watch: &mut W,
    ) -> Result<W::Output, Stop> {
        let (accumulator, queues) = (&*self.core.accumulator, &cursor.queues.load()[..]);
        let arrival = Arrival { record, fields_len: record.fields().encoded_len(), timestamp };
        let (index, sticky) = match self.fixed_partition(record, queues)? {
            Some(index) => (index, None),
            None => {
                let index = cursor.sticky.pick(&accumulator.settings, queues, arrival.fields_len, timestamp);
                (index, Some(&mut cursor.sticky))
            }
        };
        match queues[index].append_quietly(accumulator, arrival, watch) {
            Some(output) => Ok(output),
            None => rarely(move || self.append(queues, index, sticky, (arrival, priority), watch)),
        }
    }

    /// The partition that the record, the user's partitioner or the key demands, if any does.
    #[inline(always)]
    fn fixed_partition(&self, record: &Record<'_>, queues: &[Arc<PartitionQueue>]) -> Result<Option<usize>, Stop> {
        let count = queues.len() as u32;
        match record.partition {
            Some(..0) => return Err(invalid("partition").into()),
            Some(partition) if (partition as u32) < count => return Ok(Some(partition as usize)),
            None if count > 0 => {}
            _ => return Err(Stop::Metadata),
        }
        if let chosen @ Some(_) = routes::by_partitioner(&self.core, record, queues)? {
            return Ok(chosen);
        }
        Ok(hash_key(&self.core.accumulator.settings, record.key.as_deref())?.map(|hash| (hash % count) as usize))
    }

    /// Appends a record that needs fresh memory. One with a `sticky` may go to another partition than `index`.
    fn append<W: Watch>(
        &self,
        queues: &[Arc<PartitionQueue>],
        index: usize,
        sticky: Option<&mut StickyPartitioner>,
        (arrival, priority): (Arrival<'_>, Priority),
        watch: &mut W,
    ) -> Result<W::Output, Stop> {
        let (accumulator, queue) = (&*self.core.accumulator, &queues[index]);
        let priority = if threads::current_role() == Some(Role::Callbacks) { Priority::Urgent } else { priority };
        let appended = check_size(&accumulator.settings, arrival)
            .and_then(|()| queue.try_append(accumulator, arrival, priority, watch));
        let mut stalled = match appended.map_err(|error| Stop::Refused(error, Some(queue.clone())))? {
            Ok(output) => return Ok(output),
            Err(shortage) => Stalled { queues: vec![queue.clone()], shortage, timestamp: arrival.timestamp },
        };
        let diverted = sticky.and_then(|sticky| self.reroute(queues, sticky, &mut stalled, (arrival, priority), watch));
        diverted.ok_or_else(|| Stop::Stalled(Box::new(stalled)))
    }
}

/// A record that fits into an open batch is within these limits, so the quiet path need not check them.
pub(super) fn check_size(settings: &Settings, arrival: Arrival<'_>) -> Result<()> {
    let size = HEADER_LEN + MAX_POSITION_LEN + arrival.fields_len;
    for (key, limit) in [("max.request.size", settings.max_request_size), ("buffer.memory", settings.buffer_memory)] {
        if size > limit {
            let topic = &arrival.record.topic;
            let message = format!("a record for topic {topic:?} takes {size} bytes, and {key} is {limit}");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
    }
    Ok(())
}

/// Runs `work` out of line. Its result comes back through a variable of its own, so that the compiler can keep the
/// usual path's result in registers rather than where `work` would have written it.
#[inline(always)]
fn rarely<T>(work: impl FnOnce() -> T) -> T {
    #[cold]
    #[inline(never)]
    fn run<T>(work: impl FnOnce() -> T, result: &mut Option<T>) {
        *result = Some(work());
    }
    let mut result = None;
    run(work, &mut result);
    result.expect("it was just set")
}

#[cold]
pub(super) fn invalid(field: &str) -> Error {
    Error::new(ErrorKind::InvalidRecord, format!("the record's {field} is negative"))
}
