//! A Kafka producer that is fast without tuning and never loses, repeats or reorders a record.
//!
//! Start with [`Producer`]. [`Config`] takes Java's keys, [`Record`] is what you send and [`Delivery`] its result.
//! [`admin`] lists, describes and creates topics.

mod accumulator;
pub mod admin;
mod auth;
mod blocking;
pub mod client;
mod clock;
mod config;
mod driver;
mod error;
mod fork;
mod headers;
mod hooks;
mod interceptor;
mod latch;
#[cfg(all(test, loom))]
mod models;
mod monitor;
mod net;
mod outcome;
mod pace;
mod panics;
mod partitioner;
mod producer;
mod record;
mod sender;
pub mod serializer;
#[cfg(all(test, not(loom)))]
mod simulator;
#[cfg(feature = "spool")]
pub mod spool;
mod stats;
mod sync;
mod threads;
mod timer;
mod trace_context;
mod transport;

pub use auth::Token;
pub use config::{Acks, Address, Config, ConfigEntry, Mechanism};
pub use eilbote_wire::codec::Codec;
pub use error::{BoxError, Error, ErrorKind, Fate, Result};
pub use headers::Headers;
pub use interceptor::{Interceptor, Verdict};
pub use outcome::{Ack, Delivery, Failure, Failures, Mark};
pub use partitioner::{Partitioner, Partitions, Placement};
pub use producer::{Entry, Group, Offset, Producer, Topic, Transaction, TransactionalProducer};
pub use record::{IntoBytes, Record};
pub use serializer::Serializer;
#[cfg(feature = "spool")]
pub use spool::Spool;
pub use stats::{BrokerStats, Latency, Rates, Stats};
pub use trace_context::{SpanContext, TraceContext};
