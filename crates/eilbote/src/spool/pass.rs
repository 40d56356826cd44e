//! One attempt at a round's open records, and what each of their results means.
//!
//! Records go out in the order of the log. The producer is in strict mode, so nothing lands on a partition behind a
//! failure, and a pass begins only when the one before has ended. That keeps the order whatever fails.

use std::collections::HashSet;
use std::time::Instant;

use eilbote_wire::protocol::ResponseError::{CorruptMessage, InvalidRecord, InvalidTimestamp, InvalidTopicException};

use super::entry::Stamping;
use super::missing::lacks_topic;
use super::round::{self, Round, Stage};
use crate::config::AfterFailure;
use crate::{Ack, Delivery, Error, ErrorKind, Fate, Producer, Result};

/// A pass after a failure is about this short, so that a round full of bad records is not sent once for each of them.
const MIN_RECORDS: usize = 16;

/// Why records do not flow.
pub(super) enum Holdup {
    /// Waiting may mend it.
    Outage(Error),
    /// Somebody has to mend it.
    Pause(Error),
}

impl From<Error> for Holdup {
    fn from(error: Error) -> Self {
        let lasting = error.kind().is_misconfiguration() || error.kind() == ErrorKind::Disk;
        if lasting { Self::Pause(error) } else { Self::Outage(error) }
    }
}

pub(super) struct Pass {
    /// The records without a result, by their index in the round.
    pub sent: Vec<(usize, Delivery)>,
    /// The first failure that was not a record's own.
    pub failure: Option<Holdup>,
    pub last_progress: Instant,
    /// As the user set it: halting rules out dead letters.
    after_failure: AfterFailure,
    stamping: Stamping,
    limit: usize,
    settled: usize,
    /// The topics in which something failed.
    halted: HashSet<String>,
}

impl Pass {
    pub fn new(after_failure: AfterFailure) -> Self {
        Self {
            sent: Vec::new(),
            failure: None,
            last_progress: Instant::now(),
            after_failure,
            stamping: Stamping::Captured,
            limit: round::MAX_RECORDS,
            settled: 0,
            halted: HashSet::new(),
        }
    }

    /// Becomes the next pass. Nothing may be on its way.
    pub fn restart(&mut self, producer: &Producer, stamping: Stamping) {
        let limit = if self.halted.is_empty() { 4 * self.limit } else { MIN_RECORDS + 2 * self.settled };
        self.halted.drain().for_each(|topic| producer.resume(&topic));
        (self.limit, self.settled, self.stamping) = (limit.min(round::MAX_RECORDS), 0, stamping);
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

    /// Takes in the results that there are, and says whether any record was settled.
    pub fn collect(&mut self, round: &mut Round<'_>) -> bool {
        let (mut sent, before) = (std::mem::take(&mut self.sent), self.settled);
        sent.retain_mut(|(index, delivery)| delivery.try_wait().map(|it| self.judge(round, *index, it)).is_none());
        self.sent = sent;
        if self.settled > before {
            self.last_progress = Instant::now();
        }
        self.settled > before
    }

    /// Settles the item, or leaves it open for the next pass.
    pub fn judge(&mut self, round: &mut Round<'_>, index: usize, result: Result<Ack>) {
        if result.as_ref().err().is_none_or(|error| self.is_final(round, index, error)) {
            round.items[index].stage = Stage::Settled(result);
            self.settled += 1;
        }
    }

    /// Whether `error` makes the item a dead letter. If not, it notes what the next pass needs.
    fn is_final(&mut self, round: &mut Round<'_>, index: usize, error: &Error) -> bool {
        let record = round.items[index].entry.record();
        self.note_halt(&record.topic);
        if !is_own_fault(error) {
            // A producer that has known a topic keeps taking its records when it is gone, so that takes a new one.
            if error.kind() != ErrorKind::Halted || lacks_topic(error) {
                self.failure.get_or_insert_with(|| error.clone().into());
            }
        } else if let (None, Some(next)) = (record.timestamp, self.stamping.next())
            && error.code() == Some(InvalidTimestamp.code())
        {
            round.stamping = next;
        } else if self.after_failure == AfterFailure::Halt {
            self.failure.get_or_insert_with(|| Holdup::Pause(error.clone()));
        } else {
            return true;
        }
        false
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
