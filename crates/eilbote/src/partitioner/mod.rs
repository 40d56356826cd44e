//! Choosing a record's partition.

mod hash;
mod rotation;

use std::num::NonZeroU32;
use std::sync::Arc;

pub(crate) use rotation::Rotation;

use crate::accumulator::Slot;
use crate::config::{KeyHash, Keyless, Settings};
use crate::{Config, Error, ErrorKind, Record, Result};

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
pub struct Partitions<'a>(pub(crate) &'a [Arc<Slot>]);

impl Partitions<'_> {
    /// How many partitions the topic has; at least 1.
    pub fn count(&self) -> i32 {
        self.0.len() as i32
    }

    /// Whether the partition has a leader that answers.
    pub fn is_available(&self, partition: i32) -> bool {
        self.0.get(partition as usize).is_some_and(|slot| slot.is_available())
    }

    /// Where the Java producer would put `key`.
    pub fn by_murmur2(&self, key: &[u8]) -> i32 {
        (java_hash(key) % self.0.len() as u32) as i32
    }
}

impl std::fmt::Debug for Partitions<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Partitions").field("count", &self.count()).finish()
    }
}

/// Where a configuration's built-in partitioner puts keys. It needs no cluster, and does not ask a [`Partitioner`].
///
/// ```
/// let mut config = eilbote::Config::new();
/// config.bootstrap_servers("localhost:9092");
/// let placement = eilbote::Placement::new(&config)?;
/// assert_eq!(placement.partition(Some(b"foobar"), 12.try_into().unwrap())?, Some(6));
/// assert_eq!(placement.partition(None, 12.try_into().unwrap())?, None);
/// # Ok::<(), eilbote::Error>(())
/// ```
pub struct Placement(Settings);

impl Placement {
    /// Fails as [`Config::validate`] does.
    pub fn new(config: &Config) -> Result<Self> {
        config.settings().map(Self)
    }

    /// The partition of `key` in a topic with that many, or `None` if such a record may go to any.
    /// It fails as a send would if the configuration leaves the partitioner open.
    pub fn partition(&self, key: Option<&[u8]>, partitions: NonZeroU32) -> Result<Option<i32>> {
        Ok(hash_key(&self.0, key)?.map(|hash| (hash % partitions) as i32))
    }
}

impl std::fmt::Debug for Placement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Placement").field("key_hash", &self.0.key_hash).finish_non_exhaustive()
    }
}

#[inline]
fn java_hash(key: &[u8]) -> u32 {
    hash::murmur2(key) & 0x7fff_ffff
}

/// The hash that places `key`, or `None` if the record may go to any partition.
#[inline(always)]
pub(crate) fn hash_key(settings: &Settings, key: Option<&[u8]>) -> Result<Option<u32>> {
    let always = matches!(settings.keyless, Keyless::HashedAsEmpty);
    let Some(key) = key.or(always.then_some(&[])) else { return Ok(None) };
    Ok(match settings.key_hash {
        KeyHash::Murmur2 => Some(java_hash(key)),
        KeyHash::Crc32 => (always || !key.is_empty()).then(|| hash::crc32(key)),
        KeyHash::Fnv1a => Some(hash::fnv1a(key)),
        KeyHash::Ignore => None,
        KeyHash::Undecided => return Err(undecided()),
    })
}

#[cold]
fn undecided() -> Error {
    Error::new(
        ErrorKind::Config,
        "this configuration was written for librdkafka, which places keys on other partitions than Java and eilbote \
         do: add `partitioner=consistent_random` to keep librdkafka's placement, or `partitioner=murmur2_random` for \
         Java's",
    )
}
