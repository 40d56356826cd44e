//! The life of transactions: which request comes next, and what each command is answered.
//!
//! Commands are carried out in order, with one request in flight. The first protocol generation reuses an epoch from
//! one transaction to the next, so there a request whose fate is unknown could strike a later transaction; after any
//! such request, and after any abort, we take a new epoch. The second generation (KIP-890) does that by itself.

mod coordinator;
mod requests;

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use coordinator::Coordinators;

use super::Sender;
use super::identity::Identity;
use super::sequence::ProducerId;
use crate::accumulator::{Shared, SlotId};
use crate::clock::earliest;
use crate::config::Transactional;
use crate::latch::Latch;
use crate::transport::Transport;
use crate::{Error, ErrorKind, Fate, Group, Mark, Offset, Result};

pub(crate) enum Order {
    Begin,
    Offsets(Group, Vec<Offset>),
    /// `refused` is the error of a record that a send did not accept.
    Commit {
        refused: Option<Error>,
    },
    Abort,
}

pub(crate) struct Command {
    order: Order,
    pub answer: Arc<Latch<Result<()>>>,
    /// When its caller stops waiting. For a commit or abort that time starts when the records are settled.
    deadline: Option<Instant>,
}

impl Command {
    pub fn new(order: Order) -> Self {
        Self { order, answer: Arc::default(), deadline: None }
    }

    fn ends_transaction(&self) -> bool {
        matches!(self.order, Order::Commit { .. } | Order::Abort)
    }
}

/// A request to a coordinator.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Step {
    Init,
    AddPartitions(Vec<SlotId>),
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
    joined: BTreeSet<SlotId>,
    joining: BTreeSet<SlotId>,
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
    coordinators: Coordinators,
    commands: VecDeque<Command>,
    producer: Option<ProducerId>,
    protocol: Protocol,
    renewal: Renewal,
    /// Whether the coordinator can give us a new epoch without fencing a producer that has taken over.
    renews_safely: bool,
    current: Current,
    /// Why no transaction can ever follow.
    fatal: Option<Error>,
    /// Whether lanes that were held back have to be looked at.
    lanes_affected: bool,
}

