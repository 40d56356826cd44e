//! Produce requests, with Kafka's checks in Kafka's order: leader, size, records, transaction, sequence.

use std::time::Duration;

use bytes::Bytes;
use eilbote_wire::batch::{Batch, Header, TRANSACTIONAL};
use eilbote_wire::frame::encode_response;
use eilbote_wire::protocol::ResponseError::{self, *};
use eilbote_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use eilbote_wire::protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use eilbote_wire::protocol::messages::{ProduceRequest, ProduceResponse, RequestHeader};

use super::metadata::{HOST, Partition};
use super::{Call, Cluster, Response, decode};
use crate::simulator::faults::Fault;
use crate::simulator::journal::RecordId;
use crate::simulator::scenario::{Release, Speed, one_in, pick};
use crate::simulator::tasks::now;

/// Answers that pass, and come before anything is appended.
const PASSING: &[i16] = &[3, 5, 6, 7, 9, 13, 14, 15, 16, 19, 20, 51, 56, 72, 74, 75, 89, 100, 103];
/// What a leader may answer after appending, while it waits for its replicas.
const AFTER_APPEND: &[i16] = &[6, 7, 13, 20, 56, 74];
/// Answers that come before anything is appended and that Java does not simply retry.
const FINAL: &[i16] = &[2, 10, 17, 18, 21, 29, 31, 32, 35, 42, 43, 44, 48, 53, 76, 87, 120, -1, 999];
const ABOUT_PRODUCER: &[i16] = &[45, 45, 47, 49, 59, 90];

/// The versions that add blamed records, leader hints, joining a transaction and topic ids.
const WITH_BLAME: i16 = 8;
const WITH_HINTS: i16 = 10;
const JOINS: i16 = 12;
const WITH_IDS: i16 = 13;

pub const QUOTA_BURST: Duration = Duration::from_secs(10);

fn code(error: ResponseError) -> i16 {
    error.code()
}

impl Cluster {
    pub(super) fn on_produce(&mut self, call: Call<'_>, header: &RequestHeader, body: Bytes) -> Response {
        let settings = &call.world.scenario.settings;
        let len = body.len();
        let request: ProduceRequest = decode(header, body);
        assert_eq!(request.acks, settings.acks as i16);
        let batches: Vec<_> = request.topic_data.iter().flat_map(|topic| &topic.partition_data).collect();
        let is_one_record =
            batches.len() == 1 && Header::parse(batches[0].records.as_ref().unwrap()).unwrap().count == 1;
        assert!(len <= settings.max_request_size || is_one_record, "a request is over max.request.size");
        let mut response =
            ProduceResponse::default().with_throttle_time_ms(call.throttle().max(self.charge(call, len)));
        for topic in &request.topic_data {
            let partitions = topic.partition_data.iter().map(|data| self.produce(call, topic, data)).collect();
            let named = TopicProduceResponse::default().with_name(topic.name.clone()).with_topic_id(topic.topic_id);
            response.responses.push(named.with_partition_responses(partitions));
        }
        fastrand::shuffle(&mut response.responses);
        let failed = response.responses.iter().flat_map(|it| &it.partition_responses).any(|it| it.error_code != 0);
        if failed && call.version >= WITH_HINTS {
            let node = |(id, port): (i32, &u16)| {
                NodeEndpoint::default().with_node_id(id.into()).with_host(HOST.into()).with_port((*port).into())
            };
            response.node_endpoints = (0..).zip(&self.layout.ports).map(node).collect();
        }
        match (request.acks, failed) {
            (0, false) => Response::Silence,
            (0, true) => Response::HangUp,
            _ => Response::Frame(encode_response(&response, call.version, header.correlation_id).unwrap()),
        }
    }

    /// Counts a request against the quota, and returns the pause for it. Like Kafka it lets ten seconds' worth pass.
    fn charge(&mut self, call: Call<'_>, len: usize) -> i32 {
        let Speed::Quota(rate) = call.world.scenario.shape.speed else { return 0 };
        let paid_at = &mut self.nodes[call.node].paid_at;
        *paid_at = now().max(*paid_at) + Duration::from_secs_f64(len as f64 / rate);
        paid_at.saturating_duration_since(now() + QUOTA_BURST).as_millis() as i32
    }

