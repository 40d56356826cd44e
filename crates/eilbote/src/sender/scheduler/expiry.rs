//! When batches run out of time, and what is then to blame.
//!
//! A `delivery.timeout.ms` that is set counts from when a batch was opened. The default counts only while the partition
//! has an obstacle of its own or its broker acknowledges nothing, so a slow cluster fails no record.

use std::time::{Duration, Instant};

use super::{Scheduler, Suspension};
use crate::accumulator::PartitionId;
use crate::cluster::ControlConnection;
use crate::config::Timeout;
use crate::sender::Turn;
use crate::sender::brokers::Brokers;
use crate::sender::partition::{PartitionState, Queued};
use crate::sender::producer_id::ProducerIds;
use crate::util::clock::earliest;
use crate::{Error, ErrorKind};

/// A batch expires as a whole, so one that cannot leave is closed after this fraction of the delivery timeout: each
/// record gets nearly all of its time.
const CLOSINGS_PER_TIMEOUT: u32 = 16;

/// All that a partition may be waiting for, and that an error may therefore name as its cause.
#[derive(Clone, Copy)]
pub(in crate::sender) struct Suspects<'a> {
    pub brokers: &'a Brokers,
    pub producer_ids: &'a ProducerIds,
    pub control: &'a ControlConnection,
}

impl Scheduler {
    /// When the partition's batch that was opened at `created` expires, unless there is progress first.
    fn expires_at(&self, id: PartitionId, created: Instant, timeout: Timeout, brokers: &Brokers) -> Option<Instant> {
        let (partition, resumed) = (&self.partitions[id], self.suspension.map(|it| it.ended));
        let after = |since: Instant| timeout.deadline(created, resumed.max(Some(since)));
        let by_silence = partition.leader.map(|leader| after(brokers[leader].heard_at.max(partition.led_since)));
        let by_obstacle = partition.obstacle.map(|obstacle| (after(obstacle.since), obstacle.latest));
        // One that was refused once and then waits for its turn on a slow link is not being refused any more.
        let lasts = partition.leader.is_none() || partition.queued == Queued::ForProducerId;
        let by_obstacle = by_obstacle.filter(|(time, latest)| lasts || time <= latest).map(|(time, _)| time);
        earliest(by_silence, by_obstacle).or(Some(after(partition.led_since)))
    }

    /// When to look at a partition whose oldest batch is from `oldest`.
    pub(super) fn next_visit(
        &self,
        id: PartitionId,
        oldest: Instant,
        turn: Turn<'_>,
        brokers: &Brokers,
    ) -> Option<Instant> {
        let timeout = turn.settings.delivery_timeout?;
        let closing = turn.now + timeout.duration() / CLOSINGS_PER_TIMEOUT;
        earliest(self.expires_at(id, oldest, timeout, brokers), Some(closing))
    }

    pub(super) fn expire(&mut self, id: PartitionId, turn: Turn<'_>, suspects: Suspects<'_>) {
        let (Turn { now, settings, .. }, partition) = (turn, &mut self.partitions[id]);
        let Some(timeout) = settings.delivery_timeout else { return };
        // A request takes one batch of each partition, so closing them faster than the broker answers would throttle.
        let broker = partition.leader.map(|leader| &suspects.brokers[leader]).filter(|_| partition.obstacle.is_none());
        let pause = broker.map_or(Duration::ZERO, |broker| 2 * broker.window.usual_time());
        let pause = pause.min(settings.longest_open().unwrap_or(Duration::MAX));
        let age = settings.linger + pause.max(timeout.duration() / CLOSINGS_PER_TIMEOUT);
        let clock_runs = matches!(timeout, Timeout::Fixed(_)) || broker.is_none_or(|it| it.heard_at + age <= now);
        partition.close_older_than(now.checked_sub(age).filter(|_| clock_runs));
        let expires_at = partition.oldest().and_then(|oldest| self.expires_at(id, oldest, timeout, suspects.brokers));
        if expires_at.is_some_and(|time| time <= now)
            && let Some(time) = now.checked_sub(timeout.duration())
        {
            let message =
                format!("no acknowledgement for {} within {:?}", self.partitions[id].queue, timeout.duration());
            let error = Error::new(ErrorKind::Expired, message).caused_by(self.delay_cause(id, now, suspects));
            self.partitions[id].expire(time, &error, turn);
        }
    }

