//! Flushing one topic, and taking back what has not left.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;

use super::{Runtime, ensure_not_our_thread};
use crate::accumulator::Notice;
use crate::util::latch::Latch;
use crate::{Error, ErrorKind, Result};

/// How often a flush looks whether the stager and the callbacks are done with its records. Mostly they are at once.
const POLL: Duration = Duration::from_millis(1);

impl Runtime {
    /// Waits until all that was accepted for `topic` before is settled and its callbacks have run.
    pub async fn drain_topic(&self, topic: &str) -> Result<()> {
        ensure_not_our_thread("flush")?;
        let accumulator = self.accumulator();
        let (ticket, before) = (accumulator.metadata.next_ticket(), accumulator.end_lingering());
        self.unless_stuck(async {
            while accumulator.metadata.has_staged(topic, ticket) {
                self.pause(POLL).await;
            }
            self.await_stager().await;
            self.ask_sender(|settled| Notice::AwaitTopic(topic.into(), before, settled)).await;
            let have_run = accumulator.results.callbacks_caught_up();
            while !have_run() && self.stopped.get().is_none() {
                self.pause(POLL).await;
            }
        })
        .await?;
        self.ensure_not_crashed()
    }

    /// Fails all that was accepted before and is certainly not written.
    pub async fn purge(&self) -> Result<()> {
        let accumulator = self.unless_forked()?;
        ensure_not_our_thread("purge")?;
        let reason = Error::new(ErrorKind::Purged, "a purge took the record back before it was written");
        accumulator.staging.cancel(accumulator.metadata.next_ticket(), reason.clone());
        self.unless_stuck(async {
            // First the stager, or a record that it is moving could reach its batch behind the purge.
            self.await_stager().await;
            accumulator.mailbox.post(Notice::Purge(reason));
            self.ask_sender(Notice::Confirm).await;
        })
        .await
    }

    /// Waits for a whole pass of the stager that begins after this call, if anything is staged. A record leaves its
    /// line before its failure is on the books, so an empty line alone proves nothing.
    async fn await_stager(&self) {
        let staging = &self.accumulator().staging;
        let before = staging.passes();
        while !staging.is_empty() && staging.passes() < before + 2 {
            self.pause(POLL).await;
        }
    }

    /// A sender that has stopped sets no latch, but has settled every record.
    async fn ask_sender(&self, notice: impl FnOnce(Arc<Latch<()>>) -> Notice) {
        let answer = Arc::new(Latch::default());
        self.accumulator().mailbox.post(notice(answer.clone()));
        or(answer.wait(), self.stopped.wait()).await;
    }
}
