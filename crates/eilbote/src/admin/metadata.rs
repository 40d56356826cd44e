//! Asking any broker which topics there are, and where their partitions are.

use eilbote_wire::protocol::messages::MetadataRequest;

use super::call::{Call, To};
use crate::client::metadata::{Metadata, TopicInfo, request_for};
use crate::error::{Error, ErrorKind, Result};

pub(super) fn list(call: &Call<'_>) -> Result<Vec<TopicInfo>> {
    let mut topics = ask(call, &MetadataRequest::default().with_topics(None))?.topics()?;
    topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(topics)
}

pub(super) fn about(call: &Call<'_>, topic: &str) -> Result<Metadata> {
    ask(call, &request_for(topic)?)
}

pub(super) fn find(call: &Call<'_>, topic: &str) -> Result<Option<TopicInfo>> {
    about(call, topic)?.topic()
}

pub(super) fn demand(call: &Call<'_>, topic: &str) -> Result<TopicInfo> {
    let missing = || format!("topic {topic} does not exist, and is not created on demand");
    let metadata = ask(call, &request_for(topic)?.with_allow_auto_topic_creation(true))?;
    metadata.topic()?.ok_or_else(|| Error::new(ErrorKind::Broker, missing()))
}

fn ask(call: &Call<'_>, request: &MetadataRequest) -> Result<Metadata> {
    call.connected(To::Any, |connection| connection.metadata(request))
}
