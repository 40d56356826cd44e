//! Creating, growing and deleting topics, and deleting old records.

use std::sync::Arc;

use eilbote_wire::protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use eilbote_wire::protocol::messages::create_topics_request::CreatableTopic;
use eilbote_wire::protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use eilbote_wire::protocol::messages::delete_records_response::*;
use eilbote_wire::protocol::messages::delete_topics_request::DeleteTopicState;
use eilbote_wire::protocol::messages::delete_topics_response::DeletableTopicResult;
use eilbote_wire::protocol::messages::*;

use super::configs::{SETTINGS_BYTES, setting, source};
use super::{Api, Call};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, ErrorFields, refuse};
use crate::hooks::{Scope, Subject};
use crate::limits;
use crate::topics::config::effective;
use crate::topics::{Mode, Topic};

/// In a request, a count of -1 asks for the broker's default.
const DEFAULT: i32 = -1;

impl Api for CreateTopicsRequest {
    type Answer = CreateTopicsResponse;

    fn serve(self, call: &Call) -> CreateTopicsResponse {
        let (count, limit) = (self.topics.len(), limits::CREATED_TOPICS);
        let topics = self.topics.into_iter().map(|wanted| {
            let created = call.attempt(Scope::Topic(&wanted.name), || match count <= limit {
                true => create(call, &wanted, Mode::of_request(self.validate_only)),
                false => refuse(PolicyViolation, format!("one request creates at most {limit} topics")),
            });
            let result = CreatableTopicResult::default().with_name(wanted.name);
            let result = result.with_error_code(created.code()).with_error_message(created.message());
            let Ok((topic, partitions)) = created else { return result };
            let configs = effective(&topic.config.overrides).map(|(name, value, overridden)| {
                let config = CreatableTopicConfigs::default().with_name(name.into());
                config.with_value(Some(value.to_owned().into())).with_config_source(source(overridden))
            });
            result
                .with_topic_id(topic.id)
                .with_num_partitions(partitions)
                .with_replication_factor(call.nodes.read().all.len() as i16)
                .with_configs(Some(configs.collect()))
        });
        CreateTopicsResponse::default().with_topics(topics.collect())
    }

    fn reported_bytes(&self, _: &Call) -> usize {
        self.topics.len() * SETTINGS_BYTES
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        self.topics.iter().map(|topic| Subject::topic(&topic.name)).collect()
    }
}

fn create(call: &Call, wanted: &CreatableTopic, mode: Mode) -> ApiResult<(Arc<Topic>, i32)> {
    let (nodes, replicas) = (call.nodes.read().ids(), i32::from(wanted.replication_factor));
    if replicas != DEFAULT && !(1..=nodes.end).contains(&replicas) {
        let message = format!("the replication factor is {replicas}, but there are {} brokers", nodes.end);
        return refuse(InvalidReplicationFactor, message);
    }
    check_assignments(call, wanted.assignments.iter().map(|assignment| &assignment.broker_ids))?;
    let partitions = match (wanted.num_partitions, wanted.assignments.len()) {
        (DEFAULT, 0) => call.settings().partitions,
        (count, 0) => count,
        (DEFAULT, assigned) if replicas == DEFAULT => assigned as i32,
        _ => return refuse(InvalidRequest, "a topic with assigned replicas takes no counts"),
    };
    let overrides =
        wanted.configs.iter().map(|config| setting(&config.name, &config.value)).collect::<ApiResult<_>>()?;
    Ok((call.topics.create(&wanted.name, partitions, overrides, mode)?, partitions))
}

fn check_assignments<'a>(call: &Call, mut assignments: impl Iterator<Item = &'a Vec<BrokerId>>) -> ApiResult<()> {
    let nodes = call.nodes.read().ids();
    match assignments.all(|replicas| !replicas.is_empty() && replicas.iter().all(|node| nodes.contains(&node.0))) {
        true => Ok(()),
        false => refuse(InvalidReplicaAssignment, format!("the brokers' ids are 0 to {}", nodes.end - 1)),
    }
}

