//! The loop that reads the inputs and hands on their records.

use std::io;
use std::ops::Range;

use eilbote::envelope;
use eilbote::{Config, Placement};
use indicatif::ProgressBar;

use super::args::Args;
use super::ledger::Ledger;
use super::meaning::Decoding;
use super::pace::Pace;
use super::sender::{Outlet, Refusal, Sender};
use super::target::Target;
use crate::cluster::{self, Cluster};
use crate::console;
use crate::failure::{Exit, Failure, Result};
use crate::format::{Bad, Csv, Decoded, Decoder, Heading, Json, LengthPrefixed, Plain};
use crate::input::{Inputs, Piece, Place, Selection, Splitter, Stream, is_damage};
use crate::interrupt::Interrupt;

/// Why reading ended before the input did.
pub struct Stop {
    /// The first line that was not dealt with, unless those before it are in doubt too.
    pub place: Option<Place>,
    /// `None` if a signal or a failed record stopped it, which the report finds for itself.
    pub failure: Option<Failure>,
}

/// What stays the same throughout a load.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub args: &'a Args,
    pub inputs: &'a Inputs,
    pub selection: &'a Selection,
    pub config: &'a Config,
    pub placement: &'a Placement,
    /// Only a dry run does without one.
    pub cluster: Option<&'a Cluster>,
    pub interrupt: &'a Interrupt,
    pub bar: &'a ProgressBar,
}

pub struct Load<'a, 'l> {
    job: Job<'a>,
    sender: Sender<'a>,
    ledger: &'a mut Ledger<'l>,
    pace: Option<Pace>,
    records_left: u64,
    input: usize,
    /// The selected lines of this input that we are in or that come next. Empty if there are no more.
    wanted: Range<u64>,
}

/// What to do after a piece.
enum Next {
    Piece,
    /// Offer it again once more has been read.
    MoreInput,
    Input,
}

type Stopped<T> = std::result::Result<T, Stop>;

impl<'a, 'l> Load<'a, 'l> {
    pub fn new(job: Job<'a>, outlet: Outlet<'a>, target: Option<Target>, ledger: &'a mut Ledger<'l>) -> Self {
        let sender = Sender::new(job, outlet, target, &mut ledger.tally);
        let pace = job.args.rate.filter(|_| !job.args.dry_run).map(Pace::new);
        Self {
            job,
            sender,
            ledger,
            pace,
            records_left: job.args.most_records().unwrap_or(u64::MAX),
            input: 0,
            wanted: 0..0,
        }
    }

    /// Sends the inputs in turn. It does not wait for the last records' ends.
    pub fn run(mut self) -> Stopped<()> {
        let limit = self.longest_piece();
        let mut splitter = Splitter::new(self.job.inputs.framing.clone(), limit);
        let read = match &self.job.args.decoding() {
            Decoding::Plain(options) => self.read_all(&mut splitter, Plain::new(options)),
            Decoding::Json(layout, picks) => self.read_all(&mut splitter, Json::new(*layout, picks)),
            Decoding::Csv(options) => self.read_all(&mut splitter, Csv::new(options, self.job.inputs)),
            Decoding::Envelope => self.read_all(&mut splitter, envelope::Reader::default()),
            Decoding::LengthPrefixed => self.read_all(&mut splitter, LengthPrefixed),
        };
        read.inspect_err(|_| self.ledger.tally.bytes_held = splitter.held().len())?;
        let tally = &self.ledger.tally;
        if self.job.args.hints_at_tombstone() && tally.skipped > 0 && tally.taken + tally.failed == 0 {
            let cause = "the input has only empty lines, which are skipped; for a tombstone, pass --keep-empty";
            return Err(Stop { place: None, failure: Some(Exit::Input.because(cause)) });
        }
        Ok(())
    }

    /// Escapes make a line longer than its record, and one that is merely too large should be rejected alone.
    fn longest_piece(&self) -> usize {
        let largest = cluster::setting::<usize>(self.job.config, "max.request.size").unwrap_or(0);
        largest.saturating_mul(2).saturating_add(14 << 20).max(16 << 20)
    }

    fn read_all(&mut self, splitter: &mut Splitter, mut decoder: impl Decoder) -> Stopped<()> {
        for input in (0..self.job.inputs.list.len()).filter(|input| self.job.selection.touches(*input)) {
            if self.records_left == 0 {
                break;
            }
            self.input = input;
            self.select_from(1);
            splitter.restart();
            let mut source = self.job.inputs.open(input).map_err(|error| self.unreadable(1, error))?;
            if let Err(mut stop) = self.read(&mut source, splitter, &mut decoder) {
                stop.failure.iter_mut().for_each(|failure| source.complete(&mut failure.message));
                return Err(stop);
            }
            decoder.finish().map_err(|cause| self.stop_at(1, Exit::Input.because(cause)))?;
        }
        Ok(())
    }

    fn read(&mut self, source: &mut Stream, splitter: &mut Splitter, decoder: &mut impl Decoder) -> Stopped<()> {
        while !splitter.ended() {
            self.check_may_go_on(splitter.line())?;
            let filled = splitter.fill(source);
            if !matches!(filled, Ok(1..)) {
                self.check_may_go_on(splitter.line())?;
            }
            self.ledger.tally.bytes_read += filled.map_err(|error| self.unreadable(splitter.line(), error))? as u64;
            while let Some(piece) = splitter.next() {
                match self.take(decoder, &piece) {
                    Ok(Next::Piece) => {}
                    Ok(Next::Input) => return Ok(()),
                    Ok(Next::MoreInput) => {
                        splitter.put_back();
                        break;
                    }
                    Err(stop) => return Err(stop),
                }
            }
            splitter.check().map_err(|error| self.unreadable(splitter.line(), error))?;
            self.catch_up();
        }
        self.check_lines_were_reached(splitter.line())
    }

