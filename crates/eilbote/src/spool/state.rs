//! All that the spool's one lock guards.
//!
//! A record is known by its offset in the log. Three offsets follow each other: `drained <= synced <= accepted`.

use std::time::Instant;

use super::buffer::Buffer;
use super::receipt::Pages;
use super::store::Size;
use super::wait_line::WaitLine;
use crate::util::clock::TimestampCache;
use crate::{Error, ErrorKind, Failures, Fate, Result};

#[derive(Default)]
pub(super) struct State {
    pub buffer: Buffer,
    pub line: WaitLine,
    pub time: TimestampCache,
    pub pages: Pages,
    /// The first offset of this run.
    pub first: i64,
    /// The offset that the next record gets.
    pub accepted: i64,
    /// All before this is safe on disk.
    pub synced: i64,
    /// All before this is in Kafka, a dead letter, or lost to damage.
    pub drained: i64,
    /// How many records after `drained` are in Kafka or dead letters too.
    pub drained_ahead: u64,
    /// The bytes on disk and in the buffer that is being written.
    pub stored: u64,
    /// How many of those are dead letters.
    pub dead_letter_bytes: u64,
    pub write_due: Option<Instant>,
    /// Whether a send has met the size limit since the last write.
    pub hit_size_limit: bool,
    pub disk_error: Option<Error>,
    pub kafka_error: Option<Error>,
    /// How often the drainer has met an error that somebody has to fix.
    pub pauses: u64,
    /// Why no more records are accepted.
    pub closed: Option<Error>,
    pub close_by: Option<Instant>,
    pub failures: Failures,
    pub filtered: u64,
    pub written: u64,
    pub dead_letters: u64,
}

impl State {
    pub fn backlog(&self) -> u64 {
        (self.accepted - self.drained) as u64 - self.drained_ahead
    }

    pub fn set_size(&mut self, size: Size, unwritten: usize) {
        (self.stored, self.dead_letter_bytes) = (size.total + unwritten as u64, size.dead_letters);
    }

    pub fn unsynced(&self) -> Error {
        let cause = self.disk_error.clone().or(self.closed.clone());
        let message = format!("{} record(s) are not safe on disk", self.accepted - self.synced);
        let error = Error::new(cause.as_ref().map_or(ErrorKind::Disk, Error::kind), message);
        error.caused_by(cause).with_fate(Fate::PossiblyWritten)
    }

    /// Why a wait for Kafka ends: the spool has `stopped`, or else it is paused.
    pub fn undelivered(&self, stopped: bool) -> Error {
        let closed = self.closed.as_ref().filter(|_| stopped);
        let kind = closed.or(self.kafka_error.as_ref()).map_or(ErrorKind::Closed, Error::kind);
        let cause = closed.filter(|_| kind == ErrorKind::Crashed).or(self.kafka_error.as_ref()).cloned();
        let verb = if stopped { "closed" } else { "paused" };
        let error = Error::new(kind, format!("the spool is {verb} and keeps {} record(s)", self.backlog()));
        error.caused_by(cause).with_fate(Fate::PossiblyWritten)
    }

    pub fn check_failures(&self) -> Result<()> {
        let Some(first) = self.failures.causes.first() else { return Ok(()) };
        let error = match self.failures.not_written {
            0 => Error::new(ErrorKind::RecordsFailed, "an unknown number of records is lost"),
            count => Error::new(ErrorKind::RecordsFailed, format!("{count} record(s) failed")),
        };
        Err(error.caused_by(Some(first.error.clone())).with_fate(Fate::NotWritten))
    }
}
