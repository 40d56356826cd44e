//! The sender: a state machine that turns batches into requests and replies into results.
//!
//! It has no socket, thread or sleep of its own. Each [turn](Sender::turn) is told the time and what the network did,
//! and says when it wants the next. The [driver](crate::driver) runs it in earnest, the simulator under faults.

mod admission;
mod answer;
mod backoff;
mod broker;
mod channels;
mod cluster;
mod control;
mod expiry;
mod identity;
mod lane;
mod lanes;
mod link;
mod produce;
mod refresh;
mod request;
mod schedule;
mod sealing;
mod sequence;
mod sweep;
mod transaction;
mod window;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::protocol::StrBytes;
use identity::Identity;
pub(crate) use sealing::{SealJob, Sealed, compressor};
#[cfg(all(test, not(loom)))]
pub(crate) use sequence::FIRST_SEQUENCE;
use slab::Slab;
pub(crate) use transaction::{Command, Order};

use crate::accumulator::{Group, Notice, Rest, Shared, Shortage, SlotId};
use crate::clock::{OVERSLEPT, TimestampCache, earliest};
use crate::outcome::Generation;
use crate::transport::{Event, Transport};
use crate::{Error, Result};

const SHORT_LINGER: Duration = Duration::from_millis(5);

/// A macro, so that it borrows only the fields that it reads.
macro_rules! moment {
    ($sender:ident) => {
        $crate::sender::lane::Moment {
            now: $sender.now,
            timestamp: $sender.timestamp,
            settings: &$sender.shared.settings,
        }
    };
}
use moment;

/// What the driver does after a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// Waits until then, an event or a wake-up.
    SleepUntil(Option<Instant>),
    /// Calls [`Sender::abandon`].
    Stop,
}

pub(crate) struct Sender {
    shared: Arc<Shared>,
    now: Instant,
    timestamp: i64,
    wall_clock: TimestampCache,
    delays: backoff::Delays,
    /// The bytes that one request has for batches.
    capacity: usize,
    notices: Vec<Notice>,
    /// What sends that do not wait were short of, by this turn's notices.
    declined: Vec<Shortage>,
    /// Whether this turn brought news of batches.
    saw_batches: bool,
    /// Batches before this generation may not linger.
    flushed: Generation,
    close_by: Option<Instant>,
    /// When the last turn wanted the next.
    planned: Option<Instant>,
    suspension: Option<expiry::Suspension>,
    next_sweep: Option<Instant>,

    cluster_id: Option<StrBytes>,
    brokers: Slab<broker::Broker>,
    broker_ids: HashMap<i32, usize>,
    topics: cluster::Topics,
    lanes: lanes::Lanes,
    timers: BinaryHeap<Reverse<(Instant, SlotId)>>,

    control: control::Control,
    refresh: refresh::Refresh,
    identity: Identity,
    awaiting_identity: Vec<SlotId>,
    sealing: sealing::Sealing,
}

impl Sender {
    /// `workers` is how many [seal jobs](Self::seal_jobs) can run at once.
    pub fn new(shared: Arc<Shared>, workers: usize) -> Result<Self> {
        Ok(Self {
            now: shared.clock.now(),
            timestamp: 0,
            wall_clock: TimestampCache::default(),
            delays: backoff::Delays::new(&shared),
            capacity: request::capacity(&shared.settings),
            notices: Vec::new(),
            declined: Vec::new(),
            saw_batches: false,
            flushed: 0,
            close_by: None,
            planned: None,
            suspension: None,
            next_sweep: None,
            cluster_id: shared.settings.cluster_id.clone().map(StrBytes::from_string),
            brokers: Slab::new(),
            broker_ids: HashMap::new(),
            topics: cluster::Topics::default(),
            lanes: lanes::Lanes::default(),
            timers: BinaryHeap::new(),
            control: control::Control::new(&shared),
            refresh: refresh::Refresh::default(),
            identity: Identity::new(&shared),
            awaiting_identity: Vec::new(),
            sealing: sealing::Sealing::new(&shared.settings, workers)?,
            shared,
        })
    }

    pub fn turn(&mut self, now: Instant, events: impl Iterator<Item = Event>, io: &mut dyn Transport) -> Next {
        (self.now, self.timestamp) = (now, self.shared.clock.timestamp(&mut self.wall_clock));
        let overslept = self.notice_suspension();
        self.read_notices();
        for event in events {
            match event.connection().owner {
                control::KEY => self.on_control_event(event, io),
                key @ broker::FIRST_KEY.. => self.on_channel_event(key, event, io),
                key => self.on_coordinator_event(key, event, io),
            }
        }
        if overslept {
            // The replies that came meanwhile have yet to be read, and nothing may expire before they are.
            return Next::SleepUntil(Some(now));
        }
        self.run_timers();
        let brokers: smallvec::SmallVec<[usize; 8]> = self.brokers.iter().map(|(index, _)| index).collect();
        brokers.iter().for_each(|&index| self.watch_broker(index, io));
        self.feed_sealers();
        self.schedule_changed();
        let (offer_lapses, all_hurried) = self.serve_memory();
        brokers.iter().for_each(|&index| self.serve_broker(index, io));
        self.schedule_changed();
        self.serve_transaction(io);
        self.serve_control(io);
        self.sweep_if_due(io);
        if self.close_by.is_some_and(|time| time <= now || self.has_nothing_left()) {
            return Next::Stop;
        }
        let hurry_before = if all_hurried { Generation::MAX } else { self.flushed };
        self.planned = self.shared.mailbox.rest(Rest { until: earliest(self.deadline(), offer_lapses), hurry_before });
        self.planned = self.planned.map(|planned| planned.max(now));
        Next::SleepUntil(self.planned)
    }

