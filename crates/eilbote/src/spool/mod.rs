//! A producer whose records wait on disk, and so outlast any outage and the death of the process. See [`Spool`].
//!
//! Sends append records to a buffer. The writer thread appends that buffer to a log and syncs it, for many records at
//! once. The drainer thread reads the log one read-ahead at a time, forwards the records to an ordinary
//! [`Producer`](crate::Producer) in strict mode, and deletes what Kafka has acknowledged.

mod append;
mod attempt;
mod buffer;
mod core;
mod dead_letters;
mod drainer;
mod entry;
mod forwarder;
mod missing_topics;
mod options;
mod read_ahead;
mod receipt;
mod reserve;
mod state;
mod status;
mod store;
mod wait_line;
mod writer;

use std::borrow::Borrow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use eilbote_log::storage::{Disk, Storage};
pub use entry::CAPTURED_HEADER;
pub use options::Options;
pub use receipt::Receipt;
pub use status::{Stats, Status};

use self::core::SpoolCore;
use self::store::Store;
use crate::accumulator::{Unwatched, WithDelivery};
use crate::producer::spool_seam::{Handle, Put};
use crate::util::blocking::block_on;
use crate::util::monitor;
use crate::{Config, ErrorKind, Failures, Mark, Produce, Record, Result, Serializer, Topic};

/// Sends records to Kafka by way of a folder on disk. Clones are cheap and share everything.
///
/// A send succeeds whether or not a broker can be reached. Its record is then first *safe on disk* and later *in
/// Kafka*, and either can be awaited. What is left at the end is sent when the folder is opened again. Records keep
/// their order per key and partition, and never expire. After a crash, those that were in flight may be sent twice.
///
/// ```no_run
/// use eilbote::{Config, Record, Spool};
///
/// # async fn run() -> eilbote::Result<()> {
/// let mut config = Config::new();
/// config.set("bootstrap.servers", "localhost:9092")?;
/// let spool = Spool::open("/var/spool/readings", config)?;
///
/// let receipt = spool.send(Record::to("readings").key("pump-3").value("17.5")).await?;
/// receipt.on_disk().await?; // from here on it survives a power cut
///
/// let stats = spool.close(std::time::Duration::from_secs(10)).await?;
/// println!("{} records wait for the next start", stats.backlog);
/// # Ok(()) }
/// ```
///
/// # Dropping
/// Dropping the last clone blocks for a [`close`](Self::close) with a timeout of zero: all is synced, and what Kafka
/// does not have yet stays for the next start.
#[derive(Clone)]
pub struct Spool(Arc<Owner>);

struct Owner(Arc<SpoolCore>);

impl Spool {
    /// Opens or creates the spool in `dir`, for this process alone, and starts sending what it holds. It reads little
    /// of the backlog and does not wait for the network.
    pub fn open(dir: impl AsRef<Path>, config: Config) -> Result<Self> {
        Self::open_with(dir, config, Options::default())
    }

    /// [`open`](Self::open) with other than the default [`Options`].
    pub fn open_with(dir: impl AsRef<Path>, config: Config, options: Options) -> Result<Self> {
        Self::open_on(Disk::Synced, dir, config, options)
    }

    /// [`open_with`](Self::open_with) on another file layer, such as `eilbote_log`'s `MemoryDisk`, with which a test
    /// can fill the disk or cut the power.
    pub fn open_on(
        disk: impl Storage + Clone,
        dir: impl AsRef<Path>,
        config: Config,
        options: Options,
    ) -> Result<Self> {
        let settings = options.check(&config)?;
        let store = Store::open(disk, dir.as_ref(), options.max_bytes)?;
        let core = Arc::new(SpoolCore::new(settings, config.hooks, options, &store)?);
        core.timer.start()?;
        writer::start(&core, store).inspect_err(|_| core.timer.stop())?;
        Ok(Self(Arc::new(Owner(core))))
    }

    /// What the spool in `dir` holds. This changes nothing, and also works while another process has it open.
    pub fn inspect(dir: impl AsRef<Path>) -> Result<Status> {
        Status::of(&Store::inspect(dir.as_ref())?)
    }

    #[inline]
    fn core(&self) -> &Arc<SpoolCore> {
        &self.0.0
    }

