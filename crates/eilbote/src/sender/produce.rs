//! Filling Produce requests from lanes, and handing the answers back to them.

use std::sync::Arc;

use eilbote_wire::batch::Header;
use eilbote_wire::codec::Codec;
use eilbote_wire::protocol::messages::produce_response::PartitionProduceResponse;
use eilbote_wire::protocol::messages::{ProduceRequest, ProduceResponse};
use tracing::level_filters::LevelFilter;
use uuid::Uuid;

use super::answer::{self, Answer, Refusal, Remedy};
use super::broker::{self, Backlog, Health};
use super::lane::{Entry, Limits, Queued, Sequel, Serial, Stage};
use super::link::{LinkKey, Reply};
use super::request::{BATCH_OVERHEAD, BY_TOPIC_ID, Writer};
use super::{Sender, moment};
use crate::accumulator::{self, Body, SlotId};
use crate::sync::Ordering;
use crate::transport::{Frame, Transport};
use crate::{Fate, Result, monitor};

/// A partition's first batch is no larger than Java's. A new topic often answers "not leader" first, which leaves a
/// batch in doubt, and one in doubt that then proves too large cannot be split.
const FIRST_BATCH: usize = 16 << 10;

/// One Produce request in flight.
pub(super) struct Shipment {
    /// Sorted by topic and partition.
    pub parts: Vec<Part>,
    /// The ids that the request named its topics by, sorted. A topic may have another by the time of the reply.
    topic_ids: Vec<(Uuid, usize)>,
    pub bytes: usize,
    /// About what its batches took of `buffer.memory` when they were accepted.
    pub memory: usize,
    /// All that was in flight to the broker when it left.
    pub load: usize,
    pub backlog: Backlog,
}

#[derive(Clone, Copy)]
pub(super) struct Part {
    pub lane: SlotId,
    serial: Serial,
    topic: usize,
    partition: i32,
}

type Cargo = Vec<(Part, Header, Arc<Body>)>;

/// What a request has taken so far.
#[derive(Default)]
struct Load {
    cargo: Cargo,
    bytes: usize,
    memory: usize,
}

impl Sender {
    /// Gets a lane's next batch ready, and returns its position and length if it can go now.
    pub(super) fn prepare(&mut self, id: SlotId) -> Option<(usize, usize)> {
        let lane = &mut self.lanes[id];
        let next = lane.sendable(moment!(self))?;
        let (leader, created) = (lane.leader?, lane.peek(next).map(|head| head.created));
        let broker = &self.brokers[leader];
        // A batch that is about to fail must not take younger records with it.
        let gathers = broker.is_slow() && lane.trouble.is_none() && self.missed_timeout(created, leader).is_none();
        let lane = &mut self.lanes[id];
        let packed = broker.request_limit(self.capacity).min(if lane.has_written { usize::MAX } else { FIRST_BATCH });
        let raw = if lane.has_written { self.sealing.raw_len_for(packed) } else { packed };
        let limits = Limits { topic: self.topics.all[lane.topic].batch_limit, raw, packed };
        // While the link limits batches it also limits the rate, and more would only be cut to a size that may pass.
        let ahead = if lane.has_written && raw >= limits.topic / 2 { self.sealing.look_ahead() } else { 0 };
        if self.sealing.is_busy() && !lane.is_ready(next) {
            lane.queued = Queued::ForSealer;
            self.sealing.wait(id);
            return None;
        }
        for index in next..=next + ahead {
            if index > next && (self.sealing.is_busy() || !lane.peek(index).is_some_and(|head| head.ripe)) {
                break;
            }
            if gathers {
                lane.gather(index, limits, &self.shared.settings);
            }
            if let Some(entry @ Entry { stage: Stage::Raw, .. }) = lane.take_within(index, limits) {
                self.sealing.begin(id, entry);
                lane.at_sealer += usize::from(!lane.is_ready(index));
            }
        }
        let entry = lane.entry(next).filter(|entry| matches!(entry.stage, Stage::Ready))?;
        Some((next, entry.batch.header.body_len + BATCH_OVERHEAD + lane.slot.topic.len()))
    }

