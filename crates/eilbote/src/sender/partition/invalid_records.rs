//! Failing the records that the broker blames, and none of their batch's others.

use super::PartitionState;
use crate::accumulator::Batch;
use crate::config::{AfterFailure, Settings};
use crate::sender::produce::RecordError;

impl PartitionState {
    /// Takes the invalid records out of the batch at `index`, which has several records and is not in the log.
    pub(super) fn drop_invalid_records(
        &mut self,
        index: usize,
        mut record_errors: Vec<RecordError>,
        settings: &Settings,
    ) {
        let count = self.entries[index].batch.header.count as usize;
        record_errors.retain(|(invalid, _)| *invalid < count);
        if record_errors.is_empty() {
            self.replace(index, Batch::halve);
        } else if settings.after_failure == AfterFailure::Halt {
            self.cut_around(index, &record_errors);
        } else {
            // The others stay one batch. Cut apart, they would take a round trip for each invalid record.
            // A batch cannot be empty, so if all are to blame the last stays and fails as the batch.
            let last = if record_errors.len() == count { record_errors.pop() } else { None };
            self.replace(index, |batch| vec![batch.without(record_errors)]);
            if let Some((_, error)) = last {
                self.entries[index].fail(error);
            }
        }
    }

    /// Fails each invalid record as a batch of its own, so that strict mode halts what lies behind the first.
    fn cut_around(&mut self, index: usize, record_errors: &[RecordError]) {
        let blame = |record| find(record_errors, record);
        let count = self.replace(index, |batch| batch.split(|record, _| blame(record).or(blame(record - 1)).is_some()));
        let mut first_record = 0;
        for piece in self.entries.range_mut(index..index + count) {
            if let Some(invalid) = blame(first_record) {
                piece.fail(record_errors[invalid].1.clone());
            }
            first_record += piece.batch.header.count as usize;
        }
    }
}

fn find(record_errors: &[RecordError], record: usize) -> Option<usize> {
    record_errors.binary_search_by_key(&record, |(invalid, _)| *invalid).ok()
}
