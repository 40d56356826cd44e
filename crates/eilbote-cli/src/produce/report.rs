//! The closing report, for people and for scripts.

use std::path::Path;
use std::time::Duration;

use indicatif::DecimalBytes;
use serde_json::json;

use super::args::Args;
use super::load::{Job, Stop};
use super::tally::{Place, Tally};
use crate::console::{self, counted};
use crate::failure::{Exit, Failure, Result};
use crate::input::Inputs;

/// Without `--verbose`, more partitions than this are not listed.
const MAX_LISTED: usize = 16;

/// How a load ended.
#[derive(Default)]
pub struct Report {
    tally: Tally,
    elapsed: Duration,
    failures: Vec<Failure>,
    /// The first line that is neither acknowledged nor in the rejects file.
    resume: Option<Place>,
    /// Records behind that line that were delivered all the same.
    beyond_resume: u64,
    started: bool,
}

impl Report {
    /// A load that never began.
    pub fn unstarted(failure: Failure) -> Self {
        Self { failures: vec![failure], ..Self::default() }
    }

    pub fn new(job: Job<'_>, mut tally: Tally, stop: Option<Stop>, elapsed: Duration) -> Self {
        let gap = tally.gap.take();
        let resume = gap.as_ref().map(|gap| gap.place).or(stop.as_ref().map(|stop| stop.place));
        let beyond_resume = gap.as_ref().map_or(0, |gap| tally.delivered.saturating_sub(gap.delivered_before));
        let gap = gap.map(|gap| gap.failure.about(job.inputs.name(gap.place.input, gap.place.line)));
        let mut failures: Vec<_> = gap.into_iter().chain(stop.and_then(|stop| stop.failure)).collect();
        // A signal that came too late to stop anything does not spoil the load.
        failures.extend(job.interrupt.check().err().filter(|_| resume.is_some()));
        Self { tally, elapsed, failures, resume, beyond_resume, started: true }
    }

    /// Adds failures that belong to no line.
    pub fn extend(&mut self, failures: Vec<Failure>) {
        self.failures.extend(failures);
    }

    /// Turns it into the report of a transaction that did not commit, and from which nothing can be resumed.
    pub fn uncommitted(mut self, failure: Failure) -> Self {
        self.tally.take_back(failure.exit == Exit::Unknown);
        self.failures.push(failure);
        Self { resume: None, beyond_resume: 0, ..self }
    }

    pub fn print(self, args: &Args, inputs: &Inputs) -> Result<()> {
        let exit = self.exit();
        let printed = if args.json { console::output(format!("{}\n", self.to_json(inputs))) } else { Ok(()) };
        if !args.json && self.started && (exit.is_some() || !console::is_quiet()) {
            console::say(self.counts(args, inputs));
            self.places(args.cluster.local.as_deref()).iter().for_each(console::note);
            self.advice(inputs).iter().for_each(console::say);
        }
        self.failures.iter().for_each(Failure::tell);
        exit.map_or(printed, |exit| Err(exit.because("")))
    }

    /// The gravest of the reasons that there are.
    fn exit(&self) -> Option<Exit> {
        let exits = self.failures.iter().map(|failure| match failure.exit {
            // An abort settles the fate of records that were in doubt.
            Exit::Unknown if self.tally.unknown == 0 => Exit::Failed,
            exit => exit,
        });
        let counted = [(self.tally.unknown, Exit::Unknown), (self.tally.rejected, Exit::Input)];
        let counted = counted.into_iter().filter(|(count, _)| *count > 0).map(|(_, exit)| exit);
        exits.chain(counted).min_by_key(|exit| match exit {
            Exit::Signal(_) => 0,
            Exit::Unknown => 1,
            Exit::Spooled => 3,
            _ => 2,
        })
    }

