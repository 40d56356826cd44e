//! A running producer's life: start, flush, close and drop.

use std::sync::Arc;
use std::time::Duration;

use super::intake::Intake;
use crate::accumulator::{Notice, Shared};
use crate::config::Settings;
use crate::hooks::Hooks;
use crate::latch::Latch;
use crate::outcome::log_loss;
use crate::panics::shielded;
use crate::threads::{self, block_on};
use crate::{Error, ErrorKind, Result, driver};

/// Stands in for timeouts that the clock cannot hold.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(super) struct Engine {
    pub intake: Intake,
    /// Set when every record is settled and the sender's thread ends.
    pub stopped: Arc<Latch<()>>,
}

impl Engine {
    pub fn start(settings: Settings, hooks: Hooks) -> Result<Self> {
        let (shared, stopped) = driver::start(settings, hooks)?;
        Ok(Self { intake: Intake::new(shared), stopped })
    }

    pub fn shared(&self) -> &Shared {
        &self.intake.shared
    }

    pub async fn partition_count(&self, topic: &str) -> Result<usize> {
        self.intake.await_partitions(topic, None, self.shared().clock.now() + self.shared().settings.max_block).await
    }

    /// Waits until all that was accepted before is settled and its callbacks have run.
    pub async fn drain(&self) -> Result<()> {
        ensure_not_our_thread("flush")?;
        let flushes = &self.shared().results.flushes;
        shielded(flushes.finished(self.shared().end_lingering())).await;
        flushes.ensure_open().or_else(|reason| if reason.kind() == ErrorKind::Closed { Ok(()) } else { Err(reason) })
    }

    pub async fn close(&self, timeout: Duration) -> Result<()> {
        ensure_not_our_thread("close")?;
        self.begin_close(timeout);
        shielded(self.stopped.wait()).await;
        self.shared().results.failures.check()
    }

    fn begin_close(&self, timeout: Duration) {
        let shared = self.shared();
        shared.results.flushes.close(Error::new(ErrorKind::Closed, "the producer is closed"));
        shared.mailbox.post(Notice::Close(shared.clock.now() + timeout.min(FOREVER)));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let shared = self.shared();
        let was_open = shared.results.flushes.ensure_open().is_ok();
        self.begin_close(shared.settings.drop_timeout);
        if threads::current_role().is_none() {
            block_on(self.stopped.wait());
            if was_open && let Err(error) = shared.results.failures.check() {
                log_loss(format_args!("the producer was dropped with failures that nobody collected: {error}"));
            }
        }
    }
}

fn ensure_not_our_thread(call: &str) -> Result<()> {
    threads::current_role().map_or(Ok(()), |_| {
        let message = format!("a {call} inside a callback would wait for that callback; call it from another thread");
        Err(Error::new(ErrorKind::WouldDeadlock, message))
    })
}
