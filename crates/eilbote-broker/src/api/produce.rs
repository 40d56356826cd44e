//! Produce: checks and appends one batch for each partition.

use std::collections::BTreeSet;
use std::sync::Arc;

use eilbote_wire::batch::{Header, TRANSACTIONAL};
use eilbote_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use eilbote_wire::protocol::messages::produce_response::*;
use eilbote_wire::protocol::messages::{ProduceRequest, ProduceResponse};

use super::transactions::{as_data_error, version_since};
use super::{Answer, Api, Call, Disconnect, Reply};
use crate::ResponseError::*;
use crate::api_error::{ApiError, ApiResult, ErrorFields, refuse};
use crate::hooks::{Scope, Subject};
use crate::partition::Partition;
use crate::partition::producers::Written;
use crate::partition::validate::{Valid, validate};
use crate::topics::Topic;
use crate::transactions::{Participant, ProducerIdAndEpoch};
use crate::{Durability, TransactionVersion, limits};

const FIRST_WITH_ABORTABLE: i16 = 11;
const FIRST_WITH_IMPLICIT_ADD: i16 = 12;
const FIRST_WITH_TOPIC_IDS: i16 = 13;
/// What a response takes for each record error.
const RECORD_ERROR_BYTES: usize = 200;

pub(super) struct Produced {
    response: ProduceResponse,
    acks: i16,
    unsynced: Vec<(i64, Arc<Partition>)>,
}

impl Answer for Produced {
    fn throttle(&mut self, ms: i32) {
        self.response.throttle(ms);
    }

    fn into_reply(self, version: i16, correlation_id: i32) -> Result<Reply, Disconnect> {
        if self.acks != 0 {
            return Ok(Reply { unsynced: self.unsynced, ..self.response.into_reply(version, correlation_id)? });
        }
        // Closing the connection is the only way to tell such a producer that it should ask for metadata again.
        let mut partitions = self.response.responses.iter().flat_map(|topic| &topic.partition_responses);
        match partitions.find(|partition| partition.error_code != 0) {
            Some(failed) => Err(Disconnect::Refused(format!("error {} with acks=0", failed.error_code))),
            None => Ok(Reply::default()),
        }
    }
}

impl Api for ProduceRequest {
    type Answer = Produced;

    fn serve(self, call: &Call) -> Produced {
        let mut producing =
            Producing { call, request: &self, unsynced: Vec::new(), hinted: BTreeSet::new(), blamed: 0 };
        let responses = self.topic_data.iter().map(|data| producing.topic(data)).collect();
        let endpoints = producing.hinted.iter().filter_map(|&node| {
            let (host, port) = call.endpoint(node)?;
            Some(NodeEndpoint::default().with_node_id(node.into()).with_host(host).with_port(port))
        });
        let response = ProduceResponse::default().with_responses(responses).with_node_endpoints(endpoints.collect());
        Produced { response, acks: self.acks, unsynced: producing.unsynced }
    }

    fn subjects(&self, call: &Call) -> Vec<Subject> {
        let mut subjects = Vec::new();
        for data in &self.topic_data {
            let name = find_topic(call, data).map_or_else(|_| data.name.to_string(), |topic| topic.name.clone());
            subjects.extend(data.partition_data.iter().map(|partition| Subject {
                batch: partition.records.as_ref().and_then(|records| Header::parse(records).ok()),
                ..Subject::partition(&name, partition.index)
            }));
        }
        subjects
    }
}

fn find_topic(call: &Call, data: &TopicProduceData) -> ApiResult<Arc<Topic>> {
    if call.version >= FIRST_WITH_TOPIC_IDS {
        call.topics.get_by_id(data.topic_id)
    } else {
        call.topics.get(&data.name)
    }
}

struct Producing<'a> {
    call: &'a Call<'a>,
    request: &'a ProduceRequest,
    unsynced: Vec<(i64, Arc<Partition>)>,
    /// The nodes that the response names as new leaders.
    hinted: BTreeSet<i32>,
    /// How many record errors the response has.
    blamed: usize,
}

