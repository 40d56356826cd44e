//! Gets a round's records into the right cluster, [pass](super::pass) by pass, through a producer that it looks after.

use std::sync::Arc;
use std::time::Duration;

use super::missing::{Missing, lacks_topic};
use super::pass::{Holdup, Pass};
use super::round::{Round, Stage};
use super::shared::Shared;
use super::store::Store;
use crate::config::{AfterFailure, Hooks, Settings, Timeout, invalid};
use crate::util::clock::{Clock, TimestampCache};
use crate::{Delivery, Error, ErrorKind, Fate, Producer, Record, Result};

/// Records that have not moved for so long are taken back, to get a fresh timestamp and partition.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// By now the broker has forgotten the producer, so a batch in doubt gains nothing by keeping its old timestamps.
const FORGOTTEN: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Forwarder {
    shared: Arc<Shared>,
    store: Arc<Store>,
    settings: Settings,
    /// `None` after a failure that only a new one is sure to get over.
    producer: Option<Producer>,
    /// The cluster id on disk.
    pinned: Option<String>,
    missing: Missing,
    pass: Pass,
}

impl Forwarder {
    pub fn new(shared: Arc<Shared>, store: Arc<Store>) -> Result<Self> {
        let pinned = store.cluster_id()?;
        let cluster_id = match (shared.settings.cluster_id.clone(), &pinned) {
            (configured, _) if shared.options.switch_cluster => configured,
            (Some(configured), Some(pinned)) if configured != *pinned => {
                return Err(invalid(format!("cluster.id is {configured:?}, but the spool belongs to {pinned:?}")));
            }
            (configured, pinned) => configured.or(pinned.clone()),
        };
        let settings = Settings {
            after_failure: AfterFailure::Halt,
            delivery_timeout: None,
            retries: u32::MAX,
            max_block: Timeout::Fixed(PATIENCE),
            // A record for a topic that is not known ends the pass, and is the first of the next.
            staging_memory: 0,
            buffer_records: None,
            missing_topic_wait: None,
            pin_cluster: true,
            cluster_id,
            ..shared.settings.clone()
        };
        let (missing, pass) = (Missing::default(), Pass::new(shared.settings.after_failure));
        let mut forwarder = Self { shared, store, settings, producer: None, pinned, missing, pass };
        forwarder.producer().map(|_| forwarder)
    }

    fn producer(&mut self) -> Result<Producer> {
        // Interceptors saw each record when it was accepted, and must not hear of each attempt.
        let hooks = || Hooks { interceptors: Vec::new(), takes_untimed: true, ..self.shared.hooks.clone() };
        let producer = self.producer.take().map_or_else(|| Producer::start(self.settings.clone(), hooks()), Ok)?;
        Ok(self.producer.insert(producer).clone())
    }

    fn dismiss(&mut self, timeout: Duration) {
        if let Some(producer) = self.producer.take() {
            // The deliveries report what failed.
            let _ = producer.close_blocking(timeout);
        }
    }

    /// Works on `round` until a pass ends, the spool stops, or [`PATIENCE`] runs out.
    pub fn advance(&mut self, round: &mut Round<'_>) -> Result<(), Holdup> {
        let producer = self.producer().map_err(Holdup::Pause)?;
        if self.pass.sent.is_empty() {
            self.begin_pass(&producer, round)?;
        }
        self.shared.unless_stopped(PATIENCE, producer.flush());
        let moved = self.pass.collect(round);
        match self.pass.sent.first() {
            None => self.pass.failure.take().map_or(Ok(()), Err).inspect_err(|_| self.dismiss(Duration::ZERO)),
            Some(_) if moved => Ok(()),
            Some(&(index, _)) => self.stall(&producer, round, index),
        }
    }

    /// Sends nothing more, and gives what is in flight a moment, so that the next start need not repeat it.
    pub fn finish(&mut self, round: &mut Round<'_>) {
        self.producer.iter().for_each(Producer::recall);
        self.dismiss(PATIENCE);
        self.pass.collect(round);
    }