    fn counts(&self, args: &Args, inputs: &Inputs) -> String {
        let Tally { delivered, failed, unknown, rejected, skipped, bytes_read, .. } = self.tally;
        let mut text = format!("{delivered} delivered, {failed} failed, {unknown} unknown");
        if let Some(spooled) = self.tally.spooled {
            text += &format!(", {spooled} in the spool");
        }
        text += &format!(" ({} in {:.2} s)", DecimalBytes(bytes_read), self.elapsed.as_secs_f64());
        let unit = inputs.framing.unit();
        if skipped > 0 {
            text += &format!("; skipped {}", counted(skipped, &format!("empty {unit}")));
        }
        if let (1.., Some(path)) = (rejected, &args.rejects) {
            text += &format!("; wrote {} to {}", counted(rejected, &format!("bad {unit}")), path.display());
        }
        text
    }

    /// What was stored where.
    fn places(&self, folder: Option<&Path>) -> Vec<String> {
        let count = self.tally.stored().count();
        if count > MAX_LISTED && !console::is_verbose() {
            return vec![format!("  in {count} partitions; -v lists them")];
        }
        let lines = self.tally.stored().map(|(topic, number, partition)| {
            let offsets = match partition.offsets {
                Some((first, last)) if first == last => format!("at offset {first}"),
                Some((first, last)) => format!("at offsets {first} to {last}"),
                None => "without confirmed offsets".to_owned(),
            };
            let folder = folder.map(|folder| format!(", in {}", folder.join(format!("{topic}-{number}")).display()));
            let records = counted(partition.records, "record");
            format!("  {topic}, partition {number}: {records} {offsets}{}", folder.unwrap_or_default())
        });
        lines.collect()
    }

    /// Where a load that stopped early stands, and how to go on.
    fn advice(&self, inputs: &Inputs) -> Vec<String> {
        let Some(Place { input, line }) = self.resume else { return Vec::new() };
        let (name, unit) = (&inputs.list[input], inputs.framing.unit());
        let taken = if self.tally.spooled.is_some() { "spooled" } else { "acknowledged" };
        let rejected = if self.tally.rejected > 0 { " or rejected" } else { "" };
        let files = if input > 0 { format!(" and leave out the files before {name}") } else { String::new() };
        let mut lines = Vec::new();
        if self.tally.bytes_held > 0 && !name.can_be_read_again() {
            lines.push(format!("Read from {name} and not sent: {}.", counted(self.tally.bytes_held as u64, "byte")));
        }
        if (input, line) != (0, 1) {
            let last =
                if line == 1 { format!("before {name}") } else { format!("up to {unit} {} of {name}", line - 1) };
            lines.push(format!("Everything {last} was {taken}{rejected}. To go on, pass --start-line {line}{files}."));
        }
        if self.beyond_resume > 0 {
            let count = counted(self.beyond_resume, "record");
            lines.push(format!("Delivered from behind the first failure, and sent again if you go on there: {count}."));
        }
        lines
    }

    fn to_json(&self, inputs: &Inputs) -> serde_json::Value {
        let partitions = self.tally.stored().map(|(topic, number, partition)| {
            let (first, last) = partition.offsets.unzip();
            json!({
                "topic": topic, "partition": number, "records": partition.records,
                "first_offset": first, "last_offset": last,
            })
        });
        let resume = self.resume.map(|place| {
            let file = inputs.list[place.input].to_string();
            json!({ "file": file, "start_line": place.line, "repeats": self.beyond_resume })
        });
        json!({
            "delivered": self.tally.delivered,
            "failed": self.tally.failed,
            "unknown": self.tally.unknown,
            "rejected": self.tally.rejected,
            "spooled": self.tally.spooled,
            "skipped": self.tally.skipped,
            "bytes": self.tally.bytes_read,
            "seconds": self.elapsed.as_secs_f64(),
            "partitions": partitions.collect::<Vec<_>>(),
            "resume": resume,
            "errors": self.failures.iter().map(|failure| &failure.message).collect::<Vec<_>>(),
            "exit_code": self.exit().map_or(0, Exit::code),
        })
    }
}
