//! One partition's queue of batches, under a lock of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use eilbote_wire::record::MAX_POSITION_LEN;

use super::batch::{self, Batch, OpenBatch};
use super::halt::{Halt, LATEST};
#[cfg(not(loom))]
use super::lock::Lock;
use super::{Accumulator, Attach, FULL_BYTES, Notice, Ticket};
use crate::delivery::{Accepted, FlushGuard, Generation, Outcome};
use crate::memory::{Account, BatchBuffer, Need, Owner, Permits, Priority, Shortage, prefetch};
#[cfg(loom)]
use crate::util::sync::Mutex as Lock;
use crate::util::sync::{AtomicU32, AtomicUsize, Mutex, Ordering, Padded};
use crate::{Error, ErrorKind, Record, Result};

/// The index of a partition among all that the producer knows. That of a forgotten one is used again.
pub(crate) type PartitionId = usize;

/// A record that is ready to be appended.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub record: &'a Record<'a>,
    pub fields_len: usize,
    pub timestamp: i64,
}

/// What the sender would get from a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Head {
    pub created: Instant,
    /// Whether there is no reason to linger.
    pub is_full: bool,
    /// Which flushes wait for it.
    pub generation: Generation,
}

/// Whether a record that may go to any partition should go to this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Availability {
    /// It has no leader that answers.
    None,
    Available,
    /// Available, with its leader in `client.rack`, which `partitioner.rack.aware` asks for.
    InOurRack,
}

/// What entitles a record to be appended.
#[derive(Clone, Copy)]
pub(crate) enum Standing<'a> {
    /// Nothing: it must not pass sends that wait.
    Newcomer,
    /// It is the first in the partition's line.
    First,
    /// It was accepted at this time, and its turn has come.
    Staged { ticket: Ticket, flush_guard: &'a FlushGuard, accepted: Instant },
}

/// What comes of trying to append.
pub(crate) enum Appended<T> {
    Done(T),
    /// Other sends are waiting, or the partition is forgotten.
    Held,
    Lacks(Need),
    LacksPermit,
}

/// What a record has got hold of since an append lacked it.
#[derive(Default)]
pub(crate) struct Supplies {
    pub memory: Option<BatchBuffer>,
    pub permit: Option<Permits>,
}

pub(crate) struct PartitionQueue {
    batches: Padded<Lock<Batches>>,
    pub id: PartitionId,
    pub topic: Arc<str>,
    pub partition: i32,
    /// Its leader's index plus 1, or 0 while it is stuck.
    owner: AtomicUsize,
    /// An [`Availability`].
    availability: AtomicU32,
    progress: Progress,
}

/// What the sender writes with every batch, and callers seldom read.
#[derive(Default)]
struct Progress {
    /// The bytes that the sender has taken and not settled.
    taken: AtomicUsize,
    /// What last kept this partition's batches from being written, until one is.
    last_error: Mutex<Option<Error>>,
}

#[derive(Default)]
#[repr(C)]
struct Batches {
    open: Option<OpenBatch>,
    closed: VecDeque<Batch>,
    closed_bytes: usize,
    /// The records of all batches that were ever closed, less those that the statistics have collected.
    uncollected: i64,
    /// Whether the statistics know that there may be something to collect.
    is_active: bool,
    /// The length that a batch of several records must not pass.
    limit: usize,
    /// The last batch's length, as a guess at the next one's.
    last_len: usize,
    /// Whether newcomers have to join the partition's line.
    held: bool,
    is_backdated: bool,
    halt: Halt,
}

impl Batches {
    fn take_open(&mut self) -> Option<OpenBatch> {
        let open = self.open.take()?;
        self.last_len = open.header.body_len;
        self.uncollected += i64::from(open.header.count);
        Some(open)
    }

    fn close_open(&mut self) {
        if let Some(open) = self.take_open() {
            self.closed_bytes += open.header.body_len;
            self.closed.push_back(open.close());
        }
    }

    fn head(&self) -> Option<Head> {
        let open = self.open.as_ref().map(|open| Head {
            created: open.created,
            is_full: open.header.body_len >= FULL_BYTES,
            generation: open.flush_guard.generation(),
        });
        self.closed.front().map(Batch::head).or(open)
    }