    /// Only its first record waits for metadata and is judged if refused. Any other that is refused ends the pass.
    fn begin_pass(&mut self, producer: &Producer, round: &mut Round<'_>) -> Result<(), Holdup> {
        self.pass.restart(producer, round.stamping);
        self.missing.forget_old();
        let (mut time, mut digits) = (TimestampCache::default(), itoa::Buffer::new());
        let first_open = round.first_open().unwrap_or(usize::MAX);
        for (index, item) in round.items.iter_mut().enumerate().skip(first_open).filter(|(_, item)| item.is_open()) {
            let mut record = item.entry.record();
            if let Some(error) = self.missing.verdict(&record) {
                item.stage = Stage::Settled(Err(error));
                continue;
            }
            round.stamping.apply(&mut record, item.entry.captured, Clock::System.timestamp(&mut time), &mut digits);
            let first = self.pass.sent.is_empty();
            match if first { self.send_first(producer, &record) } else { producer.try_send(&record) } {
                Ok(delivery) => self.pass.sent.push((index, delivery)),
                Err(error) => {
                    self.pass.note_halt(&record.topic);
                    return if first { self.refused(producer, round, index, error) } else { Ok(()) };
                }
            }
            if self.pass.is_full() {
                break;
            }
        }
        Ok(())
    }

    fn send_first(&mut self, producer: &Producer, record: &Record<'_>) -> Result<Delivery> {
        let stopped = || Error::new(ErrorKind::NoMetadata, "no broker had answered when the spool closed");
        self.shared.unless_stopped(Duration::MAX, producer.partition_count(&record.topic)).ok_or_else(stopped)??;
        self.pin(producer)?;
        self.shared.unless_stopped(Duration::MAX, producer.send(record)).ok_or_else(stopped)?
    }

    /// Stores the cluster's id before any record goes there. On a full disk that waits for a later pass.
    fn pin(&mut self, producer: &Producer) -> Result<()> {
        let Some(id) = producer.cluster_id().filter(|id| Some(id) != self.pinned.as_ref()) else { return Ok(()) };
        self.settings.cluster_id = Some(id.clone());
        match self.store.set_cluster_id(&id) {
            Err(error) if error.kind() == ErrorKind::SpoolFull => Ok(()),
            stored => stored.map(|()| self.pinned = Some(id)),
        }
    }

    fn refused(&mut self, producer: &Producer, round: &mut Round, index: usize, error: Error) -> Result<(), Holdup> {
        let Record { topic, partition, .. } = round.items[index].entry.record();
        match error.kind() {
            ErrorKind::NoMetadata => {
                let cause = producer.holdup(&topic).unwrap_or(error);
                let verdict = cause.clone().with_fate(Fate::NotWritten);
                let given_up = lacks_topic(&cause) && self.missing.note(&topic, None, verdict, self.grace());
                return if given_up { Ok(()) } else { Err(cause.into()) };
            }
            ErrorKind::UnknownPartition if partition.is_some() && !self.is_strict() => {
                self.missing.note(&topic, partition, error, Duration::ZERO);
            }
            ErrorKind::Config if self.pinned.is_some() => {
                let hint = invalid("a spool drains into another cluster only if told to switch");
                self.pass.judge(round, index, Err(hint.caused_by(Some(error))));
            }
            _ => self.pass.judge(round, index, Err(error)),
        }
        Ok(())
    }

    fn is_strict(&self) -> bool {
        self.shared.settings.after_failure == AfterFailure::Halt
    }

    fn grace(&self) -> Duration {
        if self.is_strict() { Duration::MAX } else { self.shared.options.missing_topic_grace }
    }

    /// Takes back what certainly is not in Kafka. A batch in doubt stays: only as it is can it not repeat.
    fn stall(&mut self, producer: &Producer, round: &mut Round<'_>, index: usize) -> Result<(), Holdup> {
        let holdup = producer.holdup(&round.items[index].entry.record().topic);
        producer.recall();
        let limit = if holdup.as_ref().is_some_and(lacks_topic) { self.grace().min(FORGOTTEN) } else { FORGOTTEN };
        if self.pass.last_progress.elapsed() > limit {
            self.dismiss(Duration::ZERO);
            self.pass.collect(round);
        }
        let silence = || Error::new(ErrorKind::Connection, format!("the broker has not answered within {PATIENCE:?}"));
        let holdup = holdup.or_else(|| self.shared.stop.get().is_none().then(silence));
        holdup.map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.dismiss(Duration::ZERO);
    }
}
