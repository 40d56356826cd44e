//! The loop that reads the inputs and hands on their records.

use eilbote_wire::envelope;
use indicatif::ProgressBar;

use super::args::{Args, Decoding};
use super::ledger::Ledger;
use super::sender::{Outlet, Refusal, Sender};
use super::tally::Place;
use crate::cluster::Cluster;
use crate::console;
use crate::failure::{Exit, Failure, Result};
use crate::format::{Bad, Csv, Decoded, Decoder, JsonLines, LengthPrefixed, Plain};
use crate::input::{Inputs, Piece, Splitter};
use crate::interrupt::Interrupt;

/// Why reading ended before the input did, and the first line that was not dealt with.
pub struct Stop {
    pub place: Place,
    /// `None` if a signal or a failed record stopped it, which the report finds for itself.
    pub failure: Option<Failure>,
}

/// What stays the same throughout a load.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub args: &'a Args,
    pub inputs: &'a Inputs,
    pub cluster: &'a Cluster,
    pub interrupt: &'a Interrupt,
    pub bar: &'a ProgressBar,
}

pub struct Load<'a, 'l> {
    job: Job<'a>,
    sender: Sender<'a>,
    ledger: &'a mut Ledger<'l>,
    records_left: u64,
    input: usize,
    start_line: u64,
}

impl<'a, 'l> Load<'a, 'l> {
    pub fn new(job: Job<'a>, outlet: Outlet<'a>, ledger: &'a mut Ledger<'l>) -> Self {
        let sender = Sender::new(job.args, job.cluster, outlet, &mut ledger.tally);
        let (records_left, start_line) = (job.args.count.unwrap_or(u64::MAX), job.args.start_line);
        Self { job, sender, ledger, records_left, input: 0, start_line }
    }

    /// Sends the inputs in turn. It does not wait for the last records' ends.
    pub fn run(mut self) -> std::result::Result<(), Stop> {
        let mut splitter = Splitter::new(self.job.inputs.framing.clone(), self.longest_piece());
        let decoding = self.job.args.decoding();
        while self.input < self.job.inputs.list.len() && self.records_left > 0 {
            splitter.restart();
            let read = match &decoding {
                Decoding::Plain(options) => self.read(&mut splitter, Plain::new(options)),
                Decoding::JsonLines { key_field } => self.read(&mut splitter, JsonLines::new(key_field.as_deref())),
                Decoding::Csv(options) => self.read(&mut splitter, Csv::new(options)),
                Decoding::Envelope => self.read(&mut splitter, envelope::Reader::default()),
                Decoding::LengthPrefixed => self.read(&mut splitter, LengthPrefixed),
            };
            read.inspect_err(|_| self.ledger.tally.bytes_held = splitter.held().len())?;
            (self.input, self.start_line) = (self.input + 1, 1);
        }
        Ok(())
    }

    /// Escapes can make a line six times as long as its record, and a line that is merely too large should still be
    /// measured and rejected alone.
    fn longest_piece(&self) -> usize {
        self.job.cluster.setting::<usize>("max.request.size").unwrap_or(0).saturating_mul(8).max(16 << 20)
    }

    fn read(&mut self, splitter: &mut Splitter, mut decoder: impl Decoder) -> std::result::Result<(), Stop> {
        let opened = self.job.inputs.list[self.input].open();
        let mut source = opened.map_err(|error| self.stop_at(1, Exit::Input.because(error)))?;
        while !splitter.ended() {
            self.check_may_go_on(splitter)?;
            let filled = splitter.fill(&mut source);
            let count = filled.map_err(|error| self.stop_at(splitter.line(), Exit::Input.because(error)))?;
            if splitter.ended() {
                self.check_may_go_on(splitter)?;
            }
            self.ledger.tally.bytes_read += count as u64;
            while let Some(piece) = splitter.next() {
                self.take(&mut decoder, piece).map_err(|failure| self.stop_at(piece.line, failure))?;
                if self.records_left == 0 {
                    return Ok(());
                }
            }
            self.sender.outlet.report_to(self.ledger);
            self.show_progress();
        }
        self.check_lines_were_reached(splitter.line())
    }

    fn check_may_go_on(&self, splitter: &Splitter) -> std::result::Result<(), Stop> {
        let must_stop = self.ledger.has_gap() || self.job.interrupt.check().is_err();
        if must_stop { Err(self.stop_before(splitter.line(), None)) } else { Ok(()) }
    }

    #[inline(always)]
    fn take(&mut self, decoder: &mut impl Decoder, piece: Piece<'_>) -> Result<()> {
        let is_wanted = piece.line >= self.start_line;
        if !is_wanted && !decoder.in_heading() {
            return Ok(());
        }
        match decoder.decode(piece) {
            Ok(Decoded::Record(entry)) => match self.sender.send(entry, &mut self.ledger.tally) {
                Ok((topic, delivery)) => {
                    self.ledger.sent(self.input, piece, topic, delivery);
                    self.records_left -= 1;
                }
                Err(Refusal::OwnFault(cause)) => self.ledger.bad_line(self.input, piece, &cause)?,
                Err(Refusal::Other(failure)) => {
                    self.ledger.tally.failed += 1;
                    return Err(failure);
                }
            },
            Ok(Decoded::Empty) => self.ledger.tally.skipped += u64::from(is_wanted),
            Ok(Decoded::Heading { note }) => {
                note.inspect(|note| console::note(format_args!("{}: {note}", self.job.inputs.list[self.input])));
                self.ledger.heading(self.input, piece);
            }
            Err(Bad::Piece(cause)) => self.ledger.bad_line(self.input, piece, &cause)?,
            Err(Bad::Input(cause)) => return Err(Exit::Input.because(cause)),
        }
        Ok(())
    }

    /// A flag that points beyond the input means the wrong file or number, and all lines were passed over for it.
    fn check_lines_were_reached(&self, next_line: u64) -> std::result::Result<(), Stop> {
        let (flag, line) = match self.job.args.csv_header_line {
            Some(line) if line >= next_line => ("--csv-header-line", line),
            // Starting just behind the last line is how a finished load resumes.
            _ if self.start_line > next_line => ("--start-line", self.start_line),
            _ => return Ok(()),
        };
        let (input, unit) = (&self.job.inputs.list[self.input], self.job.inputs.framing.unit());
        let cause = format!("{flag} is {line}, but {input} has {}", console::counted(next_line - 1, unit));
        Err(Stop { place: Place { input: self.input, line: 1 }, failure: Some(Exit::Input.because(cause)) })
    }

    fn show_progress(&self) {
        let bar = self.job.bar;
        if !bar.is_hidden() {
            bar.set_position(self.ledger.tally.bytes_read);
            bar.set_message(format!("{} delivered", indicatif::HumanCount(self.ledger.tally.delivered)));
        }
    }

    /// A stop that `line` caused.
    #[cold]
    fn stop_at(&self, line: u64, failure: Failure) -> Stop {
        self.stop_before(line, Some(failure.about(self.job.inputs.name(self.input, line))))
    }

    fn stop_before(&self, line: u64, failure: Option<Failure>) -> Stop {
        Stop { place: Place { input: self.input, line: line.max(self.start_line) }, failure }
    }
}
