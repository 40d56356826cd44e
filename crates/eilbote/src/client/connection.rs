//! One request at a time, blocking.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use eilbote_wire::frame;
use eilbote_wire::protocol::messages::{MetadataRequest, MetadataResponse};
use eilbote_wire::protocol::protocol::Request;

use crate::config::{Address, Config, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::net::transport::{ConnectionId, Event, HEAD_START, Transport, Versions};
use crate::net::{Network, Step, not_kafka};

const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// A blocking connection to one broker, with a [`Config`]'s TLS, login and address rewriting.
///
/// It is for tools and tests: it retries nothing and follows no leader. After a failure the next call connects again.
///
/// ```no_run
/// use eilbote::client::{Connection, protocol::messages::MetadataRequest};
///
/// let mut config = eilbote::Config::new();
/// config.bootstrap_servers("localhost:9092");
/// let mut connection = Connection::bootstrap(&config, std::time::Duration::from_secs(10))?;
/// let metadata = connection.call(&MetadataRequest::default().with_topics(None), 1..=12)?;
/// println!("{} topics", metadata.topics.len());
/// # Ok::<(), eilbote::Error>(())
/// ```
pub struct Connection {
    settings: Arc<Settings>,
    network: Network,
    address: Address,
    timeout: Duration,
    id: ConnectionId,
    /// Known while the connection is open.
    versions: Option<Versions>,
    correlation_id: i32,
}

/// A failure and the step it happened in.
pub(super) type Stumble = (Step, Error);

impl Connection {
    /// Connects to the first of `bootstrap.servers` that answers within `timeout`, which then applies to each call.
    /// If `cluster.id` is set, a broker of another cluster is refused.
    pub fn bootstrap(config: &Config, timeout: Duration) -> Result<Self> {
        Self::to_any(Arc::new(config.settings()?), timeout)
    }

    pub(crate) fn to_any(settings: Arc<Settings>, timeout: Duration) -> Result<Self> {
        let mut this = Self::new(settings.clone(), settings.bootstrap[0].clone(), timeout)?;
        let failures = match this.race(&settings.bootstrap) {
            Ok(()) => return this.check_cluster_id().map(|()| this),
            Err(failures) => failures,
        };
        let kind = failures.iter().map(Error::kind).find(|kind| kind.is_misconfiguration());
        let all: Vec<_> = failures.iter().map(Error::to_string).collect();
        Err(match &failures[..] {
            [only] => only.clone(),
            _ => Error::new(kind.unwrap_or(ErrorKind::Connection), all.join("; ")),
        })
    }

    /// Starts on the next address whenever one fails or has had its head start, and keeps the first that opens.
    fn race(&mut self, addresses: &[Address]) -> Result<(), Vec<Error>> {
        let (deadline, head_start) =
            (Instant::now() + self.timeout, HEAD_START.min(self.timeout / addresses.len() as u32));
        let (mut untried, mut next_at) = (addresses.iter().peekable(), Instant::now());
        let (mut racing, mut failures, mut events) = (BTreeMap::new(), Vec::new(), Vec::new());
        while self.versions.is_none() && (untried.peek().is_some() || !racing.is_empty() && Instant::now() < deadline) {
            if let Some(address) = untried.next_if(|_| Instant::now() >= next_at) {
                let id = ConnectionId::next(0);
                self.network.connect(id, address);
                racing.insert(id, address);
                next_at = Instant::now() + head_start;
            }
            let until = if untried.peek().is_some() { next_at } else { deadline };
            let polled = self.network.poll(Some(until.saturating_duration_since(Instant::now())), &mut events);
            polled.map_err(|cause| vec![self.failure(cause)])?;
            // Backwards, so that a connection which opened and ended does not count as open.
            for event in events.drain(..).rev() {
                match event {
                    Event::Closed(id, error) if racing.remove(&id).is_some() => {
                        failures.push(error);
                        next_at = Instant::now();
                    }
                    Event::Open(id, versions) if self.versions.is_none() && racing.contains_key(&id) => {
                        (self.id, self.address, self.versions) = (id, racing[&id].clone(), Some(versions));
                    }
                    _ => {}
                }
            }
        }
        for (id, address) in racing.into_iter().filter(|(id, _)| *id != self.id) {
            let silence = silence(self.network.step(id).unwrap_or(Step::Metadata));
            failures.push(Error::new(ErrorKind::Connection, format!("{address}: {silence} within {:?}", self.timeout)));
            self.network.close(id);
        }
        if self.versions.is_some() { Ok(()) } else { Err(failures) }
    }

    fn check_cluster_id(&mut self) -> Result<()> {
        let Some(expected) = self.settings.cluster_id.clone() else { return Ok(()) };
        let metadata = self.call(&MetadataRequest::default().with_topics(Some(Vec::new())), 2..=12)?;
        require_cluster(&self.address, &metadata, &expected)
    }

    /// Connects to `address` within `timeout`, which then applies to each call.
    pub fn open(config: &Config, address: &Address, timeout: Duration) -> Result<Self> {
        Self::to(Arc::new(config.clone().bootstrap_servers(address).settings()?), address, timeout)
    }

    pub(crate) fn to(settings: Arc<Settings>, address: &Address, timeout: Duration) -> Result<Self> {
        let mut this = Self::new(settings, address.clone(), timeout)?;
        this.connect(this.timeout).map_err(|(_, error)| error)?;
        Ok(this)
    }

    pub(super) fn new(settings: Arc<Settings>, address: Address, timeout: Duration) -> Result<Self> {
        let (network, timeout) = (Network::new(settings.clone())?, timeout.min(LONGEST_TIMEOUT));
        Ok(Self { settings, network, address, timeout, id: ConnectionId::next(0), versions: None, correlation_id: 0 })
    }

    pub(crate) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout.min(LONGEST_TIMEOUT);
    }

    /// The broker's address, before any rewriting.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The newest version of `R` within `versions` that the broker speaks, which is what [`call`](Self::call) uses.
    pub fn version<R: Request>(&mut self, versions: RangeInclusive<i16>) -> Result<i16> {
        self.connect(self.timeout).map_err(|(_, error)| error)?.pick::<R>(versions)
    }

    /// Sends `request` in the newest of `versions` that the broker speaks, and waits for the response.
    /// Error codes within the response are left to the caller.
    pub fn call<R: Request>(&mut self, request: &R, versions: RangeInclusive<i16>) -> Result<R::Response> {
        let version = self.version::<R>(versions)?;
        self.correlation_id = self.correlation_id.wrapping_add(1) & i32::MAX;
        let bytes =
            frame::encode_request(request, version, self.correlation_id, &self.settings.client_id.clone().into());
        let bytes =
            bytes.map_err(|cause| Error::new(ErrorKind::Unsupported, format!("cannot encode the request: {cause}")))?;
        self.network.send(self.id, bytes.into());
        let reply =
            self.wait(self.timeout, |event| if let Event::Reply(_, reply) = event { Some(reply) } else { None });
        let reply = reply.map_err(|(_, error)| self.explain(error))?;
        self.decode::<R>(reply, version).inspect_err(|_| self.close())
    }

    fn decode<R: Request>(&self, reply: Bytes, version: i16) -> Result<R::Response> {
        let response = match frame::correlation_id(&reply) {
            Ok(id) if id != self.correlation_id => Err(not_kafka("the reply is to another request")),
            _ => frame::decode_response(reply, version).map_err(not_kafka),
        };
        response.map_err(|cause| Error::new(cause.kind(), self.address.to_string()).caused_by(Some(cause)))
    }

    /// A listener that wants a login just hangs up, and says so only when asked on a new connection.
    fn explain(&mut self, error: Error) -> Error {
        if !self.network.may_want_login(&self.address) {
            return error;
        }
        let failure = self.connect(self.timeout).err().map(|(_, error)| error);
        failure.filter(|error| error.kind().is_misconfiguration()).unwrap_or(error)
    }

    pub(super) fn connect(&mut self, timeout: Duration) -> Result<&Versions, Stumble> {
        let versions = match self.versions.take() {
            Some(versions) => versions,
            None => {
                self.id = ConnectionId::next(0);
                self.network.connect(self.id, &self.address);
                self.wait(timeout, |event| if let Event::Open(_, versions) = event { Some(versions) } else { None })?
            }
        };
        Ok(self.versions.insert(versions))
    }

    fn wait<T>(&mut self, timeout: Duration, pick: impl Fn(Event) -> Option<T>) -> Result<T, Stumble> {
        let deadline = Instant::now() + timeout;
        let (mut events, was_open) = (Vec::new(), self.versions.is_some());
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let polled = self.network.poll(Some(left), &mut events);
            let step = self.network.step(self.id).unwrap_or(Step::Metadata);
            let (mut found, mut failure) = (None, polled.err().map(|cause| self.failure(cause)));
            for event in events.drain(..).filter(|event| event.connection() == self.id) {
                match event {
                    Event::Closed(_, error) => failure = Some(error),
                    event => found = found.or_else(|| pick(event)),
                }
            }
            if found.is_none() && left.is_zero() {
                failure.get_or_insert_with(|| self.failure(format_args!("{} within {timeout:?}", silence(step))));
            }
            if failure.is_some() {
                self.close();
            }
            match (found, failure) {
                // A reply counts even if the connection ended behind it, but `Open` does not.
                (Some(found), failure) if failure.is_none() || was_open => return Ok(found),
                (_, Some(error)) => return Err((step, error)),
                _ => {}
            }
        }
    }

    fn close(&mut self) {
        self.network.close(self.id);
        self.versions = None;
    }

    fn failure(&self, what: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Connection, format!("{}: {what}", self.address))
    }
}

pub(super) fn require_cluster(address: &Address, metadata: &MetadataResponse, expected: &str) -> Result<()> {
    let Some(id) = metadata.cluster_id.as_deref().filter(|id| *id != expected) else { return Ok(()) };
    let message = format!("{address} belongs to cluster {id}, not {expected}; check bootstrap.servers and cluster.id");
    Err(Error::new(ErrorKind::Config, message))
}

fn silence(step: Step) -> &'static str {
    match step {
        Step::Dns => "the name did not resolve",
        Step::Tcp => "no connection came about",
        Step::Tls => "the TLS handshake did not finish",
        Step::Sasl => "the login did not finish",
        _ => "no answer came",
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("address", &self.address).finish_non_exhaustive()
    }
}
