//! One connection to a broker: its state, its deadlines and the requests in flight.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use eilbote_wire::frame;
use eilbote_wire::protocol::messages::{ApiVersionsRequest, MetadataRequest, MetadataResponse};
use eilbote_wire::protocol::protocol::{Decodable, HeaderVersion, Request, StrBytes};

use super::Connector;
use super::backoff::Delays;
use super::metadata::check_cluster;
use crate::config::{Acks, Address, Settings};
use crate::net::transport::{ConnectionId, Event, Frame, GREETING_VERSION, Transport, Versions, greeting};
use crate::util::monitor;
use crate::{Error, ErrorKind, Result};

/// From the first that lets us forbid creating a topic.
pub(crate) const METADATA_VERSIONS: RangeInclusive<i16> = 4..=13;

/// A connection that has been idle for this many round trips, within these bounds, may have been dropped by a load
/// balancer without a word. It is probed before it is trusted with a request, which would end in doubt.
const IDLE_ROUND_TRIPS: u32 = 200;
const LEAST_IDLE: Duration = Duration::from_secs(1);
const GREATEST_IDLE: Duration = Duration::from_secs(30);
/// How long a probe may take, beyond a few round trips.
const PROBE_TIMEOUT: Duration = Duration::from_millis(1500);
/// A padded probe has this many bytes in a tagged field that no broker knows, and every broker must skip.
pub(crate) const PADDING: usize = 16 << 10;
const PADDING_TAG: i32 = 10_000;

/// No broker's word holds us back for longer.
const LONGEST_THROTTLE: Duration = Duration::from_secs(600);

/// Tells a connection from the sender's others. It stays the same across reconnects, and is the owner in each
/// `ConnectionId`.
pub(crate) type ConnectionKey = u32;

/// What an event means to the connection's owner. `P` is the owner's note of what a request was for.
pub(crate) enum Progress<P> {
    Opened,
    /// A probe came back after this long, and the connection is ready again.
    Probed(Probe, Duration),
    /// A request that gets no reply has left.
    Left(P),
    Reply(P, Reply),
    Failed(Disconnect<P>),
}

/// A request that any broker answers at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probe {
    /// Whether the connection still works.
    Empty,
    /// How long [`PADDING`] bytes take.
    Padded,
}

pub(crate) struct Reply {
    frame: Bytes,
    pub version: i16,
    /// From sending to the reply.
    pub latency: Duration,
    /// The part of that after the reply before it, and after any throttle.
    pub own_time: Duration,
}

pub(crate) struct Disconnect<P> {
    pub error: Error,
    /// The requests without a reply, each with whether it had left in full.
    pub lost: Vec<(P, bool)>,
    pub was_open: bool,
}

enum State {
    Closed {
        retry_at: Option<Instant>,
    },
    Connecting {
        deadline: Instant,
        cluster: Option<StrBytes>,
    },
    /// Asking which cluster is at the other end.
    Checking {
        deadline: Instant,
        cluster: StrBytes,
        versions: Versions,
        version: i16,
    },
    Probing {
        probe: Probe,
        deadline: Instant,
        versions: Versions,
    },
    Open {
        versions: Versions,
        last_heard: Instant,
    },
}

struct InFlight<P> {
    purpose: P,
    /// Its number on this connection, from which the correlation id follows.
    number: u64,
    version: i16,
    sent_at: Instant,
    unanswered: bool,
}

pub(crate) struct BrokerConnection<P> {
    settings: Arc<Settings>,
    client_id: StrBytes,
    pub id: ConnectionId,
    state: State,
    pub address: Address,
    in_flight: VecDeque<InFlight<P>>,
    sent: u64,
    written: u64,
    throttled_until: Option<Instant>,
    /// Failures since the last reply.
    pub failures: u32,
    delays: Delays,
    /// A shorter limit than the configured ones for connecting and for each reply.
    pub patience: Duration,
    /// The time for a reply. It grows after a timeout, if it may: a batch in doubt cannot be cut to fit a thinner link.
    request_timeout: Duration,
    /// When the present attempt to connect, check or probe began.
    asked_at: Instant,
    round_trip: Duration,
}

