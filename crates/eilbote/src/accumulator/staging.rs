//! Records that are accepted before they can join a batch, because their topic is not known yet.
//!
//! Each has a place in its topic's line, like a waiting send, and a guard that holds back flushes, like a batch. The
//! [stager](crate::producer::append::stager) moves them on.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use eilbote_wire::record::{Position, RecordView};

use super::{Arrival, Deferred, Place, Ticket};
use crate::delivery::FlushGuard;
use crate::memory::{Account, Permits, Pool, Priority, Shortage};
use crate::util::sync::Mutex;
use crate::{Error, Record};

/// What a staged record costs beyond its bytes: itself, its place in the line, and an outcome or a callback.
const OVERHEAD: usize = 512;
/// One topic may hold this many times what it leaves to others.
const STAGED_TOPIC_RATIO: usize = 7;

pub(crate) struct Staged {
    /// The record as in a batch, which takes less room than a [`Record`].
    bytes: Box<[u8]>,
    pub partition: Option<i32>,
    timestamp: i64,
    /// Whether that is the record's own.
    has_timestamp: bool,
    pub accepted: Instant,
    pub place: Place,
    pub flush_guard: FlushGuard,
    pub watch: Deferred,
    pub room: Room,
}

impl Staged {
    pub fn new(
        arrival: Arrival<'_>,
        accepted: Instant,
        place: Place,
        flush_guard: FlushGuard,
        watch: Deferred,
        room: Room,
    ) -> Self {
        let Arrival { record, fields_len, timestamp } = arrival;
        let position = Position { timestamp_delta: 0, offset_delta: 0, fields_len };
        let mut bytes = Vec::with_capacity(position.record_len());
        position.put(&mut bytes);
        record.fields().put(&mut bytes);
        let (partition, has_timestamp) = (record.partition, record.timestamp.is_some());
        Self { bytes: bytes.into(), partition, timestamp, has_timestamp, accepted, place, flush_guard, watch, room }
    }

    /// Runs `work` with the record and what goes with it.
    pub fn open<T>(&mut self, work: impl FnOnce(Arrival<'_>, &Place, &FlushGuard, &mut Deferred) -> T) -> T {
        const OWN: &str = "we can read what we wrote";
        let RecordView { position, fields } = RecordView::take(&mut &*self.bytes).expect(OWN);
        let (partition, timestamp) = (self.partition, self.has_timestamp.then_some(self.timestamp));
        let record = Record { partition, timestamp, ..Record::from_fields(&self.place.topic, fields) };
        let arrival = Arrival { record: &record, fields_len: position.fields_len, timestamp: self.timestamp };
        work(arrival, &self.place, &self.flush_guard, &mut self.watch)
    }
}

/// Why a record cannot be staged.
pub(crate) enum NoRoom {
    /// Staged records have had their part of the buffer.
    Quota,
    Buffer(Shortage),
}

pub(crate) struct Staging {
    limit: usize,
    pool: Arc<Pool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    bytes: usize,
    topics: HashMap<Arc<str>, Usage>,
    /// Those that the stager has yet to collect.
    new: Vec<Staged>,
    /// Those that are accepted and have not joined a batch, and never will if they have failed.
    outside_batches: u64,
    /// The ticket before which all fail, and why.
    cancelled: Option<(Ticket, Error)>,
    stager: Option<Waker>,
    /// How often the stager has turned to a record.
    steps: u64,
    passes: u64,
    /// Whoever waits for the last to go.
    watcher: Option<Waker>,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    /// Whether records have come faster than the stager moves them. More are refused until it has caught up, or a
    /// busy caller would never get back to appending by itself.
    overrun: bool,
}

/// A staged record's part of the buffer.
pub(crate) struct Room {
    staging: Arc<Staging>,
    topic: Arc<str>,
    bytes: usize,
    permit: Option<Permits>,
}

impl Staging {
    pub fn new(limit: usize, pool: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self { limit, pool, state: Mutex::default() })
    }

