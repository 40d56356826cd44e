//! The producer id and epoch that batches carry: none, an idempotent producer's, or a transaction's.

use std::ops::RangeInclusive;
use std::time::Instant;

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Turn;
use super::partition::{PartitionState, ProducerId, Queued};
use super::scheduler::Partitions;
use super::transaction::Transactions;
use crate::accumulator::{Accumulator, PartitionId};
use crate::cluster::{Connector, ControlConnection, ControlFailure, Delays, Reply};
use crate::net::transport::Transport;
use crate::{Error, Result};

pub(super) struct ProducerIds {
    mode: Mode,
    /// The partitions that wait for an id, or to be added to the transaction.
    waiting: Vec<PartitionId>,
}

enum Mode {
    Anonymous,
    Idempotent(Ids),
    Transactional(Box<Transactions>),
}

/// An idempotent producer's id. A broker tracks each partition apart, so each keeps its epoch until it needs a new one.
#[derive(Default)]
struct Ids {
    current: Option<ProducerId>,
    wanted: bool,
    asking: bool,
    failures: u32,
    not_before: Option<Instant>,
}

impl Ids {
    /// An id and epoch newer than `used`, unless we have to ask for one first.
    fn newer_than(&mut self, used: Option<ProducerId>) -> Option<ProducerId> {
        self.move_past(used);
        self.wanted |= self.current.is_none();
        self.current
    }

    fn move_past(&mut self, used: Option<ProducerId>) {
        if self.current == used {
            let bump = |old: ProducerId| {
                Some(ProducerId { epoch: old.epoch.checked_add(1).filter(|it| *it < i16::MAX)?, ..old })
            };
            self.current = used.and_then(bump);
        }
    }
}

impl ProducerIds {
    pub fn new(connector: &Connector, Accumulator { settings, results, metadata, .. }: &Accumulator) -> Self {
        let mode = match &settings.transactional {
            Some(config) => Mode::Transactional(Box::new(Transactions::new(
                config,
                connector,
                results.clone(),
                metadata.reachability.clone(),
            ))),
            None if settings.idempotent => Mode::Idempotent(Ids::default()),
            None => Mode::Anonymous,
        };
        Self { mode, waiting: Vec::new() }
    }

    pub fn transactions(&self) -> Option<&Transactions> {
        if let Mode::Transactional(transactions) = &self.mode { Some(transactions) } else { None }
    }

    pub fn transactions_mut(&mut self) -> Option<&mut Transactions> {
        if let Mode::Transactional(transactions) = &mut self.mode { Some(transactions) } else { None }
    }

    /// Asks for an id alongside the first metadata, so that the first batch need not wait for it.
    pub fn prefetch(&mut self) {
        if let Mode::Idempotent(ids) = &mut self.mode {
            ids.wanted |= ids.current.is_none();
        }
    }

    /// Stops handing out an id that a broker has refused.
    pub fn discard(&mut self, refused: Option<ProducerId>) {
        if let Mode::Idempotent(ids) = &mut self.mode {
            ids.current.take_if(|current| refused.is_some_and(|refused| refused.id == current.id));
        }
    }

    /// Whether a partition whose last batch carried `used` may lose its sequence numbers.
    pub fn may_forget(&mut self, partition: PartitionId, used: Option<ProducerId>) -> bool {
        self.transactions_mut().is_none_or(|transactions| transactions.may_forget(partition, used))
    }

    /// Makes sure that a forgotten partition returns under a newer epoch than `used`. Under that one the broker could
    /// take its first batch for a repeat, and drop it.
    pub fn forget(&mut self, used: Option<ProducerId>) {
        if let Mode::Idempotent(ids) = &mut self.mode {
            ids.move_past(used);
        }
    }

    pub fn produce_versions(&self) -> RangeInclusive<i16> {
        self.transactions().map_or(0..=i16::MAX, Transactions::produce_versions)
    }

    /// Why no batch may be sent at present, if none may.
    pub fn failure(&self) -> Option<&Error> {
        self.transactions()?.failure()
    }

    /// Gets `partition` ready to number its batch at `index`, and returns true; or queues it for what it lacks.
    pub fn admit(&mut self, partition: &mut PartitionState, index: usize, turn: Turn<'_>) -> bool {
        let Err(queued) = self.assign(partition, index, turn) else { return true };
        partition.queued = queued;
        if queued == Queued::ForProducerId {
            partition.note_delay(turn.now);
            self.waiting.push(partition.queue.id);
        }
        false
    }

