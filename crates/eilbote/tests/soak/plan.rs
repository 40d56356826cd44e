//! What a seed decides about its round.

use std::time::Duration;

use eilbote::Config;
use eilbote_broker::{TestCluster, TransactionVersion};
use fastrand::Rng;

pub const LARGEST_VALUE: usize = 600_000;
/// After this long without a record, the producer has usually freed a topic, if the round has a short idle limit.
pub const IDLE_PERIOD: Duration = Duration::from_millis(400);

#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub nodes: usize,
    /// Each topic's name and partition count.
    pub topics: Vec<(String, i32)>,
    pub settings: Vec<(&'static str, &'static str)>,
    pub transactions: Option<TransactionVersion>,
    /// What every Produce request takes.
    pub broker_delay: Option<Duration>,
    /// How many callers each thread runs. A lone one may block; several are async tasks.
    pub threads: Vec<usize>,
    /// In each, all callers run to their end. It is one transaction, if there are any.
    pub phases: usize,
    /// The phase before which everybody rests for [`IDLE_PERIOD`].
    pub idle_before: Option<usize>,
    pub largest_value: usize,
    /// About what the callers send in one phase, together.
    pub phase_bytes: usize,
}

pub fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

pub fn one_in(rng: &mut Rng, count: u32) -> bool {
    rng.u32(..count) == 0
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let codecs = ["none", "gzip", "snappy", "lz4", if cfg!(feature = "zstd") { "zstd" } else { "lz4" }];
        let codec = codecs[seed as usize % codecs.len()];
        let buffer = pick(rng, &[None, None, Some("2000000"), Some("65536")]);
        let transactions = one_in(rng, 4).then(|| pick(rng, &[TransactionVersion::V1, TransactionVersion::V2]));
        let phases = rng.usize(2..=4);
        let idle_before = one_in(rng, 4).then(|| rng.usize(1..phases));
        let settings = [
            ("compression.type", Some(codec)),
            ("linger.ms", Some(pick(rng, &["0", "0", "5"]))),
            ("buffer.memory", buffer),
            ("batch.size", pick(rng, &[None, None, None, Some("500"), Some("16384"), Some("200000")])),
            // Without a timeout, nothing comes to the rescue of a batch that the sender has overlooked.
            ("delivery.timeout.ms", (!one_in(rng, 3)).then_some("0")),
            ("enable.strict.mode", (transactions.is_none() && one_in(rng, 4)).then_some("true")),
            ("transactional.id", transactions.map(|_| "soak")),
            ("metadata.max.idle.ms", idle_before.map(|_| pick(rng, &["1", "50"]))),
            ("metadata.max.age.ms", one_in(rng, 4).then_some("20")),
        ];
        let small_buffer = buffer == Some("65536");
        Self {
            seed,
            nodes: rng.usize(1..=3),
            topics: (0..rng.usize(1..=8)).map(|it| (format!("topic-{it}"), pick(rng, &[1, 1, 3, 12]))).collect(),
            settings: settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
            transactions,
            broker_delay: one_in(rng, 5).then(|| Duration::from_millis(rng.u64(1..=5))),
            threads: (0..pick(rng, &[1, 1, 2, 4])).map(|_| pick(rng, &[1, 1, 2, 4])).collect(),
            phases,
            idle_before,
            largest_value: if small_buffer { 40_000 } else { LARGEST_VALUE },
            // Gzip is slow in a debug build, and a backlog must not look like a stall.
            phase_bytes: if small_buffer || codec == "gzip" { 500_000 } else { 4_000_000 },
        }
    }

    pub fn cluster(&self) -> TestCluster {
        let cluster = TestCluster::start(self.nodes);
        self.topics.iter().for_each(|(name, partitions)| cluster.create_topic(name, *partitions));
        if let Some(version) = self.transactions {
            cluster.set_transaction_version(version);
        }
        if let Some(delay) = self.broker_delay {
            cluster.on(eilbote_broker::ApiKey::Produce).delay(delay);
        }
        cluster
    }

    pub fn config(&self, cluster: &TestCluster) -> Config {
        let mut config = Config::new();
        config.bootstrap_servers(cluster.bootstrap());
        self.settings.iter().for_each(|(key, value)| _ = config.set(key, value).unwrap());
        config
    }
}
