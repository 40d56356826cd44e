//! Failing the records that the broker blames, and none of their batch's others.

use std::sync::Arc;

use eilbote_wire::batch::Builder;
use eilbote_wire::record::Records;

use super::Lane;
use crate::accumulator::{BATCH_OVERHEAD, Batch};
use crate::config::{AfterFailure, Settings};
use crate::sender::answer::Culprit;

impl Lane {
    /// Takes the culprits out of the batch at `index`, which has several records and is not in the log.
    pub(super) fn expel(&mut self, index: usize, mut culprits: Vec<Culprit>, settings: &Settings) {
        let count = self.entries[index].batch.header.count as usize;
        culprits.retain(|(culprit, _)| *culprit < count);
        if culprits.is_empty() {
            self.replace(index, Batch::halve);
        } else if settings.after_failure == AfterFailure::Halt {
            self.cut_around(index, &culprits);
        } else {
            // A batch cannot be empty, so if all are to blame the last stays and fails as the batch.
            let last = if culprits.len() == count { culprits.pop() } else { None };
            self.replace(index, |batch| vec![without(batch, culprits)]);
            if let Some((_, error)) = last {
                self.entries[index].fail(error);
            }
        }
    }

    /// Fails each culprit as a batch of its own, so that strict mode halts what lies behind the first.
    fn cut_around(&mut self, index: usize, culprits: &[Culprit]) {
        let blame = |record| find(culprits, record);
        let count = self.replace(index, |batch| batch.split(|record, _| blame(record).or(blame(record - 1)).is_some()));
        let mut first_record = 0;
        for piece in self.entries.range_mut(index..index + count) {
            if let Some(culprit) = blame(first_record) {
                piece.fail(culprits[culprit].1.clone());
            }
            first_record += piece.batch.header.count as usize;
        }
    }
}

fn find(culprits: &[Culprit], record: usize) -> Option<usize> {
    culprits.binary_search_by_key(&record, |(culprit, _)| *culprit).ok()
}

/// The other records as one uncompressed batch. Cut apart, they would take a round trip for each culprit.
fn without(mut batch: Batch, culprits: Vec<Culprit>) -> Batch {
    const OWN: &str = "we can read what we wrote";
    let (packed, mut scratch) = (batch.body.pieces().collect::<Vec<_>>().concat(), Vec::new());
    let raw = batch.header.codec().and_then(|codec| codec.decompress(&packed, &mut scratch, batch.raw_len));
    let mut builder = Builder::default();
    for (_, record) in Records(raw.expect(OWN)).enumerate().filter(|(index, _)| find(&culprits, *index).is_none()) {
        let record = record.expect(OWN);
        builder.push(batch.header.timestamp_of(&record.position), &record.fields);
    }
    batch.promise.expel(culprits);
    let body = Arc::new(batch.body.replacement(builder.body(), BATCH_OVERHEAD));
    Batch { header: builder.header, body, raw_len: builder.header.body_len, ..batch }
}
