//! Finding and reaching the coordinators of the transaction and of a consumer group.

use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use eilbote_wire::protocol::protocol::StrBytes;

use super::{Order, Step, Transactions};
use crate::Error;
use crate::accumulator::Shared;
use crate::clock::earliest;
use crate::config::{Address, Backoff};
use crate::sender::Sender;
use crate::sender::backoff::Delays;
use crate::sender::control::Errand;
use crate::sender::identity::Identity;
use crate::sender::lanes::Lanes;
use crate::sender::link::{Failure, Link, LinkKey, News};
use crate::transport::{Event, Transport};

/// A coordinator is busy for a few milliseconds after each transaction, so retries start sooner than for records.
const FIRST_RETRY: Duration = Duration::from_millis(2);

/// The values are the protocol's key types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Group = 0,
    Transaction = 1,
}

impl Step {
    fn kind(&self) -> Kind {
        if *self == Self::CommitOffsets { Kind::Group } else { Kind::Transaction }
    }
}

struct Coordinator {
    link: Link<Step>,
    /// The transactional id or group id that it serves, and where it is.
    found: Option<(String, Address)>,
}

pub(super) struct Coordinators {
    /// Indexed by kind. Each link's key is its index plus 1.
    each: [Coordinator; 2],
    /// The request that is due, and the id whose coordinator takes it.
    wanted: Option<(Step, String)>,
    searching: Option<(Step, String)>,
    backoff: Backoff,
    delays: Delays,
    failures: u32,
    not_before: Option<Instant>,
    /// Why the last request has to be repeated.
    pub trouble: Option<Error>,
}

impl Coordinators {
    pub fn new(shared: &Shared) -> Self {
        Self {
            each: [1, 2].map(|key| Coordinator { link: Link::new(shared, key), found: None }),
            wanted: None,
            searching: None,
            backoff: Backoff { base: FIRST_RETRY, ..shared.settings.retry_backoff },
            delays: Delays::new(shared),
            failures: 0,
            not_before: None,
            trouble: None,
        }
    }

    pub fn is_asking(&self) -> bool {
        self.searching.is_some() || self.each.iter().any(|it| it.link.in_flight().len() > 0)
    }

    /// What is wrong with the transaction's coordinator if it is found and says nothing.
    pub fn silence(&self) -> Option<Error> {
        let Coordinator { link, found } = &self.each[Kind::Transaction as usize];
        found.as_ref().map(|_| link.holdup())
    }

    pub fn link(&mut self, step: &Step) -> &mut Link<Step> {
        &mut self.each[step.kind() as usize].link
    }

    pub fn retry(&mut self, now: Instant, error: Error) {
        self.not_before = Some(now + self.delays.after(self.backoff, self.failures));
        (self.failures, self.trouble) = (self.failures.saturating_add(1), Some(error));
    }

    pub fn succeeded(&mut self) {
        (self.failures, self.not_before, self.trouble) = (0, None, None);
    }

    /// Forgets where the coordinator for `step` is.
    pub fn lose(&mut self, step: &Step) {
        self.each[step.kind() as usize].found = None;
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let wanted = self.wanted.as_ref().map(|(step, _)| &self.each[step.kind() as usize]);
        let ready_at = wanted.filter(|it| it.found.is_some()).and_then(|it| it.link.usable_at(now));
        let sends_at = ready_at.map(|time| self.not_before.map_or(time, |not_before| not_before.max(time)));
        self.each.iter().map(|it| it.link.deadline()).fold(sends_at, earliest)
    }
}

