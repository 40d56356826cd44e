//! The topics that records go to, and who leads each of their partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::metadata_response::MetadataResponseTopic;
use slab::Slab;
use uuid::Uuid;

use super::brokers::Brokers;
use super::partition::{PartitionState, Queued};
use super::producer_id::ProducerIds;
use super::scheduler::Partitions;
use super::{Turn, produce};
use crate::accumulator::{MetadataCache, PartitionId, PartitionQueue};
use crate::cluster::{ControlFailure, MetadataUpdater};
use crate::delivery::Counts;
use crate::memory::Pool;
use crate::{Error, ErrorKind, Result};

/// Leader epochs in metadata are reliable from this version on.
const RELIABLE_EPOCHS: i16 = 9;
/// How soon to ask again about a partition without a leader, even if no record waits for it.
const LEADERLESS_REFRESH: Duration = Duration::from_secs(5);
/// A lower leader epoch is stale metadata, unless the leader that we know has been failing us for this long. Then the
/// cluster has gone back for good, as when it is restored from a backup.
const DOUBT_EPOCH_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Topic {
    pub name: Arc<str>,
    /// Nil from brokers before 2.8.
    pub id: Uuid,
    pub batch_limit: usize,
    /// Never shrinks, since a partition's sequence numbers must outlive wrong metadata.
    partitions: Vec<PartitionId>,
    /// How many of them exist, and how many callers see.
    count: usize,
    published: usize,
    last_used: Instant,
}

/// A topic is known by its index here. That of a forgotten one is used again.
pub(super) struct Topics {
    all: Slab<Topic>,
    by_name: HashMap<Arc<str>, usize>,
    cache: Arc<MetadataCache>,
    pool: Arc<Pool>,
}

impl Topics {
    pub fn new(cache: Arc<MetadataCache>, pool: Arc<Pool>) -> Self {
        Self { all: Slab::new(), by_name: HashMap::new(), cache, pool }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.all.iter().map(|(_, topic)| topic.name.clone()).collect()
    }

    /// Empty if the topic is unknown.
    pub fn partitions_of(&self, name: &str) -> &[PartitionId] {
        self.index_of(name).map_or(&[], |index| &self.all[index].partitions)
    }

    /// Keeps the topic from being forgotten.
    pub fn note_use(&mut self, index: usize, now: Instant) {
        self.all[index].last_used = now;
    }

    /// Keeps the topic's batches within `limit` from now on.
    pub fn limit_batches(&mut self, index: usize, limit: usize, partitions: &Partitions) {
        let topic = &mut self.all[index];
        topic.batch_limit = topic.batch_limit.min(limit);
        topic.partitions.iter().for_each(|&id| partitions[id].queue.set_limit(topic.batch_limit));
    }

    /// Takes in what the cluster says about a topic that we asked for. Returns its index, or why it is not described.
    pub fn update(
        &mut self,
        name: &Arc<str>,
        (response, version): (Option<&MetadataResponseTopic>, i16),
        turn: Turn<'_>,
        partitions: &mut Partitions,
        brokers: &mut Brokers,
        updater: &mut MetadataUpdater,
    ) -> Result<usize> {
        let Some(response) = response.filter(|topic| topic.error_code == 0 && !topic.partitions.is_empty()) else {
            let unknown = ResponseError::UnknownTopicOrPartition.code();
            let code = response.map(|topic| topic.error_code).filter(|code| *code != 0).unwrap_or(unknown);
            let error = Error::from_broker(format_args!("topic {name:?}"), code, None);
            self.lose(name, &error, turn.now, partitions, brokers);
            return Err(error);
        };
        let index = self.add(name, response.partitions.len(), turn, partitions);
        let topic = &mut self.all[index];
        topic.update_id(response, turn.now, partitions, brokers);
        for described in &response.partitions {
            let Some(&id) = topic.partitions[..topic.count].get(described.partition_index as usize) else { continue };
            let partition = &mut partitions[id];
            let epoch = if version >= RELIABLE_EPOCHS { described.leader_epoch } else { -1 };
            let is_trusted = partition.obstacle.is_none_or(|it| turn.now < it.since + DOUBT_EPOCH_AFTER);
            if (0..partition.leader_epoch).contains(&epoch) && is_trusted {
                continue;
            }
            let leader = brokers.index_of(described.leader_id.0).filter(|&leader| brokers[leader].is_listed());
            if leader.is_none() {
                let error = Error::from_broker(&partition.queue, ResponseError::LeaderNotAvailable.code(), None);
                partition.note_error(error, turn.now);
                updater.invalidate_at(turn.now + LEADERLESS_REFRESH);
            }
            set_leader(partition, leader, epoch, turn.now, brokers);
        }
        Ok(index)
    }

    /// A restarting broker may deny a topic for a moment, so its records wait and its sequence numbers stay.
    fn lose(&self, name: &str, error: &Error, now: Instant, partitions: &mut Partitions, brokers: &mut Brokers) {
        for &id in self.partitions_of(name) {
            partitions[id].note_error(error.clone(), now);
            if error.kind() != ErrorKind::Authorization {
                set_leader(&mut partitions[id], None, -1, now, brokers);
            }
        }
    }