    /// Sends one request with a batch from each lane in the channel's queue, lingering or not, as far as they fit.
    pub(super) fn ship(&mut self, key: LinkKey, io: &mut dyn Transport) {
        let (broker, channel) = broker::locate(key);
        let limit = self.brokers[broker].request_limit(self.capacity);
        let Load { mut cargo, bytes, memory } = self.load(key, limit);
        if cargo.is_empty() {
            return;
        }
        cargo.sort_unstable_by_key(|(part, ..)| (part.topic, part.partition));
        let parts: Vec<_> = cargo.iter().map(|(part, ..)| *part).collect();
        let batch_bytes: usize = cargo.iter().map(|(_, header, _)| header.batch_len()).sum();
        let (frame, version) = match self.write(key, cargo) {
            Ok(written) => written,
            Err(error) => {
                let refusal = || Refusal { error: error.clone(), fate: Fate::NotWritten, remedy: Remedy::GiveUp };
                return parts.into_iter().for_each(|part| self.on_answer(part, Err(refusal())));
            }
        };
        let topics = parts.chunk_by(|a, b| a.topic == b.topic).map(|parts| parts[0].topic);
        let mut topic_ids: Vec<_> =
            topics.filter(|_| version >= BY_TOPIC_ID).map(|it| (self.topics.all[it].id, it)).collect();
        topic_ids.sort_unstable();
        self.shared.meter.update(broker, |it| {
            (it.requests, it.in_flight) = (it.requests + 1, it.in_flight + 1);
            (it.batches, it.bytes) = (it.batches + parts.len() as u64, it.bytes + batch_bytes as u64);
        });
        let broker = &mut self.brokers[broker];
        let backlog = match broker.channels[channel].wave {
            Some(_) if bytes >= limit / 2 => Backlog::Lanes,
            Some(_) => Backlog::Batches,
            None if parts.iter().any(|part| self.lanes[part.lane].has_full_batch_waiting()) => Backlog::Batches,
            None => Backlog::None,
        };
        let mut shipment = Shipment { parts, topic_ids, bytes, memory, load: 0, backlog };
        shipment.load = broker.on_sent(channel, &shipment, self.now, &self.shared.settings);
        broker.channels[channel].link.send(self.now, frame, version, shipment, io);
        if broker.is_slow() {
            broker.queued_lanes().for_each(|id| self.lanes.touch(id));
        }
    }

    fn load(&mut self, key: LinkKey, limit: usize) -> Load {
        let ((broker, channel), mut load) = (broker::locate(key), Load::default());
        let wave = *self.brokers[broker].channels[channel].wave.get_or_insert(self.now);
        while let Some(&id) = self.brokers[broker].channels[channel].queue.front() {
            let queued = self.lanes.get(id).is_some_and(|lane| lane.queued == Queued::ForLink(key));
            // Batches that opened behind this wave wait for the next, or it would chase them while they are tiny.
            if queued && self.next_batch(id).is_some_and(|head| head.created > wave && self.due(head) > self.now) {
                break;
            }
            self.brokers[broker].channels[channel].queue.pop_front();
            if !queued {
                continue;
            }
            self.lanes[id].queued = Queued::Nowhere;
            let Some((index, len)) = self.prepare(id) else { continue };
            if load.bytes > 0 && load.bytes + len > limit {
                self.lanes[id].queued = Queued::ForLink(key);
                self.brokers[broker].channels[channel].queue.push_front(id);
                return load;
            }
            if self.expire_if_too_late(id, index, broker) {
                continue;
            }
            let admitted = self.admit(id, index);
            let lane = &mut self.lanes[id];
            match admitted {
                Ok(()) => {
                    load.memory +=
                        lane.entry(index).map_or(0, |entry| entry.batch.raw_len) + accumulator::BATCH_OVERHEAD;
                    let (serial, header, body) = lane.launch(index, key, &self.shared.settings);
                    let part = Part { lane: id, serial, topic: lane.topic, partition: lane.slot.partition };
                    load.cargo.push((part, header, body));
                    load.bytes += len;
                }
                Err(queued) => {
                    lane.queued = queued;
                    if queued == Queued::ForIdentity {
                        lane.note_delay(self.now);
                        self.awaiting_identity.push(id);
                    }
                }
            }
        }
        let left = self.brokers[broker].channels[channel].queue.iter().filter_map(|&id| self.next_batch(id));
        let due = left.map(|head| self.due(head)).min();
        let channel = &mut self.brokers[broker].channels[channel];
        (channel.due, channel.wave) = (due, None);
        load
    }

