//! One attempt to send a read-ahead's pending records, and what follows from each result.
//!
//! Records go out in the order of the log. The producer is in strict mode, so nothing is written to a partition after
//! a failure, and an attempt begins only when the one before has ended. That keeps the order whatever fails.

use std::collections::HashSet;
use std::time::Instant;

use eilbote_wire::protocol::ResponseError::InvalidTimestamp;

use super::entry::TimestampMode;
use super::missing_topics::lacks_topic;
use super::read_ahead::{self, ItemState, ReadAhead};
use crate::config::AfterFailure;
use crate::{Ack, Delivery, Error, ErrorKind, Producer, Result};

/// An attempt after a failure sends about this many records. Otherwise a read-ahead full of bad records would be sent
/// once for each of them.
const MIN_RECORDS: usize = 16;

/// Why records do not reach Kafka.
pub(super) enum Stall {
    /// It may end by itself.
    Outage(Error),
    /// Somebody has to fix it.
    Pause(Error),
}

impl From<Error> for Stall {
    fn from(error: Error) -> Self {
        let lasting = error.kind().is_misconfiguration() || error.kind() == ErrorKind::Disk;
        if lasting { Self::Pause(error) } else { Self::Outage(error) }
    }
}

pub(super) struct Attempt {
    /// The records without a result, by their index in the read-ahead.
    pub sent: Vec<(usize, Delivery)>,
    /// The first failure that was not the fault of a record.
    pub failure: Option<Stall>,
    pub last_progress: Instant,
    /// The user's setting, not the producer's. In strict mode there are no dead letters.
    after_failure: AfterFailure,
    timestamp_mode: TimestampMode,
    /// The most records to send.
    limit: usize,
    settled: usize,
    /// The topics in which something failed.
    halted: HashSet<String>,
}

impl Attempt {
    pub fn new(after_failure: AfterFailure) -> Self {
        Self {
            sent: Vec::new(),
            failure: None,
            last_progress: Instant::now(),
            after_failure,
            timestamp_mode: TimestampMode::Captured,
            limit: read_ahead::MAX_RECORDS,
            settled: 0,
            halted: HashSet::new(),
        }
    }

    /// Starts the next attempt. All records of this one must have their results.
    pub fn restart(&mut self, producer: &Producer, timestamp_mode: TimestampMode) {
        let limit = if self.halted.is_empty() { 4 * self.limit } else { MIN_RECORDS + 2 * self.settled };
        self.halted.drain().for_each(|topic| producer.resume(&topic));
        (self.limit, self.settled, self.timestamp_mode) = (limit.min(read_ahead::MAX_RECORDS), 0, timestamp_mode);
        (self.failure, self.last_progress) = (None, Instant::now());
    }

    pub fn is_full(&self) -> bool {
        self.sent.len() >= self.limit
    }

    pub fn note_halt(&mut self, topic: &str) {
        if !self.halted.contains(topic) {
            self.halted.insert(topic.into());
        }
    }

    /// Handles the results that have come, and says whether any record was settled.
    pub fn collect(&mut self, read_ahead: &mut ReadAhead<'_>) -> bool {
        let (mut sent, before) = (std::mem::take(&mut self.sent), self.settled);
        sent.retain_mut(|(index, delivery)| {
            delivery.try_wait().map(|it| self.handle_result(read_ahead, *index, it)).is_none()
        });
        self.sent = sent;
        if self.settled > before {
            self.last_progress = Instant::now();
        }
        self.settled > before
    }

    /// Settles the item, or leaves it pending for the next attempt.
    pub fn handle_result(&mut self, read_ahead: &mut ReadAhead<'_>, index: usize, result: Result<Ack>) {
        if result.as_ref().err().is_none_or(|error| self.is_final(read_ahead, index, error)) {
            read_ahead.items[index].stage = ItemState::Settled(result);
            self.settled += 1;
        }
    }

    /// Whether `error` makes the item a dead letter. If not, it notes what the next attempt needs.
    fn is_final(&mut self, read_ahead: &mut ReadAhead<'_>, index: usize, error: &Error) -> bool {
        let record = read_ahead.items[index].entry.record();
        self.note_halt(&record.topic);
        if !error.is_record_fault() {
            // A producer keeps accepting records for a topic that was deleted, so that calls for a new producer.
            if error.kind() != ErrorKind::Halted || lacks_topic(error) {
                self.failure.get_or_insert_with(|| error.clone().into());
            }
        } else if let (None, Some(next)) = (record.timestamp, self.timestamp_mode.next())
            && error.code() == Some(InvalidTimestamp.code())
        {
            read_ahead.timestamp_mode = next;
        } else if self.after_failure == AfterFailure::Halt {
            self.failure.get_or_insert_with(|| Stall::Pause(error.clone()));
        } else {
            return true;
        }
        false
    }
}
