//! The promise that no loss is silent: a failure stays on the books until somebody has been told.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crate::config::Settings;
use crate::util::monitor::log_loss;
use crate::util::sync::{AtomicBool, AtomicU32, Mutex, Ordering};
use crate::{Error, ErrorKind, Fate, Result};

/// How many causes [`Failures`] lists. The counts cover all.
const MAX_CAUSES: usize = 1000;
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// Failed records that no delivery or callback has reported. From
/// [`Producer::take_failures`](crate::Producer::take_failures).
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Failures {
    /// How many are certainly not in the log.
    pub not_written: u64,
    /// How many may be in the log.
    pub possibly_written: u64,
    /// What went wrong, batch by batch, for the first 1,000 batches.
    pub causes: Vec<Failure>,
}

/// Consecutive records of one partition that failed together.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Failure {
    /// Their topic.
    pub topic: String,
    /// Their partition.
    pub partition: i32,
    /// How many they are.
    pub records: u64,
    /// Why they failed, and their [fate](Error::fate).
    pub error: Error,
}

impl Failures {
    /// Whether nothing failed.
    pub fn is_empty(&self) -> bool {
        self.not_written + self.possibly_written == 0
    }

    fn add(&mut self, loss: &Loss) {
        let records = loss.unreported.load(Ordering::Relaxed).into();
        match loss.error.fate() {
            Fate::PossiblyWritten => self.possibly_written += records,
            _ => self.not_written += records,
        }
        if records > 0 && self.causes.len() < MAX_CAUSES {
            let (topic, partition, error) = (loss.topic.to_string(), loss.partition, loss.error.clone());
            self.causes.push(Failure { topic, partition, records, error });
        }
    }
}

/// A point in a producer's life, for [`Producer::flush_since`](crate::Producer::flush_since).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    /// Whose it is. The default mark is any producer's start.
    ledger: Option<NonZeroU64>,
    pub(crate) not_written: u64,
    pub(crate) possibly_written: u64,
}

impl Mark {
    fn into_result(self, remark: &str, cause: Option<&Error>) -> Result<()> {
        let fate = if self.possibly_written > 0 { Fate::PossiblyWritten } else { Fate::NotWritten };
        let message = match (self.not_written, self.possibly_written) {
            (0, 0) => return Ok(()),
            (1, 0) | (0, 1) => "1 record failed".into(),
            (count, 0) | (0, count) => format!("{count} records failed"),
            (no, maybe) => format!("{} records failed, {no} of them certainly not written", no + maybe),
        };
        Err(Error::new(ErrorKind::RecordsFailed, message + remark).caused_by(cause.cloned()).with_fate(fate))
    }
}

/// Records that failed together, and how many of them nobody has heard of.
pub(super) struct Loss {
    topic: Arc<str>,
    partition: i32,
    error: Error,
    unreported: AtomicU32,
    logged: AtomicBool,
    log: Arc<Log>,
}

impl Loss {
    /// The error, for somebody who will not pass it on to the record's sender.
    pub fn peek(&self) -> Error {
        self.error.clone()
    }

    /// Notes that one record's sender has been told.
    pub fn mark_reported(&self) {
        let _ = self.unreported.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
    }

    /// Logs the loss once, if any of it is unreported.
    pub fn log(&self) {
        let records = self.unreported.load(Ordering::Relaxed);
        if records > 0 && !self.logged.swap(true, Ordering::Relaxed) {
            self.log.write(records, &self.error);
        }
    }
}

/// At most one line a second. Holds when the last was written, and the records that were passed over since.
#[derive(Default)]
struct Log(Mutex<(Option<Instant>, u64)>);

impl Log {
    fn write(&self, records: u32, error: &Error) {
        let mut state = self.0.lock();
        if state.0.is_some_and(|last| last.elapsed() < LOG_INTERVAL) {
            state.1 += u64::from(records);
            return;
        }
        let (_, unlogged) = std::mem::replace(&mut *state, (Some(Instant::now()), 0));
        drop(state);
        let more = if unlogged > 0 { format!(" (and {unlogged} since the last message)") } else { String::new() };
        log_loss(format!("{records} record(s) failed{more}: {error}"));
    }

    fn write_the_rest(&self) {
        let unlogged = std::mem::take(&mut self.0.lock().1);
        if unlogged > 0 {
            log_loss(format!("{unlogged} more record(s) failed since the last message"));
        }
    }
}

