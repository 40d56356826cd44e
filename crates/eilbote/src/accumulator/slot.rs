//! One partition's queue of batches, under a lock of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use eilbote_wire::record::MAX_POSITION_LEN;

use super::batch::{self, Batch, OpenBatch};
use super::body::Body;
use super::halt::{Halt, LATEST};
#[cfg(not(loom))]
use super::lock::Lock;
use super::mailbox::Notice;
use super::pool::Need;
use super::shares::{Account, Group, Priority, Shortage};
use super::{Permits, RIPE_BYTES, Shared, Turn, prefetch};
use crate::outcome::{Generation, Outcome, Ticket, Watch};
#[cfg(loom)]
use crate::sync::Mutex as Lock;
use crate::sync::{AtomicBool, AtomicUsize, Mutex, Ordering, Padded};
use crate::{Error, ErrorKind, Record, Result};

/// The index of a partition among all that the producer knows. That of a forgotten one is used again.
pub(crate) type SlotId = usize;

/// A record that is ready to be appended.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub record: &'a Record<'a>,
    pub fields_len: usize,
    pub timestamp: i64,
}

/// What the sender would get from a slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Head {
    pub created: Instant,
    /// Whether there is no reason to linger.
    pub ripe: bool,
    /// Which flushes wait for it.
    pub generation: Generation,
}

/// What entitles a record to be appended.
#[derive(Clone, Copy)]
pub(crate) enum Standing<'a> {
    /// Nothing: it must not pass sends that wait.
    Newcomer,
    /// It is the first in the partition's line.
    First,
    /// So is this, and it has been accepted since then.
    Staged { turn: Turn, ticket: &'a Ticket, accepted: Instant },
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
    pub memory: Option<Body>,
    pub permit: Option<Permits>,
}

pub(crate) struct Slot {
    queue: Padded<Lock<Queue>>,
    pub id: SlotId,
    pub topic: Arc<str>,
    pub partition: i32,
    /// Its leader's index plus 1, or 0 while it is stuck.
    group: AtomicUsize,
    available: AtomicBool,
    progress: Padded<Progress>,
}

/// What the sender writes with every batch, and callers seldom read.
#[derive(Default)]
struct Progress {
    /// The bytes that the sender has taken and not settled.
    taken: AtomicUsize,
    /// What last kept this partition's batches from being written, until one is.
    trouble: Mutex<Option<Error>>,
}

#[derive(Default)]
#[repr(C)]
struct Queue {
    open: Option<OpenBatch>,
    /// The length up to which the open batch may grow without anybody being told.
    quiet_len: usize,
    closed: VecDeque<Batch>,
    closed_bytes: usize,
    /// The records in all batches that were ever closed.
    closed_records: u64,
    /// The length that a batch of several records must not pass.
    limit: usize,
    /// The last batch's length, as a guess at the next one's.
    last_len: usize,
    /// Whether newcomers have to join the partition's line.
    held: bool,
    is_backdated: bool,
    halt: Halt,
}

impl Queue {
    fn take_open(&mut self) -> Option<OpenBatch> {
        let open = self.open.take()?;
        self.last_len = open.header.body_len;
        self.closed_records += open.header.count as u64;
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
            ripe: open.header.body_len >= RIPE_BYTES,
            generation: open.ticket.generation(),
        });
        self.closed.front().map(Batch::head).or(open)
    }

    fn update_quiet_len(&mut self) {
        self.quiet_len = match &self.open {
            _ if self.held || self.is_backdated || self.halt.check(LATEST).is_err() => 0,
            Some(open) if open.permits.is_some() => 0,
            Some(open) if open.header.body_len >= RIPE_BYTES => self.limit,
            _ => self.limit.min(RIPE_BYTES - 1),
        };
    }

    /// The open batch, if the record is within its limits, and the record's length there.
    fn open_for(&mut self, shared: &Shared, arrival: Arrival<'_>) -> Option<(&mut OpenBatch, usize)> {
        let open = self.open.as_mut()?;
        let len = open.header.next_position(arrival.timestamp, arrival.fields_len).record_len();
        let fits = open.header.body_len + len <= self.limit && open.header.count < shared.settings.batch_records;
        fits.then_some((open, len))
    }
}

