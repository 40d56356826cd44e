//! A test's progress and its result.

use std::time::{Duration, Instant};

use eilbote::Stats;
use indicatif::{HumanCount, ProgressBar};
use serde_json::{Map, json};

use super::meter::Meter;
use crate::console;
use crate::failure::Result;

/// A bar on a terminal, and a line a second elsewhere.
pub struct Progress {
    bar: ProgressBar,
    last_shown: Instant,
    last_sent: (u64, u64),
}

impl Progress {
    pub const INTERVAL: Duration = Duration::from_secs(1);

    pub fn new(records: u64) -> Self {
        let bar = console::progress_bar(Some(records), "{bar:20} {percent}%  {wide_msg}");
        Self { bar, last_shown: Instant::now(), last_sent: (0, 0) }
    }

    pub fn show(&mut self, meter: &Meter) {
        let (records, bytes) = meter.sent();
        let rates = rates(records - self.last_sent.0, bytes - self.last_sent.1, self.last_shown.elapsed());
        (self.last_shown, self.last_sent) = (Instant::now(), (records, bytes));
        let message = format!("{rates}; {}", latencies(meter));
        if self.bar.is_hidden() {
            console::note(format_args!("{} sent; {message}", HumanCount(records)));
        }
        self.bar.set_position(records);
        self.bar.set_message(message);
    }
}

/// The rates count only records that were delivered.
pub fn print(meter: &Meter, stats: &Stats, elapsed: Duration, as_json: bool) -> Result<()> {
    let (sent, sent_bytes) = meter.sent();
    let (delivered, failed, unknown) = (stats.written, stats.not_written, stats.possibly_written);
    let bytes = (u128::from(sent_bytes) * u128::from(delivered) / u128::from(sent.max(1))) as u64;
    let seconds = elapsed.as_secs_f64();
    if !as_json {
        let counts = format!("{delivered} delivered, {failed} failed, {unknown} unknown in {seconds:.3} s");
        let (rates, latencies, samples) = (rates(delivered, bytes, elapsed), latencies(meter), meter.samples());
        return console::output(format!("{counts}\n{rates}\n{latencies} ({samples} records timed)\n"));
    }
    let latency: Map<_, _> = meter.latencies().into_iter().map(|(name, ms)| (name.into(), ms.into())).collect();
    let result = json!({
        "delivered": delivered, "failed": failed, "unknown": unknown, "retries": stats.retries,
        "bytes": bytes, "seconds": seconds,
        "records_per_second": delivered as f64 / seconds, "bytes_per_second": bytes as f64 / seconds,
        "latency_ms": latency, "latency_samples": meter.samples(),
    });
    console::output(format!("{result}\n"))
}

fn rates(records: u64, bytes: u64, elapsed: Duration) -> String {
    let per_second = |count: u64| count as f64 / elapsed.as_secs_f64();
    format!("{} records/s, {:.2} MB/s", HumanCount(per_second(records) as u64), per_second(bytes) / 1e6)
}

fn latencies(meter: &Meter) -> String {
    let parts: Vec<_> = meter.latencies().iter().map(|(name, ms)| format!("{name} {ms:.2}")).collect();
    if parts.is_empty() { "no acknowledgement yet".into() } else { format!("latency in ms: {}", parts.join(", ")) }
}
