//! Kafka's protocol on one TCP connection: the handshake, the caller's traffic, and renewals of the login in between.

use std::time::{Duration, Instant};

use bytes::Bytes;
use eilbote_wire::frame;

use super::framed::{Break, Framed};
use super::handshake::{Greeting, Handshake, Next};
use super::outbox::Origin;
use super::transport::{ConnectionId, Event, Frame, Versions};
use super::{Context, Step};
use crate::error::{Error, ErrorKind, Result};

/// Until a peer has shown that it speaks Kafka, a length this large is taken for another protocol.
const MAX_HANDSHAKE_REPLY: usize = 1 << 20;

pub(super) struct Session {
    id: ConnectionId,
    pub framed: Framed,
    phase: Phase,
    /// The caller's frames that have left in full.
    pub written: u64,
    /// Replies that the caller is owed for frames in the outbox or beyond.
    owed: usize,
    heard_reply: bool,
}

enum Phase {
    Opening(Handshake),
    Open(Option<Login>),
    /// The caller's frames are held, and the login starts once earlier ones are answered.
    Renewing(Handshake, Vec<Frame>),
}

/// A login that will expire. A broker only hangs up at the next request after that, so no timer is needed.
struct Login {
    versions: Versions,
    renew_at: Instant,
    /// Until then traffic goes on while a new token is fetched.
    hold_at: Instant,
}

impl Login {
    fn new(versions: Versions, since: Instant, lifetime: Duration) -> Self {
        // At random, so that a client's connections do not all pause at once.
        let renew_at = since + lifetime.mul_f64(0.7 + 0.1 * fastrand::f64());
        Self { versions, renew_at, hold_at: since + lifetime.mul_f64(0.85) }
    }

    fn is_due(&self, context: &mut Context) -> bool {
        let now = Instant::now();
        now >= self.renew_at && (context.credentials.as_mut().is_some_and(|it| it.prepare()) || now >= self.hold_at)
    }
}

impl Session {
    pub fn new(
        id: ConnectionId,
        framed: Framed,
        greeting: Greeting,
        login_check: bool,
        context: &mut Context,
    ) -> Result<Self> {
        // This greeting goes in plaintext although TLS is configured, so it must not show the client id.
        let client_id = if greeting == Greeting::WithoutTls { "".into() } else { context.client_id.clone() };
        let (handshake, first) = Handshake::open(greeting, client_id, login_check)?;
        let mut this = Self { id, framed, phase: Phase::Opening(handshake), written: 0, owed: 0, heard_reply: false };
        this.follow(first, context);
        Ok(this)
    }

    pub fn step(&self) -> Step {
        match &self.phase {
            _ if self.framed.encryption.as_ref().is_some_and(|it| it.is_handshaking()) => Step::Tls,
            Phase::Opening(handshake) if handshake.awaits_versions() => Step::Kafka,
            Phase::Opening(_) | Phase::Renewing(..) => Step::Sasl,
            Phase::Open(_) => Step::Metadata,
        }
    }

    /// The greeting to try on a new connection, now that the peer has hung up on this one.
    pub fn next_greeting(&self) -> Option<Greeting> {
        let Phase::Opening(handshake) = &self.phase else { return None };
        match (self.step(), handshake.greeting) {
            (Step::Tls, _) if !self.framed.socket.heard => Some(Greeting::WithoutTls),
            (Step::Kafka, Greeting::Newest) => Some(Greeting::OldestFirst),
            (Step::Kafka, Greeting::OldestFirst) if self.heard_reply => Some(Greeting::OldestOnly),
            _ => None,
        }
    }

    /// Whether the first request is still unanswered, which is when a listener that wants a login hangs up.
    pub fn is_at_first_request(&self) -> bool {
        matches!(self.phase, Phase::Open(_)) && self.owed > 0 && self.written <= self.owed as u64
    }

