//! What the application sent, and what it was told.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use eilbote_wire::batch::Batch;

use super::cluster::{Cluster, topic_name};
use super::scenario::{Shape, one_in};
use super::tasks::{now, wall_clock};
use crate::accumulator::{Accumulator, BATCH_OVERHEAD};
use crate::{Ack, Error, Record, Result};

/// A record's index in the journal, which its value starts with.
pub type RecordId = usize;
/// Orders what the application does and hears.
pub type Step = u64;

/// What a batch costs beyond its records: its bookkeeping and the smallest chunk.
const SMALLEST_BATCH: usize = BATCH_OVERHEAD + 256;
/// What one callback may be charged, if it is the first of its batch.
pub const CALLBACK_STORAGE: usize = 512;

/// Half noise and half text, so that some batches shrink and some do not.
static FILLER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(0);
    (0..1 << 19).map(|at| if at < 1 << 18 { random.u8(..) } else { b"the post "[at % 9] }).collect()
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Delivery,
    Callback,
    /// Nobody hears of it but a flush.
    Unwatched,
    /// A consumer's offset in a transaction.
    Offset,
}

#[derive(Debug)]
pub enum Admission {
    /// Its send is waiting, was cancelled, or declined to wait.
    None,
    Accepted(Step),
    Refused(Step, Error),
}

pub struct Entry {
    pub topic: usize,
    pub partition: Option<i32>,
    pub form: Form,
    /// Whether brokers refuse it.
    pub bad: bool,
    pub timestamp: Option<i64>,
    filler: &'static [u8],
    /// When its send was first polled.
    pub began: Option<(Step, Instant)>,
    /// How long brokers were then still going to throttle for earlier records.
    pub throttled: Duration,
    /// When the application last heard of it, or it last reached a broker.
    last_seen: Arc<Mutex<Instant>>,
    pub admission: Admission,
    pub result: Arc<OnceLock<Result<Ack>>>,
    /// The timestamp that it was sent with.
    pub sent_with: Option<i64>,
    /// How often it has reached a broker.
    pub attempts: u32,
    /// To which partition it first did, and from when to when it was on its way.
    pub journey: Option<(i32, Range<Instant>)>,
}

impl Entry {
    pub fn accepted_at(&self) -> Option<Step> {
        if let Admission::Accepted(step) = self.admission { Some(step) } else { None }
    }

    pub fn life(&self) -> Range<Instant> {
        let end = *self.last_seen.lock().unwrap();
        self.began.map_or(end, |(_, time)| time)..end
    }

    /// Why it was refused or has failed, as far as the application has heard.
    pub fn error(&self) -> Option<&Error> {
        if let Admission::Refused(_, error) = &self.admission { Some(error) } else { self.result.get()?.as_ref().err() }
    }

    pub fn len(&self) -> usize {
        size_of::<RecordId>() + self.filler.len()
    }
}

/// A flush that reported no failure, and the records that it vouches for.
pub struct CleanFlush(pub Range<Step>);

pub struct Transaction {
    pub records: Range<RecordId>,
    pub ending: TransactionEnding,
    pub time: Range<Instant>,
    pub error: Option<Error>,
}

#[derive(Debug)]
pub enum TransactionEnding {
    Committed,
    Aborted,
    Unknown,
}

#[derive(Default)]
pub struct Journal {
    pub entries: RefCell<Vec<Entry>>,
    step: Cell<Step>,
    /// When the request was sent that a broker is reading.
    pub request_sent_at: Cell<Option<Instant>>,
    pub flushes: RefCell<Vec<CleanFlush>>,
    pub resumes: RefCell<Vec<Step>>,
    pub transactions: RefCell<Vec<Transaction>>,
    /// The failures that `take_failures` returned: not written, and possibly written.
    pub collected: Cell<(u64, u64)>,
    /// The most that copies and callbacks may have needed so far.
    overdraft: Cell<usize>,
    pending: RefCell<Vec<RecordId>>,
}

impl Journal {
    pub fn step(&self) -> Step {
        self.step.update(|step| step + 1);
        self.step.get()
    }

    /// Makes up a record. A plain one is small and nothing is wrong with it.
    pub fn invent(&self, shape: &Shape, topic: usize, partition: Option<i32>, form: Form, plain: bool) -> RecordId {
        let len = if plain { 0 } else { fastrand::usize(..shape.longest_value) };
        let filler = &FILLER[fastrand::usize(..FILLER.len() - len)..][..len];
        let old = !plain && shape.old_records && one_in(2);
        let timestamp = old.then(|| wall_clock() - fastrand::i64(0..100 * 3_600_000));
        let (bad, admission, result) = (!plain && shape.bad_records && one_in(12), Admission::None, Arc::default());
        let mut entries = self.entries.borrow_mut();
        entries.push(Entry {
            topic,
            partition,
            form,
            bad,
            timestamp,
            filler,
            began: None,
            throttled: Duration::ZERO,
            last_seen: Arc::new(now().into()),
            admission,
            result,
            sent_with: None,
            attempts: 0,
            journey: None,
        });
        entries.len() - 1
    }