    /// Batches to compress. Each comes back as a [`Notice::Sealed`].
    pub fn seal_jobs(&mut self) -> impl Iterator<Item = SealJob> {
        self.sealing.jobs.drain(..)
    }

    /// Fails all that is in batches with `reason`. The producer must be closed, and nothing staged any more.
    pub fn abandon(mut self, reason: Error) {
        for id in self.lanes.ids_where(|_| true) {
            let cause = self.lanes[id].oldest().and_then(|_| self.holdup(id));
            let error = cause.map_or_else(|| reason.clone(), |cause| reason.clone().caused_by(Some(cause)));
            self.lanes[id].fail_all(&error, moment!(self));
        }
        self.shared.results.failures.log_the_rest();
    }

    /// Returns whether this turn is the first after one. No broker is to blame for that time.
    fn notice_suspension(&mut self) -> bool {
        let length = self.planned.take().map(|planned| self.now.saturating_duration_since(planned));
        let Some(length) = length.filter(|length| *length > OVERSLEPT) else { return false };
        self.suspension = Some(expiry::Suspension { length, ended: self.now });
        let channels = self.brokers.iter_mut().flat_map(|(_, broker)| &mut broker.channels);
        channels.for_each(|channel| channel.link.excuse(self.now, length));
        self.control.link.excuse(self.now, length);
        true
    }

    fn read_notices(&mut self) {
        let mut notices = std::mem::take(&mut self.notices);
        self.shared.mailbox.collect(&mut notices);
        self.saw_batches = false;
        for notice in notices.drain(..) {
            match notice {
                // A notice may be slow enough to find its lane forgotten, or its id another's. That one then looks at
                // its slot and finds nothing.
                Notice::Batch(id, _) if self.lanes.get(id).is_none() => {}
                Notice::Batch(id, head) => {
                    self.lanes[id].hear_of(head);
                    self.saw_batches = true;
                    self.topics.all[self.lanes[id].topic].last_used = self.now;
                }
                Notice::Lookup(topic) => {
                    match self.shared.directory.was_answered(&topic) {
                        true => self.refresh.look_up_again(topic),
                        false => self.refresh.look_up(topic),
                    }
                    self.identity.prefetch();
                }
                Notice::Sealed(sealed) => self.on_sealed(*sealed),
                Notice::Transaction(command) => self.on_command(*command),
                Notice::Flush(generation) => self.flush(generation),
                Notice::Close(time) => {
                    self.close_by = earliest(self.close_by, Some(time));
                    self.flush(Generation::MAX);
                }
                #[cfg(feature = "spool")]
                Notice::Recall => self.recall(),
                Notice::Declined(shortage) => self.declined.push(shortage),
                // It may follow losses, of which the sweep logs the rest.
                Notice::Look => self.plan_sweep(),
            }
        }
        notices.shrink_to(1024);
        self.notices = notices;
    }

    fn flush(&mut self, before: Generation) {
        if before > self.flushed {
            self.flushed = before;
            self.brokers.iter_mut().for_each(|(_, broker)| broker.hurry(self.now));
        }
    }

    /// Offers memory to those who wait, and ends the lingering of batches that hold what they lack. Returns when an
    /// offer lapses, and whether no batch at all may linger.
    fn serve_memory(&mut self) -> (Option<Instant>, bool) {
        let served = self.shared.pool.serve(self.now);
        // While replies are about to free some, a short linger goes on: cutting it would use up each partition's five
        // batches in flight on crumbs.
        let is_short = self.shared.settings.linger <= SHORT_LINGER;
        let replies_come =
            |broker: &broker::Broker| is_short && broker.has_in_flight() && broker.health == broker::Health::Up;
        let mut all_hurried = false;
        for shortage in served.shortages.into_iter().chain(self.declined.drain(..)) {
            let only = match shortage {
                Shortage::Group(Group::Stuck) => continue,
                Shortage::Group(Group::Broker(index)) | Shortage::Rate(index) => Some(index),
                Shortage::Total | Shortage::Topic(_) | Shortage::Records => None,
            };
            let concerns = |index: usize| only.is_none_or(|only| only == index);
            let hurry = !self.brokers.iter().any(|(index, broker)| concerns(index) && replies_come(broker));
            all_hurried |= hurry && only.is_none();
            for (_, broker) in self.brokers.iter_mut().filter(|(index, _)| concerns(*index)) {
                broker.press(self.now);
                if hurry {
                    broker.hurry(self.now);
                }
            }
        }
        (served.again_at, all_hurried)
    }

    fn has_nothing_left(&self) -> bool {
        self.shared.results.flushes.is_idle() && !self.is_ending_transaction()
    }

    fn deadline(&self) -> Option<Instant> {
        if self.lanes.have_changed() {
            return Some(self.now);
        }
        // While batches keep coming we look again within the linger time, so that no caller has to wake us.
        let linger = self.shared.linger();
        let next_batches = (self.saw_batches && !linger.is_zero()).then(|| self.now + linger);
        let brokers = self.brokers.iter().map(|(index, _)| self.broker_deadline(index));
        let others = [self.next_timer(), self.control_deadline(), self.transaction_deadline(), self.next_sweep];
        brokers.chain(others).chain([self.close_by]).fold(next_batches, earliest)
    }
}
