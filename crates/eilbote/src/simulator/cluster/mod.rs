//! A model of Kafka. It shares no logic with the embedded broker, so that the two cannot share a mistake.

mod coordinator;
mod log;
mod metadata;
mod produce;
mod transactions;

use std::time::Instant;

use bytes::Bytes;
use eilbote_wire::frame::encode_response;
use eilbote_wire::protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};
use eilbote_wire::protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader};
use eilbote_wire::protocol::protocol::{Request, decode_request_header_from_buffer};
pub use log::{Log, Stored, Visibility};
use metadata::{Layout, Partition};
pub use metadata::{MOST_TOPICS, topic_name};
pub use produce::QUOTA_BURST;

use super::World;
use super::faults::Fault;
use super::scenario::{Release, Scenario, one_in, pick};
use super::tasks::now;
use crate::config::Address;
use crate::net::transport::Versions;

/// The newest version of each request, by release.
const NEWEST: [(ApiKey, [i16; 4]); 9] = [
    (ApiKey::ApiVersions, [2, 3, 4, 4]),
    (ApiKey::Produce, [7, 8, 11, 13]),
    (ApiKey::Metadata, [7, 9, 12, 13]),
    (ApiKey::FindCoordinator, [2, 3, 6, 6]),
    (ApiKey::InitProducerId, [1, 4, 5, 5]),
    (ApiKey::AddPartitionsToTxn, [1, 2, 5, 5]),
    (ApiKey::AddOffsetsToTxn, [1, 2, 4, 4]),
    (ApiKey::EndTxn, [1, 2, 4, 5]),
    (ApiKey::TxnOffsetCommit, [2, 3, 4, 6]),
];
/// The log that holds the consumer group's offsets.
const OFFSETS_LOG: usize = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Node(usize),
    /// A broker of another cluster, at an address that used to be ours.
    Stranger,
}

pub enum Response {
    Frame(Vec<u8>),
    Silence,
    HangUp,
}

pub struct Node {
    pub down_until: Instant,
    pub stalled_until: Instant,
    pub slow_until: Instant,
    /// When its thin link has carried all that it was given.
    pub link_free_at: Instant,
    /// When all that it was sent is within the quota.
    pub paid_at: Instant,
    /// The metadata that it answers with until then.
    view: Option<(Instant, Layout)>,
}

pub struct Cluster {
    release: Release,
    second_generation: bool,
    pub nodes: Vec<Node>,
    layout: Layout,
    /// Also those of deleted topics.
    pub logs: Vec<Log>,
    pub coordinator: coordinator::Coordinator,
}

/// One request's circumstances.
#[derive(Clone, Copy)]
struct Call<'a> {
    world: &'a World,
    node: usize,
    version: i16,
}

impl Call<'_> {
    fn throttle(&self) -> i32 {
        if self.world.faults.strikes(Fault::Throttle) {
            (self.world.faults.end() - now()).as_millis() as i32
        } else {
            0
        }
    }

    /// One of `codes` as an error, if `fault` strikes.
    fn inject(&self, fault: Fault, codes: &[i16]) -> Result<(), i16> {
        if self.world.faults.strikes(fault) { Err(pick(codes)) } else { Ok(()) }
    }
}

impl Cluster {
    pub fn new(scenario: &Scenario) -> Self {
        let shape = &scenario.shape;
        let node = |_| Node {
            down_until: now(),
            stalled_until: now(),
            slow_until: now(),
            link_free_at: now(),
            paid_at: now(),
            view: None,
        };
        let mut cluster = Self {
            release: shape.release,
            second_generation: shape.release == Release::V4_4 && !one_in(4),
            nodes: (0..shape.nodes).map(node).collect(),
            layout: Layout::new(shape),
            logs: vec![Log::new(usize::MAX, 0)],
            coordinator: coordinator::Coordinator::new(shape),
        };
        for (topic, &partitions) in shape.topics.iter().enumerate() {
            (0..partitions).for_each(|_| cluster.add_partition(topic));
        }
        cluster
    }

    pub fn node(&self, peer: Peer) -> Option<&Node> {
        let Peer::Node(index) = peer else { return None };
        Some(&self.nodes[index])
    }

    pub fn resolve(&self, address: &Address) -> Peer {
        if address.host == "bootstrap" {
            return Peer::Node(fastrand::usize(..self.nodes.len()));
        }
        self.layout.ports.iter().position(|port| *port == address.port).map_or(Peer::Stranger, Peer::Node)
    }

    pub fn versions(&self) -> Versions {
        let api = |(key, newest): (ApiKey, [i16; 4])| {
            ApiVersion::default().with_api_key(key as i16).with_max_version(newest[self.release as usize])
        };
        let level = 1 + i16::from(self.second_generation);
        let feature =
            FinalizedFeatureKey::default().with_name("transaction.version".into()).with_max_version_level(level);
        Versions(
            ApiVersionsResponse::default().with_api_keys(NEWEST.map(api).into()).with_finalized_features(vec![feature]),
        )
    }