    pub fn record(&self, id: RecordId) -> Record<'static> {
        let entry = &self.entries.borrow()[id];
        let mut record = Record::to(topic_name(entry.topic)).value([&id.to_be_bytes(), entry.filler].concat());
        (record.partition, record.timestamp) = (entry.partition, entry.timestamp);
        if id.is_multiple_of(2) { record.key(id.to_string()) } else { record }
    }

    pub fn begin(&self, id: RecordId, cluster: &Cluster) {
        let throttled = cluster.nodes.iter().map(|node| node.paid_at.saturating_duration_since(now())).max();
        let entry = &mut self.entries.borrow_mut()[id];
        (entry.began, entry.throttled) = (Some((self.step(), now())), throttled.unwrap_or_default());
    }

    pub fn admit(&self, id: RecordId, result: Result<(), &Error>) {
        tracing::info!("record {id} is sent: {result:?}");
        let (step, entry) = (self.step(), &mut self.entries.borrow_mut()[id]);
        entry.admission =
            result.map_or_else(|error| Admission::Refused(step, error.clone()), |()| Admission::Accepted(step));
        *entry.last_seen.lock().unwrap() = now();
        self.pending.borrow_mut().extend(result.ok().map(|()| id));
    }

    /// Notes the record's result when it is called.
    pub fn listener(&self, id: RecordId) -> impl FnOnce(Result<Ack>) + Send + 'static {
        let entry = &self.entries.borrow()[id];
        let (cell, last_seen) = (entry.result.clone(), entry.last_seen.clone());
        move |result| {
            *last_seen.lock().unwrap() = now();
            tracing::info!("record {id} ends: {result:?}");
            assert!(cell.set(result).is_ok(), "record {id} ended twice");
        }
    }

    pub fn is_bad(&self, id: RecordId) -> bool {
        self.entries.borrow()[id].bad
    }

    /// The records in a batch, each of which must be as it was sent.
    pub fn identify(&self, batch: &Batch<'_>, partition: i32) -> Vec<RecordId> {
        batch.verify().unwrap();
        let (mut entries, mut scratch) = (self.entries.borrow_mut(), Vec::new());
        let identify = |(index, record): (i32, eilbote_wire::Result<eilbote_wire::record::RecordView<'_>>)| {
            let record = record.unwrap();
            let (id, filler) = record.fields.value.unwrap().split_first_chunk().unwrap();
            let (id, timestamp) = (RecordId::from_be_bytes(*id), batch.header.timestamp_of(&record.position));
            let entry = &mut entries[id];
            entry.attempts += 1;
            entry.journey.get_or_insert((partition, self.request_sent_at.get().unwrap()..now()));
            if entry.result.get().is_none() {
                *entry.last_seen.lock().unwrap() = now();
            }
            assert!(filler == entry.filler && record.position.offset_delta == index, "record {id} is damaged");
            assert_eq!(*entry.sent_with.get_or_insert(entry.timestamp.unwrap_or(timestamp)), timestamp);
            id
        };
        let records: Vec<_> = (0..).zip(batch.records(&mut scratch, 1 << 24).unwrap()).map(identify).collect();
        assert_eq!(records.len(), batch.header.count as usize);
        records
    }

    /// Sends never overdraw the budget. What may is a callback's storage, and the copy that compressing or splitting
    /// makes of a batch: in chunks of up to twice its length, and at worst as one batch per record.
    pub fn check_memory(&self, accumulator: &Accumulator) {
        let (used, limit) = (accumulator.pool.used(), accumulator.settings.buffer_memory);
        if used > limit + self.overdraft.get() {
            let (entries, mut pending) = (self.entries.borrow(), self.pending.borrow_mut());
            pending.retain(|id| entries[*id].result.get().is_none());
            let allowance = |id: &RecordId| 2 * entries[*id].len() + SMALLEST_BATCH + CALLBACK_STORAGE;
            self.overdraft.set(pending.iter().map(allowance).sum());
            assert!(used <= limit + self.overdraft.get(), "{used} bytes are in use, and buffer.memory is {limit}");
        }
    }
}