impl Transactions {
    pub fn new(shared: &Shared, config: &Transactional) -> Self {
        Self {
            config: config.clone(),
            coordinators: Coordinators::new(shared),
            commands: VecDeque::new(),
            producer: None,
            protocol: Protocol::V1,
            renewal: Renewal::OnBegin,
            renews_safely: false,
            current: Current::default(),
            fatal: None,
            lanes_affected: false,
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

    /// The id to send the lane's batches under, once its partition is part of the transaction.
    pub fn join(&mut self, lane: SlotId) -> Option<ProducerId> {
        if self.failure().is_some() {
            self.lanes_affected = true;
            return None;
        }
        if self.protocol == Protocol::V1 && !self.current.joined.contains(&lane) {
            self.current.joining.insert(lane);
            return None;
        }
        self.current.started = true;
        self.producer
    }

    /// Whether a lane whose last batch carried `used` may lose its sequence numbers: only outside the open transaction,
    /// and if its next batch is sure to carry a newer epoch. If it is the epoch that is in the way, asks for another.
    pub fn may_forget(&mut self, lane: SlotId, used: Option<ProducerId>) -> bool {
        let Current { is_open, joined, joining, .. } = &self.current;
        if used.is_none() || used != self.producer {
            return !(*is_open && (joined.contains(&lane) || joining.contains(&lane)));
        }
        if self.protocol == Protocol::V1 && self.renews_safely && self.renewal == Renewal::NotNeeded {
            self.renewal = if *is_open { Renewal::AfterEnd } else { Renewal::OnBegin };
        }
        !is_open && self.renewal != Renewal::NotNeeded
    }

    /// Why the coordinator has not let lanes join.
    pub fn holdup(&self) -> Option<Error> {
        self.coordinators.trouble.clone().or_else(|| self.coordinators.silence())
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
            self.lanes_affected = true;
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
    fn next_step(&mut self, shared: &Shared) -> Option<Step> {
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
            let is_settled = shared.results.flushes.is_idle();
            self.heed_failures(shared);
            let command = &self.commands[0];
            let expired = command.answer.get().is_some();
            match (&command.order, self.current.failure.clone()) {
                (Order::Begin, _) if expired => self.finish(Ok(())),
                (Order::Begin, _) if self.renewal != Renewal::NotNeeded => return Some(Step::Init),
                (Order::Begin, _) => {
                    self.current =
                        Current { is_open: true, mark: shared.results.failures.mark(), ..Current::default() };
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

    fn heed_failures(&mut self, shared: &Shared) {
        if self.current.failure.is_none()
            && let Err(error) = shared.results.failures.check_since(self.current.mark)
        {
            self.fail(Some(error));
        }
    }

    /// The time of a commit or abort starts when the records are settled, whatever the coordinator is busy with.
    fn start_clocks(&mut self, now: Instant, shared: &Shared) {
        for command in self.commands.iter_mut().filter(|command| command.deadline.is_none()) {
            if command.ends_transaction() && command.answer.get().is_none() && shared.results.flushes.is_idle() {
                command.deadline = Some(now + shared.settings.max_block.duration());
            }
        }
    }

    /// Tells callers whose time is up. A commit or abort goes on all the same, and nothing overtakes it.
    fn expire_commands(&mut self, now: Instant, shared: &Shared) {
        for index in 0..self.commands.len() {
            let command = &mut self.commands[index];
            if command.deadline.take_if(|deadline| *deadline <= now).is_none() {
                continue;
            }
            let message = format!(
                "the transaction's coordinator gave no verdict within {:?}",
                shared.settings.max_block.duration()
            );
            let cause = self.coordinators.trouble.clone().or_else(|| shared.directory.trouble(""));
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

impl Sender {
    pub(super) fn on_command(&mut self, mut command: Command) {
        let Identity::Transactional(transactions) = &mut self.identity else { return };
        match &mut command.order {
            Order::Begin | Order::Offsets(..) => {
                command.deadline = Some(self.now + self.shared.settings.max_block.duration())
            }
            Order::Commit { refused: None } => {}
            Order::Commit { refused } => transactions.fail(refused.take()),
            Order::Abort => transactions.fail(None),
        }
        transactions.commands.push_back(command);
    }

    pub(super) fn serve_transaction(&mut self, io: &mut dyn Transport) {
        let Identity::Transactional(transactions) = &mut self.identity else { return };
        transactions.watch_links(self.now, io);
        transactions.expire_commands(self.now, &self.shared);
        transactions.heed_failures(&self.shared);
        if std::mem::take(&mut transactions.lanes_affected) {
            let failed = transactions.failure().is_some();
            self.release_lanes();
            if failed {
                self.lanes.ids_where(|lane| lane.oldest().is_some()).into_iter().for_each(|id| self.lanes.touch(id));
            }
            self.schedule_changed();
        }
        let Identity::Transactional(transactions) = &mut self.identity else { return };
        if !transactions.coordinators.is_asking() {
            let step = transactions.next_step(&self.shared);
            transactions.pursue(self.now, step, &self.lanes, self.cluster_id.as_ref(), io);
        }
        transactions.start_clocks(self.now, &self.shared);
    }

    pub(super) fn transaction_deadline(&self) -> Option<Instant> {
        let Identity::Transactional(transactions) = &self.identity else { return None };
        let commands = transactions.commands.iter().map(|command| command.deadline);
        let at_once = transactions.lanes_affected.then_some(self.now);
        commands.fold(earliest(at_once, transactions.coordinators.deadline(self.now)), earliest)
    }

    pub(super) fn is_ending_transaction(&self) -> bool {
        matches!(&self.identity, Identity::Transactional(it) if it.commands.iter().any(Command::ends_transaction))
    }
}
