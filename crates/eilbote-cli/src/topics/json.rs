//! Topics for programs to read.

use eilbote::admin::{PartitionInfo, Setting, TopicDescription, TopicInfo};
use serde_json::{Map, Value, json};

use super::{leaderless, replicas, under_replicated};
use crate::console;
use crate::failure;

pub fn print(value: Value) -> failure::Result<()> {
    console::output(format!("{value}\n"))
}

pub fn summary(topic: &TopicInfo) -> Value {
    json!({
        "topic": topic.name,
        "id": topic.id,
        "internal": topic.is_internal,
        "partition_count": topic.partitions.len(),
        "replica_count": replicas(topic),
        "leaderless": leaderless(topic),
        "under_replicated": under_replicated(topic),
    })
}

pub fn description(TopicDescription { topic, offsets, settings, .. }: &TopicDescription) -> Value {
    let partition = |info: &PartitionInfo| {
        let offsets = offsets.get(&info.partition).map(Result::as_ref);
        let known = offsets.and_then(Result::ok);
        json!({
            "partition": info.partition,
            "leader": info.leader.as_ref().map(|leader| leader.id),
            "leader_address": info.leader.as_ref().map(|leader| leader.address.to_string()),
            "replicas": info.replicas,
            "in_sync_replicas": info.in_sync_replicas,
            "first_offset": known.map(|offsets| offsets.start),
            "end_offset": known.map(|offsets| offsets.end),
            "error": offsets.and_then(Result::err).map(ToString::to_string),
        })
    };
    let setting = |(key, Setting { value, is_default, is_sensitive, .. }): (&String, &Setting)| {
        (key.clone(), json!({ "value": value, "default": is_default, "sensitive": is_sensitive }))
    };
    let mut object = summary(topic);
    object["partitions"] = topic.partitions.iter().map(partition).collect();
    object["settings"] = settings.as_ref().ok().map(|it| it.iter().map(setting).collect::<Map<_, _>>()).into();
    object["settings_error"] = settings.as_ref().err().map(ToString::to_string).into();
    object
}
