//! The connection for metadata, producer ids and finding coordinators, which never queues behind records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::{MetadataRequest, MetadataResponse};
use eilbote_wire::protocol::protocol::{Decodable, HeaderVersion, Request, StrBytes};

use super::metadata::{self, check_cluster};
use super::updater::Question;
use super::{
    BrokerConnection, CONTROL_KEY, Connector, Delays, Disconnect, METADATA_VERSIONS, MetadataUpdater, Progress, Race,
    Reply,
};
use crate::accumulator::MetadataCache;
use crate::config::Address;
use crate::net::transport::{Event, HEAD_START, Transport};
use crate::util::clock::earliest;
use crate::{Error, Result};

/// How long one broker gets before we turn to another. It doubles each time it runs out.
const PATIENCE: Duration = Duration::from_secs(3);
/// After so many answers that mended nothing we ask another broker, since this one may be cut off from the rest.
const ANSWERS_PER_BROKER: u32 = 8;
/// How many earlier attempts to connect go on beside the latest.
const MOST_RIVALS: usize = 7;

/// What a request was for.
enum Purpose {
    Metadata(Question, Vec<Arc<str>>),
    /// One that the owner [sent](ControlConnection::request).
    Other,
}

/// What the owner has to act on.
pub(crate) enum ControlEvent {
    Metadata(Box<MetadataUpdate>),
    /// The reply to the owner's [request](ControlConnection::request).
    Reply(Reply),
    Failed(ControlFailure),
}

/// Metadata that is known to come from our cluster.
pub(crate) struct MetadataUpdate {
    pub response: MetadataResponse,
    pub version: i16,
    /// The topics that were asked about.
    pub names: Vec<Arc<str>>,
    /// Whether records wait for them, as opposed to a refresh of known topics.
    pub is_lookup: bool,
}

pub(crate) struct ControlFailure {
    pub error: Error,
    /// Whether it shows that the settings are wrong, so that waiting will not help.
    pub is_final: bool,
    /// Whether the owner's request will get no reply.
    pub lost_request: bool,
    /// The address, if no connection to it came about.
    pub unreachable: Option<Address>,
}

pub(crate) struct ControlConnection {
    /// When to ask for metadata, and about what.
    pub updater: MetadataUpdater,
    connector: Connector,
    cache: Arc<MetadataCache>,
    /// The cluster that every connection must lead to, once it is known.
    cluster_id: Option<StrBytes>,
    race: Race<Purpose>,
    /// Counts connections, to take the candidates in turn.
    attempts: usize,
    /// Set by a broker that tells us to go back to the bootstrap list.
    rebootstrap: bool,
}

impl ControlConnection {
    pub fn new(connector: Connector, cache: Arc<MetadataCache>) -> Self {
        Self {
            updater: MetadataUpdater::default(),
            cluster_id: connector.settings.cluster_id.clone().map(StrBytes::from_string),
            race: Race::new(&connector, CONTROL_KEY),
            attempts: 0,
            rebootstrap: false,
            connector,
            cache,
        }
    }

    pub fn cluster_id(&self) -> Option<&StrBytes> {
        self.cluster_id.as_ref()
    }

    /// Why the cluster has not answered.
    pub fn delay_cause(&self) -> Error {
        self.cache.reachability.obstacle().unwrap_or_else(|| self.race.connection.delay_cause())
    }

    /// See [`BrokerConnection::excuse`].
    pub fn excuse(&mut self, now: Instant, length: Duration) {
        self.race.rivals.iter_mut().chain([&mut self.race.connection]).for_each(|it| it.excuse(now, length));
    }

    /// Closes what is overdue.
    pub fn check(&mut self, now: Instant, io: &mut dyn Transport) -> Option<ControlFailure> {
        let failure = self.race.connection.check(now, io).and_then(|disconnect| self.on_disconnect(disconnect));
        self.race.rivals.retain_mut(|rival| rival.check(now, io).is_none());
        failure
    }

    /// When there is something to do without an event. `request_due` is when the owner has a request to send.
    pub fn deadline(&self, now: Instant, request_due: Option<Instant>) -> Option<Instant> {
        let racing = self.race.rivals.iter().map(BrokerConnection::deadline).fold(self.race.next_at, earliest);
        let due = earliest(self.updater.due(now), request_due);
        let sends_at = due.zip(self.race.connection.usable_at(now)).map(|(due, usable_at)| due.max(usable_at));
        earliest(earliest(self.race.connection.deadline(), racing), sends_at)
    }

