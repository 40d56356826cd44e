//! The parts that a producer's handles and threads have in common.

use std::sync::{Arc, mpsc};
use std::task::Waker;

use crate::Stats;
use crate::accumulator::Accumulator;
use crate::config::{Hooks, Settings};
use crate::delivery::{CallbackJob, Results};
use crate::stats::Meter;
use crate::util::clock::Clock;
use crate::util::sync::Ordering;
use crate::util::timer::Timer;

#[derive(Clone)]
pub(crate) struct Core {
    pub accumulator: Arc<Accumulator>,
    pub hooks: Hooks,
    pub timer: Arc<Timer>,
    pub meter: Arc<Meter>,
}

impl Core {
    /// `sender` wakes the sender. Whoever holds the receiver runs the callbacks.
    pub fn new(
        settings: Arc<Settings>,
        hooks: Hooks,
        clock: Clock,
        seed: u64,
        sender: Waker,
    ) -> (Self, mpsc::Receiver<Option<CallbackJob>>) {
        let (results, jobs) = Results::new(&settings);
        let (timer, meter) = (Timer::new(clock.clone()), Arc::new(Meter::new(clock.now())));
        let accumulator = Accumulator::new(settings, results, !hooks.interceptors.is_empty(), clock, seed, sender);
        (Self { accumulator: Arc::new(accumulator), hooks, timer, meter }, jobs)
    }

    pub fn stats(&self) -> Stats {
        let Self { accumulator, meter, .. } = self;
        // Read before what was accepted, so that no record counts as settled without counting as accepted.
        let (written, failed) = (accumulator.results.succeeded(), accumulator.results.failures.total());
        let settled = written + failed.not_written + failed.possibly_written;
        Stats {
            uptime: accumulator.clock.now() - meter.started,
            written,
            filtered: meter.filtered.load(Ordering::Relaxed),
            not_written: failed.not_written,
            possibly_written: failed.possibly_written,
            pending: (accumulator.staging.outside_batches() + accumulator.metadata.appended()).saturating_sub(settled),
            retries: meter.retries.load(Ordering::Relaxed),
            memory_used: accumulator.pool.used(),
            memory_limit: accumulator.settings.buffer_memory,
            brokers: meter.brokers(),
        }
    }
}
