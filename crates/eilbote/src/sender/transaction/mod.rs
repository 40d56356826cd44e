//! The life of transactions: which request comes next, and what each command is answered.
//!
//! Commands are carried out in order, with one request in flight. The first protocol generation reuses an epoch from
//! one transaction to the next, so there a request whose fate is unknown could strike a later transaction; after any
//! such request, and after any abort, we take a new epoch. The second generation (KIP-890) does that by itself.

mod connections;
mod requests;

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use super::Turn;
use super::partition::ProducerId;
use crate::accumulator::{Command, Order, PartitionId, Reachability};
use crate::cluster::{Connector, Coordinators};
use crate::config::Transactional;
use crate::delivery::Results;
use crate::util::clock::earliest;
use crate::{Error, ErrorKind, Fate, Mark, Result};

/// A request to a coordinator.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Step {
    Init,
    AddPartitions(Vec<PartitionId>),
    AddOffsets,
    CommitOffsets,
    Commit,
    Abort,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Protocol {
    V1,
    V2,
}

/// When to ask for a new epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Renewal {
    NotNeeded,
    /// Once the transaction has ended, while we can still be sure that no other producer has taken over.
    AfterEnd,
    Now,
    OnBegin,
}

/// The transaction that is open, or was last.
#[derive(Default)]
struct Current {
    is_open: bool,
    mark: Mark,
    joined: BTreeSet<PartitionId>,
    joining: BTreeSet<PartitionId>,
    /// Whether the group of the oldest `Offsets` command has been added.
    group_added: bool,
    /// Whether the coordinator may know of it.
    started: bool,
    /// Why it cannot commit.
    failure: Option<Error>,
    /// Whether a request to commit it may have taken effect.
    maybe_committed: bool,
}

pub(super) struct Transactions {
    config: Transactional,
    results: Arc<Results>,
    reachability: Arc<Reachability>,
    coordinators: Coordinators<Step>,
    commands: VecDeque<Command>,
    producer: Option<ProducerId>,
    protocol: Protocol,
    renewal: Renewal,
    /// Whether the coordinator can give us a new epoch without fencing a producer that has taken over.
    renews_safely: bool,
    current: Current,
    /// Why no transaction can ever follow.
    fatal: Option<Error>,
    /// Whether partitions that were held back have to be looked at.
    partitions_affected: bool,
}

impl Transactions {
    pub fn new(
        config: &Transactional,
        connector: &Connector,
        results: Arc<Results>,
        reachability: Arc<Reachability>,
    ) -> Self {
        Self {
            config: config.clone(),
            results,
            reachability,
            coordinators: Coordinators::new(connector),
            commands: VecDeque::new(),
            producer: None,
            protocol: Protocol::V1,
            renewal: Renewal::OnBegin,
            renews_safely: false,
            current: Current::default(),
            fatal: None,
            partitions_affected: false,
        }
    }

    /// From version 12 on, a Produce request adds its partitions to the transaction by itself.
    pub fn produce_versions(&self) -> RangeInclusive<i16> {
        match self.protocol {
            Protocol::V1 => 0..=11,
            Protocol::V2 => 12..=i16::MAX,
        }
    }

    pub fn failure(&self) -> Option<&Error> {
        self.fatal.as_ref().or(self.current.failure.as_ref())
    }

    /// The id to send the partition's batches under, once it is part of the transaction.
    pub fn join(&mut self, partition: PartitionId) -> Option<ProducerId> {
        if self.failure().is_some() {
            self.partitions_affected = true;
            return None;
        }
        if self.protocol == Protocol::V1 && !self.current.joined.contains(&partition) {
            self.current.joining.insert(partition);
            return None;
        }
        self.current.started = true;
        self.producer
    }

    /// Whether a partition whose last batch carried `used` may lose its sequence numbers: only outside the open
    /// transaction, and if its next batch is sure to carry a newer epoch. If it is the epoch that is in the way, asks
    /// for another.
    pub fn may_forget(&mut self, partition: PartitionId, used: Option<ProducerId>) -> bool {
        let Current { is_open, joined, joining, .. } = &self.current;
        if used.is_none() || used != self.producer {
            return !(*is_open && (joined.contains(&partition) || joining.contains(&partition)));
        }
        if self.protocol == Protocol::V1 && self.renews_safely && self.renewal == Renewal::NotNeeded {
            self.renewal = if *is_open { Renewal::AfterEnd } else { Renewal::OnBegin };
        }
        !is_open && self.renewal != Renewal::NotNeeded
    }

    /// Why the coordinator has not let partitions join.
    pub fn delay_cause(&self) -> Option<Error> {
        self.coordinators.delay_cause()
    }

    pub fn on_command(&mut self, mut command: Command, turn: Turn<'_>) {
        match &mut command.order {
            Order::Begin | Order::Offsets(..) => command.deadline = Some(turn.now + turn.settings.max_block.duration()),
            Order::Commit { refused: None } => {}
            Order::Commit { refused } => self.fail(refused.take()),
            Order::Abort => self.fail(None),
        }
        self.commands.push_back(command);
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let at_once = self.partitions_affected.then_some(now);
        self.commands.iter().map(|it| it.deadline).fold(earliest(at_once, self.coordinators.deadline(now)), earliest)
    }

