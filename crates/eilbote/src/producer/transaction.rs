//! Transactions: records, and a consumer's offsets, that become visible together or not at all.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;

use super::append::Appender;
use super::runtime::{Runtime, SENDER_GRACE};
use super::sends::sends;
use crate::accumulator::{Command, Notice, Order};
use crate::config::{AfterFailure, Settings};
use crate::util::blocking::block_on;
use crate::util::latch::Latch;
use crate::util::panics::shielded;
use crate::{Config, Error, ErrorKind, Fate, Record, Result, Stats};
use crate::{Group, Offset};

/// A producer that sends only inside transactions, one at a time. Its configuration needs a `transactional.id`.
///
/// ```no_run
/// use eilbote::{Config, Record, TransactionalProducer};
///
/// # async fn run(mut config: Config) -> eilbote::Result<()> {
/// config.set("transactional.id", "billing-1")?;
/// let mut producer = TransactionalProducer::new(config)?;
///
/// let transaction = producer.begin().await?;
/// transaction.enqueue(Record::to("debits").key("account-1").value("12.50")).await?;
/// transaction.enqueue(Record::to("credits").key("account-2").value("12.50")).await?;
/// transaction.commit().await
/// # }
/// ```
///
/// # Misuse does not compile
/// A [`Transaction`] borrows the producer and ends by being consumed. So nothing is sent outside of one,
///
/// ```compile_fail,E0599
/// # fn run(producer: eilbote::TransactionalProducer, record: eilbote::Record) {
/// producer.send_blocking(record);
/// # }
/// ```
///
/// no second one begins while the first is in use,
///
/// ```compile_fail,E0499
/// # fn run(mut producer: eilbote::TransactionalProducer) -> eilbote::Result<()> {
/// let first = producer.begin_blocking()?;
/// let second = producer.begin_blocking()?;
/// first.commit_blocking()
/// # }
/// ```
///
/// none is used after its end, be it to abort a commit that failed,
///
/// ```compile_fail,E0382
/// # fn run(transaction: eilbote::Transaction) -> eilbote::Result<()> {
/// transaction.commit_blocking().or_else(|_| transaction.abort_blocking())
/// # }
/// ```
///
/// and none ends while a send is still waiting to get in.
///
/// ```compile_fail,E0505
/// # async fn run(transaction: eilbote::Transaction<'_>, record: eilbote::Record<'_>) -> eilbote::Result<()> {
/// let sending = transaction.enqueue(record);
/// transaction.commit().await?;
/// sending.await
/// # }
/// ```
pub struct TransactionalProducer {
    runtime: Runtime,
    /// Whether the last transaction has yet to be told to end.
    open: bool,
    /// The latest commit, if its caller stopped waiting.
    cancelled_commit: Option<Answer>,
}

type Answer = Arc<Latch<Result<()>>>;

impl TransactionalProducer {
    /// Checks `config` and starts the producer. It does not touch the network until the first transaction.
    pub fn new(config: Config) -> Result<Self> {
        let settings = config.settings()?;
        if settings.transactional.is_none() {
            return Err(Error::new(ErrorKind::Config, "a TransactionalProducer needs a transactional.id"));
        }
        // A failure ends the whole transaction, so there is nothing for strict mode to hold.
        let settings = Settings { after_failure: AfterFailure::Continue, ..settings };
        Ok(Self { runtime: Runtime::start(settings, config.hooks)?, open: false, cancelled_commit: None })
    }

    /// A producer without threads, whose sender the simulator drives.
    #[cfg(all(test, not(loom)))]
    pub(crate) fn around(core: super::Core, stopped: Arc<Latch<()>>) -> Self {
        Self { runtime: Runtime::around(core, stopped), open: false, cancelled_commit: None }
    }

