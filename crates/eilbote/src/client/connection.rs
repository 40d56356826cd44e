//! A blocking loop that drives the cluster layer's connection over the real network, one request at a time.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::protocol::Request;

use crate::cluster::{CONTROL_KEY, Connector, Progress, Race, Reply, metadata};
use crate::config::{Address, Config, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::net::transport::{ConnectionId, Event, HEAD_START, Transport};
use crate::net::{Network, Step};
use crate::util::clock::Clock;
use crate::util::seeds::Seeds;

const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// A blocking connection to one broker, with a [`Config`]'s TLS, login and address rewriting.
///
/// It is for tools and tests: it retries nothing and follows no leader. After a failure the next call connects again.
///
/// ```no_run
/// let mut config = eilbote::Config::new();
/// config.bootstrap_servers("localhost:9092");
/// let mut connection = eilbote::client::Connection::bootstrap(&config, std::time::Duration::from_secs(10))?;
/// if let Some(orders) = connection.find_topic("orders")? {
///     println!("{} lists {} partitions", connection.address(), orders.partitions.len());
/// }
/// # Ok::<(), eilbote::Error>(())
/// ```
pub struct Connection {
    connector: Connector,
    network: Network,
    race: Race<()>,
    address: Address,
    timeout: Duration,
}

/// An error and the step that it happened in.
pub(super) type StepError = (Step, Error);

impl Connection {
    /// Connects to the first of `bootstrap.servers` that answers within `timeout`, which then applies to each call.
    /// If `cluster.id` is set, a broker of another cluster is refused.
    pub fn bootstrap(config: &Config, timeout: Duration) -> Result<Self> {
        Self::to_any(Arc::new(config.settings()?), timeout)
    }

    pub(crate) fn to_any(settings: Arc<Settings>, timeout: Duration) -> Result<Self> {
        let mut this = Self::new(settings.clone(), settings.bootstrap[0].clone(), timeout)?;
        this.connect_to_any(&settings.bootstrap, this.deadline()).map_err(|(_, error)| error)?;
        if let Some(expected) = &settings.cluster_id {
            let metadata = this.metadata(&metadata::request(&[""; 0]))?;
            metadata::check_cluster(&this.address, &metadata.response, expected)?;
        }
        Ok(this)
    }

    /// Connects to `address` within `timeout`, which then applies to each call.
    pub fn open(config: &Config, address: &Address, timeout: Duration) -> Result<Self> {
        Self::to(Arc::new(config.clone().bootstrap_servers(address).settings()?), address, timeout)
    }

    pub(crate) fn to(settings: Arc<Settings>, address: &Address, timeout: Duration) -> Result<Self> {
        let mut this = Self::new(settings, address.clone(), timeout)?;
        this.connect().map_err(|(_, error)| error)?;
        Ok(this)
    }

    /// One that is not connected yet.
    pub(super) fn new(settings: Arc<Settings>, address: Address, timeout: Duration) -> Result<Self> {
        let network = Network::new(settings.clone())?;
        let connector = Connector { settings, clock: Clock::System, seeds: Seeds::new(fastrand::u64(..)) };
        let (race, timeout) = (Race::new(&connector, CONTROL_KEY), timeout.min(LONGEST_TIMEOUT));
        Ok(Self { connector, network, race, address, timeout })
    }

    pub(crate) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout.min(LONGEST_TIMEOUT);
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// The broker's address, before any rewriting.
    pub fn address(&self) -> &Address {
        &self.address
    }

    pub(super) fn connect(&mut self) -> Result<(), StepError> {
        self.connect_by(self.deadline())
    }

    fn connect_by(&mut self, deadline: Instant) -> Result<(), StepError> {
        let addresses = [self.address.clone()];
        self.connect_to_any(&addresses, deadline)
    }

    /// Tries each of `addresses` once, and keeps the first that opens. The error tells how each one failed.
    fn connect_to_any(&mut self, addresses: &[Address], deadline: Instant) -> Result<(), StepError> {
        let head_start = HEAD_START.min(self.timeout / addresses.len() as u32);
        let (mut untried, mut failures) = (addresses.iter(), Vec::new());
        while !self.race.connection.is_open() {
            let now = Instant::now();
            if (self.race.wants_another(now) || self.race.connection.is_closed())
                && let Some(address) = untried.next()
            {
                self.race.start(now, &self.connector, address, None, Some(head_start), &mut self.network);
            } else if untried.len() == 0 && (now >= deadline || self.race.attempts().next().is_none()) {
                let silent = Vec::from_iter(self.race.attempts().map(|it| (it.id, it.address.clone())));
                failures.extend(silent.iter().map(|(id, address)| self.time_out(*id, address)));
                return Err(combine(failures));
            }
            self.poll(self.race.next_at.map_or(deadline, |time| time.min(deadline)), &mut failures);
        }
        self.address = self.race.connection.address.clone();
        Ok(())
    }

    /// The newest version of `R` within `versions` that the broker speaks, which is what [`call`](Self::call) uses.
    pub(crate) fn version<R: Request>(&mut self, versions: RangeInclusive<i16>) -> Result<i16> {
        self.version_by::<R>(versions, self.deadline())
    }

    /// Leaves the connection ready for a request.
    fn version_by<R: Request>(&mut self, versions: RangeInclusive<i16>, deadline: Instant) -> Result<i16> {
        let now = Instant::now();
        if self.race.connection.is_idle(now) {
            self.race.connection.probe_if_idle(now, &mut self.network);
            // No answer to the probe is no failure: it closes the connection, and a new one is made below.
            drop(self.await_progress(self.race.connection.deadline().map_or(deadline, |time| time.min(deadline))));
        }
        if self.race.connection.is_closed() {
            self.connect_by(deadline).map_err(|(_, error)| error)?;
        }
        self.race.connection.ready(now).ok_or_else(|| self.race.connection.delay_cause())?.pick::<R>(versions)
    }

    /// Sends `request` in the newest of `versions` that the broker speaks, and waits for the response.
    /// Error codes within the response are left to the caller.
    pub(crate) fn call<R: Request>(&mut self, request: &R, versions: RangeInclusive<i16>) -> Result<R::Response> {
        let deadline = self.deadline();
        let version = self.version_by::<R>(versions, deadline)?;
        self.race.connection.request(Instant::now(), request, version, (), &mut self.network)?;
        let reply = self.await_reply(deadline).map_err(|error| self.explain(error))?;
        self.race.connection.decode(&reply).inspect_err(|_| self.close(self.race.connection.id))
    }

    /// A listener that wants a login just hangs up, and says so only when asked on a new connection.
    fn explain(&mut self, error: Error) -> Error {
        if !self.network.may_want_login(&self.address) {
            return error;
        }
        let failure = self.connect().err().map(|(_, error)| error);
        failure.filter(|error| error.kind().is_misconfiguration()).unwrap_or(error)
    }

    fn await_reply(&mut self, deadline: Instant) -> Result<Reply> {
        loop {
            if let Progress::Reply((), reply) = self.await_progress(deadline)? {
                return Ok(reply);
            }
        }
    }

    /// Waits on the open connection. After an error it is closed.
    fn await_progress(&mut self, deadline: Instant) -> Result<Progress<()>> {
        let mut failures = Vec::new();
        loop {
            // The last poll begins after the deadline, so a process that was stopped still sees what has come.
            let is_late = Instant::now() >= deadline;
            match (self.poll(deadline, &mut failures), failures.pop()) {
                // A reply counts even if the connection ended behind it.
                (Some(progress), _) => return Ok(progress),
                (None, Some((_, error))) => return Err(error),
                (None, None) if is_late => return Err(self.time_out(self.race.connection.id, &self.address.clone()).1),
                (None, None) => {}
            }
        }
    }

    /// Waits for the network once, at most `until` then. Returns the first progress, and notes each failure.
    fn poll(&mut self, until: Instant, failures: &mut Vec<StepError>) -> Option<Progress<()>> {
        let (mut events, mut first) = (Vec::new(), None);
        if let Err(cause) = self.network.poll(Some(until.saturating_duration_since(Instant::now())), &mut events) {
            let error = Error::new(ErrorKind::Connection, self.address.to_string()).caused_by(Some(cause));
            events.extend(self.ids().map(|id| Event::Closed(id, error.clone())));
        }
        for event in events {
            let (id, step) = (event.connection(), self.step(event.connection()));
            match event {
                _ if !self.ids().any(|ours| ours == id) => {}
                // The cluster layer would log this as a warning, while our caller gets it as an error.
                Event::Closed(_, error) => {
                    failures.push((step, error));
                    self.close(id);
                }
                event => match self.race.on_event(Instant::now(), event, &mut self.network) {
                    Some((Progress::Failed(disconnect), _)) => failures.push((step, disconnect.error)),
                    progress => first = first.or(progress.map(|(progress, _)| progress)),
                },
            }
        }
        first
    }

    /// Of the open connection, or of the attempts to make one.
    fn ids(&self) -> impl Iterator<Item = ConnectionId> {
        self.race.rivals.iter().chain([&self.race.connection]).filter(|it| !it.is_closed()).map(|it| it.id)
    }

    fn step(&self, id: ConnectionId) -> Step {
        self.network.step(id).unwrap_or(Step::Metadata)
    }

    /// Closes a connection that is overdue, and says how far it came.
    fn time_out(&mut self, id: ConnectionId, address: &Address) -> StepError {
        let step = self.step(id);
        self.close(id);
        let what = match step {
            Step::Dns => "the name did not resolve",
            Step::Tcp => "no connection came about",
            Step::Tls => "the TLS handshake did not finish",
            Step::Sasl => "the login did not finish",
            _ => "no answer came",
        };
        (step, Error::new(ErrorKind::Connection, format!("{address}: {what} within {:?}", self.timeout)))
    }

    fn close(&mut self, id: ConnectionId) {
        self.network.close(id);
        self.race.rivals.retain(|rival| rival.id != id);
        if self.race.connection.id == id {
            self.race.connection = self.race.connection.successor(&self.connector);
        }
    }
}

/// One error for the failures at several addresses. A wrong setting at any of them decides its kind.
fn combine(mut failures: Vec<StepError>) -> StepError {
    if failures.len() == 1 {
        return failures.remove(0);
    }
    let step = failures.iter().map(|(step, _)| *step).fold(Step::Dns, Step::max);
    let kind = failures.iter().map(|(_, error)| error.kind()).find(|kind| kind.is_misconfiguration());
    let all = Vec::from_iter(failures.iter().map(|(_, error)| error.to_string()));
    (step, Error::new(kind.unwrap_or(ErrorKind::Connection), all.join("; ")))
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("address", &self.address).finish_non_exhaustive()
    }
}
