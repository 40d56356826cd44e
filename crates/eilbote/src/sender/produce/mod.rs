//! Produce requests: [filling](request) them with batches, and handing each [response] back to its partitions.

mod encode;
mod error_codes;
mod request;
mod response;

pub(super) use encode::{DEFAULT_LIMIT, batch_limit};
pub(super) use error_codes::{Answer, AttemptError, RecordError, Remedy};
use uuid::Uuid;

use super::brokers::Backlog;
use super::partition::Serial;
use crate::accumulator::PartitionId;
use crate::cluster::ConnectionKey;

/// One Produce request in flight.
pub(super) struct InFlightRequest {
    pub key: ConnectionKey,
    /// Sorted by topic and partition.
    pub parts: Vec<Part>,
    /// The ids that the request named its topics by, sorted. A topic may have another by the time of the reply.
    topic_ids: Vec<(Uuid, usize)>,
    pub bytes: usize,
    /// About what its batches took of `buffer.memory` when they were accepted.
    pub memory: usize,
    /// All that was in flight to the broker when it left.
    pub load: usize,
    pub backlog: Backlog,
}

/// One batch in a request.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub id: PartitionId,
    serial: Serial,
    topic: usize,
    partition: i32,
}
