//! Appends a record to its partition's open batch, on the caller's thread.
//!
//! Nearly every record takes the short way in [plain]. This file has the first attempt of all others, which never
//! waits. If that does not get through, the send goes on in [waiting] or in [nonblocking].

mod bulk;
mod errors;
mod nonblocking;
mod plain;
mod refusals;
mod reroute;
mod routes;
pub(crate) mod stager;
mod waiting;

use std::sync::Arc;

pub(super) use refusals::halt_if_strict;

use super::Core;
use super::runtime::Threads;
use super::validate::{check_partition, check_size_limits, check_timestamp};
use crate::accumulator::{Arrival, Cursor, LATEST, Local, PartitionQueue, StickyPartitioner, Watch};
use crate::config::{Settings, hash_key};
use crate::memory::{Priority, Shortage};
use crate::util::blocking::block_on;
use crate::util::sync::{Mutex, Ordering};
use crate::util::threads::{self, Role};
use crate::{Error, Record, Result, Verdict};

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
    /// The queue of its partition. A record that may go to any partition also has the others that it tried.
    pub queues: Vec<Arc<PartitionQueue>>,
    /// `None` if other sends are waiting at its own partition.
    pub shortage: Option<Shortage>,
    pub timestamp: i64,
}

/// A send whose first attempt did not get through.
pub(super) struct Held<'a> {
    /// The record as the interceptors left it, if there are any.
    changed: Option<Record<'a>>,
    stop: Stop,
}

