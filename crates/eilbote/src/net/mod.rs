//! The real [`Transport`]: sockets, TLS and logins on one thread that never blocks but in [`Network::poll`].
//!
//! Each part of a connection holds the next:
//!
//! ```text
//! Network              polls all connections
//!   Dial            one per `connect`, until it is closed: resolves the name and dials its addresses in turn
//!     Session          one per TCP connection: the `Handshake` (versions, login), then the caller's requests
//!       Framed         turns frames into bytes and back; its `Outbox` holds those still to be written
//!         Encryption   the TLS state, if there is any
//!         Socket       the TCP stream
//! ```
//!
//! An attempt may go through several sessions before one opens. Deadlines, the correlation ids of the caller's
//! requests and connecting again belong to `cluster::BrokerConnection`, which knows an attempt only by its
//! [`ConnectionId`].

// A cast that loses nothing here may do so on a 32-bit target.
#![deny(clippy::cast_possible_truncation)]

mod blocking_tasks;
mod dial;
mod framed;
mod handshake;
mod outbox;
mod poll;
pub(crate) mod sasl;
mod session;
mod socket;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
pub(crate) mod tls;
pub(crate) mod transport;

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};
use std::{fmt, io};

use eilbote_wire::protocol::protocol::StrBytes;

use blocking_tasks::{BlockingTasks, TaskResult};
use dial::{Dial, broken};

use crate::config::{Address, Settings};
use crate::error::{Error, Result};
use sasl::Credentials;
use transport::{ConnectionId, Event, Frame, Transport};

const WAKER: mio::Token = mio::Token(0);

/// One of the things that must work before records can be sent, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Step {
    /// The name resolves.
    Dns,
    /// The port takes a connection.
    Tcp,
    /// Each side accepts the other's certificate.
    Tls,
    /// The peer speaks Kafka's protocol.
    Kafka,
    /// The login succeeds.
    Sasl,
    /// The broker describes its cluster.
    Metadata,
    /// A topic exists, has leaders, and may be written to.
    Topic,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["DNS", "TCP", "TLS", "Kafka", "SASL", "metadata", "topic"][*self as usize])
    }
}

pub(crate) struct Network {
    poll: mio::Poll,
    ready: mio::Events,
    attempts: BTreeMap<ConnectionId, Dial>,
    /// Attempts that failed and whose caller may not know yet: how far each came, and how many frames had left.
    failed: BTreeMap<ConnectionId, (Step, u64)>,
    /// The earliest time at which an attempt may give up a silent address.
    next_deadline: Option<Instant>,
    /// Whether the last poll reported pending events without asking the system for new ones.
    skipped_sockets: bool,
    tasks: BlockingTasks,
    done: Receiver<TaskResult>,
    tls_loader: Option<tls::Loader>,
    context: Context,
}

/// What the attempts share.
struct Context {
    settings: Arc<Settings>,
    client_id: StrBytes,
    registry: mio::Registry,
    credentials: Option<Credentials>,
    /// Addresses that hung up on the first request. The next connection asks whether they want a login.
    may_want_login: HashSet<Address>,
    scratch: Box<[u8]>,
    events: Vec<Event>,
}

struct Interrupt(mio::Waker);

impl Wake for Interrupt {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Err(error) = self.0.wake() {
            crate::util::monitor::log(move || tracing::error!(%error, "cannot wake the network thread"));
        }
    }
}

impl From<ConnectionId> for mio::Token {
    fn from(id: ConnectionId) -> Self {
        Self(id.number as usize)
    }
}

impl Network {
    /// Reads the TLS files, so that a mistake in them shows here. It does not touch the network.
    pub fn new(settings: Arc<Settings>) -> Result<Self> {
        let poller = || {
            let poll = mio::Poll::new()?;
            Ok((mio::Waker::new(poll.registry(), WAKER)?, poll.registry().try_clone()?, poll))
        };
        let (waker, registry, poll) = poller().map_err(|cause| broken("cannot set up polling", cause))?;
        let (sender, done) = mpsc::channel();
        Ok(Self {
            poll,
            ready: mio::Events::with_capacity(256),
            attempts: BTreeMap::new(),
            failed: BTreeMap::new(),
            next_deadline: None,
            skipped_sockets: false,
            tasks: BlockingTasks { done: sender, waker: Arc::new(Interrupt(waker)).into() },
            done,
            tls_loader: settings.tls.clone().map(tls::Loader::new).transpose()?,
            context: Context {
                client_id: settings.client_id.clone().into(),
                registry,
                credentials: settings.sasl.clone().map(Credentials::new),
                may_want_login: HashSet::new(),
                scratch: vec![0; 32 << 10].into(),
                events: Vec::new(),
                settings,
            },
        })
    }

    /// Interrupts [`poll`](Self::poll) from any thread.
    pub fn waker(&self) -> Waker {
        self.tasks.waker.clone()
    }

    /// Appends what has happened to `events`. With nothing to report it waits up to `timeout`, and may return early.
    pub fn poll(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        // The caller has seen every earlier `Closed` by now, and has had its turn to ask about them.
        if self.context.events.is_empty() {
            self.failed.clear();
        }
        self.fetch_token_if_wanted();
        // What `send` has caused is reported without a system call, but not twice running: sockets must get a turn.
        let has_news = !self.context.events.is_empty();
        self.skipped_sockets = has_news && !self.skipped_sockets;
        if !self.skipped_sockets {
            let timeout = if has_news { Some(Duration::ZERO) } else { timeout };
            let until_deadline = self.next_deadline.map(|at| at.saturating_duration_since(Instant::now()));
            match poll::wait(&mut self.poll, &mut self.ready, timeout.into_iter().chain(until_deadline).min()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => self.ready.clear(),
                other => other?,
            }
            self.on_ready();
            self.give_up_silent_addresses();
        }
        events.append(&mut self.context.events);
        Ok(())
    }

