//! All that callers share with each other and with the sender.
//!
//! Locks nest in one order only: a slot's, then the pool's, the flushes' or an outcome's. No waker and no user code
//! runs under any of them.

mod batch;
mod body;
mod budget;
mod directory;
#[cfg(not(loom))]
mod lock;
mod mailbox;
mod pool;
mod prefetch;
mod shelf;
mod slot;

use std::sync::{Arc, OnceLock, mpsc};
use std::task::Waker;
use std::time::{Duration, Instant};

pub(crate) use batch::{Batch, OVERHEAD as BATCH_OVERHEAD, OpenBatch};
pub(crate) use body::Body;
pub(crate) use budget::Account;
pub(crate) use directory::{Directory, Lookup, Snapshot};
pub(crate) use mailbox::{Mailbox, Notice, Rest};
pub(crate) use pool::{Need, Pool};
pub(crate) use slot::{Arrival, Head, Slot, SlotId};

use crate::clock::Clock;
use crate::config::Settings;
use crate::hooks::Hooks;
use crate::outcome::{Generation, Report, Results};
use crate::stats::Meter;
use crate::sync::{AtomicU64, Ordering, Padded};

/// A batch of this length stops lingering, though it keeps growing until the sender takes it.
pub(crate) const RIPE_BYTES: usize = 512 << 10;

pub(crate) struct Shared {
    pub settings: Arc<Settings>,
    pub hooks: Hooks,
    pub clock: Clock,
    /// Seeds every random choice, so that the simulator can replay a run.
    seed: AtomicU64,
    pub pool: Arc<Pool>,
    pub directory: Directory,
    /// The cluster that the sender has pinned.
    pub cluster_id: OnceLock<String>,
    pub mailbox: Mailbox,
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
        let shared = Self {
            pool: Pool::new(settings.buffer_memory),
            directory: Directory::default(),
            cluster_id: OnceLock::new(),
            mailbox: Mailbox::new(clock.clone(), sender),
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
        self.mailbox.post(Notice::Look);
        generation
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
