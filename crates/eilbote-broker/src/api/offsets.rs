//! Committing a group's offsets, at once or with a transaction, and fetching them.

use std::collections::BTreeMap;
use std::time::Instant;

use eilbote_wire::protocol::messages::offset_commit_response::*;
use eilbote_wire::protocol::messages::offset_fetch_response::{OffsetFetchResponsePartition, OffsetFetchResponseTopic};
use eilbote_wire::protocol::messages::txn_offset_commit_response::*;
use eilbote_wire::protocol::messages::*;

use super::transactions::{as_data_error, version_since};
use super::{Api, Call, distinct};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, ErrorFields};
use crate::groups::{Caller, Phase};
use crate::hooks::Subject;
use crate::offsets::{self, Committed, GroupPartition};
use crate::transactions::{Participant, ProducerIdAndEpoch, unavailable};
use crate::{TransactionVersion, limits};

type Offsets = Vec<(GroupPartition, Committed)>;

/// The two kinds of commit have the same fields, in types of their own.
macro_rules! offsets_in {
    ($request:expr) => {
        $request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|wanted| {
                let (group, topic) = ($request.group_id.to_string(), topic.name.to_string());
                let (offset, leader_epoch) = (wanted.committed_offset, wanted.committed_leader_epoch);
                let metadata = wanted.committed_metadata.as_deref().unwrap_or_default().into();
                (
                    GroupPartition { group, topic, partition: wanted.partition_index },
                    Committed { offset, leader_epoch, metadata },
                )
            })
        })
    };
}

/// Commits the valid offsets with `store`, and answers for each in a response of the given types.
macro_rules! commit {
    ($request:expr, $call:expr, $store:expr, $Response:ty, $Topic:ty, $Partition:ty) => {{
        let mut codes = commit($call, offsets_in!($request).collect(), $store).into_iter();
        let topics = $request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut codes).map(|(wanted, code)| {
                <$Partition>::default().with_partition_index(wanted.partition_index).with_error_code(code)
            });
            <$Topic>::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        <$Response>::default().with_topics(topics.collect())
    }};
}

/// What the [`GroupPartition`]s take, from each topic's name and count of partitions.
fn name_bytes<'a>(group: &str, topics: impl Iterator<Item = (&'a TopicName, usize)>) -> usize {
    topics.map(|(topic, count)| count.saturating_mul(group.len() + topic.len())).fold(0, usize::saturating_add)
}

/// Stores the valid offsets together, and returns the error code of each.
fn commit(call: &Call, offsets: Offsets, store: impl FnOnce(Offsets) -> ApiResult<()>) -> Vec<i16> {
    let check = |(place, committed): &(GroupPartition, Committed)| match committed.metadata.len() {
        0..=limits::OFFSET_METADATA_BYTES => call.check_partition(&place.topic, place.partition),
        _ => Err(OffsetMetadataTooLarge.into()),
    };
    let verdicts: Vec<_> = offsets.iter().map(check).collect();
    let valid = offsets.into_iter().zip(&verdicts).filter(|(_, result)| result.is_ok()).map(|(offset, _)| offset);
    let stored = call.coordinate(|| store(valid.collect()));
    verdicts.into_iter().map(|result| result.and(stored.clone()).code()).collect()
}

impl Api for OffsetCommitRequest {
    type Answer = OffsetCommitResponse;

    fn serve(self, call: &Call) -> OffsetCommitResponse {
        let (instance, generation) = (self.group_instance_id.as_deref(), self.generation_id_or_member_epoch);
        let store = |offsets: Offsets| {
            call.groups.with(&self.group_id, |group| {
                // A consumer that assigns itself partitions commits without being a member.
                if generation >= 0 || group.phase != Phase::Empty {
                    group.heartbeat(Caller { member: &self.member_id, instance, generation }, Instant::now())?;
                }
                if let Phase::Syncing(_) = group.phase {
                    return Err(RebalanceInProgress.into());
                }
                let changes: Vec<_> = offsets.iter().map(offsets::commit).collect();
                call.journal.check_room(&changes)?;
                call.journal.write(changes).map_err(unavailable)
            })
        };
        commit!(self, call, store, OffsetCommitResponse, OffsetCommitResponseTopic, OffsetCommitResponsePartition)
    }

