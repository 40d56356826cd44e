//! What the tests share: a cluster, a producer for it, and ways to wait.

mod crowd;
mod process;
mod proxy;
mod rig;
mod transactional;
mod waiting;

pub use std::time::Duration;

pub use crowd::Crowd;
pub use eilbote::{Ack, Config, Error, ErrorKind, Fate, Producer, Record, Result};
pub use eilbote_broker::{ApiKey, ResponseError, TestCluster};
pub use process::{in_a_process, with_standard_error_blocked};
pub use proxy::SlowLink;
pub use rig::Rig;
pub use transactional::*;
pub use waiting::{PATIENCE, eventually, finish, in_time, is_pending, start};

pub const TOPIC: &str = "orders";

pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// Nothing leaves until something ends the lingering.
pub const LINGER: (&str, &str) = ("linger.ms", "100000");
pub const ONE_RECORD_PER_BATCH: (&str, &str) = ("batch.size", "0");
pub const SMALL_BUFFER: (&str, &str) = ("buffer.memory", "65536");
pub const SOON_EXPIRED: (&str, &str) = ("delivery.timeout.ms", "300");
pub const OFTEN_REFRESHED: (&str, &str) = ("metadata.max.age.ms", "10");
pub const SOON_IDLE: (&str, &str) = ("metadata.max.idle.ms", "100");
pub const STRICT: (&str, &str) = ("enable.strict.mode", "true");

const QUICK: Settings = &[
    ("linger.ms", "0"),
    ("retry.backoff.ms", "2"),
    ("retry.backoff.max.ms", "20"),
    ("reconnect.backoff.ms", "2"),
    ("reconnect.backoff.max.ms", "20"),
    ("drop.timeout.ms", "0"),
];

/// A cluster with [`TOPIC`] that creates no other.
pub fn cluster(nodes: usize, partitions: i32) -> TestCluster {
    let cluster = TestCluster::start(nodes);
    cluster.auto_create_topics(None);
    cluster.create_topic(TOPIC, partitions);
    cluster
}

pub fn config(cluster: &TestCluster, settings: Settings) -> Config {
    let mut config = Config::new();
    for (key, value) in [&[("bootstrap.servers", &*cluster.bootstrap())], QUICK, settings].concat() {
        config.set(key, value).unwrap();
    }
    config
}

/// A producer that has not yet talked to the cluster.
pub fn cold_producer(cluster: &TestCluster, settings: Settings) -> Producer {
    Producer::new(config(cluster, settings)).unwrap()
}

/// A producer that knows the partitions of [`TOPIC`].
pub fn producer(cluster: &TestCluster, settings: Settings) -> Producer {
    warm(config(cluster, settings))
}

pub fn warm(config: Config) -> Producer {
    let producer = Producer::new(config).unwrap();
    eventually(|| producer.partition_count_blocking(TOPIC).is_ok());
    producer
}

pub fn record(value: impl ToString) -> Record<'static> {
    Record::to(TOPIC).value(value.to_string())
}

pub fn kilobyte() -> Record<'static> {
    Record::to(TOPIC).value(&[b'x'; 1000])
}

/// Sends a record and waits for its end, be that a refusal or a delivery.
pub fn deliver(producer: &Producer, record: Record<'_>) -> Result<Ack> {
    finish(async { producer.send(record).await?.await })
}

/// Sends `record` until there is no room for it, and returns how often that was.
pub fn fill(producer: &Producer, record: &Record<'_>) -> usize {
    let mut accepted = 0;
    loop {
        match producer.try_enqueue(record) {
            Ok(()) => accepted += 1,
            Err(error) => {
                assert_error(&error, ErrorKind::BufferFull, &["buffer.memory"]);
                return accepted;
            }
        }
    }
}

/// Makes every batch fail at once, as not written.
pub fn refuse_records(cluster: &TestCluster) -> eilbote_broker::testing::Fault {
    cluster.on(ApiKey::Produce).fail(ResponseError::PolicyViolation)
}

/// Waits until the producer has taken in metadata that is newer than this call.
pub fn await_refresh(cluster: &TestCluster) {
    let about_the_topic = cluster.on(ApiKey::Metadata).topic(TOPIC).throttle(Duration::ZERO);
    about_the_topic.wait_for_hits(2);
    about_the_topic.clear();
}

/// Leaves the producer alone for long enough that it frees what is [`SOON_IDLE`], unless the machine is very busy.
pub fn stay_idle() {
    std::thread::sleep(Duration::from_millis(700));
}

/// Whether any of the cluster's requests has asked for the metadata of [`TOPIC`].
pub fn was_looked_up(cluster: &TestCluster) -> bool {
    cluster.requests_of(ApiKey::Metadata).iter().flat_map(|request| &request.subjects).any(|it| it.topic == TOPIC)
}

/// The values in one partition of [`TOPIC`].
pub fn values(cluster: &TestCluster, partition: i32) -> Vec<String> {
    cluster.records(TOPIC, partition).iter().map(|record| record.text()).collect()
}

pub fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, mentions: &[&str]) {
    assert_eq!(error.kind(), kind, "{error:?}");
    for words in mentions {
        assert!(error.to_string().contains(words), "{words:?} is missing from: {error}");
    }
}

#[track_caller]
pub fn assert_silent_on(error: &Error, words: &str) {
    assert!(!error.to_string().contains(words), "{words:?} is not the cause: {error}");
}
