//! The cluster's brokers, and the connections that carry records to them.

mod admission;
mod broker;
mod pipelines;
mod window;

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use broker::Backlog;
use broker::{Broker, MAX_PIPELINES, Status};
use eilbote_wire::protocol::messages::metadata_response::MetadataResponseBroker;
pub(super) use pipelines::{BrokerEvent, Lost};
use slab::Slab;

use super::Turn;
use super::scheduler::Partitions;
use crate::cluster::{ConnectionKey, Connector, FIRST_BROKER_KEY};
use crate::config::Address;
use crate::memory::{Owner, Pool, Shortage};
use crate::net::transport::Transport;
use crate::stats::Meter;
use crate::util::clock::earliest;
use crate::util::monitor;

/// Up to this `linger.ms`, waiting for replies is better than sending early when memory is short.
const SHORT_LINGER: Duration = Duration::from_millis(5);

/// A broker is known by its index here. That of a forgotten one is used again.
pub(super) struct Brokers {
    all: Slab<Broker>,
    /// The index for each node id.
    by_id: HashMap<i32, usize>,
    connector: Connector,
    pool: Arc<Pool>,
    meter: Arc<Meter>,
}

/// The broker and the pipeline that `key` stands for.
pub(super) fn locate(key: ConnectionKey) -> (usize, usize) {
    let index = (key - FIRST_BROKER_KEY) as usize;
    (index / MAX_PIPELINES, index % MAX_PIPELINES)
}

pub(super) fn key(broker: usize, pipeline: usize) -> ConnectionKey {
    FIRST_BROKER_KEY + (broker * MAX_PIPELINES + pipeline) as ConnectionKey
}

impl Brokers {
    pub fn new(connector: Connector, pool: Arc<Pool>, meter: Arc<Meter>) -> Self {
        Self { all: Slab::new(), by_id: HashMap::new(), connector, pool, meter }
    }

    pub fn indexes(&self) -> impl Iterator<Item = usize> {
        self.all.iter().map(|(index, _)| index)
    }

    pub fn index_of(&self, node_id: i32) -> Option<usize> {
        self.by_id.get(&node_id).copied()
    }

    /// Those that the latest metadata names.
    pub fn listed_addresses(&self) -> impl Iterator<Item = &Address> {
        self.all.iter().filter(|(_, broker)| broker.is_listed()).map(|(_, broker)| &broker.address)
    }

    pub fn are_all_listed(&self) -> bool {
        self.all.iter().all(|(_, broker)| broker.is_listed())
    }

    /// The broker's index, and the address given if that is not the one we know. `None` if the address is nonsense.
    pub fn add(&mut self, id: i32, host: &str, port: i32, now: Instant) -> Option<(usize, Option<Address>)> {
        let address = Address { host: host.into(), port: port.try_into().ok()? };
        let index = *self.by_id.entry(id).or_insert_with(|| {
            let index = self.all.vacant_key();
            self.meter.update(index, |it| (it.id, it.address, it.available) = (id, address.to_string(), true));
            let mut broker = Broker::new(&self.connector, index, id, address.clone(), now);
            broker.publish_allowance(&self.pool, now);
            self.all.insert(broker)
        });
        Some((index, Some(address).filter(|address| *address != self.all[index].address)))
    }

    /// Takes in the brokers of a Metadata response. Those that have moved lose their connections.
    pub fn update(
        &mut self,
        listed: &[MetadataResponseBroker],
        turn: Turn<'_>,
        partitions: &mut Partitions,
        io: &mut dyn Transport,
    ) -> Vec<Lost> {
        let mut lost = Vec::new();
        self.all.iter_mut().for_each(|(_, broker)| _ = broker.unlisted_since.get_or_insert(turn.now));
        for broker in listed {
            let Some((index, moved)) = self.add(broker.node_id.0, &broker.host, broker.port, turn.now) else {
                continue;
            };
            self.all[index].unlisted_since = None;
            let is_in_our_rack = broker.rack.is_some() && broker.rack.as_deref() == turn.settings.rack.as_deref();
            if std::mem::replace(&mut self.all[index].is_in_our_rack, is_in_our_rack) != is_in_our_rack {
                partitions.touch_where(|partition| partition.leader == Some(index));
            }
            let Some(address) = moved else { continue };
            for pipeline in 0..self.all[index].pipelines.len() {
                let connection = &mut self.all[index].pipelines[pipeline].connection;
                if !connection.is_closed() {
                    let disconnect =
                        connection.fail(turn.now, connection.error(format_args!("moved to {address}")), io);
                    lost.push(self.on_disconnect(key(index, pipeline), disconnect, turn, partitions));
                }
            }
            self.meter.update(index, |it| it.address = address.to_string());
            self.all[index].address = address;
        }
        for (index, broker) in &self.all {
            self.meter.update(index, |it| it.available = broker.is_listed() && broker.status == Status::Up);
        }
        self.pool.set_brokers(listed.len());
        lost
    }