impl Producing<'_> {
    fn topic(&mut self, data: &TopicProduceData) -> TopicProduceResponse {
        let topic = find_topic(self.call, data);
        let name = topic.as_ref().map_or(data.name.as_str(), |topic| &topic.name);
        let partitions = data.partition_data.iter().map(|data| {
            let scope = Scope::Partition(name, data.index);
            let written = self.call.attempt(scope, || self.append(topic.as_ref().map_err(Clone::clone)?, data));
            self.respond(topic.as_deref().ok(), data.index, written)
        });
        let response = TopicProduceResponse::default().with_partition_responses(partitions.collect());
        response.with_name(data.name.clone()).with_topic_id(data.topic_id)
    }

    fn append(&mut self, topic: &Topic, data: &PartitionProduceData) -> ApiResult<Written> {
        if !(-1..=1).contains(&self.request.acks) {
            return Err(InvalidRequiredAcks.into());
        }
        let partition = topic.partition(data.index)?;
        partition.check_leader(self.call.peer.node, -1)?;
        let records = data.records.as_deref().unwrap_or_default();
        let batch = validate(records, self.call.version, &topic.config, &self.call.resources.decompression)?;
        let written = match batch.header.has(TRANSACTIONAL) {
            true => {
                self.append_in_transaction(Participant::Partition(topic.name.clone(), data.index), partition, &batch)?
            }
            false => partition.append(&batch)?,
        };
        // A duplicate waits too, since its first copy may not be synced yet.
        if self.request.acks == -1 && self.call.settings().durability == Durability::Synced {
            self.unsynced.push((written.offset + i64::from(batch.header.count), partition.clone()));
        }
        Ok(written)
    }

    fn append_in_transaction(&self, member: Participant, partition: &Partition, batch: &Valid) -> ApiResult<Written> {
        let Some(id) = &self.request.transactional_id else {
            return refuse(TransactionalIdAuthorizationFailed, "a transactional batch came without a transactional id");
        };
        let producer = ProducerIdAndEpoch { id: batch.header.producer_id, epoch: batch.header.producer_epoch };
        let version = version_since(self.call, FIRST_WITH_IMPLICIT_ADD);
        let appended = self.call.transactions.with(id, |transaction| {
            if version == TransactionVersion::V2 && transaction.check(producer, &member).is_err() {
                transaction.add(producer, &self.members())?;
            }
            transaction.check(producer, &member)?;
            if version == TransactionVersion::V2
                && batch.header.base_sequence != 0
                && !partition.producers().knows(producer.id)
            {
                return refuse(OutOfOrderSequenceNumber, "a transaction's first sequence number is 0");
            }
            partition.append(batch)
        });
        appended.map_err(|api_error| match as_data_error(api_error, self.call.version >= FIRST_WITH_ABORTABLE) {
            // Producers do not expect a coordinator's error here, but retry this one.
            api_error if api_error.error == CoordinatorNotAvailable => {
                ApiError { error: NotEnoughReplicas, ..api_error }
            }
            api_error => api_error,
        })
    }

    /// The request's partitions, which are added all at once since each addition costs a sync.
    fn members(&self) -> Vec<Participant> {
        let mut members = Vec::new();
        for data in &self.request.topic_data {
            let Ok(topic) = find_topic(self.call, data) else { continue };
            let indexes = data.partition_data.iter().map(|data| data.index).filter(|&at| topic.partition(at).is_ok());
            members.extend(indexes.map(|index| Participant::Partition(topic.name.clone(), index)));
        }
        members
    }

    fn respond(&mut self, topic: Option<&Topic>, index: i32, written: ApiResult<Written>) -> PartitionProduceResponse {
        let partition = topic.and_then(|topic| topic.partition(index).ok());
        let mut response = PartitionProduceResponse::default()
            .with_index(index)
            .with_error_code(written.code())
            .with_error_message(written.message())
            .with_base_offset(written.as_ref().map_or(-1, |written| written.offset))
            .with_log_start_offset(partition.map_or(-1, |partition| partition.log.start_offset()));
        match written {
            Ok(written) if topic.is_some_and(|topic| topic.config.log_append_time) => {
                response.log_append_time_ms = written.timestamp;
            }
            Ok(_) => {}
            Err(api_error) if matches!(api_error.error, NotLeaderOrFollower | FencedLeaderEpoch) => {
                response.current_leader = partition.and_then(|partition| self.hint(partition)).unwrap_or_default();
            }
            Err(api_error) => response.record_errors = self.blame(api_error),
        }
        response
    }

    /// A few compressed bytes can hold millions of bad records. Those left out now are named when they are sent again.
    fn blame(&mut self, api_error: ApiError) -> Vec<BatchIndexAndErrorMessage> {
        let room = limits::BLAMED_RECORDS.saturating_sub(self.blamed).max(1);
        self.blamed += api_error.records.len();
        if self.blamed > limits::BLAMED_RECORDS / 100 {
            self.call.reserve(limits::BLAMED_RECORDS * RECORD_ERROR_BYTES);
        }
        let blame = |(index, reason): (i32, &'static str)| {
            let blame = BatchIndexAndErrorMessage::default().with_batch_index(index);
            blame.with_batch_index_error_message(Some(reason.into()))
        };
        api_error.records.into_iter().take(room).map(blame).collect()
    }

    /// Names the new leader, which spares the producer a round trip (KIP-951).
    fn hint(&mut self, partition: &Partition) -> Option<LeaderIdAndEpoch> {
        let leader = partition.leader();
        self.hinted.insert(leader.node?);
        Some(LeaderIdAndEpoch::default().with_leader_id(leader.node?.into()).with_leader_epoch(leader.epoch))
    }
}
