//! The promise that no loss is silent: a failure is kept until it has been reported or collected.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use super::failed_records::Saved;
use crate::config::Settings;
use crate::util::monitor::log_loss;
use crate::util::sync::{AtomicBool, AtomicU32, Mutex, Ordering};
use crate::{Error, ErrorKind, Fate, Record, Result};

/// Beyond this many causes, [`Failures`] lists only those with saved records, which have a limit of their own.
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
    /// What went wrong, batch by batch, oldest first. It lists the first 1,000 batches, and every further one whose
    /// records [were kept](Error::record). The counts cover all.
    pub causes: Vec<Failure>,
}

/// Records of one partition that failed together.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Failure {
    /// Their topic.
    pub topic: String,
    /// Their partition; -1 if they failed before they had one.
    pub partition: i32,
    /// How many they are.
    pub records: u64,
    /// Why they failed, and their [fate](Error::fate).
    pub error: Error,
}

impl Failure {
    /// The records themselves, in order, as [`Error::record`] describes them. There are none if they were not kept.
    pub fn failed_records(&self) -> impl Iterator<Item = Record<'_>> {
        self.error.saved_records()
    }
}

impl Failures {
    /// Whether nothing failed.
    pub fn is_empty(&self) -> bool {
        self.not_written + self.possibly_written == 0
    }

    /// Each record that [was kept](Error::record), with its error, in the order in which they failed.
    pub fn records(&self) -> impl Iterator<Item = (Record<'_>, &Error)> {
        self.causes.iter().flat_map(|failure| failure.failed_records().map(|record| (record, &failure.error)))
    }
}

/// What becomes [`Failures`] when it is taken.
#[derive(Default)]
struct Collected {
    not_written: u64,
    possibly_written: u64,
    /// Each with the serial number of its loss.
    causes: Vec<(u64, Failure)>,
}

impl Collected {
    /// Takes over what is unreported of `loss`.
    fn add(&mut self, loss: &Loss) {
        // Deliveries may be reporting right now. One reading of the bits keeps the count and the records in step.
        let unreported: Box<[_]> = loss.unreported_bits.iter().map(|bits| bits.load(Ordering::Relaxed)).collect();
        let records = unreported.iter().map(|bits| u64::from(bits.count_ones())).sum();
        *by_fate(&loss.error, &mut self.not_written, &mut self.possibly_written) += records;
        let saved = loss.saved.lock().take();
        if records > 0 && (self.causes.len() < MAX_CAUSES || saved.is_some()) {
            let error = saved.map_or_else(|| loss.error.clone(), |it| it.attach_some(unreported, loss.error.clone()));
            let (topic, partition) = (error.topic().unwrap_or_default().into(), error.partition().unwrap_or(-1));
            self.causes.push((loss.serial, Failure { topic, partition, records, error }));
        }
    }
}

