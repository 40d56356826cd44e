//! The control batch that ends a transaction in a partition.

use eilbote_wire::batch::{Batch, Builder, CONTROL, TRANSACTIONAL};
use eilbote_wire::record::Fields;
use serde::{Deserialize, Serialize};

use crate::now_ms;
use crate::transactions::ProducerIdAndEpoch;

/// How a transaction ends. The values are those in a marker's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Abort = 0,
    Commit = 1,
}

pub(crate) fn build(producer: ProducerIdAndEpoch, outcome: Outcome) -> Builder {
    let mut batch = Builder::default();
    batch.header.attributes = TRANSACTIONAL | CONTROL;
    (batch.header.producer_id, batch.header.producer_epoch) = (producer.id, producer.epoch);
    // Key: version and type. Value: version and coordinator epoch.
    let (key, value) = ([0, 0, 0, outcome as u8], [0; 6]);
    batch.push(now_ms(), &Fields { key: Some(&key), value: Some(&value), headers: std::iter::empty() });
    batch
}

/// The outcome that `batch` marks, if it is a marker.
pub(crate) fn parse(batch: &Batch) -> Option<Outcome> {
    if !batch.header.has(CONTROL) {
        return None;
    }
    match batch.records(&mut Vec::new(), 1024).ok()?.next()?.ok()?.fields.key? {
        [_, _, 0, 0] => Some(Outcome::Abort),
        [_, _, 0, 1] => Some(Outcome::Commit),
        _ => None,
    }
}
