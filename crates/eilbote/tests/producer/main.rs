//! The producer through its public API, against the test cluster.
//!
//! No test depends on how fast the machine is. Each waits for a condition, and a short timeout is set only where the
//! test is about it running out.

mod advice;
mod batching;
mod bulk;
mod callbacks;
mod cancellation;
mod cold_topics;
mod conversions;
mod deadlines;
mod error_codes;
mod errors;
mod failed_records;
mod flush;
#[cfg(target_os = "linux")]
mod fork;
mod health;
mod interceptors;
mod lifetime;
mod logging;
mod memory;
mod metadata;
#[cfg(feature = "metrics")]
mod metrics_facade;
mod network;
mod order;
mod other_clients;
mod owned_transactions;
mod panics;
mod partitioning;
mod progress;
mod purge;
mod racks;
mod record_limit;
mod records;
mod retries;
mod security;
mod sends;
mod serializers;
mod shutdown;
mod sinks;
mod stats;
mod strict_mode;
mod support;
mod timeouts;
mod trace_context;
mod transaction_faults;
mod transactions;
