//! SASL mechanisms, without sockets.

mod token;

pub use token::Token;
pub(crate) use token::TokenProvider;

use crate::config::sasl::Sasl;
use crate::error::{Error, Result};

pub(crate) enum Credentials {}
pub(crate) enum Exchange {}

impl Credentials {
    pub fn new(_: Sasl) -> Result<Self> {
        Err(crate::config::invalid("SASL is not supported yet"))
    }
    pub fn mechanism(&self) -> &'static str {
        match *self {}
    }
    pub fn prepare(&mut self) -> bool {
        match *self {}
    }
    pub fn begin(&mut self) -> Result<Option<Exchange>> {
        match *self {}
    }
    pub fn answer(&mut self, _: &mut Exchange, _: &[u8]) -> Result<Option<Vec<u8>>> {
        match *self {}
    }
    pub fn refused(&mut self, _: i16, _: Option<&str>) -> Error {
        match *self {}
    }
    pub fn take_fetch(&mut self) -> Option<fn() -> Result<Token>> {
        match *self {}
    }
    pub fn on_token(&mut self, _: Result<Token>) -> Result<()> {
        match *self {}
    }
}
