//! What all who ask for metadata have in common.

use eilbote_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use eilbote_wire::protocol::messages::{MetadataRequest, MetadataResponse};

use super::topic_name;
use crate::config::Address;
use crate::error::{Error, ErrorKind, Result};

/// Asks about the brokers and `topics`, and creates none of them.
pub(crate) fn request(topics: &[impl AsRef<str>]) -> MetadataRequest {
    let topics = topics.iter().map(|name| MetadataRequestTopic::default().with_name(Some(topic_name(name.as_ref()))));
    MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false)
}

/// Fails if the broker at `address` names another cluster than `expected`. One that names none passes.
pub(crate) fn check_cluster(address: &Address, response: &MetadataResponse, expected: &str) -> Result<()> {
    let Some(id) = response.cluster_id.as_deref().filter(|id| *id != expected) else { return Ok(()) };
    let message = format!("{address} belongs to cluster {id}, not {expected}; check bootstrap.servers and cluster.id");
    Err(Error::new(ErrorKind::Config, message))
}
