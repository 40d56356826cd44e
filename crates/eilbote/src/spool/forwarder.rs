//! Sends the records that were read ahead to the cluster, in one or more [attempts](super::attempt). Owns the producer.

use std::sync::Arc;
use std::time::Duration;

use super::attempt::{Attempt, Stall};
use super::core::SpoolCore;
use super::missing_topics::{MissingTopics, lacks_topic};
use super::read_ahead::{ItemState, ReadAhead};
use super::store::Store;
use crate::config::{AfterFailure, Settings, Timeout, invalid};
use crate::util::clock::{Clock, TimestampCache};
use crate::{Delivery, Error, ErrorKind, Fate, Producer, Record, Result};

/// Records that make no progress for this long are purged from the producer, and sent again with a fresh timestamp
/// and partition.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// After this long the broker has forgotten the producer id, so a batch in doubt gains nothing by staying unchanged.
const PRODUCER_ID_EXPIRATION: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Forwarder {
    core: Arc<SpoolCore>,
    store: Arc<Store>,
    settings: Settings,
    /// `None` after a failure, since only a new producer is sure to recover from it.
    producer: Option<Producer>,
    /// The cluster id on disk.
    pinned: Option<String>,
    missing: MissingTopics,
    attempt: Attempt,
}

impl Forwarder {
    pub fn new(core: Arc<SpoolCore>, store: Arc<Store>) -> Result<Self> {
        let pinned = store.cluster_id()?;
        let cluster_id = match (core.settings.cluster_id.clone(), &pinned) {
            (configured, _) if core.options.switch_cluster => configured,
            (Some(configured), Some(pinned)) if configured != *pinned => {
                return Err(invalid(format!("cluster.id is {configured:?}, but the spool belongs to {pinned:?}")));
            }
            (configured, pinned) => configured.or(pinned.clone()),
        };
        let settings = Settings {
            after_failure: AfterFailure::Halt,
            delivery_timeout: None,
            retries: u32::MAX,
            max_block: Timeout::Fixed(STALL_TIMEOUT),
            // A record for a topic that is not known ends the attempt, and is the first of the next.
            staging_memory: 0,
            buffer_records: None,
            missing_topic_wait: None,
            pin_cluster: true,
            cluster_id,
            ..core.settings.clone()
        };
        let (missing, attempt) = (MissingTopics::default(), Attempt::new(core.settings.after_failure));
        let mut forwarder = Self { core, store, settings, producer: None, pinned, missing, attempt };
        forwarder.producer().map(|_| forwarder)
    }

    fn producer(&mut self) -> Result<Producer> {
        let start = || Producer::for_spool(self.settings.clone(), &self.core.hooks);
        let producer = self.producer.take().map_or_else(start, Ok)?;
        Ok(self.producer.insert(producer).clone())
    }

    fn close_producer(&mut self, timeout: Duration) {
        if let Some(producer) = self.producer.take() {
            // The deliveries report what failed.
            let _ = producer.close_blocking(timeout);
        }
    }

    /// Works on `read_ahead` until an attempt ends, the spool stops, or [`STALL_TIMEOUT`] runs out.
    pub fn advance(&mut self, read_ahead: &mut ReadAhead<'_>) -> Result<(), Stall> {
        let producer = self.producer().map_err(Stall::Pause)?;
        if self.attempt.sent.is_empty() {
            self.begin_attempt(&producer, read_ahead)?;
        }
        self.core.unless_stopped(STALL_TIMEOUT, producer.flush());
        let moved = self.attempt.collect(read_ahead);
        match self.attempt.sent.first() {
            None => {
                self.attempt.failure.take().map_or(Ok(()), Err).inspect_err(|_| self.close_producer(Duration::ZERO))
            }
            Some(_) if moved => Ok(()),
            Some(&(index, _)) => self.handle_stall(&producer, read_ahead, index),
        }
    }

    /// Sends nothing more, and gives what is in flight a moment, so that the next start need not repeat it.
    pub fn finish(&mut self, read_ahead: &mut ReadAhead<'_>) {
        self.producer.iter().for_each(Producer::purge_for_resend);
        self.close_producer(STALL_TIMEOUT);
        self.attempt.collect(read_ahead);
    }

