//! The requests that open a connection or renew its login. No I/O.

use std::time::{Duration, Instant};

use bytes::Bytes;
use eilbote_wire::frame;
use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::{Decodable, HeaderVersion, Request, StrBytes};

use super::framed::not_kafka;
use super::sasl::{Credentials, Exchange};
use super::transport::{GREETING_VERSION, Versions, greeting};
use crate::error::{Error, ErrorKind, Result};

const CORRELATION_ID: i32 = -1;

/// How to begin. A hang-up says nothing about its cause, so the next session uses a greeting that can tell more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Greeting {
    Newest,
    /// Some services hang up on a version they do not know. This asks in version 0, then in the newest they list.
    OldestFirst,
    OldestOnly,
    /// Only finds out whether a port that hung up on TLS speaks plain Kafka.
    WithoutTls,
}

#[derive(Clone, Copy)]
enum Awaiting {
    Versions(i16),
    Mechanism,
    /// Whether the listener wants a login, though none is configured.
    LoginCheck,
    Credentials,
    /// With the request's version and the time it was made.
    Authentication(i16, Instant),
}

pub(super) enum Next {
    Send(Vec<u8>),
    /// Call [`Handshake::log_in`] when credentials have come.
    Wait,
    /// With the login's start and lifetime, if it has an end.
    Done(Versions, Option<(Instant, Duration)>),
}

pub(super) struct Handshake {
    pub greeting: Greeting,
    awaiting: Awaiting,
    client_id: StrBytes,
    login_check: bool,
    versions: Versions,
    exchange: Option<Exchange>,
}

impl Handshake {
    /// The handshake of a new connection, and its first request. With `login_check` it asks if a login is needed.
    pub fn open(greeting: Greeting, client_id: StrBytes, login_check: bool) -> Result<(Self, Next)> {
        let versions = Versions(ApiVersionsResponse::default());
        let mut this = Self { greeting, login_check, ..Self::renew(versions, client_id) };
        let next = this.ask_versions(if greeting == Greeting::Newest { GREETING_VERSION } else { 0 })?;
        Ok((this, next))
    }

    /// A handshake that begins with [`log_in`](Self::log_in).
    pub fn renew(versions: Versions, client_id: StrBytes) -> Self {
        Self {
            greeting: Greeting::Newest,
            awaiting: Awaiting::Credentials,
            client_id,
            login_check: false,
            versions,
            exchange: None,
        }
    }

    pub fn awaits_versions(&self) -> bool {
        matches!(self.awaiting, Awaiting::Versions(_))
    }

    pub fn awaits_credentials(&self) -> bool {
        matches!(self.awaiting, Awaiting::Credentials)
    }

    pub fn on_reply(&mut self, reply: Bytes, credentials: Option<&mut Credentials>) -> Result<Next> {
        if frame::correlation_id(&reply) != Ok(CORRELATION_ID) {
            return Err(not_kafka("the reply is to another request"));
        }
        match (self.awaiting, credentials) {
            (Awaiting::Versions(version), credentials) => self.on_versions(reply, version, credentials),
            (Awaiting::LoginCheck, _) => self.on_login_check(decode(reply, 1)?),
            (Awaiting::Mechanism, Some(credentials)) => self.on_mechanism(decode(reply, 1)?, credentials),
            (Awaiting::Authentication(version, asked), Some(credentials)) => {
                self.on_authentication(decode(reply, version)?, asked, credentials)
            }
            _ => Err(not_kafka("a reply to no request")),
        }
    }

    fn send<R: Request>(&mut self, request: R, version: i16, awaiting: Awaiting) -> Result<Next> {
        self.awaiting = awaiting;
        frame::encode_request(&request, version, CORRELATION_ID, &self.client_id).map(Next::Send).map_err(not_kafka)
    }

    fn ask_versions(&mut self, version: i16) -> Result<Next> {
        self.send(greeting(), version, Awaiting::Versions(version))
    }

