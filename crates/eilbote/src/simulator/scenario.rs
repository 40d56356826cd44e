//! What a seed decides before the run: the producer's settings, the cluster's shape and the kind of traffic.

use std::sync::Arc;
use std::time::Duration;

use eilbote_wire::codec::Codec;

use super::cluster::MOST_TOPICS;
use crate::Config;
use crate::config::{Acks, AfterFailure, Settings};

/// One of `options`. Repeat one to make it more likely.
pub fn pick<T: Copy>(options: &[T]) -> T {
    options[fastrand::usize(..options.len())]
}

pub fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

/// Up to `longest`, and short much more often than long.
pub fn up_to(longest: Duration) -> Duration {
    longest.mul_f64(fastrand::f64().powi(3))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    V2_1,
    V2_7,
    V3_9,
    V4_4,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The faults stop, and the producer has to work again before it closes.
    Recovery,
    /// The producer closes amid the faults, with little time to deliver.
    HastyClose,
}

/// How fast the cluster is while nothing is wrong with it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Speed {
    Fast,
    /// Every Produce request takes this long, as behind a slow follower.
    SlowBroker(Duration),
    /// The connections to each broker share so many bytes per second.
    ThinLink(f64),
    /// Each broker takes so many bytes per second, and pauses us for what is beyond.
    Quota(f64),
}

impl Speed {
    fn random() -> Self {
        match fastrand::u32(..48) {
            0 => Self::SlowBroker(Duration::from_millis(pick(&[300, 2_500, 2_500, 12_000]))),
            1 => Self::ThinLink(pick(&[5e3, 8e3, 20e3])),
            2 => Self::Quota(pick(&[5e3, 10e3])),
            _ => Self::Fast,
        }
    }
}

pub struct Scenario {
    keys: Keys,
    pub settings: Arc<Settings>,
    pub shape: Shape,
    /// Where each epoch's sequence numbers start, for producer and brokers alike, so that they soon wrap.
    pub first_sequence: i32,
}

#[derive(Debug)]
pub struct Shape {
    pub release: Release,
    pub nodes: usize,
    /// Each topic's partitions.
    pub topics: Vec<usize>,
    /// The topics' `max.message.bytes`.
    pub batch_limit: usize,
    pub first_epoch: i16,
    pub latency: Duration,
    pub speed: Speed,
    /// The bytes that a thin link lets pass at any speed, before it shows how thin it is.
    pub burst: usize,
    pub senders: usize,
    pub records: usize,
    pub longest_value: usize,
    pub longest_pause: Duration,
    /// Whether the application now and then sends nothing for so long that its topics are forgotten.
    pub idles: bool,
    /// Whether callers are sometimes slow to tell the sender of a batch, as when they lose their processor.
    pub late_notices: bool,
    /// Whether some records are ones that brokers refuse.
    pub bad_records: bool,
    /// Whether some records are so old that brokers forget their producer at once.
    pub old_records: bool,
    pub ending: Ending,
}

impl Scenario {
    pub fn random() -> Self {
        let speed = Speed::random();
        let keys = if speed == Speed::Fast { random_keys() } else { keys_for_a_slow_cluster(speed) };
        let mut config = Config::new();
        for (key, value) in &keys {
            config.set(key, value).unwrap();
        }
        // Some of the keys are librdkafka's, for which it would be the broker's timeout alone.
        if let Some(millis) = config.get("request.timeout.ms") {
            config.request_timeout(Duration::from_millis(millis.parse().unwrap()));
        }
        let settings = Arc::new(config.settings().unwrap());
        let first_sequence = if one_in(6) { i32::MAX - fastrand::i32(0..30) } else { 0 };
        Self { keys, shape: Shape::random(&settings, speed), settings, first_sequence }
    }

    pub fn is_transactional(&self) -> bool {
        self.settings.transactional.is_some()
    }

    pub fn is_strict(&self) -> bool {
        self.settings.after_failure == AfterFailure::Halt
    }

    /// Whether the producer never gives up by itself.
    pub fn is_patient(&self) -> bool {
        self.settings.delivery_timeout.is_none() && self.settings.retries == i32::MAX as u32
    }

    /// The time that `key` is set to, if it is set.
    pub fn duration(&self, key: &str) -> Option<Duration> {
        self.keys
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, millis)| Duration::from_millis(millis.parse().unwrap()))
    }

    /// Whether the producer is able to meet a delivery timeout that is set, by having callers wait.
    pub fn holds_callers_back(&self) -> bool {
        // Brokers that keep forgetting the producer have batches sent twice, and a burst shows a rate that does not last.
        !self.shape.old_records
            && self.shape.burst == 0
            && self.duration("delivery.timeout.ms") >= Some(Duration::from_secs(120))
            && self.duration("max.block.ms").is_none()
    }

    /// Whether a request may carry as little as one record, however many wait.
    pub fn has_small_requests(&self) -> bool {
        let limits =
            ["batch.size", "batch.num.messages", "max.request.size", "buffer.memory", "queue.buffering.max.messages"];
        let refusals = self.shape.bad_records || self.shape.batch_limit < 1 << 20;
        refusals || self.settings.acks == Acks::None || self.keys.iter().any(|(key, _)| limits.contains(key))
    }
}

impl std::fmt::Debug for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {:?} first sequence {}", self.keys, self.shape, self.first_sequence)
    }
}