impl Slot {
    pub fn new(id: SlotId, topic: Arc<str>, partition: i32, limit: usize) -> Self {
        Self {
            queue: Padded(Lock::new(Queue { limit, ..Queue::default() })),
            id,
            topic,
            partition,
            group: AtomicUsize::new(0),
            available: AtomicBool::new(false),
            progress: Padded::default(),
        }
    }

    /// The way of nearly every record: into the last chunk of the open batch. `None` if anything else has to happen.
    #[inline(always)]
    pub fn append_quietly<W: Watch>(&self, shared: &Shared, arrival: Arrival<'_>, watch: &mut W) -> Option<W::Output> {
        let queue = &mut *self.queue.lock();
        let open = queue.open.as_mut()?;
        let position = open.header.next_position(arrival.timestamp, arrival.fields_len);
        let len = position.record_len();
        if open.header.body_len + len > queue.quiet_len || open.header.count >= shared.settings.batch_records {
            return None;
        }
        let mut room = open.body.room(open.header.body_len).get_mut(..len)?;
        prefetch::behind(room);
        position.put(&mut room);
        arrival.record.fields().put(&mut room);
        Some(count_in(shared, open, arrival.timestamp, len, watch))
    }

    pub fn account(&self) -> Account {
        Account::partition(self.id)
    }

    /// Appends a newcomer with memory that is taken outside the lock, unless that would mean waiting. `Ok(Err(None))`
    /// means that the partition is held.
    pub fn try_append<W: Watch>(
        &self,
        shared: &Shared,
        arrival: Arrival<'_>,
        priority: Priority,
        watch: &mut W,
    ) -> Result<Result<W::Output, Option<Shortage>>> {
        let mut supplies = Supplies::default();
        loop {
            let supplied = match self.append(shared, arrival, Standing::Newcomer, &mut supplies, watch)? {
                Appended::Done(output) => return Ok(Ok(output)),
                Appended::Held => return Ok(Err(None)),
                Appended::Lacks(need) => shared.pool.try_reserve(need, priority).map(|it| supplies.memory = Some(it)),
                Appended::LacksPermit => {
                    Permits::try_take(&shared.pool, self.account()).map(|it| supplies.permit = Some(it))
                }
            };
            if let Err(shortage) = supplied {
                return Ok(Err(Some(shortage)));
            }
        }
    }

    /// Appends a staged record. It brings its own part of the buffer, so it never waits for memory.
    pub fn append_staged<W: Watch>(
        &self,
        shared: &Shared,
        arrival: Arrival<'_>,
        standing: Standing<'_>,
        watch: &mut W,
    ) -> Result<W::Output> {
        let mut supplies = Supplies::default();
        loop {
            match self.append(shared, arrival, standing, &mut supplies, watch)? {
                Appended::Done(output) => return Ok(output),
                Appended::Lacks(need) => supplies.memory = Some(shared.pool.overdraw(need)),
                Appended::LacksPermit => supplies.permit = Some(Permits::overdraw(&shared.pool, self.account())),
                Appended::Held => unreachable!("only newcomers are held back"),
            }
        }
    }

