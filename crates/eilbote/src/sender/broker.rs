//! One broker: its connections, and when each of them takes a request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::admission::{Admission, Drained};
use super::lane::{Lane, Queued};
use super::link::{Link, LinkKey, Probe, Reply};
use super::produce::Shipment;
use super::request;
use super::window::{Sample, Window};
use crate::accumulator::{Allowance, Shared, SlotId};
use crate::config::{Acks, Address, Settings};
use crate::stats::Meter;
use crate::transport::Transport;
use crate::{Error, ErrorKind};

/// A broker works through one connection's requests in turn, so a slow one gets up to this many.
pub(super) const MAX_CHANNELS: usize = 4;
/// The keys below are the control link's and the coordinators'.
pub(super) const FIRST_KEY: LinkKey = 3;

/// Requests in flight per connection. It rises only while requests are full; until then waiting makes them fuller.
const LEAST_DEPTH: usize = 5;
const GREATEST_DEPTH: usize = 12;
/// Where a reply takes this much longer than a few round trips, every further request on the connection adds as much
/// to the wait of those behind it. So requests go one by one unless there is a backlog, and further connections open as
/// soon as one request is not enough.
const SLOW_REPLY: Duration = Duration::from_millis(250);
/// With a backlog, one more travels while the broker works on the first.
const SLOW_DEPTH: usize = 2;

/// After this long without a reply, keyless records avoid the broker and we ask whether its partitions have moved.
pub(super) const STALL: Duration = Duration::from_secs(2);

/// One broker gets a batch this often at most, after a burst. Beyond that, opening and settling batches of a record or
/// two takes all of the callers' time, whereas waiting makes them fewer and fuller.
const BATCH_PACE: Duration = Duration::from_micros(3);
const BURST: Duration = Duration::from_millis(6);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Up,
    /// It has owed a reply for a while.
    Stalled,
    /// The last attempt to connect failed.
    Down,
}

/// What the last request on a connection had to leave behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Backlog {
    None,
    /// Further full batches of its partitions.
    Batches,
    /// Other partitions.
    Lanes,
}

/// A connection, and the lanes that have something to send on it.
pub(super) struct Channel {
    pub link: Link<Shipment>,
    pub queue: VecDeque<SlotId>,
    /// When the most pressing lane in the queue wants to send.
    pub due: Option<Instant>,
    /// When the requests began that are working off the queue, if one was not enough.
    pub wave: Option<Instant>,
    depth: usize,
    backlog: Backlog,
}

pub(super) struct Broker {
    index: usize,
    pub id: i32,
    pub address: Address,
    /// Since when the metadata has not named it.
    pub unlisted_since: Option<Instant>,
    pub health: Health,
    pub has_opened: bool,
    /// When it last answered a request, or the pause ends that it then asked for.
    pub heard_at: Instant,
    /// When to look again at a broker that stalls.
    pub next_stall_check: Option<Instant>,
    pub channels: Vec<Channel>,
    /// How many of the channels carry lanes.
    pub spread: usize,
    pub next_rank: usize,
    /// The channel that is served first, so that on a thin link none is always last.
    pub next_channel: usize,
    pub window: Window,
    bytes_in_flight: usize,
    /// When the batches sent so far are paid for, at [`BATCH_PACE`].
    paced_to: Instant,
    admission: Option<Admission>,
    /// When callers were last short of memory for it.
    pressed_at: Option<Instant>,
    /// What the pool was last told.
    allowance: Option<Allowance>,
}

/// The broker and channel that `key` stands for.
pub(super) fn locate(key: LinkKey) -> (usize, usize) {
    let index = (key - FIRST_KEY) as usize;
    (index / MAX_CHANNELS, index % MAX_CHANNELS)
}

pub(super) fn key(broker: usize, channel: usize) -> LinkKey {
    FIRST_KEY + (broker * MAX_CHANNELS + channel) as LinkKey
}

fn slow_reply(link: &Link<Shipment>) -> Duration {
    SLOW_REPLY + 4 * link.round_trip()
}

impl Broker {
    pub fn new(shared: &Shared, index: usize, id: i32, address: Address, now: Instant) -> Self {
        shared.meter.update(index, |it| (it.id, it.address, it.available) = (id, address.to_string(), true));
        let mut broker = Self {
            index,
            id,
            address,
            unlisted_since: None,
            health: Health::Up,
            has_opened: false,
            heard_at: now,
            next_stall_check: None,
            channels: Vec::new(),
            spread: 1,
            next_rank: 0,
            next_channel: 0,
            window: Window::new(&shared.settings),
            bytes_in_flight: 0,
            paced_to: now,
            admission: Admission::new(&shared.settings),
            pressed_at: None,
            allowance: None,
        };
        broker.add_channel(shared);
        broker.publish_allowance(shared, now);
        broker
    }

