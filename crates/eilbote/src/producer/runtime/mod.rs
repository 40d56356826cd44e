//! A running producer's life: start, flush, close and drop.

mod flush_and_purge;
#[cfg(feature = "metrics")]
mod metrics;
mod threads;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Core;
use super::append::{Appender, stager};
use crate::accumulator::{Accumulator, Notice};
use crate::config::{Hooks, Settings};
use crate::util::blocking::block_on;
use crate::util::latch::Latch;
use crate::util::monitor::{self, Monitor};
use crate::util::panics::shielded;
use crate::util::sync::Mutex;
use crate::util::threads::{GRACE, Role, current_role, spawn};
use crate::{Error, ErrorKind, Fate, Mark, Result, Stats};

/// Stands in for timeouts that the clock cannot hold.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// How long past a deadline the sender gets to act on it, before the caller gives up on the sender.
pub(super) const SENDER_GRACE: Duration = GRACE.saturating_add(Duration::from_millis(500));
const PULSE_PERIOD: Duration = Duration::from_millis(250);

/// The threads that callers deal with. The simulator has none.
#[derive(Default)]
pub(super) struct Threads {
    monitor: Option<Monitor>,
    stager_runs: Mutex<bool>,
}

impl Threads {
    pub fn start_stager(&self, core: &Core) -> Result<()> {
        let mut runs = self.stager_runs.lock();
        if !*runs && self.monitor.is_some() {
            let core = core.clone();
            spawn(Role::Stager, self.monitor.clone(), move || block_on(stager::run(core)))?;
            *runs = true;
        }
        Ok(())
    }
}

pub(super) struct Runtime {
    pub appender: Appender,
    /// Set when every record is settled and the sender's thread ends.
    pub stopped: Arc<Latch<()>>,
    close_by: Mutex<Option<Instant>>,
}

impl Runtime {
    pub fn start(settings: Settings, hooks: Hooks) -> Result<Self> {
        let monitor = Monitor::start()?;
        let (core, stopped) = threads::start(settings, hooks, &monitor)?;
        let threads = Threads { monitor: Some(monitor), ..Threads::default() };
        Ok(Self { appender: Appender::new(core, threads), stopped, close_by: Mutex::default() })
    }

    /// A runtime without threads, whose sender the simulator drives.
    #[cfg(test)]
    pub fn around(core: Core, stopped: Arc<Latch<()>>) -> Self {
        Self { appender: Appender::new(core, Threads::default()), stopped, close_by: Mutex::default() }
    }

    pub fn core(&self) -> &Core {
        &self.appender.core
    }

    pub fn accumulator(&self) -> &Accumulator {
        &self.appender.core.accumulator
    }

    /// What callers share, unless this is the child of a fork, where nothing of it may be touched.
    pub fn unless_forked(&self) -> Result<&Accumulator> {
        self.accumulator().process.ensure_current().map(|()| self.accumulator())
    }

    pub fn stats(&self) -> Stats {
        self.unless_forked().map(|_| self.core().stats()).unwrap_or_default()
    }

    /// Waits until all that was accepted before is settled and its callbacks have run.
    pub async fn drain(&self) -> Result<()> {
        ensure_not_our_thread("flush")?;
        let flushes = &self.accumulator().results.flushes;
        self.unless_stuck(flushes.finished(self.accumulator().end_lingering())).await?;
        self.ensure_not_crashed()
    }

    pub async fn flush_since(&self, mark: Mark) -> Result<()> {
        let (accumulator, drained) = (self.unless_forked()?, self.drain().await);
        accumulator.results.failures.check_since(mark).and(drained)
    }

    fn ensure_not_crashed(&self) -> Result<()> {
        let open = self.accumulator().results.flushes.ensure_open();
        open.or_else(|reason| if reason.kind() == ErrorKind::Closed { Ok(()) } else { Err(reason) })
    }

    pub async fn pause(&self, time: Duration) {
        self.core().timer.until(self.accumulator().clock.now() + time, std::future::pending::<()>()).await;
    }

