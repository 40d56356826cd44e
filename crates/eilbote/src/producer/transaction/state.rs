//! The caller's side of transaction state: it orders the sender to begin, commit or abort, and awaits the answer.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;

use super::Refusals;
use crate::accumulator::{Command, Notice, Order};
use crate::producer::runtime::{Runtime, SENDER_GRACE};
use crate::util::latch::Latch;
use crate::util::panics::shielded;
use crate::util::sync::Mutex;
use crate::{Error, ErrorKind, Fate, Group, Offset, Result};

type CommandResult = Arc<Latch<Result<()>>>;

/// What a producer shares with its transaction. The producer lets only one transaction exist at a time, so the only
/// call that can race with that transaction's calls is [`close`](Self::close).
pub(super) struct TransactionState {
    pub runtime: Runtime,
    /// Locked while a commit or abort is ordered. An abort that reached the sender behind a commit of the same
    /// transaction would abort what may already be committed.
    phase: Mutex<Phase>,
}

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Idle,
    Open,
    /// The commit's caller has not seen the answer. If it has stopped waiting, the next begin or close reports it.
    Committing(CommandResult),
}

impl TransactionState {
    pub fn new(runtime: Runtime) -> Self {
        Self { runtime, phase: Mutex::default() }
    }

    /// The `transactional.id`.
    pub fn id(&self) -> Option<&str> {
        self.runtime.accumulator().settings.transactional.as_ref().map(|it| &*it.id)
    }

    pub fn ensure_open(&self) -> Result<()> {
        self.runtime.unless_forked()?.results.flushes.ensure_open()
    }

    pub async fn begin(&self) -> Result<()> {
        // A transaction that was leaked is still open.
        self.abandon();
        self.ensure_open()?;
        self.answer(self.order(Order::Begin)).await?;
        let mut phase = self.phase.lock();
        if let Phase::Committing(cancelled) = std::mem::take(&mut *phase) {
            cancelled.get().unwrap_or(Ok(()))?;
        }
        *self.runtime.appender.refused.lock() = Refusals::default();
        *phase = Phase::Open;
        Ok(())
    }

    pub async fn send_offsets(&self, group: &Group, offsets: &[Offset]) -> Result<()> {
        self.ensure_open()?;
        let result = self.answer(self.order(Order::Offsets(group.clone(), offsets.into()))).await;
        // After a timeout the sender may still add them, but the caller must not commit what it was told had failed.
        result.inspect_err(|error| self.runtime.appender.refused.lock().add_inexcusable(error))
    }

    pub fn excuse(&self, error: &Error) -> Result<()> {
        self.runtime.unless_forked()?;
        if self.runtime.appender.refused.lock().excuse(error) { Ok(()) } else { Err(error.clone()) }
    }

    pub async fn commit(&self) -> Result<()> {
        self.ensure_open()?;
        let refused = self.runtime.appender.refused.lock().first();
        let answer = {
            let mut phase = self.phase.lock();
            let answer = self.order_end(Order::Commit { refused });
            *phase = Phase::Committing(answer.clone());
            answer
        };
        self.runtime.accumulator().end_lingering();
        let result = self.answer_to_end(answer).await;
        *self.phase.lock() = Phase::Idle;
        result
    }

    pub async fn abort(&self) -> Result<()> {
        self.ensure_open()?;
        match self.abort_if_open(Phase::Idle) {
            Some(answer) => self.answer_to_end(answer).await,
            None => Ok(()),
        }
    }

    /// Orders an abort, unless the transaction has been told to end, and does not wait for it.
    pub fn abandon(&self) {
        self.abort_if_open(Phase::Idle);
    }

    pub async fn close(&self, timeout: Duration) -> Result<()> {
        // An owned transaction can still send and commit until the producer is closed, so for it the phase stays
        // open. The sender fails whatever it orders behind this abort.
        self.abort_if_open(Phase::Open);
        self.runtime.close(timeout).await?;
        let phase = self.phase.lock().clone();
        match phase {
            Phase::Committing(answer) => self.answer(answer).await,
            Phase::Idle | Phase::Open => Ok(()),
        }
    }

    fn abort_if_open(&self, next: Phase) -> Option<CommandResult> {
        let accumulator = self.runtime.unless_forked().ok()?;
        let answer = {
            let mut phase = self.phase.lock();
            let Phase::Open = *phase else { return None };
            *phase = next;
            self.order_end(Order::Abort)
        };
        accumulator.end_lingering();
        Some(answer)
    }

    fn order(&self, order: Order) -> CommandResult {
        let command = Command::new(order);
        let answer = command.answer.clone();
        self.runtime.accumulator().mailbox.post(Notice::Transaction(Box::new(command)));
        answer
    }

    /// Orders a commit or abort. Unless the transaction can commit, its staged records are failed first.
    fn order_end(&self, order: Order) -> CommandResult {
        let accumulator = self.runtime.accumulator();
        if !matches!(order, Order::Commit { refused: None }) {
            let aborted = Error::new(ErrorKind::Aborted, "the transaction is aborted");
            accumulator.staging.cancel(accumulator.metadata.next_ticket(), aborted);
        }
        self.order(order)
    }

    /// The answer to an order whose `max.block.ms` starts now.
    async fn answer(&self, answer: CommandResult) -> Result<()> {
        let accumulator = self.runtime.accumulator();
        let stopped = async {
            self.runtime.stopped.wait().await;
            answer.get().unwrap_or_else(|| self.ensure_open().map_err(|it| it.with_fate(Fate::PossiblyWritten)))
        };
        let deadline = accumulator.clock.now() + accumulator.settings.max_block.duration() + SENDER_GRACE;
        self.runtime.core().timer.until(deadline, shielded(or(answer.wait(), stopped))).await.unwrap_or_else(|| {
            let stuck = self.runtime.stuck();
            answer.set(Err(stuck.clone()));
            Err(stuck)
        })
    }

    /// The answer to a commit or abort, whose `max.block.ms` starts when the transaction's records are settled.
    async fn answer_to_end(&self, answer: CommandResult) -> Result<()> {
        let flushes = &self.runtime.accumulator().results.flushes;
        let stopped = or(self.runtime.stopped.wait(), async { _ = answer.wait().await });
        self.runtime.unless_stuck(or(flushes.finished(flushes.begin()), stopped)).await?;
        self.answer(answer).await
    }
}
