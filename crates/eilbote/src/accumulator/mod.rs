//! Where a record is from its send until the sender takes it: in a batch in its [partition's queue](partition_queue),
//! or [staged](staging) while its topic is unknown. Sends that have to wait stand in a [line](wait_line).
//!
//! Locks nest in one order only: the metadata cache's or the staging area's, then a partition queue's, then the
//! pool's, the flushes' or an outcome's. No waker and no user code runs under any of them.

mod batch;
mod cursors;
mod halt;
#[cfg(not(loom))]
mod lock;
mod mailbox;
mod metadata_cache;
mod notices;
mod partition_queue;
mod reachability;
mod staging;
mod sticky;
mod wait_line;
mod watch;

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

pub(crate) use batch::{Batch, Cut, OVERHEAD as BATCH_OVERHEAD, OpenBatch};
pub(crate) use cursors::{Cursor, Cursors, Local};
pub(crate) use halt::{HaltedTopics, LATEST};
pub(crate) use mailbox::{Mailbox, Rest};
pub(crate) use metadata_cache::{Destination, MetadataCache, Place, Snapshot};
pub(crate) use notices::{Command, Compressed, Notice, Order};
pub(crate) use partition_queue::{
    Appended, Arrival, Availability, Head, PartitionId, PartitionQueue, Standing, Supplies,
};
pub(crate) use reachability::{HEARTBEAT, Reachability};
pub(crate) use staging::{NoRoom, Room, Staged, Staging};
pub(crate) use sticky::StickyPartitioner;
pub(crate) use wait_line::{Kind, Route, Ticket, no_such_partition};
pub(crate) use watch::{Attach, Callback, Deferred, Unwatched, Watch, WithDelivery};

use crate::Error;
use crate::config::Settings;
use crate::delivery::{Generation, Results};
use crate::memory::Pool;
use crate::util::clock::Clock;
use crate::util::fork::Process;
use crate::util::seeds::Seeds;

/// A batch of this length stops lingering, though it keeps growing until the sender takes it.
pub(crate) const FULL_BYTES: usize = 512 << 10;

/// What callers append to, and the sender takes from.
pub(crate) struct Accumulator {
    pub settings: Arc<Settings>,
    pub clock: Clock,
    pub seeds: Seeds,
    pub process: Process,
    /// Whether interceptors want to hear of every record's outcome.
    is_intercepted: bool,
    pub pool: Arc<Pool>,
    pub metadata: Arc<MetadataCache>,
    pub cursors: Cursors,
    pub halted: HaltedTopics,
    pub staging: Arc<Staging>,
    pub mailbox: Arc<Mailbox>,
    pub results: Arc<Results>,
}

impl Accumulator {
    /// `sender` wakes the sender.
    pub fn new(
        settings: Arc<Settings>,
        results: Arc<Results>,
        is_intercepted: bool,
        clock: Clock,
        seed: u64,
        sender: Waker,
    ) -> Self {
        let mailbox = Arc::new(Mailbox::new(clock.now(), sender));
        // A notice in the mailbox may hold memory of the pool, so a strong reference back would keep both alive.
        let weak = Arc::downgrade(&mailbox);
        let wake_sender = move || _ = weak.upgrade().inspect(|mailbox| mailbox.post(Notice::Look));
        let pool = Pool::new(settings.buffer_memory, settings.buffer_records, wake_sender);
        Self {
            metadata: MetadataCache::new(settings.clone(), mailbox.clone(), !seed),
            cursors: Cursors::default(),
            halted: HaltedTopics::default(),
            staging: Staging::new(settings.staging_memory, pool.clone()),
            process: Process::current(),
            seeds: Seeds::new(seed),
            is_intercepted,
            pool,
            mailbox,
            results,
            settings,
            clock,
        }
    }

    /// Whether the producer is open, in this process, and has halted no topic.
    #[inline(always)]
    pub fn takes_all_records(&self) -> bool {
        self.process.is_current() && !self.results.flushes.is_closed() && self.halted.is_empty()
    }

    /// Begins a flush: all that has been accepted leaves as soon as it can.
    pub fn end_lingering(&self) -> Generation {
        let generation = self.results.flushes.begin();
        self.mailbox.post(Notice::Flush(generation));
        generation
    }

    /// For another thread than the sender's that has dropped a flush guard. A close or a commit may wait for just that.
    pub fn wake_sender_if_idle(&self) {
        if self.results.flushes.is_idle() {
            self.mailbox.post(Notice::Look);
        }
    }

    /// Accepts no more records, and fails the sends that wait. Of several reasons the first stands.
    pub fn close(&self, reason: Error) {
        self.results.flushes.close(reason);
        self.metadata.wake_all();
    }
}

impl Head {
    /// When the batch wants to leave, unless a flush is waiting for it.
    pub fn due(self, settings: &Settings) -> Instant {
        if self.is_full { self.created } else { self.created + settings.linger }
    }
}
