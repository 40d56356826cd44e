//! Deciding what each partition waits for: a connection, a leader, or the clock. No turn looks at one without news.

mod expiry;
mod table;
mod topic_flush;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use expiry::Suspects;
pub(super) use table::Partitions;

use super::Turn;
use super::brokers::{self, Brokers};
use super::partition::Queued;
use crate::Error;
use crate::accumulator::{Availability, Head, MetadataCache, PartitionId};
use crate::cluster::MetadataUpdater;
use crate::delivery::Generation;
use crate::memory::{Owner, Pool};
use crate::util::clock::earliest;

pub(super) struct Scheduler {
    pub partitions: Partitions,
    /// When to look at a partition again. An entry counts only while the partition's own `timer` says the same.
    timers: BinaryHeap<Reverse<(Instant, PartitionId)>>,
    /// Batches before this generation may not linger.
    flushed: Generation,
    topic_flushes: Vec<topic_flush::TopicFlush>,
    suspension: Option<Suspension>,
    pool: Arc<Pool>,
    cache: Arc<MetadataCache>,
}

/// A stretch of time in which the sender did not run.
#[derive(Debug, Clone, Copy)]
struct Suspension {
    length: Duration,
    ended: Instant,
}

impl Scheduler {
    pub fn new(pool: Arc<Pool>, cache: Arc<MetadataCache>) -> Self {
        Self {
            partitions: Partitions::default(),
            timers: BinaryHeap::new(),
            flushed: 0,
            topic_flushes: Vec::new(),
            suspension: None,
            pool,
            cache,
        }
    }

    pub fn flushed(&self) -> Generation {
        self.flushed
    }

    /// Ends the lingering of batches `before` that generation.
    pub fn flush(&mut self, before: Generation, brokers: &mut Brokers, now: Instant) {
        if before > self.flushed {
            self.flushed = before;
            brokers.end_lingering(now);
        }
    }

    pub fn note_suspension(&mut self, length: Duration, ended: Instant) {
        self.suspension = Some(Suspension { length, ended });
    }

    /// When there is something to do without an event.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        if self.partitions.have_changed() { Some(now) } else { self.timers.peek().map(|Reverse((time, _))| *time) }
    }

    /// Queues each partition that has changed wherever its next step is. With a `failure`, its batches fail instead.
    pub fn schedule_changed(
        &mut self,
        turn: Turn<'_>,
        brokers: &mut Brokers,
        updater: &mut MetadataUpdater,
        failure: Option<&Error>,
    ) {
        while let Some(id) = self.partitions.next_changed() {
            if let Some(failure) = failure {
                self.partitions[id].fail_unsent(failure, turn);
            }
            self.schedule(id, turn, brokers, updater);
            self.partitions.scheduled(id);
        }
    }

    /// Afterwards a partition that has records is in a ready list, or waits for a reply, a worker, metadata or its
    /// timer. Each of those changes the partition, and so brings it here again.
    fn schedule(&mut self, id: PartitionId, turn: Turn<'_>, brokers: &mut Brokers, updater: &mut MetadataUpdater) {
        self.publish_route(id, brokers);
        let Some(oldest) = self.partitions[id].oldest() else { return };
        let visit = self.next_visit(id, oldest, turn, brokers);
        let partition = &mut self.partitions[id];
        if let Some(time) = earliest(visit, partition.not_before.filter(|time| *time > turn.now))
            && partition.timer.is_none_or(|timer| time < timer)
        {
            partition.timer = Some(time);
            self.timers.push(Reverse((time, id)));
        }
        let Some(leader) = partition.leader else { return updater.look_up_again(partition.queue.topic.clone()) };
        let pipeline = brokers[leader].pipeline_for(partition);
        let key = brokers::key(leader, pipeline);
        // A partition changes connection only with nothing in flight, or batches could overtake each other.
        let needs_replies =
            partition.has_in_flight() && (partition.connection != key || partition.queued == Queued::ForReplies);
        if needs_replies || matches!(partition.queued, Queued::ForCompressor | Queued::ForProducerId) {
            return;
        }
        if let Some(head) = self.next_batch(id, turn) {
            let (pipeline, queued) = (&mut brokers[leader].pipelines[pipeline], Queued::ForConnection(key));
            if std::mem::replace(&mut self.partitions[id].queued, queued) != queued {
                pipeline.ready.insert(self.position_in(&pipeline.ready, id, head, turn), id);
            }
            pipeline.due = earliest(pipeline.due, Some(self.due(head, turn)));
        }
    }

    /// Partitions take turns, so that a busy one does not delay the others. Only a batch that has used a quarter of a
    /// hard delivery timeout goes ahead of younger ones, unless its own refusals have taken the time.
    fn position_in(&self, ready: &VecDeque<PartitionId>, id: PartitionId, head: Head, turn: Turn<'_>) -> usize {
        let is_late = turn.settings.longest_open().is_some_and(|age| head.created + age < turn.now);
        let is_younger =
            |other: &PartitionId| self.next_batch(*other, turn).is_some_and(|other| other.created > head.created);
        let ahead = (is_late && !self.partitions[id].is_refused()).then(|| ready.iter().position(is_younger));
        ahead.flatten().unwrap_or(ready.len())
    }

    /// Tells callers whether the partition takes records, and the pool whose share its memory counts towards.
    fn publish_route(&mut self, id: PartitionId, brokers: &Brokers) {
        let partition = &mut self.partitions[id];
        let leader = partition.leader.filter(|_| !partition.is_refused());
        let owner = leader.map_or(Owner::Stuck, Owner::Broker);
        let availability = leader.map_or(Availability::None, |leader| brokers[leader].availability());
        let before = partition.published.replace((owner, availability));
        if before != Some((owner, availability)) {
            partition.queue.set_route(owner, availability);
        }
        if before.is_none_or(|(before, _)| before != owner) {
            self.pool.assign(partition.queue.account(), Some((partition.topic, owner)));
            if owner == Owner::Stuck {
                self.cache.note_stuck(partition.queue.last_error());
            }
        }
    }

    /// The batch that the partition could send now.
    pub fn next_batch(&self, id: PartitionId, turn: Turn<'_>) -> Option<Head> {
        let partition = self.partitions.get(id)?;
        partition.peek(partition.sendable(turn)?)
    }

    /// When a batch wants to leave.
    pub fn due(&self, head: Head, turn: Turn<'_>) -> Instant {
        if head.generation < self.flushed { head.created } else { head.due(turn.settings) }
    }

    pub fn run_timers(&mut self, turn: Turn<'_>, suspects: Suspects<'_>) {
        while self.timers.peek().is_some_and(|Reverse((time, _))| *time <= turn.now)
            && let Some(Reverse((time, id))) = self.timers.pop()
        {
            if self.partitions.get(id).is_some_and(|partition| partition.timer == Some(time)) {
                self.partitions[id].timer = None;
                self.expire(id, turn, suspects);
            }
        }
    }

    /// Frees what partitions that were removed have left behind.
    pub fn shrink_to_fit(&mut self) {
        self.timers.retain(|Reverse((_, id))| self.partitions.get(*id).is_some());
        self.timers.shrink_to_fit();
        self.partitions.shrink_to_fit();
    }
}
