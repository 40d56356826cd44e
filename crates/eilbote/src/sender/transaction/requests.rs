//! The requests to coordinators, and what their answers mean.

use std::collections::BTreeMap;
use std::time::Instant;

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use eilbote_wire::protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use eilbote_wire::protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, GroupId, InitProducerIdRequest, InitProducerIdResponse, TransactionalId,
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::{Protocol, Renewal, Step, Transactions};
use crate::accumulator::{Order, PartitionId};
use crate::cluster::{Reply, topic_name};
use crate::net::transport::Transport;
use crate::sender::partition::ProducerId;
use crate::sender::scheduler::Partitions;
use crate::{Error, ErrorKind, Group, Offset, Result};

/// The first versions of InitProducerId that can renew an epoch, and of TxnOffsetCommit that can name a member.
const WITH_EPOCH: i16 = 3;
const WITH_MEMBER: i16 = 3;
/// The version of EndTxn and TxnOffsetCommit that marks the second protocol generation.
const SECOND_GENERATION: i16 = 5;

impl Transactions {
    pub(super) fn send(
        &mut self,
        now: Instant,
        step: Step,
        partitions: &Partitions,
        io: &mut dyn Transport,
    ) -> Result<()> {
        let id = TransactionalId(self.config.id.clone().into());
        let ProducerId { id: producer, epoch } = self.producer.unwrap_or(ProducerId { id: -1, epoch: -1 });
        let connection = self.coordinators.connection(step.coordinator());
        let versions = connection.ready(now).ok_or_else(|| connection.delay_cause())?;
        let generation = match self.protocol {
            Protocol::V1 => 0..=SECOND_GENERATION - 1,
            Protocol::V2 => SECOND_GENERATION..=SECOND_GENERATION,
        };
        self.current.started |= step != Step::Init;
        match (&step, self.commands.front().map(|command| &command.order)) {
            (Step::Init, _) => {
                self.protocol = if versions.transactions_v2() { Protocol::V2 } else { Protocol::V1 };
                let version = versions.pick::<InitProducerIdRequest>(0..=5)?;
                let mut request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(id))
                    .with_transaction_timeout_ms(self.config.timeout.as_millis() as i32);
                self.renews_safely = version >= WITH_EPOCH;
                if self.renews_safely {
                    (request.producer_id, request.producer_epoch) = (producer.into(), epoch);
                }
                connection.request(now, &request, version, step, io)
            }
            (Step::AddPartitions(joining), _) => {
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(id)
                    .with_v3_and_below_producer_id(producer.into())
                    .with_v3_and_below_producer_epoch(epoch)
                    .with_v3_and_below_topics(topics_of(joining, partitions));
                connection.request(now, &request, versions.pick::<AddPartitionsToTxnRequest>(0..=3)?, step, io)
            }
            (Step::AddOffsets, Some(Order::Offsets(group, _))) => {
                let request = AddOffsetsToTxnRequest::default()
                    .with_transactional_id(id)
                    .with_producer_id(producer.into())
                    .with_producer_epoch(epoch)
                    .with_group_id(GroupId(group.id.clone().into()));
                connection.request(now, &request, versions.pick::<AddOffsetsToTxnRequest>(0..=4)?, step, io)
            }
            (Step::CommitOffsets, Some(Order::Offsets(group, offsets))) => {
                let oldest = if *group == Group::new(&group.id) { 2 } else { WITH_MEMBER };
                let version =
                    versions.pick::<TxnOffsetCommitRequest>(oldest.max(*generation.start())..=*generation.end())?;
                let request = offset_commit(group, offsets)
                    .with_transactional_id(id)
                    .with_producer_id(producer.into())
                    .with_producer_epoch(epoch);
                connection.request(now, &request, version, step, io)
            }
            (Step::AddOffsets | Step::CommitOffsets, _) => Ok(()),
            (Step::Commit | Step::Abort, _) => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(id)
                    .with_producer_id(producer.into())
                    .with_producer_epoch(epoch)
                    .with_committed(step == Step::Commit);
                connection.request(now, &request, versions.pick::<EndTxnRequest>(generation)?, step, io)
            }
        }
    }

    /// An error means that the reply could not be read.
    pub(super) fn on_reply(&mut self, now: Instant, step: &Step, reply: &Reply) -> Result<()> {
        let connection = self.coordinators.connection(step.coordinator());
        let (throttle, code, producer) = match step {
            Step::Init => {
                let it: InitProducerIdResponse = connection.decode(reply)?;
                (
                    it.throttle_time_ms,
                    it.error_code,
                    Some(ProducerId { id: it.producer_id.0, epoch: it.producer_epoch }),
                )
            }
            Step::AddPartitions(_) => {
                let it: AddPartitionsToTxnResponse = connection.decode(reply)?;
                let partitions = it.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
                (it.throttle_time_ms, gravest(partitions.map(|partition| partition.partition_error_code)), None)
            }
            Step::AddOffsets => {
                let it: AddOffsetsToTxnResponse = connection.decode(reply)?;
                (it.throttle_time_ms, it.error_code, None)
            }
            Step::CommitOffsets => {
                let it: TxnOffsetCommitResponse = connection.decode(reply)?;
                let partitions = it.topics.iter().flat_map(|topic| &topic.partitions);
                (it.throttle_time_ms, gravest(partitions.map(|partition| partition.error_code)), None)
            }
            Step::Commit | Step::Abort => {
                let it: EndTxnResponse = connection.decode(reply)?;
                (
                    it.throttle_time_ms,
                    it.error_code,
                    Some(ProducerId { id: it.producer_id.0, epoch: it.producer_epoch }),
                )
            }
        };
        let producer = producer.filter(|producer| producer.id >= 0 && producer.epoch >= 0);
        if *step == Step::Init && code == 0 && producer.is_none() {
            return Err(connection.error("handed out a negative producer id"));
        }
        connection.throttle(now, throttle);
        match ResponseError::try_from_code(code) {
            None => self.on_success(step, producer),
            Some(error) => self.on_error(now, step, error),
        }
        Ok(())
    }

    fn on_success(&mut self, step: &Step, producer: Option<ProducerId>) {
        self.coordinators.succeeded();
        self.producer = producer.or(self.producer);
        match step {
            Step::Init => self.renewal = Renewal::NotNeeded,
            Step::AddPartitions(partitions) => {
                self.current.joined.extend(partitions);
                self.current.joining.retain(|partition| !self.current.joined.contains(partition));
                self.partitions_affected = true;
            }
            Step::AddOffsets => self.current.group_added = true,
            Step::CommitOffsets => self.finish(Ok(())),
            Step::Commit => self.finish_end(),
            Step::Abort => {
                self.renew_after_end();
                self.finish_end();
            }
        }
    }

    fn on_error(&mut self, now: Instant, step: &Step, code: ResponseError) {
        use ResponseError::*;
        let id = &self.config.id;
        let detail = match code {
            InvalidTransactionTimeout => {
                Some("transaction.timeout.ms is above the broker's transaction.max.timeout.ms")
            }
            InvalidTxnState if *step == Step::Commit => Some("it may have outlasted transaction.timeout.ms"),
            _ => None,
        };
        let error = Error::from_broker(format_args!("{} of transactional.id {id:?}", step.name()), code.code(), detail);
        match code {
            CoordinatorNotAvailable | NotCoordinator | RequestTimedOut => {
                self.coordinators.lose(step.coordinator());
                self.on_unknown_fate(step);
                self.coordinators.retry(now, error);
            }
            ConcurrentTransactions => self.coordinators.retry(now, error),
            _ if code.is_retriable() => self.coordinators.retry(now, error),
            InvalidProducerEpoch | ProducerFenced => {
                let message = "another producer took over, or a transaction outlasted transaction.timeout.ms";
                self.die(Error::new(ErrorKind::Fenced, message).caused_by(Some(error)));
            }
            InvalidProducerIdMapping => self.die(error.with_kind(ErrorKind::Fenced)),
            // Nothing that we sent for this transaction had arrived. A new epoch keeps it out for good.
            InvalidTxnState if *step == Step::Abort => {
                self.renewal = Renewal::AfterEnd;
                self.finish_end();
            }
            TransactionAbortable | InvalidTxnState if *step == Step::Commit && !self.current.maybe_committed => {
                self.fail(Some(error));
            }
            _ => {
                self.on_unknown_fate(step);
                self.on_refusal(step, error);
            }
        }
    }

    /// A request failed in a way that repeating it will not mend.
    pub(super) fn on_refusal(&mut self, step: &Step, error: Error) {
        self.partitions_affected = true;
        match step {
            Step::Init => {
                self.renewal = Renewal::OnBegin;
                self.refuse_begin(&error);
            }
            Step::AddPartitions(_) | Step::AddOffsets | Step::CommitOffsets => self.fail(Some(error)),
            Step::Commit | Step::Abort => self.die(error),
        }
    }

    /// A request may have taken effect, or may yet.
    pub(super) fn on_unknown_fate(&mut self, step: &Step) {
        self.current.maybe_committed |= *step == Step::Commit;
        if *step != Step::Init {
            self.renew_after_end();
        }
    }

    fn renew_after_end(&mut self) {
        if self.protocol == Protocol::V1 {
            self.renewal = Renewal::AfterEnd;
        }
    }

    fn die(&mut self, error: Error) {
        self.reachability.note_fatal(error.clone());
        self.fatal.get_or_insert(error);
        self.partitions_affected = true;
    }
}

