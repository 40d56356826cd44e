//! A topic that records go to: whether it exists, how long it keeps records, and where an envelope belongs in it.

use std::cell::OnceCell;
use std::num::NonZeroU32;
use std::time::Duration;

use eilbote::Placement;
use jiff::{SignedDuration, Timestamp};

use super::args::Args;
use crate::cluster::{Cluster, no_such_partition};
use crate::console::{self, counted};
use crate::failure::Result;
use crate::format::Entry;

/// How long a load that needs no cluster waits for one.
const GLANCE: Duration = Duration::from_secs(1);

/// What we know of a topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// With that many partitions.
    Exists(NonZeroU32),
    Missing,
    /// No cluster was named, or none answered a load that goes to a spool.
    Unknown,
}

pub struct Target {
    pub name: String,
    pub presence: Presence,
    /// In milliseconds, if the topic deletes records by the timestamps that we give them.
    retention: OnceCell<Option<i64>>,
    has_noted_other_width: bool,
}

impl Presence {
    fn of(partitions: Option<usize>) -> Self {
        partitions.and_then(|count| NonZeroU32::new(count as u32)).map_or(Self::Missing, Self::Exists)
    }

    /// Asks once, and briefly.
    pub fn glance(cluster: &Cluster, topic: &str) -> Self {
        let found = cluster.one_attempt(cluster.patience.min(GLANCE)).find_topic_blocking(topic);
        found.map_or(Self::Unknown, |found| Self::of(found.map(|topic| topic.partitions.len())))
    }

    pub fn partitions(self) -> Option<NonZeroU32> {
        if let Self::Exists(count) = self { Some(count) } else { None }
    }
}

impl Target {
    /// Creates nothing.
    pub fn find(args: &Args, cluster: Option<&Cluster>, name: &str) -> Result<Self> {
        let presence = match cluster {
            Some(cluster) if args.spool.is_some() => Presence::glance(cluster, name),
            Some(cluster) => Presence::of(cluster.find_topic(name)?),
            None if args.cluster.local.is_some() => Presence::Missing,
            None => Presence::Unknown,
        };
        let target = Self { name: name.to_owned(), presence, retention: OnceCell::new(), has_noted_other_width: false };
        target.check_partition(args).map(|()| target)
    }

    /// Returns its number of partitions.
    pub fn create(&mut self, cluster: &Cluster) -> Result<usize> {
        cluster.create_topic(&self.name).inspect(|count| self.presence = Presence::of(Some(*count)))
    }

    pub fn check_partition(&self, args: &Args) -> Result<()> {
        match (args.partition, self.presence) {
            (Some(partition @ 0..), Presence::Exists(count)) if partition as u32 >= count.get() => {
                Err(no_such_partition(&self.name, partition, count.get() as usize))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a record that the broker would acknowledge and then delete.
    #[inline]
    pub fn check_age(&self, cluster: &Cluster, timestamp: i64, now: i64) -> std::result::Result<(), String> {
        let read = || self.presence.partitions().and_then(|_| read_retention(cluster, &self.name));
        match *self.retention.get_or_init(read) {
            Some(retention) if now.saturating_sub(timestamp) > retention => Err(self.expired(timestamp, retention)),
            _ => Ok(()),
        }
    }

    #[cold]
    fn expired(&self, timestamp: i64, retention: i64) -> String {
        let time = Timestamp::from_millisecond(timestamp).unwrap_or_default();
        let unit = if (1_000_000_000..10_000_000_000).contains(&timestamp) { " (is it in seconds?)" } else { "" };
        let days = retention / 86_400_000;
        let kept = match retention % 86_400_000 {
            0 => counted(days as u64, "day"),
            _ => format!("{:#}", SignedDuration::from_millis(retention)),
        };
        format!(
            "the timestamp is {time}{unit}, and topic {} keeps records for {kept}, so the broker would soon delete \
             this one; raise the topic's retention.ms, or pass --allow-expired to send it all the same",
            self.name
        )
    }

    /// The partition for an envelope that names `named`; `None` leaves it to the partitioner.
    ///
    /// The number of a partition that a record was read from means the same here only if the topics are equally wide.
    pub fn place(
        &mut self,
        entry: &Entry<'_>,
        named: i32,
        placement: &Placement,
    ) -> std::result::Result<Option<i32>, String> {
        let was_read = entry.offset.is_some() || entry.partitions.is_some();
        let (here, there) = (self.presence.partitions(), entry.partitions.and_then(|it| NonZeroU32::new(it as u32)));
        match (here, there, entry.key) {
            _ if !was_read || here.is_some() && here == there => Ok(Some(named)),
            // One partition keeps the order of those that it takes.
            (Some(here), _, None) => Ok(Some((named as u32 % here) as i32)),
            (None, _, None) => Ok(Some(named)),
            (Some(here), Some(there), Some(_)) => {
                self.note_other_width(here, there);
                Ok(None)
            }
            (Some(NonZeroU32::MIN), None, Some(_)) => Ok(None),
            (Some(here), None, key) if placement.partition(key, here).is_ok_and(|it| it == Some(named)) => {
                Ok(Some(named))
            }
            _ => Err(format!(
                "the record was read from partition {named}, and its key may belong on another in topic {}; \
                 pass --keep-partitions if both topics have as many partitions, or -p -1 to place keys anew",
                self.name
            )),
        }
    }

    fn note_other_width(&mut self, here: NonZeroU32, there: NonZeroU32) {
        if !std::mem::replace(&mut self.has_noted_other_width, true) {
            let (name, there) = (&self.name, counted(there.get().into(), "partition"));
            console::note(format_args!(
                "The envelopes' topic has {there} and {name} has {here}, so keys are placed anew."
            ));
        }
    }
}

fn read_retention(cluster: &Cluster, topic: &str) -> Option<i64> {
    let settings = cluster.topic_settings(topic)?;
    let deletes = settings.get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
    let keeps_our_time = settings.get("message.timestamp.type").is_none_or(|kind| kind == "CreateTime");
    settings.get("retention.ms")?.parse().ok().filter(|millis| *millis >= 0 && deletes && keeps_our_time)
}
