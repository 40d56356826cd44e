//! Topics for people to read.

use std::collections::BTreeMap;

use eilbote::admin::{PartitionInfo, Setting, TopicDescription, TopicInfo};

use super::table::Align::{Left, Right};
use super::table::table;
use super::{leaderless, replicas, under_replicated};
use crate::console::counted;

pub fn list(topics: &[TopicInfo]) -> String {
    let row = |topic: &TopicInfo| {
        [topic.name.clone(), topic.partitions.len().to_string(), replicas(topic).to_string(), state(topic)]
    };
    table([("TOPIC", Left), ("PARTITIONS", Right), ("REPLICAS", Right), ("STATE", Left)], topics.iter().map(row))
}

fn state(topic: &TopicInfo) -> String {
    let problems = [(leaderless(topic), "without a leader"), (under_replicated(topic), "under-replicated")];
    let problems: Vec<_> =
        problems.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if problems.is_empty() { "ok".into() } else { problems.join(", ") }
}

pub fn size(topic: &TopicInfo) -> String {
    let (partitions, replicas) = (topic.partitions.len() as u64, replicas(topic) as u64);
    format!("{} and {}", counted(partitions, "partition"), counted(replicas, "replica"))
}

pub fn description(TopicDescription { topic, offsets, settings, .. }: &TopicDescription, all_settings: bool) -> String {
    let ids = |ids: &[i32]| match ids {
        [] => "none".into(),
        _ => ids.iter().map(i32::to_string).collect::<Vec<_>>().join(","),
    };
    let row = |info: &PartitionInfo| {
        let [first, end] = match offsets.get(&info.partition) {
            Some(Ok(offsets)) => [offsets.start, offsets.end].map(|offset| offset.to_string()),
            _ => ["?", "?"].map(String::from),
        };
        let leader = ids(info.leader.as_ref().map(|leader| leader.id).as_slice());
        [info.partition.to_string(), leader, ids(&info.replicas), ids(&info.in_sync_replicas), first, end]
    };
    let columns = [
        ("PARTITION", Right),
        ("LEADER", Right),
        ("REPLICAS", Left),
        ("IN-SYNC", Left),
        ("FIRST", Right),
        ("END", Right),
    ];
    let partitions = table(columns, topic.partitions.iter().map(row));
    let settings = match settings {
        Ok(settings) => settings_table(settings, all_settings),
        Err(_) => "Its settings cannot be read.\n".into(),
    };
    format!("Topic {} has {}.\n\n{partitions}\n{settings}", topic.name, size(topic))
}

fn settings_table(settings: &BTreeMap<String, Setting>, all: bool) -> String {
    /// These decide whether records are taken and how long they stay, so they show even as defaults.
    const VITAL: [&str; 5] =
        ["cleanup.policy", "max.message.bytes", "min.insync.replicas", "retention.bytes", "retention.ms"];
    let shown = settings.iter().filter(|(key, setting)| all || !setting.is_default || VITAL.contains(&key.as_str()));
    let row = |(key, setting): (&String, &Setting)| {
        let value = setting.value.as_deref().unwrap_or(if setting.is_sensitive { "[hidden]" } else { "" });
        [key.clone(), value.escape_debug().to_string(), if setting.is_default { "default" } else { "topic" }.into()]
    };
    table([("SETTING", Left), ("VALUE", Left), ("FROM", Left)], shown.map(row))
}
