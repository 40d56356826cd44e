//! Hands [`Stats`] to the `metrics` facade.

use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::{Label, counter, gauge};

use crate::producer::Core;
use crate::stats::Stats;
use crate::util::monitor;
use crate::util::sync::Mutex;

const INTERVAL: Duration = Duration::from_secs(1);

/// Publishes a second after anything has happened, and when dropped. An idle producer publishes nothing.
pub(crate) struct Publisher {
    figures: Arc<Mutex<Figures>>,
    due: Option<Instant>,
}

struct Figures {
    core: Core,
    /// Counters go out as increments, so that producers with one `client.id` add up.
    published: Stats,
}

impl Publisher {
    pub fn new(core: Core) -> Self {
        Self { figures: Arc::new(Mutex::new(Figures { core, published: Stats::default() })), due: None }
    }

    /// Call after each of the sender's turns. Returns when it wants the next.
    pub fn tick(&mut self, now: Instant) -> Option<Instant> {
        if *self.due.get_or_insert(now + INTERVAL) <= now {
            self.due = None;
            self.publish();
        }
        self.due
    }

    /// The recorder is the user's code, so it runs on the monitor.
    fn publish(&self) {
        let figures = self.figures.clone();
        monitor::log(move || figures.lock().publish());
    }
}

impl Figures {
    fn publish(&mut self) {
        let before = std::mem::replace(&mut self.published, self.core.stats());
        let stats = &self.published;
        let client = Label::new("client_id", self.core.accumulator.settings.client_id.clone());
        let with = |name: &'static str, value: String| vec![client.clone(), Label::new(name, value)];
        for (fate, count) in [
            ("written", stats.written - before.written),
            ("filtered", stats.filtered - before.filtered),
            ("not_written", stats.not_written - before.not_written),
            ("possibly_written", stats.possibly_written - before.possibly_written),
        ] {
            counter!("eilbote_records_total", with("fate", fate.into())).increment(count);
        }
        counter!("eilbote_retries_total", vec![client.clone()]).increment(stats.retries - before.retries);
        gauge!("eilbote_records_pending", vec![client.clone()]).set(stats.pending as f64);
        gauge!("eilbote_memory_used_bytes", vec![client.clone()]).set(stats.memory_used as f64);
        for broker in &stats.brokers {
            let growth = |count| broker.growth_since(&before, count);
            let labels = || with("broker", broker.id.to_string());
            counter!("eilbote_broker_requests_total", labels()).increment(growth(|it| it.requests));
            counter!("eilbote_broker_sent_bytes_total", labels()).increment(growth(|it| it.bytes));
            gauge!("eilbote_broker_available", labels()).set(u8::from(broker.available));
            gauge!("eilbote_broker_requests_in_flight", labels()).set(broker.in_flight as f64);
            gauge!("eilbote_broker_latency_p50_seconds", labels()).set(broker.latency.p50);
            gauge!("eilbote_broker_latency_p99_seconds", labels()).set(broker.latency.p99);
        }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.publish();
    }
}
