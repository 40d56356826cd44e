//! A Kafka producer.

mod config;
mod error;
mod transport;

pub use error::{BoxError, Error, ErrorKind, Fate, Result};
