//! The part of the log that is being sent. All its records get a result before more is read, which bounds memory and
//! the duplicates after a crash.

use std::ops::Range;

use eilbote_log::Chunk;
use eilbote_wire::batch::HEADER_LEN;

use super::entry::{Entry, TimestampMode};
use crate::{Ack, Result};

pub(super) const MAX_BYTES: usize = 4 << 20;
pub(super) const MAX_RECORDS: usize = 1 << 16;

pub(super) enum ItemState {
    Pending,
    /// In Kafka, or refused for good.
    Settled(Result<Ack>),
    /// The result is on disk, and the receipt has it.
    Recorded,
}

pub(super) struct Item<'a> {
    pub offset: i64,
    pub entry: Entry<'a>,
    pub stage: ItemState,
}

pub(super) struct ReadAhead<'a> {
    pub items: Vec<Item<'a>>,
    /// The offset after its last record.
    pub end: i64,
    /// How many of its offsets have no record, because of damage.
    pub lost: u64,
    pub bytes: usize,
    pub timestamp_mode: TimestampMode,
    /// All items before this are settled.
    first_pending: usize,
}

impl<'a> ReadAhead<'a> {
    /// Up to [`MAX_RECORDS`] of the records in `chunk` that lie within `offsets`. The offsets in `recorded` have a
    /// result from an earlier run.
    pub fn new(chunk: &'a Chunk, offsets: Range<i64>, recorded: &[i64]) -> Self {
        let (mut items, mut end, mut bytes) = (Vec::new(), chunk.next_offset.min(offsets.end), 0);
        'batches: for batch in chunk.batches() {
            let mut body = &batch.bytes[HEADER_LEN..];
            let entries = std::iter::from_fn(|| Entry::take(&mut body, &batch.header));
            for (offset, entry) in (batch.header.base_offset..).zip(entries).filter(|(at, _)| *at >= offsets.start) {
                if offset >= end || items.len() == MAX_RECORDS {
                    end = end.min(offset);
                    break 'batches;
                }
                let stage =
                    if recorded.binary_search(&offset).is_ok() { ItemState::Recorded } else { ItemState::Pending };
                items.push(Item { offset, entry, stage });
            }
            bytes += batch.bytes.len();
        }
        let lost = (end - offsets.start) as u64 - items.len() as u64;
        Self { items, end, lost, bytes, timestamp_mode: TimestampMode::Captured, first_pending: 0 }
    }

    /// The index of the first item that has no result, if any has none.
    pub fn first_pending(&mut self) -> Option<usize> {
        self.first_pending += self.items[self.first_pending..].iter().take_while(|item| !item.is_pending()).count();
        (self.first_pending < self.items.len()).then_some(self.first_pending)
    }

    /// The offset before which the log is no longer needed, and the later offsets that are not needed either.
    pub fn progress(&self) -> (i64, Vec<i64>) {
        let is_needed = |item: &&Item| matches!(item.stage, ItemState::Pending | ItemState::Settled(Err(_)));
        let mut items = self.items.iter();
        let start = items.find(is_needed).map_or(self.end, |item| item.offset);
        (start, items.filter(|item| !is_needed(item)).map(|item| item.offset).collect())
    }
}

impl Item<'_> {
    pub fn is_pending(&self) -> bool {
        matches!(self.stage, ItemState::Pending)
    }
}
