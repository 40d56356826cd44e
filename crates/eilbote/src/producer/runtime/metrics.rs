//! Hands [`Stats`] to the `metrics` facade.

use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::{Label, counter, gauge};

use crate::ErrorKind;
use crate::producer::Core;
use crate::stats::{Stats, TopicStats};
use crate::util::monitor;
use crate::util::sync::Mutex;

const INTERVAL: Duration = Duration::from_secs(1);

/// Publishes a second after anything has happened, and when dropped. An idle producer publishes nothing.
pub(crate) struct Publisher {
    snapshots: Arc<Mutex<Snapshots>>,
    due: Option<Instant>,
}

struct Snapshots {
    core: Core,
    /// Counters go out as increments, so that producers with one `client.id` add up.
    published: Stats,
}

impl Publisher {
    pub fn new(core: Core) -> Self {
        Self { snapshots: Arc::new(Mutex::new(Snapshots { core, published: Stats::default() })), due: None }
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
        let snapshots = self.snapshots.clone();
        monitor::log(move || snapshots.lock().publish());
    }
}

impl Snapshots {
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
        // A topic that was never published has all its counts at zero.
        let unseen = TopicStats::default();
        for (name, topic) in &stats.topics {
            let before = before.topics.get(name).unwrap_or(&unseen);
            if topic != before {
                publish_topic(with("topic", name.clone()), topic, before);
            }
        }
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

fn publish_topic(labels: Vec<Label>, topic: &TopicStats, before: &TopicStats) {
    counter!("eilbote_topic_records_written_total", labels.clone()).increment(topic.written - before.written);
    gauge!("eilbote_topic_records_pending", labels.clone()).set(topic.pending as f64);
    for (name, counts, before) in [
        ("eilbote_sends_refused_total", &topic.refused_by_kind, &before.refused_by_kind),
        ("eilbote_records_failed_total", &topic.failed_by_kind, &before.failed_by_kind),
    ] {
        for (kind, count) in counts {
            let labels = [&labels[..], &[Label::new("kind", snake_case(*kind))]].concat();
            counter!(name, labels).increment(count - before.get(kind).unwrap_or(&0));
        }
    }
}

/// The name that a kind has in serialized statistics, too.
fn snake_case(kind: ErrorKind) -> String {
    let mut name = String::new();
    for letter in format!("{kind:?}").chars() {
        name.extend((letter.is_ascii_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.publish();
    }
}