    /// Works towards an open connection, if metadata or the owner's request is due. `known` lists the brokers.
    pub fn connect_if_due<'a>(
        &mut self,
        now: Instant,
        request_due: Option<Instant>,
        known: impl Iterator<Item = &'a Address>,
        io: &mut dyn Transport,
    ) {
        let race = self.race.wants_another(now);
        if earliest(self.updater.due(now), request_due).is_some_and(|due| due <= now) {
            if race || self.race.connection.may_connect(now) {
                self.connect(now, &Vec::from_iter(known), io);
            }
            self.race.connection.probe_if_idle(now, io);
        }
    }

    /// Takes the known brokers and the bootstrap list in turn: either may be all that is still valid. An attempt that
    /// is under way goes on as a rival.
    fn connect(&mut self, now: Instant, known: &[&Address], io: &mut dyn Transport) {
        let Self { race, attempts, rebootstrap, connector, .. } = self;
        let (settings, bootstrap) = (&connector.settings, &connector.settings.bootstrap);
        let mut next = || {
            let attempt = std::mem::replace(attempts, attempts.wrapping_add(1));
            match (known.len(), settings.rebootstrap) {
                (0, _) => &bootstrap[attempt % bootstrap.len()],
                (count, false) => known[attempt % count],
                (_, true) if std::mem::take(rebootstrap) || attempt % 2 == 0 => {
                    &bootstrap[attempt / 2 % bootstrap.len()]
                }
                (count, true) => known[attempt / 2 % count],
            }
        };
        let is_tried = |address: &Address| race.attempts().any(|it| it.address == *address);
        let untried = (0..2 * bootstrap.len().max(known.len())).map(|_| next()).find(|address| !is_tried(address));
        let is_closed = race.connection.is_closed();
        let address = match untried {
            Some(address) if is_closed || race.rivals.len() < MOST_RIVALS => address,
            // Every address has an attempt, so one of those takes over.
            None if is_closed && !race.rivals.is_empty() => return race.connection = race.rivals.remove(0),
            _ => return,
        };
        let has_others = bootstrap.iter().chain(known.iter().copied()).any(|it| it != address);
        if has_others && race.connection.patience == Duration::MAX {
            race.connection.patience = PATIENCE;
        }
        race.start(now, connector, address, self.cluster_id.clone(), has_others.then_some(HEAD_START), io);
        if known.is_empty() {
            // The first answer on this connection must be the one that tells us which cluster it is.
            self.updater.invalidate_urgently();
            if race.connection.failures == 0 {
                self.cache.reachability.note_connecting(race.connection.delay_cause());
            }
        }
    }

    /// Asks for metadata, if that is due and possible. `topics` lists those that a refresh is about.
    pub fn ask_for_metadata(
        &mut self,
        now: Instant,
        topics: impl Fn() -> Vec<Arc<str>>,
        delays: &mut Delays,
        io: &mut dyn Transport,
    ) -> Option<ControlFailure> {
        let versions =
            self.race.connection.ready(now).filter(|_| self.updater.due(now).is_some_and(|due| due <= now))?;
        let settings = &self.connector.settings;
        let asked = versions.pick::<MetadataRequest>(METADATA_VERSIONS).and_then(|version| {
            self.updater.ask(now, settings, delays).into_iter().try_for_each(|question| {
                let (names, create) = match &question {
                    Question::Lookup(topics) => (topics.iter().cloned().collect(), settings.auto_create_topics),
                    Question::Heartbeat => (Vec::new(), false),
                    Question::Refresh(topics) => (topics.iter().cloned().collect(), false),
                    Question::RefreshAll => (topics(), false),
                };
                let request = metadata::request(&names).with_allow_auto_topic_creation(create);
                self.race.connection.request(now, &request, version, Purpose::Metadata(question, names), io)
            })
        });
        let disconnect = self.race.connection.fail(now, asked.err()?, io);
        self.on_disconnect(disconnect)
    }

    pub fn is_ready(&self, now: Instant) -> bool {
        self.race.connection.ready(now).is_some()
    }

    /// Sends the newest of `versions` that the broker speaks. The connection must be [ready](Self::is_ready).
    pub fn request<R: Request>(
        &mut self,
        now: Instant,
        request: &R,
        versions: std::ops::RangeInclusive<i16>,
        io: &mut dyn Transport,
    ) -> Result<()> {
        let version =
            self.race.connection.ready(now).ok_or_else(|| self.race.connection.delay_cause())?.pick::<R>(versions)?;
        self.race.connection.request(now, request, version, Purpose::Other, io)
    }

    pub fn decode<R: Decodable + HeaderVersion>(&self, reply: &Reply) -> Result<R> {
        self.race.connection.decode(reply)
    }

    /// See [`BrokerConnection::error`].
    pub fn error(&self, what: &str) -> Error {
        self.race.connection.error(what)
    }

    /// Closes the connection, since the reply to the owner's request made no sense.
    pub fn reject_reply(&mut self, now: Instant, error: Error, io: &mut dyn Transport) -> Option<ControlFailure> {
        let disconnect = self.race.connection.fail_after(now, Purpose::Other, error, io);
        self.on_disconnect(disconnect)
    }

    pub fn on_event(&mut self, now: Instant, event: Event, io: &mut dyn Transport) -> Option<ControlEvent> {
        match self.race.on_event(now, event, io)? {
            (Progress::Reply(purpose, reply), _) => self.on_reply(now, purpose, reply, io),
            (Progress::Failed(disconnect), address) => {
                self.on_disconnect_from(&address, disconnect).map(ControlEvent::Failed)
            }
            _ => None,
        }
    }

    fn on_reply(
        &mut self,
        now: Instant,
        purpose: Purpose,
        reply: Reply,
        io: &mut dyn Transport,
    ) -> Option<ControlEvent> {
        let Purpose::Metadata(question, names) = purpose else { return Some(ControlEvent::Reply(reply)) };
        match self.read_metadata(now, &reply, io) {
            Ok(response) => {
                let is_lookup = matches!(question, Question::Lookup(_));
                Some(ControlEvent::Metadata(Box::new(MetadataUpdate {
                    response,
                    version: reply.version,
                    names,
                    is_lookup,
                })))
            }
            Err(error) => {
                let disconnect = self.race.connection.fail_after(now, Purpose::Metadata(question, names), error, io);
                self.on_disconnect(disconnect).map(ControlEvent::Failed)
            }
        }
    }

    fn read_metadata(&mut self, now: Instant, reply: &Reply, io: &mut dyn Transport) -> Result<MetadataResponse> {
        let (connection, settings) = (&mut self.race.connection, &self.connector.settings);
        let response: MetadataResponse = connection.decode(reply)?;
        connection.throttle(now, response.throttle_time_ms);
        if response.error_code != 0 {
            self.rebootstrap = response.error_code == ResponseError::RebootstrapRequired.code();
            return Err(Error::from_broker(
                format_args!("metadata from {}", connection.address),
                response.error_code,
                None,
            ));
        }
        if response.brokers.is_empty() {
            return Err(connection.error("knows of no brokers"));
        }
        match &self.cluster_id {
            Some(expected) => check_cluster(&connection.address, &response, expected)?,
            None if settings.pin_cluster => {
                self.cluster_id = response.cluster_id.as_ref().map(|id| StrBytes::from_string(id.to_string()));
            }
            None => {}
        }
        if let Some(id) = &self.cluster_id {
            self.cache.cluster_id.get_or_init(|| id.to_string());
        }
        if response.brokers.len() > 1 {
            connection.patience = connection.patience.min(PATIENCE.max(4 * reply.latency));
            if self.updater.has_asked_in_vain(ANSWERS_PER_BROKER) {
                connection.hang_up(io);
            }
        }
        self.updater.answered(now, settings);
        self.cache.reachability.note_answer(now);
        Ok(response)
    }

    fn on_disconnect(&mut self, disconnect: Disconnect<Purpose>) -> Option<ControlFailure> {
        self.on_disconnect_from(&self.race.connection.address.clone(), disconnect)
    }

    /// `None` if the broker only closed an idle connection.
    fn on_disconnect_from(&mut self, address: &Address, disconnect: Disconnect<Purpose>) -> Option<ControlFailure> {
        let Disconnect { error, lost, was_open } = disconnect;
        if was_open && lost.is_empty() && !error.kind().is_misconfiguration() {
            return None;
        }
        let mut lost_request = false;
        for (purpose, _) in lost {
            match purpose {
                Purpose::Metadata(question, _) => self.updater.unanswered(question),
                Purpose::Other => lost_request = true,
            }
        }
        self.cache.reachability.note_failure(error.clone());
        // One known broker in a bad state says nothing about the settings, as long as there is the bootstrap list.
        let settings = &self.connector.settings;
        let is_final =
            error.kind().is_misconfiguration() && (!settings.rebootstrap || settings.bootstrap.contains(address));
        if is_final {
            self.cache.reachability.note_misconfiguration(error.clone());
        }
        Some(ControlFailure { error, is_final, lost_request, unreachable: (!was_open).then(|| address.clone()) })
    }
}
