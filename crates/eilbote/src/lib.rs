//! A Kafka producer that is fast without tuning and never loses, repeats or reorders a record.
//!
//! Start with [`Producer`]. [`Config`] takes Java's keys, [`Record`] is what you send and [`Delivery`] its result.
//! [`admin`] lists, describes and creates topics.

// The layers, lowest first. Each uses only those before it, which tests/layers.rs checks against this order.

mod error;

mod util;

mod record;

pub mod envelope;

mod config;

mod stats;

mod memory;

mod delivery;

mod accumulator;

mod net;

mod cluster;

mod sender;

mod producer;

pub mod client;

pub mod admin;

#[cfg(feature = "spool")]
pub mod spool;

#[cfg(all(test, loom))]
mod models;

#[cfg(all(test, not(loom)))]
mod simulator;

pub use config::{Acks, Address, Config, ConfigEntry, Mechanism, Placement, Token};
pub use delivery::{BulkDelivery, Delivery, Failure, Failures, Mark, block_on_timeout};
pub use eilbote_wire::codec::Codec;
pub use error::{BoxError, Error, ErrorKind, Fate, Result};
pub use producer::{AsRecord, Entry, Produce, Producer, RecordSink, Topic};
pub use producer::{OwnedTransaction, Transaction, TransactionalProducer};
pub use record::serializer::{self, Serializer};
pub use record::{Ack, Group, HeaderIter, Headers, IntoBytes, IntoNullableBytes, Offset, Record};
pub use record::{Interceptor, Partitioner, Partitions, SpanContext, TraceContext, Verdict};
#[cfg(feature = "spool")]
pub use spool::Spool;
pub use stats::{BrokerStats, Health, HealthState, Latency, Rates, Stats, TopicStats};
