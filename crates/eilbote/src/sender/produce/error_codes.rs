//! What each of the broker's answers to a batch means.

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::produce_response::PartitionProduceResponse;

use crate::accumulator::PartitionQueue;
use crate::config::Settings;
use crate::delivery::Written;
use crate::{Error, Fate};

/// What became of one attempt to write a batch.
pub(in crate::sender) type Answer = Result<Written, AttemptError>;

/// A record's index in its batch, and what is wrong with it.
pub(in crate::sender) type RecordError = (usize, Error);

pub(in crate::sender) struct AttemptError {
    pub error: Error,
    /// Whether this attempt may have reached the log all the same.
    pub fate: Fate,
    pub remedy: Remedy,
}

#[derive(Debug)]
pub(in crate::sender) enum Remedy {
    Retry,
    /// Retry, and look for the partition's leader.
    Reroute,
    /// The broker expects another sequence number: retry under a new epoch.
    NewEpoch,
    /// The broker no longer accepts our producer id.
    NewId,
    /// The batch is too large for the topic.
    Shrink,
    /// The batch holds bad records: these, or if none is named, some that halving will find.
    DropInvalid(Vec<RecordError>),
    /// Damage on the way, or, from brokers before 2.4, a bad record.
    RetryThenDropInvalid,
    GiveUp,
}

impl AttemptError {
    /// An attempt that got no answer.
    pub fn lost(error: Error, left_in_full: bool) -> Self {
        Self {
            error,
            fate: if left_in_full { Fate::PossiblyWritten } else { Fate::NotWritten },
            remedy: Remedy::Reroute,
        }
    }
}

pub(in crate::sender) fn read(
    response: &PartitionProduceResponse,
    queue: &PartitionQueue,
    settings: &Settings,
) -> Answer {
    use Fate::{NotWritten, PossiblyWritten};
    use ResponseError::*;

    let code = response.error_code;
    let known = |value: i64| Some(value).filter(|value| *value >= 0);
    let error = match ResponseError::try_from_code(code) {
        None => {
            let (base_offset, append_time) = (known(response.base_offset), known(response.log_append_time_ms));
            return Ok(Written { fate: Fate::Written, base_offset, append_time });
        }
        Some(DuplicateSequenceNumber) => {
            return Ok(Written { fate: Fate::Written, base_offset: None, append_time: None });
        }
        Some(error) => error,
    };
    let mut detail = response.error_message.as_ref().map(|message| message.to_string());
    let (fate, remedy) = match error {
        // A leader can give these after appending, while it waits for its replicas.
        RequestTimedOut | NotEnoughReplicasAfterAppend => (PossiblyWritten, Remedy::Retry),
        NotLeaderOrFollower | FencedLeaderEpoch | KafkaStorageError | NetworkException => {
            (PossiblyWritten, Remedy::Reroute)
        }
        UnknownTopicOrPartition
        | LeaderNotAvailable
        | ReplicaNotAvailable
        | ListenerNotFound
        | UnknownTopicId
        | InconsistentTopicId => (NotWritten, Remedy::Reroute),
        NotEnoughReplicas
        | ConcurrentTransactions
        | UnknownLeaderEpoch
        | ThrottlingQuotaExceeded
        | CoordinatorLoadInProgress
        | CoordinatorNotAvailable
        | NotCoordinator => (NotWritten, Remedy::Retry),
        CorruptMessage => (NotWritten, Remedy::RetryThenDropInvalid),
        MessageTooLarge | RecordListTooLarge => (NotWritten, Remedy::Shrink),
        InvalidRecord | InvalidTimestamp => (NotWritten, Remedy::DropInvalid(record_errors(response, queue))),
        OutOfOrderSequenceNumber | UnknownProducerId if settings.idempotent => (NotWritten, Remedy::NewEpoch),
        InvalidProducerEpoch | InvalidProducerIdMapping | ProducerFenced
            if settings.idempotent && settings.transactional.is_none() =>
        {
            (NotWritten, Remedy::NewId)
        }
        UnsupportedForMessageFormat | UnsupportedCompressionType => {
            detail.get_or_insert(format!("it may not support compression.type={}", settings.codec));
            (NotWritten, Remedy::GiveUp)
        }
        InvalidTopicException
        | InvalidRequiredAcks
        | TopicAuthorizationFailed
        | ClusterAuthorizationFailed
        | TransactionalIdAuthorizationFailed
        | UnsupportedVersion
        | InvalidRequest
        | PolicyViolation
        | OutOfOrderSequenceNumber
        | UnknownProducerId
        | InvalidProducerEpoch
        | InvalidProducerIdMapping
        | ProducerFenced
        | InvalidTxnState
        | TransactionAbortable => (NotWritten, Remedy::GiveUp),
        other if other.is_retriable() => (PossiblyWritten, Remedy::Retry),
        _ => (PossiblyWritten, Remedy::GiveUp),
    };
    Err(AttemptError { error: Error::from_broker(queue, code, detail.as_deref()), fate, remedy })
}

/// The records that the broker blames, by rising index.
fn record_errors(response: &PartitionProduceResponse, queue: &PartitionQueue) -> Vec<RecordError> {
    let blamed = response.record_errors.iter().filter_map(|blame| {
        let error = Error::from_broker(queue, response.error_code, blame.batch_index_error_message.as_deref());
        Some((usize::try_from(blame.batch_index).ok()?, error))
    });
    let mut record_errors: Vec<_> = blamed.collect();
    record_errors.sort_by_key(|(index, _)| *index);
    record_errors.dedup_by_key(|(index, _)| *index);
    record_errors
}