    fn update_quiet_len(&mut self) {
        let Some(open) = &mut self.open else { return };
        open.quiet_len = match open.header.body_len {
            _ if self.held || self.is_backdated || self.halt.check(LATEST).is_err() || open.permits.is_some() => 0,
            FULL_BYTES.. => self.limit,
            _ => self.limit.min(FULL_BYTES - 1),
        };
    }

    /// The open batch, if the record is within its limits, and the record's length there.
    fn open_for(&mut self, accumulator: &Accumulator, arrival: Arrival<'_>) -> Option<(&mut OpenBatch, usize)> {
        let open = self.open.as_mut()?;
        let len = open.header.next_position(arrival.timestamp, arrival.fields_len).record_len();
        let fits = open.header.body_len + len <= self.limit && open.header.count < accumulator.settings.batch_records;
        fits.then_some((open, len))
    }
}

impl PartitionQueue {
    pub fn new(id: PartitionId, topic: Arc<str>, partition: i32, limit: usize) -> Self {
        Self {
            batches: Padded(Lock::new(Batches { limit, ..Batches::default() })),
            id,
            topic,
            partition,
            owner: AtomicUsize::new(0),
            availability: AtomicU32::new(Availability::None as u32),
            progress: Progress::default(),
        }
    }

    /// The way of nearly every record: into the last chunk of the open batch. `None` if anything else has to happen.
    #[inline(always)]
    pub fn append_quietly<W: Attach>(
        &self,
        accumulator: &Accumulator,
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Option<W::Output> {
        prefetch::second_line_of(&self.batches);
        let batches = &mut *self.batches.lock();
        let open = batches.open.as_mut()?;
        open.append_within(open.quiet_len, accumulator, arrival, watch)
    }

    pub fn account(&self) -> Account {
        Account::partition(self.id)
    }

    /// Appends a newcomer with memory that is taken outside the lock, unless that would mean waiting. `Ok(Err(None))`
    /// means that the partition is held.
    pub fn try_append<W: Attach>(
        &self,
        accumulator: &Accumulator,
        arrival: Arrival<'_>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<Result<W::Output, Option<Shortage>>> {
        let mut supplies = Supplies::default();
        loop {
            let supplied = match self.append(accumulator, arrival, Standing::Newcomer, &mut supplies, watch)? {
                Appended::Done(output) => return Ok(Ok(output)),
                Appended::Held => return Ok(Err(None)),
                Appended::Lacks(need) => {
                    accumulator.pool.try_reserve(need, priority).map(|it| supplies.memory = Some(it))
                }
                Appended::LacksPermit => {
                    Permits::try_take(&accumulator.pool, self.account(), 1).map(|it| supplies.permit = Some(it))
                }
            };
            if let Err(shortage) = supplied {
                return Ok(Err(Some(shortage)));
            }
        }
    }

    /// Appends a staged record. It brings its own part of the buffer, so it never waits for memory.
    pub fn append_staged<W: Attach>(
        &self,
        accumulator: &Accumulator,
        arrival: Arrival<'_>,
        standing: Standing<'_>,
        watch: &mut W,
    ) -> Result<W::Output> {
        let mut supplies = Supplies::default();
        loop {
            match self.append(accumulator, arrival, standing, &mut supplies, watch)? {
                Appended::Done(output) => return Ok(output),
                Appended::Lacks(need) => supplies.memory = Some(accumulator.pool.overdraw(need)),
                Appended::LacksPermit => supplies.permit = Some(Permits::overdraw(&accumulator.pool, self.account())),
                Appended::Held => unreachable!("only newcomers are held back"),
            }
        }
    }

    /// Appends if the record fits into what its batch has, or if `supplies` has what earlier calls lacked.
    /// What is not needed of that memory goes back to the pool.
    pub fn append<W: Attach>(
        &self,
        accumulator: &Accumulator,
        arrival: Arrival<'_>,
        standing: Standing<'_>,
        supplies: &mut Supplies,
        watch: &mut W,
    ) -> Result<Appended<W::Output>> {
        let mut spare = supplies.memory.take();
        prefetch::whole(self);
        spare.iter().for_each(BatchBuffer::prefetch);
        let mut guard = self.batches.lock();
        let batches = &mut *guard;
        batches.halt.check(if let Standing::Staged { ticket, .. } = standing { ticket } else { LATEST })?;
        if batches.held && matches!(standing, Standing::Newcomer) {
            return Ok(Appended::Held);
        }
        if accumulator.pool.limits_records() && supplies.permit.is_none() {
            return Ok(Appended::LacksPermit);
        }
        let (before, last_len) = (batches.head(), batches.last_len);
        let arrived =
            || if let Standing::Staged { accepted, .. } = standing { accepted } else { accumulator.clock.now() };
        let is_too_old = |open: &OpenBatch, at: &dyn Fn() -> Instant| {
            accumulator
                .settings
                .longest_open()
                .is_some_and(|age| open.created + accumulator.settings.linger + age < at())
        };
        // A staged record dates its batch back, which must not cost a send that was accepted much later.
        let is_too_young = |open: &OpenBatch| match (standing, accumulator.settings.longest_open()) {
            (Standing::Staged { accepted, .. }, Some(age)) => accepted + age < open.created,
            _ => false,
        };
        match batches
            .open_for(accumulator, arrival)
            .filter(|(open, _)| !is_too_old(open, &arrived) && !is_too_young(open))
        {
            Some((open, len)) => {
                if spare.is_none() && open.body.room(open.header.body_len).len() < len {
                    return Ok(Appended::Lacks(self.need(arrival, last_len.max(open.header.body_len), 0)));
                }
            }
            None if spare.is_none() => return Ok(Appended::Lacks(self.need(arrival, last_len, batch::OVERHEAD))),
            None => batches.close_open(),
        }
        let open = match &mut batches.open {
            Some(open) => open,
            none => none.insert(self.open_batch(accumulator, standing, &mut spare)?),
        };
        if !std::mem::replace(&mut batches.is_active, true) {
            accumulator.results.counts.note_active(&self.topic, self.partition);
        }
        if let Standing::Staged { flush_guard, accepted, .. } = standing {
            open.created = open.created.min(accepted);
            if flush_guard.generation() < open.flush_guard.generation() {
                // This finishes no flush and so wakes nobody, since the earlier generation is still open.
                open.flush_guard = flush_guard.clone();
            }
        }
        open.permits = supplies.permit.take().map(|permit| permit.join(open.permits.take()));
        let position = open.header.next_position(arrival.timestamp, arrival.fields_len);
        {
            let mut out = open.body.extend_from(open.header.body_len, spare.as_mut());
            position.put(&mut out);
            arrival.record.fields().put(&mut out);
        }
        let output = open.count_in(accumulator, arrival.timestamp, position.record_len(), watch);
        if open.permits.is_none() {
            watch.append_more(accumulator, open, batches.limit);
        }
        // A staged record may have dated the batch so far back that no newcomer may join it without a look at that.
        batches.is_backdated =
            matches!(standing, Standing::Staged { .. }) && is_too_old(open, &|| accumulator.clock.now());
        if open.header.body_len >= batches.limit || open.header.count >= accumulator.settings.batch_records {
            batches.close_open();
        }
        batches.update_quiet_len();
        let news = batches.head().filter(|head| before != Some(*head));
        drop(guard);
        if let Some(head) = news {
            accumulator.mailbox.post_by(Notice::Batch(self.id, head), head.due(&accumulator.settings));
        }
        Ok(Appended::Done(output))
    }

    /// Enough for the whole record in any batch, since the open one may be gone when we come back.
    fn need(&self, arrival: Arrival<'_>, expected: usize, overhead: usize) -> Need {
        Need { account: self.account(), bytes: MAX_POSITION_LEN + arrival.fields_len, expected, overhead }
    }

    fn open_batch(
        &self,
        accumulator: &Accumulator,
        standing: Standing<'_>,
        spare: &mut Option<BatchBuffer>,
    ) -> Result<OpenBatch> {
        Ok(OpenBatch {
            flush_guard: if let Standing::Staged { flush_guard, .. } = standing {
                flush_guard.clone()
            } else {
                accumulator.results.admit()?
            },
            header: eilbote_wire::batch::Header::EMPTY,
            quiet_len: 0,
            body: BatchBuffer::begin(&accumulator.pool, spare),
            outcome: Outcome::open(self.topic.clone(), self.partition, accumulator.process),
            callbacks: None,
            created: accumulator.clock.now(),
            permits: None,
        })
    }

    /// Takes the oldest batch, closing it if it is still open, and tells what is next.
    pub fn take(&self) -> Option<(Batch, Option<Head>)> {
        let mut batches = self.batches.lock();
        if let Some(batch) = batches.closed.pop_front() {
            batches.closed_bytes -= batch.raw_len;
            return Some((batch, batches.head()));
        }
        let open = batches.take_open()?;
        drop(batches);
        Some((open.close(), None))
    }

    /// Closes the open batch if it is from before `time`, and tells what is first.
    pub fn close_older_than(&self, time: Option<Instant>) -> Option<Head> {
        let mut batches = self.batches.lock();
        if batches.open.as_ref().is_some_and(|open| Some(open.created) < time) {
            batches.close_open();
        }
        batches.head()
    }

    /// Takes every batch and, in the same step, refuses further records if `halt` gives a reason.
    pub fn take_all(&self, halt: Option<&Error>) -> VecDeque<Batch> {
        let mut batches = self.batches.lock();
        batches.close_open();
        batches.closed_bytes = 0;
        if let Some(cause) = halt {
            batches.halt.begin(0, || self.halt_error(cause));
        }
        std::mem::take(&mut batches.closed)
    }

    /// Refuses further records. Those already here, and those staged before `from`, are still sent.
    pub fn halt(&self, accumulator: &Accumulator, from: Ticket, cause: &Error) {
        let mut batches = self.batches.lock();
        batches.close_open();
        batches.halt.begin(from, || self.halt_error(cause));
        let head = batches.head();
        drop(batches);
        head.inspect(|head| accumulator.mailbox.post(Notice::Batch(self.id, *head)));
    }

    pub fn halt_error(&self, cause: &Error) -> Error {
        Error::new(ErrorKind::Halted, format!("{self} is halted behind a failed record")).caused_by(Some(cause.clone()))
    }

    /// See [`Halt::lift`].
    pub fn resume(&self, staged: Option<Ticket>) {
        self.batches.lock().halt.lift(staged);
    }

    pub(super) fn set_held(&self, held: bool) {
        let mut batches = self.batches.lock();
        batches.held = held;
        batches.update_quiet_len();
    }

    pub fn is_held(&self) -> bool {
        self.batches.lock().held
    }

    /// Holds it and returns true, if it has no records and is not halted.
    pub(super) fn hold_if_unused(&self) -> bool {
        let mut batches = self.batches.lock();
        let unused = batches.head().is_none() && batches.halt.check(LATEST).is_ok();
        batches.held |= unused;
        unused
    }

    pub fn set_limit(&self, limit: usize) {
        let mut batches = self.batches.lock();
        batches.limit = limit;
        batches.update_quiet_len();
    }

    pub fn set_route(&self, owner: Owner, availability: Availability) {
        self.owner.store(if let Owner::Broker(index) = owner { index + 1 } else { 0 }, Ordering::Relaxed);
        self.availability.store(availability as u32, Ordering::Relaxed);
    }

    pub fn has_same_owner_as(&self, other: &Self) -> bool {
        self.owner.load(Ordering::Relaxed) == other.owner.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn is_available(&self) -> bool {
        self.availability.load(Ordering::Relaxed) != Availability::None as u32
    }

    pub fn is_in_our_rack(&self) -> bool {
        self.availability.load(Ordering::Relaxed) == Availability::InOurRack as u32
    }

    pub fn set_last_error(&self, last_error: Option<Error>) {
        *self.progress.last_error.lock() = last_error;
    }

    pub fn last_error(&self) -> Option<Error> {
        self.progress.last_error.lock().clone()
    }

    pub fn set_taken(&self, bytes: usize) {
        self.progress.taken.store(bytes, Ordering::Relaxed);
    }

    /// For the statistics: what it has accepted since the last call.
    pub fn collect_accepted(&self) -> Accepted {
        let batches = &mut *self.batches.lock();
        let open = batches.open.as_ref().map_or(0, |open| i64::from(open.header.count));
        let records = std::mem::replace(&mut batches.uncollected, -open) + open;
        batches.is_active = batches.open.is_some();
        Accepted { records: records as u64, stays_active: batches.is_active }
    }

    /// The bytes that are accepted and not settled.
    pub fn backlog(&self) -> usize {
        let batches = self.batches.lock();
        let open = batches.open.as_ref().map_or(0, |open| open.header.body_len);
        open + batches.closed_bytes + self.progress.taken.load(Ordering::Relaxed)
    }
}

impl std::fmt::Display for PartitionQueue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "topic {:?} partition {}", self.topic, self.partition)
    }
}
