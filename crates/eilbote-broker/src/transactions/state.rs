//! The state of one transactional id and the rules for changing it, without I/O.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::TransactionVersion;
use crate::ResponseError::*;
use crate::api_error::{ApiResult, refuse};
use crate::offsets::{Committed, GroupPartition};
use crate::partition::marker::Outcome;

/// A producer's id and epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProducerIdAndEpoch {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerIdAndEpoch {
    pub const NONE: Self = Self { id: -1, epoch: -1 };

    /// Ids are random, so that none is handed out twice whatever the data folder has lost. JSON tools read 53 bits.
    pub fn fresh() -> Self {
        Self { id: (Uuid::new_v4().as_u128() % (1 << 53)) as i64, epoch: 0 }
    }

    /// The greatest epoch is left for the markers that fence the one before.
    fn fencing(self) -> Self {
        Self { epoch: self.epoch + 1, ..self }
    }

    fn next(self) -> Self {
        if self.fencing().epoch < i16::MAX { self.fencing() } else { Self::fresh() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Empty,
    Open,
    /// The outcome is decided, and its markers are still to be written under this identity.
    Ending(Outcome, ProducerIdAndEpoch),
    Ended(Outcome),
}

/// A partition or a group that a transaction writes to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Participant {
    Partition(String, i32),
    Group(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub producer: ProducerIdAndEpoch,
    /// The id and epoch before the last transaction ended or the epoch was bumped, by which a retry is recognised.
    previous: Option<ProducerIdAndEpoch>,
    timeout_ms: i32,
    pub phase: Phase,
    /// When the phase began.
    pub since_ms: i64,
    pub members: BTreeSet<Participant>,
    pub offsets: Vec<(GroupPartition, Committed)>,
}

impl State {
    pub fn new(timeout_ms: i32, now_ms: i64) -> Self {
        let (members, offsets) = Default::default();
        let producer = ProducerIdAndEpoch::fresh();
        Self { producer, previous: None, timeout_ms, phase: Phase::Empty, since_ms: now_ms, members, offsets }
    }

    pub fn check(&self, producer: ProducerIdAndEpoch) -> ApiResult<()> {
        if producer == self.producer {
            Ok(())
        } else if producer.id == self.producer.id || Some(producer) == self.previous {
            refuse(ProducerFenced, "a newer producer has this transactional id, or the transaction timed out")
        } else {
            Err(InvalidProducerIdMapping.into())
        }
    }

    /// Bumps the epoch, unless this is a retry: `claimed` is the id and epoch that the producer sent with its request.
    pub fn init(&mut self, claimed: Option<ProducerIdAndEpoch>, timeout_ms: i32, now_ms: i64) -> ApiResult<()> {
        let producer = match claimed {
            Some(_) if claimed == self.previous => self.producer,
            Some(claimed) if claimed != self.producer => return Err(ProducerFenced.into()),
            _ => self.producer.next(),
        };
        *self = Self { producer, previous: claimed, ..Self::new(timeout_ms, now_ms) };
        Ok(())
    }

    pub fn add(&mut self, members: impl IntoIterator<Item = Participant>, now_ms: i64) {
        if self.phase != Phase::Open {
            (self.phase, self.since_ms) = (Phase::Open, now_ms);
        }
        self.members.extend(members);
    }

    /// Decides the outcome as the producer asks, or recognises that it has asked before.
    pub fn end(
        &mut self,
        producer: ProducerIdAndEpoch,
        outcome: Outcome,
        version: TransactionVersion,
    ) -> ApiResult<()> {
        let repeats = match version {
            TransactionVersion::V1 => producer == self.producer,
            TransactionVersion::V2 => Some(producer) == self.previous,
        };
        match self.phase {
            Phase::Ended(ended) if repeats && ended == outcome => return Ok(()),
            Phase::Ended(_) if repeats => return refuse(InvalidTxnState, "the transaction ended the other way"),
            _ => self.check(producer)?,
        }
        match (self.phase, version) {
            (Phase::Open, TransactionVersion::V1) => self.phase = Phase::Ending(outcome, producer),
            (Phase::Open, TransactionVersion::V2) => self.end_epoch(outcome),
            // The producer cannot know whether a write opened the transaction, so it may always abort.
            (_, TransactionVersion::V2) if outcome == Outcome::Abort => self.end_epoch(outcome),
            _ => return refuse(InvalidTxnState, "no transaction is open"),
        }
        Ok(())
    }

    fn end_epoch(&mut self, outcome: Outcome) {
        self.phase = Phase::Ending(outcome, self.producer.fencing());
        (self.producer, self.previous) = (self.producer.next(), Some(self.producer));
    }

    /// Aborts an open transaction against its producer's will. Unless another takes the id first, that producer can
    /// go on after asking for the new epoch.
    pub fn fence(&mut self) {
        if self.phase == Phase::Open {
            self.end_epoch(Outcome::Abort);
        }
    }

    pub fn is_overdue(&self, now_ms: i64) -> bool {
        self.phase == Phase::Open && now_ms - self.since_ms > self.timeout_ms.into()
    }

    pub fn complete(&mut self, outcome: Outcome, now_ms: i64) {
        (self.members, self.offsets) = Default::default();
        (self.phase, self.since_ms) = (Phase::Ended(outcome), now_ms);
    }
}
