//! What a seed decides before the run: the producer's settings, the cluster's shape and the kind of traffic.

use std::sync::Arc;
use std::time::Duration;

use eilbote_wire::codec::Codec;

use crate::Config;
use crate::config::{AfterFailure, Settings};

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

pub struct Scenario {
    keys: Vec<(&'static str, String)>,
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
    pub senders: usize,
    pub records: usize,
    pub longest_value: usize,
    pub longest_pause: Duration,
    /// Whether some records are ones that brokers refuse.
    pub bad_records: bool,
    /// Whether some records are so old that brokers forget their producer at once.
    pub old_records: bool,
    pub ending: Ending,
}

impl Scenario {
    pub fn random() -> Self {
        let keys = random_keys();
        let mut config = Config::new();
        for (key, value) in &keys {
            config.set(key, value).unwrap();
        }
        let settings = Arc::new(config.settings().unwrap());
        let first_sequence = if one_in(6) { i32::MAX - fastrand::i32(0..30) } else { 0 };
        Self { keys, shape: Shape::random(&settings), settings, first_sequence }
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
}

impl std::fmt::Debug for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {:?} first sequence {}", self.keys, self.shape, self.first_sequence)
    }
}

impl Shape {
    fn random(settings: &Settings) -> Self {
        use Release::*;
        let (records, longest_value) = match fastrand::u32(..200) {
            // Enough to keep compression workers busy.
            0 => (60, 200_000),
            1..20 => (20, 30_000),
            20..60 => (40, 2_000),
            _ => (pick(&[10, 30, 80, 200]), 100),
        };
        let old_ones = if settings.codec == Codec::Zstd { V2_7 } else { V2_1 };
        Self {
            release: pick(&[old_ones, V2_7, V3_9, V4_4, V4_4]),
            nodes: pick(&[1, 2, 3, 3]),
            topics: (0..pick(&[1, 1, 2])).map(|_| pick(&[1, 1, 2, 3, 6])).collect(),
            batch_limit: if one_in(4) { 100 + fastrand::usize(..2 * longest_value) } else { 1_048_588 },
            first_epoch: if one_in(6) { i16::MAX - fastrand::i16(1..5) } else { 0 },
            latency: Duration::from_micros(pick(&[100, 2_000, 20_000])),
            senders: pick(&[1, 1, 3]),
            records,
            longest_value,
            longest_pause: Duration::from_millis(pick(&[1, 10, 10, 100, 1_000])),
            bad_records: one_in(5),
            old_records: one_in(8),
            ending: if one_in(8) { Ending::HastyClose } else { Ending::Recovery },
        }
    }
}

fn random_keys() -> Vec<(&'static str, String)> {
    let mut keys = vec![("bootstrap.servers", "bootstrap:9092".to_string())];
    let mut set = |key, options: &[&str]| match pick(options) {
        "" => {}
        value => keys.push((key, value.to_string())),
    };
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
    set("delivery.timeout.ms", &["0", "0", "0", "400", "400", "1500", "8000"]);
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
    set("metadata.max.idle.ms", &["", "", "", "500"]);
    set("partitioner", &["murmur2_random"]);
    set("partitioner.keyless", &["", "round_robin"]);
    let zstd = if cfg!(feature = "zstd") { "zstd" } else { "" };
    // These two are slow to set up in a debug build.
    let seldom = if one_in(5) { pick(&["gzip", zstd]) } else { "" };
    set("compression.type", &["", "", seldom, "lz4", "snappy"]);
    keys
}