    /// Awaits what our threads bring about within the delivery timeout, unless one of them stands still that long.
    pub async fn unless_stuck(&self, future: impl Future<Output = ()>) -> Result<()> {
        let (accumulator, mut future) = (self.accumulator(), pin!(shielded(future)));
        let Settings { delivery_timeout, max_block, .. } = *accumulator.settings;
        let patience = delivery_timeout.unwrap_or(max_block).duration() + GRACE;
        let [mut sender, mut stager, mut callbacks] = <[Pulse; 3]>::default();
        while self.core().timer.until(accumulator.clock.now() + PULSE_PERIOD, future.as_mut()).await.is_none() {
            if sender.still_for(self.stopped.get().is_none().then(|| accumulator.mailbox.collections())) > patience {
                return Err(self.stuck());
            }
            if stager.still_for(accumulator.staging.pulse()) > patience {
                return Err(self.stager_is_stuck());
            }
            // A callback may send, and wait for that.
            if callbacks.still_for(accumulator.results.pulse()) > patience.max(max_block.duration() + GRACE) {
                let error = self.unsettled("a callback or an interceptor does not return");
                return Err(error.with_advice("keep callbacks from blocking"));
            }
            accumulator.mailbox.post(Notice::Look);
        }
        Ok(())
    }

    pub async fn close(&self, timeout: Duration) -> Result<()> {
        let accumulator = self.unless_forked()?;
        ensure_not_our_thread("close")?;
        let deadline = self.begin_close(timeout) + SENDER_GRACE;
        if self.core().timer.until(deadline, shielded(self.stopped.wait())).await.is_none() {
            return Err(self.stuck());
        }
        if !accumulator.staging.is_empty() {
            return Err(self.stager_is_stuck());
        }
        accumulator.results.failures.check()
    }

    /// Returns the earliest deadline of any close so far.
    fn begin_close(&self, timeout: Duration) -> Instant {
        let (accumulator, deadline) = (self.accumulator(), self.accumulator().clock.now() + timeout.min(FOREVER));
        accumulator.close(Error::new(ErrorKind::Closed, "the producer is closed"));
        accumulator.mailbox.post(Notice::Close(deadline));
        let mut close_by = self.close_by.lock();
        let earliest = close_by.map_or(deadline, |earlier| earlier.min(deadline));
        *close_by.insert(earliest)
    }

    /// The error of a call that the sender has left waiting past its deadline.
    pub fn stuck(&self) -> Error {
        self.unsettled("the sender thread is stuck, perhaps in a waker")
    }

    fn stager_is_stuck(&self) -> Error {
        let error =
            self.unsettled("the thread that places the records of new topics is stuck, perhaps in the partitioner");
        error.with_advice("keep the partitioner from blocking")
    }

    fn unsettled(&self, reason: &str) -> Error {
        let message = match self.stats().pending {
            0 => reason.into(),
            pending => format!("{reason}, and {pending} record(s) have no result"),
        };
        Error::new(ErrorKind::Crashed, message).with_fate(Fate::PossiblyWritten)
    }
}

/// Watches a count that a thread moves on while it works.
#[derive(Default)]
struct Pulse {
    last: Option<u64>,
    still: Duration,
}

impl Pulse {
    /// Takes one reading each period; `None` if the thread has no work. It adds up periods instead of reading the
    /// clock, so that a suspended process does not count.
    fn still_for(&mut self, count: Option<u64>) -> Duration {
        let has_moved = std::mem::replace(&mut self.last, count) != count || count.is_none();
        self.still = if has_moved { Duration::ZERO } else { self.still + PULSE_PERIOD };
        self.still
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let Ok(accumulator) = self.unless_forked() else {
            // Dropping what the parent's threads share would take their locks.
            return std::mem::forget((self.core().clone(), std::mem::take(&mut self.appender.threads)));
        };
        let was_open = accumulator.results.flushes.ensure_open().is_ok();
        let timeout = accumulator.settings.drop_timeout;
        if current_role().is_some() {
            self.begin_close(timeout);
        } else if let (Err(error), true) = (block_on(self.close(timeout)), was_open) {
            let message = format!("the producer was dropped with failures that nobody collected: {error}");
            monitor::log_last_words(self.appender.threads.monitor.as_ref(), message);
        }
        accumulator.cursors.close();
        self.core().timer.stop();
    }
}

fn ensure_not_our_thread(call: &str) -> Result<()> {
    // Nothing that a flush waits for runs on the monitor.
    current_role().filter(|role| *role != Role::Monitor).map_or(Ok(()), |_| {
        let message = format!("a {call} inside a callback would wait for that callback; call it from another thread");
        Err(Error::new(ErrorKind::WouldDeadlock, message))
    })
}
