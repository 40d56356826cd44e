//! What callers, the writer and the drainer have in common, and how callers wait for those two threads.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use event_listener::Event;
use futures_lite::future::or;

use super::Options;
use super::forwarder::STALL_TIMEOUT;
use super::state::State;
use super::store::Store;
use crate::config::{Hooks, Settings};
use crate::util::blocking::within;
use crate::util::clock::{Clock, earliest};
use crate::util::fork::Process;
use crate::util::latch::Latch;
use crate::util::monitor::Monitor;
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::timer::Timer;
use crate::{Error, ErrorKind, Result};

/// While anybody waits for room or for a full disk, the writer checks for room this often.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Stands in for timeouts that the clock cannot hold.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// What the threads may need to end after a close's deadline: for requests in flight, and to tidy the folder.
const STOP_GRACE: Duration = STALL_TIMEOUT.saturating_mul(5);

thread_local! {
    static IS_SPOOL_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct SpoolCore {
    pub settings: Settings,
    pub hooks: Hooks,
    pub options: Options,
    pub dir: PathBuf,
    pub timer: Arc<Timer>,
    pub monitor: Monitor,
    process: Process,
    state: Mutex<State>,
    /// Wakes the writer: its next write is due earlier.
    pub writer_wakeup: Event,
    /// The writer has tried to write and sync, or a close has begun.
    pub written: Event,
    /// The drainer has made progress or met an error.
    pub drained: Event,
    /// Tells the drainer to end.
    pub stop: Latch<()>,
    /// Set when both threads have ended and the folder is unlocked.
    pub stopped: Latch<()>,
}

impl SpoolCore {
    pub fn new(settings: Settings, hooks: Hooks, options: Options, store: &Store) -> Result<Self> {
        let (end, drained) = (store.log.end_offset(), store.log.start_offset());
        let drained_ahead = store.settled()?.len() as u64;
        let mut state = State { first: end, accepted: end, synced: end, drained, drained_ahead, ..State::default() };
        state.set_size(store.size()?, 0);
        Ok(Self {
            dir: store.dir().into(),
            timer: Timer::new(Clock::System),
            monitor: Monitor::start()?,
            process: Process::current(),
            settings,
            hooks,
            options,
            state: Mutex::new(state),
            writer_wakeup: Event::new(),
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

    /// [`lock`](Self::lock) for the start of a call. It fails in the child of a fork, where it could hang.
    #[inline]
    pub fn lock_unless_forked(&self) -> Result<MutexGuard<'_, State>> {
        self.process.ensure_current().map(|()| self.lock())
    }

    /// Has the writer write and sync within `delay`.
    pub fn schedule_write(&self, state: &mut State, delay: Duration) {
        let due = Instant::now() + delay;
        if state.write_due.is_none_or(|planned| due < planned) {
            state.write_due = Some(due);
            self.writer_wakeup.notify(1);
        }
    }

    pub async fn wait_for<T>(&self, event: &Event, mut condition: impl FnMut(&mut State) -> Option<T>) -> T {
        crate::util::sync::wait_for(event, || condition(&mut self.lock())).await
    }

    /// Has the records before `end` written now, without waiting out `linger.ms`.
    fn end_lingering(&self, end: i64) {
        let mut state = self.lock();
        if state.synced < end {
            self.schedule_write(&mut state, Duration::ZERO);
        }
    }

    pub async fn synced_before(&self, end: i64) -> Result<()> {
        self.process.ensure_current()?;
        let deadline = Instant::now() + self.settings.max_block.duration();
        self.end_lingering(end);
        self.wait_for(&self.written, |state| {
            if state.synced >= end {
                return Some(Ok(()));
            }
            let is_final = |error: &&Error| error.kind() != ErrorKind::SpoolFull || Instant::now() >= deadline;
            let failed = self.has_stopped() || state.disk_error.as_ref().filter(is_final).is_some();
            failed.then(|| Err(state.unsynced()))
        })
        .await
    }

    pub async fn flush(&self) -> Result<()> {
        ensure_not_spool_thread()?;
        let (end, pauses) = {
            let state = self.lock_unless_forked()?;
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
        ensure_not_spool_thread()?;
        let deadline = self.lock().close_by.unwrap_or_else(Instant::now) + STOP_GRACE;
        let is_synced = |state: &mut State| (state.synced == state.accepted || self.has_stopped()).then_some(());
        self.timer.until(deadline + self.settings.max_block.duration(), self.wait_for(&self.written, is_synced)).await;
        let stopped = self.timer.until(deadline.max(Instant::now() + STALL_TIMEOUT), self.stopped.wait()).await;
        let state = self.lock();
        let stuck = || Error::new(ErrorKind::Crashed, "the spool's threads are stuck, and keep its folder locked");
        if state.synced < state.accepted { Err(state.unsynced()) } else { stopped.ok_or_else(stuck) }
    }

    /// Refuses further records. If it is called again, the first reason and the earliest deadline count.
    pub fn begin_close(&self, reason: Error, timeout: Duration) {
        let mut state = self.lock();
        state.closed.get_or_insert(reason);
        state.close_by = earliest(state.close_by, Some(Instant::now() + timeout.min(FOREVER)));
        self.schedule_write(&mut state, Duration::ZERO);
        drop(state);
        self.written.notify(usize::MAX);
    }

    /// Blocks the drainer on `future`. Returns `None` after `timeout`, or when the drainer is told to stop.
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
        let (core, panicked) = (self.clone(), format!("the spool's {name} panicked"));
        let run = move || {
            IS_SPOOL_THREAD.set(true);
            core.monitor.clone().make_current();
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
                core.begin_close(Error::new(ErrorKind::Crashed, panicked), Duration::ZERO);
            }
            then(&core);
        };
        (std::thread::Builder::new().name(format!("eilbote-{name}")).spawn(run))
            .map_err(|cause| Error::new(ErrorKind::Crashed, "could not start a thread").caused_by(Some(cause)))
    }
}

/// Interceptors and partitioners run on the drainer's thread.
pub(super) fn ensure_not_spool_thread() -> Result<()> {
    let message = "an interceptor or partitioner cannot wait for the spool that runs it; call from another thread";
    if IS_SPOOL_THREAD.get() { Err(Error::new(ErrorKind::WouldDeadlock, message)) } else { Ok(()) }
}
