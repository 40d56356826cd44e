//! ListOffsets: a partition's start or end, or the offset for a time.

use eilbote_log::Stamp;
use eilbote_wire::protocol::messages::list_offsets_request::ListOffsetsPartition;
use eilbote_wire::protocol::messages::list_offsets_response::*;
use eilbote_wire::protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::{Api, Call};
use crate::api_error::{ApiResult, ErrorFields};
use crate::hooks::{Scope, Subject};
use crate::partition::{Isolation, Partition};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const NOT_FOUND: Stamp = Stamp { offset: -1, timestamp: -1 };

impl Api for ListOffsetsRequest {
    type Answer = ListOffsetsResponse;

    fn serve(self, call: &Call) -> ListOffsetsResponse {
        let topics = self.topics.into_iter().map(|topic| {
            let partitions =
                topic.partitions.iter().map(|p| respond(call, &topic.name, p, self.isolation_level.into()));
            ListOffsetsTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        let topics = self.topics.iter();
        topics.flat_map(|t| t.partitions.iter().map(|p| Subject::partition(&t.name, p.partition_index))).collect()
    }
}

fn respond(
    call: &Call,
    topic: &str,
    wanted: &ListOffsetsPartition,
    isolation: Isolation,
) -> ListOffsetsPartitionResponse {
    let found = call.attempt(Scope::Partition(topic, wanted.partition_index), || {
        let partition = call.led_partition(topic, wanted.partition_index, wanted.current_leader_epoch)?;
        Ok((find(call, &partition, wanted.timestamp, isolation)?, partition.leader().epoch))
    });
    let response = ListOffsetsPartitionResponse::default().with_error_code(found.code());
    let (hit, epoch) = found.unwrap_or((NOT_FOUND, -1));
    response
        .with_partition_index(wanted.partition_index)
        .with_offset(hit.offset)
        .with_timestamp(hit.timestamp)
        .with_leader_epoch(if call.version >= 4 { epoch } else { -1 })
}

fn find(call: &Call, partition: &Partition, timestamp: i64, isolation: Isolation) -> ApiResult<Stamp> {
    let watermarks = partition.watermarks();
    let timestamp = match timestamp {
        LATEST => return Ok(Stamp { offset: watermarks.visible_end(isolation), ..NOT_FOUND }),
        EARLIEST => return Ok(Stamp { offset: watermarks.start, ..NOT_FOUND }),
        MAX_TIMESTAMP => partition.log.max_timestamp().unwrap_or(0),
        timestamp => timestamp,
    };
    let found = call.resources.decompression.with_large_batch_lock(|| partition.log.find_time(timestamp))?;
    Ok(found.filter(|hit| hit.offset < watermarks.visible_end(isolation)).unwrap_or(NOT_FOUND))
}
