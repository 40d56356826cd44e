//! Follows each line from the send to its end, in the order of the input.

use std::collections::VecDeque;

use eilbote::spool::Stats;
use eilbote::{Ack, Delivery, ErrorKind, Fate};
use eilbote_wire::protocol::ResponseError;

use super::rejects::Rejects;
use super::tally::{Gap, Place, Tally};
use crate::console;
use crate::failure::{Exit, Failure, Result};
use crate::input::{Inputs, Piece};

/// One stuck partition keeps all later records in the queue, however many of them were delivered.
const MAX_PENDING: usize = 1 << 19;

pub struct Ledger<'a> {
    inputs: &'a Inputs,
    rejects: Option<Rejects>,
    pending: VecDeque<Pending>,
    /// The records that a spool has taken and not yet synced.
    unsynced: VecDeque<Place>,
    pub tally: Tally,
}

struct Pending {
    delivery: Delivery,
    line: u64,
    input: u32,
    topic: u32,
}

impl<'a> Ledger<'a> {
    pub fn new(inputs: &'a Inputs, rejects: Option<Rejects>) -> Self {
        Self { inputs, rejects, pending: VecDeque::new(), unsynced: VecDeque::new(), tally: Tally::default() }
    }

    /// Notes a record that was taken. `topic` is its index in the tally.
    #[inline(always)]
    pub fn sent(&mut self, input: usize, piece: Piece<'_>, topic: usize, delivery: Option<Delivery>) {
        let Some(delivery) = delivery else { return self.unsynced.push_back(Place { input, line: piece.line }) };
        self.pending.push_back(Pending { delivery, line: piece.line, input: input as u32, topic: topic as u32 });
        if let Some(rejects) = &mut self.rejects {
            rejects.keep(piece);
        }
    }

    pub fn heading(&mut self, input: usize, piece: Piece<'_>) {
        if let Some(rejects) = &mut self.rejects {
            rejects.add_heading(input, piece);
        }
    }

    /// Notes a line that cannot be sent. That is a failure unless there is a file for such lines.
    #[cold]
    pub fn bad_line(&mut self, input: usize, piece: Piece<'_>, cause: &str) -> Result<()> {
        self.tally.failed += 1;
        let rejects = self.rejects.as_mut().ok_or_else(|| Exit::Input.because(cause))?;
        rejects.write_piece(input, piece)?;
        self.rejected(Place { input, line: piece.line }, cause);
        Ok(())
    }

    /// Whether a record has failed for good, so that reading on would widen the gap.
    pub fn has_gap(&self) -> bool {
        self.tally.gap.is_some()
    }

    /// Books the records that have ended. It waits only while too many are under way.
    pub fn settle(&mut self) {
        while self.pending.len() > MAX_PENDING || self.rejects.as_ref().is_some_and(Rejects::is_full) {
            self.await_oldest();
        }
        while let Some(oldest) = self.pending.front_mut()
            && let Some(result) = oldest.delivery.try_wait()
        {
            let (place, topic) = (oldest.place(), oldest.topic);
            self.pending.pop_front();
            self.book(place, topic, result);
        }
    }

    /// Waits for every record to end.
    pub fn settle_all(&mut self) {
        self.settle();
        while !self.pending.is_empty() {
            self.await_oldest();
            self.settle();
        }
    }

    /// Books what a spool has synced and delivered.
    pub fn follow_spool(&mut self, stats: &Stats) {
        let synced = self.unsynced.len().saturating_sub((stats.accepted - stats.on_disk) as usize);
        self.unsynced.drain(..synced);
        self.tally.delivered = stats.written;
    }

    /// Books the last word of a spool that was closed.
    pub fn settle_spool(&mut self, stats: &Stats) {
        self.follow_spool(stats);
        let unsynced = self.unsynced.len() as u64;
        self.tally.unknown += unsynced;
        self.tally.spooled = Some(stats.backlog.saturating_sub(unsynced));
        let failure = Exit::Unknown.because("from here on, records may not have reached the disk");
        self.tally.gap = self.unsynced.front().map(|&place| Gap { place, delivered_before: stats.written, failure });
    }

    fn await_oldest(&mut self) {
        if let Some(oldest) = self.pending.pop_front() {
            self.book(oldest.place(), oldest.topic, oldest.delivery.wait());
        }
    }

    #[inline(always)]
    fn book(&mut self, place: Place, topic: u32, result: eilbote::Result<Ack>) {
        match result {
            Ok(ack) => {
                self.tally.add(topic as usize, &ack);
                drop(self.rejects.as_mut().map(Rejects::release));
            }
            Err(error) => self.book_failure(place, error),
        }
    }

    #[cold]
    fn book_failure(&mut self, place: Place, error: eilbote::Error) {
        *if error.fate() == Fate::PossiblyWritten { &mut self.tally.unknown } else { &mut self.tally.failed } += 1;
        let text = self.rejects.as_mut().map(|rejects| rejects.release().collect::<Vec<u8>>());
        let failure = match self.rejects.as_mut().zip(text) {
            Some((rejects, text)) if is_own_fault(&error) => match rejects.write(place.input, &text) {
                Ok(()) => return self.rejected(place, &error.to_string()),
                Err(failure) => failure,
            },
            _ => Failure::from(error),
        };
        let delivered_before = self.tally.delivered;
        self.tally.gap.get_or_insert(Gap { place, delivered_before, failure });
    }

    fn rejected(&mut self, place: Place, cause: &str) {
        self.tally.rejected += 1;
        console::note(format_args!("rejected: {}: {cause}", self.inputs.name(place.input, place.line)));
    }
}

impl Pending {
    fn place(&self) -> Place {
        Place { input: self.input as usize, line: self.line }
    }
}

/// Whether the record was refused for what it is, so that others may still get through.
pub fn is_own_fault(error: &eilbote::Error) -> bool {
    use ResponseError::{CorruptMessage, InvalidRecord, InvalidTimestamp};
    let answer = error.code().and_then(ResponseError::try_from_code);
    error.fate() == Fate::NotWritten
        && match error.kind() {
            ErrorKind::TooLarge | ErrorKind::InvalidRecord => true,
            ErrorKind::Broker => matches!(answer, Some(CorruptMessage | InvalidRecord | InvalidTimestamp)),
            _ => false,
        }
}
