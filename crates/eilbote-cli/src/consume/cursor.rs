//! Where each partition starts and ends, and how far it has been read.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use eilbote::admin::{Admin, Position, TopicInfo};
use eilbote::client::Isolation;

use super::offset::Start;
use super::selection::Selection;
use super::settings::{Reset, Settings};
use crate::console;
use crate::failure::{Exit, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    /// The next offset to fetch.
    pub next: i64,
    /// The lowest offset to print, for a start that the partition has not reached yet.
    pub floor: i64,
    pub end: i64,
    /// Whether the last fetch found an open transaction at `next`.
    pub is_blocked: bool,
}

impl Cursor {
    /// From `next` on, without an end.
    pub fn at(next: i64) -> Self {
        Self { next, floor: 0, end: i64::MAX, is_blocked: false }
    }

    pub fn is_done(&self) -> bool {
        self.next.max(self.floor) >= self.end
    }
}

/// What a partition holds.
pub struct Extent {
    first: i64,
    /// Where an open transaction begins, if those are not shown, or else the end.
    visible_end: i64,
    end: i64,
}

impl Extent {
    pub fn of_each(admin: &Admin, topic: &TopicInfo, isolation: Isolation) -> eilbote::Result<BTreeMap<i32, Self>> {
        let list = |position| admin.list_offsets_blocking(topic, position);
        // In this order none is beyond the next, however the partition moves meanwhile.
        let firsts = list(Position::First)?;
        let stable = if isolation == Isolation::Committed { list(Position::CommittedEnd)? } else { BTreeMap::new() };
        let extent = |(partition, end)| {
            let first = firsts.get(&partition).copied().unwrap_or(0);
            let visible_end = stable.get(&partition).copied().unwrap_or(end).max(first);
            (partition, Self { first, visible_end, end })
        };
        Ok(list(Position::End)?.into_iter().map(extent).collect())
    }

    pub fn offsets(&self) -> RangeInclusive<i64> {
        self.first..=self.end
    }

    /// Where to read in place of `offset`, which `place` does not have.
    pub fn reset(&self, place: &str, offset: i64, reset: Reset) -> Result<i64> {
        let problem = match offset < self.first {
            true => format!("{place}: offset {offset} is deleted, and the first one left is {}", self.first),
            false => format!("{place}: offset {offset} is beyond the end, which is {}", self.end),
        };
        let next = match reset {
            Reset::Earliest => self.first,
            Reset::Latest => self.visible_end,
            Reset::Fail => {
                let advice = match offset < self.first {
                    true => "-X auto.offset.reset=earliest goes on with what is left",
                    false => "`eilbote topics describe` shows each partition's offsets",
                };
                return Err(Exit::Failed.because(format_args!("{problem}; {advice}")));
            }
        };
        // Also under --quiet, since nothing else shows that records are missing.
        console::say(format_args!("warning: {problem}; going on at {next}, as auto.offset.reset says"));
        Ok(next)
    }
}

/// A cursor for each of `topic`'s partitions.
pub fn place(
    admin: &Admin,
    topic: &TopicInfo,
    selection: &Selection,
    settings: Settings,
) -> Result<BTreeMap<i32, Cursor>> {
    let extents = Extent::of_each(admin, topic, settings.isolation)?;
    let by_time = offsets_for_times(admin, topic, selection)?;
    let is_shared = |partition| !selection.own_starts.contains_key(&partition);
    let longest = extents.iter().filter(|(partition, _)| is_shared(**partition)).map(|(_, extent)| extent.end).max();
    let mut cursors = BTreeMap::new();
    for (&partition, extent) in &extents {
        let mut cursor = match selection.start_of(partition) {
            Start::Beginning => Cursor::at(extent.first),
            Start::End => Cursor::at(extent.visible_end),
            Start::BeforeEnd(count) => Cursor::at(extent.visible_end.saturating_sub(count).max(extent.first)),
            Start::Time(_) => Cursor::at(by_time.get(&partition).map_or(extent.end, |at| extent.end.min(*at))),
            Start::Offset(offset) if extent.offsets().contains(&offset) => Cursor::at(offset),
            // Partitions differ in length, so one offset for all is wrong only if it is beyond each of them.
            Start::Offset(offset) if offset > extent.end && is_shared(partition) && Some(offset) <= longest => {
                Cursor { floor: offset, ..Cursor::at(extent.end) }
            }
            Start::Offset(offset) => {
                Cursor::at(extent.reset(&format!("{}, partition {partition}", topic.name), offset, settings.reset)?)
            }
        };
        if !selection.follows {
            cursor.end = extent.end;
        }
        cursors.insert(partition, cursor);
    }
    Ok(cursors)
}

/// For the partitions that start at a time and have a record that late.
fn offsets_for_times(admin: &Admin, topic: &TopicInfo, selection: &Selection) -> Result<BTreeMap<i32, i64>> {
    let time_of = |partition| if let Start::Time(time) = selection.start_of(partition) { Some(time) } else { None };
    let mut offsets = BTreeMap::new();
    for time in topic.partitions.iter().filter_map(|info| time_of(info.partition)).collect::<BTreeSet<_>>() {
        let part = only(topic, |partition| time_of(partition) == Some(time));
        offsets.extend(admin.list_offsets_blocking(&part, Position::Time(time))?);
    }
    Ok(offsets)
}

pub fn only(topic: &TopicInfo, is_wanted: impl Fn(i32) -> bool) -> TopicInfo {
    let mut topic = topic.clone();
    topic.partitions.retain(|info| is_wanted(info.partition));
    topic
}