pub(crate) struct Ledger {
    state: Mutex<State>,
    log: Arc<Log>,
    /// A transaction's commit reports every failure, and an abort asks for them.
    transactional: bool,
}

#[derive(Default)]
struct State {
    total: Mark,
    /// The first error behind the latest mark, and the latest error.
    first: Option<(Mark, Error)>,
    latest: Option<Error>,
    /// Losses that a delivery or callback may yet report.
    open: Vec<Arc<Loss>>,
    /// Losses that none can report any more.
    abandoned: Failures,
    tidy_at: usize,
    /// Whether the last flush or close failed, and nothing was collected since.
    uncollected: bool,
}

impl State {
    fn unreported(&self) -> Failures {
        let mut failures = self.abandoned.clone();
        self.open.iter().for_each(|loss| failures.add(loss));
        failures
    }

    /// Keeps memory bounded however long failures go uncollected.
    fn tidy(&mut self) {
        self.open.extract_if(.., |loss| Arc::strong_count(loss) == 1).for_each(|loss| self.abandoned.add(&loss));
        self.tidy_at = 2 * self.open.len() + 64;
    }
}

impl Ledger {
    pub(super) fn new(settings: &Settings) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let total = Mark { ledger: NonZeroU64::new(NEXT.fetch_add(1, Ordering::Relaxed)), ..Mark::default() };
        Self {
            state: Mutex::new(State { total, ..State::default() }),
            log: Arc::default(),
            transactional: settings.transactional.is_some(),
        }
    }

    pub(super) fn record(&self, topic: &Arc<str>, partition: i32, records: u32, error: Error) -> Arc<Loss> {
        let mut state = self.state.lock();
        let before = state.total;
        match error.fate() {
            Fate::PossiblyWritten => state.total.possibly_written += u64::from(records),
            _ => state.total.not_written += u64::from(records),
        }
        state.first.get_or_insert_with(|| (before, error.clone()));
        state.latest = Some(error.clone());
        let unreported = AtomicU32::new(if self.transactional { 0 } else { records });
        let (topic, logged, log) = (topic.clone(), AtomicBool::new(false), self.log.clone());
        let loss = Arc::new(Loss { topic, partition, error, unreported, logged, log });
        if state.open.len() >= state.tidy_at {
            state.tidy();
        }
        state.open.push(loss.clone());
        loss
    }

    /// Logs the count of those that came too soon after a line, which would otherwise wait for the next loss.
    pub fn log_the_rest(&self) {
        self.log.write_the_rest();
    }

    /// Fails if any failure is unreported.
    pub fn check(&self) -> Result<()> {
        let mut state = self.state.lock();
        let Failures { not_written, possibly_written, causes } = state.unreported();
        let again = std::mem::replace(&mut state.uncollected, not_written + possibly_written > 0);
        let remark = if again { ", which fails every flush and close until take_failures is called" } else { "" };
        Mark { not_written, possibly_written, ..state.total }
            .into_result(remark, causes.first().map(|failure| &failure.error))
    }

    pub fn take(&self) -> Failures {
        let mut state = self.state.lock();
        let failures = state.unreported();
        (state.abandoned, state.uncollected) = (Failures::default(), false);
        state.open.drain(..).for_each(|loss| loss.logged.store(true, Ordering::Relaxed));
        failures
    }

    /// All that has ever failed.
    pub fn total(&self) -> Mark {
        self.state.lock().total
    }

    pub fn mark(&self) -> Mark {
        let mut state = self.state.lock();
        state.first = None;
        state.total
    }

    /// Fails if anything failed after `mark`, reported or not.
    pub fn check_since(&self, mark: Mark) -> Result<()> {
        let state = self.state.lock();
        if mark.ledger.is_some() && mark.ledger != state.total.ledger {
            let error = Error::new(ErrorKind::InvalidMark, "the mark belongs to another producer");
            return Err(error.with_advice("take a mark from the producer that sends the records"));
        }
        let mark = Mark { ledger: state.total.ledger, ..mark };
        let not_written = state.total.not_written.saturating_sub(mark.not_written);
        let possibly_written = state.total.possibly_written.saturating_sub(mark.possibly_written);
        let first = state.first.as_ref().filter(|(before, _)| *before == mark).map(|(_, error)| error);
        Mark { not_written, possibly_written, ..mark }.into_result("", first.or(state.latest.as_ref()))
    }
}
