//! Deciding what each lane waits for: a connection, a leader, or the clock. No turn looks at lanes without news.

use std::cmp::Reverse;
use std::time::Instant;

use super::broker;
use super::lane::Queued;
use super::{Sender, moment};
use crate::accumulator::{Head, SlotId};
use crate::clock::earliest;
use crate::{Error, ErrorKind};

/// A batch expires as a whole, so one that cannot leave is closed after this fraction of the delivery timeout: each
/// record gets nearly all of its time.
const CLOSINGS_PER_TIMEOUT: u32 = 16;

impl Sender {
    /// Queues the lane wherever its next step is. Call it whenever anything about the lane has changed.
    pub(super) fn schedule(&mut self, id: SlotId) {
        let (lane, settings) = (&mut self.lanes[id], &self.shared.settings);
        if let Some(veto) = self.identity.veto() {
            lane.fail_unsent(veto, moment!(self));
        }
        let Some(oldest) = lane.oldest() else { return };
        let visit = settings.delivery_timeout.map(|it| (oldest + it).min(self.now + it / CLOSINGS_PER_TIMEOUT));
        if let Some(time) = earliest(visit, lane.not_before.filter(|time| *time > self.now))
            && lane.timer.is_none_or(|timer| time < timer)
        {
            lane.timer = Some(time);
            self.timers.push(Reverse((time, id)));
        }
        let Some(leader) = lane.leader else { return self.refresh.invalidate() };
        let channel = lane.rank % self.brokers[leader].spread;
        let key = broker::key(leader, channel);
        // A lane changes connection only with nothing in flight, or batches could overtake each other.
        if matches!(lane.queued, Queued::ForSealer | Queued::ForIdentity) || lane.has_in_flight() && lane.link != key {
            return;
        }
        if let Some(head) = self.next_batch(id) {
            let channel = &mut self.brokers[leader].channels[channel];
            channel.due = earliest(channel.due, Some(self.shared.due(head)));
            if std::mem::replace(&mut self.lanes[id].queued, Queued::ForLink(key)) != Queued::ForLink(key) {
                channel.queue.push_back(id);
            }
        }
    }

    /// The batch that the lane could send now.
    pub(super) fn next_batch(&self, id: SlotId) -> Option<Head> {
        let lane = &self.lanes[id];
        lane.peek(lane.sendable(moment!(self))?)
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.peek().map(|Reverse((time, _))| *time)
    }

    pub(super) fn run_timers(&mut self) {
        let mut due = Vec::new();
        while self.next_timer().is_some_and(|time| time <= self.now)
            && let Some(Reverse((time, id))) = self.timers.pop()
        {
            due.extend(self.lanes[id].timer.take_if(|timer| *timer == time).map(|_| id));
        }
        for id in due {
            self.expire(id);
            self.schedule(id);
        }
    }

    fn expire(&mut self, id: SlotId) {
        let settings = &self.shared.settings;
        let Some(timeout) = settings.delivery_timeout else { return };
        self.lanes[id].close_older_than(self.now.checked_sub(settings.linger + timeout / CLOSINGS_PER_TIMEOUT));
        if let Some(time) = self.now.checked_sub(timeout)
            && self.lanes[id].oldest().is_some_and(|oldest| oldest <= time)
        {
            let message = format!("no acknowledgement for {} within {timeout:?}", self.lanes[id].slot);
            let error = Error::new(ErrorKind::Expired, message).caused_by(self.holdup(id));
            self.lanes[id].expire(time, &error, moment!(self));
        }
    }

    #[cfg(feature = "spool")]
    pub(super) fn recall(&mut self, id: SlotId) {
        if self.lanes[id].oldest().is_some() {
            let error = Error::new(ErrorKind::Halted, "the records were taken back").caused_by(self.holdup(id));
            self.lanes[id].recall(&error, moment!(self));
            self.schedule(id);
        }
    }

    /// The last real reason why the lane's batches are not written.
    pub(super) fn holdup(&self, id: SlotId) -> Option<Error> {
        let lane = &self.lanes[id];
        let at_link = || lane.leader.map(|leader| self.brokers[leader].channels[0].link.holdup());
        lane.slot.trouble().or_else(|| self.shared.directory.trouble(&lane.slot.topic)).or_else(at_link)
    }
}
