//! Talking to brokers without a producer: a readiness [`check()`], and a blocking [`Connection`] to one broker.

mod background;
mod check;
mod connection;
mod fetch;
pub(crate) mod metadata;

pub(crate) use background::{in_background, in_parallel};
pub use check::{Finding, Report, check, check_blocking};
pub use connection::Connection;
pub use fetch::{AbortedTransaction, Fetch, FetchedPartition, Isolation, OFFSET_OUT_OF_RANGE};

pub use crate::net::Step;
