//! Filling a Produce request with one batch from each partition that is ready.

use std::sync::Arc;

use eilbote_wire::batch::Header;
use eilbote_wire::codec::Codec;
use eilbote_wire::protocol::messages::ProduceRequest;

use super::encode::{self, BY_TOPIC_ID, FRAMING, Writer};
use super::{AttemptError, InFlightRequest, Part, Remedy};
use crate::accumulator::{BATCH_OVERHEAD, PartitionId};
use crate::cluster::ConnectionKey;
use crate::memory::{BatchBuffer, prefetch};
use crate::net::transport::{Frame, Transport};
use crate::sender::brokers::{self, Backlog};
use crate::sender::partition::{BatchState, Entry, Limits, Queued};
use crate::sender::scheduler::Suspects;
use crate::sender::{Sender, Turn};
use crate::{Fate, Result};

/// A partition's first batch is no larger than Java's. A new topic often answers "not leader" first, which leaves a
/// batch in doubt, and one in doubt that then proves too large cannot be split.
const FIRST_BATCH: usize = 16 << 10;

type Batches = Vec<(Part, Header, Arc<BatchBuffer>)>;

/// What a request has taken so far.
#[derive(Default)]
struct Draft {
    batches: Batches,
    bytes: usize,
    memory: usize,
}

impl Sender {
    /// Sends one request with a batch from each partition in the ready list, lingering or not, as far as they fit.
    pub(in crate::sender) fn send_request(&mut self, key: ConnectionKey, turn: Turn<'_>, io: &mut dyn Transport) {
        let limit = self.brokers[brokers::locate(key).0].request_limit(encode::capacity(turn.settings));
        let Draft { mut batches, bytes, memory } = self.fill(key, limit, turn);
        if batches.is_empty() {
            return;
        }
        batches.sort_by_cached_key(|(part, ..)| (part.topic, part.partition));
        let parts: Vec<_> = batches.iter().map(|(part, ..)| *part).collect();
        let batch_bytes = batches.iter().map(|(_, header, _)| header.batch_len()).sum();
        let (frame, version) = match self.encode(key, batches, turn) {
            Ok(encoded) => encoded,
            Err(error) => {
                let refusal = || AttemptError { error: error.clone(), fate: Fate::NotWritten, remedy: Remedy::GiveUp };
                return parts.into_iter().for_each(|part| self.on_answer(part, Err(refusal()), turn));
            }
        };
        let topics = parts.chunk_by(|a, b| a.topic == b.topic).map(|parts| parts[0].topic);
        let mut topic_ids: Vec<_> =
            topics.filter(|_| version >= BY_TOPIC_ID).map(|topic| (self.topics[topic].id, topic)).collect();
        topic_ids.sort_unstable();
        let partitions = &mut self.scheduler.partitions;
        let backlog = match self.brokers.pipeline(key).wave {
            Some(_) if bytes >= limit / 2 => Backlog::Partitions,
            Some(_) => Backlog::Batches,
            None if parts.iter().any(|part| partitions[part.id].has_full_batch_waiting()) => Backlog::Batches,
            None => Backlog::None,
        };
        let request = InFlightRequest { key, parts, topic_ids, bytes, memory, load: 0, backlog };
        self.brokers.send(request, (frame, version), batch_bytes, turn, partitions, io);
    }

    fn fill(&mut self, key: ConnectionKey, limit: usize, turn: Turn<'_>) -> Draft {
        let (mut draft, queued) = (Draft::default(), Queued::ForConnection(key));
        let wave = *self.brokers.pipeline_mut(key).wave.get_or_insert(turn.now);
        while let Some(&id) = self.brokers.pipeline(key).ready.front() {
            let scheduler = &mut self.scheduler;
            scheduler.partitions.prefetch(self.brokers.pipeline(key).ready.iter().copied());
            let is_queued = scheduler.partitions.get(id).is_some_and(|partition| partition.queued == queued);
            // Batches that opened behind this wave wait for the next, or it would chase them while they are tiny.
            let head = scheduler.next_batch(id, turn).filter(|_| is_queued);
            if head.is_some_and(|head| head.created > wave && scheduler.due(head, turn) > turn.now) {
                break;
            }
            self.brokers.pipeline_mut(key).ready.pop_front();
            if !is_queued {
                continue;
            }
            scheduler.partitions[id].queued = Queued::Nowhere;
            let Some((index, len)) = self.prepare(id, turn) else { continue };
            if draft.bytes > 0 && draft.bytes + len > limit {
                self.scheduler.partitions[id].queued = queued;
                self.brokers.pipeline_mut(key).ready.push_front(id);
                return draft;
            }
            let suspects =
                Suspects { brokers: &self.brokers, producer_ids: &self.producer_ids, control: &self.control };
            if self.scheduler.expire_if_too_late((id, index), brokers::locate(key).0, turn, suspects) {
                continue;
            }
            let partition = &mut self.scheduler.partitions[id];
            if self.producer_ids.admit(partition, index, turn) {
                draft.memory += partition.entry(index).map_or(0, |entry| entry.batch.raw_len) + BATCH_OVERHEAD;
                let (serial, header, body) = partition.launch(index, key, turn.settings);
                let part = Part { id, serial, topic: partition.topic, partition: partition.queue.partition };
                draft.batches.push((part, header, body));
                draft.bytes += len;
            }
        }
        let pipeline = self.brokers.pipeline_mut(key);
        let left = pipeline.ready.iter().filter_map(|&id| self.scheduler.next_batch(id, turn));
        (pipeline.due, pipeline.wave) = (left.map(|head| self.scheduler.due(head, turn)).min(), None);
        draft
    }

