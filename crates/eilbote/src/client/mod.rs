//! Talking to brokers without a producer: a readiness [`check()`], and a blocking [`Connection`] for any request.

mod background;
mod check;
mod connection;

pub(crate) use background::{in_background, side_by_side};
pub use check::{Finding, Report, check, check_blocking};
pub use connection::Connection;
/// Kafka's request and response types.
pub use eilbote_wire::protocol;

pub use crate::net::Step;
