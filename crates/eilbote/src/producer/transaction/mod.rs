//! Transactions: records, and a consumer's offsets, that become visible together or not at all.

mod excuses;
mod handle;
mod state;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(super) use excuses::Refusals;
pub use handle::{OwnedTransaction, Transaction};
use state::TransactionState;

use super::runtime::Runtime;
use crate::config::{AfterFailure, Settings};
use crate::util::blocking::block_on;
use crate::util::latch::Latch;
use crate::util::panics::shielded;
use crate::{Config, Error, ErrorKind, Result, Stats};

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
/// [`begin_owned`](Self::begin_owned) gives a transaction that can live in a struct or move to another task.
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
    state: Arc<TransactionState>,
    /// If the latest transaction is an owned one: set when it is dropped.
    owned_dropped: Option<Arc<Latch<()>>>,
}

impl TransactionalProducer {
    /// Checks `config` and starts the producer. It does not touch the network until the first transaction.
    pub fn new(config: Config) -> Result<Self> {
        let settings = config.settings()?;
        if settings.transactional.is_none() {
            return Err(Error::new(ErrorKind::Config, "a TransactionalProducer needs a transactional.id"));
        }
        // A failure ends the whole transaction, so there is nothing for strict mode to hold.
        let settings = Settings { after_failure: AfterFailure::Continue, ..settings };
        Runtime::start(settings, config.hooks).map(Self::on)
    }

    /// A producer without threads, whose sender the simulator drives.
    #[cfg(all(test, not(loom)))]
    pub(crate) fn around(core: super::Core, stopped: Arc<Latch<()>>) -> Self {
        Self::on(Runtime::around(core, stopped))
    }

    fn on(runtime: Runtime) -> Self {
        Self { state: Arc::new(TransactionState::new(runtime)), owned_dropped: None }
    }

    /// Begins a transaction, within `max.block.ms`. The first one fences earlier producers with the same id and
    /// aborts what they left open. If the last commit was cancelled and failed, this returns its error, once.
    ///
    /// While an [`OwnedTransaction`] exists, this first waits up to `max.block.ms` for it to end, and then fails with
    /// [`Expired`](ErrorKind::Expired).
    ///
    /// # Cancelling
    /// It opens no transaction.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.begin_next().await?;
        Ok(Transaction::borrowed(&self.state))
    }

    /// [`begin`](Self::begin) for code that is not async.
    pub fn begin_blocking(&mut self) -> Result<Transaction<'_>> {
        block_on(self.begin())
    }

    /// Like [`begin`](Self::begin), for a transaction that does not borrow the producer.
    pub async fn begin_owned(&mut self) -> Result<OwnedTransaction> {
        self.begin_next().await?;
        Ok(Transaction::owned(self.state.clone(), self.owned_dropped.insert(Arc::default()).clone()))
    }

    /// [`begin_owned`](Self::begin_owned) for code that is not async.
    pub fn begin_owned_blocking(&mut self) -> Result<OwnedTransaction> {
        block_on(self.begin_owned())
    }

    /// No send of the last transaction may reach the next. For a borrowed one the compiler sees to that. For an owned
    /// one, this waits until it is dropped.
    async fn begin_next(&mut self) -> Result<()> {
        if let Some(dropped) = &self.owned_dropped {
            self.state.ensure_open()?;
            let (core, accumulator) = (self.state.runtime.core(), self.state.runtime.accumulator());
            let limit = accumulator.settings.max_block.duration();
            core.timer.until(accumulator.clock.now() + limit, shielded(dropped.wait())).await.ok_or_else(|| {
                Error::new(ErrorKind::Expired, format!("the last owned transaction did not end within {limit:?}"))
                    .with_advice("commit, abort or drop it first")
            })?;
            self.owned_dropped = None;
        }
        self.state.begin().await
    }

    /// Like [`Producer::partition_count`](crate::Producer::partition_count).
    pub async fn partition_count(&self, topic: &str) -> Result<usize> {
        self.state.runtime.appender.await_partitions(topic).await
    }

    /// [`partition_count`](Self::partition_count) for code that is not async.
    pub fn partition_count_blocking(&self, topic: &str) -> Result<usize> {
        block_on(self.partition_count(topic))
    }

    /// Waits up to `timeout` for a commit or abort that is still under way, and stops the producer. If the latest
    /// commit was cancelled, this gives its result. An [`OwnedTransaction`] that is still open is aborted.
    ///
    /// # Cancelling
    /// Once the future has been polled, the producer closes whether or not anybody waits.
    pub async fn close(&self, timeout: Duration) -> Result<()> {
        self.state.close(timeout).await
    }

    /// [`close`](Self::close) for code that is not async.
    pub fn close_blocking(&self, timeout: Duration) -> Result<()> {
        block_on(self.close(timeout))
    }

    /// What the producer has done so far. Records of aborted transactions count as written.
    pub fn stats(&self) -> Stats {
        self.state.runtime.stats()
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.state.runtime
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionalProducer").field("id", &self.state.id()).finish_non_exhaustive()
    }
}