    fn on_versions(&mut self, reply: Bytes, version: i16, credentials: Option<&mut Credentials>) -> Result<Next> {
        if self.greeting == Greeting::WithoutTls {
            let message = "this port does not speak TLS; set security.protocol to PLAINTEXT or SASL_PLAINTEXT, or use the TLS port";
            return Err(Error::new(ErrorKind::Tls, message));
        }
        // A refusal comes in the layout of version 0, and the error code is at the same place in every layout.
        let code = reply.get(4..).and_then(<[u8]>::first_chunk).map_or(0, |code| i16::from_be_bytes(*code));
        if code == ResponseError::UnsupportedVersion.code() && version > 0 {
            self.greeting = Greeting::OldestOnly;
            return self.ask_versions(0);
        }
        if code != 0 {
            return Err(Error::from_broker("asking for versions", code, None));
        }
        self.versions = Versions(decode(reply, version)?);
        if (self.greeting, version) == (Greeting::OldestFirst, 0)
            && self.versions.pick::<ApiVersionsRequest>(GREETING_VERSION..=GREETING_VERSION).is_ok()
        {
            return self.ask_versions(GREETING_VERSION);
        }
        match credentials {
            Some(credentials) => self.log_in(credentials),
            None if self.login_check && self.versions.pick::<SaslHandshakeRequest>(1..=1).is_ok() => {
                self.send(SaslHandshakeRequest::default().with_mechanism("NONE".into()), 1, Awaiting::LoginCheck)
            }
            None => Ok(Next::Done(self.versions.clone(), None)),
        }
    }

    fn on_login_check(&self, response: SaslHandshakeResponse) -> Result<Next> {
        if response.mechanisms.is_empty() {
            return Ok(Next::Done(self.versions.clone(), None));
        }
        Err(refused(format!(
            "this listener needs a login; set security.protocol to SASL_SSL or SASL_PLAINTEXT, and sasl.mechanism to {}",
            response.mechanisms.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(" or ")
        )))
    }

    pub fn log_in(&mut self, credentials: &mut Credentials) -> Result<Next> {
        let version = self.versions.pick::<SaslHandshakeRequest>(1..=1).map_err(|_| no_sasl())?;
        self.awaiting = Awaiting::Credentials;
        self.exchange = credentials.begin()?;
        if self.exchange.is_none() {
            return Ok(Next::Wait);
        }
        self.send(
            SaslHandshakeRequest::default().with_mechanism(credentials.mechanism().into()),
            version,
            Awaiting::Mechanism,
        )
    }

    fn on_mechanism(&mut self, response: SaslHandshakeResponse, credentials: &mut Credentials) -> Result<Next> {
        match ResponseError::try_from_code(response.error_code) {
            None => self.answer(&[], Instant::now(), None, credentials),
            Some(ResponseError::IllegalSaslState) => Err(no_sasl()),
            Some(_) => {
                let offered: Vec<_> = response.mechanisms.iter().map(|name| name.as_str()).collect();
                let advice = format!("set sasl.mechanism to {}", offered.join(" or "));
                let subject = format!("the mechanism {} is not enabled", credentials.mechanism());
                Err(Error::from_broker(subject, response.error_code, Some(&*advice).filter(|_| !offered.is_empty())))
            }
        }
    }

    fn on_authentication(
        &mut self,
        response: SaslAuthenticateResponse,
        asked: Instant,
        credentials: &mut Credentials,
    ) -> Result<Next> {
        if response.error_code != 0 {
            return Err(credentials.refused(response.error_code, response.error_message.as_deref()));
        }
        let lifetime = (response.session_lifetime_ms > 0)
            .then(|| Duration::from_millis(response.session_lifetime_ms.min(i32::MAX.into()) as u64));
        self.answer(&response.auth_bytes, asked, lifetime, credentials)
    }

    fn answer(
        &mut self,
        challenge: &[u8],
        since: Instant,
        lifetime: Option<Duration>,
        credentials: &mut Credentials,
    ) -> Result<Next> {
        let exchange = self.exchange.as_mut().ok_or_else(|| not_kafka("a reply to no request"))?;
        let Some(answer) = credentials.answer(exchange, challenge)? else {
            return Ok(Next::Done(self.versions.clone(), lifetime.map(|lifetime| (since, lifetime))));
        };
        let version = self.versions.pick::<SaslAuthenticateRequest>(0..=2)?;
        let request = SaslAuthenticateRequest::default().with_auth_bytes(answer.into());
        self.send(request, version, Awaiting::Authentication(version, Instant::now()))
    }
}

fn decode<R: Decodable + HeaderVersion>(reply: Bytes, version: i16) -> Result<R> {
    frame::decode_response(reply, version).map_err(not_kafka)
}

fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, message)
}

fn no_sasl() -> Error {
    refused("this listener takes no login; set security.protocol to SSL or PLAINTEXT, or use the SASL port")
}