    /// Fails the partition's batch at `index`, and returns true, if the answer of `broker` could not come before its
    /// time is up. Sent, it would end in doubt.
    pub fn expire_if_too_late(
        &mut self,
        (id, index): (PartitionId, usize),
        broker: usize,
        turn: Turn<'_>,
        suspects: Suspects<'_>,
    ) -> bool {
        let missed = suspects.brokers[broker].missed_timeout(self.partitions[id].unsent_since(index), turn);
        if let Some(timeout) = missed {
            let message =
                format!("no acknowledgement for {} was possible within {timeout:?}", self.partitions[id].queue);
            let error = Error::new(ErrorKind::Expired, message).caused_by(self.delay_cause(id, turn.now, suspects));
            self.partitions[id].fail(index, error, turn);
        }
        missed.is_some()
    }

    /// Fails all batches that are certainly not written.
    pub fn purge(&mut self, reason: &Error, turn: Turn<'_>) {
        // A caller may have joined a batch that we have not been told of yet, so each queue is asked.
        for id in self.partitions.ids_where(|partition| partition.oldest().is_some() || partition.queue.backlog() > 0) {
            let error = reason.clone().caused_by(self.partitions[id].queue.last_error());
            self.partitions[id].purge(&error, turn);
        }
    }

    /// Fails all batches.
    pub fn abandon(&mut self, reason: &Error, turn: Turn<'_>, suspects: Suspects<'_>) {
        for id in self.partitions.ids_where(|_| true) {
            let cause = self.partitions[id].oldest().and_then(|_| self.delay_cause(id, turn.now, suspects));
            let error = cause.map_or_else(|| reason.clone(), |cause| reason.clone().caused_by(Some(cause)));
            self.partitions[id].fail_all(&error, turn);
        }
    }

    /// The last real reason why the partition's batches are not written.
    fn delay_cause(&self, id: PartitionId, now: Instant, suspects: Suspects<'_>) -> Option<Error> {
        let partition = &self.partitions[id];
        let suspension = self.suspension.filter(|it| partition.oldest().is_some_and(|oldest| oldest < it.ended));
        // An error from before a suspension, or a short suspension in a long wait, is not what took the time.
        let waited = partition.oldest().map_or(Duration::ZERO, |oldest| now - oldest);
        if let Some(Suspension { length, .. }) = suspension.filter(|it| it.length > waited / 2) {
            let message = format!("the process was suspended, or the sender thread got no time, for {length:.1?}");
            return Some(Error::new(ErrorKind::Expired, message).with_advice("raise or unset delivery.timeout.ms"));
        }
        partition.queue.last_error().or_else(|| self.awaited_by(partition, now, suspects))
    }

    /// What a partition is waiting for, if nothing has failed there.
    fn awaited_by(&self, partition: &PartitionState, now: Instant, suspects: Suspects<'_>) -> Option<Error> {
        match (partition.leader, partition.queued) {
            (None, _) => self.cache.last_error(&partition.queue.topic),
            (_, Queued::ForProducerId) => {
                let at_coordinator = suspects.producer_ids.transactions().and_then(|it| it.delay_cause());
                at_coordinator.or_else(|| Some(suspects.control.delay_cause()))
            }
            (Some(_), _) if partition.waits_for_compressor() => {
                let error = Error::new(ErrorKind::Expired, "compression is slower than the records come");
                Some(error.with_advice("choose a faster codec or level, or raise delivery.timeout.ms"))
            }
            (Some(leader), _) => Some(suspects.brokers[leader].delay_cause(partition, now)),
        }
    }
}
