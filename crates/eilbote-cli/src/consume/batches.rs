//! The records in one partition's part of a fetch.

use std::collections::HashSet;
use std::ops::Range;

use eilbote_wire::batch::{self, Batch};
use eilbote_wire::envelope::Envelope;
use eilbote_wire::protocol::messages::fetch_response::PartitionData;

use super::output::Fetched;
use crate::failure::{Exit, Result};

/// The most that one batch may unpack to.
const MAX_UNPACKED: usize = 1 << 30;
/// The key of a marker that ends a transaction by aborting it: version 0, type 0.
const ABORT_MARKER: &[u8] = &[0; 4];

/// Hands `visit` the records whose offsets are in `wanted`, and moves its start past them. It leaves out markers, and
/// the transactions that the broker lists as aborted.
pub fn visit_records(
    topic: &str,
    data: &PartitionData,
    wanted: &mut Range<i64>,
    scratch: &mut Vec<u8>,
    visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>,
) -> Result<()> {
    let partition = data.partition_index;
    let damaged = |offset: i64, error: eilbote_wire::Error| {
        Exit::Failed.because(error).about(format_args!("{topic}, partition {partition}, offset {offset}"))
    };
    let mut aborted = Aborted::new(data);
    let mut bytes = data.records.as_deref().unwrap_or_default();
    while !wanted.is_empty() {
        let batch = match Batch::take(&mut bytes) {
            // A broker cuts the last batch off wherever the size limit falls.
            Err(eilbote_wire::Error::Truncated) => break,
            taken => taken.map_err(|error| damaged(wanted.start, error))?,
        };
        let header = batch.header;
        let damaged = |error| damaged(header.base_offset, error);
        batch.verify().map_err(damaged)?;
        let is_aborted = aborted.covers(&header);
        for record in batch.records(scratch, MAX_UNPACKED).map_err(damaged)? {
            let record = record.map_err(damaged)?;
            let offset = header.base_offset.saturating_add(record.position.offset_delta.into());
            if header.has(batch::CONTROL) {
                if record.fields.key == Some(ABORT_MARKER) {
                    aborted.open.remove(&header.producer_id);
                }
            } else if !is_aborted && wanted.contains(&offset) {
                let timestamp = Some(header.timestamp_of(&record.position)).filter(|timestamp| *timestamp >= 0);
                let (topic, partition, offset) = (Some(topic), Some(partition), Some(offset));
                let fields = record.fields;
                visit(&Envelope { topic, partition, partitions: None, offset, timestamp, fields, error: None })?;
            }
        }
        wanted.start = wanted.start.max(header.last_offset().saturating_add(1));
    }
    Ok(())
}

struct Aborted {
    /// First offset and producer of the aborted transactions still to come, the nearest last.
    ahead: Vec<(i64, i64)>,
    /// The producers whose aborted transaction we are in.
    open: HashSet<i64>,
}

impl Aborted {
    fn new(data: &PartitionData) -> Self {
        let listed = data.aborted_transactions.iter().flatten();
        let mut ahead: Vec<_> = listed.map(|aborted| (aborted.first_offset, aborted.producer_id.0)).collect();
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
