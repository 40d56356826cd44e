//! Giving back what is no longer used: topics, brokers, threads' cursors and the pool's pages.

use std::time::{Duration, Instant};

use super::Sender;
use crate::transport::Transport;

/// Sweeps are a quarter of `metadata.max.idle.ms` apart, within these bounds.
const LEAST_INTERVAL: Duration = Duration::from_millis(250);
const GREATEST_INTERVAL: Duration = Duration::from_secs(5);

impl Sender {
    /// Makes sure that a sweep comes, since there is something that may fall idle.
    pub(super) fn plan_sweep(&mut self) {
        let interval = (self.shared.settings.metadata_max_idle / 4).clamp(LEAST_INTERVAL, GREATEST_INTERVAL);
        self.next_sweep.get_or_insert(self.now + interval);
    }

    pub(super) fn sweep_if_due(&mut self, io: &mut dyn Transport) {
        if self.next_sweep.take_if(|time| *time <= self.now).is_none() {
            return;
        }
        self.shared.results.failures.log_the_rest();
        let idle_since = self.now.checked_sub(self.shared.settings.metadata_max_idle.max(LEAST_INTERVAL));
        let forgot_topics = self.forget_topics(idle_since);
        if forgot_topics || self.shared.cursors.is_crowded() {
            self.shared.cursors.clear();
        }
        self.forget_brokers(idle_since, io);
        let has_pages = self.shared.pool.give_back_pages();
        if has_pages || !self.topics.all.is_empty() || self.brokers.iter().any(|(_, broker)| !broker.is_listed()) {
            self.plan_sweep();
        }
    }

    /// Returns whether there were any.
    fn forget_topics(&mut self, idle_since: Option<Instant>) -> bool {
        let idle = self.topics.all.iter().filter(|(_, topic)| Some(topic.last_used) <= idle_since);
        let before = self.topics.all.len();
        for index in idle.map(|(index, _)| index).collect::<Vec<_>>() {
            let topic = &self.topics.all[index];
            let lanes = || topic.lanes.iter().map(|&id| (id, &self.lanes[id]));
            if lanes().all(|(_, lane)| lane.is_unused())
                && lanes().all(|(id, lane)| self.identity.may_forget(id, lane.sequence.producer))
                && self.shared.directory.forget(&topic.name)
            {
                for id in self.topics.remove(index).lanes {
                    let lane = self.lanes.remove(id);
                    self.identity.forget(lane.sequence.producer);
                    self.shared.pool.assign(lane.slot.account(), None);
                }
            }
        }
        let forgot_any = self.topics.all.len() < before;
        if forgot_any {
            self.shared.pool.set_partitions(self.lanes.len());
            self.timers.retain(|std::cmp::Reverse((_, id))| self.lanes.get(*id).is_some());
            self.timers.shrink_to_fit();
            self.lanes.shrink_to_fit();
            self.topics.shrink_to_fit();
        }
        forgot_any
    }

    fn forget_brokers(&mut self, idle_since: Option<Instant>, io: &mut dyn Transport) {
        let gone = self.brokers.iter().filter(|(index, broker)| {
            broker.unlisted_since.is_some_and(|since| Some(since) <= idle_since)
                && !broker.has_in_flight()
                && self.lanes.iter().all(|(_, lane)| lane.leader != Some(*index))
        });
        for index in gone.map(|(index, _)| index).collect::<Vec<_>>() {
            let mut broker = self.brokers.remove(index);
            broker.channels.iter_mut().for_each(|channel| channel.link.hang_up(io));
            self.broker_ids.remove(&broker.id);
            self.shared.meter.forget(index);
        }
    }
}
