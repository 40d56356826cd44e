//! What a test can see of a cluster: the requests that came, and the records that were stored.

use std::time::Instant;

use eilbote_wire::batch::{Batch, CONTROL, Header};

use crate::partition::{Isolation, Partition};
use crate::{ApiKey, limits};

/// A request that reached a node, whatever became of it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SeenRequest {
    /// Its kind.
    pub api: ApiKey,
    /// The version of that API.
    pub version: i16,
    /// The node it came to.
    pub node: i32,
    /// The same for all requests on one connection, and for no others.
    pub connection: u64,
    /// The client's `client.id`.
    pub client_id: String,
    /// Its size.
    pub bytes: usize,
    /// When the node had read it.
    pub at: Instant,
    /// The topics and partitions that it names.
    pub subjects: Vec<Subject>,
}

impl SeenRequest {
    /// The headers of the batches in a Produce request.
    pub fn batches(&self) -> impl Iterator<Item = Header> {
        self.subjects.iter().filter_map(|subject| subject.batch)
    }
}

/// A topic or partition that a request names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subject {
    /// The topic's name; empty if the request gave an unknown id.
    pub topic: String,
    /// `None` if the request is about the whole topic.
    pub partition: Option<i32>,
    /// The header of the batch that a Produce request carries for it.
    pub batch: Option<Header>,
}

impl Subject {
    pub(crate) fn topic(topic: &str) -> Self {
        // The name is repeated for each partition, and no legal one is longer.
        Self { topic: topic.chars().take(255).collect(), partition: None, batch: None }
    }

    pub(crate) fn partition(topic: &str, partition: i32) -> Self {
        Self { partition: Some(partition), ..Self::topic(topic) }
    }
}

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
    let (marks, mut records, mut scratch) = (partition.marks(), Vec::new(), Vec::new());
    for_each_batch(partition, marks.visible_end(isolation), |batch| {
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
        records.extend(stored.filter(|record| record.offset >= marks.start));
    });
    records
}
