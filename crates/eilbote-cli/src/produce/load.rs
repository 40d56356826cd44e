//! The loop that reads the inputs and sends their records.

use std::borrow::Cow;
use std::collections::HashMap;

use eilbote::{Delivery, ErrorKind, Producer, Record, Transaction};
use eilbote_wire::envelope;
use indicatif::ProgressBar;

use super::args::{Args, Decoding};
use super::ledger::{Ledger, is_own_fault};
use super::tally::{Place, TopicTally};
use crate::cluster::Cluster;
use crate::failure::{Exit, Failure, Result};
use crate::format::{Bad, Csv, Decoded, Decoder, Entry, JsonLines, LengthPrefixed, Plain};
use crate::input::{Inputs, Piece, Splitter};
use crate::interrupt::Interrupt;
use crate::{console, parse};

/// Where records go.
#[derive(Clone, Copy)]
pub enum Outlet<'a> {
    Producer(&'a Producer),
    Transaction(&'a Transaction<'a>),
}

impl Outlet<'_> {
    #[inline(always)]
    fn send(self, record: &Record<'_>) -> eilbote::Result<Delivery> {
        match self {
            Self::Producer(producer) => producer.send_blocking(record),
            Self::Transaction(transaction) => transaction.send_blocking(record),
        }
    }
}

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
    outlet: Outlet<'a>,
    ledger: &'a mut Ledger<'l>,
    headers: Vec<(&'a str, Option<&'a str>)>,
    /// Each topic's index in the tally.
    topics: HashMap<String, usize>,
    records_left: u64,
    input: usize,
    start_line: u64,
}

impl<'a, 'l> Load<'a, 'l> {
    pub fn new(job: Job<'a>, outlet: Outlet<'a>, ledger: &'a mut Ledger<'l>) -> Self {
        let args = job.args;
        let header = |text: &'a String| text.split_once('=').map_or((&text[..], None), |(name, v)| (name, Some(v)));
        ledger.tally.topics.extend(args.topic.clone().map(|name| TopicTally { name, partitions: Vec::new() }));
        Self {
            job,
            outlet,
            ledger,
            headers: args.headers.iter().map(header).collect(),
            topics: HashMap::new(),
            records_left: args.count.unwrap_or(u64::MAX),
            input: 0,
            start_line: args.start_line,
        }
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
            self.ledger.settle();
            self.show_progress();
        }
        self.check_start_was_reached(splitter.line())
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
            Ok(Decoded::Record(entry)) => return self.send(entry, piece),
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

    #[inline(always)]
    fn send(&mut self, entry: Entry<'_>, piece: Piece<'_>) -> Result<()> {
        let args = self.job.args;
        let (topic, topic_index) = match (args.topic.as_deref(), entry.topic) {
            (Some(topic), _) => (topic, 0),
            (None, None) => return self.ledger.bad_line(self.input, piece, "the envelope names no topic; pass -t"),
            (None, Some(topic)) => match self.topic_index(topic)? {
                Ok(index) => (topic, index),
                Err(rule) => return self.ledger.bad_line(self.input, piece, &format!("topic {topic:?}: {rule}")),
            },
        };
        let mut record = Record::to(topic);
        record.key = entry.fields.key.or(args.key.as_deref().map(str::as_bytes)).map(Cow::Borrowed);
        record.value = entry.fields.value.map(Cow::Borrowed);
        record.partition = args.partition.or(entry.partition).filter(|partition| *partition >= 0);
        record.timestamp = entry.timestamp;
        for (name, value) in entry.fields.headers {
            let Ok(name) = str::from_utf8(name) else {
                return self.ledger.bad_line(self.input, piece, "a header's name is not UTF-8");
            };
            record = with_header(record, name, value);
        }
        for &(name, value) in &self.headers {
            record = with_header(record, name, value.map(str::as_bytes));
        }
        match self.outlet.send(&record) {
            Ok(delivery) => self.ledger.sent(self.input, piece, topic_index, delivery),
            Err(error) => return self.refused(piece, error),
        }
        self.records_left -= 1;
        Ok(())
    }

    /// Makes sure of a topic that an envelope names. The inner error is a bad name, which spoils only this line.
    fn topic_index(&mut self, name: &str) -> Result<std::result::Result<usize, &'static str>> {
        if let Some(&index) = self.topics.get(name) {
            return Ok(Ok(index));
        }
        let name = match parse::topic(name) {
            Ok(name) => name,
            Err(rule) => return Ok(Err(rule)),
        };
        self.job.cluster.prepare_topic(&name)?;
        let index = self.topics.len();
        self.topics.insert(name.clone(), index);
        self.ledger.tally.topics.push(TopicTally { name, partitions: Vec::new() });
        Ok(Ok(index))
    }

    #[cold]
    fn refused(&mut self, piece: Piece<'_>, error: eilbote::Error) -> Result<()> {
        let hint = match error.kind() {
            ErrorKind::TooLarge if self.job.args.whole => "; without --whole, each line is a record",
            ErrorKind::UnknownPartition => "; -p -1 leaves the choice to the partitioner",
            _ => "",
        };
        let cause = format!("{error}{hint}");
        if is_own_fault(&error) {
            return self.ledger.bad_line(self.input, piece, &cause);
        }
        self.ledger.tally.failed += 1;
        Err(Failure::from(error).exit.because(cause))
    }

    /// Starting just behind the last line is how a finished load resumes. Further down, it is the wrong file.
    fn check_start_was_reached(&self, next_line: u64) -> std::result::Result<(), Stop> {
        if self.start_line <= next_line {
            return Ok(());
        }
        let (input, len) = (&self.job.inputs.list[self.input], self.job.inputs.framing.unit());
        let cause =
            format!("--start-line is {}, but {input} has {}", self.start_line, console::counted(next_line - 1, len));
        Err(Stop { place: Place { input: 0, line: 1 }, failure: Some(Exit::Input.because(cause)) })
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

fn with_header<'a>(record: Record<'a>, name: &'a str, value: Option<&'a [u8]>) -> Record<'a> {
    match value {
        Some(value) => record.header(name, value),
        None => record.null_header(name),
    }
}
