//! Which lines of which inputs are meant, and how `--lines` spells that.

use std::collections::HashMap;
use std::ops::Range;

use super::Inputs;
use crate::failure::{Exit, Result};

const SYNTAX: &str = "expected lines such as 7,20-29,100- and in front perhaps FILE and a colon";

/// A line of one of the inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub input: usize,
    pub line: u64,
}

impl Place {
    pub const START: Self = Self::first_of(0);
    /// Behind all inputs.
    pub const END: Self = Self::first_of(usize::MAX);

    pub const fn first_of(input: usize) -> Self {
        Self { input, line: 1 }
    }

    pub fn next(self) -> Self {
        Self { line: self.line.saturating_add(1), ..self }
    }
}

/// Ranges in order, which do not touch. Each lies within one input, or runs to [`Place::END`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection(Vec<Range<Place>>);

impl Selection {
    pub fn from(start: Place) -> Self {
        Self::of(std::iter::once(start..Place::END))
    }

    pub fn of(ranges: impl IntoIterator<Item = Range<Place>>) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    /// Reads the values of `--lines`. `@PATH` stands for those in that file, one to a line.
    pub fn parse(values: &[String], inputs: &Inputs) -> Result<Self> {
        let bad = |cause: &dyn std::fmt::Display| Exit::Usage.because(cause).about("--lines");
        let indexes = inputs.indexes();
        let mut ranges = Vec::new();
        for value in values {
            let text = match value.strip_prefix('@').filter(|path| !names_lines(path, &indexes)) {
                Some(path) => std::fs::read_to_string(path).map_err(|error| bad(&format_args!("{path}: {error}")))?,
                None => value.clone(),
            };
            for spec in text.trim_start_matches('\u{feff}').lines().filter(|spec| !spec.trim().is_empty()) {
                let (name, lines) = spec.rsplit_once(':').map_or((None, spec), |(name, lines)| (Some(name), lines));
                let unknown = |name| bad(&format_args!("{name} is not among the inputs"));
                let input = name.map_or(Ok(0), |name| indexes.get(name).copied().ok_or_else(|| unknown(name)))?;
                for lines in lines.split(',') {
                    ranges.push(parse_range(input, lines).ok_or_else(|| bad(&SYNTAX))?);
                }
            }
        }
        if ranges.is_empty() { Err(bad(&SYNTAX)) } else { Ok(Self::of(ranges)) }
    }

    /// The values of `--lines` that select the same: one for each input.
    pub fn to_values(&self, inputs: &Inputs) -> Vec<String> {
        let value = |ranges: &[Range<Place>]| {
            let input = ranges[0].start.input;
            let is_named = inputs.list.len() > 1 || inputs.has_folder;
            let name = if is_named { format!("{}:", inputs.list[input]) } else { String::new() };
            name + &ranges.iter().map(spell).collect::<Vec<_>>().join(",")
        };
        self.by_input().map(value).collect()
    }

    pub fn ranges(&self) -> &[Range<Place>] {
        &self.0
    }

    pub fn by_input(&self) -> impl Iterator<Item = &[Range<Place>]> {
        self.0.chunk_by(|one, next| one.start.input == next.start.input)
    }

    /// The first range that has `place` or anything behind it.
    pub fn range_from(&self, place: Place) -> Option<Range<Place>> {
        self.0.get(self.0.partition_point(|range| range.end <= place)).cloned()
    }

    pub fn touches(&self, input: usize) -> bool {
        self.range_from(Place::first_of(input)).is_some_and(|range| range.start.input <= input)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let parts = self.0.iter().flat_map(|range| {
            let later = &other.0[other.0.partition_point(|it| it.end <= range.start)..];
            let overlapping = later.iter().take_while(|it| it.start < range.end);
            overlapping.map(|it| it.start.max(range.start)..it.end.min(range.end))
        });
        Self(parts.collect())
    }
}

/// `7`, `20-29` or `100-`.
pub fn spell(range: &Range<Place>) -> String {
    let (first, last) = (range.start.line, range.end.line - 1);
    match range.end {
        Place::END => format!("{first}-"),
        _ if first == last => first.to_string(),
        _ => format!("{first}-{last}"),
    }
}

fn parse_range(input: usize, text: &str) -> Option<Range<Place>> {
    let place = |line: &str| Some(Place { input, line: line.trim().parse().ok().filter(|line| *line > 0)? });
    let range = match text.trim().split_once('-') {
        Some((first, "")) => place(first)?..Place::END,
        Some((first, last)) => place(first)?..place(last)?.next(),
        None => place(text)?..place(text)?.next(),
    };
    (!range.is_empty()).then_some(range)
}

/// An input's own name may start with `@`.
fn names_lines(behind_at: &str, indexes: &HashMap<String, usize>) -> bool {
    behind_at.rsplit_once(':').is_some_and(|(name, _)| indexes.contains_key(&format!("@{name}")))
}
