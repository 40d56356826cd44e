//! The way of a record from the caller into a batch, as far as it goes without waiting.

use std::cell::RefCell;
use std::sync::Arc;

use eilbote_wire::batch::HEADER_LEN;
use eilbote_wire::record::MAX_POSITION_LEN;
use thread_local::ThreadLocal;

use super::detour::Way;
use super::local::Local;
use super::refusals::Refusals;
use crate::accumulator::{Arrival, Shared, Slot};
use crate::outcome::Watch;
use crate::partitioner::{self, Partitions, Rotation};
use crate::sync::Ordering;
use crate::threads::block_on;
use crate::{Ack, Error, ErrorKind, Record, Result, Verdict};

/// Why a record is not in a batch yet.
pub(super) enum Stop {
    /// It never will be. The slot is known if the record got as far as that.
    Refused(Error, Option<Arc<Slot>>),
    /// The topic, or the partition that the record names, is not known.
    Metadata,
    Memory(Box<Stalled>),
}

/// A record that has its partition and timestamp, and lacks only memory.
pub(super) struct Stalled {
    /// Its own partition first. There are more only if it may go to any.
    pub ways: Vec<Way>,
    pub fields_len: usize,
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

pub(crate) struct Intake {
    pub shared: Arc<Shared>,
    pub(super) refusals: Refusals,
    locals: ThreadLocal<RefCell<Local>>,
}

impl Intake {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, refusals: Refusals::default(), locals: ThreadLocal::new() }
    }

    #[inline(always)]
    pub async fn put<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        let held = match self.begin(record, &mut watch) {
            Ok(output) => return Ok(output),
            Err(held) => held,
        };
        // Boxed, to keep the future of a send that does not wait small.
        Box::pin(self.wait_for(record, *held, &mut watch)).await
    }

    #[inline]
    pub fn put_blocking<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        self.begin(record, &mut watch).or_else(|held| rarely(|| block_on(self.wait_for(record, *held, &mut watch))))
    }

    #[inline]
    pub fn try_put<W: Watch>(&self, record: &Record<'_>, mut watch: W) -> Result<W::Output> {
        self.begin(record, &mut watch).map_err(|held| {
            let Held { changed, stop } = *held;
            self.decline_to_wait(changed.as_ref().unwrap_or(record), stop)
        })
    }

    async fn wait_for<W: Watch>(&self, record: &Record<'_>, held: Held<'_>, watch: &mut W) -> Result<W::Output> {
        self.wait_and_put(held.changed.as_ref().unwrap_or(record), held.stop, watch).await
    }

    /// Runs the interceptors and makes the first attempt.
    #[inline(always)]
    fn begin<'a, W: Watch>(&self, record: &'a Record<'a>, watch: &mut W) -> Result<W::Output, Box<Held<'a>>> {
        if self.shared.hooks.interceptors.is_empty() {
            self.attempt(record, watch).map_err(|stop| rarely(|| Box::new(Held { changed: None, stop })))
        } else {
            self.begin_intercepted(record, watch)
        }
    }

    #[inline(never)]
    fn begin_intercepted<'a, W: Watch>(
        &self,
        record: &'a Record<'a>,
        watch: &mut W,
    ) -> Result<W::Output, Box<Held<'a>>> {
        let mut changed = record.reborrow();
        let stop = match self.run_interceptors(&mut changed) {
            Ok(Verdict::Filter) => return Ok(watch.filtered()),
            Ok(Verdict::Send) => match self.attempt(&changed, watch) {
                Ok(output) => return Ok(output),
                Err(stop) => stop,
            },
            Err(error) => error.into(),
        };
        Err(Box::new(Held { changed: Some(changed), stop }))
    }

    #[inline(always)]
    fn run_interceptors(&self, record: &mut Record<'_>) -> Result<Verdict> {
        let interceptors = &self.shared.hooks.interceptors;
        for interceptor in interceptors {
            let verdict = interceptor.on_send(record).map_err(|cause| {
                Error::new(ErrorKind::Rejected, "an interceptor rejected the record").caused_by(Some(cause))
            })?;
            if verdict == Verdict::Filter {
                self.shared.meter.filtered.fetch_add(1, Ordering::Relaxed);
                interceptors.iter().for_each(|interceptor| interceptor.on_outcome(&record.topic, &Ok(Ack::FILTERED)));
                return Ok(verdict);
            }
        }
        Ok(Verdict::Send)
    }

    #[inline(always)]
    pub(super) fn attempt<W: Watch>(&self, record: &Record<'_>, watch: &mut W) -> Result<W::Output, Stop> {
        // `get` is inlined, which the call that inserts is not.
        match self.locals.get().unwrap_or_else(|| self.locals.get_or_default()).try_borrow_mut() {
            Ok(mut local) => self.attempt_with(&mut local, record, watch),
            // A partitioner, or a waker, is sending from inside a send.
            Err(_) => rarely(|| self.attempt_with(&mut Local::default(), record, watch)),
        }
    }

    #[inline(always)]
    fn attempt_with<W: Watch>(&self, local: &mut Local, record: &Record<'_>, watch: &mut W) -> Result<W::Output, Stop> {
        let shared = &*self.shared;
        shared.results.flushes.ensure_open()?;
        self.refusals.ensure_not_halted(&record.topic)?;
        let timestamp = match record.timestamp {
            None => shared.clock.timestamp(&mut local.time),
            Some(-1) if shared.hooks.takes_untimed => -1,
            Some(..0) => return Err(invalid("timestamp").into()),
            Some(timestamp) => timestamp,
        };
        let Some(cursor) = local.cursors.get(shared, &record.topic) else { return Err(Stop::Metadata) };
        let slots = &cursor.slots.load()[..];
        let arrival = Arrival { record, fields_len: record.fields().encoded_len(), timestamp };
        let (index, rotation) = match self.fixed_partition(record, slots)? {
            Some(index) => (index, None),
            None => {
                let index = cursor.rotation.pick(&shared.settings, slots, arrival.fields_len, timestamp);
                (index, Some(&mut cursor.rotation))
            }
        };
        match slots[index].append_quietly(shared, arrival, watch) {
            Some(output) => Ok(output),
            None => rarely(move || self.append(slots, index, rotation, arrival, watch)),
        }
    }

    /// The partition that the record, the user's partitioner or the key demands, if any does.
    #[inline(always)]
    fn fixed_partition(&self, record: &Record<'_>, slots: &[Arc<Slot>]) -> Result<Option<usize>, Stop> {
        let count = slots.len() as u32;
        match record.partition {
            Some(..0) => return Err(invalid("partition").into()),
            Some(partition) if (partition as u32) < count => return Ok(Some(partition as usize)),
            None if count > 0 => {}
            _ => return Err(Stop::Metadata),
        }
        if let Some(custom) = &self.shared.hooks.partitioner
            && let Some(partition) = custom.partition(record, Partitions(slots))
        {
            let known = (partition as u32) < count;
            return if known {
                Ok(Some(partition as usize))
            } else {
                Err(no_such(record, partition, slots.len()).into())
            };
        }
        Ok(partitioner::hash_key(&self.shared.settings, record.key.as_deref())?.map(|hash| (hash % count) as usize))
    }

    /// Appends a record that needs fresh memory. One with a `rotation` may go to another partition than `index`.
    fn append<W: Watch>(
        &self,
        slots: &[Arc<Slot>],
        index: usize,
        rotation: Option<&mut Rotation>,
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Result<W::Output, Stop> {
        let slot = &slots[index];
        let appended = self.check_size(arrival).and_then(|()| slot.append(&self.shared, arrival, watch));
        let mut ways = match appended.map_err(|error| Stop::Refused(error, Some(slot.clone())))? {
            Ok(output) => return Ok(output),
            Err(need) => vec![Way { slot: slot.clone(), need }],
        };
        let Arrival { fields_len, timestamp, .. } = arrival;
        let diverted = rotation.and_then(|rotation| self.detour(slots, rotation, &mut ways, arrival, watch));
        diverted.ok_or_else(|| Stop::Memory(Box::new(Stalled { ways, fields_len, timestamp })))
    }

    /// A record that fits into an open batch is within these limits, so the quiet path need not check them.
    fn check_size(&self, arrival: Arrival<'_>) -> Result<()> {
        let (size, settings) = (HEADER_LEN + MAX_POSITION_LEN + arrival.fields_len, &self.shared.settings);
        for (key, limit) in [("max.request.size", settings.max_request_size), ("buffer.memory", settings.buffer_memory)]
        {
            if size > limit {
                let topic = &arrival.record.topic;
                let message = format!("a record for topic {topic:?} takes {size} bytes, and {key} is {limit}");
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
        }
        Ok(())
    }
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
fn invalid(field: &str) -> Error {
    Error::new(ErrorKind::InvalidRecord, format!("the record's {field} is negative"))
}

#[cold]
pub(super) fn no_such(record: &Record<'_>, partition: i32, count: usize) -> Error {
    let topic = &record.topic;
    let message = format!("topic {topic:?} has no partition {partition}: it has {count}, numbered from 0");
    Error::new(ErrorKind::UnknownPartition, message)
}
