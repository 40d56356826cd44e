//! One broker: its connections, and how much may be on the way to it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::link::{Link, LinkKey};
use super::produce::Shipment;
use crate::accumulator::{Shared, SlotId};
use crate::config::{Acks, Address, Settings};
use crate::stats::Meter;

/// A broker works through one connection's requests in turn, so a slow one gets up to this many.
pub(super) const MAX_CHANNELS: usize = 4;
/// The keys below are the control link's and the coordinators'.
pub(super) const FIRST_KEY: LinkKey = 3;

/// Requests in flight per connection. It rises only while requests are full; until then waiting makes them fuller.
const LEAST_DEPTH: usize = 5;
const GREATEST_DEPTH: usize = 12;

/// The bytes in flight before anything is known about the link: four seconds of 64 kbit/s.
const FIRST_WINDOW: usize = 32 << 10;
const LEAST_WINDOW: usize = 4 << 10;
const WINDOW_GROWTH: usize = 8;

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

/// A connection, and the lanes that have something to send on it.
pub(super) struct Channel {
    pub link: Link<Shipment>,
    pub queue: VecDeque<SlotId>,
    /// When the most pressing lane in the queue wants to send.
    pub due: Option<Instant>,
    /// When the requests began that are working off the queue, if one was not enough.
    pub wave: Option<Instant>,
    depth: usize,
    /// Whether the last request left lanes behind.
    overflowed: bool,
}

pub(super) struct Broker {
    index: usize,
    pub id: i32,
    pub address: Address,
    /// Whether the latest metadata names it.
    pub listed: bool,
    pub health: Health,
    pub has_opened: bool,
    /// When to look again at a broker that stalls.
    pub next_stall_check: Option<Instant>,
    pub channels: Vec<Channel>,
    /// How many of the channels carry lanes.
    pub spread: usize,
    pub next_rank: usize,
    /// What the link is known to carry in a fraction of the request timeout.
    window: usize,
    bytes_in_flight: usize,
    /// When the batches sent so far are paid for, at [`BATCH_PACE`].
    paced_to: Instant,
}

/// The broker and channel that `key` stands for.
pub(super) fn locate(key: LinkKey) -> (usize, usize) {
    let index = (key - FIRST_KEY) as usize;
    (index / MAX_CHANNELS, index % MAX_CHANNELS)
}

pub(super) fn key(broker: usize, channel: usize) -> LinkKey {
    FIRST_KEY + (broker * MAX_CHANNELS + channel) as LinkKey
}

impl Broker {
    pub fn new(shared: &Shared, index: usize, id: i32, address: Address) -> Self {
        shared.meter.update(index, |it| (it.id, it.address, it.available) = (id, address.to_string(), true));
        let mut broker = Self {
            index,
            id,
            address,
            listed: true,
            health: Health::Up,
            has_opened: false,
            next_stall_check: None,
            channels: Vec::new(),
            spread: 1,
            next_rank: 0,
            // Without replies there is nothing to measure; the socket alone holds requests back.
            window: if shared.settings.acks == Acks::None { usize::MAX } else { FIRST_WINDOW },
            bytes_in_flight: 0,
            paced_to: shared.clock.now(),
        };
        broker.add_channel(shared);
        broker
    }

    pub fn add_channel(&mut self, shared: &Shared) {
        let link = Link::new(shared, key(self.index, self.channels.len()));
        let depth = shared.settings.max_in_flight.unwrap_or(LEAST_DEPTH);
        self.channels.push(Channel { link, queue: VecDeque::new(), due: None, wave: None, depth, overflowed: false });
    }

    pub fn owes_replies(&self) -> bool {
        self.bytes_in_flight > 0 && self.health == Health::Up
    }

    /// The bytes that one request may carry.
    pub fn request_limit(&self, capacity: usize) -> usize {
        capacity.min(self.window / 2)
    }

    /// Whether the channel takes a request. Until it does, batches stay open and grow.
    pub fn has_room(&self, channel: usize, now: Instant) -> bool {
        let Channel { link, depth, .. } = &self.channels[channel];
        link.ready(now).is_some()
            && self.paced_until(now).is_none()
            && link.is_drained()
            && link.in_flight().len() < *depth
            && self.bytes_in_flight < self.window
    }

    /// When requests may go again, if too many batches have gone lately.
    pub fn paced_until(&self, now: Instant) -> Option<Instant> {
        (self.paced_to > now + BURST).then(|| self.paced_to - BURST)
    }

    pub fn pace(&mut self, now: Instant, batches: usize) {
        self.paced_to = self.paced_to.max(now) + BATCH_PACE * batches as u32;
    }

    /// Notes a request of `bytes`, and returns all that is in flight with it.
    pub fn on_sent(&mut self, channel: usize, bytes: usize, overflowed: bool, settings: &Settings) -> usize {
        let channel = &mut self.channels[channel];
        channel.overflowed = overflowed;
        if settings.max_in_flight.is_none() {
            channel.depth = if overflowed { GREATEST_DEPTH } else { LEAST_DEPTH.max(channel.depth - 1) };
        }
        self.bytes_in_flight += bytes;
        self.bytes_in_flight
    }

    /// Whether full requests are waiting behind a full pipeline.
    pub fn wants_another_channel(&self, settings: &Settings) -> bool {
        let depth = settings.max_in_flight.unwrap_or(LEAST_DEPTH);
        let congested = |channel: &Channel| channel.overflowed && channel.link.in_flight().len() >= depth;
        self.spread < MAX_CHANNELS && settings.acks != Acks::None && self.channels.iter().any(congested)
    }

    pub fn on_ended(&mut self, shipment: &Shipment, meter: &Meter) {
        meter.update(self.index, |it| it.in_flight -= 1);
        self.bytes_in_flight -= shipment.bytes;
    }

    /// Fits the window to a reply that took `latency` with `load` bytes in flight.
    pub fn measure(&mut self, load: usize, latency: Duration, settings: &Settings) {
        let target = settings.request_timeout / 4;
        let carried = (load as f64 * target.div_duration_f64(latency.max(Duration::from_micros(1)))) as usize;
        self.window = if latency > target {
            // A slow reply to little data says nothing about the link, so one reply takes at most half.
            carried.clamp(self.window / 2, self.window).max(LEAST_WINDOW)
        } else {
            carried.min(load.saturating_mul(WINDOW_GROWTH)).max(self.window)
        };
    }

    /// Starts carefully again after a connection broke with requests in flight.
    pub fn distrust_link(&mut self, settings: &Settings) {
        if settings.acks != Acks::None {
            self.window = (self.window / 2).clamp(LEAST_WINDOW, FIRST_WINDOW);
        }
    }
}