    /// Sends the pending records. Only the first may wait for metadata, and only its refusal counts as its result.
    /// A later record that is refused ends the attempt, and so becomes the first of the next.
    fn begin_attempt(&mut self, producer: &Producer, read_ahead: &mut ReadAhead<'_>) -> Result<(), Stall> {
        self.attempt.restart(producer, read_ahead.timestamp_mode);
        self.missing.forget_old();
        let (mut time, mut digits) = (TimestampCache::default(), itoa::Buffer::new());
        let first_pending = read_ahead.first_pending().unwrap_or(usize::MAX);
        for (index, item) in
            read_ahead.items.iter_mut().enumerate().skip(first_pending).filter(|(_, item)| item.is_pending())
        {
            let mut record = item.entry.record();
            if let Some(error) = self.missing.error_for(&record) {
                item.stage = ItemState::Settled(Err(error));
                continue;
            }
            read_ahead.timestamp_mode.apply(
                &mut record,
                item.entry.captured,
                Clock::System.timestamp(&mut time),
                &mut digits,
            );
            let first = self.attempt.sent.is_empty();
            match if first { self.send_first(producer, &record) } else { producer.try_forward(&record) } {
                Ok(delivery) => self.attempt.sent.push((index, delivery)),
                Err(error) => {
                    self.attempt.note_halt(&record.topic);
                    return if first { self.handle_refusal(producer, read_ahead, index, error) } else { Ok(()) };
                }
            }
            if self.attempt.is_full() {
                break;
            }
        }
        Ok(())
    }

    fn send_first(&mut self, producer: &Producer, record: &Record<'_>) -> Result<Delivery> {
        let stopped = || Error::new(ErrorKind::NoMetadata, "no broker had answered when the spool closed");
        self.core.unless_stopped(Duration::MAX, producer.partition_count(&record.topic)).ok_or_else(stopped)??;
        self.pin_cluster(producer)?;
        self.core.unless_stopped(Duration::MAX, producer.forward(record)).ok_or_else(stopped)?
    }

    /// Stores the cluster's id before any record goes there. On a full disk that waits for a later attempt.
    fn pin_cluster(&mut self, producer: &Producer) -> Result<()> {
        let Some(id) = producer.cluster_id().filter(|id| Some(id) != self.pinned.as_ref()) else { return Ok(()) };
        self.settings.cluster_id = Some(id.clone());
        match self.store.set_cluster_id(&id) {
            Err(error) if error.kind() == ErrorKind::SpoolFull => Ok(()),
            stored => stored.map(|()| self.pinned = Some(id)),
        }
    }

    fn handle_refusal(
        &mut self,
        producer: &Producer,
        read_ahead: &mut ReadAhead,
        index: usize,
        error: Error,
    ) -> Result<(), Stall> {
        let Record { topic, partition, .. } = read_ahead.items[index].entry.record();
        match error.kind() {
            ErrorKind::NoMetadata => {
                let cause = producer.last_topic_error(&topic).unwrap_or(error);
                let failure = cause.clone().with_fate(Fate::NotWritten);
                let given_up = lacks_topic(&cause) && self.missing.note(&topic, None, failure, self.grace());
                return if given_up { Ok(()) } else { Err(cause.into()) };
            }
            ErrorKind::UnknownPartition if partition.is_some() && !self.is_strict() => {
                self.missing.note(&topic, partition, error, Duration::ZERO);
            }
            ErrorKind::Config if self.pinned.is_some() => {
                let hint = invalid("a spool drains into another cluster only if told to switch");
                self.attempt.handle_result(read_ahead, index, Err(hint.caused_by(Some(error))));
            }
            _ => self.attempt.handle_result(read_ahead, index, Err(error)),
        }
        Ok(())
    }

    fn is_strict(&self) -> bool {
        self.core.settings.after_failure == AfterFailure::Halt
    }

    fn grace(&self) -> Duration {
        if self.is_strict() { Duration::MAX } else { self.core.options.missing_topic_grace }
    }

    /// Purges the records that are certainly not in Kafka. A batch in doubt stays in the producer, because the broker
    /// can recognize it as a duplicate only if it is retried unchanged.
    fn handle_stall(&mut self, producer: &Producer, read_ahead: &mut ReadAhead<'_>, index: usize) -> Result<(), Stall> {
        let cause = producer.last_topic_error(&read_ahead.items[index].entry.record().topic);
        producer.purge_for_resend();
        let limit = if cause.as_ref().is_some_and(lacks_topic) {
            self.grace().min(PRODUCER_ID_EXPIRATION)
        } else {
            PRODUCER_ID_EXPIRATION
        };
        if self.attempt.last_progress.elapsed() > limit {
            self.close_producer(Duration::ZERO);
            self.attempt.collect(read_ahead);
        }
        let silence =
            || Error::new(ErrorKind::Connection, format!("the broker has not answered within {STALL_TIMEOUT:?}"));
        let cause = cause.or_else(|| self.core.stop.get().is_none().then(silence));
        cause.map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.close_producer(Duration::ZERO);
    }
}
