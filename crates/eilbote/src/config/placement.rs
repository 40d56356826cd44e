//! Where the built-in partitioner puts a key.

use std::num::NonZeroU32;

use super::{Config, KeyHash, Keyless, Settings};
use crate::record::hash;
use crate::{Error, ErrorKind, Result};

/// Where a configuration's built-in partitioner puts keys. It needs no cluster, and does not ask a [`Partitioner`](crate::Partitioner).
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

/// The hash that places `key`, or `None` if the record may go to any partition.
#[inline(always)]
pub(crate) fn hash_key(settings: &Settings, key: Option<&[u8]>) -> Result<Option<u32>> {
    let always = matches!(settings.keyless, Keyless::HashedAsEmpty);
    let Some(key) = key.or(always.then_some(&[])) else { return Ok(None) };
    Ok(match settings.key_hash {
        KeyHash::Murmur2 => Some(hash::java(key)),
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