    /// Shows in the statistics that the control connection could not reach `address`. Without records to send, that
    /// is all we learn of a broker. The next metadata that lists it takes this back.
    pub fn note_unreachable(&self, address: &Address) {
        for (index, _) in self.all.iter().filter(|(_, broker)| broker.address == *address && !broker.has_in_flight()) {
            self.meter.update(index, |it| it.available = false);
        }
    }

    /// Forgets those that have not been listed since `time`, unless they are still in use.
    pub fn forget_unlisted(&mut self, time: Option<Instant>, partitions: &Partitions, io: &mut dyn Transport) {
        let gone = self.all.iter().filter(|(index, broker)| {
            broker.unlisted_since.is_some_and(|since| Some(since) <= time)
                && !broker.has_in_flight()
                && partitions.iter().all(|(_, partition)| partition.leader != Some(*index))
        });
        for index in gone.map(|(index, _)| index).collect::<Vec<_>>() {
            let mut broker = self.all.remove(index);
            broker.pipelines.iter_mut().for_each(|pipeline| pipeline.connection.hang_up(io));
            self.by_id.remove(&broker.id);
            self.meter.forget(index);
        }
    }

    /// When there is something to do without an event.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.all.iter().map(|(_, broker)| broker.deadline(now)).fold(None, earliest)
    }

    /// See [`BrokerConnection::excuse`](crate::cluster::BrokerConnection::excuse).
    pub fn excuse(&mut self, now: Instant, length: Duration) {
        let pipelines = self.all.iter_mut().flat_map(|(_, broker)| &mut broker.pipelines);
        pipelines.for_each(|pipeline| pipeline.connection.excuse(now, length));
    }

    pub fn end_lingering(&mut self, now: Instant) {
        self.all.iter_mut().for_each(|(_, broker)| broker.end_lingering(now));
    }

    /// Sends early the batches that hold the memory which callers lack. Returns whether no batch at all may linger.
    pub fn relieve(&mut self, shortage: Shortage, turn: Turn<'_>) -> bool {
        let only = match shortage {
            Shortage::Owner(Owner::Stuck) => return false,
            Shortage::Owner(Owner::Broker(index)) | Shortage::Rate(index) => Some(index),
            Shortage::Total | Shortage::Topic(_) | Shortage::Records => None,
        };
        let concerns = |index: usize| only.is_none_or(|only| only == index);
        // While replies are about to free some, a short linger goes on: cutting it would use up each partition's five
        // batches in flight on crumbs.
        let replies_come = |broker: &Broker| broker.has_in_flight() && broker.status == Status::Up;
        let can_wait = turn.settings.linger <= SHORT_LINGER
            && self.all.iter().any(|(index, broker)| concerns(index) && replies_come(broker));
        for (_, broker) in self.all.iter_mut().filter(|(index, _)| concerns(*index)) {
            broker.press(turn.now);
            if !can_wait {
                broker.end_lingering(turn.now);
            }
        }
        !can_wait && only.is_none()
    }

    fn set_status(&mut self, index: usize, status: Status, partitions: &mut Partitions) {
        let broker = &mut self.all[index];
        if std::mem::replace(&mut broker.status, status) != status {
            let broker = broker.id;
            monitor::log(move || tracing::info!(broker, ?status, "broker health changed"));
            self.meter.update(index, |it| it.available = status == Status::Up);
            partitions.touch_where(|partition| partition.leader == Some(index));
        }
    }
}

impl Index<usize> for Brokers {
    type Output = Broker;

    fn index(&self, index: usize) -> &Broker {
        &self.all[index]
    }
}

impl IndexMut<usize> for Brokers {
    fn index_mut(&mut self, index: usize) -> &mut Broker {
        &mut self.all[index]
    }
}
