//! Metadata: nodes, topics and leaders. Asking for an unknown topic may create it.

use std::sync::Arc;

use eilbote_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use eilbote_wire::protocol::messages::metadata_response::*;
use eilbote_wire::protocol::messages::*;

use super::{Api, Call, distinct};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, ErrorFields};
use crate::hooks::{Scope, Subject};
use crate::partition::Partition;
use crate::topics::{Mode, Topic, check_name};

/// What a response takes for a partition, which may be its topic's only one.
const PARTITION_BYTES: usize = 512;

impl Api for MetadataRequest {
    type Answer = MetadataResponse;

    fn serve(self, call: &Call) -> MetadataResponse {
        // Any other injected error is reported for each topic.
        let injected = call.attempt(Scope::Request, || Ok(())).code();
        if injected == RebootstrapRequired.code() && call.version >= 13 {
            return MetadataResponse::default().with_error_code(injected);
        }
        let brokers = call.endpoints().map(|(node, (host, port))| {
            let rack = call.nodes.read().all[node as usize].rack.clone().map(Into::into);
            MetadataResponseBroker::default().with_node_id(node.into()).with_host(host).with_port(port).with_rack(rack)
        });
        let may_create = self.allow_auto_topic_creation && call.settings().auto_create_topics;
        let topics = wanted(&self, call).into_iter().map(|wanted| describe(call, wanted, may_create));
        let controller = call.nodes.read().listed_from(0);
        MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(call.id.clone().into()))
            .with_controller_id(controller.into())
            .with_topics(topics.collect())
    }

    fn reported_bytes(&self, call: &Call) -> usize {
        call.topics.partition_count() * PARTITION_BYTES
    }

    fn subjects(&self, call: &Call) -> Vec<Subject> {
        wanted(self, call).iter().filter_map(|topic| Some(Subject::topic(topic.name.as_ref()?))).collect()
    }
}

fn wanted(request: &MetadataRequest, call: &Call) -> Vec<MetadataRequestTopic> {
    match &request.topics {
        Some(topics) if !topics.is_empty() || call.version > 0 => {
            distinct(topics, |topic| name_of(topic).cloned().ok_or(topic.topic_id)).cloned().collect()
        }
        _ => {
            let by_name = |topic: &Arc<Topic>| MetadataRequestTopic::default().with_name(Some(topic.wire_name()));
            call.topics.all().iter().map(by_name).collect()
        }
    }
}

/// Java asks by id with an empty name rather than none.
fn name_of(wanted: &MetadataRequestTopic) -> Option<&TopicName> {
    wanted.name.as_ref().filter(|_| wanted.topic_id.is_nil())
}

fn describe(call: &Call, wanted: MetadataRequestTopic, may_create: bool) -> MetadataResponseTopic {
    let found = match name_of(&wanted) {
        Some(name) => call.attempt(Scope::Topic(name), || find(call, name, may_create)),
        None => call.topics.get_by_id(wanted.topic_id),
    };
    let response = MetadataResponseTopic::default().with_error_code(found.code());
    let Ok(topic) = found else { return response.with_name(wanted.name).with_topic_id(wanted.topic_id) };
    let partitions = (0..).zip(&topic.partitions).map(|(index, partition)| leadership(call, &topic, index, partition));
    response.with_name(Some(topic.wire_name())).with_topic_id(topic.id).with_partitions(partitions.collect())
}

fn find(call: &Call, name: &str, may_create: bool) -> ApiResult<Arc<Topic>> {
    check_name(name)?;
    match call.topics.get(name) {
        Err(_) if may_create => {
            let created = call.topics.create(name, call.settings().partitions, Default::default(), Mode::Apply);
            // Another connection may have been first.
            call.topics.get(name).or(created)
        }
        found => found,
    }
}

/// All nodes share one log, so each is a replica and each listed one is in sync.
fn leadership(call: &Call, topic: &Topic, index: i32, partition: &Partition) -> MetadataResponsePartition {
    let leader = partition.leader();
    let nodes = call.nodes.read();
    let (online, offline): (Vec<_>, _) = nodes.ids().map(BrokerId).partition(|node| nodes.endpoint(node.0).is_some());
    let node = call.attempt(Scope::Partition(&topic.name, index), || {
        Ok(leader.node.filter(|&node| nodes.endpoint(node).is_some()).ok_or(LeaderNotAvailable)?)
    });
    MetadataResponsePartition::default()
        .with_partition_index(index)
        .with_error_code(node.code())
        .with_leader_id(node.unwrap_or(-1).into())
        .with_leader_epoch(leader.epoch)
        .with_replica_nodes(nodes.ids().map(BrokerId).collect())
        .with_isr_nodes(online)
        .with_offline_replicas(offline)
}
