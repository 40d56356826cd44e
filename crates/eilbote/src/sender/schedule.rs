//! Deciding what each lane waits for: a connection, a leader, or the clock. No turn looks at lanes without news.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Instant;

use super::broker::{self, Health};
use super::lane::Queued;
use super::{Sender, moment};
use crate::accumulator::{Group, Head, SlotId};
use crate::clock::earliest;

impl Sender {
    /// Queues each lane that has changed wherever its next step is.
    pub(super) fn schedule_changed(&mut self) {
        while let Some(id) = self.lanes.next_changed() {
            self.schedule(id);
            self.lanes.scheduled(id);
        }
    }

    /// Afterwards a lane that has records is in a queue, or waits for a reply, a worker, metadata or its timer. Each
    /// of those changes the lane, and so brings it here again.
    fn schedule(&mut self, id: SlotId) {
        if let Some(veto) = self.identity.veto() {
            self.lanes[id].fail_unsent(veto, moment!(self));
        }
        self.publish_route(id);
        let Some(oldest) = self.lanes[id].oldest() else { return };
        let visit = self.next_visit(id, oldest);
        let lane = &mut self.lanes[id];
        if let Some(time) = earliest(visit, lane.not_before.filter(|time| *time > self.now))
            && lane.timer.is_none_or(|timer| time < timer)
        {
            lane.timer = Some(time);
            self.timers.push(Reverse((time, id)));
        }
        let Some(leader) = lane.leader else { return self.refresh.look_up_again(lane.slot.topic.clone()) };
        let channel = self.brokers[leader].channel_for(lane);
        let key = broker::key(leader, channel);
        // A lane changes connection only with nothing in flight, or batches could overtake each other.
        let needs_replies = lane.has_in_flight() && (lane.link != key || lane.queued == Queued::ForReplies);
        if needs_replies || matches!(lane.queued, Queued::ForSealer | Queued::ForIdentity) {
            return;
        }
        if let Some(head) = self.next_batch(id) {
            let is_new = std::mem::replace(&mut self.lanes[id].queued, Queued::ForLink(key)) != Queued::ForLink(key);
            let position = is_new.then(|| self.position_in(&self.brokers[leader].channels[channel].queue, id, head));
            let (due, channel) = (self.due(head), &mut self.brokers[leader].channels[channel]);
            channel.due = earliest(channel.due, Some(due));
            position.inspect(|position| channel.queue.insert(*position, id));
        }
    }

    /// Lanes take turns, so that a busy one does not delay the others. Only a batch that has used a quarter of a hard
    /// delivery timeout goes ahead of younger ones, unless it is its own trouble that has taken the time.
    fn position_in(&self, queue: &VecDeque<SlotId>, id: SlotId, head: Head) -> usize {
        let is_late = self.shared.settings.longest_open().is_some_and(|age| head.created + age < self.now);
        let is_younger = |other: &SlotId| self.next_batch(*other).is_some_and(|other| other.created > head.created);
        let ahead = (is_late && !self.lanes[id].is_refused()).then(|| queue.iter().position(is_younger));
        ahead.flatten().unwrap_or(queue.len())
    }

    /// Tells callers whether the partition takes records, and the pool whose share its memory counts towards.
    fn publish_route(&mut self, id: SlotId) {
        let lane = &mut self.lanes[id];
        let leader = lane.leader.filter(|_| !lane.is_refused());
        let group = leader.map_or(Group::Stuck, Group::Broker);
        let available = leader.is_some_and(|leader| self.brokers[leader].health == Health::Up);
        let before = lane.published.replace((group, available));
        if before != Some((group, available)) {
            lane.slot.set_route(group, available);
        }
        if before.is_none_or(|(before, _)| before != group) {
            self.shared.pool.assign(lane.slot.account(), Some((lane.topic, group)));
            if group == Group::Stuck {
                self.shared.directory.note_stuck(lane.slot.trouble());
            }
        }
    }

    /// The batch that the lane could send now.
    pub(super) fn next_batch(&self, id: SlotId) -> Option<Head> {
        let lane = self.lanes.get(id)?;
        lane.peek(lane.sendable(moment!(self))?)
    }

    /// When a batch wants to leave.
    pub(super) fn due(&self, head: Head) -> Instant {
        if head.generation < self.flushed { head.created } else { self.shared.due(head) }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.peek().map(|Reverse((time, _))| *time)
    }

    pub(super) fn run_timers(&mut self) {
        while self.next_timer().is_some_and(|time| time <= self.now)
            && let Some(Reverse((time, id))) = self.timers.pop()
        {
            if self.lanes.get(id).is_some_and(|lane| lane.timer == Some(time)) {
                self.lanes[id].timer = None;
                self.expire(id);
            }
        }
    }
}
