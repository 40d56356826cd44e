//! How a partition's batches end: by the broker's answer, by a timeout, or by a purge, an abort or a close.

use std::time::Instant;

use super::{BatchState, Flow, PartitionState, Serial};
use crate::accumulator::{Batch, PartitionQueue};
use crate::config::{AfterFailure, Settings};
use crate::sender::Turn;
use crate::sender::produce::{Answer, AttemptError, Remedy};
use crate::{Error, ErrorKind, Fate};

/// How often a batch is sent again as it is when the broker calls it corrupt.
const CORRUPT_RETRIES: u8 = 2;

/// What the sender has to do after an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::sender) enum FollowUp {
    Nothing,
    /// Wait before the retry. The number is how often the batch had failed before.
    BackOff(u32),
    /// Keep the topic's batches within this length.
    Limit(usize),
}

pub(super) fn unverifiable(queue: &PartitionQueue) -> Error {
    Error::new(ErrorKind::Broker, format!("{queue}: the broker can no longer tell whether it has these records"))
        .caused_by(queue.last_error())
}

fn too_large(batch: &Batch, cause: Error) -> Error {
    let what = if batch.header.count == 1 { "a record" } else { "a batch that is in doubt and cannot be split" };
    let message = format!("{what} takes {} bytes, more than the topic's max.message.bytes", batch.header.batch_len());
    Error::new(ErrorKind::TooLarge, message).caused_by(Some(cause))
}

impl PartitionState {
    pub fn on_answer(&mut self, serial: Serial, answer: Answer, turn: Turn<'_>) -> FollowUp {
        self.in_flight -= 1;
        let blames_records =
            matches!(answer, Err(AttemptError { remedy: Remedy::Shrink | Remedy::DropInvalid(_), .. }));
        let in_flight = |entry: &super::Entry| entry.serial == serial && matches!(entry.state, BatchState::InFlight);
        let follow_up = match (self.entries.iter().position(|entry| in_flight(entry)), answer) {
            (None, _) => FollowUp::Nothing,
            (Some(index), Ok(mut placed)) => {
                let entry = &mut self.entries[index];
                // Kafka answers a duplicate with the batch's newest timestamp as its append time, on any topic.
                placed.append_time.take_if(|time| entry.in_doubt && *time == entry.batch.header.max_timestamp);
                entry.state = BatchState::Done(Ok(placed));
                // Only a broker that had forgotten us takes a batch ahead of one it refused. That one must not follow.
                for overtaken in self.entries.range_mut(..index).filter(|entry| !entry.in_doubt) {
                    let message = format!("{}: later records were written first", self.queue);
                    overtaken.fail(Error::new(ErrorKind::Broker, message).caused_by(self.queue.last_error()));
                }
                FollowUp::Nothing
            }
            (Some(index), Err(refusal)) => self.on_refusal(index, refusal, turn),
        };
        if blames_records && self.in_flight == 0 {
            // What is wrong with these records explains nothing that happens to later ones.
            self.clear_obstacle();
        }
        self.settle(turn);
        follow_up
    }

    fn on_refusal(&mut self, index: usize, refusal: AttemptError, turn: Turn<'_>) -> FollowUp {
        let (AttemptError { error, fate, remedy }, settings) = (refusal, turn.settings);
        let follows_refusal = std::mem::replace(&mut self.flow, Flow::Draining) == Flow::Draining;
        self.sequence.distrust();
        let entry = &mut self.entries[index];
        entry.state = BatchState::Ready;
        entry.in_doubt |= fate == Fate::PossiblyWritten;
        if follows_refusal && matches!(remedy, Remedy::NewEpoch | Remedy::NewId) {
            // The gap in the sequence comes from an earlier refused batch, and closes when that is sent again.
            return FollowUp::Nothing;
        }
        self.note_error(error.clone(), turn.now);
        let entry = &mut self.entries[index];
        match remedy {
            Remedy::Retry | Remedy::Reroute => return self.retry(index, error, settings),
            Remedy::RetryThenDropInvalid
                if entry.called_corrupt < CORRUPT_RETRIES && entry.failures < settings.retries =>
            {
                entry.called_corrupt += 1;
                return self.retry(index, error, settings);
            }
            Remedy::NewEpoch | Remedy::NewId if entry.in_doubt => entry.fail(unverifiable(&self.queue)),
            Remedy::NewEpoch | Remedy::NewId if settings.transactional.is_none() => {
                self.sequence.lose();
                return self.retry(index, error, settings);
            }
            Remedy::Shrink if entry.can_split() => {
                let limit = entry.batch.raw_len / 2;
                self.replace(index, Batch::halve);
                return FollowUp::Limit(limit);
            }
            Remedy::Shrink => entry.fail(too_large(&entry.batch, error)),
            Remedy::DropInvalid(record_errors) if entry.can_split() => {
                self.drop_invalid_records(index, record_errors, settings)
            }
            Remedy::RetryThenDropInvalid if entry.can_split() => {
                self.replace(index, Batch::halve);
                self.entries.range_mut(index..index + 2).for_each(|half| half.called_corrupt = CORRUPT_RETRIES);
            }
            Remedy::DropInvalid(mut record_errors) if !entry.in_doubt => {
                entry.fail(record_errors.pop().map_or(error, |(_, it)| it))
            }
            _ => entry.fail(error),
        }
        FollowUp::Nothing
    }

