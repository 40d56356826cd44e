//! What goes back to a client.

use std::fmt::Display;
use std::sync::Arc;

use eilbote_log::Slice;
use eilbote_wire::frame::encode_response;
use eilbote_wire::protocol::messages::*;

use crate::partition::Partition;
use crate::resources::Permit;

/// A response's frame, ready to be sent; or nothing, for `acks=0`.
#[derive(Default)]
pub(crate) struct Reply {
    pub bytes: Vec<u8>,
    /// Records that go straight from their files, each at a position in `bytes`.
    pub slices: Vec<(usize, Slice)>,
    /// It may be sent once these partitions are durable up to these offsets.
    pub unsynced: Vec<(i64, Arc<Partition>)>,
    /// Only a large reply holds a memory permit.
    pub memory: Option<Permit>,
    /// The descriptors for its `slices`.
    pub _files: Option<Permit>,
}

impl Reply {
    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity() + size_of_val(&self.slices[..]) + size_of_val(&self.unsynced[..])
    }
}

impl From<Vec<u8>> for Reply {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Disconnect {
    #[error(transparent)]
    Socket(#[from] std::io::Error),
    #[error(transparent)]
    Wire(#[from] eilbote_wire::Error),
    #[error("{0}")]
    Refused(String),
    #[error("a fault was injected")]
    Injected,
}

impl Disconnect {
    pub fn malformed(cause: impl Display) -> Self {
        Self::Refused(format!("a malformed request: {cause}"))
    }
}

/// What a handler returns.
pub(super) trait Answer {
    fn throttle(&mut self, ms: i32);
    fn into_reply(self, version: i16, correlation_id: i32) -> Result<Reply, Disconnect>;
}

macro_rules! plain_answers {
    ($($response:ty),* $(,)?) => {$(
        impl Answer for $response {
            fn throttle(&mut self, ms: i32) {
                self.throttle_time_ms = ms;
            }

            fn into_reply(self, version: i16, correlation_id: i32) -> Result<Reply, Disconnect> {
                Ok(encode_response(&self, version, correlation_id)?.into())
            }
        }
    )*};
}

plain_answers![
    AddOffsetsToTxnResponse,
    AddPartitionsToTxnResponse,
    AlterConfigsResponse,
    ApiVersionsResponse,
    ConsumerGroupHeartbeatResponse,
    CreatePartitionsResponse,
    CreateTopicsResponse,
    DeleteGroupsResponse,
    DeleteRecordsResponse,
    DeleteTopicsResponse,
    DescribeClusterResponse,
    DescribeConfigsResponse,
    DescribeGroupsResponse,
    EndTxnResponse,
    FindCoordinatorResponse,
    HeartbeatResponse,
    IncrementalAlterConfigsResponse,
    InitProducerIdResponse,
    JoinGroupResponse,
    LeaveGroupResponse,
    ListGroupsResponse,
    ListOffsetsResponse,
    MetadataResponse,
    OffsetCommitResponse,
    OffsetFetchResponse,
    ProduceResponse,
    SyncGroupResponse,
    TxnOffsetCommitResponse,
];

impl Answer for SaslHandshakeResponse {
    fn throttle(&mut self, _: i32) {}

    fn into_reply(self, version: i16, correlation_id: i32) -> Result<Reply, Disconnect> {
        Ok(encode_response(&self, version, correlation_id)?.into())
    }
}
