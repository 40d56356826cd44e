//! One partition's queue of batches, under a lock of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use eilbote_wire::record::MAX_POSITION_LEN;

use super::batch::{self, Batch, OpenBatch};
use super::body::Body;
use super::budget::Account;
#[cfg(not(loom))]
use super::lock::Lock;
use super::mailbox::Notice;
use super::pool::Need;
use super::{RIPE_BYTES, Shared, prefetch};
use crate::outcome::{Outcome, Watch};
#[cfg(loom)]
use crate::sync::Mutex as Lock;
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, Mutex, Ordering, Padded};
use crate::threads::{self, Role};
use crate::{Error, ErrorKind, Record, Result};

/// The index of a partition among all that the producer has heard of.
pub(crate) type SlotId = usize;

/// A record that is ready to be appended.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub record: &'a Record<'a>,
    pub fields_len: usize,
    pub timestamp: i64,
}

/// What the sender would get from a slot.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Head {
    pub created: Instant,
    /// Whether there is no reason to linger.
    pub ripe: bool,
}

pub(crate) struct Slot {
    queue: Padded<Lock<Queue>>,
    pub id: SlotId,
    pub topic: Arc<str>,
    pub partition: i32,
    account: AtomicU32,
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
    halted: Option<Error>,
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
        let closed = self.closed.front().map(|batch| Head { created: batch.created, ripe: true });
        let open = self.open.as_ref();
        closed.or(open.map(|open| Head { created: open.created, ripe: open.header.body_len >= RIPE_BYTES }))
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
            account: AtomicU32::new(Account::LEADERLESS.0),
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

    /// Appends with memory that is taken outside the lock, unless that would mean waiting for it.
    pub fn append<W: Watch>(
        &self,
        shared: &Shared,
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Result<Result<W::Output, Need>> {
        let need = self.need(shared, arrival)?;
        match shared.pool.try_reserve(need) {
            Some(spare) => self.append_with(shared, arrival, spare, watch).map(Ok),
            None => Ok(Err(need)),
        }
    }

    /// Enough for the whole record in any batch, since the open one may be gone when we come back.
    fn need(&self, shared: &Shared, arrival: Arrival<'_>) -> Result<Need> {
        let mut queue = self.queue.lock();
        queue.halted.clone().map_or(Ok(()), Err)?;
        let open_len = queue.open_for(shared, arrival).map(|(open, _)| open.header.body_len);
        Ok(Need {
            account: match threads::current_role() {
                Some(Role::Reporter) => Account::FROM_CALLBACK,
                _ => Account(self.account.load(Ordering::Relaxed)),
            },
            bytes: MAX_POSITION_LEN + arrival.fields_len,
            expected: queue.last_len.max(open_len.unwrap_or(0)),
            overhead: if open_len.is_some() { 0 } else { batch::OVERHEAD },
        })
    }

    /// The second try, with `spare` memory in hand. What is not needed goes back to the pool.
    pub fn append_with<W: Watch>(
        &self,
        shared: &Shared,
        arrival: Arrival<'_>,
        mut spare: Body,
        watch: &mut W,
    ) -> Result<W::Output> {
        spare.prefetch();
        let mut guard = self.queue.lock();
        let queue = &mut *guard;
        queue.halted.clone().map_or(Ok(()), Err)?;
        let before = queue.head();
        if queue.open_for(shared, arrival).is_none() {
            queue.close_open();
        }
        let open = match &mut queue.open {
            Some(open) => open,
            none => none.insert(self.open_batch(shared)?),
        };
        let position = open.header.next_position(arrival.timestamp, arrival.fields_len);
        {
            let mut out = open.body.extend_from(open.header.body_len, &mut spare);
            position.put(&mut out);
            arrival.record.fields().put(&mut out);
        }
        let output = count_in(shared, open, arrival.timestamp, position.record_len(), watch);
        let (len, count) = (open.header.body_len, open.header.count);
        queue.quiet_len = if len < RIPE_BYTES { queue.limit.min(RIPE_BYTES - 1) } else { queue.limit };
        if len >= queue.limit || count >= shared.settings.batch_records {
            queue.close_open();
        }
        let news = queue.head().filter(|head| before.is_none_or(|before| before.ripe != head.ripe));
        drop(guard);
        if let Some(head) = news {
            shared.mailbox.post_by(Notice::Batch(self.id, head), shared.due(head));
        }
        Ok(output)
    }

    fn open_batch(&self, shared: &Shared) -> Result<OpenBatch> {
        Ok(OpenBatch {
            ticket: shared.results.admit()?,
            header: eilbote_wire::batch::Header::EMPTY,
            body: Body::empty(shared.pool.clone()),
            outcome: Outcome::new(self.topic.clone(), self.partition),
            observers: None,
            created: shared.clock.now(),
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
            queue.halted.get_or_insert_with(|| self.halt_error(cause));
        }
        std::mem::take(&mut queue.closed)
    }

    /// Refuses further records. Those already here are still sent.
    pub fn halt(&self, shared: &Shared, cause: &Error) {
        let mut queue = self.queue.lock();
        queue.close_open();
        queue.halted.get_or_insert_with(|| self.halt_error(cause));
        let head = queue.head();
        drop(queue);
        head.inspect(|head| shared.mailbox.post(Notice::Batch(self.id, *head)));
    }

    pub fn halt_error(&self, cause: &Error) -> Error {
        Error::new(ErrorKind::Halted, format!("{self} is halted behind a failed record")).caused_by(Some(cause.clone()))
    }

    pub fn resume(&self) {
        self.queue.lock().halted = None;
    }

    pub fn set_limit(&self, limit: usize) {
        let mut queue = self.queue.lock();
        (queue.limit, queue.quiet_len) = (limit, queue.quiet_len.min(limit));
    }

    pub fn set_route(&self, account: Account, available: bool) {
        self.account.store(account.0, Ordering::Relaxed);
        self.available.store(available, Ordering::Relaxed);
    }

    pub fn shares_account_with(&self, other: &Self) -> bool {
        self.account.load(Ordering::Relaxed) == other.account.load(Ordering::Relaxed)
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
