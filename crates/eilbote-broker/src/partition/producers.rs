//! What a partition remembers of its producers: their last batches, and their open and aborted transactions.

use std::collections::{BTreeMap, HashMap, VecDeque};

use eilbote_wire::batch::{Batch, CONTROL, Header, TRANSACTIONAL};
use serde::{Deserialize, Serialize};

use super::marker::{self, Outcome};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, refuse};

/// How many batches of each producer are recognised when they come again, as in Kafka.
const WINDOW: usize = 5;

/// Where a batch was stored.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Written {
    pub offset: i64,
    pub timestamp: i64,
    first_sequence: i32,
    next_sequence: i32,
}

impl Written {
    pub fn new(header: &Header, offset: i64) -> Self {
        let next_sequence = header.base_sequence.wrapping_add(header.last_offset_delta).wrapping_add(1) & i32::MAX;
        Self { offset, timestamp: header.max_timestamp, first_sequence: header.base_sequence, next_sequence }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Aborted {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// No transaction that is aborted later starts before this.
    stable_offset: i64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    recent: VecDeque<Written>,
    seen_ms: i64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Producers {
    /// All of this follows from the batches before this offset.
    pub end_offset: i64,
    /// The greatest leader epoch in those batches. Consumers treat a leader with a lower one as stale.
    pub leader_epoch: i32,
    by_id: HashMap<i64, Producer>,
    /// From a producer's id to the first offset of its open transaction.
    open: BTreeMap<i64, i64>,
    /// In the order of their markers.
    aborted: Vec<Aborted>,
}

impl Producers {
    /// Checks that a batch is its producer's next. If it was stored before, says where.
    pub fn check(&self, header: &Header) -> ApiResult<Option<Written>> {
        let Some(producer) = self.by_id.get(&header.producer_id) else { return Ok(None) };
        let (epoch, new) = (header.producer_epoch, Written::new(header, -1));
        if epoch < producer.epoch {
            return refuse(InvalidProducerEpoch, format!("epoch {epoch} is older than {}", producer.epoch));
        }
        let mut recent = producer.recent.iter().filter(|_| epoch == producer.epoch);
        let expected = recent.clone().next_back().map_or(0, |last| last.next_sequence);
        let same = |old: &&Written| (old.first_sequence, old.next_sequence) == (new.first_sequence, new.next_sequence);
        if let Some(old) = recent.find(same) {
            Ok(Some(*old))
        } else if new.first_sequence != expected {
            refuse(OutOfOrderSequenceNumber, format!("expected sequence {expected}, not {}", new.first_sequence))
        } else if !header.has(TRANSACTIONAL) && self.open.contains_key(&header.producer_id) {
            refuse(InvalidTxnState, "a producer with an open transaction wrote outside it")
        } else {
            Ok(None)
        }
    }

    /// Notes a batch that could not be stored. If it was its producer's first, the next batch would otherwise look like
    /// that of a forgotten producer, be accepted, and overtake it.
    pub fn expect(&mut self, header: &Header, now_ms: i64) {
        if header.producer_id >= 0 && header.base_sequence == 0 {
            let new = Producer { epoch: header.producer_epoch, recent: VecDeque::new(), seen_ms: now_ms };
            self.by_id.entry(header.producer_id).or_insert(new);
        }
    }

    pub fn knows(&self, producer_id: i64) -> bool {
        self.by_id.contains_key(&producer_id)
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn last_seen_ms(&self) -> impl Iterator<Item = i64> {
        self.by_id.values().map(|producer| producer.seen_ms)
    }

    /// Takes note of a batch that is stored at `offset`.
    pub fn apply(&mut self, batch: &Batch, offset: i64, now_ms: i64) {
        let (header, producer_id) = (&batch.header, batch.header.producer_id);
        self.end_offset = offset + i64::from(header.last_offset_delta) + 1;
        self.leader_epoch = self.leader_epoch.max(header.leader_epoch);
        if producer_id < 0 {
            return;
        }
        let producer = self.by_id.entry(producer_id).or_default();
        producer.seen_ms = now_ms;
        if header.producer_epoch > producer.epoch {
            producer.epoch = header.producer_epoch;
            producer.recent.clear();
        }
        if !header.has(CONTROL) {
            producer.recent.drain(..(producer.recent.len() + 1).saturating_sub(WINDOW));
            producer.recent.push_back(Written::new(header, offset));
            if header.has(TRANSACTIONAL) {
                self.open.entry(producer_id).or_insert(offset);
            }
        } else if let Some(outcome) = marker::parse(batch)
            && let Some(first_offset) = self.open.remove(&producer_id)
            && outcome == Outcome::Abort
        {
            let stable_offset = self.stable_offset();
            self.aborted.push(Aborted { producer_id, first_offset, marker_offset: offset, stable_offset });
        }
    }

    /// Every transaction before this offset has ended.
    pub fn stable_offset(&self) -> i64 {
        self.open.values().copied().min().unwrap_or(self.end_offset)
    }

    /// The producers with an open transaction: id and epoch.
    pub fn with_open_transaction(&self) -> impl Iterator<Item = (i64, i16)> {
        self.open.keys().filter_map(|id| Some((*id, self.by_id.get(id)?.epoch)))
    }

    /// The aborted transactions that reach into `from..to`.
    pub fn aborted(&self, from: i64, to: i64) -> Vec<Aborted> {
        let later = &self.aborted[self.aborted.partition_point(|aborted| aborted.marker_offset < from)..];
        let count = later.iter().position(|aborted| aborted.stable_offset >= to).map_or(later.len(), |last| last + 1);
        later[..count].iter().filter(|aborted| aborted.first_offset < to).copied().collect()
    }

    /// Forgets the producers that were last seen before `time_ms` and have no open transaction.
    pub fn forget_idle(&mut self, time_ms: i64) {
        self.by_id.retain(|id, producer| producer.seen_ms >= time_ms || self.open.contains_key(id));
        self.by_id.shrink_to(2 * self.by_id.len());
    }

    /// Keeps only the last batch of each producer, as Kafka does when it loads a snapshot.
    pub fn forget_older_batches(&mut self) {
        self.by_id
            .values_mut()
            .for_each(|producer| drop(producer.recent.drain(..producer.recent.len().saturating_sub(1))));
    }

    pub fn forget_aborted_before(&mut self, offset: i64) {
        self.aborted.retain(|aborted| aborted.marker_offset >= offset);
    }
}
