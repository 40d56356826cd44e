//! Time, locks, threads and blocking. Nothing here knows about Kafka.

pub mod blocking;
pub mod clock;
pub mod fork;
pub mod latch;
pub mod monitor;
pub mod panics;
pub mod seeds;
pub mod spin;
pub mod sync;
pub mod threads;
pub mod timer;
