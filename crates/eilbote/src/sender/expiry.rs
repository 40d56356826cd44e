//! When batches run out of time, and what is then to blame.
//!
//! A `delivery.timeout.ms` that is set counts from when a batch was opened. The default counts only while the partition
//! is held up by trouble of its own or its broker acknowledges nothing, so a slow cluster fails no record.

use std::time::{Duration, Instant};

use super::lane::Queued;
use super::{Sender, moment};
use crate::accumulator::SlotId;
use crate::clock::earliest;
use crate::config::Timeout;
use crate::{Error, ErrorKind};

/// A batch expires as a whole, so one that cannot leave is closed after this fraction of the delivery timeout: each
/// record gets nearly all of its time.
const CLOSINGS_PER_TIMEOUT: u32 = 16;

/// A stretch of time in which the sender did not run.
#[derive(Debug, Clone, Copy)]
pub(super) struct Suspension {
    pub length: Duration,
    pub ended: Instant,
}

impl Sender {
    /// When the lane's batch that was opened at `created` expires, unless there is progress first.
    fn expires_at(&self, id: SlotId, created: Instant, timeout: Timeout) -> Option<Instant> {
        let (lane, resumed) = (&self.lanes[id], self.suspension.map(|it| it.ended));
        let after = |since: Instant| timeout.deadline(created, resumed.max(Some(since)));
        let by_silence = lane.leader.map(|leader| after(self.brokers[leader].heard_at.max(lane.led_since)));
        let by_trouble = lane.trouble.map(|trouble| (after(trouble.since), trouble.latest));
        // One that was refused once and then waits for its turn on a slow link is not being refused any more.
        let lasts = lane.leader.is_none() || lane.queued == Queued::ForIdentity;
        let by_trouble = by_trouble.filter(|(time, latest)| lasts || time <= latest).map(|(time, _)| time);
        earliest(by_silence, by_trouble).or(Some(after(lane.led_since)))
    }

    /// When to look at a lane whose oldest batch is from `oldest`.
    pub(super) fn next_visit(&self, id: SlotId, oldest: Instant) -> Option<Instant> {
        let timeout = self.shared.settings.delivery_timeout?;
        earliest(self.expires_at(id, oldest, timeout), Some(self.now + timeout.duration() / CLOSINGS_PER_TIMEOUT))
    }

    pub(super) fn expire(&mut self, id: SlotId) {
        let (settings, lane) = (&self.shared.settings, &self.lanes[id]);
        let Some(timeout) = settings.delivery_timeout else { return };
        // A request takes one batch of each partition, so closing them faster than the broker answers would throttle.
        let broker = lane.leader.map(|leader| &self.brokers[leader]).filter(|_| lane.trouble.is_none());
        let pause = broker.map_or(Duration::ZERO, |broker| 2 * broker.window.usual_time());
        let pause = pause.min(settings.longest_open().unwrap_or(Duration::MAX));
        let age = settings.linger + pause.max(timeout.duration() / CLOSINGS_PER_TIMEOUT);
        let clock_runs = matches!(timeout, Timeout::Fixed(_)) || broker.is_none_or(|it| it.heard_at + age <= self.now);
        self.lanes[id].close_older_than(self.now.checked_sub(age).filter(|_| clock_runs));
        let expires_at = self.lanes[id].oldest().and_then(|oldest| self.expires_at(id, oldest, timeout));
        if expires_at.is_some_and(|time| time <= self.now)
            && let Some(time) = self.now.checked_sub(timeout.duration())
        {
            let message = format!("no acknowledgement for {} within {:?}", self.lanes[id].slot, timeout.duration());
            let error = Error::new(ErrorKind::Expired, message).caused_by(self.holdup(id));
            self.lanes[id].expire(time, &error, moment!(self));
        }
    }

    /// Fails the lane's batch at `index`, and returns true, if its answer could not come before its time is up. Sent,
    /// it would end in doubt.
    pub(super) fn expire_if_too_late(&mut self, id: SlotId, index: usize, broker: usize) -> bool {
        let missed = self.missed_timeout(self.lanes[id].unsent_since(index), broker);
        if let Some(timeout) = missed {
            let message = format!("no acknowledgement for {} was possible within {timeout:?}", self.lanes[id].slot);
            let error = Error::new(ErrorKind::Expired, message).caused_by(self.holdup(id));
            self.lanes[id].fail(index, error, moment!(self));
        }
        missed.is_some()
    }

    /// The hard limit, if a batch that was opened at `created` and is sent now would miss it.
    pub(super) fn missed_timeout(&self, created: Option<Instant>, broker: usize) -> Option<Duration> {
        let Some(Timeout::Fixed(timeout)) = self.shared.settings.delivery_timeout else { return None };
        // However slow the broker was, a fresh batch finds out whether it still is.
        let needed = self.brokers[broker].window.usual_latency().mul_f64(1.25).min(timeout / 2);
        (created? + timeout < self.now + needed).then_some(timeout)
    }

    #[cfg(feature = "spool")]
    pub(super) fn recall(&mut self) {
        for id in self.lanes.ids_where(|lane| lane.oldest().is_some()) {
            let error = Error::new(ErrorKind::Halted, "the records were taken back").caused_by(self.holdup(id));
            self.lanes[id].recall(&error, moment!(self));
        }
    }

    /// The last real reason why the lane's batches are not written.
    pub(super) fn holdup(&self, id: SlotId) -> Option<Error> {
        let lane = &self.lanes[id];
        let suspension = self.suspension.filter(|it| lane.oldest().is_some_and(|oldest| oldest < it.ended));
        // Trouble from before a suspension, or a short suspension in a long wait, is not what took the time.
        let waited = lane.oldest().map_or(Duration::ZERO, |oldest| self.now - oldest);
        if let Some(Suspension { length, .. }) = suspension.filter(|it| it.length > waited / 2) {
            let message = format!("the process was suspended, or the sender thread got no time, for {length:.1?}");
            return Some(Error::new(ErrorKind::Expired, message).with_advice("raise or unset delivery.timeout.ms"));
        }
        lane.slot.trouble().or_else(|| match (lane.leader, lane.queued) {
            (None, _) => self.shared.directory.trouble(&lane.slot.topic),
            (_, Queued::ForIdentity) => self.identity_holdup(),
            (Some(_), _) if lane.waits_for_sealer() => {
                let error = Error::new(ErrorKind::Expired, "compression is slower than the records come");
                Some(error.with_advice("choose a faster codec or level, or raise delivery.timeout.ms"))
            }
            (Some(leader), _) => Some(self.brokers[leader].holdup(lane, self.now)),
        })
    }
}
