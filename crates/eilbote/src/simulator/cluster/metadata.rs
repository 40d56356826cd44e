//! Where brokers and partitions are, and what a broker says about that.

use std::time::{Duration, Instant};

use eilbote_wire::protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use eilbote_wire::protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use uuid::Uuid;

use super::{Call, Cluster};
use crate::simulator::faults::Fault;
use crate::simulator::scenario::{Shape, one_in};
use crate::simulator::tasks::now;

pub const HOST: &str = "broker";

pub const MOST_TOPICS: usize = 20;

pub fn topic_name(topic: usize) -> &'static str {
    &"abcdefghijklmnopqrst"[topic..=topic]
}

#[derive(Clone)]
pub struct Layout {
    pub ports: Vec<u16>,
    pub topics: Vec<Topic>,
}

#[derive(Clone)]
pub struct Topic {
    pub id: Uuid,
    pub created_at: Instant,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Copy)]
pub struct Partition {
    pub log: usize,
    pub leader: usize,
    pub epoch: i32,
    pub elected_at: Instant,
}

impl Layout {
    pub fn new(shape: &Shape) -> Self {
        let topic = |_| Topic::new(now() + Duration::from_millis(if one_in(8) { 50 } else { 0 }));
        Self { ports: (9000..).take(shape.nodes).collect(), topics: shape.topics.iter().map(topic).collect() }
    }

    pub fn partitions(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.topics.iter_mut().flat_map(|topic| &mut topic.partitions)
    }

    pub fn topic(&self, name: &str) -> Option<&Topic> {
        let index = (0..self.topics.len()).find(|index| topic_name(*index) == name)?;
        Some(&self.topics[index]).filter(|topic| topic.created_at <= now())
    }
}

impl Topic {
    pub fn new(created_at: Instant) -> Self {
        Self { id: Uuid::from_u128(fastrand::u128(1..)), created_at, partitions: Vec::new() }
    }
}

impl Partition {
    pub fn elect(&mut self, leader: usize, at: Instant) {
        (self.leader, self.epoch, self.elected_at) = (leader, self.epoch + 1, at);
    }

    pub fn leader(&self) -> Option<usize> {
        (self.elected_at <= now()).then_some(self.leader)
    }
}

impl Cluster {
    pub(super) fn metadata(&self, call: Call<'_>, request: MetadataRequest) -> MetadataResponse {
        let view = self.nodes[call.node].view.as_ref().filter(|(until, _)| *until > now());
        let layout = view.map_or(&self.layout, |(_, layout)| layout);
        tracing::info!(stale = view.is_some(), "metadata");
        let up = (0..self.nodes.len()).filter(|node| view.is_some() || self.nodes[*node].down_until <= now());
        let topics = request.topics.unwrap().into_iter().map(|topic| describe(call, layout, topic.name.unwrap()));
        let rebootstrap = call.inject(Fault::PassingError, &[0, 0, 129]).err().filter(|_| call.version >= 13);
        MetadataResponse::default()
            .with_cluster_id(Some("ours".into()))
            .with_brokers(up.map(|node| broker(node, layout.ports[node])).collect())
            .with_topics(topics.collect())
            .with_throttle_time_ms(call.throttle())
            .with_error_code(rebootstrap.unwrap_or(0))
    }
}

pub fn of_stranger(_: MetadataRequest) -> MetadataResponse {
    MetadataResponse::default().with_cluster_id(Some("theirs".into())).with_brokers(vec![broker(0, 1)])
}

fn broker(node: usize, port: u16) -> MetadataResponseBroker {
    MetadataResponseBroker::default().with_node_id((node as i32).into()).with_host(HOST.into()).with_port(port.into())
}

fn describe(call: Call<'_>, layout: &Layout, name: TopicName) -> MetadataResponseTopic {
    let injected =
        call.inject(Fault::PassingError, &[3, 5]).and_then(|()| call.inject(Fault::FinalError, &[17, 29, -1]));
    let found = injected.and(layout.topic(&name).ok_or(3));
    let response = MetadataResponseTopic::default().with_name(Some(name));
    let partition = |(index, partition): (i32, &Partition)| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(if partition.leader().is_none() { 5 } else { 0 })
            .with_leader_id(partition.leader().map_or(-1, |leader| leader as i32).into())
            .with_leader_epoch(partition.epoch)
    };
    match found {
        Ok(it) => response.with_topic_id(it.id).with_partitions((0..).zip(&it.partitions).map(partition).collect()),
        Err(code) => response.with_error_code(code),
    }
}