    /// Cuts and compresses a partition's next batch, and returns its position and length if it can go now.
    pub(in crate::sender) fn prepare(&mut self, id: PartitionId, turn: Turn<'_>) -> Option<(usize, usize)> {
        let (partition, compression) = (&mut self.scheduler.partitions[id], &mut self.compression);
        let next = partition.sendable(turn)?;
        let (broker, created) = (&self.brokers[partition.leader?], partition.peek(next).map(|head| head.created));
        // A batch that is about to fail must not take younger records with it.
        let gathers =
            broker.is_slow() && partition.obstacle.is_none() && broker.missed_timeout(created, turn).is_none();
        let most = if partition.has_written { usize::MAX } else { FIRST_BATCH };
        let packed = broker.request_limit(encode::capacity(turn.settings)).min(most);
        let raw = if partition.has_written { compression.raw_len_for(packed) } else { packed };
        let limits = Limits { topic: self.topics[partition.topic].batch_limit, raw, packed };
        // While the link limits batches it also limits the rate, and more would only be cut to a size that may pass.
        let ahead = if partition.has_written && raw >= limits.topic / 2 { compression.look_ahead() } else { 0 };
        if compression.is_busy() && !partition.is_ready(next) {
            partition.queued = Queued::ForCompressor;
            compression.wait(id);
            return None;
        }
        for index in next..=next + ahead {
            if index > next && (compression.is_busy() || !partition.peek(index).is_some_and(|head| head.is_full)) {
                break;
            }
            if gathers {
                partition.gather(index, limits, turn.settings);
            }
            if let Some(entry @ Entry { state: BatchState::Raw, .. }) = partition.take_within(index, limits) {
                compression.begin(id, entry);
                partition.at_compressor += usize::from(!partition.is_ready(index));
            }
        }
        let entry = partition.entry(next).filter(|entry| matches!(entry.state, BatchState::Ready))?;
        Some((next, entry.batch.header.body_len + FRAMING + partition.queue.topic.len()))
    }

    fn encode(&self, key: ConnectionKey, batches: Batches, turn: Turn<'_>) -> Result<(Frame, i16)> {
        let (connection, settings) = (&self.brokers.pipeline(key).connection, turn.settings);
        let by_topic = || batches.chunk_by(|a, b| a.0.topic == b.0.topic).map(|it| (&self.topics[it[0].0.topic], it));
        let (oldest, newest) = self.producer_ids.produce_versions().into_inner();
        let oldest = oldest.max(if settings.codec == Codec::Zstd { 7 } else { 3 });
        let newest = newest.min(BY_TOPIC_ID - i16::from(by_topic().any(|(topic, _)| topic.id.is_nil())));
        let versions = connection.ready(turn.now).ok_or_else(|| connection.delay_cause())?;
        let version = versions.pick::<ProduceRequest>(oldest..=newest)?;
        let head = connection.start_frame::<ProduceRequest>(version)?;
        let mut writer = Writer::new(head, version, settings, by_topic().count(), batches.len());
        for (topic, batches) in by_topic() {
            writer.begin_topic(&topic.name, topic.id, batches.len());
            for (index, (part, header, body)) in batches.iter().enumerate() {
                batches.get(index + 2).inspect(|(.., later)| prefetch::whole(&**later));
                batches.get(index + 1).inspect(|(.., next)| next.pieces().take(2).for_each(prefetch::whole));
                writer.batch(part.partition, header, body.clone());
            }
            writer.end_topic();
        }
        Ok((writer.finish(), version))
    }
}
