//! Asking where a topic's partitions are.

use std::collections::BTreeMap;

use eilbote::Address;
use eilbote::client::Connection;
use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use eilbote_wire::protocol::messages::{MetadataRequest, TopicName};

use super::trouble::{Attempt, Trouble};
use crate::console::counted;
use crate::failure::{Exit, Failure};

/// What the broker should do if it does not have the topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    #[allow(dead_code)]
    Create,
    Leave,
}

/// Each partition's leader, if it has one.
pub type Layout = BTreeMap<i32, Option<Address>>;

pub fn topic_name(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}

pub fn no_such_partition(topic: &str, partition: i32, count: usize) -> Failure {
    let count = counted(count as u64, "partition");
    Exit::Usage.because(format_args!("there is no partition {partition}: topic {topic} has {count}"))
}

/// `None` if there is no such topic.
pub fn describe(connection: &mut Connection, topic: &str, if_missing: IfMissing) -> Attempt<Option<Layout>> {
    let request = MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic_name(topic)))]))
        .with_allow_auto_topic_creation(if_missing == IfMissing::Create);
    let response = connection.call(&request, 4..=12)?;
    let described = response.topics.first().filter(|t| t.error_code != ResponseError::UnknownTopicOrPartition.code());
    let Some(described) = described else { return Ok(None) };
    Trouble::check(format_args!("topic {topic}"), described.error_code)?;
    let address = |id| {
        let broker = response.brokers.iter().find(|broker| broker.node_id == id)?;
        Some(Address { host: broker.host.to_string(), port: broker.port.try_into().ok()? })
    };
    let partitions = described.partitions.iter();
    Ok(Some(partitions.map(|partition| (partition.partition_index, address(partition.leader_id))).collect()))
}
