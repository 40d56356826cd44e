//! Running the connections that carry records: opening them, watching them, and cleaning up after them.

use std::time::Instant;

use super::answer::Refusal;
use super::broker::{self, Broker, Health, STALL};
use super::lane::Queued;
use super::link::{Failure, LinkKey, News, PADDING, Probe};
use super::produce::Shipment;
use super::{Sender, moment};
use crate::clock::earliest;
use crate::outcome::Placed;
use crate::transport::{Event, Transport};
use crate::{Fate, monitor};

/// After so many refused logins or handshakes at a broker that never let us in, its records fail with that cause.
const HOPELESS_AFTER: u32 = 3;
/// A larger request that times out may just be too large for a link that has become thinner.
const MAY_NEED_TIME: usize = 64 << 10;

impl Sender {
    pub(super) fn on_channel_event(&mut self, key: LinkKey, event: Event, io: &mut dyn Transport) {
        let (index, channel) = broker::locate(key);
        let Some(broker) = self.brokers.get_mut(index).filter(|broker| channel < broker.channels.len()) else { return };
        match broker.channels[channel].link.on_event(self.now, event, io) {
            None => {}
            Some(News::Opened) => {
                broker.has_opened = true;
                if channel == broker.spread {
                    broker.spread += broker.channels[channel..].iter().take_while(|it| it.link.is_open()).count();
                    // Each lane finds its place anew, or a few would have the new connection to themselves.
                    broker.queued_lanes().for_each(|id| self.lanes.touch(id));
                }
                self.set_health(index, Health::Up);
            }
            Some(News::Probed(probe, time)) => {
                if probe == Probe::Padded {
                    broker.window.on_probe(PADDING, time);
                }
                self.set_health(index, Health::Up);
            }
            Some(News::Left(shipment)) => {
                broker.on_ended(&shipment, &self.shared.meter);
                broker.heard_at = self.now;
                self.set_health(index, Health::Up);
                let sent = Placed { fate: Fate::Sent, base_offset: None, append_time: None };
                shipment.parts.into_iter().for_each(|part| self.on_answer(part, Ok(sent)));
            }
            Some(News::Reply(shipment, reply)) => self.on_produce_reply(key, shipment, &reply, io),
            Some(News::Failed(failure)) => self.on_channel_failure(key, failure),
        }
    }

    pub(super) fn on_channel_failure(&mut self, key: LinkKey, Failure { error, lost, was_open }: Failure<Shipment>) {
        let (index, channel) = broker::locate(key);
        let broker = &mut self.brokers[index];
        broker.spread = broker.spread.min(channel.max(1));
        if !lost.is_empty() {
            broker.window.restart();
        }
        lost.iter().for_each(|(shipment, _)| broker.on_ended(shipment, &self.shared.meter));
        let failures = broker.channels[channel].link.failures;
        let hopeless = !broker.has_opened && error.kind().is_misconfiguration() && failures >= HOPELESS_AFTER;
        broker.channels[channel].due = None;
        let queue = std::mem::take(&mut broker.channels[channel].queue);
        if channel == 0 && !was_open {
            self.set_health(index, Health::Down);
        }
        self.refresh.invalidate();
        for id in queue {
            if self.lanes.get(id).is_some_and(|lane| lane.queued == Queued::ForLink(key)) {
                let lane = &mut self.lanes[id];
                lane.queued = Queued::Nowhere;
                lane.forgive_until(self.brokers[index].heard_at);
                lane.note_trouble(error.clone(), self.now);
                if hopeless {
                    lane.fail_unsent(&error, moment!(self));
                }
            }
        }
        for (shipment, left_in_full) in lost {
            for part in shipment.parts {
                self.on_answer(part, Err(Refusal::lost(error.clone(), left_in_full)));
            }
        }
    }

    /// Closes the connections that are overdue, or that hold up partitions which have another leader by now.
    pub(super) fn watch_broker(&mut self, index: usize, io: &mut dyn Transport) {
        let stalled = self.stall_check_at(index).is_some_and(|time| time <= self.now);
        if stalled {
            self.brokers[index].next_stall_check = Some(self.now + STALL);
            self.set_health(index, Health::Stalled);
            self.refresh.invalidate();
        }
        for channel in 0..self.brokers[index].channels.len() {
            let Broker { channels, window, .. } = &mut self.brokers[index];
            let link = &mut channels[channel].link;
            let moved = |shipment: &Shipment| {
                shipment.parts.iter().any(|part| self.lanes[part.lane].leader.is_some_and(|leader| leader != index))
            };
            let failure = if stalled && link.in_flight().any(moved) {
                Some(link.fail(self.now, link.error("stopped answering and lost the partition"), io))
            } else {
                link.check(self.now, io).inspect(|failure| {
                    if let Some((first, _)) = failure.lost.first() {
                        window.on_timeout();
                        if first.bytes > MAY_NEED_TIME {
                            link.stretch_timeout();
                        }
                    }
                })
            };
            if let Some(failure) = failure {
                self.on_channel_failure(broker::key(index, channel), failure);
            }
        }
        self.brokers[index].publish_allowance(&self.shared, self.now);
    }

    fn stall_check_at(&self, index: usize) -> Option<Instant> {
        let broker = &self.brokers[index];
        Some(broker.silent_since()? + STALL).max(broker.next_stall_check)
    }

    /// Connects where there is something to send, and sends where it is due.
    pub(super) fn serve_broker(&mut self, index: usize, io: &mut dyn Transport) {
        let broker = &mut self.brokers[index];
        let another = broker.wants_another_channel(self.now, &self.shared.settings).then_some(broker.spread);
        if another == Some(broker.channels.len()) {
            broker.add_channel(&self.shared);
        }
        let (first, count) = (broker.next_channel, broker.channels.len());
        for channel in (first..first + count).map(|channel| channel % count) {
            let broker = &mut self.brokers[index];
            // Keyless records avoid a broker in trouble, so nothing else would find out that it is back.
            let probe = channel == 0 && broker.is_listed() && broker.health != Health::Up && self.saw_batches;
            let super::broker::Channel { link, due, .. } = &mut broker.channels[channel];
            if (due.is_some() || probe || another == Some(channel)) && link.may_connect(self.now) {
                link.connect(self.now, &broker.address, self.cluster_id.clone(), io);
            }
            if due.is_some_and(|due| due <= self.now) {
                broker.probe(channel, || self.shared.pool.used(), self.now, io);
                if broker.has_room(channel, self.now) {
                    self.ship(broker::key(index, channel), io);
                }
            }
        }
    }

    pub(super) fn broker_deadline(&self, index: usize) -> Option<Instant> {
        let broker = &self.brokers[index];
        broker.channels.iter().enumerate().fold(self.stall_check_at(index), |deadline, (number, channel)| {
            let sends_at =
                channel.due.and_then(|due| match broker.has_room(number, self.now) || channel.link.is_idle(self.now) {
                    true => Some(due),
                    false => earliest(channel.link.unblocks_at(self.now), broker.paced_until(self.now)),
                });
            earliest(deadline, earliest(sends_at, channel.link.deadline()))
        })
    }

    pub(super) fn set_health(&mut self, index: usize, health: Health) {
        let broker = &mut self.brokers[index];
        if std::mem::replace(&mut broker.health, health) != health {
            let broker = broker.id;
            monitor::log(move || tracing::info!(broker, ?health, "broker health changed"));
            self.shared.meter.update(index, |it| it.available = health == Health::Up);
            self.lanes.ids_where(|lane| lane.leader == Some(index)).into_iter().for_each(|id| self.lanes.touch(id));
        }
    }
}