    /// The topic's index, once it has at least `count` partitions.
    fn add(&mut self, name: &Arc<str>, count: usize, turn: Turn<'_>, partitions: &mut Partitions) -> usize {
        let index = *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.all.insert(Topic {
                name: name.clone(),
                id: Uuid::nil(),
                batch_limit: produce::batch_limit(turn.settings, name),
                partitions: Vec::new(),
                count: 0,
                published: 0,
                last_used: turn.now,
            })
        });
        let topic = &mut self.all[index];
        for number in topic.partitions.len()..count {
            let queue = |id| Arc::new(PartitionQueue::new(id, topic.name.clone(), number as i32, topic.batch_limit));
            let id = partitions.add(|id| PartitionState::new(queue(id), index, turn.now));
            partitions.touch(id);
            topic.partitions.push(id);
        }
        self.pool.set_partitions(partitions.len());
        index
    }

    /// Lets callers see the topic's partitions. They must have been scheduled, which gives each its route and account.
    pub fn publish(&mut self, index: usize, now: Instant, partitions: &Partitions) {
        let topic = &mut self.all[index];
        if std::mem::replace(&mut topic.published, topic.count) != topic.count {
            topic.last_used = now;
            let queues = topic.partitions.iter().map(|&id| partitions[id].queue.clone()).collect();
            self.cache.publish(&topic.name, queues, topic.count, now);
        }
    }

    /// Sees to the topics that were to be looked up when the control connection failed.
    pub fn on_control_failure(
        &self,
        failure: &ControlFailure,
        now: Instant,
        partitions: &Partitions,
        updater: &mut MetadataUpdater,
    ) {
        for name in updater.take_lookups() {
            if failure.is_final {
                self.cache.answer(&name, Some(failure.error.clone()), now);
            }
            // Once the cluster is back, a lookup must not create the topic of a send that has long given up.
            if self.is_awaited(&name, partitions) {
                updater.look_up_again(name);
            }
        }
    }

    /// Whether records wait for the topic's metadata, in a line or in batches.
    fn is_awaited(&self, name: &str, partitions: &Partitions) -> bool {
        let needs_leader = |&id: &PartitionId| partitions[id].leader.is_none() && partitions[id].oldest().is_some();
        self.cache.keep_asking(name) || self.partitions_of(name).iter().any(needs_leader)
    }

    /// Forgets the topics that have not been used since `time`, and returns whether there were any.
    pub fn forget_idle(
        &mut self,
        time: Option<Instant>,
        partitions: &mut Partitions,
        ids: &mut ProducerIds,
        counts: &Counts,
    ) -> bool {
        let idle = self.all.iter().filter(|(_, topic)| Some(topic.last_used) <= time);
        let before = self.all.len();
        for index in idle.map(|(index, _)| index).collect::<Vec<_>>() {
            let topic = &self.all[index];
            if topic.partitions.iter().all(|&id| partitions[id].is_unused())
                && topic.partitions.iter().all(|&id| ids.may_forget(id, partitions[id].sequence.producer))
                && self.cache.forget(&topic.name, counts)
            {
                self.by_name.remove(&topic.name);
                for id in self.all.remove(index).partitions {
                    let partition = partitions.remove(id);
                    ids.forget(partition.sequence.producer);
                    self.pool.assign(partition.queue.account(), None);
                }
            }
        }
        let forgot_any = self.all.len() < before;
        if forgot_any {
            self.pool.set_partitions(partitions.len());
            self.all.shrink_to_fit();
            self.by_name.shrink_to_fit();
        }
        forgot_any
    }
}

impl std::ops::Index<usize> for Topics {
    type Output = Topic;

    fn index(&self, index: usize) -> &Topic {
        &self.all[index]
    }
}

impl Topic {
    /// Takes in the topic's id and size. If it may have been created anew, all that we knew of its partitions goes.
    fn update_id(
        &mut self,
        response: &MetadataResponseTopic,
        now: Instant,
        partitions: &mut Partitions,
        brokers: &mut Brokers,
    ) {
        // Without ids we cannot tell stale metadata from a topic that was created anew, and believe the latest.
        let is_same = std::mem::replace(&mut self.id, response.topic_id) == self.id && !self.id.is_nil();
        self.count = response.partitions.len().max(if is_same { self.count } else { 0 });
        for (number, &id) in self.partitions.iter().enumerate().filter(|_| !is_same) {
            let partition = &mut partitions[id];
            partition.leader_epoch = -1;
            if !self.id.is_nil() {
                partition.sequence.distrust();
            }
            if number >= self.count {
                let message = format!("{} no longer exists", partition.queue);
                partition.note_error(Error::new(ErrorKind::UnknownPartition, message), now);
                set_leader(partition, None, -1, now, brokers);
            }
        }
    }
}

/// Follows a broker's word on who leads a partition now, if that is newer than what we know.
pub(super) fn follow_hint(
    partition: &mut PartitionState,
    node_id: i32,
    epoch: i32,
    now: Instant,
    brokers: &mut Brokers,
) {
    if let Some(leader) = brokers.index_of(node_id).filter(|_| epoch > partition.leader_epoch) {
        set_leader(partition, Some(leader), epoch, now, brokers);
    }
}

fn set_leader(partition: &mut PartitionState, leader: Option<usize>, epoch: i32, now: Instant, brokers: &mut Brokers) {
    partition.leader_epoch = epoch;
    if std::mem::replace(&mut partition.leader, leader) != leader {
        partition.led_since = now;
        if matches!(partition.queued, Queued::ForConnection(_)) {
            partition.queued = Queued::Nowhere;
        }
        if let Some(leader) = leader {
            partition.meet_new_leader();
            partition.rank = brokers[leader].next_rank();
        }
    }
}
