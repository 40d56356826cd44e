//! The one seam between the producer and the [spool](crate::spool): all that the spool needs beyond the public API.
//!
//! The spool splits a send in two. When it accepts a record, it runs the interceptors and [`check_record`]. When the
//! record's turn comes, perhaps days later, it [forwards](Producer::forward) it through a producer of its own, which
//! does the rest. No other file of the producer or of the layers below it has code for the spool.

use std::sync::Arc;

// So that the spool can implement `Produce`.
pub(crate) use super::produce_trait::{Handle, Outlet, Put, SendResult};
pub(crate) use super::validate::{RECORD_OVERHEAD, check_size_limit};
use super::{Producer, Runtime, validate};
use crate::accumulator::{Notice, WithDelivery};
use crate::config::{Hooks, KeyHash, Settings, hash_key};
use crate::memory::Priority;
use crate::{Delivery, Error, ErrorKind, Record, Result};

/// Makes all of a send's checks that need no metadata. `fields_len` is the most that the record's key, value and
/// headers will take when it is forwarded.
#[inline]
pub(crate) fn check_record(settings: &Settings, hooks: &Hooks, record: &Record<'_>, fields_len: usize) -> Result<()> {
    validate::check_name(&record.topic)?;
    validate::check_partition(record)?;
    validate::check_timestamp(record)?;
    validate::check_size_limits(settings, &record.topic, fields_len)?;
    // Hashing can fail only with this setting, so no other pays for a hash that is not used.
    if settings.key_hash == KeyHash::Undecided && hooks.partitioner.is_none() {
        hash_key(settings, record.key.as_deref().filter(|_| record.partition.is_none()))?;
    }
    Ok(())
}

impl Producer {
    /// Starts a producer without interceptors. They hear of a spooled record once, and not of each attempt to send it.
    pub(crate) fn for_spool(settings: Settings, hooks: &Hooks) -> Result<Self> {
        let hooks = Hooks { interceptors: Vec::new(), ..hooks.clone() };
        Ok(Self(Arc::new(Runtime::start(settings, hooks)?)))
    }

    /// [`send`](Self::send) for a record that has passed [`check_record`]. Its timestamp is not checked again, so the
    /// spool may since have set it to -1, which Kafka takes as "no timestamp".
    pub(crate) async fn forward(&self, record: &Record<'_>) -> Result<Delivery> {
        match self.outlet().first_attempt(record, Priority::Normal, &mut WithDelivery) {
            Ok(delivery) => Ok(delivery),
            Err(held) => self.outlet().finish_by_waiting(record, held, &mut WithDelivery).await,
        }
    }

    /// [`forward`](Self::forward) without waiting, like [`try_send`](Self::try_send).
    pub(crate) fn try_forward(&self, record: &Record<'_>) -> Result<Delivery> {
        let attempt = self.outlet().first_attempt(record, Priority::Impatient, &mut WithDelivery);
        attempt.or_else(|held| self.outlet().finish_without_waiting(record, held, &mut WithDelivery))
    }

    /// Known as soon as any topic is, if the cluster has an id.
    pub(crate) fn cluster_id(&self) -> Option<String> {
        self.0.accumulator().metadata.cluster_id.get().cloned()
    }

    /// The last error of the topic's metadata, or else of one of its partitions.
    pub(crate) fn last_topic_error(&self, topic: &str) -> Option<Error> {
        let metadata = &self.0.accumulator().metadata;
        metadata.last_error(topic).or_else(|| metadata.queues(topic).iter().find_map(|queue| queue.last_error()))
    }

    /// Fails, as [`Halted`](ErrorKind::Halted), every record that can be sent again without making a duplicate.
    pub(crate) fn purge_for_resend(&self) {
        let reason = Error::new(ErrorKind::Halted, "the records were taken back");
        self.0.accumulator().mailbox.post(Notice::Purge(reason));
    }
}
