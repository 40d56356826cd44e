//! What callers, the writer and the drainer share, and the callers' ways of waiting for the other two.
//!
//! A record is known by its offset in the log. Three marks follow each other: accepted, synced and drained.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use event_listener::Event;
use futures_lite::future::or;

use super::buffer::Buffer;
use super::forwarder::PATIENCE;
use super::line::Line;
use super::receipt::Pages;
use super::store::{Size, Store};
use super::{Options, entry};
use crate::config::{Hooks, Settings};
use crate::util::blocking::within;
use crate::util::clock::{Clock, TimestampCache, earliest};
use crate::util::fork::Process;
use crate::util::latch::Latch;
use crate::util::monitor::Monitor;
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::timer::Timer;
use crate::{Error, ErrorKind, Failures, Fate, Result};

/// While anybody waits for room or for a full disk, the writer looks this often whether there is some.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// Stands in for timeouts that the clock cannot hold.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// What the threads may need to end after a close's deadline: for requests in flight, and to tidy the folder.
const STOP_GRACE: Duration = PATIENCE.saturating_mul(5);

thread_local! {
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Shared {
    pub settings: Settings,
    pub hooks: Hooks,
    pub options: Options,
    pub dir: PathBuf,
    pub timer: Arc<Timer>,
    pub monitor: Monitor,
    process: Process,
    /// The most bytes that a record's fields may take.
    pub max_fields_len: usize,
    state: Mutex<State>,
    /// For the writer: its next turn is due earlier.
    pub called: Event,
    /// The writer has had a turn.
    pub written: Event,
    /// The drainer has news.
    pub drained: Event,
    /// Tells the drainer to end.
    pub stop: Latch<()>,
    /// Set when both threads have ended and the folder is unlocked.
    pub stopped: Latch<()>,
}

#[derive(Default)]
pub(super) struct State {
    pub buffer: Buffer,
    pub line: Line,
    pub time: TimestampCache,
    pub pages: Pages,
    /// The first offset of this run.
    pub first: i64,
    pub accepted: i64,
    pub synced: i64,
    /// All before this is in Kafka, a dead letter, or lost to damage.
    pub drained: i64,
    /// How many records behind `drained` are too.
    pub drained_ahead: u64,
    /// The bytes on disk and in the writer's hands.
    pub stored: u64,
    /// How many of those are dead letters.
    pub dead_letter_bytes: u64,
    pub writer_due: Option<Instant>,
    /// Whether a send has met the size limit since the writer's last turn.
    pub starved: bool,
    pub disk_trouble: Option<Error>,
    pub kafka_trouble: Option<Error>,
    /// How often the drainer has met something that waiting will not mend.
    pub pauses: u64,
    /// Why no more records are accepted.
    pub closed: Option<Error>,
    pub close_by: Option<Instant>,
    pub failures: Failures,
    pub filtered: u64,
    pub written: u64,
    pub dead_letters: u64,
}

impl Shared {
    pub fn new(settings: Settings, hooks: Hooks, options: Options, store: &Store) -> Result<Self> {
        let (end, drained) = (store.log.end_offset(), store.log.start_offset());
        let drained_ahead = store.settled()?.len() as u64;
        let mut state = State { first: end, accepted: end, synced: end, drained, drained_ahead, ..State::default() };
        state.set_size(store.size()?, 0);
        let room = options.max_bytes.min(eilbote_log::MAX_BATCH_BYTES as u64 / 2) as usize;
        let limit = settings.max_request_size.min(settings.buffer_memory).min(room);
        Ok(Self {
            max_fields_len: limit.saturating_sub(super::intake::OVERHEAD + entry::CAPTURED_LEN),
            dir: store.dir().into(),
            timer: Timer::new(Clock::System),
            monitor: Monitor::start()?,
            process: Process::current(),
            settings,
            hooks,
            options,
            state: Mutex::new(state),
            called: Event::new(),
            written: Event::new(),
            drained: Event::new(),
            stop: Latch::default(),
            stopped: Latch::default(),
        })
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// [`lock`](Self::lock) for the start of a call, which may be made in the child of a fork.
    #[inline]
    pub fn try_lock(&self) -> Result<MutexGuard<'_, State>> {
        self.process.ensure_current().map(|()| self.lock())
    }

    /// Has the writer take a turn within `delay`.
    pub fn call_writer(&self, state: &mut State, delay: Duration) {
        let due = Instant::now() + delay;
        if state.writer_due.is_none_or(|planned| due < planned) {
            state.writer_due = Some(due);
            self.called.notify(1);
        }
    }

    pub async fn wait_for<T>(&self, event: &Event, mut condition: impl FnMut(&mut State) -> Option<T>) -> T {
        crate::util::sync::wait_for(event, || condition(&mut self.lock())).await
    }

    /// Spares the records before `end` the rest of `linger.ms`.
    pub fn hurry(&self, end: i64) {
        let mut state = self.lock();
        if state.synced < end {
            self.call_writer(&mut state, Duration::ZERO);
        }
    }

    pub async fn synced_before(&self, end: i64) -> Result<()> {
        self.process.ensure_current()?;
        let deadline = Instant::now() + self.settings.max_block.duration();
        self.hurry(end);
        self.wait_for(&self.written, |state| {
            if state.synced >= end {
                return Some(Ok(()));
            }
            let hopeless = |trouble: &&Error| trouble.kind() != ErrorKind::SpoolFull || Instant::now() >= deadline;
            let failed = self.has_stopped() || state.disk_trouble.as_ref().filter(hopeless).is_some();
            failed.then(|| Err(state.unsynced()))
        })
        .await
    }

    pub async fn flush(&self) -> Result<()> {
        ensure_not_our_thread()?;
        let (end, pauses) = {
            let state = self.try_lock()?;
            (state.accepted, state.pauses)
        };
        self.synced_before(end).await?;
        self.wait_for(&self.drained, |state| {
            if state.drained >= end {
                Some(state.check_failures())
            } else {
                (state.pauses > pauses || self.has_stopped()).then(|| Err(state.undelivered(self.has_stopped())))
            }
        })
        .await
    }

    pub async fn close(&self, timeout: Duration) -> Result<()> {
        self.process.ensure_current()?;
        self.begin_close(Error::new(ErrorKind::Closed, "the spool is closed"), timeout);
        ensure_not_our_thread()?;
        let deadline = self.lock().close_by.unwrap_or_else(Instant::now) + STOP_GRACE;
        let is_synced = |state: &mut State| (state.synced == state.accepted || self.has_stopped()).then_some(());
        self.timer.until(deadline + self.settings.max_block.duration(), self.wait_for(&self.written, is_synced)).await;
        let stopped = self.timer.until(deadline.max(Instant::now() + PATIENCE), self.stopped.wait()).await;
        let state = self.lock();
        let stuck = || Error::new(ErrorKind::Crashed, "the spool's threads are stuck, and keep its folder locked");
        if state.synced < state.accepted { Err(state.unsynced()) } else { stopped.ok_or_else(stuck) }
    }

    /// Of several reasons the first stands, and of several deadlines the earliest.
    pub fn begin_close(&self, reason: Error, timeout: Duration) {
        let mut state = self.lock();
        state.closed.get_or_insert(reason);
        state.close_by = earliest(state.close_by, Some(Instant::now() + timeout.min(FOREVER)));
        self.call_writer(&mut state, Duration::ZERO);
        drop(state);
        self.written.notify(usize::MAX);
    }

    /// Blocks the drainer on `future`, but not beyond `timeout` or the order to stop.
    pub fn unless_stopped<T>(&self, timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
        let stopped = async {
            self.stop.wait().await;
            None
        };
        within(timeout, or(stopped, async { Some(future.await) }))?
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped.get().is_some()
    }

    /// Starts a thread whose panic closes the spool. `then` runs either way, once all that `work` held is dropped.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce() + Send + 'static,
        then: fn(&Self),
    ) -> Result<std::thread::JoinHandle<()>> {
        let (shared, panicked) = (self.clone(), format!("the spool's {name} panicked"));
        let run = move || {
            IS_OURS.set(true);
            shared.monitor.clone().make_current();
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
                shared.begin_close(Error::new(ErrorKind::Crashed, panicked), Duration::ZERO);
            }
            then(&shared);
        };
        (std::thread::Builder::new().name(format!("eilbote-{name}")).spawn(run))
            .map_err(|cause| Error::new(ErrorKind::Crashed, "could not start a thread").caused_by(Some(cause)))
    }
}