    pub fn is_listed(&self) -> bool {
        self.unlisted_since.is_none()
    }

    pub fn add_channel(&mut self, shared: &Shared) {
        let (link, queue) = (Link::new(shared, key(self.index, self.channels.len())), VecDeque::new());
        let depth = shared.settings.max_in_flight.unwrap_or(LEAST_DEPTH);
        self.channels.push(Channel { link, queue, due: None, wave: None, depth, backlog: Backlog::None });
    }

    pub fn has_in_flight(&self) -> bool {
        self.bytes_in_flight > 0
    }

    /// Since when it has owed a reply.
    pub fn silent_since(&self) -> Option<Instant> {
        self.channels.iter().filter_map(|channel| channel.link.silent_since()).min()
    }

    /// Whether each request takes long, however small it is, and not because the broker is far away.
    pub fn is_slow(&self) -> bool {
        self.window.fixed_time() > slow_reply(&self.channels[0].link)
    }

    /// Also some that have moved on.
    pub fn queued_lanes(&self) -> impl Iterator<Item = SlotId> {
        self.channels.iter().flat_map(|channel| &channel.queue).copied()
    }

    /// Where a lane sends next. Each has its own connection, but at a slow broker takes the one that is free first.
    pub fn channel_for(&self, lane: &Lane) -> usize {
        if !self.is_slow() {
            return lane.rank % self.spread;
        }
        let is_at = |channel, link| key(self.index, channel) == link;
        let load = |&channel: &usize| {
            let is_bound_elsewhere = lane.has_in_flight() && !is_at(channel, lane.link);
            let moves = !matches!(lane.queued, Queued::ForLink(link) if is_at(channel, link));
            (is_bound_elsewhere, self.channels[channel].link.in_flight().len(), moves)
        };
        (0..self.spread).min_by_key(load).unwrap_or(0)
    }

    /// Ends the lingering of all that is queued.
    pub fn hurry(&mut self, now: Instant) {
        self.channels.iter_mut().for_each(|channel| channel.due = channel.due.map(|due| due.min(now)));
    }

    /// Notes that callers are short of memory that it may be holding.
    pub fn press(&mut self, now: Instant) {
        self.pressed_at = Some(now);
    }

    /// The bytes that the next request may carry.
    pub fn request_limit(&self, capacity: usize) -> usize {
        let window = self.window.bytes();
        capacity.min(window.saturating_sub(self.bytes_in_flight).max(window / 2))
    }

    /// Finds out what has to be known before the channel's next request: that an idle connection still works, or, if
    /// more is `buffered` than the window takes, whether it was the link or the broker that made the first reply slow.
    pub fn probe(&mut self, channel: usize, buffered: impl Fn() -> usize, now: Instant, io: &mut dyn Transport) {
        let link = &mut self.channels[channel].link;
        link.probe_if_idle(now, io);
        if self.window.is_unexplained()
            && link.ready(now).is_some()
            && buffered() > self.window.bytes()
            && let Some(time) = self.window.take_unexplained().filter(|time| *time > slow_reply(link))
        {
            link.probe(Probe::Padded, now, 2 * time + STALL, io);
        }
    }

    /// Whether the channel takes a request. Until it does, batches stay open and grow.
    pub fn has_room(&self, channel: usize, now: Instant) -> bool {
        let Channel { link, depth, backlog, .. } = &self.channels[channel];
        let slow = slow_reply(link);
        let seems_slow = |sent_at| now > sent_at + slow || self.window.last_time().is_none_or(|time| time > slow);
        let can_spread =
            || self.spread < MAX_CHANNELS && self.channels.get(self.spread).is_none_or(|it| it.link.failures == 0);
        let depth = match backlog {
            Backlog::None if link.oldest_sent_at().is_some_and(seems_slow) => 1,
            Backlog::Lanes if self.is_slow() && can_spread() => 1,
            // Two requests that share a small window take twice as long as one that has all of it.
            _ if self.is_slow() && self.window.bytes() < SLOW_DEPTH * request::DEFAULT_LIMIT => 1,
            _ if self.is_slow() => SLOW_DEPTH.min(*depth),
            _ => *depth,
        };
        link.ready(now).is_some()
            && self.paced_until(now).is_none()
            && link.is_drained()
            && link.in_flight().len() < depth
            && self.bytes_in_flight <= self.window.bytes() / 4 * 3
    }

    /// When requests may go again, if too many batches have gone lately.
    pub fn paced_until(&self, now: Instant) -> Option<Instant> {
        (self.paced_to > now + BURST).then(|| self.paced_to - BURST)
    }

