//! A topic's settings, under Kafka's names.

use std::collections::BTreeMap;

use crate::ResponseError::InvalidConfig;
use crate::api_error::{ApiResult, refuse};

const NO_LIMIT: &str = "9223372036854775807";

#[derive(Clone, Copy)]
enum Kind {
    AtLeast(i64),
    Int(i32),
    Ratio,
    OneOf(&'static [&'static str]),
    ListOf(&'static [&'static str]),
    Text,
}

const BOOLEAN: Kind = Kind::OneOf(&["true", "false"]);

/// Each setting that Kafka knows, with its default. Those that [`Config`] has no field for are stored and reported.
const KNOWN: &[(&str, &str, Kind)] = &[
    ("cleanup.policy", "delete", Kind::ListOf(&["compact", "delete"])),
    ("compression.gzip.level", "-1", Kind::Int(-1)),
    ("compression.lz4.level", "9", Kind::Int(1)),
    ("compression.type", "producer", Kind::OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])),
    ("compression.zstd.level", "3", Kind::Int(-131_072)),
    ("delete.retention.ms", "86400000", Kind::AtLeast(0)),
    ("file.delete.delay.ms", "60000", Kind::AtLeast(0)),
    ("flush.messages", NO_LIMIT, Kind::AtLeast(1)),
    ("flush.ms", NO_LIMIT, Kind::AtLeast(0)),
    ("follower.replication.throttled.replicas", "", Kind::Text),
    ("index.interval.bytes", "4096", Kind::Int(0)),
    ("leader.replication.throttled.replicas", "", Kind::Text),
    ("local.retention.bytes", "-2", Kind::AtLeast(-2)),
    ("local.retention.ms", "-2", Kind::AtLeast(-2)),
    ("max.compaction.lag.ms", NO_LIMIT, Kind::AtLeast(1)),
    ("max.message.bytes", "1048588", Kind::Int(0)),
    ("message.timestamp.after.max.ms", "3600000", Kind::AtLeast(0)),
    ("message.timestamp.before.max.ms", NO_LIMIT, Kind::AtLeast(0)),
    ("message.timestamp.type", "CreateTime", Kind::OneOf(&["CreateTime", "LogAppendTime"])),
    ("min.cleanable.dirty.ratio", "0.5", Kind::Ratio),
    ("min.compaction.lag.ms", "0", Kind::AtLeast(0)),
    ("min.insync.replicas", "1", Kind::Int(1)),
    ("preallocate", "false", BOOLEAN),
    ("remote.storage.enable", "false", Kind::OneOf(&["false"])),
    ("retention.bytes", "-1", Kind::AtLeast(i64::MIN)),
    // Not Kafka's week: a folder may be the only copy of its records, and is opened to read them years later.
    ("retention.ms", "-1", Kind::AtLeast(-1)),
    ("segment.bytes", "1073741824", Kind::Int(1 << 20)),
    ("segment.index.bytes", "10485760", Kind::Int(4)),
    ("segment.jitter.ms", "0", Kind::AtLeast(0)),
    ("segment.ms", "604800000", Kind::AtLeast(1)),
    ("unclean.leader.election.enable", "false", BOOLEAN),
];

impl Kind {
    /// What `value` should have been, if it is wrong.
    fn expected(self, value: &str) -> Option<String> {
        let (valid, expected) = match self {
            Self::AtLeast(min) => (value.parse().is_ok_and(|n: i64| n >= min), format!("a whole number from {min}")),
            Self::Int(min) => (value.parse().is_ok_and(|n: i32| n >= min), format!("{min} to {}", i32::MAX)),
            Self::Ratio => (value.parse().is_ok_and(|n: f64| (0.0..=1.0).contains(&n)), "0 to 1".into()),
            Self::OneOf(words) => (words.contains(&value), format!("one of {}", words.join(", "))),
            Self::ListOf(words) => (list(value).all(|v| words.contains(&v)), format!("any of {}", words.join(", "))),
            Self::Text => return None,
        };
        (!valid).then_some(expected)
    }
}

pub(crate) fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The settings that differ from the defaults.
pub(crate) type Overrides = BTreeMap<String, String>;

/// Every setting with its value, and whether that is an override.
pub(crate) fn effective(overrides: &Overrides) -> impl Iterator<Item = (&'static str, &str, bool)> {
    KNOWN
        .iter()
        .map(|&(name, default, _)| overrides.get(name).map_or((name, default, false), |set| (name, set.trim(), true)))
}

#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub overrides: Overrides,
    pub max_message_bytes: usize,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub needs_keys: bool,
    pub deletes: bool,
    pub log_append_time: bool,
    pub timestamp_before_ms: i64,
    pub timestamp_after_ms: i64,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
}

impl Config {
    pub fn log_options(&self) -> eilbote_log::Options {
        eilbote_log::Options { segment_bytes: self.segment_bytes }
    }

    pub fn new(overrides: Overrides) -> ApiResult<Self> {
        for (name, value) in &overrides {
            let Some((_, _, kind)) = KNOWN.iter().find(|(known, ..)| known == name) else {
                return refuse(InvalidConfig, format!("{name} is not a setting of a topic"));
            };
            if let Some(expected) = kind.expected(value.trim()) {
                return refuse(InvalidConfig, format!("{name} must be {expected}, not {value:?}"));
            }
        }
        let text = |name| effective(&overrides).find(|entry| entry.0 == name).map_or("", |entry| entry.1);
        let number = |name| text(name).parse::<i64>().unwrap_or_default();
        let policy = |word| list(text("cleanup.policy")).any(|policy| policy == word);
        let retention = |name| Some(number(name)).filter(|&limit| limit >= 0 && policy("delete"));
        Ok(Self {
            max_message_bytes: number("max.message.bytes") as usize,
            segment_bytes: number("segment.bytes") as u64,
            segment_ms: number("segment.ms"),
            needs_keys: policy("compact"),
            deletes: policy("delete"),
            log_append_time: text("message.timestamp.type") == "LogAppendTime",
            timestamp_before_ms: number("message.timestamp.before.max.ms"),
            timestamp_after_ms: number("message.timestamp.after.max.ms"),
            retention_ms: retention("retention.ms"),
            retention_bytes: retention("retention.bytes").map(|bytes| bytes as u64),
            overrides,
        })
    }
}