    /// Appends if the record fits into what its batch has, or if `supplies` has what earlier calls lacked.
    /// What is not needed of that memory goes back to the pool.
    pub fn append<W: Watch>(
        &self,
        shared: &Shared,
        arrival: Arrival<'_>,
        standing: Standing<'_>,
        supplies: &mut Supplies,
        watch: &mut W,
    ) -> Result<Appended<W::Output>> {
        let mut spare = supplies.memory.take();
        spare.iter().for_each(Body::prefetch);
        let mut guard = self.queue.lock();
        let queue = &mut *guard;
        queue.halt.check(if let Standing::Staged { turn, .. } = standing { turn } else { LATEST })?;
        if queue.held && matches!(standing, Standing::Newcomer) {
            return Ok(Appended::Held);
        }
        if shared.pool.limits_records() && supplies.permit.is_none() {
            return Ok(Appended::LacksPermit);
        }
        let (before, last_len) = (queue.head(), queue.last_len);
        let arrived = || if let Standing::Staged { accepted, .. } = standing { accepted } else { shared.clock.now() };
        let is_too_old = |open: &OpenBatch, at: &dyn Fn() -> Instant| {
            shared.settings.longest_open().is_some_and(|age| open.created + shared.settings.linger + age < at())
        };
        // A staged record dates its batch back, which must not cost a send that was accepted much later.
        let is_too_young = |open: &OpenBatch| match (standing, shared.settings.longest_open()) {
            (Standing::Staged { accepted, .. }, Some(age)) => accepted + age < open.created,
            _ => false,
        };
        match queue.open_for(shared, arrival).filter(|(open, _)| !is_too_old(open, &arrived) && !is_too_young(open)) {
            Some((open, len)) => {
                if spare.is_none() && open.body.room(open.header.body_len).len() < len {
                    return Ok(Appended::Lacks(self.need(arrival, last_len.max(open.header.body_len), 0)));
                }
            }
            None if spare.is_none() => return Ok(Appended::Lacks(self.need(arrival, last_len, batch::OVERHEAD))),
            None => queue.close_open(),
        }
        let open = match &mut queue.open {
            Some(open) => open,
            none => none.insert(self.open_batch(shared, standing)?),
        };
        if let Standing::Staged { ticket, accepted, .. } = standing {
            open.created = open.created.min(accepted);
            if ticket.generation() < open.ticket.generation() {
                // This finishes no flush and so wakes nobody, since the earlier generation is still open.
                open.ticket = ticket.clone();
            }
        }
        open.permits = supplies.permit.take().map(|permit| permit.join(open.permits.take()));
        let position = open.header.next_position(arrival.timestamp, arrival.fields_len);
        {
            let mut out = open.body.extend_from(open.header.body_len, spare.as_mut());
            position.put(&mut out);
            arrival.record.fields().put(&mut out);
        }
        let output = count_in(shared, open, arrival.timestamp, position.record_len(), watch);
        // A staged record may have dated the batch so far back that no newcomer may join it without a look at that.
        queue.is_backdated = matches!(standing, Standing::Staged { .. }) && is_too_old(open, &|| shared.clock.now());
        if open.header.body_len >= queue.limit || open.header.count >= shared.settings.batch_records {
            queue.close_open();
        }
        queue.update_quiet_len();
        let news = queue.head().filter(|head| before != Some(*head));
        drop(guard);
        if let Some(head) = news {
            shared.mailbox.post_by(Notice::Batch(self.id, head), shared.due(head));
        }
        Ok(Appended::Done(output))
    }

    /// Enough for the whole record in any batch, since the open one may be gone when we come back.
    fn need(&self, arrival: Arrival<'_>, expected: usize, overhead: usize) -> Need {
        Need { account: self.account(), bytes: MAX_POSITION_LEN + arrival.fields_len, expected, overhead }
    }

    fn open_batch(&self, shared: &Shared, standing: Standing<'_>) -> Result<OpenBatch> {
        Ok(OpenBatch {
            ticket: if let Standing::Staged { ticket, .. } = standing {
                ticket.clone()
            } else {
                shared.results.admit()?
            },
            header: eilbote_wire::batch::Header::EMPTY,
            body: Body::empty(shared.pool.clone()),
            outcome: Outcome::new(self.topic.clone(), self.partition, shared.process),
            observers: None,
            created: shared.clock.now(),
            permits: None,
        })
    }

    /// Takes the oldest batch, closing it if it is still open, and tells what is next.
    pub fn take(&self) -> Option<(Batch, Option<Head>)> {
        let mut queue = self.queue.lock();
        if let Some(batch) = queue.closed.pop_front() {
            queue.closed_bytes -= batch.raw_len;
            return Some((batch, queue.head()));
        }
        let open = queue.take_open()?;
        drop(queue);
        Some((open.close(), None))
    }

