//! The handle of an open transaction, borrowed or owned.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use super::TransactionState;
use crate::producer::append::Appender;
use crate::producer::send_methods::{bulk_sends, sends};
use crate::util::blocking::block_on;
use crate::util::latch::Latch;
use crate::{Error, Group, Mark, Offset, Record, Result, Stats};

/// An open transaction. Threads and tasks may send through it together. Dropping it aborts.
///
/// If any of its records fails or is refused, it can no longer commit, whether or not anybody saw that failure. Only
/// a refusal can be [excused](Self::excuse).
#[must_use = "a transaction aborts unless it is committed"]
pub struct Transaction<'p>(Ownership<'p>);

/// A [`Transaction`] that does not borrow its producer, so it can live in a struct and move between tasks.
/// [`begin_owned`](crate::TransactionalProducer::begin_owned) makes one.
///
/// The producer can begin the next transaction once this one is committed, aborted or dropped. If the producer is
/// dropped first, it keeps running until then.
///
/// ```no_run
/// use eilbote::{OwnedTransaction, Record, TransactionalProducer};
///
/// # fn run(mut producer: TransactionalProducer) -> eilbote::Result<()> {
/// let transaction: OwnedTransaction = producer.begin_owned_blocking()?;
/// let worker = std::thread::spawn(move || {
///     transaction.enqueue_blocking(Record::to("debits").value("12.50"))?;
///     transaction.commit_blocking()
/// });
/// let next = producer.begin_blocking()?; // waits for the worker's commit
/// # Ok(())
/// # }
/// ```
pub type OwnedTransaction = Transaction<'static>;

enum Ownership<'p> {
    Borrowed(&'p TransactionState),
    Owned { state: Arc<TransactionState>, dropped: Arc<Latch<()>> },
}

impl<'p> Transaction<'p> {
    pub(super) fn borrowed(state: &'p TransactionState) -> Self {
        Self(Ownership::Borrowed(state))
    }

    pub(super) fn owned(state: Arc<TransactionState>, dropped: Arc<Latch<()>>) -> Self {
        Self(Ownership::Owned { state, dropped })
    }

    #[inline]
    fn state(&self) -> &TransactionState {
        match &self.0 {
            Ownership::Borrowed(state) => state,
            Ownership::Owned { state, .. } => state,
        }
    }

    #[inline]
    pub(in crate::producer) fn outlet(&self) -> &Appender {
        &self.state().runtime.appender
    }

    /// Delivers the records so far, and reports the failures since `mark`. The transaction stays open.
    pub(in crate::producer) async fn flush_since(&self, mark: Mark) -> Result<()> {
        self.state().runtime.flush_since(mark).await
    }

    sends!('a, impl Borrow<Record<'a>>, |record| record.borrow());
    bulk_sends!();

    /// Lets the transaction commit without the record that a send refused with `error`.
    ///
    /// It excuses that one record. Every other refusal still makes the commit fail, and up to 10,000 can wait to be
    /// excused. If `error` is not such a refusal, it is returned: a record that failed after it was accepted cannot
    /// be excused, and neither can offsets. A `try_` send that found no room needs no excuse.
    ///
    /// ```
    /// use eilbote::{ErrorKind, Record, Transaction};
    ///
    /// async fn send_or_dead_letter(transaction: &Transaction<'_>, id: &str, order: &[u8]) -> eilbote::Result<()> {
    ///     match transaction.enqueue(Record::to("orders").key(id).value(order)).await {
    ///         Err(error) if error.kind() == ErrorKind::TooLarge => {
    ///             transaction.enqueue(Record::to("orders.dead").key(id).value(error.to_string())).await?;
    ///             transaction.excuse(&error)
    ///         }
    ///         result => result,
    ///     }
    /// }
    /// ```
    pub fn excuse(&self, error: &Error) -> Result<()> {
        self.state().excuse(error)
    }

    /// Makes a consumer group's offsets part of the transaction, within `max.block.ms`.
    ///
    /// # Cancelling
    /// Once the future has been polled, the offsets belong to the transaction: if they fail, so does the commit.
    pub async fn send_offsets(&self, group: &Group, offsets: &[Offset]) -> Result<()> {
        self.state().send_offsets(group, offsets).await
    }

    /// [`send_offsets`](Self::send_offsets) for code that is not async.
    pub fn send_offsets_blocking(&self, group: &Group, offsets: &[Offset]) -> Result<()> {
        block_on(self.send_offsets(group, offsets))
    }

    /// Delivers the transaction's records and then, within `max.block.ms`, commits. If one failed, it aborts instead.
    ///
    /// The error's [`fate`](Error::fate) says what became of the transaction:
    /// [`NotWritten`](crate::Fate::NotWritten) if it is not committed and never will be,
    /// [`PossiblyWritten`](crate::Fate::PossiblyWritten) if that is unknown.
    ///
    /// # Cancelling
    /// Before the future has been polled, the transaction aborts. After that the commit goes on, and if it fails, the
    /// producer's next [`begin`](crate::TransactionalProducer::begin) or
    /// [`close`](crate::TransactionalProducer::close) says so.
    pub async fn commit(self) -> Result<()> {
        self.state().commit().await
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
        self.state().abort().await
    }

    /// [`abort`](Self::abort) for code that is not async.
    pub fn abort_blocking(self) -> Result<()> {
        block_on(self.abort())
    }

    /// What the producer has done so far.
    pub fn stats(&self) -> Stats {
        self.state().runtime.stats()
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("id", &self.state().id()).finish_non_exhaustive()
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // In this order, so that the sender gets the abort before the next begin.
        self.state().abandon();
        // The child of a fork must not take the latch's lock.
        if let Ownership::Owned { state, dropped } = &self.0
            && state.runtime.unless_forked().is_ok()
        {
            dropped.set(());
        }
    }
}
