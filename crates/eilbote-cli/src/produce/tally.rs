//! What became of the records so far.

use eilbote::Ack;

use crate::failure::Failure;

/// A line of one of the inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub input: usize,
    pub line: u64,
}

/// The first record that was sent and not acknowledged.
#[derive(Debug)]
pub struct Gap {
    pub place: Place,
    pub delivered_before: u64,
    pub failure: Failure,
}

#[derive(Debug, Default)]
pub struct Tally {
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
    pub gap: Option<Gap>,
    topics: Vec<TopicTally>,
}

#[derive(Debug)]
struct TopicTally {
    name: String,
    partitions: Vec<PartitionTally>,
}

#[derive(Debug, Clone, Default)]
pub struct PartitionTally {
    pub records: u64,
    /// The first and the last.
    pub offsets: Option<(i64, i64)>,
}

impl Tally {
    /// Returns its index.
    pub fn add_topic(&mut self, name: &str) -> usize {
        self.topics.push(TopicTally { name: name.to_owned(), partitions: Vec::new() });
        self.topics.len() - 1
    }

    #[inline(always)]
    pub fn add(&mut self, topic: usize, ack: &Ack) {
        self.delivered += 1;
        let Ok(index) = usize::try_from(ack.partition) else { return };
        let partitions = &mut self.topics[topic].partitions;
        if index >= partitions.len() {
            partitions.resize(index + 1, PartitionTally::default());
        }
        let partition = &mut partitions[index];
        partition.records += 1;
        if let Some(offset) = ack.offset {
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
    }
}