    /// Begins a transaction, within `max.block.ms`. The first one fences earlier producers with the same id and
    /// aborts what they left open. If the last commit was cancelled and failed, this returns its error, once.
    ///
    /// # Cancelling
    /// No transaction is open afterwards.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.abort_if_open();
        self.runtime.reachable()?.results.flushes.ensure_open()?;
        self.answer(self.order(Order::Begin)).await?;
        self.cancelled_commit.take().and_then(|commit| commit.get()).unwrap_or(Ok(()))?;
        *self.runtime.appender.refused.lock() = None;
        self.open = true;
        Ok(Transaction(self))
    }

    /// [`begin`](Self::begin) for code that is not async.
    pub fn begin_blocking(&mut self) -> Result<Transaction<'_>> {
        block_on(self.begin())
    }

    /// Like [`Producer::partition_count`](crate::Producer::partition_count).
    pub async fn partition_count(&self, topic: &str) -> Result<usize> {
        self.runtime.appender.await_partitions(topic).await
    }

    /// [`partition_count`](Self::partition_count) for code that is not async.
    pub fn partition_count_blocking(&self, topic: &str) -> Result<usize> {
        block_on(self.partition_count(topic))
    }

    /// Waits up to `timeout` for a commit or abort that is still under way, and stops the producer. If the latest
    /// commit was cancelled, this gives its result.
    ///
    /// # Cancelling
    /// Once the future has been polled, the producer closes whether or not anybody waits.
    pub async fn close(&self, timeout: Duration) -> Result<()> {
        self.runtime.close(timeout).await?;
        match self.cancelled_commit.clone() {
            Some(commit) => self.answer(commit).await,
            None => Ok(()),
        }
    }

    /// [`close`](Self::close) for code that is not async.
    pub fn close_blocking(&self, timeout: Duration) -> Result<()> {
        block_on(self.close(timeout))
    }

    /// What the producer has done so far. Records of aborted transactions count as written.
    pub fn stats(&self) -> Stats {
        self.runtime.stats()
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    fn order(&self, order: Order) -> Answer {
        let command = Command::new(order);
        let answer = command.answer.clone();
        self.runtime.accumulator().mailbox.post(Notice::Transaction(Box::new(command)));
        answer
    }

    /// Orders the end of the open transaction.
    fn end(&mut self, order: Order) -> Answer {
        self.open = false;
        let accumulator = self.runtime.accumulator();
        if !matches!(order, Order::Commit { refused: None }) {
            accumulator.staging.cancel(
                accumulator.metadata.next_ticket(),
                Error::new(ErrorKind::Aborted, "the transaction is aborted"),
            );
        }
        let answer = self.order(order);
        accumulator.end_lingering();
        answer
    }

    fn abort_if_open(&mut self) {
        if self.open && self.runtime.reachable().is_ok() {
            self.end(Order::Abort);
        }
    }

    /// The answer to an order whose `max.block.ms` starts now.
    async fn answer(&self, answer: Answer) -> Result<()> {
        let accumulator = self.runtime.accumulator();
        let stopped = async {
            self.runtime.stopped.wait().await;
            let closed = || accumulator.results.flushes.ensure_open().map_err(|it| it.with_fate(Fate::PossiblyWritten));
            answer.get().unwrap_or_else(closed)
        };
        let deadline = accumulator.clock.now() + accumulator.settings.max_block.duration() + SENDER_GRACE;
        self.runtime.core().timer.until(deadline, shielded(or(answer.wait(), stopped))).await.unwrap_or_else(|| {
            let stuck = self.runtime.stuck();
            answer.set(Err(stuck.clone()));
            Err(stuck)
        })
    }

    /// The answer to a commit or abort, whose time starts when the transaction's records are settled.
    async fn ending(&self, answer: Answer) -> Result<()> {
        let flushes = &self.runtime.accumulator().results.flushes;
        let stopped = or(self.runtime.stopped.wait(), async { _ = answer.wait().await });
        self.runtime.unless_stuck(or(flushes.finished(flushes.begin()), stopped)).await?;
        self.answer(answer).await
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.runtime.accumulator().settings.transactional.as_ref().map(|it| &it.id);
        f.debug_struct("TransactionalProducer").field("id", &id).finish_non_exhaustive()
    }
}

/// An open transaction. Threads and tasks may send through it together. Dropping it aborts.
///
/// If any of its records fails or is refused, it can no longer commit, whether or not anybody saw that failure.
#[derive(Debug)]
#[must_use = "a transaction aborts unless it is committed"]
pub struct Transaction<'p>(&'p mut TransactionalProducer);

impl Transaction<'_> {
    #[inline]
    pub(super) fn outlet(&self) -> &Appender {
        &self.0.runtime.appender
    }

    sends!('a, impl Borrow<Record<'a>>, |record| record.borrow());

    /// Makes a consumer group's offsets part of the transaction, within `max.block.ms`.
    ///
    /// # Cancelling
    /// Once the future has been polled, the offsets belong to the transaction: if they fail, so does the commit.
    pub async fn send_offsets(&self, group: &Group, offsets: &[Offset]) -> Result<()> {
        self.0.runtime.reachable()?;
        let result = self.0.answer(self.0.order(Order::Offsets(group.clone(), offsets.into()))).await;
        // The sender may yet get to them, and the caller must not commit what it was told had failed.
        result.inspect_err(|error| _ = self.outlet().refused.lock().get_or_insert_with(|| error.clone()))
    }

    /// [`send_offsets`](Self::send_offsets) for code that is not async.
    pub fn send_offsets_blocking(&self, group: &Group, offsets: &[Offset]) -> Result<()> {
        block_on(self.send_offsets(group, offsets))
    }

    /// Delivers the transaction's records and then, within `max.block.ms`, commits. If one failed, it aborts instead.
    ///
    /// The error's [`fate`](Error::fate) says what became of the transaction: [`Fate::NotWritten`] if it is not
    /// committed and never will be, [`Fate::PossiblyWritten`] if that is unknown.
    ///
    /// # Cancelling
    /// Once the future has been polled the commit goes on, and if it fails, the producer's next
    /// [`begin`](TransactionalProducer::begin) or [`close`](TransactionalProducer::close) says so. Before that, it aborts.
    pub async fn commit(self) -> Result<()> {
        self.0.runtime.reachable()?;
        let refused = self.outlet().refused.lock().take();
        let answer = self.0.end(Order::Commit { refused });
        self.0.cancelled_commit = Some(answer.clone());
        let result = self.0.ending(answer).await;
        self.0.cancelled_commit = None;
        result
    }

    /// [`commit`](Self::commit) for code that is not async.
    pub fn commit_blocking(self) -> Result<()> {
        block_on(self.commit())
    }

    /// Drops the records that are not sent yet and aborts. Even after an error, the transaction never commits.
    ///
    /// # Cancelling
    /// The abort goes on.
    pub async fn abort(self) -> Result<()> {
        self.0.runtime.reachable()?;
        let answer = self.0.end(Order::Abort);
        self.0.ending(answer).await
    }

    /// [`abort`](Self::abort) for code that is not async.
    pub fn abort_blocking(self) -> Result<()> {
        block_on(self.abort())
    }

    /// What the producer has done so far.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.0.abort_if_open();
    }
}
