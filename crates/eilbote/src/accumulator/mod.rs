//! All that callers share with each other and with the sender.
//!
//! Locks nest in one order only: the directory's or the staging area's, then a slot's, then the pool's, the flushes'
//! or an outcome's. No waker and no user code runs under any of them.

mod batch;
mod body;
mod budget;
mod cursors;
mod directory;
mod halt;
mod line;
#[cfg(not(loom))]
mod lock;
mod mailbox;
mod pool;
mod prefetch;
mod record_limit;
mod shares;
mod shelf;
mod slot;
mod staging;

use std::sync::{Arc, OnceLock, mpsc};
use std::task::Waker;
use std::time::{Duration, Instant};

pub(crate) use batch::{Batch, Cut, OVERHEAD as BATCH_OVERHEAD, OpenBatch};
pub(crate) use body::Body;
pub(crate) use cursors::{Cursor, Cursors, Local};
pub(crate) use directory::{Destination, Directory, Place, Snapshot};
pub(crate) use halt::{HaltedTopics, LATEST};
pub(crate) use line::{Kind, Route, Turn, no_such_partition};
pub(crate) use mailbox::{Mailbox, Notice, Rest};
pub(crate) use pool::{Pool, Reserve};
pub(crate) use record_limit::{PermitWait, Permits};
pub(crate) use shares::{Account, Allowance, Group, Priority, Shortage};
pub(crate) use slot::{Appended, Arrival, Head, Slot, SlotId, Standing, Supplies};
pub(crate) use staging::{NoRoom, Staged, Staging};

use crate::Error;
use crate::clock::Clock;
use crate::config::Settings;
use crate::fork::Process;
use crate::hooks::Hooks;
use crate::outcome::{Generation, Report, Results};
use crate::stats::Meter;
use crate::sync::{AtomicU64, Ordering, Padded};
use crate::timer::Timer;

/// A batch of this length stops lingering, though it keeps growing until the sender takes it.
pub(crate) const RIPE_BYTES: usize = 512 << 10;

pub(crate) struct Shared {
    pub settings: Arc<Settings>,
    pub hooks: Hooks,
    pub clock: Clock,
    /// Seeds every random choice, so that the simulator can replay a run.
    seed: AtomicU64,
    pub pool: Arc<Pool>,
    pub directory: Arc<Directory>,
    pub cursors: Cursors,
    pub halted: HaltedTopics,
    pub staging: Arc<Staging>,
    pub timer: Arc<Timer>,
    pub process: Process,
    /// The cluster that the sender has pinned.
    pub cluster_id: OnceLock<String>,
    pub mailbox: Arc<Mailbox>,
    pub results: Arc<Results>,
    pub meter: Padded<Meter>,
}

impl Shared {
    /// `sender` wakes the sender. Whoever holds the receiver runs the callbacks.
    pub fn new(
        settings: Arc<Settings>,
        hooks: Hooks,
        clock: Clock,
        seed: u64,
        sender: Waker,
    ) -> (Arc<Self>, mpsc::Receiver<Option<Report>>) {
        let (results, reports) = Results::new(&settings);
        let mailbox = Arc::new(Mailbox::new(clock.now(), sender));
        let pool = Pool::new(settings.buffer_memory, settings.buffer_records, Arc::downgrade(&mailbox));
        let shared = Self {
            directory: Directory::new(settings.clone(), mailbox.clone(), !seed),
            cursors: Cursors::default(),
            halted: HaltedTopics::default(),
            staging: Staging::new(settings.staging_memory, pool.clone()),
            timer: Timer::new(clock.clone()),
            process: Process::current(),
            pool,
            cluster_id: OnceLock::new(),
            mailbox,
            meter: Padded(Meter::new(clock.now())),
            results,
            settings,
            hooks,
            clock,
            seed: AtomicU64::new(seed),
        };
        (Arc::new(shared), reports)
    }

    pub fn next_seed(&self) -> u64 {
        self.seed.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed)
    }

    /// Begins a flush: all that has been accepted leaves as soon as it can.
    pub fn end_lingering(&self) -> Generation {
        let generation = self.results.flushes.begin();
        self.mailbox.post(Notice::Flush(generation));
        generation
    }

    /// Accepts no more records, and fails the sends that wait. Of several reasons the first stands.
    pub fn close(&self, reason: Error) {
        self.results.flushes.close(reason);
        self.directory.wake_all();
    }

    /// When a batch wants to leave.
    pub fn due(&self, head: Head) -> Instant {
        if head.ripe { head.created } else { head.created + self.linger() }
    }

    /// The system rounds a sleep up to whole milliseconds, so we aim that much short of `linger.ms`.
    pub fn linger(&self) -> Duration {
        let linger = self.settings.linger;
        linger - Duration::from_millis(1).min(linger / 2)
    }
}
