//! One partition's batches, from when the sender takes them until they are settled, in order.
//!
//! Three rules keep records from being lost, repeated or reordered:
//! - A batch *in doubt*, of which some attempt may have reached the log, keeps its bytes and its numbers for good.
//! - After any refusal nothing is sent until nothing is in flight; then sending starts again from the oldest batch.
//! - Batches are settled from the front only.

mod fit;
mod invalid_records;
mod sequence;
mod settle;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::batch::{Header, TRANSACTIONAL};
pub(super) use fit::Limits;
#[cfg(all(test, not(loom)))]
pub(crate) use sequence::FIRST_SEQUENCE;
pub(super) use sequence::ProducerId;
use sequence::{REMEMBERED, Sequence, Stamp};
pub(super) use settle::FollowUp;

use super::Turn;
use crate::accumulator::{Availability, Batch, Head, PartitionQueue};
use crate::cluster::ConnectionKey;
use crate::config::{Acks, AfterFailure, Settings};
use crate::delivery::Written;
use crate::memory::{BatchBuffer, Owner, prefetch};
use crate::{Error, Result};

/// Brokers remember this many batches per producer and partition, so no more may be unsettled behind the oldest.
const DEDUPLICATED_BATCHES: usize = 5;

/// Tells a partition's batches apart.
pub(super) type Serial = u64;

#[derive(Debug)]
pub(super) enum BatchState {
    /// Not compressed yet, if it is to be.
    Raw,
    Compressing,
    Ready,
    InFlight,
    Done(Result<Written>),
}

pub(super) struct Entry {
    pub batch: Batch,
    pub serial: Serial,
    pub state: BatchState,
    stamp: Option<Stamp>,
    pub in_doubt: bool,
    /// How often it was refused for reasons of its own.
    failures: u32,
    called_corrupt: u8,
    /// Whether it was cut apart to find what the broker objects to, and so must not be merged again.
    is_suspect: bool,
}

/// Where a partition is queued.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Queued {
    Nowhere,
    ForConnection(ConnectionKey),
    ForCompressor,
    /// For a producer id, or to be added to the transaction.
    ForProducerId,
    /// For the answers to all that is in flight, so that it can be numbered anew.
    ForReplies,
}

/// What has kept a partition from writing since it last did.
#[derive(Debug, Clone, Copy)]
pub(super) struct Obstacle {
    pub since: Instant,
    pub latest: Instant,
    /// Whether its leader has turned it down, as opposed to being out of reach with all its partitions.
    refused: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flow {
    Flowing,
    /// Something went wrong, and the batches behind it are still in flight.
    Draining,
}

pub(super) struct PartitionState {
    pub queue: Arc<PartitionQueue>,
    pub topic: usize,
    /// The leader's index among the brokers.
    pub leader: Option<usize>,
    pub leader_epoch: i32,
    /// When it got or lost that leader.
    pub led_since: Instant,
    pub obstacle: Option<Obstacle>,
    /// What callers and the pool were last told: its owner, and whether it is available.
    pub published: Option<(Owner, Availability)>,
    /// How many workers have one of its batches.
    pub at_compressor: usize,
    /// Spreads one broker's partitions over its connections.
    pub rank: usize,
    pub queued: Queued,
    /// The connection that has this partition's batches in flight, or last had them.
    pub connection: ConnectionKey,
    /// When the sender's timers will next visit it.
    pub timer: Option<Instant>,
    pub not_before: Option<Instant>,
    pub sequence: Sequence,
    /// Whether any batch has ever been written.
    pub has_written: bool,
    /// The queue's first batch as last heard of. Asking the queue each time would pull its cache lines from the
    /// callers. It may name a batch that is gone; news of one that it lacks is in the mailbox.
    head: Option<Head>,
    /// Boxed, since most of many thousand partitions are empty at any time.
    entries: VecDeque<Box<Entry>>,
    entry_bytes: usize,
    /// Also counts batches that expired on the way.
    in_flight: usize,
    flow: Flow,
    next_serial: Serial,
}

impl PartitionState {
    pub fn new(queue: Arc<PartitionQueue>, topic: usize, now: Instant) -> Self {
        Self {
            queue,
            topic,
            leader: None,
            leader_epoch: -1,
            led_since: now,
            obstacle: None,
            published: None,
            at_compressor: 0,
            rank: 0,
            queued: Queued::Nowhere,
            connection: 0,
            timer: None,
            not_before: None,
            sequence: Sequence::new(None),
            has_written: false,
            head: None,
            entries: VecDeque::new(),
            entry_bytes: 0,
            in_flight: 0,
            flow: Flow::Flowing,
            next_serial: 0,
        }
    }

    pub fn prefetch_queue(&self) {
        prefetch::whole(&*self.queue);
        self.entries.front().inspect(|entry| prefetch::whole::<Entry>(entry));
    }

