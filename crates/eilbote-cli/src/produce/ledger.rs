//! Follows each line from the send to its end, in the order of the input.

use std::collections::VecDeque;

use eilbote::spool::Stats;
use eilbote::{Ack, Delivery, Fate};

use super::rejects::Rejects;
use super::sender::Taken;
use super::tally::Tally;
use crate::console;
use crate::failure::{Exit, Failure, Result};
use crate::format::Heading;
use crate::input::{Inputs, Piece, Place};

/// One stuck partition keeps all later records in the queue, however many of them were delivered.
const MAX_PENDING: usize = 1 << 19;
/// The length from which a copy of a line is a burden of its own.
const HUGE: usize = 16 << 20;
/// How many bad lines a dry run names, unless it is verbose.
const MAX_NAMED: u64 = 100;

/// What becomes of a line that cannot be sent.
pub enum BadLines {
    Stop,
    Reject(Box<Rejects>),
    /// A dry run names them, and goes on.
    Name,
}

pub struct Ledger<'a> {
    inputs: &'a Inputs,
    bad_lines: BadLines,
    pending: VecDeque<Pending>,
    /// Bad lines behind records that are still pending, with their causes. Rejects keep the order of the input.
    held: VecDeque<(Place, String)>,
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
    pub fn new(inputs: &'a Inputs, bad_lines: BadLines) -> Self {
        let (pending, held, unsynced) = Default::default();
        Self { inputs, bad_lines, pending, held, unsynced, tally: Tally::default() }
    }

    /// Comes before a piece is [`taken`](Self::taken) or a [`bad_line`](Self::bad_line).
    #[inline(always)]
    pub fn make_room(&mut self, piece: &Piece<'_>) -> Result<()> {
        match &mut self.bad_lines {
            BadLines::Reject(rejects) if piece.content.len() > HUGE => rejects.make_room(piece),
            _ => Ok(()),
        }
    }

    /// Notes a record that was taken. `topic` is its index in the tally.
    #[inline(always)]
    pub fn taken(&mut self, place: Place, piece: &Piece<'_>, topic: usize, taken: Taken) {
        self.tally.taken += 1;
        match taken {
            Taken::Sent(delivery) => {
                let (input, topic) = (place.input as u32, topic as u32);
                // Where the queue is known to have room, the entry is written in place and not copied there.
                match self.pending.len() == self.pending.capacity() {
                    true => self.grow_by(delivery, place.line, input, topic),
                    false => self.pending.push_back(Pending { delivery, line: place.line, input, topic }),
                }
                if let BadLines::Reject(rejects) = &mut self.bad_lines {
                    rejects.keep(piece);
                }
            }
            Taken::Spooled => self.unsynced.push_back(place),
            Taken::Checked => {}
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_by(&mut self, delivery: Delivery, line: u64, input: u32, topic: u32) {
        self.pending.push_back(Pending { delivery, line, input, topic });
    }

    pub fn heading(&mut self, input: usize, heading: &Heading, piece: &Piece<'_>) {
        if let BadLines::Reject(rejects) = &mut self.bad_lines {
            rejects.add_heading(input, heading, piece);
        }
    }

    /// Notes a line that cannot be sent.
    #[cold]
    pub fn bad_line(&mut self, place: Place, piece: &Piece<'_>, cause: &str) -> Result<()> {
        self.tally.failed += 1;
        match &mut self.bad_lines {
            BadLines::Stop => return Err(Exit::Input.because(cause)),
            BadLines::Reject(rejects) => {
                rejects.keep(piece);
                self.held.push_back((place, cause.to_owned()));
                self.write_held();
            }
            BadLines::Name => {
                self.tally.rejected += 1;
                if self.tally.rejected <= MAX_NAMED || console::is_verbose() {
                    console::error(format_args!("{}: {cause}", self.inputs.name(place)));
                } else if self.tally.rejected == MAX_NAMED + 1 {
                    console::say("Further bad lines are only counted; -v names them.");
                }
            }
        }
        Ok(())
    }

    /// Whether a record has failed for good, so that reading on would widen the gap.
    pub fn has_gap(&self) -> bool {
        self.tally.first_failure.is_some()
    }

    /// Books the records that have ended. It waits only while too many are under way.
    pub fn settle(&mut self) {
        let is_full = |bad_lines: &BadLines| matches!(bad_lines, BadLines::Reject(rejects) if rejects.is_full());
        while self.pending.len() + self.held.len() > MAX_PENDING || is_full(&self.bad_lines) {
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
        while let Some(place) = self.unsynced.pop_front() {
            self.miss(place, Exit::Unknown.because("from here on, records may not have reached the disk"));
        }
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
                self.tally.add(topic as usize, Some(ack.partition), ack.offset);
                self.release();
            }
            Err(error) => self.book_failure(place, error),
        }
        if !self.held.is_empty() {
            self.write_held();
        }
    }

    #[cold]
    fn book_failure(&mut self, place: Place, error: eilbote::Error) {
        *if error.fate() == Fate::PossiblyWritten { &mut self.tally.unknown } else { &mut self.tally.failed } += 1;
        if error.is_record_fault() && matches!(self.bad_lines, BadLines::Reject(_)) {
            return self.reject(place, &error.to_string());
        }
        self.release();
        self.miss(place, error.into());
    }

    #[inline(always)]
    fn release(&mut self) {
        if let BadLines::Reject(rejects) = &mut self.bad_lines {
            rejects.release();
        }
    }

    /// Writes the bad lines that no pending record stands in front of.
    #[cold]
    fn write_held(&mut self) {
        let limit = self.pending.front().map_or(Place::END, Pending::place);
        while self.held.front().is_some_and(|(place, _)| *place < limit)
            && let Some((place, cause)) = self.held.pop_front()
        {
            self.reject(place, &cause);
        }
    }

    /// Writes the oldest line that has not ended to the rejects.
    fn reject(&mut self, place: Place, cause: &str) {
        let BadLines::Reject(rejects) = &mut self.bad_lines else { return };
        if let Err(failure) = rejects.write_oldest(place) {
            return self.miss(place, failure);
        }
        self.tally.rejected += 1;
        console::note(format_args!("rejected: {}: {cause}", self.inputs.name(place)));
    }

    fn miss(&mut self, place: Place, failure: Failure) {
        self.tally.add_missing(place, failure.exit == Exit::Unknown);
        self.tally.first_failure.get_or_insert_with(|| failure.about(self.inputs.name(place)));
    }
}

impl Pending {
    fn place(&self) -> Place {
        Place { input: self.input as usize, line: self.line }
    }
}