    /// What a connection is doing, or was doing when the last poll reported it closed.
    pub fn step(&self, id: ConnectionId) -> Option<Step> {
        self.attempts.get(&id).map(Dial::step).or_else(|| Some(self.failed.get(&id)?.0))
    }

    /// Whether a new connection to `address` may tell why the last one was closed.
    pub fn may_want_login(&self, address: &Address) -> bool {
        self.context.may_want_login.contains(address)
    }

    fn on_ready(&mut self) {
        let ready = std::mem::replace(&mut self.ready, mio::Events::with_capacity(0));
        for event in &ready {
            match event.token() {
                WAKER => self.finish_tasks(),
                token => {
                    if let Some(id) = self.connection_of(token) {
                        self.drive(id, |attempt, context| attempt.on_ready(event, context));
                    }
                }
            }
        }
        self.ready = ready;
    }

    fn connection_of(&self, token: mio::Token) -> Option<ConnectionId> {
        let number = u32::try_from(token.0).ok()?;
        let (id, _) = self.attempts.range(ConnectionId { number, owner: 0 }..).next()?;
        Some(*id).filter(|id| id.number == number)
    }

    /// Lets an attempt act, and ends it if that fails.
    fn drive(&mut self, id: ConnectionId, act: impl FnOnce(&mut Dial, &mut Context) -> Result<()>) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        match act(attempt, &mut self.context) {
            Ok(()) => self.next_deadline = self.next_deadline.into_iter().chain(attempt.deadline()).min(),
            Err(cause) => {
                self.failed.insert(id, (attempt.step(), written(attempt)));
                self.context.events.push(Event::Closed(id, attempt.with_address(cause)));
                self.attempts.remove(&id);
            }
        }
    }

    fn ids_where(&self, test: impl Fn(&Dial) -> bool) -> Vec<ConnectionId> {
        self.attempts.iter().filter(|(_, attempt)| test(attempt)).map(|(id, _)| *id).collect()
    }

    fn give_up_silent_addresses(&mut self) {
        let Some(now) = self.next_deadline.map(|_| Instant::now()) else { return };
        for id in self.ids_where(|attempt| attempt.deadline().is_some_and(|at| at <= now)) {
            self.drive(id, |attempt, context| attempt.dial_next(io::ErrorKind::TimedOut.into(), context));
        }
        self.next_deadline = self.attempts.values().filter_map(Dial::deadline).min();
    }

    fn fetch_token_if_wanted(&mut self) {
        let Some(fetch) = self.context.credentials.as_mut().and_then(Credentials::take_fetch) else { return };
        if let Err(error) = self.tasks.run(move || TaskResult::Token(fetch())) {
            self.on_token(Err(error));
        }
    }

    fn finish_tasks(&mut self) {
        while let Ok(done) = self.done.try_recv() {
            match done {
                TaskResult::Prepared(id, peers, setup) => {
                    self.drive(id, |attempt, context| attempt.start(peers?, setup, context))
                }
                TaskResult::Token(token) => self.on_token(token),
            }
        }
    }

    fn on_token(&mut self, token: Result<crate::Token>) {
        let Some(credentials) = &mut self.context.credentials else { return };
        let failure: Option<Error> = credentials.on_token(token).err();
        for id in self.ids_where(|attempt| attempt.session().is_some_and(|it| it.awaits_credentials())) {
            self.drive(id, |attempt, context| failure.clone().map_or_else(|| attempt.advance(context), Err));
        }
    }
}

fn written(attempt: &Dial) -> u64 {
    attempt.session().map_or(0, |session| session.written)
}

impl Transport for Network {
    fn connect(&mut self, id: ConnectionId, address: &Address) {
        let Settings { rewrites, ip_version, .. } = &*self.context.settings;
        let (target, ip_version) = (rewrites.apply(address), *ip_version);
        self.attempts.insert(id, Dial::new(id, address.clone(), target.clone()));
        if self.tls_loader.is_none() && target.host.parse::<IpAddr>().is_ok() {
            return self.drive(id, |attempt, context| {
                attempt.start(blocking_tasks::resolve(&target, ip_version)?, None, context)
            });
        }
        let loader = self.tls_loader.clone();
        let prepare = move || {
            TaskResult::Prepared(id, blocking_tasks::resolve(&target, ip_version), loader.map(|it| it.current()))
        };
        let started = self.tasks.run(prepare);
        self.drive(id, |_, _| started);
    }

    fn send(&mut self, id: ConnectionId, frame: Frame) {
        self.drive(id, |attempt, context| attempt.send(frame, context));
    }

    fn close(&mut self, id: ConnectionId) -> u64 {
        let open = self.attempts.remove(&id).as_ref().map(written);
        open.or_else(|| Some(self.failed.remove(&id)?.1)).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_of_32_bits_names_its_connection() {
        let settings = crate::Config::new().bootstrap_servers("127.0.0.1:9092").settings().unwrap();
        let mut network = Network::new(Arc::new(settings)).unwrap();
        let address = network.context.settings.bootstrap[0].clone();
        let ids = [(1, 7), (2, 7), (3, 0), (u32::MAX, u32::MAX)].map(|(number, owner)| ConnectionId { number, owner });
        network.attempts.extend(ids.map(|id| (id, Dial::new(id, address.clone(), address.clone()))));
        for id in ids {
            let narrow = u32::try_from(mio::Token::from(id).0).expect("a 32-bit target would cut the token");
            assert_eq!(network.connection_of(mio::Token(narrow as usize)), Some(id));
        }
        assert_eq!(network.connection_of(mio::Token(4)), None);
    }
}