impl Api for CreatePartitionsRequest {
    type Answer = CreatePartitionsResponse;

    fn serve(self, call: &Call) -> CreatePartitionsResponse {
        let results = self.topics.into_iter().map(|wanted| {
            let grown = call.attempt(Scope::Topic(&wanted.name), || {
                check_assignments(call, wanted.assignments.iter().flatten().map(|assignment| &assignment.broker_ids))?;
                call.topics.grow(&wanted.name, wanted.count, Mode::of_request(self.validate_only))
            });
            let result = CreatePartitionsTopicResult::default().with_name(wanted.name);
            result.with_error_code(grown.code()).with_error_message(grown.message())
        });
        CreatePartitionsResponse::default().with_results(results.collect())
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        self.topics.iter().map(|topic| Subject::topic(&topic.name)).collect()
    }
}

impl Api for DeleteTopicsRequest {
    type Answer = DeleteTopicsResponse;

    fn serve(self, call: &Call) -> DeleteTopicsResponse {
        let responses = topics_to_delete(&self).map(|wanted| {
            let name = name_of(call, &wanted);
            let deleted = name.clone().and_then(|name| call.attempt(Scope::Topic(&name), || call.topics.delete(&name)));
            DeletableTopicResult::default()
                .with_name(name.ok())
                .with_topic_id(deleted.as_ref().map_or(wanted.topic_id, |topic| topic.id))
                .with_error_code(deleted.code())
                .with_error_message(deleted.message())
        });
        DeleteTopicsResponse::default().with_responses(responses.collect())
    }

    fn subjects(&self, call: &Call) -> Vec<Subject> {
        topics_to_delete(self)
            .filter_map(|wanted| name_of(call, &wanted).ok())
            .map(|name| Subject::topic(&name))
            .collect()
    }
}

/// Version 6 lists the topics in another field.
fn topics_to_delete(request: &DeleteTopicsRequest) -> impl Iterator<Item = DeleteTopicState> {
    let named = request.topic_names.iter().map(|name| DeleteTopicState::default().with_name(Some(name.clone())));
    named.chain(request.topics.iter().cloned())
}

fn name_of(call: &Call, wanted: &DeleteTopicState) -> ApiResult<TopicName> {
    wanted.name.clone().map_or_else(|| Ok(call.topics.get_by_id(wanted.topic_id)?.wire_name()), Ok)
}

impl Api for DeleteRecordsRequest {
    type Answer = DeleteRecordsResponse;

    fn serve(self, call: &Call) -> DeleteRecordsResponse {
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let (name, index) = (&topic.name, wanted.partition_index);
                let start =
                    call.attempt(Scope::Partition(name, index), || delete_records(call, name, index, wanted.offset));
                let result = DeleteRecordsPartitionResult::default().with_partition_index(index);
                result.with_error_code(start.code()).with_low_watermark(start.unwrap_or(-1))
            });
            DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        DeleteRecordsResponse::default().with_topics(topics.collect())
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        let topics = self.topics.iter();
        topics.flat_map(|t| t.partitions.iter().map(|p| Subject::partition(&t.name, p.partition_index))).collect()
    }
}

/// Deletes the records before `offset`, or with -1 all, and returns the new start.
fn delete_records(call: &Call, topic: &str, index: i32, offset: i64) -> ApiResult<i64> {
    let partition = call.led_partition(topic, index, -1)?;
    if !call.topics.get(topic)?.config.deletes {
        return Err(PolicyViolation.into());
    }
    let end = partition.watermarks().end;
    if !(-1..=end).contains(&offset) {
        return Err(OffsetOutOfRange.into());
    }
    partition.delete_before(if offset == -1 { end } else { offset })?;
    Ok(partition.watermarks().start)
}