    fn produce(
        &mut self,
        call: Call<'_>,
        topic: &TopicProduceData,
        data: &PartitionProduceData,
    ) -> PartitionProduceResponse {
        let mut response = PartitionProduceResponse::default().with_index(data.index).with_base_offset(-1);
        let mut bytes = data.records.as_deref().unwrap();
        let batch = Batch::take(&mut bytes).unwrap();
        assert!(bytes.is_empty(), "a partition was sent more than one batch");
        let records = call.world.journal.identify(&batch, data.index);
        let stored = self.find(call, topic, data.index).and_then(|partition| {
            if partition.leader() != Some(call.node) {
                if let Some(leader) = partition.leader().filter(|_| call.version >= WITH_HINTS) {
                    let hint = LeaderIdAndEpoch::default().with_leader_id((leader as i32).into());
                    response.current_leader = hint.with_leader_epoch(partition.epoch);
                }
                return Err(code(NotLeaderOrFollower));
            }
            validate(call, &batch.header, &records, &mut response)?;
            self.store(call, partition.log, &batch.header, &records)
        });
        let Header { producer_id, producer_epoch, base_sequence, .. } = batch.header;
        tracing::info!(
            node = call.node,
            data.index,
            producer_id,
            producer_epoch,
            base_sequence,
            "{records:?}: {stored:?}"
        );
        match stored {
            Ok(offset) => response.with_base_offset(offset),
            Err(code) => response.with_error_code(code),
        }
    }

    fn find(&self, call: Call<'_>, topic: &TopicProduceData, index: i32) -> Result<Partition, i16> {
        let found = if call.version >= WITH_IDS {
            self.layout.topics.iter().find(|it| it.id == topic.topic_id && it.created_at <= now()).ok_or(UnknownTopicId)
        } else {
            self.layout.topic(&topic.name).ok_or(UnknownTopicOrPartition)
        };
        found.and_then(|it| it.partitions.get(index as usize).copied().ok_or(UnknownTopicOrPartition)).map_err(code)
    }

    fn store(&mut self, call: Call<'_>, log: usize, header: &Header, records: &[RecordId]) -> Result<i64, i16> {
        let (scenario, joins) = (&call.world.scenario, call.version >= JOINS && header.has(TRANSACTIONAL));
        call.inject(Fault::PassingError, PASSING)?;
        call.inject(Fault::FinalError, FINAL)?;
        assert_eq!(header.has(TRANSACTIONAL), scenario.is_transactional());
        assert_eq!(header.producer_id >= 0, scenario.settings.idempotent);
        let stray = header.has(TRANSACTIONAL) && self.verify(log, header, joins).map_err(code)?;
        let mut repeated = None;
        if header.producer_id >= 0 {
            assert!(header.producer_epoch >= 0 && header.base_sequence >= 0, "a number has overflowed");
            call.inject(Fault::ProducerError, ABOUT_PRODUCER)?;
            repeated = self.logs[log].check_sequence(header, scenario, joins).map_err(code)?;
        }
        let offset = repeated.unwrap_or_else(|| self.logs[log].append(header, records, stray));
        call.inject(Fault::ErrorAfterAppend, AFTER_APPEND)?;
        call.inject(Fault::FinalError, &[-1, 999])?;
        // Other implementations answer a repeat like this.
        if repeated.is_some() && one_in(8) { Err(code(DuplicateSequenceNumber)) } else { Ok(offset) }
    }

    /// Whether a transactional write is outside its transaction, on a broker too old to refuse that.
    pub(super) fn verify(&mut self, log: usize, header: &Header, joins: bool) -> Result<bool, ResponseError> {
        let (producer, name) = ((header.producer_id, header.producer_epoch), self.logs[log].name());
        if joins {
            return self.coordinator.add(producer, &[name]).map(|()| false).map_err(|error| match error {
                ProducerFenced => InvalidProducerEpoch,
                other => other,
            });
        }
        match self.coordinator.includes(producer, name) {
            false if self.release >= Release::V3_9 && !self.logs[log].has_open_transaction(producer.0) => {
                Err(InvalidTxnState)
            }
            included => Ok(!included && self.release < Release::V3_9),
        }
    }
}

fn validate(
    call: Call<'_>,
    header: &Header,
    records: &[RecordId],
    response: &mut PartitionProduceResponse,
) -> Result<(), i16> {
    if header.batch_len() > call.world.scenario.shape.batch_limit {
        return Err(code(pick(&[MessageTooLarge, RecordListTooLarge])));
    }
    let culprits: Vec<_> = (0..).zip(records).filter(|(_, id)| call.world.journal.is_bad(**id)).collect();
    if culprits.is_empty() {
        Ok(())
    } else if call.version >= WITH_BLAME {
        let blame = |(index, _)| BatchIndexAndErrorMessage::default().with_batch_index(index);
        response.record_errors = culprits.into_iter().map(blame).collect();
        Err(code(pick(&[InvalidRecord, InvalidTimestamp])))
    } else {
        Err(code(if culprits[0].1.is_multiple_of(2) { CorruptMessage } else { InvalidTimestamp }))
    }
}
