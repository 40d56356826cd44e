//! The keys of other clients' consumers, which are honoured or refused.

use std::time::Duration;

use eilbote::client::Isolation;

use super::Args;
use crate::cluster::Cluster;
use crate::failure::{Exit, Result};

/// The longest time for which a new partition goes unnoticed.
const LONGEST_REFRESH: Duration = Duration::from_secs(5);

/// The beginnings of keys that would have no effect, and why. A file may have them, since other programs share it.
const REFUSED: [(&str, &str); 2] = [
    (
        "group. session.timeout.ms heartbeat.interval.ms partition.assignment.strategy max.poll. share. \
         enable.auto.commit auto.commit. enable.auto.offset.store offset.store. coordinator.query.interval.ms",
        "consume joins no group and stores no offsets",
    ),
    (
        "fetch. max.partition.fetch.bytes queued. consume.callback. client.rack check.crcs",
        "consume fetches from the leaders, in sizes of its own, and verifies each checksum",
    ),
];
/// These say what consume does anyway.
const GRANTED: [(&str, &str); 4] = [
    ("enable.auto.commit", "false"),
    ("auto.commit.enable", "false"),
    ("enable.auto.offset.store", "false"),
    ("check.crcs", "true"),
];

/// Where to go from an offset that the partition does not have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    Fail,
    Earliest,
    Latest,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub isolation: Isolation,
    pub reset: Reset,
    /// How often to look for new partitions when following.
    pub refresh: Duration,
}

impl Settings {
    pub fn new(args: &Args, cluster: &Cluster) -> Result<Self> {
        let value = |key: &str| cluster.config.get(key).map(str::to_ascii_lowercase);
        let isolation = match value("isolation.level").as_deref() {
            Some("read_uncommitted") => Isolation::Uncommitted,
            None | Some("read_committed") if args.uncommitted => Isolation::Uncommitted,
            None | Some("read_committed") => Isolation::Committed,
            _ => return Err(Exit::Usage.because("isolation.level is read_committed or read_uncommitted")),
        };
        let reset = match value("auto.offset.reset").as_deref() {
            None | Some("none" | "error") => Reset::Fail,
            Some("earliest" | "smallest" | "beginning") => Reset::Earliest,
            Some("latest" | "largest" | "end") => Reset::Latest,
            _ => return Err(Exit::Usage.because("auto.offset.reset is earliest, latest or none")),
        };
        for key in args.cluster.typed_keys() {
            if key == "auto.offset.reset" && reset == Reset::Latest && args.offset.is_empty() && args.since.is_none() {
                let message = "auto.offset.reset is only for an offset that is out of range; -o end starts at the end";
                return Err(Exit::Usage.because(message));
            }
            if key == "isolation.level" && args.uncommitted && value(&key).as_deref() == Some("read_committed") {
                let message = "--uncommitted contradicts -X isolation.level=read_committed; leave out one of them";
                return Err(Exit::Usage.because(message));
            }
            let is_granted =
                GRANTED.iter().any(|(name, granted)| *name == key && value(name).as_deref() == Some(granted));
            let mut listed =
                REFUSED.iter().flat_map(|(names, reason)| names.split(' ').map(move |name| (name, reason)));
            if let Some((_, reason)) = listed.find(|(name, _)| key.starts_with(name) && !is_granted) {
                return Err(Exit::Usage.because(format_args!("-X {key} has no effect, since {reason}; leave it out")));
            }
        }
        let max_age = cluster.setting("metadata.max.age.ms").map_or(LONGEST_REFRESH, Duration::from_millis);
        Ok(Self { isolation, reset, refresh: max_age.min(LONGEST_REFRESH) })
    }
}