    /// Notes a request, and returns all that is in flight with it.
    pub fn on_sent(&mut self, channel: usize, shipment: &Shipment, now: Instant, settings: &Settings) -> usize {
        self.paced_to = self.paced_to.max(now) + BATCH_PACE * shipment.parts.len() as u32;
        self.next_channel = channel + 1;
        let channel = &mut self.channels[channel];
        channel.backlog = shipment.backlog;
        if settings.max_in_flight.is_none() {
            let full = shipment.backlog == Backlog::Lanes;
            channel.depth = if full { GREATEST_DEPTH } else { LEAST_DEPTH.max(channel.depth - 1) };
        }
        self.bytes_in_flight += shipment.bytes;
        self.bytes_in_flight
    }

    /// Whether full requests are waiting behind a full or slow pipeline.
    pub fn wants_another_channel(&self, now: Instant, settings: &Settings) -> bool {
        let depth = if self.is_slow() { 1 } else { settings.max_in_flight.unwrap_or(LEAST_DEPTH) };
        let congested =
            |channel: &Channel| channel.backlog == Backlog::Lanes && channel.link.in_flight().len() >= depth;
        let is_throttled = self.heard_at > now;
        self.spread < MAX_CHANNELS
            && settings.acks != Acks::None
            && !is_throttled
            && self.channels.iter().any(congested)
    }

    pub fn on_ended(&mut self, shipment: &Shipment, meter: &Meter) {
        meter.update(self.index, |it| it.in_flight -= 1);
        self.bytes_in_flight -= shipment.bytes;
    }

    /// Learns from the reply to a shipment that has [ended](Self::on_ended).
    pub fn on_reply(&mut self, channel: usize, shipment: &Shipment, reply: &Reply, throttle_ms: i32, now: Instant) {
        // A quota is the client's at this broker, on whichever connection.
        let pauses = self.channels.iter_mut().map(|channel| channel.link.throttle(now, throttle_ms));
        let throttle = pauses.max().unwrap_or_default();
        self.heard_at = self.heard_at.max(now + throttle);
        let Reply { latency, own_time: time, .. } = *reply;
        // Connections share a link evenly, so each that was busy all that time has carried as much, if it had as much.
        let was_busy = |link: &&Link<Shipment>| link.oldest_sent_at().is_some_and(|sent_at| sent_at + time <= now);
        let others = self.channels.iter().enumerate().filter(|(other, _)| *other != channel).map(|(_, it)| &it.link);
        let firsts = others.filter(was_busy).filter_map(|link| link.in_flight().next());
        let beside: usize = firsts.map(|first| first.bytes.min(shipment.bytes)).sum();
        self.window.on_reply(Sample { bytes: shipment.bytes + beside, time, latency, load: shipment.load, throttle });
        if let Some(admission) = &mut self.admission {
            let sent_at = now - latency;
            let backlogged = shipment.backlog != Backlog::None || self.pressed_at >= Some(sent_at);
            admission.on_reply(Drained { bytes: shipment.memory, sent_at, now, throttle, backlogged });
        }
    }

    /// Tells the pool how much it may hold. In an outage no rate applies, and the buffer is there to outlast it.
    pub fn publish_allowance(&mut self, shared: &Shared, now: Instant) {
        let overdue = |since| since + STALL + self.window.longest_expected(self.bytes_in_flight) < now;
        let is_out = || self.channels[0].link.failures > 0 || self.silent_since().is_some_and(overdue);
        let limits = self.admission.as_ref().filter(|_| !is_out()).map(|admission| admission.allowance(now));
        let allowance =
            Allowance { throttled_until: Some(self.heard_at).filter(|it| *it > now), ..limits.unwrap_or_default() };
        if self.allowance.replace(allowance) != Some(allowance) {
            shared.pool.set_allowance(self.index, allowance);
        }
    }

    /// What a lane of this broker is waiting for, if nothing has failed.
    pub fn holdup(&self, lane: &Lane, now: Instant) -> Error {
        if self.heard_at > now {
            let error = Error::new(ErrorKind::Broker, format!("broker {} throttles this client", self.address));
            return error.with_advice("raise the client's quota, or raise or unset delivery.timeout.ms");
        }
        let link = &self.channels[self.channel_for(lane)].link;
        let keeps_pace = self.window.last_time().is_some_and(|time| now <= self.heard_at + 2 * time);
        if keeps_pace && lane.oldest().is_some_and(|oldest| oldest + SLOW_REPLY < self.heard_at) && link.is_open() {
            let error = link.error("takes records more slowly than they come");
            return error.with_advice("send more slowly, or raise or unset delivery.timeout.ms");
        }
        self.channels.iter().find(|channel| channel.link.in_flight().len() > 0).map_or(link, |it| &it.link).holdup()
    }
}
