//! Getting each step of a transaction to its coordinator, and hearing back.

use std::time::{Duration, Instant};

use eilbote_wire::protocol::messages::FindCoordinatorResponse;
use eilbote_wire::protocol::protocol::StrBytes;

use super::{Step, Transactions};
use crate::accumulator::Order;
use crate::cluster::{ControlConnection, CoordinatorKind, Disconnect, Progress};
use crate::net::transport::{Event, Transport};
use crate::sender::Turn;
use crate::sender::scheduler::Partitions;

impl Step {
    pub(super) fn coordinator(&self) -> CoordinatorKind {
        if *self == Self::CommitOffsets { CoordinatorKind::Group } else { CoordinatorKind::Transaction }
    }
}

impl Transactions {
    /// Sees to what is overdue or has failed. Returns whether the partitions that were held back need a new look.
    pub fn check(&mut self, turn: Turn<'_>, io: &mut dyn Transport) -> bool {
        for kind in CoordinatorKind::ALL {
            if let Some(disconnect) = self.coordinators.connection(kind).check(turn.now, io) {
                self.on_disconnect(kind, disconnect);
            }
        }
        self.expire_commands(turn);
        self.heed_failures();
        std::mem::take(&mut self.partitions_affected)
    }

    /// Works towards the next request: finding its coordinator, connecting, or sending.
    pub fn advance(
        &mut self,
        turn: Turn<'_>,
        partitions: &Partitions,
        cluster: Option<&StrBytes>,
        io: &mut dyn Transport,
    ) {
        if !self.coordinators.is_asking() {
            self.coordinators.rest();
            if let Some(step) = self.next_step()
                && let Some(step) = self.coordinators.reach(turn.now, self.addressee(&step), step, cluster, io)
                && let Err(error) = self.send(turn.now, step.clone(), partitions, io)
            {
                self.on_refusal(&step, error);
            }
        }
        self.start_clocks(turn);
    }

    fn addressee(&self, step: &Step) -> (CoordinatorKind, String) {
        match (step.coordinator(), self.commands.front().map(|command| &command.order)) {
            (kind @ CoordinatorKind::Group, Some(Order::Offsets(group, _))) => (kind, group.id.clone()),
            (kind, _) => (kind, self.config.id.clone()),
        }
    }

    pub fn search_due(&self, now: Instant) -> Option<Instant> {
        self.coordinators.search_due(now)
    }

    pub fn search(&mut self, now: Instant, control: &mut ControlConnection, io: &mut dyn Transport) {
        self.coordinators.search(now, control, io).unwrap_or_else(|(step, error)| self.on_refusal(&step, error));
    }

    pub fn search_lost(&mut self) {
        self.coordinators.search_lost();
        self.partitions_affected = true;
    }

    pub fn found(&mut self, now: Instant, response: FindCoordinatorResponse) {
        self.coordinators.found(now, response).unwrap_or_else(|(step, error)| self.on_refusal(&step, error));
    }

    /// See [`BrokerConnection::excuse`](crate::cluster::BrokerConnection::excuse).
    pub fn excuse(&mut self, now: Instant, length: Duration) {
        CoordinatorKind::ALL.into_iter().for_each(|kind| self.coordinators.connection(kind).excuse(now, length));
    }

    pub fn on_event(&mut self, now: Instant, event: Event, io: &mut dyn Transport) {
        let kind = CoordinatorKind::of(event.connection().owner);
        let disconnect = match self.coordinators.connection(kind).on_event(now, event, io) {
            Some(Progress::Failed(disconnect)) => disconnect,
            Some(Progress::Reply(step, reply)) => match self.on_reply(now, &step, &reply) {
                Ok(()) => return,
                Err(error) => self.coordinators.connection(kind).fail_after(now, step, error, io),
            },
            _ => return,
        };
        self.on_disconnect(kind, disconnect);
    }

    fn on_disconnect(&mut self, kind: CoordinatorKind, Disconnect { error, lost, .. }: Disconnect<Step>) {
        lost.iter().filter(|(_, left_in_full)| *left_in_full).for_each(|(step, _)| self.on_unknown_fate(step));
        if error.kind().is_misconfiguration() {
            self.refuse_begin(&error);
        }
        self.coordinators.on_disconnect(kind, error);
    }
}
