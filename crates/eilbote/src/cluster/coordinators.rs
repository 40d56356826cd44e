//! Finding and reaching the coordinators of a transaction and of a consumer group. One request is under way at a time.

use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use eilbote_wire::protocol::protocol::StrBytes;

use super::{BrokerConnection, ConnectionKey, Connector, ControlConnection, Delays};
use crate::Error;
use crate::config::{Address, Backoff};
use crate::net::transport::Transport;
use crate::util::clock::earliest;

/// A coordinator is busy for a few milliseconds after each transaction, so retries start sooner than for records.
const FIRST_RETRY: Duration = Duration::from_millis(2);

/// The values are the protocol's key types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CoordinatorKind {
    Group = 0,
    Transaction = 1,
}

impl CoordinatorKind {
    pub const ALL: [Self; 2] = [Self::Group, Self::Transaction];

    /// The one whose connection has `key`.
    pub fn of(key: ConnectionKey) -> Self {
        Self::ALL[key as usize - 1]
    }

    fn key(self) -> ConnectionKey {
        self as ConnectionKey + 1
    }
}

struct Coordinator<P> {
    connection: BrokerConnection<P>,
    /// The transactional id or group id that it serves, and where it is.
    found: Option<(String, Address)>,
}

/// A request that cannot be sent yet, and the id whose coordinator takes it.
struct Wanted<P> {
    purpose: P,
    kind: CoordinatorKind,
    id: String,
}

/// `P` is the owner's note of what a request is for.
pub(crate) struct Coordinators<P> {
    /// Indexed by kind.
    each: [Coordinator<P>; 2],
    wanted: Option<Wanted<P>>,
    /// The same, while its coordinator is being asked for.
    searching: Option<Wanted<P>>,
    backoff: Backoff,
    delays: Delays,
    failures: u32,
    not_before: Option<Instant>,
    /// Why the last request has to be repeated.
    last_error: Option<Error>,
}

impl<P> Coordinators<P> {
    pub fn new(connector: &Connector) -> Self {
        let connection = |kind: CoordinatorKind| BrokerConnection::new(connector, kind.key());
        Self {
            each: CoordinatorKind::ALL.map(|kind| Coordinator { connection: connection(kind), found: None }),
            wanted: None,
            searching: None,
            backoff: Backoff { base: FIRST_RETRY, ..connector.settings.retry_backoff },
            delays: Delays::new(&connector.seeds),
            failures: 0,
            not_before: None,
            last_error: None,
        }
    }

    pub fn connection(&mut self, kind: CoordinatorKind) -> &mut BrokerConnection<P> {
        &mut self.each[kind as usize].connection
    }

    pub fn is_asking(&self) -> bool {
        self.searching.is_some() || self.each.iter().any(|it| it.connection.in_flight().len() > 0)
    }

    pub fn last_error(&self) -> Option<Error> {
        self.last_error.clone()
    }

    /// Why the transaction's coordinator has not answered, unless it has yet to be found.
    pub fn delay_cause(&self) -> Option<Error> {
        let Coordinator { connection, found } = &self.each[CoordinatorKind::Transaction as usize];
        self.last_error().or_else(|| found.as_ref().map(|_| connection.delay_cause()))
    }

    pub fn retry(&mut self, now: Instant, error: Error) {
        self.not_before = Some(now + self.delays.after(self.backoff, self.failures));
        (self.failures, self.last_error) = (self.failures.saturating_add(1), Some(error));
    }

    pub fn succeeded(&mut self) {
        (self.failures, self.not_before, self.last_error) = (0, None, None);
    }

    /// Forgets where that coordinator is.
    pub fn lose(&mut self, kind: CoordinatorKind) {
        self.each[kind as usize].found = None;
    }

    pub fn on_disconnect(&mut self, kind: CoordinatorKind, error: Error) {
        self.lose(kind);
        self.last_error = Some(error);
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let wanted = self.wanted.as_ref().map(|wanted| &self.each[wanted.kind as usize]);
        let ready_at = wanted.filter(|it| it.found.is_some()).and_then(|it| it.connection.usable_at(now));
        let sends_at = ready_at.map(|time| self.not_before.map_or(time, |not_before| not_before.max(time)));
        self.each.iter().map(|it| it.connection.deadline()).fold(sends_at, earliest)
    }

    /// Notes that no request is due.
    pub fn rest(&mut self) {
        self.wanted = None;
    }

    /// Takes the next step towards the coordinator of `id`. Gives `purpose` back if its request can be sent now.
    pub fn reach(
        &mut self,
        now: Instant,
        (kind, id): (CoordinatorKind, String),
        purpose: P,
        cluster: Option<&StrBytes>,
        io: &mut dyn Transport,
    ) -> Option<P> {
        self.wanted = None;
        let Coordinator { connection, found } = &mut self.each[kind as usize];
        found.take_if(|(served, _)| *served != id);
        if let Some((_, address)) = found.as_ref().filter(|_| self.not_before.is_none_or(|it| it <= now)) {
            if connection.address != *address {
                connection.hang_up(io);
            }
            if connection.may_connect(now) {
                connection.connect(now, address, cluster.cloned(), io);
            }
            connection.probe_if_idle(now, io);
            if connection.ready(now).is_some() {
                return Some(purpose);
            }
        }
        self.wanted = Some(Wanted { purpose, kind, id });
        None
    }

    /// When to ask where a coordinator is.
    pub fn search_due(&self, now: Instant) -> Option<Instant> {
        let lacking = self.wanted.as_ref().filter(|wanted| self.each[wanted.kind as usize].found.is_none());
        lacking.map(|_| self.not_before.unwrap_or(now))
    }

    /// Asks where the coordinator is. An error is final for the request that needs it.
    pub fn search(
        &mut self,
        now: Instant,
        control: &mut ControlConnection,
        io: &mut dyn Transport,
    ) -> Result<(), (P, Error)> {
        let Some(wanted) = self.wanted.take() else { return Ok(()) };
        let request =
            FindCoordinatorRequest::default().with_key(wanted.id.clone().into()).with_key_type(wanted.kind as i8);
        match control.request(now, &request, 1..=3, io) {
            Ok(()) => self.searching = Some(wanted),
            Err(error) => return Err((wanted.purpose, error)),
        }
        Ok(())
    }

    pub fn search_lost(&mut self) {
        self.searching = None;
    }

    /// Takes in where the coordinator is. An error is final for the request that needs it.
    pub fn found(&mut self, now: Instant, response: FindCoordinatorResponse) -> Result<(), (P, Error)> {
        let Some(Wanted { purpose, kind, id }) = self.searching.take() else { return Ok(()) };
        let code = match (response.error_code, u16::try_from(response.port)) {
            (0, Ok(port)) => {
                self.each[kind as usize].found = Some((id, Address { host: response.host.to_string(), port }));
                return Ok(());
            }
            (0, Err(_)) => ResponseError::CoordinatorNotAvailable.code(),
            (code, _) => code,
        };
        let subject = format_args!("looking for the coordinator of {id:?}");
        let error = Error::from_broker(subject, code, response.error_message.as_deref());
        if !ResponseError::try_from_code(code).is_some_and(|error| error.is_retriable()) {
            return Err((purpose, error));
        }
        self.retry(now, error);
        Ok(())
    }
}
