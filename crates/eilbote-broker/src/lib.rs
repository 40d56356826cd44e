//! A Kafka broker inside your process.
//!
//! - [`Broker`] is one node that keeps its records in a folder, for development and CI in place of Docker and a JVM.
//! - [`TestCluster`] is any number of nodes in memory, which tests can move, stop, stall and make fail.
//!
//! Both speak Kafka's protocol over TCP, so they work with any client.
//!
//! ```
//! use eilbote_broker::{ApiKey, ResponseError, TestCluster};
//!
//! let cluster = TestCluster::start(3);
//! cluster.create_topic("orders", 6);
//! cluster.on(ApiKey::Produce).times(2).fail(ResponseError::NotEnoughReplicas);
//!
//! // Run the program under test against `cluster.bootstrap()`, then see what it stored.
//! assert!(cluster.records("orders", 0).is_empty());
//! ```

mod api;
mod api_error;
mod broker;
mod cluster;
mod error;
mod groups;
mod hooks;
mod housekeeping;
mod journal;
pub mod limits;
mod nodes;
mod offsets;
mod partition;
mod resources;
mod server;
pub mod testing;
mod topics;
mod transactions;

pub use broker::{Broker, Durability, Options};
pub use eilbote_log::Finding;
pub use eilbote_wire::protocol::ResponseError;
pub use eilbote_wire::protocol::messages::ApiKey;
pub use error::{Error, Result};
pub use testing::TestCluster;
pub use transactions::TransactionVersion;

/// The wall clock as Kafka counts it.
fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// A duration from a request, in which a negative one means none.
fn millis(ms: i32) -> std::time::Duration {
    std::time::Duration::from_millis(ms.max(0) as u64)
}

/// One of the threads that there may be thousands of, whose usual stacks would fill a capped address space.
fn small_thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(name.into()).stack_size(if cfg!(debug_assertions) { 512 << 10 } else { 256 << 10 })
}