    pub fn prefetch_first_batch(&self) {
        self.entries.front().inspect(|entry| entry.batch.prefetch());
    }

    /// Notices from different callers may arrive in any order, so the more pressing word stands.
    pub fn hear_of(&mut self, head: Head) {
        let known = self.head.unwrap_or(head);
        let (created, generation) = (known.created.min(head.created), known.generation.min(head.generation));
        self.head = Some(Head { created, is_full: known.is_full || head.is_full, generation });
    }

    /// Notes that it is held up, with no more to tell.
    pub fn note_delay(&mut self, now: Instant) -> &mut Obstacle {
        let obstacle = self.obstacle.get_or_insert(Obstacle { since: now, latest: now, refused: false });
        obstacle.latest = now;
        obstacle
    }

    pub fn note_error(&mut self, error: Error, now: Instant) {
        self.note_delay(now).refused = error.code().is_some();
        self.queue.set_last_error(Some(error));
    }

    /// Forgets an obstacle that was only its connection's, if the broker has been `heard` since while it awaited its
    /// turn.
    pub fn forgive_until(&mut self, heard: Instant) {
        let has_tried = self.in_flight > 0 || self.entries.iter().any(|entry| entry.failures > 0);
        if !has_tried && self.obstacle.is_some_and(|obstacle| !obstacle.refused && obstacle.latest < heard) {
            self.clear_obstacle();
        }
    }

    fn clear_obstacle(&mut self) {
        if self.obstacle.take().is_some() {
            self.queue.set_last_error(None);
        }
    }

    /// What the old leader said, and the backoff, do not hold for the new one.
    pub fn meet_new_leader(&mut self) {
        self.not_before = None;
        self.obstacle.iter_mut().for_each(|obstacle| obstacle.refused = false);
        if self.oldest().is_none() {
            self.clear_obstacle();
        }
    }

    /// Whether it has records that its leader turns down. Without any, only the next can tell.
    pub fn is_refused(&self) -> bool {
        self.obstacle.is_some_and(|obstacle| obstacle.refused) && self.oldest().is_some()
    }

    /// Whether nothing of it is anywhere in the sender.
    pub fn is_unused(&self) -> bool {
        let is_queued = matches!(self.queued, Queued::ForCompressor | Queued::ForProducerId);
        self.oldest().is_none() && self.in_flight == 0 && self.at_compressor == 0 && !is_queued
    }

    pub fn waits_for_compressor(&self) -> bool {
        self.in_flight == 0 && (self.queued == Queued::ForCompressor || self.at_compressor > 0)
    }

    pub fn has_full_batch_waiting(&self) -> bool {
        self.peek(self.in_flight).is_some_and(|head| head.is_full)
    }

    /// When the batch at `index` was opened, if it is certainly not in the log.
    pub fn unsent_since(&self, index: usize) -> Option<Instant> {
        self.entry(index).filter(|entry| !entry.in_doubt).map(|entry| entry.batch.created)
    }

    pub fn entry(&self, index: usize) -> Option<&Entry> {
        self.entries.get(index).map(|entry| &**entry)
    }

    /// Closes the queue's open batch if it is from before `time`, and makes [`oldest`](Self::oldest) exact.
    pub fn close_older_than(&mut self, time: Option<Instant>) {
        self.head = self.queue.close_older_than(time);
    }

    pub fn has_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    /// When the oldest unsettled batch was opened.
    pub fn oldest(&self) -> Option<Instant> {
        self.entries.front().map(|entry| entry.batch.created).or_else(|| Some(self.head?.created))
    }

    fn window(&self, turn: Turn<'_>) -> usize {
        let Turn { now, settings, .. } = turn;
        // Once it has stored a batch of old records, the broker may forget us at any moment.
        let behind_old = || self.entries.iter().take(self.in_flight).any(|entry| entry.age(turn) >= REMEMBERED);
        if settings.after_failure == AfterFailure::Halt {
            1
        } else if settings.acks == Acks::None {
            usize::MAX
        } else if settings.idempotent && self.sequence.is_proven(now) && !behind_old() {
            settings.max_in_flight.map_or(DEDUPLICATED_BATCHES, |limit| limit.min(DEDUPLICATED_BATCHES))
        } else {
            1
        }
    }

    /// The position of the batch that may be sent now. One past the last means the queue's next.
    pub fn sendable(&self, turn: Turn<'_>) -> Option<usize> {
        let open = self.flow == Flow::Flowing && self.not_before.is_none_or(|time| time <= turn.now);
        let index = self.in_flight;
        let waiting =
            self.entries.get(index).is_none_or(|entry| matches!(entry.state, BatchState::Raw | BatchState::Ready));
        (open && waiting && index < self.window(turn)).then_some(index)
    }

    pub fn is_ready(&self, index: usize) -> bool {
        self.entries.get(index).is_some_and(|entry| matches!(entry.state, BatchState::Ready))
    }

