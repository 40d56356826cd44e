//! The transaction coordinator.
//!
//! An outcome goes to the journal before its markers go to the partitions, so a crash in between is finished at the
//! next start. Locks are taken in the order: transaction, partition, journal.

mod state;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

pub(crate) use self::state::{Participant, ProducerIdAndEpoch};
use self::state::{Phase, State};
use crate::ResponseError::*;
use crate::api_error::{ApiError, ApiResult, refuse};
use crate::journal::{Change, Journal, Key};
use crate::offsets::{self, Committed, GroupPartition};
use crate::partition::marker::Outcome;
use crate::partition::sync_all;
use crate::topics::Topics;
use crate::{Result, limits, now_ms};

/// Kafka's `transactional.id.expiration.ms`.
const ID_EXPIRY_MS: i64 = 7 * 24 * 60 * 60 * 1000;

/// A generation of the transaction protocol (KIP-890).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TransactionVersion {
    /// The producer announces each partition, and keeps its epoch from one transaction to the next.
    V1,
    /// Writing to a partition adds it, and each transaction has an epoch of its own. Kafka has it since 4.0.
    V2,
}

pub(crate) struct Transactions {
    journal: Arc<Journal>,
    topics: Arc<Topics>,
    by_id: RwLock<HashMap<String, Arc<Mutex<State>>>>,
}

/// A transactional id, locked: its transaction cannot end while this lives.
pub(crate) struct Transaction<'a> {
    coordinator: &'a Transactions,
    id: &'a str,
    state: &'a mut State,
}

impl Transactions {
    pub fn open(journal: Arc<Journal>, topics: Arc<Topics>) -> Result<Self> {
        let id = |key: &Key| if let Key::Transaction(id) = key { Some(id.clone()) } else { None };
        let stored = journal.range::<_, State>(Key::Transaction(String::new()), id)?;
        let by_id: HashMap<_, _> = stored.into_iter().map(|(id, state)| (id, Arc::new(Mutex::new(state)))).collect();
        let coordinator = Self { journal, topics, by_id: by_id.into() };
        coordinator.time_out(now_ms());
        coordinator.abort_orphans()?;
        Ok(coordinator)
    }

    /// A transaction that only a partition knows of, after damage or in a copied folder, would block readers for ever.
    fn abort_orphans(&self) -> Result<()> {
        let owner = |state: &State| match state.phase {
            Phase::Open => Some(state.producer.id),
            Phase::Ending(_, producer) => Some(producer.id),
            Phase::Empty | Phase::Ended(_) => None,
        };
        let owned: HashSet<_> = self.all().iter().filter_map(|(_, state)| owner(&state.lock())).collect();
        for partition in self.topics.all().iter().flat_map(|topic| &topic.partitions) {
            let open: Vec<_> = partition.producers().with_open_transaction().collect();
            for (id, epoch) in open.into_iter().filter(|(id, _)| !owned.contains(id)) {
                tracing::warn!(
                    "{}: aborting a transaction without a coordinator",
                    partition.log.folder().path().display()
                );
                partition.append_marker(ProducerIdAndEpoch { id, epoch }, Outcome::Abort)?;
            }
        }
        Ok(())
    }

    fn all(&self) -> Vec<(String, Arc<Mutex<State>>)> {
        self.by_id.read().iter().map(|(id, state)| (id.clone(), state.clone())).collect()
    }

    /// Locks a transactional id for `work`, having finished any outcome that is decided.
    pub fn with<T>(&self, id: &str, work: impl FnOnce(&mut Transaction) -> ApiResult<T>) -> ApiResult<T> {
        let state = self.by_id.read().get(id).cloned().ok_or(InvalidProducerIdMapping)?;
        let mut transaction = Transaction { coordinator: self, id, state: &mut state.lock() };
        transaction.settle()?;
        work(&mut transaction)
    }

    /// Gives a transactional id to a producer, fencing the one that had it. `claimed` is the id and epoch
    /// that the producer sent, if it only wants its epoch bumped.
    pub fn init(
        &self,
        id: &str,
        timeout_ms: i32,
        claimed: Option<ProducerIdAndEpoch>,
    ) -> ApiResult<ProducerIdAndEpoch> {
        if id.is_empty() {
            return refuse(InvalidRequest, "the transactional id is empty");
        }
        if !(1..=limits::TRANSACTION_TIMEOUT_MS).contains(&timeout_ms) {
            return Err(InvalidTransactionTimeout.into());
        }
        let mut by_id = self.by_id.write();
        if !by_id.contains_key(id) {
            let state = State::new(timeout_ms, now_ms());
            let changes = vec![Change::set(Key::Transaction(id.into()), &state)];
            self.journal.check_room(&changes)?;
            self.journal.write(changes).map_err(unavailable)?;
            let producer = state.producer;
            by_id.insert(id.into(), Arc::new(Mutex::new(state)));
            return Ok(producer);
        }
        drop(by_id);
        self.with(id, |transaction| {
            // As in Kafka, even a producer that turns out to be fenced aborts the open transaction.
            transaction.change(State::fence)?;
            transaction.change(|state| state.init(claimed, timeout_ms, now_ms()))??;
            Ok(transaction.state.producer)
        })
    }

