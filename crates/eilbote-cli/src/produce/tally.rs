//! What became of the records so far.

use std::ops::Range;

use super::target::Presence;
use crate::console::{self, counted};
use crate::failure::Failure;
use crate::input::Place;

/// Lines whose records were sent and not acknowledged, with no acknowledged or rejected one between them.
#[derive(Debug)]
pub struct Missing {
    pub lines: Range<Place>,
    /// Whether they may have been written all the same.
    pub in_doubt: bool,
    pub delivered_before: u64,
    pub rejected_before: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// Sent, spooled or checked.
    pub taken: u64,
    /// In a dry run, the records that passed.
    pub delivered: u64,
    /// Not written, bad lines included.
    pub failed: u64,
    /// Possibly written.
    pub unknown: u64,
    /// The failed ones that are in the rejects file.
    pub rejected: u64,
    /// With a spool, the records that wait in it.
    pub spooled: Option<u64>,
    /// Empty lines.
    pub skipped: u64,
    pub bytes_read: u64,
    /// Read when the load stopped, and never looked at.
    pub bytes_held: usize,
    /// In the order of the input.
    pub missing: Vec<Missing>,
    /// Why the first of them is missing.
    pub first_failure: Option<Failure>,
    /// The topics that were created for the load, with their numbers of partitions.
    pub created: Vec<(String, usize)>,
    topics: Vec<TopicTally>,
}

#[derive(Debug)]
struct TopicTally {
    name: String,
    /// Before the load.
    presence: Presence,
    partitions: Vec<PartitionTally>,
}

#[derive(Debug, Clone, Default)]
pub struct PartitionTally {
    pub records: u64,
    /// The first and the last.
    pub offsets: Option<(i64, i64)>,
}

impl Tally {
    /// Topics are known by their index from then on.
    pub fn add_topic(&mut self, name: &str, presence: Presence) {
        self.topics.push(TopicTally { name: name.to_owned(), presence, partitions: Vec::new() });
    }

    /// The topics that did not exist when the load came to them.
    pub fn missing_topics(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().filter(|topic| topic.presence == Presence::Missing).map(|topic| &topic.name[..])
    }

    /// Says so even with `--quiet`: the name may be mistyped.
    pub fn note_creation(&mut self, topic: &str, partitions: usize) {
        console::say(format_args!("Created topic {topic} with {}.", counted(partitions as u64, "partition")));
        self.created.push((topic.to_owned(), partitions));
    }

    pub fn add_missing(&mut self, place: Place, in_doubt: bool) {
        let (lines, delivered_before, rejected_before) = (place..place.next(), self.delivered, self.rejected);
        let goes_on = |last: &Missing| last.lines.end.input == place.input && last.in_doubt == in_doubt;
        if self.missing.last().is_some_and(|last| goes_on(last) && self.has_settled_nothing_since(last)) {
            self.missing.last_mut().into_iter().for_each(|last| last.lines.end = lines.end);
        } else {
            self.missing.push(Missing { lines, in_doubt, delivered_before, rejected_before });
        }
    }

    /// Whether no line behind `missing` was delivered or rejected.
    pub fn has_settled_nothing_since(&self, missing: &Missing) -> bool {
        (missing.delivered_before, missing.rejected_before) == (self.delivered, self.rejected)
    }

    #[inline(always)]
    pub fn add(&mut self, topic: usize, partition: Option<i32>, offset: Option<i64>) {
        self.delivered += 1;
        let Some(Ok(index)) = partition.map(usize::try_from) else { return };
        let partitions = &mut self.topics[topic].partitions;
        if index >= partitions.len() {
            partitions.resize(index + 1, PartitionTally::default());
        }
        let partition = &mut partitions[index];
        partition.records += 1;
        if let Some(offset) = offset {
            partition.offsets.get_or_insert((offset, offset)).1 = offset;
        }
    }

    /// Each partition that got records, with its topic and number.
    pub fn stored(&self) -> impl Iterator<Item = (&str, usize, &PartitionTally)> {
        self.topics.iter().flat_map(|topic| {
            let used = topic.partitions.iter().enumerate().filter(|(_, partition)| partition.records > 0);
            used.map(|(number, partition)| (topic.name.as_str(), number, partition))
        })
    }

    /// Counts all that the broker took as failed, or as unknown: the transaction it belongs to did not commit.
    pub fn take_back(&mut self, in_doubt: bool) {
        let taken = std::mem::take(&mut self.delivered) + std::mem::take(&mut self.unknown);
        *if in_doubt { &mut self.unknown } else { &mut self.failed } += taken;
        self.topics.clear();
        self.missing.clear();
    }
}
