//! The thread for logs and metrics.
//!
//! A subscriber or recorder is the user's code. It may block, on a full pipe or on a send through this very producer,
//! so the threads that records depend on never call one: they hand the call to the monitor.

use std::cell::RefCell;
use std::io::Write;
use std::sync::{Arc, mpsc};

use super::latch::Latch;
use super::panics::contain;
use super::threads::{self, Role};
use crate::Result;

/// How many calls may wait for a monitor that is stuck. Further ones are dropped.
const BACKLOG: usize = 1024;

/// Its thread ends when the last clone is gone.
#[derive(Clone)]
pub(crate) struct Monitor(mpsc::SyncSender<Box<dyn FnOnce() + Send>>);

thread_local!(static CURRENT: RefCell<Option<Monitor>> = const { RefCell::new(None) });

impl Monitor {
    pub fn start() -> Result<Self> {
        let (calls, queue) = mpsc::sync_channel(BACKLOG);
        threads::spawn(Role::Monitor, None, move || queue.into_iter().for_each(|call| _ = contain(call)))?;
        Ok(Self(calls))
    }

    /// The monitor that the calling thread hands its calls to.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub fn make_current(self) {
        CURRENT.set(Some(self));
    }

    /// Never waits.
    pub fn run(&self, call: impl FnOnce() + Send + 'static) {
        let _ = self.0.try_send(Box::new(call));
    }

    /// Waits until the calls so far have run, which may be never.
    pub async fn caught_up(&self) {
        let done = Arc::new(Latch::default());
        let marker = done.clone();
        self.run(move || marker.set(()));
        done.wait().await;
    }
}

/// Makes a call that logs: through the monitor on our threads, and directly on the user's.
pub(crate) fn log(call: impl FnOnce() + Send + 'static) {
    match Monitor::current() {
        Some(monitor) => monitor.run(call),
        None => _ = contain(call),
    }
}

/// Logs to `tracing`, or to standard error if nothing subscribes.
pub(crate) fn log_loss(message: String) {
    log(move || {
        if tracing::dispatcher::get_default(|dispatch| dispatch.is::<tracing::subscriber::NoSubscriber>()) {
            let _ = writeln!(std::io::stderr(), "eilbote: {message}");
        } else {
            tracing::error!("{message}");
        }
    });
}

/// [`log_loss`] for a drop, which must not hang on the log, nor let the process end before the line is out.
pub(crate) fn log_last_words(monitor: Option<&Monitor>, message: String) {
    let Some(monitor) = monitor else { return log_loss(message) };
    // The dropping thread may have a subscriber of its own.
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    monitor.run(move || tracing::dispatcher::with_default(&subscriber, || log_loss(message)));
    crate::util::blocking::within(threads::GRACE, monitor.caught_up());
}