impl Shape {
    fn random(settings: &Settings, speed: Speed) -> Self {
        use Release::*;
        // Small requests and a burst make further connections open, which then compete for the link.
        let competes = matches!(speed, Speed::ThinLink(_)) && settings.max_request_size < 1 << 20;
        let (records, longest_value) = match fastrand::u32(..200) {
            _ if competes && settings.transactional.is_none() => (1000, 12_000),
            // A backlog of minutes.
            _ if speed != Speed::Fast && settings.transactional.is_none() => (pick(&[100, 300]), 12_000),
            // Enough to keep compression workers busy.
            0 => (60, 200_000),
            1..20 => (20, 30_000),
            20..60 => (40, 2_000),
            _ => (pick(&[10, 30, 80, 200]), 100),
        };
        let old_ones = if settings.codec == Codec::Zstd { V2_7 } else { V2_1 };
        let is_fast = speed == Speed::Fast;
        let partitions: &[usize] = if is_fast { &[1, 1, 2, 3, 6] } else { &[1, 6, 40] };
        let topics = if is_fast && one_in(16) { fastrand::usize(3..=MOST_TOPICS) } else { pick(&[1, 1, 2]) };
        Self {
            release: pick(&[old_ones, V2_7, V3_9, V4_4, V4_4]),
            nodes: if is_fast { pick(&[1, 2, 3, 3]) } else { pick(&[1, 1, 2]) },
            topics: (0..topics).map(|_| pick(partitions)).collect(),
            batch_limit: if is_fast && one_in(4) { 100 + fastrand::usize(..2 * longest_value) } else { 1_048_588 },
            first_epoch: if one_in(6) { i16::MAX - fastrand::i16(1..5) } else { 0 },
            latency: Duration::from_micros(pick(&[100, 2_000, 20_000])),
            speed,
            burst: if competes { 500_000 } else { 0 },
            senders: pick(&[1, 1, 3]),
            records,
            longest_value,
            longest_pause: Duration::from_millis(pick(if is_fast {
                &[1, 10, 10, 100, 1_000]
            } else {
                &[1, 1, 1, 1_000]
            })),
            idles: one_in(6),
            late_notices: one_in(2),
            bad_records: is_fast && one_in(5),
            old_records: one_in(8),
            ending: if one_in(8) { Ending::HastyClose } else { Ending::Recovery },
        }
    }
}

type Keys = Vec<(&'static str, String)>;

/// Sets `key` to one of `options`, where an empty one leaves it unset.
fn choose(keys: &mut Keys, key: &'static str, options: &[&str]) {
    keys.extend(Some(pick(options)).filter(|value| !value.is_empty()).map(|value| (key, value.to_string())));
}

/// Nearly the defaults, on which no record may fail.
fn keys_for_a_slow_cluster(speed: Speed) -> Keys {
    let mut keys = vec![("bootstrap.servers", "bootstrap:9092".to_string())];
    let mut set = |key, options: &[&str]| choose(&mut keys, key, options);
    match fastrand::u32(..10) {
        0 => set("acks", &["1"]),
        1 => set("enable.strict.mode", &["true"]),
        2 => {
            set("transactional.id", &["simulated"]);
            set("transaction.timeout.ms", &["900000"]);
        }
        _ => {}
    }
    set("delivery.timeout.ms", &["", "", "", "", "120000", "30000"]);
    set("buffer.memory", &["", "", "", "300000"]);
    set("compression.type", &["", "", "", "lz4"]);
    if let Speed::ThinLink(_) = speed {
        set("max.request.size", &["", "25000"]);
    }
    keys
}

fn random_keys() -> Keys {
    let mut keys = vec![("bootstrap.servers", pick(&["bootstrap:9092", "bootstrap:9092,bootstrap:9093"]).to_string())];
    let mut set = |key, options: &[&str]| choose(&mut keys, key, options);
    match fastrand::u32(..20) {
        0 => set("acks", &["0"]),
        1..4 => {
            set("acks", &["1", "all"]);
            set("enable.idempotence", &["false"]);
            set("enable.strict.mode", &["", "", "true"]);
            set("retries", &["", "", "0", "2"]);
        }
        4..13 => {
            set("enable.strict.mode", &["", "", "", "true"]);
            set("retries", &["", "", "", "", "1", "3"]);
        }
        _ => {
            set("transactional.id", &["simulated"]);
            set("transaction.timeout.ms", &["900000", "900000", "900000", "3000"]);
        }
    }
    if one_in(20) {
        return keys;
    }
    set("request.timeout.ms", &["300", "300", "1000", "5000"]);
    set("delivery.timeout.ms", &["", "", "0", "0", "400", "400", "1500", "8000"]);
    set("max.block.ms", &["", "", "500", "3000"]);
    set("socket.connection.setup.timeout.ms", &["", "300"]);
    set("retry.backoff.ms", &["", "", "10"]);
    set("linger.ms", &["", "", "0", "0", "100"]);
    set("batch.size", &["", "", "", "1", "300", "16384"]);
    set("batch.num.messages", &["", "", "", "", "", "2"]);
    set("buffer.memory", &["", "", "", "2000", "8000", "100000"]);
    set("max.request.size", &["", "", "", "", "1500", "40000"]);
    set("max.in.flight.requests.per.connection", &["", "", "", "1", "2", "5"]);
    set("connections.max.idle.ms", &["", "", "", "200"]);
    set("metadata.max.age.ms", &["", "", "", "2000"]);
    set("metadata.max.idle.ms", &["", "", "0", "500"]);
    set("partitioner", &["murmur2_random"]);
    set("partitioner.keyless", &["", "round_robin"]);
    let zstd = if cfg!(feature = "zstd") { "zstd" } else { "" };
    // These two are slow to set up in a debug build.
    let seldom = if one_in(5) { pick(&["gzip", zstd]) } else { "" };
    set("compression.type", &["", "", seldom, "lz4", "snappy"]);
    set("queue.buffering.max.messages", &["", "", "", "", "", "", "1", "7"]);
    keys
}