    /// Room for a record whose fields take `len` bytes.
    pub fn reserve(
        self: &Arc<Self>,
        topic: &str,
        is_known: bool,
        len: usize,
        priority: Priority,
    ) -> Result<Room, NoRoom> {
        let permit = self.pool.limits_records().then(|| match priority {
            Priority::Urgent => Ok(Permits::overdraw(&self.pool, Account::STAGED)),
            _ => Permits::try_take(&self.pool, Account::STAGED, 1),
        });
        let permit = permit.transpose().map_err(NoRoom::Buffer)?;
        let (bytes, mut state) = (len + OVERHEAD, self.state.lock());
        let left = self.limit.checked_sub(state.bytes + bytes);
        let fits = match state.topics.get_mut(topic) {
            Some(usage) => {
                let fits =
                    left.is_some_and(|left| (usage.bytes + bytes) / STAGED_TOPIC_RATIO <= left) && !usage.overrun;
                usage.overrun = is_known && !fits;
                fits
            }
            None => left.is_some(),
        };
        if !fits {
            return Err(NoRoom::Quota);
        }
        self.pool.try_stage(bytes, priority).map_err(NoRoom::Buffer)?;
        let topic = state.topics.get_key_value(topic).map_or_else(|| topic.into(), |(name, _)| name.clone());
        state.topics.entry(topic.clone()).or_default().bytes += bytes;
        state.bytes += bytes;
        Ok(Room { staging: self.clone(), topic, bytes, permit })
    }

    fn tell_stager(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let stager = state.stager.take();
        drop(state);
        stager.into_iter().for_each(Waker::wake);
    }

    pub fn push(&self, staged: Staged) {
        self.tell_stager(|state| {
            state.new.push(staged);
            state.outside_batches += 1;
        });
    }

    /// Fails the records whose ticket is before `ticket`.
    pub fn cancel(&self, ticket: Ticket, reason: Error) {
        self.tell_stager(|state| {
            if state.cancelled.as_ref().is_none_or(|(before, _)| *before < ticket) {
                state.cancelled = Some((ticket, reason));
            }
        });
    }

    /// Fails all records, ends the stager, and waits for both. No flush guard may be issued any more.
    pub async fn stop(&self, reason: Error) {
        self.cancel(Ticket::MAX, reason);
        poll_fn(|cx| {
            let mut state = self.state.lock();
            state.watcher = Some(cx.waker().clone());
            if state.bytes == 0 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// For the stager: the new records, or `None` once it has nothing more to do, ever.
    pub fn collect(&self, stager: &Waker) -> Option<Vec<Staged>> {
        let mut state = self.state.lock();
        (state.stager, state.passes) = (Some(stager.clone()), state.passes + 1);
        let stopped = state.bytes == 0 && state.cancelled.as_ref().is_some_and(|(before, _)| *before == Ticket::MAX);
        (!stopped).then(|| std::mem::take(&mut state.new))
    }

    /// For the stager, as it turns to a record: why that has to fail, if it has.
    pub fn cancellation(&self, ticket: Ticket) -> Option<Error> {
        let mut state = self.state.lock();
        state.steps += 1;
        state.cancelled.as_ref().filter(|(before, _)| ticket < *before).map(|(_, reason)| reason.clone())
    }

    /// If any record is staged, a number that will soon be another unless the stager is stuck.
    pub fn pulse(&self) -> Option<u64> {
        let mut steps = None;
        self.tell_stager(|state| steps = (state.bytes > 0).then_some(state.steps));
        steps
    }

    /// How often the stager has begun to go through its records. It is woken to do so again.
    pub fn passes(&self) -> u64 {
        let mut passes = 0;
        self.tell_stager(|state| passes = state.passes);
        passes
    }

    pub fn note_appended(&self) {
        self.state.lock().outside_batches -= 1;
    }

    /// The records that were accepted and are in no batch's count.
    pub fn outside_batches(&self) -> u64 {
        self.state.lock().outside_batches
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().bytes == 0
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        drop(self.permit.take());
        self.staging.pool.unstage(self.bytes);
        let mut state = self.staging.state.lock();
        state.bytes -= self.bytes;
        if let Some(usage) = state.topics.get_mut(&self.topic) {
            usage.bytes -= self.bytes;
            if usage.bytes == 0 {
                state.topics.remove(&self.topic);
            }
        }
        if state.bytes == 0 {
            state.topics = HashMap::new();
            let wakers = [state.stager.take(), state.watcher.take()];
            drop(state);
            wakers.into_iter().flatten().for_each(Waker::wake);
        }
    }
}