impl Held<'_> {
    #[inline(always)]
    fn unchanged(stop: Stop) -> Box<Self> {
        out_of_line(|| Box::new(Self { changed: None, stop }))
    }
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
        if let Some(output) = self.append_plain(record, &mut watch) {
            return Ok(output);
        }
        let held = match out_of_line(|| self.begin(record, Priority::Normal, &mut watch)) {
            Ok(output) => return Ok(output),
            Err(held) => held,
        };
        // Boxed, to keep the future of a send that does not wait small.
        Box::pin(self.finish_by_waiting(record, held, &mut watch)).await
    }

    #[inline(always)]
    pub fn put_blocking<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        if let Some(output) = self.append_plain(record, &mut watch) {
            return Ok(output);
        }
        out_of_line(move || {
            self.begin(record, Priority::Normal, &mut watch).or_else(|held| {
                let Held { changed, stop } = *held;
                let waited = block_on(self.wait_and_put(changed.as_ref().unwrap_or(record), stop, &mut watch))?;
                Ok(waited.after_those_behind(&self.core.accumulator))
            })
        })
    }

    #[inline(always)]
    pub fn try_put<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        if let Some(output) = self.append_plain(record, &mut watch) {
            return Ok(output);
        }
        out_of_line(move || {
            self.begin(record, Priority::Impatient, &mut watch)
                .or_else(|held| self.finish_without_waiting(record, held, &mut watch))
        })
    }

    pub(super) async fn finish_by_waiting<W: Watch>(
        &self,
        record: &Record<'_>,
        held: Box<Held<'_>>,
        watch: &mut W,
    ) -> Result<W::Output> {
        let Held { changed, stop } = *held;
        Ok(self.wait_and_put(changed.as_ref().unwrap_or(record), stop, watch).await?.output)
    }

    pub(super) fn finish_without_waiting<W: Watch>(
        &self,
        record: &Record<'_>,
        held: Box<Held<'_>>,
        watch: &mut W,
    ) -> Result<W::Output> {
        let Held { changed, stop } = *held;
        self.put_without_waiting(changed.as_ref().unwrap_or(record), stop, watch)
    }

    /// Runs the interceptors, checks the timestamp and makes the first attempt.
    fn begin<'a, W: Watch>(
        &self,
        record: &'a Record<'a>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<W::Output, Box<Held<'a>>> {
        if self.core.hooks.interceptors.is_empty() {
            check_timestamp(record).map_err(|error| Held::unchanged(error.into()))?;
            self.first_attempt(record, priority, watch)
        } else {
            self.begin_intercepted(record, priority, watch)
        }
    }

    fn begin_intercepted<'a, W: Watch>(
        &self,
        record: &'a Record<'a>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<W::Output, Box<Held<'a>>> {
        let mut changed = record.reborrow();
        let attempted = match self.core.hooks.on_send(&mut changed) {
            Ok(Verdict::Filter) => {
                self.core.meter.filtered.fetch_add(1, Ordering::Relaxed);
                Ok(watch.filtered())
            }
            Ok(Verdict::Send) => {
                check_timestamp(&changed).map_err(Stop::from).and_then(|()| self.attempt(&changed, priority, watch))
            }
            Err(error) => Err(error.into()),
        };
        attempted.map_err(|stop| Box::new(Held { changed: Some(changed), stop }))
    }

    /// Tries to append the record as it is, without waiting. One of the `finish_` methods must follow an error.
    #[inline(always)]
    pub(super) fn first_attempt<W: Watch>(
        &self,
        record: &Record<'_>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<W::Output, Box<Held<'static>>> {
        self.attempt(record, priority, watch).map_err(Held::unchanged)
    }

    #[inline(always)]
    fn attempt<W: Watch>(&self, record: &Record<'_>, priority: Priority, watch: &mut W) -> Result<W::Output, Stop> {
        match Local::with(
            #[inline(always)]
            |local| Some(self.attempt_with(local, record, priority, watch)),
        ) {
            Some(result) => result,
            None => out_of_line(|| self.attempt_with(&mut Local::default(), record, priority, watch)),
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
            Some(timestamp) => timestamp,
            None => local.timestamp(accumulator),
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
        let (accumulator, queues) = (&*self.core.accumulator, &*cursor.queues);
        let arrival = Arrival { record, fields_len: record.fields().encoded_len(), timestamp };
        let (index, may_move) = self.choose_partition(queues, &mut cursor.sticky, arrival)?;
        let sticky = may_move.then_some(&mut cursor.sticky);
        match queues[index].append_quietly(accumulator, arrival, watch) {
            Some(output) => Ok(output),
            None => out_of_line(move || self.append(queues, index, sticky, (arrival, priority), watch)),
        }
    }

    /// The record's partition, and whether any other would do as well.
    #[inline(always)]
    fn choose_partition(
        &self,
        queues: &[Arc<PartitionQueue>],
        sticky: &mut StickyPartitioner,
        Arrival { record, fields_len, timestamp }: Arrival<'_>,
    ) -> Result<(usize, bool), Stop> {
        Ok(match self.fixed_partition(record, queues)? {
            Some(index) => (index, false),
            None => (sticky.pick(&self.core.accumulator.settings, queues, fields_len, timestamp), true),
        })
    }

    /// The partition that the record, the user's partitioner or the key demands, if any does.
    #[inline(always)]
    fn fixed_partition(&self, record: &Record<'_>, queues: &[Arc<PartitionQueue>]) -> Result<Option<usize>, Stop> {
        let count = queues.len() as u32;
        check_partition(record)?;
        match record.partition {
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
        let rerouted = sticky.and_then(|sticky| self.reroute(queues, sticky, &mut stalled, (arrival, priority), watch));
        rerouted.ok_or_else(|| Stop::Stalled(Box::new(stalled)))
    }
}

/// A record that fits into an open batch is within the size limits, so only one that needs fresh memory is checked.
#[inline]
fn check_size(settings: &Settings, arrival: Arrival<'_>) -> Result<()> {
    check_size_limits(settings, &arrival.record.topic, arrival.fields_len)
}

/// Runs `work` out of line. Its result comes back through a variable of its own, so that the compiler can keep the
/// inlined path's result in registers rather than where `work` would have written it.
#[inline(always)]
fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn run<T>(work: impl FnOnce() -> T, result: &mut Option<T>) {
        *result = Some(work());
    }
    let mut result = None;
    run(work, &mut result);
    result.expect("it was just set")
}
