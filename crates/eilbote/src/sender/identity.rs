//! Whose name batches carry: nobody's, an idempotent producer's, or a transaction's.

use std::ops::RangeInclusive;
use std::time::Instant;

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::control::Errand;
use super::lane::Queued;
use super::link::Reply;
use super::sequence::ProducerId;
use super::transaction::Transactions;
use super::{Sender, moment};
use crate::accumulator::{Shared, SlotId};
use crate::transport::Transport;
use crate::{Error, Result};

pub(super) enum Identity {
    Anonymous,
    Idempotent(Ids),
    Transactional(Box<Transactions>),
}

/// An idempotent producer's id. A broker tracks each partition apart, so a lane keeps its epoch until it needs a new one.
#[derive(Default)]
pub(super) struct Ids {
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

impl Identity {
    pub fn new(shared: &Shared) -> Self {
        match &shared.settings.transactional {
            Some(config) => Self::Transactional(Box::new(Transactions::new(shared, config))),
            None if shared.settings.idempotent => Self::Idempotent(Ids::default()),
            None => Self::Anonymous,
        }
    }

    /// Asks for an id alongside the first metadata, so that the first batch need not wait for it.
    pub fn prefetch(&mut self) {
        if let Self::Idempotent(ids) = self {
            ids.wanted |= ids.current.is_none();
        }
    }

    /// Stops handing out an id that a broker has refused.
    pub fn discard(&mut self, refused: Option<ProducerId>) {
        if let Self::Idempotent(ids) = self {
            ids.current.take_if(|current| refused.is_some_and(|refused| refused.id == current.id));
        }
    }

    /// Whether a lane whose last batch carried `used` may lose its sequence numbers.
    pub fn may_forget(&mut self, lane: SlotId, used: Option<ProducerId>) -> bool {
        match self {
            Self::Transactional(transactions) => transactions.may_forget(lane, used),
            _ => true,
        }
    }

    /// Makes sure that a forgotten lane returns under a newer epoch than `used`. Under that one the broker could take
    /// its first batch for a repeat, and drop it.
    pub fn forget(&mut self, used: Option<ProducerId>) {
        if let Self::Idempotent(ids) = self {
            ids.move_past(used);
        }
    }

    pub fn produce_versions(&self) -> RangeInclusive<i16> {
        match self {
            Self::Transactional(transactions) => transactions.produce_versions(),
            _ => 0..=i16::MAX,
        }
    }

    /// Why no batch may be sent at present, if none may.
    pub fn veto(&self) -> Option<&Error> {
        match self {
            Self::Transactional(transactions) => transactions.failure(),
            _ => None,
        }
    }

    /// When something is to be asked on the control link.
    pub fn errand_due(&self, now: Instant) -> Option<Instant> {
        match self {
            Self::Anonymous => None,
            Self::Idempotent(ids) => (ids.wanted && !ids.asking).then(|| ids.not_before.unwrap_or(now)),
            Self::Transactional(transactions) => transactions.search_due(now),
        }
    }

    pub fn errand_lost(&mut self) {
        match self {
            Self::Anonymous => {}
            Self::Idempotent(ids) => ids.asking = false,
            Self::Transactional(transactions) => transactions.search_lost(),
        }
    }

    pub fn on_misconfiguration(&mut self, error: &Error) {
        if let Self::Transactional(transactions) = self {
            transactions.refuse_begin(error);
        }
    }
}

impl Sender {
    /// Gets the lane ready to number its batch at `index`, or says what it has to wait for.
    pub(super) fn admit(&mut self, id: SlotId, index: usize) -> Result<(), Queued> {
        let lane = &mut self.lanes[id];
        let producer = match &mut self.identity {
            Identity::Anonymous => return Ok(()),
            Identity::Idempotent(_) if !lane.needs_new_epoch(index, &self.shared.settings) => return Ok(()),
            Identity::Idempotent(_) if lane.has_in_flight() => return Err(Queued::ForReplies),
            Identity::Idempotent(ids) => ids.newer_than(lane.sequence.producer),
            Identity::Transactional(transactions) => match transactions.join(id) {
                // Behind a batch that failed in doubt no number is safe. That failure is about to abort the transaction.
                Some(producer) if lane.sequence.producer == Some(producer) && lane.sequence.is_lost() => None,
                Some(producer) if lane.sequence.producer == Some(producer) => return Ok(()),
                Some(_) if lane.has_in_flight() => return Err(Queued::ForReplies),
                producer => producer,
            },
        };
        producer.map(|producer| lane.renumber(producer)).ok_or(Queued::ForIdentity)
    }

    /// Lets go of the lanes that waited for an identity.
    pub(super) fn release_lanes(&mut self) {
        for id in std::mem::take(&mut self.awaiting_identity) {
            self.lanes[id].queued = Queued::Nowhere;
        }
    }

    /// Why lanes have to wait for an identity, if nothing was refused.
    pub(super) fn identity_holdup(&self) -> Option<Error> {
        let at_coordinator = if let Identity::Transactional(it) = &self.identity { it.holdup() } else { None };
        at_coordinator.or_else(|| self.shared.directory.trouble("")).or_else(|| Some(self.control.link.holdup()))
    }

    pub(super) fn run_identity_errand(&mut self, io: &mut dyn Transport) {
        let link = &mut self.control.link;
        let Some(versions) = link.ready(self.now) else { return };
        match &mut self.identity {
            Identity::Anonymous => {}
            Identity::Transactional(transactions) => transactions.search(self.now, link, io),
            Identity::Idempotent(ids) => {
                let request =
                    InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
                let version = versions.pick::<InitProducerIdRequest>(0..=5);
                match version.and_then(|version| link.request(self.now, &request, version, Errand::Identity, io)) {
                    Ok(()) => ids.asking = true,
                    Err(error) => self.on_no_id(error, false),
                }
            }
        }
    }

    pub(super) fn on_identity_reply(&mut self, reply: &Reply) -> Result<()> {
        match &mut self.identity {
            Identity::Anonymous => {}
            Identity::Transactional(transactions) => transactions.found(self.now, self.control.link.decode(reply)?),
            Identity::Idempotent(ids) => {
                let response: InitProducerIdResponse = self.control.link.decode(reply)?;
                let current = Some(ProducerId { id: response.producer_id.0, epoch: response.producer_epoch });
                match ResponseError::try_from_code(response.error_code) {
                    None if response.producer_id.0 < 0 || response.producer_epoch < 0 => {
                        return Err(self.control.link.error("handed out a negative producer id"));
                    }
                    None => {
                        *ids = Ids { current, ..Ids::default() };
                        self.release_lanes();
                    }
                    Some(error) => {
                        let subject = "asking for a producer id, which enable.idempotence needs";
                        self.on_no_id(Error::from_broker(subject, error.code(), None), error.is_retriable());
                    }
                }
            }
        }
        Ok(())
    }

    /// Idempotence is never dropped silently: the waiting records fail with the cause, and later ones ask again.
    fn on_no_id(&mut self, error: Error, passing: bool) {
        let Identity::Idempotent(ids) = &mut self.identity else { return };
        let not_before = Some(self.now + self.delays.after(self.shared.settings.retry_backoff, ids.failures));
        *ids = Ids { wanted: passing, failures: ids.failures.saturating_add(1), not_before, ..Ids::default() };
        for &id in &self.awaiting_identity {
            self.lanes[id].note_trouble(error.clone(), self.now);
            if !passing {
                self.lanes[id].fail_unsent(&error, moment!(self));
            }
        }
        if !passing {
            self.release_lanes();
        }
    }
}
