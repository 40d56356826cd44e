//! Getting a topic ready for records.

use std::collections::BTreeMap;
use std::time::Duration;

use eilbote::admin::{Admin, TopicInfo};
use eilbote::client::Connection;

use super::{Attempt, AttemptError, Cluster, retry};
use crate::console::{self, counted};
use crate::failure::{Exit, Failure, Result};

/// The longest wait for settings, which a command can do without.
const SETTINGS_TIMEOUT: Duration = Duration::from_secs(3);

pub fn no_such_topic(topic: &str) -> Failure {
    Exit::Failed.because(format_args!("topic {topic} does not exist; `eilbote topics` lists those that do"))
}

pub fn no_such_partition(topic: &str, partition: i32, count: usize) -> Failure {
    let count = counted(count as u64, "partition");
    Exit::Usage.because(format_args!("there is no partition {partition}: topic {topic} has {count}"))
}

impl Cluster {
    /// Waits until records can go to `topic`, and returns its number of partitions. It says so if that creates it.
    pub fn prepare_topic(&self, topic: &str) -> Result<usize> {
        if let Some(count) = self.find_topic(topic)? {
            return Ok(count);
        }
        let count = self.create_topic(topic)?;
        console::say(format_args!("Created topic {topic} with {}.", counted(count as u64, "partition")));
        Ok(count)
    }

    /// The number of `topic`'s partitions once records can go to it, or `None` if it is missing and may be created.
    pub fn find_topic(&self, topic: &str) -> Result<Option<usize>> {
        let may_create = self.setting("allow.auto.create.topics").unwrap_or(true);
        retry(self.patience, |left| match self.one_attempt(left).find_topic_blocking(topic)? {
            Some(found) => {
                self.check_partition_count(&found)?;
                self.reach_a_leader(&found, left).map(|()| Some(found.partitions.len()))
            }
            None if may_create => Ok(None),
            None => Err(AttemptError::Retriable(format!("topic {topic} does not exist, and is not created on demand"))),
        })
    }

    /// Has the brokers create `topic` on demand, and returns its number of partitions once records can go to it.
    pub fn create_topic(&self, topic: &str) -> Result<usize> {
        retry(self.patience, |left| {
            let created = self.one_attempt(left).create_topic_on_demand_blocking(topic)?;
            self.reach_a_leader(&created, left).map(|()| created.partitions.len())
        })
    }

    /// The values in effect for `topic`, if they can be read at the first try.
    pub fn topic_settings(&self, topic: &str) -> Option<BTreeMap<String, String>> {
        let settings = self.one_attempt(self.patience.min(SETTINGS_TIMEOUT)).topic_settings_blocking(topic).ok()?;
        Some(settings.into_iter().filter_map(|(key, setting)| Some((key, setting.value?))).collect())
    }

    /// For calls within a [`retry`].
    pub fn one_attempt(&self, timeout: Duration) -> Admin {
        self.admin.with_timeout(timeout).without_retries()
    }

    fn check_partition_count(&self, topic: &TopicInfo) -> Result<()> {
        let Some(asked) = self.partitions.filter(|asked| *asked as usize != topic.partitions.len()) else {
            return Ok(());
        };
        let (name, count) = (&topic.name, counted(topic.partitions.len() as u64, "partition"));
        Err(Exit::Usage.because(format_args!(
            "topic {name} exists with {count}, not {asked}; leave out --partitions, or name a new topic"
        )))
    }

    /// A broker in a container often answers, and then names an address that only the container can reach.
    fn reach_a_leader(&self, topic: &TopicInfo, left: Duration) -> Attempt<()> {
        let TopicInfo { name, partitions, reported_by, .. } = topic;
        let mut leaders: Vec<_> = partitions.iter().filter_map(|it| Some(&it.leader.as_ref()?.address)).collect();
        if leaders.contains(&reported_by) {
            return Ok(());
        }
        leaders.sort_by_key(|leader| (&leader.host, leader.port));
        leaders.dedup();
        let mut cause = format!("no partition of topic {name} has a leader");
        for leader in &leaders {
            match Connection::open(&self.config, leader, left / leaders.len() as u32).map_err(AttemptError::from) {
                Err(AttemptError::Retriable(error)) => {
                    cause =
                        format!("{reported_by} answers, but no leader of {name} at its advertised address: {error}");
                }
                opened => return opened.map(drop),
            }
        }
        Err(AttemptError::Retriable(cause))
    }
}