    /// Aborts the transactions that are overdue at `now_ms`, and finishes those that a failure interrupted.
    pub fn time_out(&self, now_ms: i64) {
        for (id, _) in self.all() {
            // A failure was logged, and the next call tries again.
            let _ = self.with(&id, |transaction| match transaction.state.is_overdue(now_ms) {
                true => transaction.change(State::fence),
                false => Ok(()),
            });
        }
    }

    pub fn forget_idle(&self, now_ms: i64) {
        self.by_id.write().retain(|id, state| {
            let idle = Arc::get_mut(state).map(Mutex::get_mut).is_some_and(|state| {
                matches!(state.phase, Phase::Empty | Phase::Ended(_)) && now_ms - state.since_ms > ID_EXPIRY_MS
            });
            !idle || self.journal.write(vec![Change::remove(Key::Transaction(id.clone()))]).is_err()
        });
    }

    /// Where open transactions are about to commit offsets of `group`.
    pub fn pending_offsets(&self, group: &str) -> HashSet<GroupPartition> {
        let offsets = self.all().into_iter().flat_map(|(_, state)| state.lock().offsets.clone());
        offsets.map(|(place, _)| place).filter(|place| place.group == group).collect()
    }
}

impl Transaction<'_> {
    pub fn add(&mut self, producer: ProducerIdAndEpoch, members: &[Participant]) -> ApiResult<()> {
        self.state.check(producer)?;
        if members.iter().all(|member| self.state.members.contains(member)) {
            return Ok(());
        }
        self.change(|state| state.add(members.iter().cloned(), now_ms()))
    }

    /// Checks that `producer` may write to `member`.
    pub fn check(&self, producer: ProducerIdAndEpoch, member: &Participant) -> ApiResult<()> {
        self.state.check(producer)?;
        match self.state.members.contains(member) {
            true => Ok(()),
            false => refuse(TransactionAbortable, "the write is to something that was not added to the transaction"),
        }
    }

    /// Stages these offsets, which a commit then stores.
    pub fn stage(&mut self, offsets: Vec<(GroupPartition, Committed)>) -> ApiResult<()> {
        self.change(|state| {
            let replaced: HashSet<_> = offsets.iter().map(|(place, _)| place).collect();
            state.offsets.retain(|(place, _)| !replaced.contains(place));
            state.offsets.extend(offsets);
        })
    }

    /// Commits or aborts, and returns the producer's id and epoch from now on.
    pub fn end(
        &mut self,
        producer: ProducerIdAndEpoch,
        outcome: Outcome,
        version: TransactionVersion,
    ) -> ApiResult<ProducerIdAndEpoch> {
        self.change(|state| state.end(producer, outcome, version))??;
        Ok(self.state.producer)
    }

    /// Makes a change durable and carries it out, or else leaves the state as it was.
    fn change<T>(&mut self, change: impl FnOnce(&mut State) -> T) -> ApiResult<T> {
        let mut next = self.state.clone();
        let changed = change(&mut next);
        if next != *self.state {
            self.store(next, Vec::new())?;
        }
        self.settle().map(|()| changed)
    }

    fn store(&mut self, next: State, mut changes: Vec<Change>) -> ApiResult<()> {
        changes.push(Change::set(Key::Transaction(self.id.into()), &next));
        if next.phase == Phase::Open {
            self.coordinator.journal.check_room(&changes)?;
        }
        self.coordinator.journal.write(changes).map_err(unavailable)?;
        *self.state = next;
        Ok(())
    }

    /// Carries out a decided outcome: markers first, then the offsets.
    fn settle(&mut self) -> ApiResult<()> {
        let Phase::Ending(outcome, producer) = self.state.phase else { return Ok(()) };
        let topics = &self.coordinator.topics;
        let partitions = self.state.members.iter().filter_map(|member| match member {
            Participant::Partition(topic, index) => topics.partition(topic, *index).ok(),
            Participant::Group(_) => None,
        });
        let mut unsynced = Vec::new();
        for partition in partitions {
            partition.append_marker(producer, outcome).map_err(unavailable)?;
            unsynced.push((partition.log.end_offset(), partition));
        }
        sync_all(unsynced).map_err(unavailable)?;

        let kept =
            |(place, _): &&(GroupPartition, Committed)| outcome == Outcome::Commit && topics.get(&place.topic).is_ok();
        let changes = self.state.offsets.iter().filter(kept).map(offsets::commit).collect();
        let mut next = self.state.clone();
        next.complete(outcome, now_ms());
        self.store(next, changes)
    }
}

/// Clients try a coordinator again, whereas a storage error from one is fatal to them.
pub(crate) fn unavailable(error: eilbote_log::Error) -> ApiError {
    ApiError { error: CoordinatorNotAvailable, ..error.into() }
}
