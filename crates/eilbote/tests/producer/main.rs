//! The producer through its public API, against the test cluster.
//!
//! No test depends on how fast the machine is. Each waits for a condition, and a short timeout is set only where the
//! test is about it running out.

mod batching;
mod callbacks;
mod cancellation;
mod cold_topics;
mod deadlines;
mod error_codes;
mod flush;
#[cfg(target_os = "linux")]
mod fork;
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
mod panics;
mod partitioning;
mod progress;
mod record_limit;
mod records;
mod retries;
mod security;
mod sends;
mod serializers;
mod shutdown;
mod stats;
mod strict_mode;
mod support;
mod trace_context;
mod transaction_faults;
mod transactions;