    /// Whether a commit or abort is under way.
    pub fn is_ending(&self) -> bool {
        self.commands.iter().any(Command::ends_transaction)
    }

    /// Fails the transaction that is waiting to begin.
    pub fn refuse_begin(&mut self, error: &Error) {
        if self.commands.front().is_some_and(|command| matches!(command.order, Order::Begin)) {
            self.finish(Err(error.clone()));
        }
    }

    fn fail(&mut self, cause: Option<Error>) {
        if self.current.failure.is_none() {
            let error = Error::new(ErrorKind::Aborted, "the transaction is aborted").caused_by(cause);
            self.current.failure = Some(error.with_fate(Fate::NotWritten));
            self.partitions_affected = true;
        }
    }

    fn finish(&mut self, result: Result<()>) {
        self.current.group_added = false;
        if let Some(command) = self.commands.pop_front() {
            command.answer.set(result);
        }
    }

    /// Answers the commit or abort at the front, now that the coordinator knows of no open transaction.
    fn finish_end(&mut self) {
        let committing = self.commands.front().is_some_and(|command| matches!(command.order, Order::Commit { .. }));
        (self.current.is_open, self.current.started, self.current.maybe_committed) = (false, false, false);
        if self.renewal == Renewal::AfterEnd {
            self.renewal = Renewal::Now;
        }
        self.finish(self.current.failure.clone().filter(|_| committing).map_or(Ok(()), Err));
    }

    /// Carries out the commands that need no request, and returns the request that is due.
    fn next_step(&mut self) -> Option<Step> {
        loop {
            if let Some(fatal) = self.fatal.clone() {
                self.commands.front()?;
                let unknown = std::mem::take(&mut self.current.maybe_committed);
                self.finish(Err(fatal.with_fate(if unknown { Fate::PossiblyWritten } else { Fate::NotWritten })));
                continue;
            }
            if self.current.failure.is_none() && !self.current.joining.is_empty() {
                return Some(Step::AddPartitions(self.current.joining.iter().copied().collect()));
            }
            if self.renewal == Renewal::Now {
                return Some(Step::Init);
            }
            self.commands.front()?;
            // In this order: the stager may fail the last record at any moment, and notes that before it lets go.
            let is_settled = self.results.flushes.is_idle();
            self.heed_failures();
            let command = &self.commands[0];
            let expired = command.answer.get().is_some();
            match (&command.order, self.current.failure.clone()) {
                (Order::Begin, _) if expired => self.finish(Ok(())),
                (Order::Begin, _) if self.renewal != Renewal::NotNeeded => return Some(Step::Init),
                (Order::Begin, _) => {
                    self.current = Current { is_open: true, mark: self.results.failures.mark(), ..Current::default() };
                    self.finish(Ok(()));
                }
                (Order::Offsets(..), Some(failure)) => self.finish(Err(failure)),
                (Order::Offsets(_, offsets), None) if offsets.is_empty() => self.finish(Ok(())),
                (Order::Offsets(..), None) if self.protocol == Protocol::V1 && !self.current.group_added => {
                    return Some(Step::AddOffsets);
                }
                (Order::Offsets(..), None) => return Some(Step::CommitOffsets),
                _ if !is_settled => return None,
                _ if !self.current.started => self.finish_end(),
                (_, None) => return Some(Step::Commit),
                (_, Some(_)) => return Some(Step::Abort),
            }
        }
    }

    fn heed_failures(&mut self) {
        if self.current.failure.is_none()
            && let Err(error) = self.results.failures.check_since(self.current.mark)
        {
            self.fail(Some(error));
        }
    }

    /// The time of a commit or abort starts when the records are settled, whatever the coordinator is busy with.
    fn start_clocks(&mut self, Turn { now, settings, .. }: Turn<'_>) {
        for command in self.commands.iter_mut().filter(|command| command.deadline.is_none()) {
            if command.ends_transaction() && command.answer.get().is_none() && self.results.flushes.is_idle() {
                command.deadline = Some(now + settings.max_block.duration());
            }
        }
    }

    /// Tells callers whose time is up. A commit or abort goes on all the same, and nothing overtakes it.
    fn expire_commands(&mut self, Turn { now, settings, .. }: Turn<'_>) {
        for index in 0..self.commands.len() {
            let command = &mut self.commands[index];
            if command.deadline.take_if(|deadline| *deadline <= now).is_none() {
                continue;
            }
            let message =
                format!("the transaction's coordinator gave no verdict within {:?}", settings.max_block.duration());
            let cause = self.coordinators.last_error().or_else(|| self.reachability.obstacle());
            let error = Error::new(ErrorKind::Connection, message).caused_by(cause);
            command.answer.set(Err(match (&command.order, &self.current.failure) {
                (Order::Commit { .. }, None) => error.clone().with_fate(Fate::PossiblyWritten),
                (Order::Commit { .. }, Some(failure)) => failure.clone(),
                _ => error.clone(),
            }));
            if matches!(command.order, Order::Offsets(..)) {
                self.fail(Some(error));
            }
        }
    }
}
