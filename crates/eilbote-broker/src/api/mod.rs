//! Decodes requests, hands each to the file of its kind and encodes the answers.

mod body;
mod call;
mod configs;
mod discovery;
mod fetch;
mod group_admin;
mod list_offsets;
mod membership;
mod metadata;
mod offsets;
mod produce;
mod reply;
mod topic_admin;
mod transactions;

use std::cell::Cell;
use std::collections::HashSet;
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::time::Instant;

use bytes::Bytes;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::Request;

use self::call::Call;
pub(crate) use self::call::Peer;
use self::reply::Answer;
pub(crate) use self::reply::{Disconnect, Reply};
use crate::hooks::{NoHooks, RequestHooks, SeenRequest, Subject};
use crate::limits;

/// How often a name that is repeated for each partition is held at once, also as JSON.
const NAME_COPIES: usize = 8;

/// A request that the broker serves.
trait Api: Request {
    type Answer: Answer;

    fn serve(self, call: &Call) -> Self::Answer;

    /// The bytes of the names that it gives once and that serving it repeats for each partition.
    fn repeated_bytes(&self) -> usize {
        0
    }

    /// At most how much of what the broker holds is copied into its answer, in bytes.
    fn reported_bytes(&self, _call: &Call) -> usize {
        0
    }

    /// The topics and partitions it names, for the hooks.
    fn subjects(&self, _call: &Call) -> Vec<Subject> {
        Vec::new()
    }
}

struct Served {
    key: i16,
    versions: RangeInclusive<i16>,
    run: fn(&Peer, Bytes, i16) -> Result<Reply, Disconnect>,
}

const fn served<R: Api>(versions: RangeInclusive<i16>) -> Served {
    Served { key: R::KEY, versions, run: run::<R> }
}

const SERVED: &[Served] = &[
    // Like Kafka 4 it takes version 3 and up but lists 0, without which older librdkafka does not compress.
    served::<ProduceRequest>(0..=13),
    served::<FetchRequest>(4..=11),
    served::<ListOffsetsRequest>(1..=7),
    served::<MetadataRequest>(0..=13),
    served::<FindCoordinatorRequest>(0..=6),
    served::<ApiVersionsRequest>(0..=5),
    served::<InitProducerIdRequest>(0..=5),
    served::<AddPartitionsToTxnRequest>(0..=3),
    served::<AddOffsetsToTxnRequest>(0..=4),
    served::<EndTxnRequest>(0..=5),
    served::<TxnOffsetCommitRequest>(0..=5),
    served::<OffsetCommitRequest>(2..=8),
    served::<OffsetFetchRequest>(1..=7),
    served::<JoinGroupRequest>(0..=8),
    served::<SyncGroupRequest>(0..=5),
    served::<HeartbeatRequest>(0..=4),
    served::<LeaveGroupRequest>(0..=5),
    served::<ConsumerGroupHeartbeatRequest>(0..=1),
    served::<ListGroupsRequest>(0..=5),
    served::<DescribeGroupsRequest>(0..=6),
    served::<DeleteGroupsRequest>(0..=2),
    served::<CreateTopicsRequest>(2..=7),
    served::<CreatePartitionsRequest>(0..=3),
    served::<DeleteTopicsRequest>(1..=6),
    served::<DeleteRecordsRequest>(0..=2),
    served::<DescribeConfigsRequest>(1..=4),
    served::<AlterConfigsRequest>(0..=2),
    served::<IncrementalAlterConfigsRequest>(0..=1),
    served::<DescribeClusterRequest>(0..=2),
    served::<SaslHandshakeRequest>(0..=1),
];

impl Served {
    /// Its versions, less those that a hook has taken away.
    fn versions(&self, peer: &Peer) -> RangeInclusive<i16> {
        let cap = peer.hooks.and_then(|hooks| hooks.max_version(self.key));
        *self.versions.start()..=cap.unwrap_or(i16::MAX).min(*self.versions.end())
    }
}

/// Serves the request in `frame`. Like Kafka, it closes the connection on one that it has not advertised or cannot read.
pub(crate) fn serve(peer: &Peer, frame: Bytes) -> Result<Reply, Disconnect> {
    let Some(&[k0, k1, v0, v1, correlation_id @ ..]) = frame.first_chunk::<8>() else {
        return Err(Disconnect::Refused("a request is shorter than its header".into()));
    };
    let (key, version) = (i16::from_be_bytes([k0, k1]), i16::from_be_bytes([v0, v1]));
    match SERVED.iter().find(|api| api.key == key) {
        Some(api) if api.versions(peer).contains(&version) => (api.run)(peer, frame, version),
        Some(api) if key == ApiVersionsRequest::KEY => {
            let hooks = observe(peer, key, version, &frame, |_| ());
            hooks.before_request()?;
            hooks.before_reply(discovery::too_new(api, peer).into_reply(0, i32::from_be_bytes(correlation_id))?)
        }
        _ => {
            observe(peer, key, version, &frame, |_| ());
            Err(Disconnect::Refused(format!("version {version} of the API {key} is not served")))
        }
    }
}

fn run<R: Api>(peer: &Peer, frame: Bytes, version: i16) -> Result<Reply, Disconnect> {
    let (header, request, decoded) = body::decode::<R>(&frame, version, &peer.cluster.resources.decoding)?;
    if request.repeated_bytes() > limits::OFFSET_NAME_BYTES {
        return Err(Disconnect::Refused("a request has too many partitions for names of such a length".into()));
    }
    let client_id = header.client_id.unwrap_or_default();
    let (frame_bytes, decoded, memory) = (frame.len(), Cell::new(decoded), Cell::default());
    let mut call = Call { peer, version, client_id, hooks: Box::new(NoHooks), frame_bytes, decoded, memory };
    call.hooks = observe(peer, R::KEY, version, &frame, |seen| {
        (seen.client_id, seen.subjects) = (call.client_id.to_string(), request.subjects(&call));
    });

    call.hooks.before_request()?;
    call.reserve(NAME_COPIES * request.repeated_bytes() + request.reported_bytes(&call));
    let mut answer = request.serve(&call);
    answer.throttle(call.hooks.throttle_ms());
    let mut reply = answer.into_reply(version, header.correlation_id)?;
    call.reserve(reply.memory_bytes());
    reply.memory = call.memory.take();
    let bytes = reply.memory_bytes();
    reply.memory.iter_mut().for_each(|permit| permit.shrink_to(bytes));
    call.hooks.before_reply(reply)
}

/// Each of a request's `items` once, so that a short request cannot ask for an endless reply.
fn distinct<T, K: Hash + Eq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(move |item| seen.insert(key(item)))
}

/// Shows a request to the node's hooks, if it has any, and returns the hooks for that request.
fn observe(
    peer: &Peer,
    key: i16,
    version: i16,
    frame: &[u8],
    fill: impl FnOnce(&mut SeenRequest),
) -> Box<dyn RequestHooks> {
    let (Some(hooks), Ok(api)) = (peer.hooks, ApiKey::try_from(key)) else { return Box::new(NoHooks) };
    let (client_id, subjects) = Default::default();
    let (node, connection, bytes, at) = (peer.node, peer.connection, frame.len(), Instant::now());
    let mut seen = SeenRequest { api, version, node, connection, client_id, bytes, at, subjects };
    fill(&mut seen);
    hooks.on_request(seen)
}
