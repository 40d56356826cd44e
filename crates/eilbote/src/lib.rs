//! A Kafka producer.

mod auth;
mod config;
mod error;
mod hooks;
mod transport;

pub use auth::Token;
pub use config::{Acks, Address, Config, ConfigEntry, Mechanism};
pub use eilbote_wire::codec::Codec;
pub use error::{BoxError, Error, ErrorKind, Fate, Result};
