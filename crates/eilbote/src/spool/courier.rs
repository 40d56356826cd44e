//! Gets a round's records into Kafka through a producer, and decides what each failure means.
//!
//! Records go out in *passes*, in the order of the log. The producer is in strict mode, so nothing lands on a partition
//! behind a failure, and a pass begins only when the one before has ended. That keeps the order whatever fails.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError::{CorruptMessage, InvalidRecord, InvalidTimestamp, InvalidTopicException};

use super::entry::{self, Stamping};
use super::missing::{Missing, lacks_topic};
use super::round::{self, Round, Stage};
use super::shared::Shared;
use super::store::Store;
use crate::clock::{Clock, TimestampCache};
use crate::config::{AfterFailure, Settings, invalid};
use crate::hooks::Hooks;
use crate::{Ack, Delivery, Error, ErrorKind, Fate, Producer, Record, Result};

/// Records that have not moved for so long are taken back, to get a fresh timestamp and partition.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// By now the broker has forgotten the producer, so a batch in doubt gains nothing by keeping its old timestamps.
const FORGOTTEN: Duration = Duration::from_secs(24 * 3600);
/// A pass after a failure is this short, so that a round full of bad records is not sent once for each of them.
const MIN_PASS: usize = 16;

/// Why records do not flow.
pub(super) enum Holdup {
    /// Waiting may mend it.
    Outage(Error),
    /// Somebody has to mend it.
    Pause(Error),
}

impl From<Error> for Holdup {
    fn from(error: Error) -> Self {
        let lasting = error.kind().is_misconfiguration() || matches!(error.kind(), ErrorKind::Disk);
        if lasting { Self::Pause(error) } else { Self::Outage(error) }
    }
}

