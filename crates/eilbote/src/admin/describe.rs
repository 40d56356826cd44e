//! All that can be learned about one topic.

use std::collections::BTreeMap;
use std::ops::Range;

use super::call::Call;
use super::offsets::{self, Leaderless, Position};
use super::settings::{self, Setting};
use super::{TopicInfo, metadata};
use crate::error::Result;

/// A topic with its offsets and settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TopicDescription {
    /// Its partitions, with their leaders and replicas.
    pub topic: TopicInfo,
    /// For each partition, from its [first](Position::First) offset to its [end](Position::End), or why that is not
    /// known. Compaction and transactions leave offsets without a record.
    pub offsets: BTreeMap<i32, Result<Range<i64>>>,
    /// By name, or why they cannot be read.
    pub settings: Result<BTreeMap<String, Setting>>,
}

pub(super) fn describe(call: &Call<'_>, name: &str) -> Result<Option<TopicDescription>> {
    let Some(topic) = call.retry(|| metadata::find(call, name))? else { return Ok(None) };
    let part = call.first_half();
    let settings = part.retry(|| settings::of_topic(&part, name));

    let firsts = offsets::collect(&call.first_half(), &topic, Position::First, Leaderless::Report);
    let mut answering = topic.clone();
    answering.partitions.retain(|info| matches!(firsts.get(&info.partition), Some(Ok(_))));
    let mut ends = offsets::collect(call, &answering, Position::End, Leaderless::Report);
    let offsets = firsts.into_iter().map(|(partition, first)| {
        let end = ends.remove(&partition).unwrap_or_else(|| first.clone());
        (partition, first.and_then(|first| Ok(first..end?)))
    });
    Ok(Some(TopicDescription { topic, offsets: offsets.collect(), settings }))
}
