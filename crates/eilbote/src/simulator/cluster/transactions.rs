//! The requests about producer ids and transactions.

use std::time::Duration;

use eilbote_wire::batch::{Header, TRANSACTIONAL};
use eilbote_wire::protocol::ResponseError::{self, *};
use eilbote_wire::protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use eilbote_wire::protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use eilbote_wire::protocol::messages::*;

use super::coordinator::{Coordinator, Producer};
use super::metadata::HOST;
use super::{Call, Cluster, OFFSETS_LOG, Visibility};
use crate::simulator::faults::Fault;
use crate::simulator::journal::RecordId;
use crate::simulator::scenario::Release;
use crate::simulator::tasks::wall_clock;

/// The version of EndTxn and TxnOffsetCommit that marks the second generation.
const SECOND_GENERATION: i16 = 5;
const NOBODY: Producer = (-1, -1);

impl Cluster {
    /// Runs `action` at the coordinator, between the errors that can come before and after it takes effect.
    fn coordinate<T: std::fmt::Debug>(
        &mut self,
        call: Call<'_>,
        name: &str,
        action: impl FnOnce(&mut Self) -> Result<T, ResponseError>,
    ) -> Result<T, i16> {
        let old = self.release == Release::V2_1;
        let code = |error| if old && error == ProducerFenced { InvalidProducerEpoch } else { error }.code();
        let injected = call.inject(Fault::PassingError, &[7, 14, 15, 16, 51]);
        let result = injected.and_then(|()| self.coordinator.serves(call.node).map_err(code)).and_then(|()| {
            let doom = |coordinator: &mut Coordinator| coordinator.doomed |= name == "end";
            call.inject(Fault::FinalError, &[53, 120, -1]).inspect_err(|_| doom(&mut self.coordinator))?;
            let value = action(self).map_err(code)?;
            call.inject(Fault::ErrorAfterAppend, &[7, 15, 16])?;
            call.inject(Fault::FinalError, &[-1]).inspect_err(|_| doom(&mut self.coordinator))?;
            Ok(value)
        });
        tracing::info!(version = call.version, "{name}: {result:?}");
        result
    }

    pub(super) fn find_coordinator(&mut self, call: Call<'_>, _: FindCoordinatorRequest) -> FindCoordinatorResponse {
        let node = self.coordinator.node;
        let injected = call.inject(Fault::PassingError, &[15]).and_then(|()| call.inject(Fault::FinalError, &[53]));
        self.coordinator.doomed |= injected == Err(53);
        tracing::info!("find coordinator: {:?}", injected.and(Ok(node)));
        FindCoordinatorResponse::default()
            .with_error_code(injected.err().unwrap_or(0))
            .with_node_id((node as i32).into())
            .with_host(HOST.into())
            .with_port(self.layout.ports[node].into())
    }

    pub(super) fn init_producer_id(
        &mut self,
        call: Call<'_>,
        request: InitProducerIdRequest,
    ) -> InitProducerIdResponse {
        let expected = Some((request.producer_id.0, request.producer_epoch)).filter(|it| *it != NOBODY);
        let result = if request.transactional_id.is_some() {
            self.coordinator.timeout = Duration::from_millis(request.transaction_timeout_ms as u64);
            self.coordinate(call, "init", |it| it.coordinator.init(expected))
        } else {
            let injected = call.inject(Fault::PassingError, &[14]).and_then(|()| call.inject(Fault::FinalError, &[31]));
            injected.map(|()| self.coordinator.new_id())
        };
        let (id, epoch) = result.unwrap_or(NOBODY);
        InitProducerIdResponse::default()
            .with_error_code(result.err().unwrap_or(0))
            .with_producer_id(id.into())
            .with_producer_epoch(epoch)
            .with_throttle_time_ms(call.throttle())
    }

    pub(super) fn add_partitions(
        &mut self,
        call: Call<'_>,
        request: AddPartitionsToTxnRequest,
    ) -> AddPartitionsToTxnResponse {
        let producer = (request.v3_and_below_producer_id.0, request.v3_and_below_producer_epoch);
        let topics = request.v3_and_below_topics;
        let result = self.coordinate(call, "add partitions", |cluster| {
            let named = topics.iter().flat_map(|topic| topic.partitions.iter().map(move |index| (&topic.name, *index)));
            let log = |(name, index): (&TopicName, i32)| {
                Some(cluster.layout.topic(name)?.partitions.get(index as usize)?.log)
            };
            let names: Option<Vec<_>> = named.map(|it| Some(cluster.logs[log(it)?].name())).collect();
            cluster.coordinator.add(producer, &names.ok_or(UnknownTopicOrPartition)?)
        });
        let partition = |index| {
            let response = AddPartitionsToTxnPartitionResult::default().with_partition_index(index);
            response.with_partition_error_code(result.err().unwrap_or(0))
        };
        let results = topics.into_iter().map(|topic| {
            let partitions = topic.partitions.into_iter().map(partition).collect();
            AddPartitionsToTxnTopicResult::default().with_name(topic.name).with_results_by_partition(partitions)
        });
        AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
    }

    pub(super) fn add_offsets(&mut self, call: Call<'_>, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
        let producer = (request.producer_id.0, request.producer_epoch);
        let result =
            self.coordinate(call, "add offsets", |it| it.coordinator.add(producer, &[it.logs[OFFSETS_LOG].name()]));
        AddOffsetsToTxnResponse::default().with_error_code(result.err().unwrap_or(0))
    }

    /// An offset is a record in a log of its own. The workload commits record ids as offsets.
    pub(super) fn commit_offsets(
        &mut self,
        call: Call<'_>,
        request: TxnOffsetCommitRequest,
    ) -> TxnOffsetCommitResponse {
        let (producer_id, producer_epoch) = (request.producer_id.0, request.producer_epoch);
        let (attributes, max_timestamp) = (TRANSACTIONAL, wall_clock());
        let header = Header { producer_id, producer_epoch, attributes, max_timestamp, ..Header::EMPTY };
        let topic = &request.topics[0];
        let result = self.coordinate(call, "commit offsets", |cluster| {
            let stray = cluster.verify(OFFSETS_LOG, &header, call.version >= SECOND_GENERATION)?;
            let log = &mut cluster.logs[OFFSETS_LOG];
            log.check_epoch(producer_id, producer_epoch)?;
            Ok(log.append(&header, &[topic.partitions[0].committed_offset as RecordId], stray))
        });
        let partition = TxnOffsetCommitResponsePartition::default().with_error_code(result.err().unwrap_or(0));
        let topic =
            TxnOffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(vec![partition]);
        TxnOffsetCommitResponse::default().with_topics(vec![topic])
    }

    pub(super) fn end_transaction(&mut self, call: Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
        let producer = (request.producer_id.0, request.producer_epoch);
        let outcome = if request.committed { Visibility::Visible } else { Visibility::Aborted };
        tracing::info!("{producer:?} wants its records {outcome:?}");
        let result = self.coordinate(call, "end", |Self { coordinator, .. }| match call.version {
            SECOND_GENERATION.. => coordinator.end_and_renew(producer, outcome),
            _ => coordinator.end(producer, outcome).map(|()| NOBODY),
        });
        let (id, epoch) = result.unwrap_or(NOBODY);
        EndTxnResponse::default()
            .with_error_code(result.err().unwrap_or(0))
            .with_producer_id(id.into())
            .with_producer_epoch(epoch)
            .with_throttle_time_ms(call.throttle())
    }
}
