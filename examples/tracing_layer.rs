//! A `tracing` layer that sends each event to Kafka as JSON. Logging never waits: if the buffer is full, the event is
//! dropped and counted.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use eilbote::{BoxError, Config, Producer, Record};
use eilbote_broker::{ApiKey, ResponseError, TestCluster};
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

struct KafkaLayer {
    producer: Producer,
    topic: &'static str,
    unsent: Arc<Unsent>,
}

/// Counts the events that were not sent.
#[derive(Debug, Default)]
struct Unsent {
    from_eilbote: AtomicU64,
    refused: AtomicU64,
}

impl<S: Subscriber> Layer<S> for KafkaLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if is_from_eilbote(event) {
            self.unsent.from_eilbote.fetch_add(1, Relaxed);
            return;
        }
        let (metadata, mut fields) = (event.metadata(), Fields::default());
        event.record(&mut fields);
        let line = json!({"level": metadata.level().as_str(), "target": metadata.target(), "fields": fields.0});
        if self.producer.try_enqueue(Record::to(self.topic).value(line.to_string())).is_err() {
            self.unsent.refused.fetch_add(1, Relaxed);
        }
    }
}

/// Sending such an event could cause another one, without end. The thread's name catches the libraries that eilbote
/// calls, such as an HTTP client that fetches a token.
fn is_from_eilbote(event: &Event<'_>) -> bool {
    event.metadata().target().split("::").next() == Some("eilbote")
        || std::thread::current().name().is_some_and(|name| name.starts_with("eilbote-"))
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}

#[cfg_attr(test, test)]
fn main() -> Result<(), BoxError> {
    let cluster = TestCluster::start(1);
    cluster.create_topic("logs", 1);
    let mut config = Config::new();
    config.bootstrap_servers(cluster.bootstrap());
    let (producer, unsent) = (Producer::new(config)?, Arc::<Unsent>::default());

    let kafka = KafkaLayer { producer: producer.clone(), topic: "logs", unsent: unsent.clone() };
    // eilbote's own warnings still need a place to go.
    let stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_filter(LevelFilter::WARN);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(kafka).with(stderr))?;

    // eilbote logs that it has to retry.
    cluster.on(ApiKey::Produce).once().fail(ResponseError::NotEnoughReplicas);
    tracing::info!(target: "shop", item = "tea", count = 2, "order placed");
    let started = Instant::now();
    while unsent.from_eilbote.load(Relaxed) == 0 {
        assert!(started.elapsed() < Duration::from_secs(30), "eilbote has logged nothing");
        std::thread::sleep(Duration::from_millis(1));
    }

    // A global subscriber is never dropped, so only this delivers the last events.
    producer.close_blocking(Duration::from_secs(30))?;
    let logs = Vec::from_iter(cluster.records("logs", 0).iter().map(|record| record.text()));
    let fields = json!({"message": "order placed", "item": "tea", "count": 2});
    assert_eq!(logs.len(), 1, "{logs:?}");
    assert_eq!(logs[0].parse::<Value>()?, json!({"level": "INFO", "target": "shop", "fields": fields}));
    println!("{}\n{unsent:?}", logs[0]);
    Ok(())
}
