//! One Fetch request, for tools that read a topic back. It joins no group and stores no offsets.

use std::time::Duration;

use bytes::Bytes;
use eilbote_wire::protocol::messages::FetchRequest;
use eilbote_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use eilbote_wire::protocol::messages::fetch_response::PartitionData;

use super::Connection;
use super::metadata::{check_code, topic_name};
use crate::error::Result;

/// The [`code`](crate::Error::code) of a fetch from an offset that the partition does not have.
pub const OFFSET_OUT_OF_RANGE: i16 = 1;

/// How far a fetch may read, as with Kafka's `isolation.level`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Up to the high watermark.
    Uncommitted = 0,
    /// Up to the oldest open transaction. Aborted records still come, with a list of their transactions.
    Committed = 1,
}

/// What to [`fetch`](Connection::fetch).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Fetch<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// Each partition with the offset to start at. The response fills up in this order.
    pub offsets: &'a [(i32, i64)],
    /// [`Isolation::Committed`] unless changed.
    pub isolation: Isolation,
    /// How long the broker may wait while it has no records; not at all unless changed. Keep it below the
    /// connection's timeout.
    pub max_wait: Duration,
    /// The limit for the whole response, 8 MiB unless changed. The first batch comes whole even if it is larger.
    pub max_bytes: i32,
    /// The limit for each partition, 4 MiB unless changed.
    pub max_partition_bytes: i32,
}

impl<'a> Fetch<'a> {
    /// A fetch from `topic` that starts at each `(partition, offset)`.
    pub fn new(topic: &'a str, offsets: &'a [(i32, i64)]) -> Self {
        let (isolation, max_wait) = (Isolation::Committed, Duration::ZERO);
        Self { topic, offsets, isolation, max_wait, max_bytes: 8 << 20, max_partition_bytes: 4 << 20 }
    }
}

/// One partition's part of the response to a fetch.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FetchedPartition {
    /// Record batches in Kafka's format. The first may begin before the offset, and the last may be cut off.
    pub batches: Bytes,
    /// The offset behind the last record that all in-sync replicas have.
    pub high_watermark: i64,
    /// Where the oldest open transaction begins, or else the high watermark.
    pub last_stable_offset: i64,
    /// With [`Isolation::Committed`], the aborted transactions that have records in `batches`.
    pub aborted: Vec<AbortedTransaction>,
}

/// A transaction whose records are to be skipped, up to its producer's next abort marker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct AbortedTransaction {
    /// The producer id in its batches.
    pub producer_id: i64,
    /// The offset of its first record.
    pub first_offset: i64,
}

impl Connection {
    /// Fetches from partitions that this broker leads. Returns each partition's number with its batches, or with the
    /// broker's refusal, such as [`OFFSET_OUT_OF_RANGE`].
    pub fn fetch(&mut self, fetch: &Fetch<'_>) -> Result<Vec<(i32, Result<FetchedPartition>)>> {
        let Fetch { topic, offsets, .. } = *fetch;
        let partitions = offsets.iter().map(|&(partition, offset)| {
            let asked = FetchPartition::default().with_partition(partition).with_fetch_offset(offset);
            asked.with_partition_max_bytes(fetch.max_partition_bytes)
        });
        let asked = FetchTopic::default().with_topic(topic_name(topic)?).with_partitions(partitions.collect());
        let request = FetchRequest::default()
            .with_max_wait_ms(fetch.max_wait.as_millis().try_into().unwrap_or(i32::MAX))
            .with_min_bytes(1)
            .with_max_bytes(fetch.max_bytes)
            .with_isolation_level(fetch.isolation as i8)
            .with_topics(vec![asked]);
        // From version 13 on a topic goes by its id.
        let response = self.call(&request, 4..=12)?;
        check_code(format_args!("topic {topic}"), response.error_code, None)?;
        let answers = response.responses.into_iter().flat_map(|topic| topic.partitions);
        Ok(answers.map(|data| (data.partition_index, read(fetch, data))).collect())
    }
}

fn read(fetch: &Fetch<'_>, data: PartitionData) -> Result<FetchedPartition> {
    let (topic, partition) = (fetch.topic, data.partition_index);
    if data.error_code != 0 {
        let offset = fetch.offsets.iter().find(|(asked, _)| *asked == partition).map_or(-1, |(_, offset)| *offset);
        check_code(format_args!("{topic}, partition {partition}, offset {offset}"), data.error_code, None)?;
    }
    let aborted = data.aborted_transactions.iter().flatten();
    let aborted = aborted.map(|it| AbortedTransaction { producer_id: it.producer_id.0, first_offset: it.first_offset });
    Ok(FetchedPartition {
        aborted: aborted.collect(),
        batches: data.records.unwrap_or_default(),
        high_watermark: data.high_watermark,
        last_stable_offset: data.last_stable_offset,
    })
}
