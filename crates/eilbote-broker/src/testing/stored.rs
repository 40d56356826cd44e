//! Reading back the records that a test cluster has stored.

use eilbote_wire::batch::{Batch, CONTROL, Header};

use crate::limits;
use crate::partition::{Isolation, Partition};

/// A record as a consumer would get it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// Its timestamp, in milliseconds.
    pub timestamp: i64,
    /// Its key; `None` is null.
    pub key: Option<Vec<u8>>,
    /// Its value; `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    /// Its headers, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl StoredRecord {
    /// The value as text, for assertions. Null is empty, and what is not UTF-8 is replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }
}

/// Shows `each` the batches that start before `end`.
pub(super) fn for_each_batch(partition: &Partition, end: i64, mut each: impl FnMut(Batch)) {
    let mut offset = partition.log.start_offset();
    while offset < end {
        let chunk = partition.log.read(offset, 1 << 20).expect("a log in memory is readable");
        chunk.batches().filter(|batch| batch.header.base_offset < end).for_each(&mut each);
        offset = chunk.next_offset;
    }
}

pub(super) fn records(partition: &Partition, index: i32, isolation: Isolation) -> Vec<StoredRecord> {
    let (watermarks, mut records, mut scratch) = (partition.watermarks(), Vec::new(), Vec::new());
    for_each_batch(partition, watermarks.visible_end(isolation), |batch| {
        let Header { base_offset, producer_id, .. } = batch.header;
        let aborted = || partition.producers().aborted(base_offset, base_offset + 1);
        let hidden = isolation == Isolation::Committed && aborted().iter().any(|txn| txn.producer_id == producer_id);
        if hidden || batch.header.has(CONTROL) {
            return;
        }
        let views = batch.records(&mut scratch, limits::DECOMPRESSED_BYTES).into_iter().flatten().flatten();
        let stored = views.map(|view| StoredRecord {
            partition: index,
            offset: base_offset + i64::from(view.position.offset_delta),
            timestamp: batch.header.timestamp_of(&view.position),
            key: view.fields.key.map(Vec::from),
            value: view.fields.value.map(Vec::from),
            headers: view.fields.headers.map(|(k, v)| (String::from_utf8_lossy(k).into(), v.map(Vec::from))).collect(),
        });
        records.extend(stored.filter(|record| record.offset >= watermarks.start));
    });
    records
}