impl Step {
    fn name(&self) -> &'static str {
        match self {
            Self::Init => "the start",
            Self::AddPartitions(_) => "adding partitions to the transaction",
            Self::AddOffsets | Self::CommitOffsets => "adding offsets to the transaction",
            Self::Commit => "the commit",
            Self::Abort => "the abort",
        }
    }
}

/// Of several partitions' error codes, one that is final before one that passes. "Not attempted" only follows others.
fn gravest(codes: impl Iterator<Item = i16>) -> i16 {
    let weight = |error: &ResponseError| (*error != ResponseError::OperationNotAttempted, !error.is_retriable());
    codes.filter_map(ResponseError::try_from_code).max_by_key(weight).map_or(0, |error| error.code())
}

fn by_topic<'a, T>(items: impl Iterator<Item = (&'a str, T)>) -> BTreeMap<&'a str, Vec<T>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    items.for_each(|(topic, item)| topics.entry(topic).or_default().push(item));
    topics
}

fn topics_of(joining: &[PartitionId], partitions: &Partitions) -> Vec<AddPartitionsToTxnTopic> {
    let named = joining.iter().map(|&id| (&*partitions[id].queue.topic, partitions[id].queue.partition));
    let topic = |(name, all)| AddPartitionsToTxnTopic::default().with_name(topic_name(name)).with_partitions(all);
    by_topic(named).into_iter().map(topic).collect()
}

fn offset_commit(group: &Group, offsets: &[Offset]) -> TxnOffsetCommitRequest {
    let partitions = offsets.iter().map(|offset| {
        let partition = TxnOffsetCommitRequestPartition::default()
            .with_partition_index(offset.partition)
            .with_committed_offset(offset.next)
            .with_committed_leader_epoch(offset.leader_epoch.unwrap_or(-1))
            .with_committed_metadata(offset.metadata.clone().map(Into::into));
        (&*offset.topic, partition)
    });
    let topic = |(name, all)| TxnOffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(all);
    TxnOffsetCommitRequest::default()
        .with_group_id(GroupId(group.id.clone().into()))
        .with_generation_id_or_member_epoch(group.generation)
        .with_member_id(group.member_id.clone().into())
        .with_group_instance_id(group.instance_id.clone().map(Into::into))
        .with_topics(by_topic(partitions).into_iter().map(topic).collect())
}
