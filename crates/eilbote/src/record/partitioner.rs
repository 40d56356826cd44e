//! The user's own choice of a record's partition.

use super::{Record, hash};

/// Places the records that name no partition. Set one with [`Config::partitioner`](crate::Config::partitioner).
///
/// ```
/// use eilbote::{Partitioner, Partitions, Record};
///
/// /// Keeps partition 0 for urgent records.
/// struct Urgent;
///
/// impl Partitioner for Urgent {
///     fn partition(&self, record: &Record<'_>, _: Partitions<'_>) -> Option<i32> {
///         record.headers.get("urgent").map(|_| 0)
///     }
/// }
/// ```
pub trait Partitioner: Send + Sync + 'static {
    /// The record's partition, or `None` for the built-in choice. Runs once per record, on the caller's thread; for a
    /// `try_` send to a topic that was not known yet, later on a thread that does nothing else.
    fn partition(&self, record: &Record<'_>, partitions: Partitions<'_>) -> Option<i32>;
}

/// What a [`Partitioner`] knows about the record's topic.
#[derive(Clone, Copy)]
pub struct Partitions<'a> {
    pub(crate) count: usize,
    pub(crate) is_available: &'a (dyn Fn(usize) -> bool + Sync),
}

impl Partitions<'_> {
    /// How many partitions the topic has; at least 1.
    pub fn count(&self) -> i32 {
        self.count as i32
    }

    /// Whether the partition has a leader that answers.
    pub fn is_available(&self, partition: i32) -> bool {
        (partition as usize) < self.count && (self.is_available)(partition as usize)
    }

    /// Where the Java producer would put `key`.
    pub fn by_murmur2(&self, key: &[u8]) -> i32 {
        (hash::java(key) % self.count as u32) as i32
    }
}

impl std::fmt::Debug for Partitions<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Partitions").field("count", &self.count()).finish()
    }
}
