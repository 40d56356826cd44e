//! What became of a record that did not fail.

use crate::Fate;

/// A record that did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ack {
    /// Its partition; -1 if it was filtered.
    pub partition: i32,
    /// Its offset. There is none with `acks=0`, for a filtered record, or if the broker confirmed a retry without one.
    pub offset: Option<i64>,
    /// Its timestamp in milliseconds since 1970, the broker's if the topic uses log-append time; -1 if it was filtered.
    pub timestamp: i64,
    /// [`Fate::Written`], [`Fate::Sent`] or [`Fate::Filtered`].
    pub fate: Fate,
}

impl Ack {
    /// The result of a record that an interceptor has filtered.
    pub const FILTERED: Self = Self { partition: -1, offset: None, timestamp: -1, fate: Fate::Filtered };

    /// The result of a record that was written, for tests of your own code. Assign to the fields for any other.
    pub const fn new(partition: i32, offset: i64, timestamp: i64) -> Self {
        Self { partition, offset: Some(offset), timestamp, fate: Fate::Written }
    }
}
