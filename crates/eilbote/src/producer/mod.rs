//! The handles that users send through. They [append](append) records, and the [runtime] drives the sender.

pub(crate) mod append;
mod core;
mod health;
mod produce_trait;
mod runtime;
mod send_methods;
mod sink;
#[cfg(feature = "spool")]
pub(crate) mod spool_seam;
mod transaction;
mod typed_topic;
mod validate;

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use append::Appender;
pub use produce_trait::{AsRecord, Produce};
use runtime::Runtime;
use send_methods::{bulk_sends, sends};
pub use sink::RecordSink;
pub use transaction::{OwnedTransaction, Transaction, TransactionalProducer};
pub use typed_topic::{Entry, Topic};

pub(crate) use self::core::Core;
use crate::util::blocking::block_on;
use crate::{Config, Error, ErrorKind, Failures, Mark, Record, Result, Stats};

/// Sends records to Kafka. Clones are cheap and share everything, so one producer serves a whole program.
///
/// It runs on threads of its own and needs no async runtime; its futures work on any. Every call that waits has a
/// `_blocking` twin.
///
/// ```no_run
/// use eilbote::{Config, Producer, Record};
///
/// # async fn run() -> eilbote::Result<()> {
/// let mut config = Config::new();
/// config.set("bootstrap.servers", "localhost:9092")?;
/// let producer = Producer::new(config)?;
///
/// let delivery = producer.send(Record::to("orders").key("o-17").value("tea")).await?; // waits for room only
/// let ack = delivery.await?; // waits for the broker
/// println!("partition {}, offset {:?}", ack.partition, ack.offset);
///
/// producer.close(std::time::Duration::from_secs(10)).await
/// # }
/// ```
///
/// # Dropping
/// Dropping the last clone delivers what is pending, blocking for up to 30 seconds by default, and logs what failed.
/// Async code calls [`close`](Self::close) first, which makes the drop instant.
///
/// # Forking
/// A producer's threads stay in the parent. In the child its calls fail at once, and a new producer works.
#[derive(Clone)]
pub struct Producer(Arc<Runtime>);

impl Producer {
    /// Checks `config` and starts the producer. It does not touch the network until the first send.
    pub fn new(config: Config) -> Result<Self> {
        let settings = config.settings()?;
        if settings.transactional.is_some() {
            let message = "transactional.id is set: use a TransactionalProducer, or remove the key";
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(Self(Arc::new(Runtime::start(settings, config.hooks)?)))
    }

    /// A producer without threads, whose sender the simulator drives.
    #[cfg(test)]
    pub(crate) fn around(core: Core, stopped: Arc<crate::util::latch::Latch<()>>) -> Self {
        Self(Arc::new(Runtime::around(core, stopped)))
    }

    #[inline]
    fn outlet(&self) -> &Appender {
        &self.0.appender
    }

    sends!('a, impl Borrow<Record<'a>>, |record| record.borrow());
    bulk_sends!();

    /// Sends all records that were accepted before this call at once, and waits for their results and callbacks.
    ///
    /// It fails if a record of any clone has failed and no delivery or callback has reported that. It keeps failing
    /// until [`take_failures`](Self::take_failures) collects the failure.
    ///
    /// # Cancelling
    /// The records are still sent, and their failures stay for the next flush.
    pub async fn flush(&self) -> Result<()> {
        let (accumulator, drained) = (self.0.unless_forked()?, self.0.drain().await);
        accumulator.results.failures.check().and(drained)
    }

    /// [`flush`](Self::flush) for code that is not async.
    pub fn flush_blocking(&self) -> Result<()> {
        block_on(self.flush())
    }

    /// Like [`flush`](Self::flush), but waits only for the records of `topic`, so a stuck topic holds up no other.
    ///
    /// Like every flush, it ends the lingering of all topics' batches, waits for callbacks that are already due, and
    /// fails while a failure of any topic is uncollected.
    pub async fn flush_topic(&self, topic: &str) -> Result<()> {
        let (accumulator, drained) = (self.0.unless_forked()?, self.0.drain_topic(topic).await);
        accumulator.results.failures.check().and(drained)
    }

    /// [`flush_topic`](Self::flush_topic) for code that is not async.
    pub fn flush_topic_blocking(&self, topic: &str) -> Result<()> {
        block_on(self.flush_topic(topic))
    }

    /// Takes back every accepted record that is certainly not written. Each fails with
    /// [`Purged`](ErrorKind::Purged), and is reported like any other failure. The producer stays usable,
    /// but in strict mode the partitions of those records halt until [`resume`](Self::resume).
    ///
    /// Records that are on their way to a broker, or that may have reached it, go on to their true result. That may
    /// come after the failure of later records.
    ///
    /// # Cancelling
    /// Some of the records may be taken back, and others not.
    pub async fn purge(&self) -> Result<()> {
        self.0.purge().await
    }

    /// [`purge`](Self::purge) for code that is not async.
    pub fn purge_blocking(&self) -> Result<()> {
        block_on(self.purge())
    }

    /// The present moment, for [`flush_since`](Self::flush_since).
    pub fn mark(&self) -> Mark {
        produce_trait::Outlet::mark(self.outlet())
    }

    /// Like [`flush`](Self::flush), but fails if and only if a record failed after `mark`, reported or not. Use it for
    /// checkpoints: mark, send, and commit your position only if this succeeds. Another producer's mark is an error.
    pub async fn flush_since(&self, mark: Mark) -> Result<()> {
        self.0.flush_since(mark).await
    }

    /// [`flush_since`](Self::flush_since) for code that is not async.
    pub fn flush_since_blocking(&self, mark: Mark) -> Result<()> {
        block_on(self.flush_since(mark))
    }

    /// Collects the failures that no delivery or callback has reported, so that they no longer fail a flush or close.
    pub fn take_failures(&self) -> Failures {
        self.0.unless_forked().map(|accumulator| accumulator.results.failures.take()).unwrap_or_default()
    }

    /// Closes every clone: refuses further records, delivers for up to `timeout`, and fails what is left.
    ///
    /// Callbacks get one more second to run. It reports failures as [`flush`](Self::flush) does, and may be
    /// called again.
    ///
    /// # Cancelling
    /// Once the future has been polled, the producer closes whether or not anybody waits.
    pub async fn close(&self, timeout: Duration) -> Result<()> {
        self.0.close(timeout).await
    }

    /// [`close`](Self::close) for code that is not async.
    pub fn close_blocking(&self, timeout: Duration) -> Result<()> {
        block_on(self.close(timeout))
    }

    /// How many partitions `topic` has. Like a first send, it waits up to `max.block.ms` for metadata and may cause
    /// the topic to be created. Cancelling it takes nothing back.
    pub async fn partition_count(&self, topic: &str) -> Result<usize> {
        self.outlet().await_partitions(topic).await
    }

    /// [`partition_count`](Self::partition_count) for code that is not async.
    pub fn partition_count_blocking(&self, topic: &str) -> Result<usize> {
        block_on(self.partition_count(topic))
    }

    /// In strict mode, lets all of `topic` take records again after a failure.
    pub fn resume(&self, topic: &str) {
        self.outlet().resume(topic, None);
    }

    /// In strict mode, lets one partition take records again. A record that is refused before it has a partition
    /// halts the whole topic, which only [`resume`](Self::resume) undoes.
    pub fn resume_partition(&self, topic: &str, partition: i32) {
        self.outlet().resume(topic, Some(partition));
    }

    /// What the producer has done so far.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("client_id", &self.0.accumulator().settings.client_id).finish_non_exhaustive()
    }
}