    fn retry(&mut self, index: usize, error: Error, settings: &Settings) -> FollowUp {
        let entry = &mut self.entries[index];
        if entry.failures >= settings.retries {
            let message = format!("gave up after {} retries", settings.retries);
            entry.fail(Error::new(ErrorKind::Expired, message).caused_by(Some(error)));
            return FollowUp::Nothing;
        }
        entry.failures += 1;
        FollowUp::BackOff(entry.failures - 1)
    }

    /// Fails the batches that were opened at or before `time`.
    pub fn expire(&mut self, time: Instant, error: &Error, turn: Turn<'_>) {
        while self.oldest().is_some_and(|created| created <= time) {
            if let Some(entry) = self.take(0) {
                entry.fail(error.clone());
            }
            self.settle(turn);
        }
    }

    /// Fails the batch at `index`, which is not in flight.
    pub fn fail(&mut self, index: usize, error: Error, turn: Turn<'_>) {
        self.entries[index].fail(error);
        self.settle(turn);
    }

    /// Fails every batch but those in flight.
    pub fn fail_unsent(&mut self, error: &Error, turn: Turn<'_>) {
        self.take_all(None);
        let unsent = self.entries.iter_mut().filter(|entry| !matches!(entry.state, BatchState::InFlight));
        unsent.for_each(|entry| entry.fail(error.clone()));
        self.settle(turn);
    }

    /// Fails every batch that is certainly not in the log, or whose partition is gone with its log.
    ///
    /// Those at the end that were never numbered are reported at once, since the batches ahead of them may stay without
    /// an answer for long.
    pub fn purge(&mut self, error: &Error, turn: Turn<'_>) {
        self.take_all(None);
        let gone = self.queue.last_error().is_some_and(|obstacle| obstacle.kind() == ErrorKind::UnknownPartition);
        let unsent = self.entries.iter_mut().filter(|entry| !matches!(entry.state, BatchState::InFlight));
        unsent.filter(|entry| gone || !entry.in_doubt).for_each(|entry| entry.fail(error.clone()));
        self.settle(turn);
        let has_not_left =
            |entry: &super::Entry| matches!(entry.state, BatchState::Done(Err(_))) && entry.stamp.is_none();
        let kept = self.entries.iter().rposition(|entry| !has_not_left(entry)).map_or(0, |last| last + 1);
        if kept < self.entries.len() && turn.settings.after_failure == AfterFailure::Halt {
            self.take_all(Some(error));
            self.entries.range_mut(kept..).for_each(|entry| entry.fail(error.clone()));
        }
        while let Some(entry) = self.remove(kept)
            && let BatchState::Done(result) = entry.state
        {
            entry.batch.settle(result);
        }
    }

    /// Fails every batch.
    pub fn fail_all(&mut self, error: &Error, turn: Turn<'_>) {
        self.take_all(None);
        self.entries.iter_mut().for_each(|entry| entry.fail(error.clone()));
        self.settle(turn);
    }

    fn take_all(&mut self, halt: Option<&Error>) {
        self.head = None;
        for batch in self.queue.take_all(halt) {
            self.insert(self.entries.len(), batch);
        }
    }

    /// Reports the batches at the front that have ended.
    pub fn settle(&mut self, turn: Turn<'_>) {
        let mut halted = false;
        while self.entries.front().is_some_and(|entry| matches!(entry.state, BatchState::Done(_)))
            && let Some(entry) = self.remove(0)
            && let (age, BatchState::Done(result)) = (entry.age(turn), entry.state)
        {
            match &result {
                Ok(_) => {
                    self.has_written = true;
                    self.clear_obstacle();
                    if let Some(stamp) = entry.stamp {
                        self.sequence.acknowledge(stamp, turn.now, age);
                    }
                }
                Err(error) => {
                    self.flow = Flow::Draining;
                    if entry.in_doubt {
                        self.sequence.lose();
                    }
                    // Halt before the failure is reported. Otherwise a caller's resume could come before the halt.
                    if turn.settings.after_failure == AfterFailure::Halt && !std::mem::replace(&mut halted, true) {
                        self.halt(error);
                    }
                }
            }
            entry.batch.settle(result);
        }
        if self.flow == Flow::Draining && self.in_flight == 0 {
            self.flow = Flow::Flowing;
            self.sequence.rewind();
        }
    }

    fn halt(&mut self, cause: &Error) {
        self.take_all(Some(cause));
        let error = self.queue.halt_error(cause);
        self.entries.iter_mut().for_each(|entry| entry.fail(error.clone()));
    }
}
