//! One broker: its connections, and when each of them takes a request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::admission::{Admission, Drained};
use super::key;
use super::window::{Sample, Window};
use crate::accumulator::{Availability, PartitionId};
use crate::cluster::{BrokerConnection, Connector, Probe, Reply};
use crate::config::{Acks, Address, Settings, Timeout};
use crate::memory::{Allowance, Pool};
use crate::net::transport::Transport;
use crate::sender::Turn;
use crate::sender::partition::{PartitionState, Queued};
use crate::sender::produce::{DEFAULT_LIMIT, InFlightRequest};
use crate::stats::Meter;
use crate::util::clock::earliest;
use crate::{Error, ErrorKind};

/// A broker works through one connection's requests in turn, so a slow one gets up to this many.
pub(in crate::sender) const MAX_PIPELINES: usize = 4;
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
pub(in crate::sender) const STALL: Duration = Duration::from_secs(2);

/// One broker gets a batch this often at most, after a burst. Beyond that, opening and settling batches of a record or
/// two takes all of the callers' time, whereas waiting makes them fewer and fuller.
const BATCH_PACE: Duration = Duration::from_micros(5);
const BURST: Duration = Duration::from_millis(6);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::sender) enum Status {
    Up,
    /// It has owed a reply for a while.
    Stalled,
    /// The last attempt to connect failed.
    Down,
}

/// What the last request on a connection had to leave behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sender) enum Backlog {
    None,
    /// Further full batches of its partitions.
    Batches,
    /// Other partitions.
    Partitions,
}

/// A connection, and the partitions that have something to send on it.
pub(in crate::sender) struct Pipeline {
    pub connection: BrokerConnection<InFlightRequest>,
    pub ready: VecDeque<PartitionId>,
    /// When the most pressing partition in the ready list wants to send.
    pub due: Option<Instant>,
    /// When the requests began that are working off the ready list, if one was not enough.
    pub wave: Option<Instant>,
    depth: usize,
    backlog: Backlog,
}

pub(in crate::sender) struct Broker {
    index: usize,
    pub(super) id: i32,
    pub(super) address: Address,
    /// Since when the metadata has not named it.
    pub(super) unlisted_since: Option<Instant>,
    pub(super) status: Status,
    pub(super) is_in_our_rack: bool,
    pub(super) has_opened: bool,
    /// When it last answered a request, or the pause ends that it then asked for.
    pub heard_at: Instant,
    /// When to look again at a broker that stalls.
    pub(super) next_stall_check: Option<Instant>,
    pub pipelines: Vec<Pipeline>,
    /// How many of the pipelines carry partitions.
    pub(super) spread: usize,
    next_rank: usize,
    /// The pipeline that is served first, so that on a thin link none is always last.
    pub(super) next_pipeline: usize,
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

fn slow_reply(connection: &BrokerConnection<InFlightRequest>) -> Duration {
    SLOW_REPLY + 4 * connection.round_trip()
}

impl Broker {
    pub fn new(connector: &Connector, index: usize, id: i32, address: Address, now: Instant) -> Self {
        let mut broker = Self {
            index,
            id,
            address,
            unlisted_since: None,
            status: Status::Up,
            is_in_our_rack: false,
            has_opened: false,
            heard_at: now,
            next_stall_check: None,
            pipelines: Vec::new(),
            spread: 1,
            next_rank: 0,
            next_pipeline: 0,
            window: Window::new(&connector.settings),
            bytes_in_flight: 0,
            paced_to: now,
            admission: Admission::new(&connector.settings),
            pressed_at: None,
            allowance: None,
        };
        broker.add_pipeline(connector);
        broker
    }

    pub fn is_listed(&self) -> bool {
        self.unlisted_since.is_none()
    }

    pub fn availability(&self) -> Availability {
        match self.status {
            Status::Up if self.is_in_our_rack => Availability::InOurRack,
            Status::Up => Availability::Available,
            Status::Stalled | Status::Down => Availability::None,
        }
    }

    pub fn add_pipeline(&mut self, connector: &Connector) {
        let (connection, ready) =
            (BrokerConnection::new(connector, key(self.index, self.pipelines.len())), VecDeque::new());
        let depth = connector.settings.max_in_flight.unwrap_or(LEAST_DEPTH);
        self.pipelines.push(Pipeline { connection, ready, due: None, wave: None, depth, backlog: Backlog::None });
    }

    pub fn has_in_flight(&self) -> bool {
        self.bytes_in_flight > 0
    }

    /// Since when it has owed a reply.
    pub fn silent_since(&self) -> Option<Instant> {
        self.pipelines.iter().filter_map(|pipeline| pipeline.connection.silent_since()).min()
    }

    /// Whether each request takes long, however small it is, and not because the broker is far away.
    pub fn is_slow(&self) -> bool {
        self.window.fixed_time() > slow_reply(&self.pipelines[0].connection)
    }

    /// Also some that have moved on.
    pub fn ready_partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.pipelines.iter().flat_map(|pipeline| &pipeline.ready).copied()
    }

