//! Asking each partition's leader for an offset.

use std::collections::{BTreeMap, HashMap};

use eilbote_wire::protocol::messages::ListOffsetsRequest;
use eilbote_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::call::{Call, To};
use super::metadata;
use crate::client::in_parallel;
use crate::client::metadata::{PartitionInfo, TopicInfo, check_code, topic_name};
use crate::config::Address;
use crate::error::{Error, ErrorKind, Result};

/// A place in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The oldest offset that has not been deleted.
    First,
    /// Behind the last record that all in-sync replicas have.
    End,
    /// Where the oldest open transaction begins, or else the end: the last stable offset.
    CommittedEnd,
    /// The first record with this timestamp or a later one, in milliseconds since 1970.
    Time(i64),
}

/// What becomes of a partition without a leader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaderless {
    Await,
    Report,
}

/// By partition. An offset is negative if no record is as late as the time that was asked for.
pub(super) type Answers = BTreeMap<i32, Result<i64>>;

pub(super) fn list(call: &Call<'_>, topic: &TopicInfo, position: Position) -> Result<BTreeMap<i32, i64>> {
    let answers = collect(call, topic, position, Leaderless::Await).into_iter();
    answers
        .filter(|(_, offset)| !matches!(offset, Ok(..0)))
        .map(|(partition, offset)| Ok((partition, offset?)))
        .collect()
}

/// An answer for each of the topic's partitions. Those with a retriable error are asked again, at their new leader.
pub(super) fn collect(call: &Call<'_>, topic: &TopicInfo, position: Position, leaderless: Leaderless) -> Answers {
    let (mut answers, mut pending, mut is_stale) = (Answers::new(), topic.partitions.clone(), false);
    let outcome = call.retry(|| {
        if std::mem::replace(&mut is_stale, true) {
            update_leaders(call, &topic.name, &mut pending)?;
        }
        answers.extend(ask_leaders(call, &topic.name, &pending, position)?);
        let retriable =
            |info: &PartitionInfo| answers.get(&info.partition)?.clone().err().filter(crate::Error::is_retriable);
        pending.retain(|info| retriable(info).is_some() && (info.leader.is_some() || leaderless == Leaderless::Await));
        pending.first().and_then(retriable).map_or(Ok(()), Err)
    });
    if let Err(error) = outcome {
        for info in pending {
            answers.entry(info.partition).or_insert_with(|| Err(error.clone()));
        }
    }
    answers
}

fn update_leaders(call: &Call<'_>, topic: &str, partitions: &mut [PartitionInfo]) -> Result<()> {
    let current = metadata::find(call, topic)?.map(|topic| topic.partitions).unwrap_or_default();
    for info in partitions {
        if let Ok(index) = current.binary_search_by_key(&info.partition, |it| it.partition) {
            info.clone_from(&current[index]);
        }
    }
    Ok(())
}

fn ask_leaders(call: &Call<'_>, topic: &str, partitions: &[PartitionInfo], position: Position) -> Result<Answers> {
    let (mut answers, mut by_leader) = (Answers::new(), HashMap::<_, Vec<_>>::new());
    for PartitionInfo { partition, leader, .. } in partitions {
        let problem = if leader.is_some() { "got no answer" } else { "has no leader" };
        answers.insert(
            *partition,
            Err(Error::new(ErrorKind::Broker, format!("{topic}, partition {partition} {problem}"))),
        );
        if let Some(leader) = leader {
            by_leader.entry(&leader.address).or_default().push(*partition);
        }
    }
    let ask = |(leader, partitions): &(&Address, Vec<i32>)| {
        let all_fail = |error: Error| partitions.iter().map(|partition| (*partition, Err(error.clone()))).collect();
        ask_leader(call, leader, topic, partitions, position).unwrap_or_else(all_fail)
    };
    for (partition, answer) in in_parallel(&Vec::from_iter(by_leader), ask)?.into_iter().flatten() {
        answers.entry(partition).and_modify(|entry| *entry = answer);
    }
    Ok(answers)
}

fn ask_leader(
    call: &Call<'_>,
    leader: &Address,
    topic: &str,
    partitions: &[i32],
    position: Position,
) -> Result<Answers> {
    let timestamp = match position {
        Position::First => -2,
        Position::End | Position::CommittedEnd => -1,
        Position::Time(time) => time.max(0),
    };
    let ask = |&partition| ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
    let asked = ListOffsetsTopic::default().with_name(topic_name(topic)?);
    let request = ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_isolation_level((position == Position::CommittedEnd).into())
        .with_topics(vec![asked.with_partitions(partitions.iter().map(ask).collect())]);
    let response = call.ask(To::Broker(leader), &request, 2..=7)?;
    let answers = response.topics.iter().flat_map(|topic| &topic.partitions).map(|answer| {
        let partition = answer.partition_index;
        let checked = check_code(format_args!("{topic}, partition {partition}"), answer.error_code, None);
        (partition, checked.map(|()| answer.offset))
    });
    Ok(answers.collect())
}
