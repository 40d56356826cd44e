//! Producer ids, and the requests that add to a transaction and end it.

use eilbote_wire::protocol::messages::add_partitions_to_txn_response::*;
use eilbote_wire::protocol::messages::*;

use super::{Api, Call};
use crate::ResponseError::*;
use crate::TransactionVersion;
use crate::api_error::{ApiError, ApiResult, ErrorFields};
use crate::hooks::{Scope, Subject};
use crate::partition::marker::Outcome;
use crate::transactions::{Participant, ProducerIdAndEpoch};

/// The transaction version of a request: the cluster's from the API version `first` on, and version 1 before that.
pub(super) fn version_since(call: &Call, first: i16) -> TransactionVersion {
    if call.version >= first { call.settings().transaction_version } else { TransactionVersion::V1 }
}

/// Requests that write records or offsets never report fencing, and old ones do not know "abortable".
pub(super) fn as_data_error(api_error: ApiError, knows_abortable: bool) -> ApiError {
    match api_error.error {
        ProducerFenced => ApiError { error: InvalidProducerEpoch, ..api_error },
        TransactionAbortable if !knows_abortable => ApiError { error: InvalidTxnState, ..api_error },
        _ => api_error,
    }
}

/// Does a coordinator's work, and reports fencing as a request from before the version `first_with_fenced` expects.
fn coordinate<T>(call: &Call, first_with_fenced: i16, work: impl FnOnce() -> ApiResult<T>) -> ApiResult<T> {
    call.coordinate(|| work().map_err(|r| if call.version < first_with_fenced { as_data_error(r, false) } else { r }))
}

impl Api for InitProducerIdRequest {
    type Answer = InitProducerIdResponse;

    fn serve(self, call: &Call) -> InitProducerIdResponse {
        let claimed =
            Some(ProducerIdAndEpoch { id: self.producer_id.0, epoch: self.producer_epoch }).filter(|p| p.id >= 0);
        let producer = match &self.transactional_id {
            Some(id) => coordinate(call, 4, || call.transactions.init(id, self.transaction_timeout_ms, claimed)),
            None => call.attempt(Scope::Request, || Ok(ProducerIdAndEpoch::fresh())),
        };
        let response = InitProducerIdResponse::default().with_error_code(producer.code());
        let producer = producer.unwrap_or(ProducerIdAndEpoch::NONE);
        response.with_producer_id(producer.id.into()).with_producer_epoch(producer.epoch)
    }
}

impl Api for AddPartitionsToTxnRequest {
    type Answer = AddPartitionsToTxnResponse;

    fn serve(self, call: &Call) -> AddPartitionsToTxnResponse {
        let producer =
            ProducerIdAndEpoch { id: self.v3_and_below_producer_id.0, epoch: self.v3_and_below_producer_epoch };
        let topics = &self.v3_and_below_topics;
        let wanted = || topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.name, index)));
        let check = |topic: &str, index| call.check_partition(topic, index);

        // One bad partition keeps all from being added.
        let added = coordinate(call, 2, || {
            wanted().try_for_each(|(topic, index)| check(topic, index)).map_err(|_| OperationNotAttempted)?;
            let members: Vec<_> =
                wanted().map(|(topic, index)| Participant::Partition(topic.to_string(), index)).collect();
            let id = &self.v3_and_below_transactional_id;
            call.transactions.with(id, |transaction| transaction.add(producer, &members))
        });
        let results = topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|&index| {
                let code = check(&topic.name, index).and(added.clone()).code();
                AddPartitionsToTxnPartitionResult::default().with_partition_index(index).with_partition_error_code(code)
            });
            let result = AddPartitionsToTxnTopicResult::default().with_name(topic.name.clone());
            result.with_results_by_partition(results.collect())
        });
        AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        let topics = self.v3_and_below_topics.iter();
        topics.flat_map(|topic| topic.partitions.iter().map(|&index| Subject::partition(&topic.name, index))).collect()
    }
}

impl Api for AddOffsetsToTxnRequest {
    type Answer = AddOffsetsToTxnResponse;

    fn serve(self, call: &Call) -> AddOffsetsToTxnResponse {
        let producer = ProducerIdAndEpoch { id: self.producer_id.0, epoch: self.producer_epoch };
        let group = [Participant::Group(self.group_id.to_string())];
        let added =
            coordinate(call, 2, || call.transactions.with(&self.transactional_id, |open| open.add(producer, &group)));
        AddOffsetsToTxnResponse::default().with_error_code(added.code())
    }
}

impl Api for EndTxnRequest {
    type Answer = EndTxnResponse;

    fn serve(self, call: &Call) -> EndTxnResponse {
        let producer = ProducerIdAndEpoch { id: self.producer_id.0, epoch: self.producer_epoch };
        let outcome = if self.committed { Outcome::Commit } else { Outcome::Abort };
        let next = coordinate(call, 2, || {
            call.transactions.with(&self.transactional_id, |open| open.end(producer, outcome, version_since(call, 5)))
        });
        let response = EndTxnResponse::default().with_error_code(next.code());
        let next = next.unwrap_or(ProducerIdAndEpoch::NONE);
        response.with_producer_id(next.id.into()).with_producer_epoch(next.epoch)
    }
}