    pub fn handle(&mut self, world: &World, peer: Peer, mut body: Bytes) -> Response {
        let header = decode_request_header_from_buffer(&mut body).unwrap();
        let (key, version) = (ApiKey::try_from(header.request_api_key).unwrap(), header.request_api_version);
        if key == ApiKey::ApiVersions {
            return respond(&header, body, |_: ApiVersionsRequest| ApiVersionsResponse::default());
        }
        let offered = NEWEST.iter().any(|(it, newest)| *it == key && version <= newest[self.release as usize]);
        assert!(offered, "{key:?} version {version} was never offered");
        let Peer::Node(node) = peer else {
            assert_eq!(key, ApiKey::Metadata, "another cluster was sent a request");
            return respond(&header, body, metadata::of_stranger);
        };
        self.coordinator.catch_up(&mut self.logs);
        let call = Call { world, node, version };
        match key {
            ApiKey::Produce => self.on_produce(call, &header, body),
            ApiKey::Metadata => respond(&header, body, |it| self.metadata(call, it)),
            ApiKey::FindCoordinator => respond(&header, body, |it| self.find_coordinator(call, it)),
            ApiKey::InitProducerId => respond(&header, body, |it| self.init_producer_id(call, it)),
            ApiKey::AddPartitionsToTxn => respond(&header, body, |it| self.add_partitions(call, it)),
            ApiKey::AddOffsetsToTxn => respond(&header, body, |it| self.add_offsets(call, it)),
            ApiKey::TxnOffsetCommit => respond(&header, body, |it| self.commit_offsets(call, it)),
            _ => respond(&header, body, |it| self.end_transaction(call, it)),
        }
    }

    pub fn partition_count(&self, topic: usize) -> usize {
        self.layout.topics[topic].partitions.len()
    }

    fn add_partition(&mut self, topic: usize) {
        let partitions = &mut self.layout.topics[topic].partitions;
        let leader = fastrand::usize(..self.nodes.len());
        self.logs.push(Log::new(topic, partitions.len() as i32));
        partitions.push(Partition { log: self.logs.len() - 1, leader, epoch: 0, elected_at: now() });
    }

    pub fn add_a_partition(&mut self) {
        let topic = fastrand::usize(..self.layout.topics.len());
        if self.partition_count(topic) < 8 {
            self.add_partition(topic);
        }
    }

    pub fn recreate_a_topic(&mut self, at: Instant) {
        let topic = fastrand::usize(..self.layout.topics.len());
        let old = std::mem::replace(&mut self.layout.topics[topic], metadata::Topic::new(at));
        old.partitions.iter().for_each(|partition| self.logs[partition.log].deleted = true);
        (0..old.partitions.len() + fastrand::usize(..2)).for_each(|_| self.add_partition(topic));
    }

    /// The partition has no leader until `at`.
    pub fn move_a_leader(&mut self, at: Instant) {
        let partitions: Vec<_> = self.layout.partitions().collect();
        fastrand::choice(partitions).unwrap().elect(fastrand::usize(..self.nodes.len()), at);
    }

    /// Hands the node's duties to the next.
    pub fn fail_over(&mut self, node: usize) {
        let next = (node + 1) % self.nodes.len();
        self.layout.partitions().filter(|it| it.leader == node).for_each(|partition| partition.elect(next, now()));
        if self.coordinator.node == node {
            self.coordinator.move_to(next, now());
        }
    }

    pub fn restart(&mut self, node: usize, back_at: Instant) {
        self.nodes[node].down_until = back_at;
        let led = self.layout.partitions().filter(|partition| partition.leader == node);
        led.for_each(|partition| self.logs[partition.log].restore_from_snapshot());
        if one_in(2) {
            self.fail_over(node);
        }
    }

    pub fn freeze_view(&mut self, node: usize, until: Instant) {
        self.nodes[node].view = Some((until, self.layout.clone()));
    }

    pub fn give_address_away(&mut self, node: usize) {
        self.layout.ports[node] = self.layout.ports.iter().max().unwrap() + 1;
    }

    pub fn upgrade_transactions(&mut self) {
        self.second_generation = self.release == Release::V4_4;
    }
}

fn decode<R: Request>(header: &RequestHeader, mut body: Bytes) -> R {
    let request = R::decode(&mut body, header.request_api_version).unwrap();
    assert!(body.is_empty(), "a request has bytes left over");
    request
}

fn respond<R: Request>(header: &RequestHeader, body: Bytes, handle: impl FnOnce(R) -> R::Response) -> Response {
    let response = handle(decode(header, body));
    Response::Frame(encode_response(&response, header.request_api_version, header.correlation_id).unwrap())
}
