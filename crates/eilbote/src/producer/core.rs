//! The parts that a producer's handles and threads have in common.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::task::Waker;

use crate::accumulator::Accumulator;
use crate::config::{Hooks, Settings};
use crate::delivery::{CallbackJob, Results};
use crate::stats::Meter;
use crate::util::clock::Clock;
use crate::util::sync::Ordering;
use crate::util::timer::Timer;
use crate::{ErrorKind, Stats, TopicStats};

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
        // Staged records are read first, so that one which joins a batch meanwhile is not missed.
        let staged = accumulator.staging.outside_batches();
        let topics = accumulator.results.counts.snapshot(|topic| {
            let queues = accumulator.metadata.queues(topic);
            move |partition| Some(queues.get(partition as usize)?.collect_accepted())
        });
        let failed = accumulator.results.failures.total();
        let by_kind = |counts: fn(&TopicStats) -> &BTreeMap<ErrorKind, u64>| {
            let mut sums = BTreeMap::new();
            topics.values().flat_map(counts).for_each(|(kind, count)| *sums.entry(*kind).or_default() += count);
            sums
        };
        let refused_by_kind: BTreeMap<_, u64> = by_kind(|topic| &topic.refused_by_kind);
        Stats {
            uptime: accumulator.clock.now() - meter.started,
            written: topics.values().map(|topic| topic.written).sum(),
            filtered: meter.filtered.load(Ordering::Relaxed),
            not_written: failed.not_written,
            possibly_written: failed.possibly_written,
            pending: staged + topics.values().map(|topic| topic.pending).sum::<u64>(),
            refused: refused_by_kind.values().sum(),
            refused_by_kind,
            failed_by_kind: by_kind(|topic| &topic.failed_by_kind),
            retries: meter.retries.load(Ordering::Relaxed),
            memory_used: accumulator.pool.used(),
            memory_limit: accumulator.settings.buffer_memory,
            topics,
            brokers: meter.brokers(),
        }
    }
}