/// Interceptors and partitioners run on the drainer's thread.
pub(super) fn ensure_not_our_thread() -> Result<()> {
    let message = "an interceptor or partitioner cannot wait for the spool that runs it; call from another thread";
    if IS_OURS.get() { Err(Error::new(ErrorKind::WouldDeadlock, message)) } else { Ok(()) }
}

impl State {
    pub fn backlog(&self) -> u64 {
        (self.accepted - self.drained) as u64 - self.drained_ahead
    }

    pub fn set_size(&mut self, size: Size, unwritten: usize) {
        (self.stored, self.dead_letter_bytes) = (size.total + unwritten as u64, size.dead_letters);
    }

    fn unsynced(&self) -> Error {
        let cause = self.disk_trouble.clone().or(self.closed.clone());
        let message = format!("{} record(s) are not safe on disk", self.accepted - self.synced);
        let error = Error::new(cause.as_ref().map_or(ErrorKind::Disk, Error::kind), message);
        error.caused_by(cause).with_fate(Fate::PossiblyWritten)
    }

    /// Why a wait for Kafka ends: the spool has `stopped`, or else it is paused.
    pub fn undelivered(&self, stopped: bool) -> Error {
        let closed = self.closed.as_ref().filter(|_| stopped);
        let kind = closed.or(self.kafka_trouble.as_ref()).map_or(ErrorKind::Closed, Error::kind);
        let cause = closed.filter(|_| kind == ErrorKind::Crashed).or(self.kafka_trouble.as_ref()).cloned();
        let verb = if stopped { "closed" } else { "paused" };
        let error = Error::new(kind, format!("the spool is {verb} and keeps {} record(s)", self.backlog()));
        error.caused_by(cause).with_fate(Fate::PossiblyWritten)
    }

    fn check_failures(&self) -> Result<()> {
        let Some(first) = self.failures.causes.first() else { return Ok(()) };
        let error = match self.failures.not_written {
            0 => Error::new(ErrorKind::RecordsFailed, "an unknown number of records is lost"),
            count => Error::new(ErrorKind::RecordsFailed, format!("{count} record(s) failed")),
        };
        Err(error.caused_by(Some(first.error.clone())).with_fate(Fate::NotWritten))
    }
}