impl<P> BrokerConnection<P> {
    pub fn new(connector: &Connector, key: ConnectionKey) -> Self {
        Self {
            settings: connector.settings.clone(),
            client_id: StrBytes::from_string(connector.settings.client_id.clone()),
            id: ConnectionId::next(key),
            state: State::Closed { retry_at: None },
            address: connector.settings.bootstrap[0].clone(),
            in_flight: VecDeque::new(),
            sent: 0,
            written: 0,
            throttled_until: None,
            failures: 0,
            delays: Delays::new(&connector.seeds),
            patience: Duration::MAX,
            request_timeout: connector.settings.request_timeout,
            asked_at: connector.clock.now(),
            round_trip: Duration::ZERO,
        }
    }

    /// A closed connection that goes on where this one is with its backoff.
    pub fn successor(&self, connector: &Connector) -> Self {
        Self { failures: self.failures, patience: self.patience, ..Self::new(connector, self.id.owner) }
    }

    pub fn owns(&self, event: &Event) -> bool {
        event.connection() == self.id && !self.is_closed()
    }

    pub fn is_connecting(&self) -> bool {
        matches!(self.state, State::Connecting { .. } | State::Checking { .. })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open { .. } | State::Probing { .. })
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed { .. })
    }

    /// Whether it is closed and has served its backoff.
    pub fn may_connect(&self, now: Instant) -> bool {
        matches!(self.state, State::Closed { retry_at } if retry_at.is_none_or(|at| at <= now))
    }

    /// Connects, and opens only if the broker belongs to `cluster`.
    pub fn connect(&mut self, now: Instant, address: &Address, cluster: Option<StrBytes>, io: &mut dyn Transport) {
        (self.id, self.asked_at) = (ConnectionId::next(self.id.owner), now);
        (self.address, self.sent, self.written) = (address.clone(), 0, 0);
        let timeout = self.delays.after(self.settings.connect_timeout, self.failures).min(self.patience);
        self.state = State::Connecting { deadline: now + timeout, cluster };
        io.connect(self.id, address);
    }

    /// The broker's versions, if a request may be sent now.
    pub fn ready(&self, now: Instant) -> Option<&Versions> {
        match &self.state {
            _ if self.throttled_until.is_some_and(|until| until > now) || self.is_idle(now) => None,
            State::Open { versions, .. } => Some(versions),
            _ => None,
        }
    }

    /// Whether it has to be [probed](Self::probe_if_idle) before it is ready.
    pub fn is_idle(&self, now: Instant) -> bool {
        let State::Open { last_heard, .. } = self.state else { return false };
        let limit = || self.round_trip.saturating_mul(IDLE_ROUND_TRIPS).clamp(LEAST_IDLE, GREATEST_IDLE);
        let since = self.throttled_until.map_or(last_heard, |until| until.max(last_heard));
        self.in_flight.is_empty() && now > since + LEAST_IDLE && now > since + limit()
    }

    pub fn probe_if_idle(&mut self, now: Instant, io: &mut dyn Transport) {
        if self.is_idle(now) {
            self.probe(Probe::Empty, now, PROBE_TIMEOUT + 4 * self.round_trip, io);
        }
    }

    /// Sends a probe, if nothing is in flight and the broker can read it. Without an answer the connection just closes.
    pub fn probe(&mut self, probe: Probe, now: Instant, patience: Duration, io: &mut dyn Transport) {
        let State::Open { versions, .. } = &self.state else { return };
        let frame = match probe {
            _ if !self.in_flight.is_empty() => return,
            Probe::Empty => self.encode(&ApiVersionsRequest::default(), 0),
            Probe::Padded => versions.pick::<ApiVersionsRequest>(GREETING_VERSION..=GREETING_VERSION).and_then(|it| {
                self.encode(&greeting().with_unknown_tagged_field(PADDING_TAG, vec![0; PADDING].into()), it)
            }),
        };
        if let Ok(frame) = frame {
            self.state = State::Probing { probe, deadline: now + patience, versions: versions.clone() };
            (self.asked_at, self.sent) = (now, self.sent + 1);
            io.send(self.id, frame);
        }
    }

    /// Takes `length`, in which we were not running, out of its deadlines.
    pub fn excuse(&mut self, now: Instant, length: Duration) {
        match &mut self.state {
            State::Connecting { deadline, .. } | State::Checking { deadline, .. } | State::Probing { deadline, .. } => {
                *deadline += length;
            }
            State::Open { last_heard, .. } if !self.in_flight.is_empty() => *last_heard = now,
            _ => {}
        }
        self.in_flight.iter_mut().for_each(|request| request.sent_at = now);
    }

    /// When a connection that is not [ready](Self::ready) can move on without any event.
    pub fn unblocks_at(&self, now: Instant) -> Option<Instant> {
        match self.state {
            State::Closed { retry_at } => Some(retry_at.unwrap_or(now)),
            State::Open { .. } => self.throttled_until.filter(|until| *until > now),
            _ => None,
        }
    }

    /// When it can next connect or send, unless that takes an event.
    pub fn usable_at(&self, now: Instant) -> Option<Instant> {
        if self.ready(now).is_some() || self.is_idle(now) { Some(now) } else { self.unblocks_at(now) }
    }

    pub fn in_flight(&self) -> impl ExactSizeIterator<Item = &P> {
        self.in_flight.iter().map(|request| &request.purpose)
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trip
    }

    pub fn oldest_sent_at(&self) -> Option<Instant> {
        self.in_flight.front().map(|request| request.sent_at)
    }

    /// Whether the socket has taken all that was sent.
    pub fn is_drained(&self) -> bool {
        self.written == self.sent
    }

    /// Since when the broker has owed a reply.
    pub fn silent_since(&self) -> Option<Instant> {
        let State::Open { last_heard, .. } = self.state else { return None };
        let since = self.in_flight.front()?.sent_at.max(last_heard);
        Some(self.throttled_until.map_or(since, |until| since.max(until)))
    }

    /// Sends nothing for as long as the broker asks, and returns how long that is.
    pub fn throttle(&mut self, now: Instant, millis: i32) -> Duration {
        let pause = Duration::from_millis(millis.max(0) as u64).min(LONGEST_THROTTLE);
        if !pause.is_zero() {
            self.throttled_until = self.throttled_until.max(Some(now + pause));
        }
        pause
    }

    /// The start of the next request's frame.
    pub fn start_frame<R: Request>(&self, version: i16) -> Result<Vec<u8>> {
        frame::start_request::<R>(version, correlation_id(self.sent), &self.client_id).map_err(unencodable)
    }

    pub fn send(&mut self, now: Instant, frame: Frame, version: i16, purpose: P, io: &mut dyn Transport) {
        let unanswered = frame.unanswered;
        self.in_flight.push_back(InFlight { purpose, number: self.sent, version, sent_at: now, unanswered });
        self.sent += 1;
        io.send(self.id, frame);
    }

    pub fn request<R: Request>(
        &mut self,
        now: Instant,
        request: &R,
        version: i16,
        purpose: P,
        io: &mut dyn Transport,
    ) -> Result<()> {
        let frame = self.encode(request, version)?;
        self.send(now, frame, version, purpose, io);
        Ok(())
    }

    fn encode<R: Request>(&self, request: &R, version: i16) -> Result<Frame> {
        let frame = frame::encode_request(request, version, correlation_id(self.sent), &self.client_id);
        frame.map(Frame::from).map_err(unencodable)
    }

    pub fn decode<R: Decodable + HeaderVersion>(&self, reply: &Reply) -> Result<R> {
        frame::decode_response(reply.frame.clone(), reply.version)
            .map_err(|cause| self.error("sent a reply that cannot be read").caused_by(Some(cause)))
    }

    /// An error of the kind that a new connection may mend.
    pub fn error(&self, what: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Connection, format!("broker {} {what}", self.address))
    }

    /// What the connection is waiting for, as a cause for records that expire before anything fails.
    pub fn delay_cause(&self) -> Error {
        self.error(match self.state {
            State::Open { .. } | State::Probing { .. } => "has not answered",
            _ => "has not finished connecting",
        })
    }

    pub fn on_event(&mut self, now: Instant, event: Event, io: &mut dyn Transport) -> Option<Progress<P>> {
        if !self.owns(&event) {
            return None;
        }
        let progress = match event {
            Event::Open(_, versions) => self.on_open(now, versions, io),
            Event::Written(_) => Ok(self.on_written(now)),
            Event::Reply(_, frame) => self.on_reply(now, frame),
            Event::Closed(_, error) => Err(error),
        };
        progress.unwrap_or_else(|error| Some(Progress::Failed(self.fail(now, error, io))))
    }

    fn on_open(&mut self, now: Instant, versions: Versions, io: &mut dyn Transport) -> Result<Option<Progress<P>>> {
        // The handshake takes two round trips at least.
        (self.round_trip, self.asked_at) = ((now - self.asked_at) / 2, now);
        let State::Connecting { deadline, cluster: Some(cluster) } = &self.state else {
            self.state = State::Open { versions, last_heard: now };
            return Ok(Some(Progress::Opened));
        };
        let version = versions.pick::<MetadataRequest>(METADATA_VERSIONS)?;
        io.send(self.id, self.encode(&MetadataRequest::default().with_topics(Some(Vec::new())), version)?);
        self.sent += 1;
        self.state = State::Checking { deadline: *deadline, cluster: cluster.clone(), versions, version };
        Ok(None)
    }

    fn on_written(&mut self, now: Instant) -> Option<Progress<P>> {
        self.written += 1;
        self.in_flight.front().filter(|request| request.unanswered && request.number < self.written)?;
        self.heard(now);
        self.in_flight.pop_front().map(|request| Progress::Left(request.purpose))
    }

    fn on_reply(&mut self, now: Instant, frame: Bytes) -> Result<Option<Progress<P>>> {
        let id = frame::correlation_id(&frame).ok();
        if let State::Checking { cluster, version, .. } = &self.state {
            let reply =
                Reply { frame: frame.clone(), version: *version, latency: Duration::ZERO, own_time: Duration::ZERO };
            check_cluster(&self.address, &self.decode::<MetadataResponse>(&reply)?, cluster)?;
        }
        if let State::Checking { versions, .. } | State::Probing { versions, .. } = &self.state
            && (self.is_connecting() || id == Some(correlation_id(self.sent - 1)))
        {
            let (open, time) = (State::Open { versions: versions.clone(), last_heard: now }, now - self.asked_at);
            self.round_trip = self.round_trip.min(time);
            return Ok(Some(match std::mem::replace(&mut self.state, open) {
                State::Probing { probe, .. } => Progress::Probed(probe, time),
                _ => Progress::Opened,
            }));
        }
        let own_time = self.silent_since().map_or(Duration::ZERO, |since| now.saturating_duration_since(since));
        if own_time < self.settings.request_timeout {
            self.request_timeout = self.settings.request_timeout;
        }
        let awaited = self.in_flight.front().filter(|request| !request.unanswered);
        match awaited.map(|request| Some(correlation_id(request.number)) == id) {
            Some(true) => self.heard(now),
            // Some services answer even with acks=0.
            None if self.settings.acks == Acks::None => return Ok(None),
            _ => return Err(self.error("sent a reply that matches no request")),
        }
        Ok(self.in_flight.pop_front().map(|InFlight { purpose, version, sent_at, .. }| {
            Progress::Reply(purpose, Reply { frame, version, latency: now - sent_at, own_time })
        }))
    }

    fn heard(&mut self, now: Instant) {
        self.failures = 0;
        if let State::Open { last_heard, .. } = &mut self.state {
            *last_heard = now;
        }
    }

    /// When [`check`](Self::check) has something to do. A request's time runs from when those before it are answered.
    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Closed { .. } => None,
            State::Connecting { deadline, .. } | State::Checking { deadline, .. } | State::Probing { deadline, .. } => {
                Some(deadline)
            }
            State::Open { last_heard, .. } => match self.silent_since() {
                Some(since) => Some(since + self.reply_timeout()),
                None => self.settings.connection_max_idle.map(|idle| last_heard + idle),
            },
        }
    }

    fn reply_timeout(&self) -> Duration {
        self.request_timeout.min(self.patience)
    }

    /// Closes the connection if it is overdue, or has long been idle, which is no failure.
    pub fn check(&mut self, now: Instant, io: &mut dyn Transport) -> Option<Disconnect<P>> {
        self.deadline().filter(|deadline| *deadline <= now)?;
        let error = match self.state {
            State::Open { last_heard, .. } if self.in_flight.is_empty() => {
                // One that opened this very turn is about to be used, however short the limit.
                if last_heard < now {
                    self.hang_up(io);
                }
                return None;
            }
            // Nothing is lost with it, and whether the broker is there will show when we connect again.
            State::Probing { .. } => {
                self.hang_up(io);
                return None;
            }
            State::Open { .. } => self.error(format_args!("did not answer within {:?}", self.reply_timeout())),
            _ => self.error("did not finish connecting in time"),
        };
        self.patience = self.patience.saturating_mul(2);
        Some(self.fail(now, error, io))
    }

    /// Gives the next requests twice the time, as far as the settings allow.
    pub fn stretch_timeout(&mut self) {
        self.request_timeout = self.settings.longest_request_timeout.min(2 * self.request_timeout);
    }

    /// Closes a connection that has nothing in flight.
    pub fn hang_up(&mut self, io: &mut dyn Transport) {
        if self.in_flight.is_empty() && !self.is_closed() {
            io.close(self.id);
            self.state = State::Closed { retry_at: None };
        }
    }

    pub fn fail(&mut self, now: Instant, error: Error, io: &mut dyn Transport) -> Disconnect<P> {
        let was_open = self.is_open();
        // Brokers close idle connections as a matter of course; of an outage, the first attempts say enough.
        if (!was_open || !self.in_flight.is_empty()) && (self.failures + 1).is_power_of_two() {
            let error = error.clone();
            monitor::log(move || tracing::warn!("{error}"));
        }
        let written = self.written.max(io.close(self.id));
        let retry_at = Some(now + self.delays.after(self.settings.reconnect_backoff, self.failures));
        self.state = State::Closed { retry_at };
        self.failures = (self.failures + 1).min(1 << 30);
        let lost = self.in_flight.drain(..).map(|request| (request.purpose, request.number < written)).collect();
        Disconnect { error, lost, was_open }
    }

    /// [`fail`](Self::fail), for a request whose reply came but made no sense.
    pub fn fail_after(&mut self, now: Instant, purpose: P, error: Error, io: &mut dyn Transport) -> Disconnect<P> {
        let mut failure = self.fail(now, error, io);
        failure.lost.insert(0, (purpose, true));
        failure
    }
}

fn correlation_id(number: u64) -> i32 {
    number as i32 & i32::MAX
}

fn unencodable(cause: eilbote_wire::Error) -> Error {
    Error::new(ErrorKind::Unsupported, "a request cannot be written for this broker").caused_by(Some(cause))
}
