//! What a load that went wrong has left unsent, and the flags that send just that.

use std::io::Write;
use std::ops::Range;

use serde_json::{Value, json};

use super::args::Args;
use super::load::Job;
use super::tally::{Missing, Tally};
use crate::console::counted;
use crate::input::{Inputs, Place, Selection, spell};

/// More ranges than this are not listed, and go into a file for `--lines`.
const MAX_LISTED: usize = 20;

#[derive(Default)]
pub struct Remainder {
    not_written: Selection,
    in_doubt: Selection,
    /// Where reading stopped, and all that was selected behind it.
    unread: Selection,
    /// The three together. What failed behind the last delivered record joins the unread lines.
    all: Selection,
    /// Records behind its first line that were delivered all the same.
    overtook: u64,
    /// Whether the load ended for a reason that makes any advice doubtful.
    is_certain: bool,
}

impl Remainder {
    /// `stop` is `None` if all was read, and `Some(None)` if it is not known how much of what was read counts.
    pub fn new(job: Job<'_>, tally: &Tally, stop: Option<Option<Place>>) -> Self {
        let selected = |ranges: Vec<Range<Place>>| Selection::of(ranges).intersection(job.selection);
        let lines = |test: &dyn Fn(&Missing) -> bool| {
            tally
                .missing
                .iter()
                .filter(|missing| test(missing))
                .map(|missing| missing.lines.clone())
                .collect::<Vec<_>>()
        };
        let last_failures = lines(&|missing| tally.has_settled_nothing_since(missing));
        let tail = last_failures.first().map(|lines| lines.start).into_iter().chain(stop.flatten()).min();
        let from = |place: Option<Place>| Vec::from_iter(place.map(|place| place..Place::END));
        Self {
            not_written: selected(lines(&|missing| !missing.in_doubt)),
            in_doubt: selected(lines(&|missing| missing.in_doubt)),
            unread: selected(from(stop.flatten())),
            all: selected([lines(&|_| true), from(tail)].concat()),
            overtook: tally.missing.first().map_or(0, |first| tally.delivered.saturating_sub(first.delivered_before)),
            is_certain: stop != Some(None),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.ranges().is_empty()
    }

    /// Where the load stands, and how to go on.
    pub fn advice(&self, args: &Args, inputs: &Inputs, tally: &Tally) -> Vec<String> {
        let Some(first) = self.all.ranges().first().map(|range| range.start) else { return Vec::new() };
        let (name, unit) = (&inputs.list[first.input], inputs.framing.unit());
        let mut lines = Vec::new();
        let stopped_in = self.unread.ranges().first().map(|range| &inputs.list[range.start.input]);
        if let Some(pipe) = stopped_in.filter(|input| tally.bytes_held > 0 && !input.can_be_read_again()) {
            lines.push(format!("Read from {pipe} and not sent: {}.", counted(tally.bytes_held as u64, "byte")));
        }
        if tally.delivered + tally.unknown + tally.rejected + tally.spooled.unwrap_or(0) == 0 {
            return lines;
        }
        if self.overtook > 0 {
            let parts =
                [("Not written", &self.not_written), ("Possibly written", &self.in_doubt), ("Not read", &self.unread)];
            let parts = parts.into_iter().filter(|(_, selection)| !selection.ranges().is_empty());
            lines.extend(parts.map(|(what, selection)| format!("{what}: {}.", describe(selection, inputs))));
        } else if first != Place::START {
            let taken = if tally.spooled.is_some() { "spooled" } else { "acknowledged" };
            let rejected = if tally.rejected > 0 { " or rejected" } else { "" };
            let last = match first.line - 1 {
                0 => format!("before {name}"),
                line => format!("up to {unit} {line} of {name}"),
            };
            lines.push(format!("Everything {last} was {taken}{rejected}."));
        }
        if let Some(flags) = self.can_go_on(inputs).then(|| self.flags(args, inputs, tally)).flatten() {
            let repeats = format!(" That may repeat the {} in doubt.", counted(tally.unknown, "record"));
            lines.push(format!("To go on, pass {flags}.{}", if tally.unknown > 0 { &repeats } else { "" }));
        }
        lines
    }

    /// A pipe may bring other lines the next time, and a file that is named twice has no name of its own.
    fn can_go_on(&self, inputs: &Inputs) -> bool {
        let indexes = inputs.indexes();
        let is_fit = |ranges: &[Range<Place>]| {
            let input = &inputs.list[ranges[0].start.input];
            input.can_be_read_again() && indexes[&input.to_string()] == ranges[0].start.input
        };
        self.is_certain && self.all.by_input().all(is_fit)
    }

    fn flags(&self, args: &Args, inputs: &Inputs, tally: &Tally) -> Option<String> {
        let values = self.all.to_values(inputs);
        let lines = |value: &String| format!("--lines {}", for_shell(value));
        let mut flags = match self.all.ranges() {
            [Range { start: Place { input: 0, line }, end: Place::END }] if !inputs.has_folder => {
                format!("--start-line {line}")
            }
            ranges if ranges.len() > MAX_LISTED => lines(&save(&values)?),
            _ => values.iter().map(lines).collect::<Vec<_>>().join(" "),
        };
        if let Some(count) = args.most_records() {
            let done = if tally.spooled.is_some() { tally.taken - tally.unknown } else { tally.delivered };
            flags += &format!(" -c {}", count.saturating_sub(done));
        }
        let earlier = [
            ("--start-line", args.start_line > 1),
            ("--lines", !args.lines.is_empty()),
            ("-c", args.most_records().is_some()),
        ];
        let earlier: Vec<_> = earlier.into_iter().filter_map(|(flag, was_given)| was_given.then_some(flag)).collect();
        if !earlier.is_empty() {
            flags += &format!(" in place of the earlier {}", earlier.join(" and "));
        }
        if tally.rejected > 0 {
            flags += ", and name a new file for --rejects";
            flags += if inputs.has_folder { "; the old one must not be in a folder that is read" } else { "" };
        }
        Some(flags)
    }

    /// Where to start so that nothing is lost, and how many records that repeats.
    pub fn resume_json(&self, inputs: &Inputs) -> Value {
        let first = self.all.ranges().first().filter(|_| self.can_go_on(inputs)).map(|range| range.start);
        let object = |Place { input, line }| {
            let lines = self.all.to_values(inputs);
            json!({ "file": inputs.list[input].to_string(), "start_line": line, "repeats": self.overtook, "lines": lines })
        };
        first.map_or(Value::Null, object)
    }

    pub fn missing_json(&self, inputs: &Inputs) -> Value {
        let parts =
            [("not written", &self.not_written), ("possibly written", &self.in_doubt), ("not read", &self.unread)];
        let objects = parts.into_iter().flat_map(|(fate, selection)| {
            selection.ranges().iter().map(move |Range { start, end }| {
                let (file, last) = (inputs.list[start.input].to_string(), (*end != Place::END).then(|| end.line - 1));
                json!({ "file": file, "first_line": start.line, "last_line": last, "fate": fate })
            })
        });
        objects.collect()
    }
}

fn describe(selection: &Selection, inputs: &Inputs) -> String {
    let (ranges, unit) = (selection.ranges(), inputs.framing.unit());
    let listed = &ranges[..ranges.len().min(MAX_LISTED)];
    let part = |ranges: &[Range<Place>]| {
        let name = &inputs.list[ranges[0].start.input];
        match ranges {
            [Range { start, end: Place::END }] => format!("all from {unit} {} of {name} on", start.line),
            [only] if only.end == only.start.next() => format!("{unit} {} of {name}", only.start.line),
            _ => format!("{unit}s {} of {name}", ranges.iter().map(spell).collect::<Vec<_>>().join(", ")),
        }
    };
    let parts: Vec<_> = listed.chunk_by(|one, next| one.start.input == next.start.input).map(part).collect();
    parts.join("; ") + if listed.len() < ranges.len() { ", and more that --json lists" } else { "" }
}

/// Writes the values of `--lines` to a new temporary file, and returns the value that stands for them.
fn save(values: &[String]) -> Option<String> {
    let mut file = tempfile::Builder::new().prefix("eilbote-missing-").tempfile().ok()?;
    file.write_all((values.join("\n") + "\n").as_bytes()).ok()?;
    Some(format!("@{}", file.keep().ok()?.1.display()))
}

fn for_shell(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "@%+=:,./_-".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
