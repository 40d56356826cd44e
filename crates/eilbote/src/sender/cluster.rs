//! What we know of the cluster: its brokers, its topics and who leads each partition.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::metadata_response::{MetadataResponseBroker, MetadataResponseTopic};
use slab::Slab;
use uuid::Uuid;

use super::broker::{self, Broker};
use super::lane::{Lane, Queued};
use super::{Sender, request};
use crate::accumulator::{Slot, SlotId};
use crate::config::Address;
use crate::transport::Transport;
use crate::{Error, ErrorKind};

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
    /// Never shrinks, since a partition's sequence numbers must outlive wrong metadata.
    pub lanes: Vec<SlotId>,
    /// How many of the lanes callers see.
    count: usize,
    pub batch_limit: usize,
    pub last_used: Instant,
}

#[derive(Default)]
pub(super) struct Topics {
    pub all: Slab<Topic>,
    by_name: HashMap<Arc<str>, usize>,
}

impl Topics {
    pub fn index(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.all.iter().map(|(_, topic)| topic.name.clone()).collect()
    }

    pub fn remove(&mut self, index: usize) -> Topic {
        let topic = self.all.remove(index);
        self.by_name.remove(&topic.name);
        topic
    }

    pub fn shrink_to_fit(&mut self) {
        self.all.shrink_to_fit();
        self.by_name.shrink_to_fit();
    }
}

impl Sender {
    fn broker_index(&self, id: i32) -> Option<usize> {
        self.broker_ids.get(&id).copied()
    }

    /// The broker's index, and the address given if that is not the one we know. `None` if the address is nonsense.
    pub(super) fn add_broker(&mut self, id: i32, host: &str, port: i32) -> Option<(usize, Option<Address>)> {
        let address = Address { host: host.into(), port: port.try_into().ok()? };
        let index = *self.broker_ids.entry(id).or_insert_with(|| {
            self.brokers.insert(Broker::new(&self.shared, self.brokers.vacant_key(), id, address.clone(), self.now))
        });
        Some((index, Some(address).filter(|address| *address != self.brokers[index].address)))
    }

    pub(super) fn update_brokers(&mut self, brokers: &[MetadataResponseBroker], io: &mut dyn Transport) {
        self.brokers.iter_mut().for_each(|(_, broker)| _ = broker.unlisted_since.get_or_insert(self.now));
        for broker in brokers {
            let Some((index, moved)) = self.add_broker(broker.node_id.0, &broker.host, broker.port) else { continue };
            self.brokers[index].unlisted_since = None;
            if let Some(address) = moved {
                self.move_broker(index, address, io);
            }
        }
        self.shared.pool.set_brokers(brokers.len());
        self.plan_sweep();
    }

    fn move_broker(&mut self, index: usize, address: Address, io: &mut dyn Transport) {
        for channel in 0..self.brokers[index].channels.len() {
            let link = &mut self.brokers[index].channels[channel].link;
            if !link.is_closed() {
                let failure = link.fail(self.now, link.error(format_args!("moved to {address}")), io);
                self.on_channel_failure(broker::key(index, channel), failure);
            }
        }
        self.shared.meter.update(index, |it| it.address = address.to_string());
        self.brokers[index].address = address;
    }

    /// Takes in what the cluster says about a topic that we asked for. Returns why it is not described, if it is not.
    pub(super) fn update_topic(
        &mut self,
        name: &Arc<str>,
        topic: Option<&MetadataResponseTopic>,
        version: i16,
    ) -> Option<Error> {
        let described = topic.filter(|topic| topic.error_code == 0 && !topic.partitions.is_empty());
        match described {
            Some(topic) => {
                self.describe(name, topic, version);
                None
            }
            None => {
                let unknown = ResponseError::UnknownTopicOrPartition.code();
                let code = topic.map(|topic| topic.error_code).filter(|code| *code != 0).unwrap_or(unknown);
                let error = Error::from_broker(format_args!("topic {name:?}"), code, None);
                self.lose_topic(name, &error);
                Some(error)
            }
        }
    }

    /// A restarting broker may deny a topic for a moment, so its records wait and its sequence numbers stay.
    fn lose_topic(&mut self, name: &str, error: &Error) {
        let Some(index) = self.topics.index(name) else { return };
        for id in self.topics.all[index].lanes.clone() {
            self.lanes[id].note_trouble(error.clone(), self.now);
            if error.kind() != ErrorKind::Authorization {
                self.set_leader(id, None, -1);
            }
        }
    }

