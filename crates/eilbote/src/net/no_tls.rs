//! Stands in for TLS in a build without it. None of these types has a value.

use super::socket::Socket;
use crate::config::{needs_feature, tls::Tls};
use crate::error::Result;

#[derive(Clone)]
pub(crate) enum Loader {}
pub(crate) enum Connector {}
pub(super) enum Session {}

impl Loader {
    pub fn new(_: Tls) -> Result<Self> {
        Err(needs_feature("TLS", "tls"))
    }

    pub fn current(&self) -> Connector {
        match *self {}
    }
}

impl Connector {
    pub(super) fn session(&self, _: &str) -> Result<Session> {
        match *self {}
    }
}

impl Session {
    pub fn is_handshaking(&self) -> bool {
        match *self {}
    }

    pub fn over(&mut self, _: &mut Socket) -> Socket {
        match *self {}
    }
}
