//! Stands in for TLS in a build without it. None of these types has a value.

use super::socket::Socket;
use crate::config::needs_feature;
use crate::config::tls::Tls;
use crate::error::Result;

#[derive(Clone)]
pub(crate) enum Loader {}
pub(crate) enum Setup {}
pub(super) enum Encryption {}

impl Loader {
    pub fn new(_: Tls) -> Result<Self> {
        Err(needs_feature("TLS", "tls"))
    }

    pub fn current(&self) -> Setup {
        match *self {}
    }
}

impl Setup {
    pub(super) fn encryption(&self, _: &str) -> Result<Encryption> {
        match *self {}
    }
}

impl Encryption {
    pub fn is_handshaking(&self) -> bool {
        match *self {}
    }

    pub fn over(&mut self, _: &mut Socket) -> Socket {
        match *self {}
    }
}
