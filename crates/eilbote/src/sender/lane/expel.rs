//! Failing the records that the broker blames, and none of their batch's others.

use super::Lane;
use crate::accumulator::Batch;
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
fn without(batch: Batch, culprits: Vec<Culprit>) -> Batch {
    let mut batch = batch.retain(|record| find(&culprits, record).is_none());
    batch.promise.expel(culprits);
    batch
}