    fn repeated_bytes(&self) -> usize {
        name_bytes(&self.group_id, self.topics.iter().map(|topic| (&topic.name, topic.partitions.len())))
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        offsets_in!(self).map(|(place, _)| Subject::partition(&place.topic, place.partition)).collect()
    }
}

impl Api for TxnOffsetCommitRequest {
    type Answer = TxnOffsetCommitResponse;

    fn serve(self, call: &Call) -> TxnOffsetCommitResponse {
        let (instance, generation) = (self.group_instance_id.as_deref(), self.generation_id_or_member_epoch);
        // The group stays locked, so that no rebalance falls between the check and the staging.
        let store = |offsets| {
            call.groups.with(&self.group_id, |group| {
                if generation >= 0 || !self.member_id.is_empty() {
                    group.heartbeat(Caller { member: &self.member_id, instance, generation }, Instant::now())?;
                }
                stage(&self, call, offsets).map_err(|api_error| as_data_error(api_error, call.version >= 4))
            })
        };
        commit!(
            self,
            call,
            store,
            TxnOffsetCommitResponse,
            TxnOffsetCommitResponseTopic,
            TxnOffsetCommitResponsePartition
        )
    }

    fn repeated_bytes(&self) -> usize {
        name_bytes(&self.group_id, self.topics.iter().map(|topic| (&topic.name, topic.partitions.len())))
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        offsets_in!(self).map(|(place, _)| Subject::partition(&place.topic, place.partition)).collect()
    }
}

fn stage(request: &TxnOffsetCommitRequest, call: &Call, offsets: Offsets) -> ApiResult<()> {
    let producer = ProducerIdAndEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
    let (group, version) = (Participant::Group(request.group_id.to_string()), version_since(call, 5));
    call.transactions.with(&request.transactional_id, |transaction| {
        if version == TransactionVersion::V2 {
            transaction.add(producer, std::slice::from_ref(&group))?;
        }
        transaction.check(producer, &group)?;
        transaction.stage(offsets)
    })
}

impl Api for OffsetFetchRequest {
    type Answer = OffsetFetchResponse;

    fn serve(self, call: &Call) -> OffsetFetchResponse {
        let result = call.coordinate(|| Ok(()));
        // Read before the committed offsets. In the other order, a commit between the two reads would be in neither.
        let pending =
            if self.require_stable { call.transactions.pending_offsets(&self.group_id) } else { Default::default() };
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for place in distinct(wanted(&self, call), Clone::clone) {
            let stable = if pending.contains(&place) { Err(UnstableOffsetCommit.into()) } else { result.clone() };
            let nothing = Committed { offset: -1, leader_epoch: -1, metadata: String::new() };
            let committed = call.journal.committed(&place).filter(|_| stable.is_ok()).unwrap_or(nothing);
            let response = OffsetFetchResponsePartition::default()
                .with_partition_index(place.partition)
                .with_error_code(stable.code())
                .with_committed_offset(committed.offset)
                .with_committed_leader_epoch(committed.leader_epoch)
                .with_metadata(Some(committed.metadata.into()));
            topics.entry(place.topic).or_default().push(response);
        }
        let topics = topics.into_iter().map(|(name, partitions)| {
            OffsetFetchResponseTopic::default().with_name(TopicName(name.into())).with_partitions(partitions)
        });
        OffsetFetchResponse::default().with_error_code(result.code()).with_topics(topics.collect())
    }

    fn reported_bytes(&self, call: &Call) -> usize {
        call.journal.bytes()
    }

    fn repeated_bytes(&self) -> usize {
        name_bytes(&self.group_id, self.topics.iter().flatten().map(|t| (&t.name, t.partition_indexes.len())))
    }
}

fn wanted(request: &OffsetFetchRequest, call: &Call) -> Vec<GroupPartition> {
    let Some(topics) = &request.topics else {
        return call.journal.offsets(Some(&request.group_id)).into_iter().map(|(place, _)| place).collect();
    };
    let place =
        |topic: &str, partition| GroupPartition { group: request.group_id.to_string(), topic: topic.into(), partition };
    topics.iter().flat_map(|topic| topic.partition_indexes.iter().map(|&index| place(&topic.name, index))).collect()
}