fn by_fate<T>(error: &Error, not_written: T, possibly_written: T) -> T {
    if error.fate() == Fate::PossiblyWritten { possibly_written } else { not_written }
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
    pub(super) fn add(&mut self, error: &Error, records: u64) {
        *by_fate(error, &mut self.not_written, &mut self.possibly_written) += records;
    }

    pub(super) fn into_result(self, remark: &str, cause: Option<&Error>) -> Result<()> {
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

/// Records that failed together, and which of them no delivery or callback has reported.
pub(super) struct Loss {
    /// It holds no record, so it can be kept for good.
    pub error: Error,
    /// Rises with each loss of a producer.
    serial: u64,
    unreported: AtomicU32,
    /// A bit for each record.
    unreported_bits: Box<[AtomicU64]>,
    /// There for as long as `take_failures` may have to hand back any of the records.
    saved: Mutex<Option<Saved>>,
    logged: AtomicBool,
    log: Arc<Log>,
}

impl Loss {
    /// Notes that whoever sent the record at `position` has been told. Noting it again changes nothing.
    pub fn mark_reported(&self, position: u32) {
        let (bits, bit) = (self.unreported_bits.get(position as usize / 64), 1 << (position % 64));
        let is_news = bits.is_some_and(|bits| bits.fetch_and(!bit, Ordering::Relaxed) & bit != 0);
        if is_news && self.unreported.fetch_sub(1, Ordering::Relaxed) == 1 {
            *self.saved.lock() = None;
        }
    }

    /// Logs the loss once, if any of it is unreported.
    pub fn log(&self) {
        let records = self.unreported.load(Ordering::Relaxed);
        if records > 0 && !self.logged.swap(true, Ordering::Relaxed) {
            self.log.write(records, &self.error);
        }
    }
}

/// At most one line a second. Holds when the last was written, and how many records have failed since.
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

/// All of a producer's failures.
pub(crate) struct Ledger {
    state: Mutex<State>,
    log: Arc<Log>,
    /// If so, no failure counts as unreported: the commit reports it, and an abort expects it.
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
    abandoned: Collected,
    /// The length of `open` at which to look for such losses.
    tidy_at: usize,
    /// Whether the last flush or close failed, and nothing was collected since.
    uncollected: bool,
}

impl State {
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

    pub(super) fn record(&self, records: u32, error: Error, saved: Option<Saved>) -> Arc<Loss> {
        let unreported = if self.transactional { 0 } else { records };
        let bits_from = |first: u32| AtomicU64::new(u64::MAX >> (64 - (unreported - first).min(64)));
        let unreported_bits = (0..unreported).step_by(64).map(bits_from).collect();
        let mut state = self.state.lock();
        let before = state.total;
        state.total.add(&error, records.into());
        state.first.get_or_insert_with(|| (before, error.clone()));
        state.latest = Some(error.clone());
        let loss = Arc::new(Loss {
            error,
            serial: before.not_written + before.possibly_written,
            unreported: AtomicU32::new(unreported),
            unreported_bits,
            saved: Mutex::new(saved.filter(|_| unreported > 0)),
            logged: AtomicBool::new(false),
            log: self.log.clone(),
        });
        if state.open.len() >= state.tidy_at {
            state.tidy();
        }
        state.open.push(loss.clone());
        loss
    }

    /// Notes the failure of one record that is in no batch and has no delivery.
    pub fn record_unheard(&self, error: Error) {
        self.record(1, error, None).log();
    }

    /// Logs the count of those that came too soon after a line, which would otherwise wait for the next loss.
    pub fn log_the_rest(&self) {
        self.log.write_the_rest();
    }

    /// Fails if any failure is unreported.
    pub fn check(&self) -> Result<()> {
        let mut state = self.state.lock();
        let Collected { mut not_written, mut possibly_written, .. } = state.abandoned;
        let mut cause = state.abandoned.causes.first().map(|(_, failure)| failure.error.clone());
        for loss in &state.open {
            let records = u64::from(loss.unreported.load(Ordering::Relaxed));
            *by_fate(&loss.error, &mut not_written, &mut possibly_written) += records;
            cause = cause.or_else(|| (records > 0).then(|| loss.error.clone()));
        }
        let again = std::mem::replace(&mut state.uncollected, not_written + possibly_written > 0);
        let remark = if again { ", which fails every flush and close until take_failures is called" } else { "" };
        Mark { not_written, possibly_written, ..state.total }.into_result(remark, cause.as_ref())
    }

    pub fn take(&self) -> Failures {
        let mut state = self.state.lock();
        let mut collected = std::mem::take(&mut state.abandoned);
        state.uncollected = false;
        for loss in std::mem::take(&mut state.open) {
            loss.logged.store(true, Ordering::Relaxed);
            collected.add(&loss);
        }
        drop(state);
        let Collected { not_written, possibly_written, mut causes } = collected;
        causes.sort_by_key(|(serial, _)| *serial);
        Failures { not_written, possibly_written, causes: causes.into_iter().map(|(_, failure)| failure).collect() }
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