    fn check_may_go_on(&self, line: u64) -> Stopped<()> {
        let must_stop = self.ledger.has_gap() || self.job.interrupt.check().is_err();
        if must_stop { Err(Stop { place: Some(self.place(line)), failure: None }) } else { Ok(()) }
    }

    #[inline(always)]
    fn take(&mut self, decoder: &mut impl Decoder, piece: &Piece<'_>) -> Stopped<Next> {
        if piece.line >= self.wanted.end {
            self.select_from(piece.line);
            if self.wanted.is_empty() {
                return Ok(Next::Input);
            }
        }
        let stop = |this: &Self, failure| this.stop_at(piece.line, failure);
        if piece.line < self.wanted.start {
            let heading = decoder.skip_piece(piece).map_err(|cause| stop(self, Exit::Input.because(cause)))?;
            heading.into_iter().for_each(|heading| self.heading(heading, piece));
            return Ok(Next::Piece);
        }
        if self.pace.is_some() {
            self.await_turn(piece.line)?;
        }
        self.send(decoder, piece).map_err(|failure| stop(self, failure))
    }

    #[inline(always)]
    fn send(&mut self, decoder: &mut impl Decoder, piece: &Piece<'_>) -> Result<Next> {
        let place = self.place(piece.line);
        self.ledger.make_room(piece)?;
        match decoder.decode(piece) {
            Ok(Decoded::Record(entry)) => match self.sender.send(entry, &mut self.ledger.tally) {
                Ok((topic, taken)) => {
                    self.ledger.taken(place, piece, topic, taken);
                    self.pace.iter_mut().for_each(Pace::count);
                    self.records_left -= 1;
                    if self.records_left == 0 {
                        return Ok(Next::Input);
                    }
                }
                Err(Refusal::OwnFault(cause)) => self.ledger.bad_line(place, piece, &cause)?,
                Err(Refusal::Other(failure)) => {
                    self.ledger.tally.failed += 1;
                    return Err(failure);
                }
            },
            Ok(Decoded::Empty) => self.ledger.tally.skipped += 1,
            Ok(Decoded::Heading(heading)) => self.heading(heading, piece),
            Ok(Decoded::Undecided) => return Ok(Next::MoreInput),
            Err(Bad::Piece(cause)) => self.ledger.bad_line(place, piece, &cause)?,
            Err(Bad::Input(cause)) => return Err(Exit::Input.because(cause)),
        }
        Ok(Next::Piece)
    }

    #[cold]
    fn heading(&mut self, heading: Heading, piece: &Piece<'_>) {
        if let Heading::Header { note: Some(note) } = &heading {
            console::note(format_args!("{}: {note}", self.job.inputs.list[self.input]));
        }
        self.ledger.heading(self.input, &heading, piece);
    }

    #[inline(never)]
    fn await_turn(&mut self, line: u64) -> Stopped<()> {
        while self.pace.as_mut().is_some_and(|pace| !pace.is_due()) {
            self.catch_up();
            self.check_may_go_on(line)?;
        }
        Ok(())
    }

    #[cold]
    fn select_from(&mut self, line: u64) {
        let range = self.job.selection.range_from(self.place(line)).filter(|range| range.start.input <= self.input);
        let line_of = |place: Place, otherwise| if place.input == self.input { place.line } else { otherwise };
        self.wanted = range.map_or(0..0, |range| line_of(range.start, 1)..line_of(range.end, u64::MAX));
    }

    /// A flag that points beyond the input means the wrong file or number, and all lines were skipped because of it.
    fn check_lines_were_reached(&mut self, next_line: u64) -> Stopped<()> {
        self.select_from(next_line);
        let args = self.job.args;
        let subject = match args.csv_header_line {
            Some(line) if line >= next_line && next_line > 1 => format!("--csv-header-line is {line}"),
            // Starting just behind the last line is how a finished load resumes.
            _ if self.wanted.is_empty() || self.wanted.start <= next_line && self.wanted.end == u64::MAX => {
                return Ok(());
            }
            _ if args.lines.is_empty() => format!("--start-line is {}", args.start_line),
            _ => format!("--lines names {}", self.wanted.start.max(next_line)),
        };
        let (input, unit) = (&self.job.inputs.list[self.input], self.job.inputs.framing.unit());
        let cause = format!("{subject}, but {input} has {}", console::counted(next_line - 1, unit));
        Err(Stop { place: None, failure: Some(Exit::Input.because(cause)) })
    }

    /// Books the records that have ended, and shows how far the load is.
    fn catch_up(&mut self) {
        self.sender.report_to(self.ledger);
        let bar = self.job.bar;
        if !bar.is_hidden() {
            let done = if self.job.args.dry_run { "checked" } else { "delivered" };
            bar.set_position(self.job.inputs.position());
            bar.set_message(format!("{} {done}", indicatif::HumanCount(self.ledger.tally.delivered)));
        }
    }

    #[cold]
    fn unreadable(&self, line: u64, error: io::Error) -> Stop {
        let Stop { place, failure } = self.stop_at(line, Exit::Input.because(&error));
        Stop { place: place.filter(|_| !is_damage(&error)), failure }
    }

    /// A stop that `line` caused.
    #[cold]
    fn stop_at(&self, line: u64, failure: Failure) -> Stop {
        let place = self.place(line);
        Stop { place: Some(place), failure: Some(failure.about(self.job.inputs.name(place))) }
    }

    #[inline(always)]
    fn place(&self, line: u64) -> Place {
        Place { input: self.input, line }
    }
}