    /// Closes the open batch if it is from before `time`, and tells what is first.
    pub fn close_older_than(&self, time: Option<Instant>) -> Option<Head> {
        let mut queue = self.queue.lock();
        if queue.open.as_ref().is_some_and(|open| Some(open.created) < time) {
            queue.close_open();
        }
        queue.head()
    }

    /// Takes every batch and, in the same step, refuses further records if `halt` gives a reason.
    pub fn take_all(&self, halt: Option<&Error>) -> VecDeque<Batch> {
        let mut queue = self.queue.lock();
        queue.close_open();
        queue.closed_bytes = 0;
        if let Some(cause) = halt {
            queue.halt.begin(0, || self.halt_error(cause));
        }
        std::mem::take(&mut queue.closed)
    }

    /// Refuses further records. Those already here, and those staged before `from`, are still sent.
    pub fn halt(&self, shared: &Shared, from: Turn, cause: &Error) {
        let mut queue = self.queue.lock();
        queue.close_open();
        queue.halt.begin(from, || self.halt_error(cause));
        let head = queue.head();
        drop(queue);
        head.inspect(|head| shared.mailbox.post(Notice::Batch(self.id, *head)));
    }

    pub fn halt_error(&self, cause: &Error) -> Error {
        Error::new(ErrorKind::Halted, format!("{self} is halted behind a failed record")).caused_by(Some(cause.clone()))
    }

    /// See [`Halt::lift`].
    pub fn resume(&self, staged: Option<Turn>) {
        self.queue.lock().halt.lift(staged);
    }

    pub(super) fn set_held(&self, held: bool) {
        let mut queue = self.queue.lock();
        queue.held = held;
        queue.update_quiet_len();
    }

    pub fn is_held(&self) -> bool {
        self.queue.lock().held
    }

    /// Holds it and returns true, if it has no records and is not halted.
    pub(super) fn hold_if_unused(&self) -> bool {
        let mut queue = self.queue.lock();
        let unused = queue.head().is_none() && queue.halt.check(LATEST).is_ok();
        queue.held |= unused;
        unused
    }

    pub fn set_limit(&self, limit: usize) {
        let mut queue = self.queue.lock();
        queue.limit = limit;
        queue.update_quiet_len();
    }

    pub fn set_route(&self, group: Group, available: bool) {
        self.group.store(if let Group::Broker(index) = group { index + 1 } else { 0 }, Ordering::Relaxed);
        self.available.store(available, Ordering::Relaxed);
    }

    pub fn shares_group_with(&self, other: &Self) -> bool {
        self.group.load(Ordering::Relaxed) == other.group.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn is_available(&self) -> bool {
        self.available.load(Ordering::Relaxed)
    }

    pub fn set_trouble(&self, trouble: Option<Error>) {
        *self.progress.trouble.lock() = trouble;
    }

    pub fn trouble(&self) -> Option<Error> {
        self.progress.trouble.lock().clone()
    }

    pub fn set_taken(&self, bytes: usize) {
        self.progress.taken.store(bytes, Ordering::Relaxed);
    }

    /// The records that it has ever taken.
    pub fn accepted(&self) -> u64 {
        let queue = self.queue.lock();
        queue.closed_records + queue.open.as_ref().map_or(0, |open| open.header.count as u64)
    }

    /// The bytes that are accepted and not settled.
    pub fn backlog(&self) -> usize {
        let queue = self.queue.lock();
        let open = queue.open.as_ref().map_or(0, |open| open.header.body_len);
        open + queue.closed_bytes + self.progress.taken.load(Ordering::Relaxed)
    }
}

/// Makes a record that was just written part of the batch.
#[inline(always)]
fn count_in<W: Watch>(shared: &Shared, open: &mut OpenBatch, timestamp: i64, len: usize, watch: &mut W) -> W::Output {
    let index = open.header.count as u32;
    open.header.add(timestamp, len);
    if W::OBSERVES || !shared.hooks.interceptors.is_empty() {
        open.observers.get_or_insert_with(|| crate::outcome::Observers::new(&shared.pool)).note(index, timestamp);
    }
    watch.attach(open, index, timestamp)
}

impl std::fmt::Display for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "topic {:?} partition {}", self.topic, self.partition)
    }
}