    /// Accepts a record and returns its [`Receipt`], without waiting for the disk or the broker.
    ///
    /// It waits only for room, below [`Options::max_bytes`] and in the write buffer, within `max.block.ms`. Sends keep
    /// the order in which they were first polled, also while they wait. An error means that the record was not
    /// accepted.
    ///
    /// # Cancelling
    /// If the future is dropped before it completes, the record is not sent.
    pub async fn send<'a>(&self, record: impl Borrow<Record<'a>>) -> Result<Receipt> {
        self.put(record.borrow(), WithDelivery).await
    }

    /// [`send`](Self::send) for code that is not async.
    pub fn send_blocking<'a>(&self, record: impl Borrow<Record<'a>>) -> Result<Receipt> {
        self.put_blocking(record.borrow(), WithDelivery)
    }

    /// [`send`](Self::send) without ever waiting: it fails with [`SpoolFull`](crate::ErrorKind::SpoolFull) or
    /// [`BufferFull`](crate::ErrorKind::BufferFull) instead.
    pub fn try_send<'a>(&self, record: impl Borrow<Record<'a>>) -> Result<Receipt> {
        self.try_put(record.borrow(), WithDelivery)
    }

    /// [`send`](Self::send) without a receipt. Use [`sync`](Self::sync) and [`flush`](Self::flush) to hear back.
    pub async fn enqueue<'a>(&self, record: impl Borrow<Record<'a>>) -> Result<()> {
        self.put(record.borrow(), Unwatched).await
    }

    /// [`enqueue`](Self::enqueue) for code that is not async.
    pub fn enqueue_blocking<'a>(&self, record: impl Borrow<Record<'a>>) -> Result<()> {
        self.put_blocking(record.borrow(), Unwatched)
    }

    /// [`enqueue`](Self::enqueue) without ever waiting, like [`try_send`](Self::try_send).
    pub fn try_enqueue<'a>(&self, record: impl Borrow<Record<'a>>) -> Result<()> {
        self.try_put(record.borrow(), Unwatched)
    }

    /// A handle to the topic `name` that serializes keys and values, and sends them through this spool.
    pub fn topic<K: ?Sized, V: ?Sized>(
        &self,
        name: impl Into<String>,
        keys: impl Serializer<K>,
        values: impl Serializer<V>,
    ) -> Topic<K, V, Self> {
        Topic::new(self.clone(), name, keys, values)
    }

    /// Waits until all that was accepted before this call is safe on disk. Callers that wait together share one sync.
    ///
    /// It fails if the disk fails, or stays full for `max.block.ms`. Cancelling it takes nothing back.
    pub async fn sync(&self) -> Result<()> {
        let end = self.core().lock_unless_forked()?.accepted;
        self.core().synced_before(end).await
    }

    /// [`sync`](Self::sync) for code that is not async.
    pub fn sync_blocking(&self) -> Result<()> {
        block_on(self.sync())
    }

    /// Waits until all that was accepted before this call, in this run or an earlier one, is in Kafka.
    ///
    /// It waits through an outage of any length; [`close`](Self::close) has a timeout. It fails if the spool pauses, as
    /// for a refused login or ACL, and the records then stay. It also fails while there are dead letters that
    /// [`take_failures`](Self::take_failures) has not collected. Cancelling it takes nothing back.
    pub async fn flush(&self) -> Result<()> {
        self.core().flush().await
    }

    /// [`flush`](Self::flush) for code that is not async.
    pub fn flush_blocking(&self) -> Result<()> {
        block_on(self.flush())
    }

    /// Collects the records that became dead letters or were found damaged, so that they no longer fail a flush.
    pub fn take_failures(&self) -> Failures {
        self.core().lock_unless_forked().map(|mut state| std::mem::take(&mut state.failures)).unwrap_or_default()
    }

    /// Closes every clone: refuses further records, syncs, delivers for up to `timeout`, and unlocks the folder.
    ///
    /// It stops early if the spool pauses. Requests that are in flight at the end get two more seconds, so that their
    /// records are not sent again. A [backlog](Stats::backlog) is no error; this fails only if records did not reach
    /// the disk. It may be called again, also with a shorter timeout.
    ///
    /// # Cancelling
    /// Once the future has been polled, the spool closes whether or not anybody waits.
    pub async fn close(&self, timeout: Duration) -> Result<Stats> {
        self.core().close(timeout).await.map(|()| self.stats())
    }

    /// [`close`](Self::close) for code that is not async.
    pub fn close_blocking(&self, timeout: Duration) -> Result<Stats> {
        block_on(self.close(timeout))
    }

    /// What the spool has done since it was opened, and what it holds.
    pub fn stats(&self) -> Stats {
        self.core().lock_unless_forked().map_or_else(|_| Stats::of(&Default::default()), |state| Stats::of(&state))
    }
}

impl Produce for Spool {
    type Delivery = Receipt;
}

impl Handle<Receipt> for Spool {
    #[inline]
    fn outlet(&self) -> &Self {
        self
    }

    /// Waiting for Kafka would stop the sink's source during an outage, which is what a spool is there to avoid.
    fn flush_sink(&self, _: Mark) -> impl Future<Output = Result<()>> + Send {
        self.sync()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Ok(was_open) = self.0.lock_unless_forked().map(|state| state.closed.is_none()) else {
            // Dropping what the parent's threads share would take their locks.
            return std::mem::forget(self.0.clone());
        };
        if let Err(error) = block_on(self.0.close(Duration::ZERO))
            && was_open
            && error.kind() != ErrorKind::WouldDeadlock
        {
            monitor::log_last_words(Some(&self.0.monitor), format!("the spool was dropped: {error}"));
        }
        self.0.timer.stop();
    }
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spool").field("dir", &self.core().dir).finish_non_exhaustive()
    }
}
