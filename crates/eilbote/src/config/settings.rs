//! The checked form of a configuration, which the rest of the crate reads.

use std::time::{Duration, Instant};

use eilbote_wire::codec::Codec;

use super::address::{Address, Rewrites};
use super::sasl::Sasl;
use super::tls::Tls;

/// How many replicas must have a record before it counts as written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    /// None: the broker does not answer, so losses go unnoticed.
    None = 0,
    /// The partition's leader.
    Leader = 1,
    /// Every replica that is in sync.
    All = -1,
}

/// How a key picks its partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyHash {
    /// Java's placement.
    Murmur2,
    /// librdkafka's `consistent` placements.
    Crc32,
    /// librdkafka's and Sarama's `fnv1a` placements.
    Fnv1a,
    /// Keys count for nothing.
    Ignore,
    /// The configuration came from librdkafka and names no partitioner: a keyed record is refused.
    Undecided,
}

/// Where records go that no key places.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keyless {
    /// To one partition for a while, preferring those with a short backlog.
    Adaptive,
    /// To one partition for a while, each in turn.
    Sticky,
    /// To one partition for this long, each in turn.
    StickyFor(Duration),
    /// Each record to the next partition.
    RoundRobin,
    /// As if the key were empty: librdkafka's placements without `_random`.
    HashedAsEmpty,
}

/// What a failed record means for later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterFailure {
    /// They are sent.
    Continue,
    /// Strict mode: the partition takes nothing until the caller resumes it.
    Halt,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IpVersion {
    V4,
    V6,
}

/// How long something may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timeout {
    /// As the user set it: a hard limit.
    Fixed(Duration),
    /// The default: it starts again whenever there is progress.
    WithoutProgress(Duration),
}

impl Timeout {
    pub fn duration(self) -> Duration {
        let (Self::Fixed(duration) | Self::WithoutProgress(duration)) = self;
        duration
    }

    /// When it ends for something that `began` and last made `progress` at those times.
    pub fn deadline(self, began: Instant, progress: Option<Instant>) -> Instant {
        match (self, progress) {
            (Self::WithoutProgress(duration), Some(progress)) => began.max(progress) + duration,
            _ => began + self.duration(),
        }
    }
}

/// A delay that doubles from `base` up to `max`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Backoff {
    pub base: Duration,
    pub max: Duration,
}

#[derive(Debug, Clone)]
pub(crate) struct Transactional {
    pub id: String,
    pub timeout: Duration,
}

/// Every duration is at most `i32::MAX` milliseconds, so adding one to an `Instant` cannot overflow.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    /// Never empty.
    pub bootstrap: Vec<Address>,
    pub client_id: String,
    pub acks: Acks,
    pub idempotent: bool,
    pub transactional: Option<Transactional>,
    pub after_failure: AfterFailure,
    pub retries: u32,
    /// Requests per connection, at least 1. Unset, it follows the load.
    pub max_in_flight: Option<usize>,
    /// Unset, batches grow while they wait.
    pub batch_size: Option<usize>,
    /// librdkafka's `batch.num.messages`; `i32::MAX` if unset.
    pub batch_records: i32,
    pub linger: Duration,
    pub buffer_memory: usize,
    /// The most records that are accepted and not settled. Unset, only their bytes count.
    pub buffer_records: Option<usize>,
    /// How much of the memory `try_` sends may take before their topic is known.
    pub staging_memory: usize,
    /// At most `i32::MAX`.
    pub max_request_size: usize,
    pub max_block: Timeout,
    /// How long a broker may wait for its followers.
    pub ack_timeout: Duration,
    /// How long we wait for a reply.
    pub request_timeout: Duration,
    /// What a request may take that has timed out before, and may be too large for the link.
    pub longest_request_timeout: Duration,
    /// `None` for never.
    pub delivery_timeout: Option<Timeout>,
    /// How long dropping the last handle may block.
    pub drop_timeout: Duration,
    pub retry_backoff: Backoff,
    pub reconnect_backoff: Backoff,
    /// The time allowed for resolving, connecting and logging in.
    pub connect_timeout: Backoff,
    pub connection_max_idle: Option<Duration>,
    /// Unset, the system sizes socket buffers.
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    pub codec: Codec,
    pub compression_level: Option<i32>,
    pub key_hash: KeyHash,
    pub keyless: Keyless,
    /// `client.rack`, if records that may go to any partition are to stay there.
    pub rack: Option<String>,
    pub metadata_max_age: Option<Duration>,
    /// A topic unused for this long is forgotten, as is a broker that has been gone for as long.
    pub metadata_max_idle: Duration,
    /// How long a record waits for a topic that brokers deny. Unset, as long as for any metadata.
    pub missing_topic_wait: Option<Duration>,
    pub auto_create_topics: bool,
    /// Whether to go back to the bootstrap list when no known broker answers.
    pub rebootstrap: bool,
    /// Whether to refuse brokers of another cluster than the first one seen.
    pub pin_cluster: bool,
    /// The cluster to expect from the start.
    pub cluster_id: Option<String>,
    pub max_response_size: usize,
    pub keepalive: bool,
    /// Unset, both kinds of address are tried.
    pub ip_version: Option<IpVersion>,
    pub rewrites: Rewrites,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

impl Settings {
    /// How long beyond its linger a batch may take records. It expires as a whole, and under a hard limit a record
    /// must not find most of its time used up.
    pub fn longest_open(&self) -> Option<Duration> {
        if let Some(Timeout::Fixed(timeout)) = self.delivery_timeout { Some(timeout / 4) } else { None }
    }
}