    fn describe(&mut self, name: &Arc<str>, response: &MetadataResponseTopic, version: i16) {
        let index = self.add_topic(name, response.partitions.len());
        let topic = &mut self.topics.all[index];
        let (id, lanes) = (response.topic_id, topic.lanes.clone());
        // Without ids we cannot tell stale metadata from a topic that was created anew, and believe the latest.
        let same_topic = !id.is_nil() && std::mem::replace(&mut topic.id, id) == id;
        if id.is_nil() {
            topic.id = id;
        }
        let count = response.partitions.len().max(if same_topic { topic.count } else { 0 });
        if !same_topic {
            for (partition, &lane) in lanes.iter().enumerate() {
                self.lanes[lane].leader_epoch = -1;
                if !id.is_nil() {
                    self.lanes[lane].sequence.distrust();
                }
                if partition >= count {
                    let message = format!("{} no longer exists", self.lanes[lane].slot);
                    self.lanes[lane].note_trouble(Error::new(ErrorKind::UnknownPartition, message), self.now);
                    self.set_leader(lane, None, -1);
                }
            }
        }
        for partition in &response.partitions {
            let Some(&lane) = lanes[..count].get(partition.partition_index as usize) else { continue };
            let epoch = if version >= RELIABLE_EPOCHS { partition.leader_epoch } else { -1 };
            let Lane { leader_epoch, trouble, .. } = self.lanes[lane];
            if (0..leader_epoch).contains(&epoch) && trouble.is_none_or(|it| self.now < it.since + DOUBT_EPOCH_AFTER) {
                self.lanes.touch(lane);
                continue;
            }
            let leader = self.broker_index(partition.leader_id.0).filter(|&leader| self.brokers[leader].is_listed());
            if leader.is_none() {
                let error = Error::from_broker(&self.lanes[lane].slot, ResponseError::LeaderNotAvailable.code(), None);
                self.lanes[lane].note_trouble(error, self.now);
                self.refresh.invalidate_at(self.now + LEADERLESS_REFRESH);
            }
            self.set_leader(lane, leader, epoch);
        }
        self.publish(index, count);
    }

    /// The topic's index, with lanes for at least `count` partitions.
    fn add_topic(&mut self, name: &Arc<str>, count: usize) -> usize {
        let Topics { all, by_name } = &mut self.topics;
        let index = *by_name.entry(name.clone()).or_insert_with(|| {
            let (name, batch_limit) = (name.clone(), request::batch_limit(&self.shared.settings, name));
            all.insert(Topic { name, id: Uuid::nil(), lanes: Vec::new(), count: 0, batch_limit, last_used: self.now })
        });
        let topic = &mut all[index];
        for partition in topic.lanes.len()..count {
            let slot = |id| Arc::new(Slot::new(id, topic.name.clone(), partition as i32, topic.batch_limit));
            let id = self.lanes.add(|id| Lane::new(slot(id), index, self.now));
            self.lanes.touch(id);
            topic.lanes.push(id);
        }
        self.shared.pool.set_partitions(self.lanes.len());
        index
    }

    fn publish(&mut self, index: usize, count: usize) {
        // Callers must not see a partition before it has its route and its account.
        self.schedule_changed();
        let topic = &mut self.topics.all[index];
        if std::mem::replace(&mut topic.count, count) != count {
            topic.last_used = self.now;
            let slots = topic.lanes.iter().map(|&id| self.lanes[id].slot.clone()).collect();
            self.shared.directory.publish(&topic.name, slots, count, self.now);
        }
    }

    /// Whether records wait for the topic's metadata, in a line or in batches.
    pub(super) fn is_awaited(&self, name: &str) -> bool {
        let needs_leader = |&id: &SlotId| self.lanes[id].leader.is_none() && self.lanes[id].oldest().is_some();
        let topic = self.topics.index(name).map(|index| &self.topics.all[index]);
        self.shared.directory.keep_asking(name) || topic.is_some_and(|topic| topic.lanes.iter().any(needs_leader))
    }

    /// Follows a broker's word on who leads a partition now, if that is newer than what we know.
    pub(super) fn follow_hint(&mut self, lane: SlotId, leader: i32, epoch: i32) {
        if let Some(leader) = self.broker_index(leader).filter(|_| epoch > self.lanes[lane].leader_epoch) {
            self.set_leader(lane, Some(leader), epoch);
        }
    }

    fn set_leader(&mut self, id: SlotId, leader: Option<usize>, epoch: i32) {
        let lane = &mut self.lanes[id];
        lane.leader_epoch = epoch;
        if std::mem::replace(&mut lane.leader, leader) != leader {
            lane.led_since = self.now;
            if matches!(lane.queued, Queued::ForLink(_)) {
                lane.queued = Queued::Nowhere;
            }
            if let Some(leader) = leader {
                lane.meet_new_leader();
                lane.rank = self.brokers[leader].next_rank;
                self.brokers[leader].next_rank = lane.rank.wrapping_add(1);
            }
        }
    }
}
