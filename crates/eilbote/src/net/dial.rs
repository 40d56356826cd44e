//! One attempt to reach a broker. It dials the addresses of a name in turn, and holds the session that comes of it.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::framed::{Break, Framed};
use super::handshake::Greeting;
use super::session::Session;
use super::socket::Socket;
use super::transport::{ConnectionId, Frame};
use super::{Context, Step, tls};
use crate::config::Address;
use crate::error::{Error, ErrorKind, Result};

pub(super) struct Dial {
    id: ConnectionId,
    /// As advertised, which is the name that TLS checks.
    pub address: Address,
    /// After rewriting.
    pub target: Address,
    untried: VecDeque<SocketAddr>,
    tls_setup: Option<tls::Setup>,
    greeting: Greeting,
    state: State,
}

enum State {
    Resolving,
    /// With the time to give this address up, if there is another.
    Dialing(Socket, Option<Instant>),
    Connected(Box<Session>),
}

impl Dial {
    pub fn new(id: ConnectionId, address: Address, target: Address) -> Self {
        Self {
            id,
            address,
            target,
            untried: VecDeque::new(),
            tls_setup: None,
            greeting: Greeting::Newest,
            state: State::Resolving,
        }
    }

    /// What is under way.
    pub fn step(&self) -> Step {
        match &self.state {
            State::Resolving => Step::Dns,
            _ if self.greeting == Greeting::WithoutTls => Step::Tls,
            State::Dialing(..) => Step::Tcp,
            State::Connected(session) => session.step(),
        }
    }

    pub fn session(&self) -> Option<&Session> {
        if let State::Connected(session) = &self.state { Some(session) } else { None }
    }

    pub fn deadline(&self) -> Option<Instant> {
        if let State::Dialing(_, deadline) = self.state { deadline } else { None }
    }

    pub fn start(&mut self, peers: Vec<SocketAddr>, setup: Option<tls::Setup>, context: &mut Context) -> Result<()> {
        (self.untried, self.tls_setup) = (peers.into(), setup);
        self.dial_next(io::Error::other("the name has no address that broker.address.family allows"), context)
    }

    /// `cause` is why the address before this one failed.
    pub fn dial_next(&mut self, mut cause: io::Error, context: &mut Context) -> Result<()> {
        while let Some(peer) = self.untried.pop_front() {
            match Socket::dial(peer, &context.settings, &context.registry, self.id.into()) {
                Ok(socket) => {
                    // An address that stays silent must leave the others time.
                    let share = context.settings.connect_timeout.base
                        / (u32::try_from(self.untried.len() + 2).unwrap_or(u32::MAX));
                    let deadline =
                        (!self.untried.is_empty()).then(|| Instant::now() + share.max(Duration::from_millis(250)));
                    self.state = State::Dialing(socket, deadline);
                    return Ok(());
                }
                Err(error) => cause = error,
            }
        }
        Err(broken("cannot connect", cause))
    }

    pub fn on_ready(&mut self, event: &mio::event::Event, context: &mut Context) -> Result<()> {
        match &mut self.state {
            State::Resolving => return Ok(()),
            State::Connected(session) => session.framed.socket.note(event),
            State::Dialing(socket, _) => {
                socket.note(event);
                match socket.finish_dial(&context.settings) {
                    Ok(true) => self.begin_session(context)?,
                    Ok(false) => {}
                    Err(cause) => return self.dial_next(cause, context),
                }
            }
        }
        self.advance(context)
    }

    fn begin_session(&mut self, context: &mut Context) -> Result<()> {
        let setup = self.tls_setup.as_ref().filter(|_| self.greeting != Greeting::WithoutTls);
        let encryption = setup.map(|it| it.encryption(&self.address.host)).transpose()?;
        if let State::Dialing(socket, _) = std::mem::replace(&mut self.state, State::Resolving) {
            let (broker, peer) = (self.address.clone(), socket.peer);
            crate::util::monitor::log(move || tracing::debug!(%broker, %peer, "connected"));
            let login_check = context.may_want_login.remove(&self.address);
            let session = Session::new(self.id, Framed::new(socket, encryption), self.greeting, login_check, context)?;
            self.state = State::Connected(Box::new(session));
        }
        Ok(())
    }

    pub fn advance(&mut self, context: &mut Context) -> Result<()> {
        let State::Connected(session) = &mut self.state else { return Ok(()) };
        session.advance(context).or_else(|cause| self.on_break(cause, context))
    }

    pub fn send(&mut self, frame: Frame, context: &mut Context) -> Result<()> {
        let State::Connected(session) = &mut self.state else { return Ok(()) };
        session.send(frame, context).or_else(|cause| self.on_break(cause, context))
    }

    fn on_break(&mut self, cause: Break, context: &mut Context) -> Result<()> {
        let cause = match cause {
            Break::Fault(error) => return Err(error),
            Break::Hangup(cause) => cause,
            // The settings are right, then, and the hang-up that made us ask was an outage.
            Break::SpeaksTls if self.greeting == Greeting::WithoutTls => io::ErrorKind::ConnectionAborted.into(),
            Break::SpeaksTls => {
                let message = "this port speaks TLS; set security.protocol to SSL or SASL_SSL";
                return Err(Error::new(ErrorKind::Tls, message));
            }
        };
        let Some(session) = self.session() else { return Err(broken("the connection ended", cause)) };
        if let Some(greeting) = session.next_greeting() {
            self.untried.push_front(session.framed.socket.peer);
            self.greeting = greeting;
            return self.dial_next(cause, context);
        }
        if session.is_at_first_request() && context.credentials.is_none() {
            context.may_want_login.insert(self.address.clone());
        }
        let what = match self.step() {
            Step::Tls => "the TLS handshake was cut off",
            Step::Kafka if self.tls_setup.is_some() => {
                "no answer to the first request (is a client certificate needed?)"
            }
            Step::Kafka => "no answer to the first request (is this a TLS port?)",
            Step::Sasl => "the login was cut off",
            _ => return Err(broken("the connection ended", cause)),
        };
        if self.untried.is_empty() || session.written > 0 || self.step() == Step::Sasl {
            return Err(broken(what, cause));
        }
        self.greeting = Greeting::Newest;
        self.dial_next(cause, context)
    }

    /// Puts the address in front of `cause`.
    pub fn with_address(&self, cause: Error) -> Error {
        let Self { address, target, .. } = self;
        let subject = if address == target { address.to_string() } else { format!("{address} (dialled as {target})") };
        Error::new(cause.kind(), subject).caused_by(Some(cause))
    }
}

pub(super) fn broken(what: &str, cause: io::Error) -> Error {
    Error::new(ErrorKind::Connection, what).caused_by(Some(cause))
}
