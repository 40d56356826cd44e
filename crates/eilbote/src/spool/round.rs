//! A stretch of the log that is dealt with in full before the next is read. That bounds memory and repeats.

use std::ops::Range;

use eilbote_log::Chunk;
use eilbote_wire::batch::HEADER_LEN;

use super::entry::{Entry, Stamping};
use crate::{Ack, Result};

pub(super) const MAX_BYTES: usize = 4 << 20;
pub(super) const MAX_RECORDS: usize = 1 << 16;

pub(super) enum Stage {
    Open,
    /// In Kafka, or refused for good.
    Settled(Result<Ack>),
    /// The disk and the receipt know.
    Recorded,
}

pub(super) struct Item<'a> {
    pub offset: i64,
    pub entry: Entry<'a>,
    pub stage: Stage,
}

pub(super) struct Round<'a> {
    pub items: Vec<Item<'a>>,
    /// The offset behind it.
    pub end: i64,
    /// How many of its offsets have no record, because of damage.
    pub lost: u64,
    pub bytes: usize,
    pub stamping: Stamping,
    /// All items before this are settled.
    first_open: usize,
}

impl<'a> Round<'a> {
    /// The first of the records in `chunk` that lie within `offsets`. Those in `recorded` are done with already.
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
                let stage = if recorded.binary_search(&offset).is_ok() { Stage::Recorded } else { Stage::Open };
                items.push(Item { offset, entry, stage });
            }
            bytes += batch.bytes.len();
        }
        let lost = (end - offsets.start) as u64 - items.len() as u64;
        Self { items, end, lost, bytes, stamping: Stamping::Captured, first_open: 0 }
    }

    /// The index of the first item that has no result, if any has none.
    pub fn first_open(&mut self) -> Option<usize> {
        self.first_open += self.items[self.first_open..].iter().take_while(|item| !item.is_open()).count();
        (self.first_open < self.items.len()).then_some(self.first_open)
    }

    /// The offset before which the log is no longer needed, and the offsets behind it that are not either.
    pub fn progress(&self) -> (i64, Vec<i64>) {
        let is_needed = |item: &&Item| matches!(item.stage, Stage::Open | Stage::Settled(Err(_)));
        let mut items = self.items.iter();
        let start = items.find(is_needed).map_or(self.end, |item| item.offset);
        (start, items.filter(|item| !is_needed(item)).map(|item| item.offset).collect())
    }
}

impl Item<'_> {
    pub fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open)
    }
}
