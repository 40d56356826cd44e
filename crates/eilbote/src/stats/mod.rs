//! A producer's statistics. Everything is counted per batch or request, never per record.

mod health;
mod meter;

use std::collections::BTreeMap;
use std::time::Duration;

pub use health::{Health, HealthState};
pub(crate) use meter::Meter;

use crate::ErrorKind;

/// What a producer has done since it started. From [`Producer::stats`](crate::Producer::stats).
///
/// With the `serde` feature it is `Serialize`: durations become seconds, and error kinds names such as `too_large`.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// The producer's age.
    #[cfg_attr(feature = "serde", serde(serialize_with = "seconds"))]
    pub uptime: Duration,
    /// Records that were acknowledged, or sent with `acks=0`.
    pub written: u64,
    /// Records that an interceptor dropped.
    pub filtered: u64,
    /// Accepted records that failed and are not in the log.
    pub not_written: u64,
    /// Accepted records that failed and may be in the log.
    pub possibly_written: u64,
    /// Accepted records that have no result yet: queued, in flight or waiting for a retry.
    pub pending: u64,
    /// Sends that returned an error, so that their record was not accepted. Each `try_` send that finds no room counts.
    pub refused: u64,
    /// The same sends, by the kind of their error.
    pub refused_by_kind: BTreeMap<ErrorKind, u64>,
    /// Accepted records that failed, by the kind of their error.
    pub failed_by_kind: BTreeMap<ErrorKind, u64>,
    /// How often a batch had to be sent again.
    pub retries: u64,
    /// Bytes of `buffer.memory` in use.
    pub memory_used: usize,
    /// `buffer.memory`.
    pub memory_limit: usize,
    /// The first 1,000 topics that records were sent to. All further ones, and all illegal names, are added up under
    /// [`OTHER_TOPICS`](Self::OTHER_TOPICS).
    pub topics: BTreeMap<String, TopicStats>,
    /// Each broker that the cluster has named within the last `metadata.max.idle.ms`.
    pub brokers: Vec<BrokerStats>,
}

/// The records for one topic.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct TopicStats {
    /// Records that were acknowledged, or sent with `acks=0`.
    pub written: u64,
    /// Records in batches that have no result yet. Those that wait for the topic's metadata count only in
    /// [`Stats::pending`].
    pub pending: u64,
    /// Sends that returned an error, by its kind.
    pub refused_by_kind: BTreeMap<ErrorKind, u64>,
    /// Accepted records that failed, by the kind of their error.
    pub failed_by_kind: BTreeMap<ErrorKind, u64>,
}

/// The Produce requests to one broker.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct BrokerStats {
    /// Its node id.
    pub id: i32,
    /// Its advertised host and port.
    pub address: String,
    /// False while it refuses connections or has owed a reply for two seconds.
    pub available: bool,
    /// Requests sent.
    pub requests: u64,
    /// Requests that await a reply.
    pub in_flight: u64,
    /// Batches sent, retries included.
    pub batches: u64,
    /// Their bytes, after compression.
    pub bytes: u64,
    /// How long it has throttled this producer, in all.
    #[cfg_attr(feature = "serde", serde(serialize_with = "seconds"))]
    pub throttled: Duration,
    /// From sending a request to its reply, over the last 30 to 60 seconds of replies.
    pub latency: Latency,
}

/// Percentiles, right to one part in a hundred. All zero until there is a sample.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    #[cfg_attr(feature = "serde", serde(serialize_with = "seconds"))]
    pub p50: Duration,
    /// The 99th percentile.
    #[cfg_attr(feature = "serde", serde(serialize_with = "seconds"))]
    pub p99: Duration,
    /// The longest.
    #[cfg_attr(feature = "serde", serde(serialize_with = "seconds"))]
    pub max: Duration,
}

/// Events per second between two snapshots. From [`Stats::rates_since`].
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Rates {
    /// Records written.
    pub records: f64,
    /// Records failed.
    pub failures: f64,
    /// Sends refused.
    pub refusals: f64,
    /// Produce requests sent.
    pub requests: f64,
    /// Bytes of batches sent.
    pub bytes: f64,
}

#[cfg(feature = "serde")]
fn seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

impl BrokerStats {
    /// How much a counter has grown. That of a broker which was forgotten and has come back starts again at 0.
    pub(crate) fn growth_since(&self, earlier: &Stats, count: fn(&Self) -> u64) -> u64 {
        let before = earlier.brokers.iter().find(|broker| broker.id == self.id).map_or(0, count);
        count(self).checked_sub(before).unwrap_or(count(self))
    }
}

impl Stats {
    /// The key in [`topics`](Self::topics) for those that are not counted by name. No topic can have this name.
    pub const OTHER_TOPICS: &'static str = "(other)";

    /// The rates since an `earlier` snapshot. Pass `&Stats::default()` for the averages since the start.
    pub fn rates_since(&self, earlier: &Self) -> Rates {
        let seconds = self.uptime.saturating_sub(earlier.uptime).as_secs_f64().max(1e-9);
        let rate = |count: fn(&Self) -> u64| count(self).saturating_sub(count(earlier)) as f64 / seconds;
        let by_brokers = |count: fn(&BrokerStats) -> u64| {
            self.brokers.iter().map(|broker| broker.growth_since(earlier, count)).sum::<u64>() as f64 / seconds
        };
        Rates {
            records: rate(|stats| stats.written),
            failures: rate(|stats| stats.not_written + stats.possibly_written),
            refusals: rate(|stats| stats.refused),
            requests: by_brokers(|broker| broker.requests),
            bytes: by_brokers(|broker| broker.bytes),
        }
    }
}