impl Transactions {
    /// Takes the next step towards sending `step`: finding the coordinator, connecting, or sending.
    pub(super) fn pursue(
        &mut self,
        now: Instant,
        step: Option<Step>,
        lanes: &Lanes,
        cluster: Option<&StrBytes>,
        io: &mut dyn Transport,
    ) {
        self.coordinators.wanted = None;
        let Some(step) = step else { return };
        let id = match (step.kind(), self.commands.front().map(|command| &command.order)) {
            (Kind::Group, Some(Order::Offsets(group, _))) => group.id.clone(),
            _ => self.config.id.clone(),
        };
        let Coordinator { link, found } = &mut self.coordinators.each[step.kind() as usize];
        found.take_if(|(served, _)| *served != id);
        if let Some((_, address)) = found.as_ref().filter(|_| self.coordinators.not_before.is_none_or(|it| it <= now)) {
            if link.address != *address {
                link.hang_up(io);
            }
            if link.may_connect(now) {
                link.connect(now, address, cluster.cloned(), io);
            }
            link.probe_if_idle(now, io);
            if link.ready(now).is_some() {
                if let Err(error) = self.send(now, step.clone(), lanes, io) {
                    self.on_refusal(&step, error);
                }
                return;
            }
        }
        self.coordinators.wanted = Some((step, id));
    }

    /// When to ask the control link where a coordinator is.
    pub fn search_due(&self, now: Instant) -> Option<Instant> {
        let Coordinators { each, wanted, not_before, .. } = &self.coordinators;
        wanted
            .as_ref()
            .filter(|(step, _)| each[step.kind() as usize].found.is_none())
            .map(|_| not_before.unwrap_or(now))
    }

    pub fn search(&mut self, now: Instant, control: &mut Link<Errand>, io: &mut dyn Transport) {
        let Some((versions, (step, id))) = control.ready(now).zip(self.coordinators.wanted.take()) else { return };
        let request = FindCoordinatorRequest::default().with_key(id.clone().into()).with_key_type(step.kind() as i8);
        let version = versions.pick::<FindCoordinatorRequest>(1..=3);
        match version.and_then(|version| control.request(now, &request, version, Errand::Identity, io)) {
            Ok(()) => self.coordinators.searching = Some((step, id)),
            Err(error) => self.on_refusal(&step, error),
        }
    }

    pub fn search_lost(&mut self) {
        self.coordinators.searching = None;
        self.lanes_affected = true;
    }

    pub fn found(&mut self, now: Instant, response: FindCoordinatorResponse) {
        let Some((step, id)) = self.coordinators.searching.take() else { return };
        let code = match (response.error_code, u16::try_from(response.port)) {
            (0, Ok(port)) => {
                let address = Address { host: response.host.to_string(), port };
                self.coordinators.each[step.kind() as usize].found = Some((id, address));
                return;
            }
            (0, Err(_)) => ResponseError::CoordinatorNotAvailable.code(),
            (code, _) => code,
        };
        let subject = format_args!("looking for the coordinator of {id:?}");
        let error = Error::from_broker(subject, code, response.error_message.as_deref());
        if ResponseError::try_from_code(code).is_some_and(|error| error.is_retriable()) {
            self.coordinators.retry(now, error);
        } else {
            self.on_refusal(&step, error);
        }
    }

    pub(super) fn watch_links(&mut self, now: Instant, io: &mut dyn Transport) {
        for index in 0..self.coordinators.each.len() {
            if let Some(failure) = self.coordinators.each[index].link.check(now, io) {
                self.on_link_failure(index, failure);
            }
        }
    }

    fn on_link_failure(&mut self, index: usize, Failure { error, lost, .. }: Failure<Step>) {
        self.coordinators.each[index].found = None;
        lost.iter().filter(|(_, left_in_full)| *left_in_full).for_each(|(step, _)| self.on_unknown_fate(step));
        if error.kind().is_misconfiguration() {
            self.refuse_begin(&error);
        }
        self.coordinators.trouble = Some(error);
    }
}

impl Sender {
    pub(in crate::sender) fn on_coordinator_event(&mut self, key: LinkKey, event: Event, io: &mut dyn Transport) {
        let Identity::Transactional(transactions) = &mut self.identity else { return };
        let index = key as usize - 1;
        let failure = match transactions.coordinators.each[index].link.on_event(self.now, event, io) {
            Some(News::Failed(failure)) => failure,
            Some(News::Reply(step, reply)) => match transactions.on_reply(self.now, &step, &reply) {
                Ok(()) => return,
                Err(error) => transactions.coordinators.each[index].link.fail_after(self.now, step, error, io),
            },
            _ => return,
        };
        transactions.on_link_failure(index, failure);
    }
}