    /// Where a partition sends next. Each has its own connection, but at a slow broker takes the one that is free
    /// first.
    pub fn pipeline_for(&self, partition: &PartitionState) -> usize {
        if !self.is_slow() {
            return partition.rank % self.spread;
        }
        let is_at = |pipeline, connection| key(self.index, pipeline) == connection;
        let load = |&pipeline: &usize| {
            let is_bound_elsewhere = partition.has_in_flight() && !is_at(pipeline, partition.connection);
            let moves = !matches!(partition.queued, Queued::ForConnection(connection) if is_at(pipeline, connection));
            (is_bound_elsewhere, self.pipelines[pipeline].connection.in_flight().len(), moves)
        };
        (0..self.spread).min_by_key(load).unwrap_or(0)
    }

    /// A number for a partition that it now leads, which spreads its partitions over its connections.
    pub fn next_rank(&mut self) -> usize {
        let next = self.next_rank.wrapping_add(1);
        std::mem::replace(&mut self.next_rank, next)
    }

    /// When to suspect that it has stalled.
    pub(super) fn stall_check_at(&self) -> Option<Instant> {
        Some(self.silent_since()? + STALL).max(self.next_stall_check)
    }

    /// When there is something to do without an event.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.pipelines.iter().enumerate().fold(self.stall_check_at(), |deadline, (number, pipeline)| {
            let Pipeline { connection, due, .. } = pipeline;
            let sends_at = due.and_then(|due| match self.has_room(number, now) || connection.is_idle(now) {
                true => Some(due),
                false => earliest(connection.unblocks_at(now), self.paced_until(now)),
            });
            earliest(deadline, earliest(sends_at, connection.deadline()))
        })
    }

    /// The hard delivery timeout, if a batch that was opened at `created` and is sent now would miss it.
    pub fn missed_timeout(&self, created: Option<Instant>, turn: Turn<'_>) -> Option<Duration> {
        let Some(Timeout::Fixed(timeout)) = turn.settings.delivery_timeout else { return None };
        // However slow the broker was, a fresh batch finds out whether it still is.
        let needed = self.window.usual_latency().mul_f64(1.25).min(timeout / 2);
        (created? + timeout < turn.now + needed).then_some(timeout)
    }

    /// Ends the lingering of all that is queued.
    pub fn end_lingering(&mut self, now: Instant) {
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.due = pipeline.due.map(|due| due.min(now)));
    }

    /// Notes that callers are short of memory that it may be holding. Waiting then makes no batch fuller.
    pub fn press(&mut self, now: Instant) {
        (self.pressed_at, self.paced_to) = (Some(now), self.paced_to.min(now));
    }

    /// The bytes that the next request may carry.
    pub fn request_limit(&self, capacity: usize) -> usize {
        let window = self.window.bytes();
        capacity.min(window.saturating_sub(self.bytes_in_flight).max(window / 2))
    }

    /// Finds out what has to be known before the pipeline's next request: that an idle connection still works, or, if
    /// more is `buffered` than the window takes, whether it was the network link or the broker that made the first
    /// reply slow.
    pub fn probe(&mut self, pipeline: usize, buffered: impl Fn() -> usize, now: Instant, io: &mut dyn Transport) {
        let connection = &mut self.pipelines[pipeline].connection;
        connection.probe_if_idle(now, io);
        if self.window.is_unexplained()
            && connection.ready(now).is_some()
            && buffered() > self.window.bytes()
            && let Some(time) = self.window.take_unexplained().filter(|time| *time > slow_reply(connection))
        {
            connection.probe(Probe::Padded, now, 2 * time + STALL, io);
        }
    }

    /// Whether the pipeline takes a request. Until it does, batches stay open and grow.
    pub fn has_room(&self, pipeline: usize, now: Instant) -> bool {
        let Pipeline { connection, depth, backlog, .. } = &self.pipelines[pipeline];
        let slow = slow_reply(connection);
        let seems_slow = |sent_at| now > sent_at + slow || self.window.last_time().is_none_or(|time| time > slow);
        let can_spread = || {
            self.spread < MAX_PIPELINES && self.pipelines.get(self.spread).is_none_or(|it| it.connection.failures == 0)
        };
        let depth = match backlog {
            Backlog::None if connection.oldest_sent_at().is_some_and(seems_slow) => 1,
            Backlog::Partitions if self.is_slow() && can_spread() => 1,
            // Two requests that share a small window take twice as long as one that has all of it.
            _ if self.is_slow() && self.window.bytes() < SLOW_DEPTH * DEFAULT_LIMIT => 1,
            _ if self.is_slow() => SLOW_DEPTH.min(*depth),
            _ => *depth,
        };
        connection.ready(now).is_some()
            && self.paced_until(now).is_none()
            && connection.is_drained()
            && connection.in_flight().len() < depth
            && self.bytes_in_flight <= self.window.bytes() / 4 * 3
    }

    /// When requests may go again, if too many batches have gone lately.
    pub fn paced_until(&self, now: Instant) -> Option<Instant> {
        (self.paced_to > now + BURST).then(|| self.paced_to - BURST)
    }

    /// Notes a request, and returns all that is in flight with it.
    pub fn on_sent(&mut self, pipeline: usize, request: &InFlightRequest, now: Instant, settings: &Settings) -> usize {
        self.paced_to = self.paced_to.max(now) + BATCH_PACE * request.parts.len() as u32;
        self.next_pipeline = pipeline + 1;
        let pipeline = &mut self.pipelines[pipeline];
        pipeline.backlog = request.backlog;
        if settings.max_in_flight.is_none() {
            let full = request.backlog == Backlog::Partitions;
            pipeline.depth = if full { GREATEST_DEPTH } else { LEAST_DEPTH.max(pipeline.depth - 1) };
        }
        self.bytes_in_flight += request.bytes;
        self.bytes_in_flight
    }

    /// Whether full requests are waiting behind a full or slow pipeline.
    pub fn wants_another_pipeline(&self, now: Instant, settings: &Settings) -> bool {
        let depth = if self.is_slow() { 1 } else { settings.max_in_flight.unwrap_or(LEAST_DEPTH) };
        let congested = |pipeline: &Pipeline| {
            pipeline.backlog == Backlog::Partitions && pipeline.connection.in_flight().len() >= depth
        };
        let is_throttled = self.heard_at > now;
        self.spread < MAX_PIPELINES
            && settings.acks != Acks::None
            && !is_throttled
            && self.pipelines.iter().any(congested)
    }

    pub fn on_ended(&mut self, request: &InFlightRequest, meter: &Meter) {
        meter.update(self.index, |it| it.in_flight -= 1);
        self.bytes_in_flight -= request.bytes;
    }

    /// Learns from the reply to a request that has [ended](Self::on_ended).
    pub fn on_reply(
        &mut self,
        pipeline: usize,
        request: &InFlightRequest,
        reply: &Reply,
        throttle_ms: i32,
        now: Instant,
    ) {
        // A quota is the client's at this broker, on whichever connection.
        let pauses = self.pipelines.iter_mut().map(|pipeline| pipeline.connection.throttle(now, throttle_ms));
        let throttle = pauses.max().unwrap_or_default();
        self.heard_at = self.heard_at.max(now + throttle);
        let Reply { latency, own_time: time, .. } = *reply;
        // Connections share the network link evenly, so each that was busy all that time has carried as much, if it had
        // as much.
        let was_busy = |connection: &&BrokerConnection<InFlightRequest>| {
            connection.oldest_sent_at().is_some_and(|sent_at| sent_at + time <= now)
        };
        let others =
            self.pipelines.iter().enumerate().filter(|(other, _)| *other != pipeline).map(|(_, it)| &it.connection);
        let firsts = others.filter(was_busy).filter_map(|connection| connection.in_flight().next());
        let beside: usize = firsts.map(|first| first.bytes.min(request.bytes)).sum();
        self.window.on_reply(Sample { bytes: request.bytes + beside, time, latency, load: request.load, throttle });
        if let Some(admission) = &mut self.admission {
            let sent_at = now - latency;
            let backlogged = request.backlog != Backlog::None || self.pressed_at >= Some(sent_at);
            admission.on_reply(Drained { bytes: request.memory, sent_at, now, throttle, backlogged });
        }
    }

    /// Tells the pool how much it may hold. In an outage no rate applies, and the buffer is there to outlast it.
    pub fn publish_allowance(&mut self, pool: &Pool, now: Instant) {
        let overdue = |since| since + STALL + self.window.longest_expected(self.bytes_in_flight) < now;
        let is_out = || self.pipelines[0].connection.failures > 0 || self.silent_since().is_some_and(overdue);
        let limits = self.admission.as_ref().filter(|_| !is_out()).map(|admission| admission.allowance(now));
        let allowance =
            Allowance { throttled_until: Some(self.heard_at).filter(|it| *it > now), ..limits.unwrap_or_default() };
        if self.allowance.replace(allowance) != Some(allowance) {
            pool.set_allowance(self.index, allowance);
        }
    }

    /// What a partition of this broker is waiting for, if nothing has failed.
    pub fn delay_cause(&self, partition: &PartitionState, now: Instant) -> Error {
        if self.heard_at > now {
            let error = Error::new(ErrorKind::Broker, format!("broker {} throttles this client", self.address));
            return error.with_advice("raise the client's quota, or raise or unset delivery.timeout.ms");
        }
        let connection = &self.pipelines[self.pipeline_for(partition)].connection;
        let keeps_pace = self.window.last_time().is_some_and(|time| now <= self.heard_at + 2 * time);
        if keeps_pace
            && partition.oldest().is_some_and(|oldest| oldest + SLOW_REPLY < self.heard_at)
            && connection.is_open()
        {
            let error = connection.error("takes records more slowly than they come");
            return error.with_advice("send more slowly, or raise or unset delivery.timeout.ms");
        }
        self.pipelines
            .iter()
            .find(|pipeline| pipeline.connection.in_flight().len() > 0)
            .map_or(connection, |it| &it.connection)
            .delay_cause()
    }
}
