//! The records in one partition's part of a fetch.

use std::collections::HashSet;

use eilbote::client::FetchedPartition;
use eilbote_wire::batch::{self, Batch};
use eilbote_wire::record::{Fields, Headers};

use super::cursor::Cursor;
use super::selection::Selection;
use crate::failure::{Exit, Failure, Result};

/// What a batch may unpack to at first, and at the very most.
const USUAL_UNPACKED: usize = 16 << 20;
const MAX_UNPACKED: usize = 1 << 30;
/// The key of a marker that ends a transaction by aborting it: version 0, type 0.
const ABORT_MARKER: &[u8] = &[0; 4];

/// What all records of one response share.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub selection: &'a Selection,
    /// How many the topic has.
    pub partitions: i32,
    pub broker: i32,
}

/// A record that was fetched.
pub struct Fetched<'a> {
    pub source: Source<'a>,
    pub batch: &'a batch::Header,
    pub partition: i32,
    pub offset: i64,
    /// -1 if it has none.
    pub timestamp: i64,
    pub fields: Fields<'a, Headers<'a>>,
    /// How many bytes the fields take in the batch.
    pub encoded_len: usize,
}

impl<'a> Fetched<'a> {
    pub fn topic(&self) -> &'a str {
        &self.source.selection.topic
    }

    pub fn blame(&self, failure: Failure) -> Failure {
        blame(self.topic(), self.partition, self.offset, failure)
    }
}

fn blame(topic: &str, partition: i32, offset: i64, failure: Failure) -> Failure {
    failure.about(format_args!("{topic}, partition {partition}, offset {offset}"))
}

/// Unpacks batches into memory that was set aside beforehand, since running out within a codec would abort the process.
pub struct Unpacker {
    scratch: Vec<u8>,
    limit: usize,
}

impl Default for Unpacker {
    fn default() -> Self {
        Self { scratch: Vec::new(), limit: USUAL_UNPACKED }
    }
}

impl Unpacker {
    /// Hands `visit` the selected records at `cursor`, and moves it past them. It leaves out markers, and the
    /// transactions that the broker lists as aborted.
    pub fn visit_records(
        &mut self,
        source: Source<'_>,
        partition: i32,
        data: &FetchedPartition,
        cursor: &mut Cursor,
        visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        let selection = source.selection;
        let mut aborted = Aborted::new(data);
        let mut bytes = &data.batches[..];
        while !cursor.is_done() {
            let (next, rest) = (cursor.next, bytes);
            let blame = |failure| blame(&selection.topic, partition, next, failure);
            let damaged = |error| blame(Exit::Failed.because(error));
            let batch = match Batch::take(&mut bytes) {
                // A broker cuts the last batch off wherever the size limit falls.
                Err(eilbote_wire::Error::Truncated) => break,
                taken => taken.map_err(damaged)?,
            };
            batch.verify().map_err(damaged)?;
            let records = match batch.records(&mut self.scratch, self.limit) {
                Err(eilbote_wire::Error::TooLarge(_)) => {
                    self.grow().map_err(blame)?;
                    bytes = rest;
                    continue;
                }
                unpacked => unpacked.map_err(damaged)?,
            };
            let header = &batch.header;
            let (is_aborted, from) = (aborted.covers(header), next.max(cursor.floor));
            for record in records {
                let record = record.map_err(damaged)?;
                let offset = header.base_offset.saturating_add(record.position.offset_delta.into());
                let timestamp = header.timestamp_of(&record.position);
                if header.has(batch::CONTROL) {
                    if record.fields.key == Some(ABORT_MARKER) {
                        aborted.open.remove(&header.producer_id);
                    }
                } else if !is_aborted && (from..cursor.end).contains(&offset) {
                    if selection.stop_time.is_some_and(|stop| timestamp >= stop) {
                        cursor.end = offset;
                    } else if selection.window.contains(&timestamp) {
                        let (fields, encoded_len) = (record.fields, record.position.fields_len);
                        visit(&Fetched { source, batch: header, partition, offset, timestamp, fields, encoded_len })?;
                    }
                }
            }
            cursor.next = next.max(header.last_offset().saturating_add(1));
        }
        Ok(())
    }

    /// Gives back what a large batch took, which the next reply may need.
    pub fn shrink(&mut self) {
        if self.limit > USUAL_UNPACKED {
            *self = Self::default();
        }
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let too_large = format!("its batch unpacks to more than {} MiB", self.limit >> 20);
        if self.limit >= MAX_UNPACKED {
            return Err(Exit::Failed.because(too_large));
        }
        (self.scratch, self.limit) = (Vec::new(), self.limit * 2);
        // A codec goes a little past the limit to find that it is too low.
        let reserved = self.scratch.try_reserve_exact(self.limit + 4096);
        reserved.map_err(|_| Exit::Failed.because(format_args!("{too_large}, and there is not enough memory for that")))
    }
}

struct Aborted {
    /// First offset and producer of the aborted transactions still to come, the nearest last.
    ahead: Vec<(i64, i64)>,
    /// The producers whose aborted transaction we are in.
    open: HashSet<i64>,
}

impl Aborted {
    fn new(data: &FetchedPartition) -> Self {
        let mut ahead: Vec<_> =
            data.aborted.iter().map(|aborted| (aborted.first_offset, aborted.producer_id)).collect();
        ahead.sort_unstable_by(|a, b| b.cmp(a));
        Self { ahead, open: HashSet::new() }
    }

    /// Whether the next batch is part of an aborted transaction.
    fn covers(&mut self, header: &batch::Header) -> bool {
        while let Some((_, producer)) = self.ahead.pop_if(|(first, _)| *first <= header.last_offset()) {
            self.open.insert(producer);
        }
        header.has(batch::TRANSACTIONAL) && self.open.contains(&header.producer_id)
    }
}
