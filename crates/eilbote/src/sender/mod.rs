//! The sender: a state machine that turns batches into requests and replies into results.
//!
//! It has no socket, thread or sleep of its own. Each [turn](Sender::turn) is told the time and what the network did,
//! and says when it wants the next. The [driver](crate::driver) runs it in earnest, the simulator under faults.

mod answer;
mod backoff;
mod broker;
mod channels;
mod cluster;
mod control;
mod identity;
mod lane;
mod link;
mod produce;
mod refresh;
mod request;
mod schedule;
mod sealing;
mod sequence;
mod transaction;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::protocol::StrBytes;
use identity::Identity;
pub(crate) use sealing::{SealJob, Sealed, compressor};
#[cfg(all(test, not(loom)))]
pub(crate) use sequence::FIRST_SEQUENCE;
pub(crate) use transaction::{Command, Order};

use crate::accumulator::{Notice, Rest, Shared, SlotId};
use crate::clock::{TimestampCache, earliest};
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
    /// Whether this turn brought news of batches.
    saw_batches: bool,
    close_by: Option<Instant>,

    cluster_id: Option<StrBytes>,
    brokers: Vec<broker::Broker>,
    broker_ids: HashMap<i32, usize>,
    topics: cluster::Topics,
    /// Indexed by slot id.
    lanes: Vec<lane::Lane>,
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
            saw_batches: false,
            close_by: None,
            cluster_id: shared.settings.cluster_id.clone().map(StrBytes::from_string),
            brokers: Vec::new(),
            broker_ids: HashMap::new(),
            topics: cluster::Topics::default(),
            lanes: Vec::new(),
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
        self.read_notices();
        for event in events {
            match link::key_of(&event) {
                control::KEY => self.on_control_event(event, io),
                key @ broker::FIRST_KEY.. => self.on_channel_event(key, event, io),
                key => self.on_coordinator_event(key, event, io),
            }
        }
        self.run_timers();
        (0..self.brokers.len()).for_each(|index| self.watch_broker(index, io));
        let flushes = &self.shared.results.flushes;
        let hurried = self.close_by.is_some() || flushes.is_flushing() || self.starves_by_lingering();
        self.feed_sealers();
        (0..self.brokers.len()).for_each(|index| self.serve_broker(index, hurried, io));
        self.serve_transaction(io);
        self.serve_control(io);
        if self.close_by.is_some_and(|time| time <= now || self.has_nothing_left()) {
            return Next::Stop;
        }
        Next::SleepUntil(self.shared.mailbox.rest(Rest { until: self.deadline(hurried), hurried }))
    }

    /// Batches to compress. Each comes back as a [`Notice::Sealed`].
    pub fn seal_jobs(&mut self) -> impl Iterator<Item = SealJob> {
        self.sealing.jobs.drain(..)
    }

    /// Closes the producer and fails all that is left with `reason`.
    pub fn abandon(mut self, reason: Error) {
        self.shared.results.flushes.close(reason.clone());
        for id in 0..self.lanes.len() {
            let cause = self.lanes[id].oldest().and_then(|_| self.holdup(id));
            let error = cause.map_or_else(|| reason.clone(), |cause| reason.clone().caused_by(Some(cause)));
            self.lanes[id].fail_all(&error, moment!(self));
        }
    }

    fn read_notices(&mut self) {
        let mut notices = std::mem::take(&mut self.notices);
        self.shared.mailbox.collect(self.now, &mut notices);
        self.saw_batches = false;
        for notice in notices.drain(..) {
            match notice {
                Notice::Batch(id, head) => {
                    self.lanes[id].hear_of(head);
                    self.saw_batches = true;
                    self.topics.all[self.lanes[id].topic].last_used = self.now;
                    self.schedule(id);
                }
                Notice::Lookup(topic) => {
                    let asked_before = self.shared.directory.was_answered(&topic);
                    self.refresh.look_up(topic, asked_before);
                    self.identity.prefetch();
                }
                Notice::Sealed(sealed) => self.on_sealed(*sealed),
                Notice::Transaction(command) => self.on_command(*command),
                Notice::Close(time) => self.close_by = earliest(self.close_by, Some(time)),
                #[cfg(feature = "spool")]
                Notice::Recall => (0..self.lanes.len()).for_each(|id| self.recall(id)),
                Notice::Look => {}
            }
        }
        self.notices = notices;
    }

    /// Whether callers wait for memory that lingering batches hold. While replies are about to free some, a short
    /// linger goes on: cutting it would use up each partition's five batches in flight on crumbs.
    fn starves_by_lingering(&self) -> bool {
        self.shared.pool.is_starved()
            && (self.shared.settings.linger > SHORT_LINGER || !self.brokers.iter().any(broker::Broker::owes_replies))
    }

    fn has_nothing_left(&self) -> bool {
        self.shared.results.flushes.is_idle() && !self.is_ending_transaction()
    }

    fn deadline(&self, hurried: bool) -> Option<Instant> {
        // While batches keep coming we look again within the linger time, so that no caller has to wake us.
        let linger = self.shared.linger();
        let next_batches = (self.saw_batches && !linger.is_zero()).then(|| self.now + linger);
        let brokers = (0..self.brokers.len()).map(|index| self.broker_deadline(index, hurried));
        let others = [self.close_by, self.next_timer(), self.control_deadline(), self.transaction_deadline()];
        brokers.chain(others).fold(next_batches, earliest)
    }
}
