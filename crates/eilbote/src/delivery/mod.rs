//! What becomes of records, and the ways in which callers learn of it: deliveries, callbacks, flushes and the log.

mod block_on_timeout;
mod bulk;
mod callbacks;
mod counts;
mod failed_records;
mod failures;
mod flushes;
mod handle;
mod listener;
mod promise;

use std::sync::{Arc, mpsc};

pub use block_on_timeout::block_on_timeout;
pub use bulk::BulkDelivery;
pub(crate) use callbacks::{CallbackJob, Callbacks};
pub(crate) use counts::{Accepted, Counts};
pub use failures::{Failure, Failures, Mark};
pub(crate) use flushes::Generation;
pub use handle::Delivery;
pub(crate) use listener::Issuer;
pub(crate) use promise::{Failed, Outcome, Promise, Promises, Written};

use crate::config::Settings;
use crate::util::sync::{AtomicU64, Ordering, Padded};
use crate::{Interceptor, Result};

/// Where all of a producer's outcomes meet.
pub(crate) struct Results {
    pub flushes: flushes::Flushes,
    pub failures: failures::Ledger,
    pub counts: Padded<counts::Counts>,
    saved: failed_records::SavedMemory,
    /// While a record's callback runs, how many records the callback thread has begun. Otherwise 0.
    reporting: Padded<AtomicU64>,
    /// The way to the callback thread; `None` ends it.
    jobs: mpsc::Sender<Option<CallbackJob>>,
    jobs_queued: AtomicU64,
    jobs_done: AtomicU64,
}

impl Results {
    pub fn new(settings: &Settings) -> (Arc<Self>, mpsc::Receiver<Option<CallbackJob>>) {
        let (jobs, receiver) = mpsc::channel();
        let failures = failures::Ledger::new(settings);
        let (flushes, counts, reporting, jobs_queued, jobs_done) = Default::default();
        let saved = failed_records::SavedMemory::new(settings.buffer_memory);
        (Arc::new(Self { flushes, failures, counts, saved, reporting, jobs, jobs_queued, jobs_done }), receiver)
    }

    /// Runs a batch's callbacks. The callback thread keeps the `count` of the records that it has reported.
    pub fn run_callbacks(&self, job: CallbackJob, interceptors: &[Arc<dyn Interceptor>], count: &mut u64) {
        job.run(interceptors, || {
            *count += 1;
            self.reporting.store(*count, Ordering::Relaxed);
        });
        self.reporting.store(0, Ordering::Relaxed);
        self.jobs_done.fetch_add(1, Ordering::Release);
    }

    fn queue_callbacks(&self, job: CallbackJob) {
        self.jobs_queued.fetch_add(1, Ordering::Relaxed);
        let _ = self.jobs.send(Some(job));
    }

    /// A test of whether the callbacks that are queued by now have run.
    pub fn callbacks_caught_up(&self) -> impl Fn() -> bool {
        let queued = self.jobs_queued.load(Ordering::Relaxed);
        move || self.jobs_done.load(Ordering::Acquire) >= queued
    }

    /// If a callback is running, a number that changes soon unless the callback is stuck.
    pub fn pulse(&self) -> Option<u64> {
        Some(self.reporting.load(Ordering::Relaxed)).filter(|count| *count > 0)
    }

    /// Lets a new batch in, unless the producer is closed.
    pub fn admit(self: &Arc<Self>) -> Result<FlushGuard> {
        Ok(FlushGuard { generation: self.flushes.enter()?, results: self.clone() })
    }

    /// Lets a record in that fails at once, even if the producer is closed.
    pub fn admit_failure(self: &Arc<Self>) -> FlushGuard {
        FlushGuard { generation: self.flushes.enter_even_if_closed(), results: self.clone() }
    }

    /// Records that were written, or sent with `acks=0`.
    #[cfg(all(test, loom))]
    pub fn succeeded(&self) -> u64 {
        self.counts.snapshot(|_| |_| None).values().map(|topic| topic.written).sum()
    }

    /// Ends the callback thread once it has run what is queued.
    pub fn end_callbacks(&self) {
        let _ = self.jobs.send(None);
    }
}

/// Holds back flushes until a batch is settled and its callbacks have run.
pub(crate) struct FlushGuard {
    results: Arc<Results>,
    generation: Generation,
}

impl FlushGuard {
    pub fn generation(&self) -> Generation {
        self.generation
    }
}

/// A clone holds back the same flushes, and can be had after the producer has closed.
impl Clone for FlushGuard {
    fn clone(&self) -> Self {
        self.results.flushes.enter_again(self.generation);
        Self { results: self.results.clone(), generation: self.generation }
    }
}

impl Drop for FlushGuard {
    fn drop(&mut self) {
        self.results.flushes.leave(self.generation);
    }
}
