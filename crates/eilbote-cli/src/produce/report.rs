//! The closing report, for people and for scripts.

use std::path::Path;
use std::time::Duration;

use indicatif::DecimalBytes;
use serde_json::{Value, json};

use super::args::Args;
use super::load::{Job, Stop};
use super::remainder::Remainder;
use super::tally::Tally;
use crate::console::{self, counted};
use crate::failure::{Exit, Failure, Result};
use crate::format::Totals;
use crate::input::Inputs;

/// Without `--verbose`, more partitions than this are not listed.
const MAX_LISTED: usize = 16;

/// How a load ended.
#[derive(Default)]
pub struct Report {
    tally: Tally,
    elapsed: Duration,
    failures: Vec<Failure>,
    remainder: Remainder,
    /// The first records of a dry run, as envelopes.
    shown: Vec<Vec<u8>>,
}

impl Report {
    /// A load that never began.
    pub fn unstarted(failure: Failure) -> Self {
        Self { failures: vec![failure], ..Self::default() }
    }

    pub fn new(job: Job<'_>, mut tally: Tally, stop: Option<Stop>, elapsed: Duration) -> Self {
        let remainder = Remainder::new(job, &tally, stop.as_ref().map(|stop| stop.place));
        // A signal that came too late to stop anything does not spoil the load.
        let signal = job.interrupt.check().err().filter(|_| stop.is_some() || !remainder.is_empty());
        let failures = [tally.first_failure.take(), stop.and_then(|stop| stop.failure), signal];
        Self { tally, elapsed, failures: failures.into_iter().flatten().collect(), remainder, shown: Vec::new() }
    }

    /// Adds failures that belong to no line.
    pub fn extend(&mut self, failures: Vec<Failure>) {
        self.failures.extend(failures);
    }

    /// Turns it into the report of a transaction that did not commit, and from which nothing can be resumed.
    pub fn uncommitted(mut self, failure: Failure) -> Self {
        self.tally.take_back(failure.exit == Exit::Unknown);
        self.failures.push(failure);
        Self { remainder: Remainder::default(), ..self }
    }

    pub fn of_dry_run(self, shown: Vec<Vec<u8>>) -> Self {
        Self { remainder: Remainder::default(), shown, ..self }
    }

    /// `inputs` is `None` if the load never began.
    pub fn print(self, args: &Args, inputs: Option<&Inputs>) -> Result<()> {
        let exit = self.exit();
        let output = match args.json {
            true => format!("{}\n", self.to_json(args, inputs)).into_bytes(),
            false => self.shown.iter().flat_map(|line| line.iter().chain(b"\n")).copied().collect(),
        };
        let printed = if output.is_empty() { Ok(()) } else { console::output(output) };
        if let Some(inputs) = inputs.filter(|_| !args.json && (exit.is_some() || !console::is_quiet())) {
            console::say(self.counts(args, inputs));
            self.places(args).iter().for_each(console::note);
            self.remainder.advice(args, inputs, &self.tally).iter().for_each(console::say);
        }
        for topic in self.topics_to_create(args) {
            console::say(format_args!("Topic {topic} does not exist; a load would ask the broker to create it."));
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
        let mut text = match args.dry_run {
            true => format!("Dry run: {} to send, {failed} bad", counted(delivered, "record")),
            false => format!("{delivered} delivered, {failed} failed, {unknown} unknown"),
        };
        if let Some(spooled) = self.tally.spooled {
            text += &format!(", {spooled} in the spool");
        }
        text += &format!(" ({} in {:.2} s)", DecimalBytes(bytes_read), self.elapsed.as_secs_f64());
        let unit = inputs.framing.unit();
        if skipped > 0 {
            let kind = if args.csv_totals == Some(Totals::Skip) { "empty or total" } else { "empty" };
            text += &format!("; skipped {}", counted(skipped, &format!("{kind} {unit}")));
        }
        if let (1.., Some(path), false) = (rejected, &args.rejects, args.dry_run) {
            text += &format!("; wrote {} to {}", counted(rejected, &format!("bad {unit}")), path.display());
        }
        text
    }

    /// What was stored where.
    fn places(&self, args: &Args) -> Vec<String> {
        let count = self.tally.stored().count();
        if count > MAX_LISTED && !console::is_verbose() {
            return vec![format!("  in {count} partitions; -v lists them")];
        }
        let lines = self.tally.stored().map(|(topic, number, partition)| {
            let offsets = match partition.offsets {
                Some((first, last)) if first == last => format!(" at offset {first}"),
                Some((first, last)) => format!(" at offsets {first} to {last}"),
                None if args.dry_run => String::new(),
                None => " without confirmed offsets".to_owned(),
            };
            let folder = |folder: &Path| format!(", in {}", folder.join(format!("{topic}-{number}")).display());
            let folder = args.cluster.local.as_deref().filter(|_| !args.dry_run).map(folder).unwrap_or_default();
            format!("  {topic}, partition {number}: {}{offsets}{folder}", counted(partition.records, "record"))
        });
        lines.collect()
    }

    fn topics_to_create(&self, args: &Args) -> impl Iterator<Item = &str> {
        self.tally.missing_topics().filter(|_| args.dry_run && self.tally.delivered > 0)
    }

    fn to_json(&self, args: &Args, inputs: Option<&Inputs>) -> Value {
        let partitions = self.tally.stored().map(|(topic, number, partition)| {
            let (first, last) = partition.offsets.unzip();
            json!({
                "topic": topic, "partition": number, "records": partition.records,
                "first_offset": first, "last_offset": last,
            })
        });
        let created = self.tally.created.iter().map(|(topic, count)| json!({ "topic": topic, "partitions": count }));
        let dry_run = args.dry_run.then(|| {
            let records: Value =
                self.shown.iter().filter_map(|line| serde_json::from_slice::<Value>(line).ok()).collect();
            let missing_topics: Value = self.topics_to_create(args).collect();
            json!({ "records": self.tally.delivered, "first_records": records, "missing_topics": missing_topics })
        });
        json!({
            "delivered": if args.dry_run { 0 } else { self.tally.delivered },
            "failed": self.tally.failed,
            "unknown": self.tally.unknown,
            "rejected": self.tally.rejected,
            "spooled": self.tally.spooled,
            "skipped": self.tally.skipped,
            "bytes": self.tally.bytes_read,
            "seconds": self.elapsed.as_secs_f64(),
            "partitions": partitions.collect::<Value>(),
            "created": created.collect::<Value>(),
            "missing": inputs.map_or(json!([]), |inputs| self.remainder.missing_json(inputs)),
            "resume": inputs.map(|inputs| self.remainder.resume_json(inputs)),
            "dry_run": dry_run,
            "errors": self.failures.iter().map(|failure| &failure.message).collect::<Vec<_>>(),
            "exit_code": self.exit().map_or(0, Exit::code),
        })
    }
}