    pub fn send(&mut self, frame: Frame, context: &mut Context) -> Result<(), Break> {
        if let Phase::Open(Some(login)) = &self.phase
            && login.is_due(context)
        {
            self.phase =
                Phase::Renewing(Handshake::renew(login.versions.clone(), context.client_id.clone()), Vec::new());
        }
        match &mut self.phase {
            Phase::Renewing(_, held) => held.push(frame),
            _ => self.queue(frame),
        }
        self.advance(context)
    }

    fn queue(&mut self, frame: Frame) {
        self.owed += usize::from(!frame.unanswered);
        self.framed.outbox.push(frame, Origin::Caller);
    }

    /// Does all that can be done without waiting.
    pub fn advance(&mut self, context: &mut Context) -> Result<(), Break> {
        self.write_and_read(context).map_err(|cause| match (cause, &self.phase) {
            // A new connection may well succeed, as when fresh credentials name another principal.
            (Break::Fault(cause), Phase::Renewing(..)) => {
                Error::new(ErrorKind::Connection, "the login could not be renewed").caused_by(Some(cause)).into()
            }
            (cause, _) => cause,
        })
    }

    fn write_and_read(&mut self, context: &mut Context) -> Result<(), Break> {
        loop {
            // After a failed write, what the peer said last may explain why.
            let written = self.write(context);
            let limit = match self.phase {
                Phase::Opening(_) => MAX_HANDSHAKE_REPLY,
                _ => context.settings.max_response_size,
            };
            match self.framed.read(limit, &mut context.scratch) {
                Ok(Some(reply)) => self.on_reply(reply, context)?,
                Err(Break::Hangup(_)) if written.is_err() => return written,
                Err(cause) => return Err(cause),
                // Reading can give TLS something to write.
                Ok(None) if self.framed.encryption.is_some() => return written.and_then(|()| self.write(context)),
                Ok(None) => return written,
            }
        }
    }

    fn write(&mut self, context: &mut Context) -> Result<(), Break> {
        self.log_in_if_ready(context)?;
        self.framed.write(|| {
            self.written += 1;
            context.events.push(Event::Written(self.id));
        })
    }

    fn log_in_if_ready(&mut self, context: &mut Context) -> Result<()> {
        if let Phase::Opening(handshake) | Phase::Renewing(handshake, _) = &mut self.phase
            && let Some(credentials) = &mut context.credentials
            && handshake.awaits_credentials()
            && self.owed == 0
        {
            let next = handshake.log_in(credentials)?;
            self.follow(next, context);
        }
        Ok(())
    }

    pub fn awaits_credentials(&self) -> bool {
        matches!(&self.phase, Phase::Opening(it) | Phase::Renewing(it, _) if it.awaits_credentials())
    }

    fn on_reply(&mut self, reply: Bytes, context: &mut Context) -> Result<()> {
        self.heard_reply = true;
        let next = match &mut self.phase {
            Phase::Opening(handshake) => handshake.on_reply(reply, context.credentials.as_mut())?,
            Phase::Renewing(handshake, _) if frame::correlation_id(&reply).is_ok_and(i32::is_negative) => {
                handshake.on_reply(reply, context.credentials.as_mut())?
            }
            _ => {
                self.owed = self.owed.saturating_sub(1);
                context.events.push(Event::Reply(self.id, reply));
                return Ok(());
            }
        };
        self.follow(next, context);
        Ok(())
    }

    fn follow(&mut self, next: Next, context: &mut Context) {
        match next {
            Next::Send(bytes) => self.framed.outbox.push(bytes.into(), Origin::Handshake),
            Next::Wait => {}
            Next::Done(versions, login) => {
                let login = login.map(|(since, lifetime)| Login::new(versions.clone(), since, lifetime));
                match std::mem::replace(&mut self.phase, Phase::Open(login)) {
                    // All of them go, however short the new login is, so there is progress between renewals.
                    Phase::Renewing(_, held) => held.into_iter().for_each(|frame| self.queue(frame)),
                    _ => context.events.push(Event::Open(self.id, versions)),
                }
            }
        }
    }
}
