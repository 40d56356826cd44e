//! Which topics there are, and where their partitions are.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use eilbote_wire::protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use eilbote_wire::protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use eilbote_wire::topic;

use super::call::{Call, To, check};
use crate::config::{Address, invalid};
use crate::error::{Error, ErrorKind, Result};

/// A topic and its partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicInfo {
    /// Its name.
    pub name: String,
    /// What tells it from an earlier topic of that name, as Kafka's tools print it. Brokers before 2.8 give none.
    pub id: Option<String>,
    /// Whether Kafka keeps it for itself, as it does `__consumer_offsets`.
    pub is_internal: bool,
    /// In the order of their numbers.
    pub partitions: Vec<PartitionInfo>,
    /// The broker that said all this.
    pub reported_by: Address,
}

/// Where a partition is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// Its number, from 0.
    pub partition: i32,
    /// `None` while it can be neither read nor written.
    pub leader: Option<Leader>,
    /// The ids of the brokers that have a copy.
    pub replicas: Vec<i32>,
    /// Those of them whose copy is up to date.
    pub in_sync_replicas: Vec<i32>,
}

/// The broker that serves a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// Its `node.id`.
    pub id: i32,
    /// As it is advertised, before any rewriting.
    pub address: Address,
}

pub(super) fn list(call: &Call<'_>) -> Result<Vec<TopicInfo>> {
    let metadata = Metadata::ask(call, MetadataRequest::default().with_topics(None))?;
    let mut topics = metadata.response.topics.iter().map(|topic| metadata.info(topic)).collect::<Result<Vec<_>>>()?;
    topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(topics)
}

pub(super) fn find(call: &Call<'_>, topic: &str) -> Result<Option<TopicInfo>> {
    Metadata::about(call, topic)?.topic()
}

pub(super) fn demand(call: &Call<'_>, topic: &str) -> Result<TopicInfo> {
    let missing = || format!("topic {topic} does not exist, and is not created on demand");
    let metadata = Metadata::ask(call, request_for(topic)?.with_allow_auto_topic_creation(true))?;
    metadata.topic()?.ok_or_else(|| Error::new(ErrorKind::Broker, missing()))
}

pub(super) fn topic_name(topic: &str) -> Result<TopicName> {
    if !topic::is_valid_name(topic) {
        return Err(invalid(format!("`{topic:.250}` cannot name a topic: {}", topic::NAME_RULE)));
    }
    Ok(TopicName(topic.to_owned().into()))
}

fn request_for(topic: &str) -> Result<MetadataRequest> {
    let topic = MetadataRequestTopic::default().with_name(Some(topic_name(topic)?));
    Ok(MetadataRequest::default().with_topics(Some(vec![topic])))
}

pub(super) struct Metadata {
    response: MetadataResponse,
    source: Address,
}

impl Metadata {
    pub fn about(call: &Call<'_>, topic: &str) -> Result<Self> {
        Self::ask(call, request_for(topic)?.with_allow_auto_topic_creation(false))
    }

    fn ask(call: &Call<'_>, request: MetadataRequest) -> Result<Self> {
        call.connected(To::Any, |connection| {
            // Before version 4 a broker cannot be told not to create the topics.
            let (response, source) = (connection.call(&request, 4..=12)?, connection.address().clone());
            if response.brokers.is_empty() {
                // It does not know the topics yet either.
                return Err(Error::new(ErrorKind::Broker, format!("{source} lists no brokers; it may be starting")));
            }
            Ok(Self { response, source })
        })
    }

    /// The one that was asked about, if it exists.
    pub fn topic(&self) -> Result<Option<TopicInfo>> {
        let exists = |it: &&MetadataResponseTopic| it.error_code != ResponseError::UnknownTopicOrPartition.code();
        self.response.topics.first().filter(exists).map(|topic| self.info(topic)).transpose()
    }

    pub fn controller(&self) -> Result<Leader> {
        let missing = || Error::new(ErrorKind::Broker, "the cluster has no controller");
        self.broker(self.response.controller_id).ok_or_else(missing)
    }

    fn broker(&self, id: BrokerId) -> Option<Leader> {
        let broker = self.response.brokers.iter().find(|broker| broker.node_id == id)?;
        let address = Address { host: broker.host.to_string(), port: broker.port.try_into().ok()? };
        Some(Leader { id: id.0, address })
    }

    fn info(&self, topic: &MetadataResponseTopic) -> Result<TopicInfo> {
        let name = topic.name.as_ref().map_or_else(String::new, |name| name.to_string());
        check(format_args!("topic {name}"), topic.error_code, None)?;
        let mut partitions: Vec<_> = topic.partitions.iter().map(|partition| self.partition(partition)).collect();
        partitions.sort_unstable_by_key(|info| info.partition);
        let id = (!topic.topic_id.is_nil()).then(|| URL_SAFE_NO_PAD.encode(topic.topic_id));
        Ok(TopicInfo { name, id, is_internal: topic.is_internal, partitions, reported_by: self.source.clone() })
    }

    fn partition(&self, partition: &MetadataResponsePartition) -> PartitionInfo {
        let ids = |brokers: &[BrokerId]| brokers.iter().map(|id| id.0).collect();
        PartitionInfo {
            partition: partition.partition_index,
            leader: self.broker(partition.leader_id),
            replicas: ids(&partition.replica_nodes),
            in_sync_replicas: ids(&partition.isr_nodes),
        }
    }
}