    fn assign(&mut self, partition: &mut PartitionState, index: usize, turn: Turn<'_>) -> Result<(), Queued> {
        let used = partition.sequence.producer;
        let producer = match &mut self.mode {
            Mode::Anonymous => return Ok(()),
            Mode::Idempotent(_) if !partition.needs_new_epoch(index, turn.settings) => return Ok(()),
            Mode::Idempotent(_) if partition.has_in_flight() => return Err(Queued::ForReplies),
            Mode::Idempotent(ids) => ids.newer_than(used),
            Mode::Transactional(transactions) => match transactions.join(partition.queue.id) {
                // Behind a batch that failed in doubt no number is safe. That failure is about to abort the
                // transaction.
                Some(producer) if used == Some(producer) && partition.sequence.is_lost() => None,
                Some(producer) if used == Some(producer) => return Ok(()),
                Some(_) if partition.has_in_flight() => return Err(Queued::ForReplies),
                producer => producer,
            },
        };
        producer.map(|producer| partition.renumber(producer)).ok_or(Queued::ForProducerId)
    }

    /// Has the waiting partitions scheduled again.
    pub fn release(&mut self, partitions: &mut Partitions) {
        std::mem::take(&mut self.waiting).into_iter().for_each(|id| partitions[id].queued = Queued::Nowhere);
    }

    /// When to ask the control connection for an id, or for the coordinator that has it.
    pub fn request_due(&self, now: Instant) -> Option<Instant> {
        match &self.mode {
            Mode::Anonymous => None,
            Mode::Idempotent(ids) => (ids.wanted && !ids.asking).then(|| ids.not_before.unwrap_or(now)),
            Mode::Transactional(transactions) => transactions.search_due(now),
        }
    }

    /// Sends that request, if it is due and possible.
    pub fn ask(
        &mut self,
        turn: Turn<'_>,
        control: &mut ControlConnection,
        partitions: &mut Partitions,
        delays: &mut Delays,
        io: &mut dyn Transport,
    ) {
        if !control.is_ready(turn.now) || self.request_due(turn.now).is_none_or(|due| due > turn.now) {
            return;
        }
        match &mut self.mode {
            Mode::Anonymous => {}
            Mode::Transactional(transactions) => transactions.search(turn.now, control, io),
            Mode::Idempotent(ids) => {
                let request =
                    InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
                match control.request(turn.now, &request, 0..=5, io) {
                    Ok(()) => ids.asking = true,
                    Err(error) => self.on_no_id(error, false, turn, partitions, delays),
                }
            }
        }
    }

    /// An error means that the reply made no sense.
    pub fn on_reply(
        &mut self,
        turn: Turn<'_>,
        reply: &Reply,
        control: &ControlConnection,
        partitions: &mut Partitions,
        delays: &mut Delays,
    ) -> Result<()> {
        match &mut self.mode {
            Mode::Anonymous => {}
            Mode::Transactional(transactions) => transactions.found(turn.now, control.decode(reply)?),
            Mode::Idempotent(ids) => {
                let response: InitProducerIdResponse = control.decode(reply)?;
                let current = Some(ProducerId { id: response.producer_id.0, epoch: response.producer_epoch });
                match ResponseError::try_from_code(response.error_code) {
                    None if response.producer_id.0 < 0 || response.producer_epoch < 0 => {
                        return Err(control.error("handed out a negative producer id"));
                    }
                    None => {
                        *ids = Ids { current, ..Ids::default() };
                        self.release(partitions);
                    }
                    Some(code) => {
                        let subject = "asking for a producer id, which enable.idempotence needs";
                        let error = Error::from_broker(subject, code.code(), None);
                        self.on_no_id(error, code.is_retriable(), turn, partitions, delays);
                    }
                }
            }
        }
        Ok(())
    }

    pub fn on_control_failure(&mut self, failure: &ControlFailure) {
        match &mut self.mode {
            Mode::Anonymous => {}
            Mode::Idempotent(ids) => ids.asking &= !failure.lost_request,
            Mode::Transactional(transactions) => {
                if failure.lost_request {
                    transactions.search_lost();
                }
                if failure.is_final {
                    transactions.refuse_begin(&failure.error);
                }
            }
        }
    }

    /// Idempotence is never dropped silently: the waiting records fail with the cause, and later ones ask again.
    fn on_no_id(
        &mut self,
        error: Error,
        is_retriable: bool,
        turn: Turn<'_>,
        partitions: &mut Partitions,
        delays: &mut Delays,
    ) {
        let Mode::Idempotent(ids) = &mut self.mode else { return };
        let not_before = Some(turn.now + delays.after(turn.settings.retry_backoff, ids.failures));
        *ids = Ids { wanted: is_retriable, failures: ids.failures.saturating_add(1), not_before, ..Ids::default() };
        for &id in &self.waiting {
            partitions[id].note_error(error.clone(), turn.now);
            if !is_retriable {
                partitions[id].fail_unsent(&error, turn);
            }
        }
        if !is_retriable {
            self.release(partitions);
        }
    }
}
