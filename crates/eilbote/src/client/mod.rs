//! Talking to brokers without a producer: one blocking [`Connection`] for any request.

mod connection;

pub use connection::Connection;
/// Kafka's request and response types.
pub use eilbote_wire::protocol;
