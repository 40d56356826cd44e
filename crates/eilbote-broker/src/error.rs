//! Why a broker does not start.

use std::io;

/// Why a broker could not start or stop cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is out of range.
    #[error("{0}")]
    Option(String),
    /// The address is malformed, taken or not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address as it was given.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The data folder is locked, unreadable, full, of another format or somebody else's.
    #[error(transparent)]
    Storage(#[from] eilbote_log::Error),
    /// The stored list of topics, offsets and transactions is intact but makes no sense.
    #[error("the broker's stored state cannot be read: {0}")]
    State(String),
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

/// The result of starting or stopping a broker.
pub type Result<T> = std::result::Result<T, Error>;
