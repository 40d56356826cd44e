//! Where the sender keeps its counts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::{BrokerStats, Latency};
use crate::util::sync::{AtomicU64, Mutex};

/// Latencies are kept for the current period and the one before.
const PERIOD: Duration = Duration::from_secs(30);

pub(crate) struct Meter {
    pub started: Instant,
    pub filtered: AtomicU64,
    pub retries: AtomicU64,
    /// By the sender's index for each broker.
    brokers: Mutex<BTreeMap<usize, (BrokerStats, Option<Samples>)>>,
}

/// Microseconds.
struct Samples {
    since: Instant,
    current: Histogram<u32>,
    previous: Histogram<u32>,
}

impl Samples {
    fn new(since: Instant) -> Self {
        let empty = Histogram::new(2).expect("two digits are a valid precision");
        Self { since, current: empty.clone(), previous: empty }
    }

    fn record(&mut self, now: Instant, latency: Duration) {
        if now >= self.since + PERIOD {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
            self.since = now;
        }
        let _ = self.current.record(latency.as_micros() as u64);
    }

    fn latency(&self) -> Latency {
        let both = self.current.clone() + &self.previous;
        let at = |quantile| Duration::from_micros(both.value_at_quantile(quantile));
        Latency { p50: at(0.5), p99: at(0.99), max: at(1.0) }
    }
}

impl Meter {
    pub fn new(started: Instant) -> Self {
        Self { started, filtered: AtomicU64::new(0), retries: AtomicU64::new(0), brokers: Mutex::default() }
    }

    /// Changes the statistics of the broker at `index`, which may be a new one.
    pub fn update(&self, index: usize, change: impl FnOnce(&mut BrokerStats)) {
        change(&mut self.brokers.lock().entry(index).or_default().0);
    }

    pub fn forget(&self, index: usize) {
        self.brokers.lock().remove(&index);
    }

    pub fn record_reply(&self, index: usize, now: Instant, latency: Duration, throttle_ms: i32) {
        let mut brokers = self.brokers.lock();
        let (stats, samples) = brokers.entry(index).or_default();
        stats.throttled += Duration::from_millis(throttle_ms.max(0) as u64);
        samples.get_or_insert_with(|| Samples::new(now)).record(now, latency);
    }

    pub fn brokers(&self) -> Vec<BrokerStats> {
        let snapshot = |(stats, samples): &(BrokerStats, Option<Samples>)| BrokerStats {
            latency: samples.as_ref().map(Samples::latency).unwrap_or_default(),
            ..stats.clone()
        };
        self.brokers.lock().values().map(snapshot).collect()
    }
}
