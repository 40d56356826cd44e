//! What arrived, and what was wrong with it.

use std::collections::HashMap;
use std::fmt::{self, Display};

use kafka_protocol::messages::TopicName;
use tools::BatchHeader;

#[derive(Default)]
pub struct Ledger {
    /// Those of a transaction count once it is committed.
    records: u64,
    uncommitted: u64,
    commits: u64,
    batches: u64,
    bytes: u64,
    bad_crc: u64,
    bad_sequence: u64,
    not_idempotent: u64,
    producers: i64,
    /// By topic, and then by producer, epoch and partition.
    next_sequence: HashMap<TopicName, HashMap<(i64, i16, i32), i32>>,
}

impl Ledger {
    pub fn new_producer(&mut self) -> i64 {
        self.producers += 1;
        self.producers
    }

    /// Checks and counts a batch, and returns an offset for it.
    pub fn add(&mut self, topic: &TopicName, partition: i32, bytes: &[u8]) -> i64 {
        let batch = BatchHeader::parse(bytes).filter(|batch| batch.len == bytes.len()).expect("one whole batch");
        self.bad_crc += u64::from(crc_fast::crc32_iscsi(&bytes[BatchHeader::CRC_END..]) != batch.crc);
        *(if batch.transactional { &mut self.uncommitted } else { &mut self.records }) += batch.count as u64;
        self.batches += 1;
        self.bytes += bytes.len() as u64;
        if batch.producer < 0 {
            self.not_idempotent += 1;
            return 0;
        }
        if !self.next_sequence.contains_key(topic) {
            // A copy, because the name borrows the request's whole buffer.
            self.next_sequence.insert(TopicName(topic.to_string().into()), HashMap::new());
        }
        let next = batch.sequence.wrapping_add(batch.count) & i32::MAX;
        let expected =
            self.next_sequence.get_mut(topic).unwrap().insert((batch.producer, batch.epoch, partition), next);
        self.bad_sequence += u64::from(expected.unwrap_or(0) != batch.sequence);
        batch.sequence.into()
    }

    pub fn end_transaction(&mut self, committed: bool) {
        let records = std::mem::take(&mut self.uncommitted);
        if committed {
            self.records += records;
            self.commits += 1;
        }
    }
}

/// As JSON.
impl Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            ("records", self.records),
            ("commits", self.commits),
            ("batches", self.batches),
            ("bytes", self.bytes),
            ("bad_crc", self.bad_crc),
            ("bad_sequence", self.bad_sequence),
            ("not_idempotent", self.not_idempotent),
        ];
        write!(f, "{{{}}}", counts.map(|(name, count)| format!(r#""{name}":{count}"#)).join(","))
    }
}