    /// The batch at `index`, without taking it from the queue.
    pub fn peek(&self, index: usize) -> Option<Head> {
        self.entries.get(index).map(|entry| entry.batch.head()).or(self.head)
    }

    /// The batch at `index`, taken from the queue if need be.
    fn take(&mut self, index: usize) -> Option<&mut Entry> {
        if index == self.entries.len() {
            let taken = self.queue.take();
            self.head = taken.as_ref().and_then(|(_, next)| *next);
            let (batch, _) = taken?;
            self.insert(index, batch);
        }
        self.entries.get_mut(index).map(|entry| &mut **entry)
    }

    pub fn find(&mut self, serial: Serial) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.serial == serial).map(|entry| &mut **entry)
    }

    fn insert(&mut self, index: usize, batch: Batch) {
        self.entry_bytes += batch.raw_len;
        self.queue.set_taken(self.entry_bytes);
        self.next_serial += 1;
        let entry = Entry {
            batch,
            serial: self.next_serial,
            state: BatchState::Raw,
            stamp: None,
            in_doubt: false,
            failures: 0,
            called_corrupt: 0,
            is_suspect: false,
        };
        self.entries.insert(index, Box::new(entry));
    }

    fn remove(&mut self, index: usize) -> Option<Box<Entry>> {
        let entry = self.entries.remove(index)?;
        self.entry_bytes -= entry.batch.raw_len;
        self.queue.set_taken(self.entry_bytes);
        Some(entry)
    }

    /// Replaces a batch that was refused by its pieces, and returns how many they are.
    fn replace(&mut self, index: usize, split: impl FnOnce(Batch) -> Vec<Batch>) -> usize {
        self.entries[index].is_suspect = true;
        self.cut(index, split)
    }

    fn cut(&mut self, index: usize, split: impl FnOnce(Batch) -> Vec<Batch>) -> usize {
        let is_suspect = self.entries[index].is_suspect;
        let pieces = self.remove(index).map(|entry| split(entry.batch)).unwrap_or_default();
        let count = pieces.len();
        (index..).zip(pieces).for_each(|(index, piece)| self.insert(index, piece));
        self.entries.range_mut(index..index + count).for_each(|piece| piece.is_suspect = is_suspect);
        count
    }

    /// Whether the batch at `index` can only go under a new epoch.
    pub fn needs_new_epoch(&self, index: usize, settings: &Settings) -> bool {
        let entry = &self.entries[index];
        let wraps = settings.transactional.is_none() && self.sequence.would_wrap(entry.batch.header.count);
        !entry.in_doubt && (self.sequence.producer.is_none() || self.sequence.is_lost() || wraps)
    }

    /// Numbers from 0 again, as `producer`. Nothing may be in flight. Batches in doubt cannot follow, and fail.
    pub fn renumber(&mut self, producer: ProducerId) {
        self.sequence = Sequence::new(Some(producer));
        for entry in self.entries.iter_mut().filter(|entry| entry.in_doubt) {
            entry.fail(settle::unverifiable(&self.queue));
        }
    }

    /// Puts the batch at `index` in flight on `connection`, and returns what to send.
    pub fn launch(
        &mut self,
        index: usize,
        connection: ConnectionKey,
        settings: &Settings,
    ) -> (Serial, Header, Arc<BatchBuffer>) {
        let entry = &mut self.entries[index];
        match entry.stamp {
            Some(stamp) if entry.in_doubt => self.sequence.repeat(stamp),
            _ => entry.stamp = self.sequence.stamp(entry.batch.header.count),
        }
        entry.state = BatchState::InFlight;
        (self.connection, self.in_flight) = (connection, self.in_flight + 1);
        let mut header = entry.batch.header;
        if let Some(stamp) = entry.stamp {
            (header.producer_id, header.producer_epoch) = (stamp.producer.id, stamp.producer.epoch);
            header.base_sequence = stamp.base_sequence();
        }
        if settings.transactional.is_some() {
            header.attributes |= TRANSACTIONAL;
        }
        (entry.serial, header, entry.batch.body.clone())
    }
}

impl Entry {
    /// The age of its newest record.
    fn age(&self, turn: Turn<'_>) -> Duration {
        Duration::from_millis(turn.timestamp.saturating_sub(self.batch.header.max_timestamp).max(0) as u64)
    }

    fn can_split(&self) -> bool {
        !self.in_doubt && self.batch.header.count > 1 && matches!(self.state, BatchState::Raw | BatchState::Ready)
    }

    /// Ends the batch with `error` and whatever is known of its fate, unless it has ended already.
    fn fail(&mut self, error: Error) {
        if !matches!(self.state, BatchState::Done(_)) {
            self.in_doubt |= matches!(self.state, BatchState::InFlight);
            let fate = if self.in_doubt { crate::Fate::PossiblyWritten } else { crate::Fate::NotWritten };
            self.state = BatchState::Done(Err(error.with_fate(fate)));
        }
    }
}
