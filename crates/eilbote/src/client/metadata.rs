//! Reading one broker's metadata: which topics there are, and where their partitions are.

use std::fmt::Display;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use eilbote_wire::protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use eilbote_wire::topic;

use super::Connection;
use crate::cluster::{self, METADATA_VERSIONS};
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

impl Connection {
    /// What this broker says about a topic, or `None` if it knows no such topic. It never creates one.
    pub fn find_topic(&mut self, topic: &str) -> Result<Option<TopicInfo>> {
        self.metadata(&request_for(topic)?)?.topic()
    }

    pub(crate) fn metadata(&mut self, request: &MetadataRequest) -> Result<Metadata> {
        let (response, source) = (self.call(request, METADATA_VERSIONS)?, self.address().clone());
        if response.brokers.is_empty() {
            // It does not know the topics yet either.
            return Err(Error::new(ErrorKind::Broker, format!("{source} lists no brokers; it may still be starting")));
        }
        Ok(Metadata { response, source })
    }
}

/// Refuses a name that no topic can have.
pub(crate) fn topic_name(topic: &str) -> Result<TopicName> {
    if !topic::is_valid_name(topic) {
        return Err(invalid(format!("`{topic:.250}` cannot name a topic: {}", topic::NAME_RULE)));
    }
    Ok(cluster::topic_name(topic))
}

/// Asks about `topic` without creating it.
pub(crate) fn request_for(topic: &str) -> Result<MetadataRequest> {
    topic_name(topic).map(|_| cluster::metadata::request(&[topic]))
}

/// Fails unless a broker's error `code` about `subject` is 0.
pub(crate) fn check_code(subject: impl Display, code: i16, detail: Option<&str>) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(Error::from_broker(subject, code, detail)) }
}

/// A response that lists at least one broker.
#[derive(Clone)]
pub(crate) struct Metadata {
    pub response: MetadataResponse,
    /// The broker that sent it.
    pub source: Address,
}

impl Metadata {
    pub fn topics(&self) -> Result<Vec<TopicInfo>> {
        self.response.topics.iter().map(|topic| self.info(topic)).collect()
    }

    /// The topic that was asked about, if it exists.
    pub fn topic(&self) -> Result<Option<TopicInfo>> {
        let exists = |it: &&MetadataResponseTopic| it.error_code != ResponseError::UnknownTopicOrPartition.code();
        self.response.topics.first().filter(exists).map(|topic| self.info(topic)).transpose()
    }

    pub fn controller(&self) -> Result<Leader> {
        let missing = || Error::new(ErrorKind::Broker, "the cluster has no controller");
        self.broker(self.response.controller_id).ok_or_else(missing)
    }

    /// The addresses that the brokers advertise.
    pub fn addresses(&self) -> impl Iterator<Item = Address> {
        self.response.brokers.iter().filter_map(|broker| Some(self.broker(broker.node_id)?.address))
    }

    fn broker(&self, id: BrokerId) -> Option<Leader> {
        let broker = self.response.brokers.iter().find(|broker| broker.node_id == id)?;
        let address = Address { host: broker.host.to_string(), port: broker.port.try_into().ok()? };
        Some(Leader { id: id.0, address })
    }

    fn info(&self, topic: &MetadataResponseTopic) -> Result<TopicInfo> {
        let name = topic.name.as_ref().map_or_else(String::new, |name| name.to_string());
        check_code(format_args!("topic {name}"), topic.error_code, None)?;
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