    fn write(&self, key: LinkKey, cargo: Cargo) -> Result<(Frame, i16)> {
        let ((broker, channel), settings) = (broker::locate(key), &self.shared.settings);
        let link = &self.brokers[broker].channels[channel].link;
        let by_topic = || cargo.chunk_by(|a, b| a.0.topic == b.0.topic).map(|it| (&self.topics.all[it[0].0.topic], it));
        let (oldest, newest) = self.identity.produce_versions().into_inner();
        let oldest = oldest.max(if settings.codec == Codec::Zstd { 7 } else { 3 });
        let newest = newest.min(BY_TOPIC_ID - i16::from(by_topic().any(|(topic, _)| topic.id.is_nil())));
        let versions = link.ready(self.now).ok_or_else(|| link.holdup())?;
        let version = versions.pick::<ProduceRequest>(oldest..=newest)?;
        let head = link.start_frame::<ProduceRequest>(version)?;
        let mut writer = Writer::new(head, version, settings, by_topic().count(), cargo.len());
        for (topic, batches) in by_topic() {
            writer.begin_topic(&topic.name, topic.id, batches.len());
            batches.iter().for_each(|(part, header, body)| writer.batch(part.partition, header, body.clone()));
            writer.end_topic();
        }
        Ok((writer.finish(), version))
    }

    pub(super) fn on_produce_reply(&mut self, key: LinkKey, shipment: Shipment, reply: &Reply, io: &mut dyn Transport) {
        let (index, channel) = broker::locate(key);
        let broker = &mut self.brokers[index];
        let link = &mut broker.channels[channel].link;
        let response: ProduceResponse = match link.decode(reply) {
            Ok(response) => response,
            Err(error) => {
                let failure = link.fail_after(self.now, shipment, error, io);
                return self.on_channel_failure(key, failure);
            }
        };
        broker.on_ended(&shipment, &self.shared.meter);
        self.shared.meter.record_reply(index, self.now, reply.latency, response.throttle_time_ms);
        broker.on_reply(channel, &shipment, reply, response.throttle_time_ms, self.now);
        if broker.is_slow() {
            broker.queued_lanes().for_each(|id| self.lanes.touch(id));
        }
        self.set_health(index, Health::Up);
        for node in &response.node_endpoints {
            self.add_broker(node.node_id.0, &node.host, node.port);
        }
        for (part, response) in shipment.parts.iter().zip(self.match_up(&shipment, &response)) {
            let answer = match response {
                Some(response) => answer::read(response, &self.lanes[part.lane].slot, &self.shared.settings),
                None => {
                    let link = &self.brokers[index].channels[channel].link;
                    Err(Refusal::lost(link.error("left a partition out of its reply"), true))
                }
            };
            let hint = response.filter(|_| answer.is_err()).map(|response| &response.current_leader);
            self.on_answer(*part, answer);
            if let Some(hint) = hint {
                self.follow_hint(part.lane, hint.leader_id.0, hint.leader_epoch);
            }
        }
    }

    /// Each part's share of the response, which may come in any order.
    fn match_up<'a>(
        &self,
        shipment: &Shipment,
        response: &'a ProduceResponse,
    ) -> Vec<Option<&'a PartitionProduceResponse>> {
        let Shipment { parts, topic_ids, .. } = shipment;
        let mut matched = vec![None; parts.len()];
        for topic in &response.responses {
            let by_id = topic_ids.binary_search_by_key(&topic.topic_id, |(id, _)| *id).ok().map(|at| topic_ids[at].1);
            let Some(index) = by_id.or_else(|| self.topics.index(&topic.name)) else { continue };
            for partition in &topic.partition_responses {
                if let Ok(at) = parts.binary_search_by_key(&(index, partition.index), |it| (it.topic, it.partition)) {
                    matched[at] = Some(partition);
                }
            }
        }
        matched
    }

    pub(super) fn on_answer(&mut self, part: Part, answer: Answer) {
        let lane = &mut self.lanes[part.lane];
        if let Err(refusal) = &answer {
            if LevelFilter::current() >= LevelFilter::DEBUG {
                let (error, remedy) = (refusal.error.clone(), format!("{:?}", refusal.remedy));
                monitor::log(move || tracing::debug!(%error, %remedy, "batch refused"));
            }
            match refusal.remedy {
                Remedy::Reroute => self.refresh.invalidate(),
                Remedy::NewId => self.identity.discard(lane.sequence.producer),
                _ => {}
            }
        }
        match lane.on_answer(part.serial, answer, moment!(self)) {
            Sequel::Nothing => {}
            Sequel::BackOff(failures) => {
                self.shared.meter.retries.fetch_add(1, Ordering::Relaxed);
                let not_before = self.now + self.delays.after(self.shared.settings.retry_backoff, failures);
                lane.not_before = lane.not_before.max(Some(not_before));
            }
            Sequel::Limit(limit) => {
                let topic = &mut self.topics.all[part.topic];
                topic.batch_limit = topic.batch_limit.min(limit);
                topic.lanes.iter().for_each(|&id| self.lanes[id].slot.set_limit(topic.batch_limit));
            }
        }
        self.topics.all[part.topic].last_used = self.now;
    }
}