pub(super) struct Courier {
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

struct Pass {
    /// By index in the round.
    sent: Vec<(usize, Delivery)>,
    limit: usize,
    settled: usize,
    stamping: Stamping,
    /// Topics to resume before the next pass.
    halted: HashSet<String>,
    /// The first failure that was not a record's own.
    failure: Option<Holdup>,
    last_progress: Instant,
}

impl Pass {
    fn new(limit: usize, stamping: Stamping) -> Self {
        let (sent, halted) = (Vec::new(), HashSet::new());
        Self { sent, limit, settled: 0, stamping, halted, failure: None, last_progress: Instant::now() }
    }
}

impl Courier {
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
            max_block: PATIENCE,
            pin_cluster: true,
            cluster_id,
            ..shared.settings.clone()
        };
        let (missing, pass) = (Missing::default(), Pass::new(round::MAX_RECORDS, Stamping::Captured));
        let mut courier = Self { shared, store, settings, producer: None, pinned, missing, pass };
        courier.producer().map(|_| courier)
    }

    fn producer(&mut self) -> Result<Producer> {
        // Interceptors saw each record when it was accepted, and must not hear of each attempt.
        let hooks = || Hooks { interceptors: Vec::new(), takes_untimed: true, ..self.shared.hooks.clone() };
        let producer = self.producer.take().map_or_else(|| Producer::start(self.settings.clone(), hooks()), Ok)?;
        Ok(self.producer.insert(producer).clone())
    }

    /// Works on `round` until a pass ends, the spool stops, or [`PATIENCE`] runs out.
    pub fn advance(&mut self, round: &mut Round<'_>) -> Result<(), Holdup> {
        let producer = self.producer().map_err(Holdup::Pause)?;
        if self.pass.sent.is_empty() {
            self.begin_pass(&producer, round)?;
        }
        let in_time = self.shared.unless_stopped(PATIENCE, producer.flush()).is_some();
        let moved = self.collect(round);
        match self.pass.sent.first() {
            None => self.end_pass(),
            Some(_) if in_time || moved => Ok(()),
            Some(&(index, _)) => self.stall(&producer, round, index),
        }
    }

    /// Sends nothing more, and gives what is in flight a moment, so that the next start need not repeat it.
    pub fn finish(&mut self, round: &mut Round<'_>) {
        if let Some(producer) = &self.producer {
            producer.recall();
        }
        self.dismiss(PATIENCE);
        self.collect(round);
    }

    fn dismiss(&mut self, timeout: Duration) {
        if let Some(producer) = self.producer.take() {
            // The deliveries report what failed.
            let _ = producer.close_blocking(timeout);
        }
    }

    /// Only its first record waits for metadata and is judged if refused. Any other that is refused ends the pass.
    fn begin_pass(&mut self, producer: &Producer, round: &mut Round<'_>) -> Result<(), Holdup> {
        self.pass.halted.iter().for_each(|topic| producer.resume(topic));
        let limit = if self.pass.halted.is_empty() { 4 * self.pass.limit } else { MIN_PASS + 2 * self.pass.settled };
        self.pass = Pass::new(limit.min(round::MAX_RECORDS), round.stamping);
        let (mut time, mut digits) = (TimestampCache::default(), itoa::Buffer::new());
        for index in round.first_open().unwrap_or(usize::MAX)..round.items.len() {
            let item = &mut round.items[index];
            if !item.is_open() {
                continue;
            }
            let (mut record, captured) = (item.entry.record(), item.entry.captured);
            if let Some(error) = self.missing.verdict(&record) {
                item.stage = Stage::Settled(Err(error));
                continue;
            }
            if record.timestamp.is_none() {
                let replacement = round.stamping.replacement(captured, Clock::System.timestamp(&mut time));
                record.timestamp = replacement.or(Some(captured));
                if replacement.is_some() {
                    entry::note_capture(&mut record, digits.format(captured));
                }
            }
            let first = self.pass.sent.is_empty();
            match if first { self.send_first(producer, &record) } else { producer.try_send(&record) } {
                Ok(delivery) => self.pass.sent.push((index, delivery)),
                Err(error) if first => return self.refused(producer, round, index, error),
                Err(_) => {
                    self.pass.halted.insert(record.topic.into());
                    break;
                }
            }
            if self.pass.sent.len() == self.pass.limit {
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
        let record = round.items[index].entry.record();
        self.pass.halted.insert(record.topic.to_string());
        let given_up = match error.kind() {
            ErrorKind::NoMetadata => {
                let (cause, grace) = (producer.holdup(&record.topic).unwrap_or(error), self.grace());
                if !lacks_topic(&cause) || !self.missing.note(&record.topic, None, &cause, grace) {
                    return Err(self.explain(cause));
                }
                cause.with_fate(Fate::NotWritten)
            }
            ErrorKind::UnknownPartition if record.partition.is_some() && !self.is_strict() => {
                self.missing.note(&record.topic, record.partition, &error, Duration::ZERO);
                error
            }
            _ => {
                self.judge(round, index, Err(error));
                return self.end_pass();
            }
        };
        round.items[index].stage = Stage::Settled(Err(given_up));
        Ok(())
    }

    /// Whether the user wants nothing to land behind a refused record, which rules out dead letters.
    fn is_strict(&self) -> bool {
        self.shared.settings.after_failure == AfterFailure::Halt
    }

    fn grace(&self) -> Duration {
        if self.is_strict() { Duration::MAX } else { self.shared.options.missing_topic_grace }
    }

    /// Takes in the results that there are, and says whether any record was settled.
    fn collect(&mut self, round: &mut Round<'_>) -> bool {
        let (mut sent, before) = (std::mem::take(&mut self.pass.sent), self.pass.settled);
        sent.retain_mut(|(index, delivery)| delivery.try_wait().map(|it| self.judge(round, *index, it)).is_none());
        self.pass.sent = sent;
        if self.pass.settled > before {
            self.pass.last_progress = Instant::now();
        }
        self.pass.settled > before
    }

    /// Settles the item, or leaves it open for the next pass.
    fn judge(&mut self, round: &mut Round<'_>, index: usize, result: Result<Ack>) {
        if let Err(error) = &result {
            let record = round.items[index].entry.record();
            if !self.pass.halted.contains(&*record.topic) {
                self.pass.halted.insert(record.topic.to_string());
            }
            let ours = record.timestamp.is_none() && error.code() == Some(InvalidTimestamp.code());
            let failure = match self.pass.stamping.next() {
                // A producer that has known the topic would hold its records for good, while a new one refuses them.
                _ if error.kind() == ErrorKind::Halted && !lacks_topic(error) => return,
                Some(next) if ours && is_own_fault(error) => return round.stamping = next,
                _ if !is_own_fault(error) => Some(self.explain(error.clone())),
                _ if self.is_strict() => Some(Holdup::Pause(error.clone())),
                _ => None,
            };
            if failure.is_some() {
                return self.pass.failure = self.pass.failure.take().or(failure);
            }
        }
        round.items[index].stage = Stage::Settled(result);
        self.pass.settled += 1;
    }

    fn end_pass(&mut self) -> Result<(), Holdup> {
        let Some(failure) = self.pass.failure.take() else { return Ok(()) };
        self.dismiss(Duration::ZERO);
        Err(failure)
    }

    /// Takes back what certainly is not in Kafka. A batch in doubt stays, since only it can be retried without a repeat.
    fn stall(&mut self, producer: &Producer, round: &mut Round<'_>, index: usize) -> Result<(), Holdup> {
        let holdup = producer.holdup(&round.items[index].entry.record().topic);
        producer.recall();
        let limit = if holdup.as_ref().is_some_and(lacks_topic) { self.grace().min(FORGOTTEN) } else { FORGOTTEN };
        if self.pass.last_progress.elapsed() > limit {
            self.dismiss(Duration::ZERO);
            self.collect(round);
            self.pass.failure = None;
        }
        let silence = || Error::new(ErrorKind::Connection, format!("the broker has not answered within {PATIENCE:?}"));
        let holdup = holdup.or_else(|| self.shared.stop.get().is_none().then(silence));
        holdup.map_or(Ok(()), |error| Err(self.explain(error)))
    }

    fn explain(&self, error: Error) -> Holdup {
        if error.kind() != ErrorKind::Config || self.pinned.is_none() {
            return error.into();
        }
        Holdup::Pause(invalid("a spool drains into another cluster only if told to switch").caused_by(Some(error)))
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.dismiss(Duration::ZERO);
    }
}

/// Whether the record itself is what was refused, so that sending it again cannot help.
fn is_own_fault(error: &Error) -> bool {
    let blamed = [InvalidRecord, InvalidTimestamp, CorruptMessage, InvalidTopicException].map(|it| Some(it.code()));
    let own = match error.kind() {
        ErrorKind::TooLarge | ErrorKind::InvalidRecord | ErrorKind::UnknownPartition => true,
        kind => kind == ErrorKind::Broker && blamed.contains(&error.code()),
    };
    own && error.fate() == Fate::NotWritten
}
