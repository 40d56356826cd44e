//! What a test has measured so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use hdrhistogram::Histogram;

const PERCENTILES: [(&str, f64); 5] = [("p50", 50.0), ("p95", 95.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

pub struct Meter {
    records: AtomicU64,
    bytes: AtomicU64,
    micros: Mutex<Histogram<u64>>,
    /// The first failure of a timed record. The flush reports only those of the others.
    pub failure: OnceLock<eilbote::Error>,
}

impl Meter {
    pub fn new() -> Self {
        let micros = Mutex::new(Histogram::new(3).expect("three digits are within the histogram's range"));
        Self { records: AtomicU64::new(0), bytes: AtomicU64::new(0), micros, failure: OnceLock::new() }
    }

    /// Counts records that the producer took, and the bytes of their keys and values.
    pub fn add_sent(&self, records: u64, bytes: u64) {
        self.records.fetch_add(records, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn sent(&self) -> (u64, u64) {
        (self.records.load(Relaxed), self.bytes.load(Relaxed))
    }

    pub fn add_latency(&self, latency: Duration) {
        *self.micros() += latency.as_micros() as u64;
    }

    pub fn samples(&self) -> u64 {
        self.micros().len()
    }

    /// Percentiles in milliseconds, by name; none before the first sample.
    pub fn latencies(&self) -> Vec<(&'static str, f64)> {
        let micros = self.micros();
        let at = |&(name, percentile)| (name, micros.value_at_percentile(percentile) as f64 / 1000.0);
        if micros.is_empty() { Vec::new() } else { PERCENTILES.iter().map(at).collect() }
    }

    fn micros(&self) -> MutexGuard<'_, Histogram<u64>> {
        self.micros.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
