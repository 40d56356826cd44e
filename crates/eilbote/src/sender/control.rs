//! The connection for metadata, producer ids and finding coordinators, which never queues behind records.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use eilbote_wire::protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use eilbote_wire::protocol::protocol::StrBytes;

use super::Sender;
use super::link::{self, Failure, Link, LinkKey, METADATA_VERSIONS, News, Reply};
use super::refresh::Question;
use crate::accumulator::Shared;
use crate::clock::earliest;
use crate::config::Address;
use crate::transport::{Event, Transport};
use crate::{Error, Result};

pub(super) const KEY: LinkKey = 0;

/// How long one broker gets before we turn to another. It doubles each time it runs out.
const PATIENCE: Duration = Duration::from_secs(3);
/// After so many answers that mended nothing we ask another broker, since this one may be cut off from the rest.
const ANSWERS_PER_BROKER: u32 = 8;

pub(super) enum Errand {
    Metadata(Question, Vec<Arc<str>>),
    /// A producer id, or where a coordinator is.
    Identity,
}

pub(super) struct Control {
    pub link: Link<Errand>,
    /// Counts connections, to take the candidates in turn.
    attempts: usize,
    /// Set by a broker that tells us to go back to the bootstrap list.
    rebootstrap: bool,
}

impl Control {
    pub fn new(shared: &Shared) -> Self {
        Self { link: Link::new(shared, KEY), attempts: 0, rebootstrap: false }
    }
}

impl Sender {
    /// When the control link has something to send.
    fn errand_due(&self) -> Option<Instant> {
        earliest(self.refresh.due(self.now), self.identity.errand_due(self.now))
    }

    pub(super) fn serve_control(&mut self, io: &mut dyn Transport) {
        if let Some(failure) = self.control.link.check(self.now, io) {
            self.on_control_failure(failure);
        }
        if self.errand_due().is_none_or(|due| due > self.now) {
            return;
        }
        if self.control.link.may_connect(self.now) {
            self.connect_control(io);
        }
        if self.control.link.ready(self.now).is_some()
            && let Err(error) = self.ask_for_metadata(io)
        {
            let failure = self.control.link.fail(self.now, error, io);
            self.on_control_failure(failure);
        }
        if self.identity.errand_due(self.now).is_some_and(|due| due <= self.now) {
            self.run_identity_errand(io);
        }
    }

    pub(super) fn control_deadline(&self) -> Option<Instant> {
        let link = &self.control.link;
        let ready_at = link.usable_at(self.now);
        earliest(link.deadline(), self.errand_due().zip(ready_at).map(|(due, ready_at)| due.max(ready_at)))
    }

    /// Takes the known brokers and the bootstrap list in turn: either may be all that is still valid.
    fn connect_control(&mut self, io: &mut dyn Transport) {
        let Control { link, attempts, rebootstrap } = &mut self.control;
        let settings = &self.shared.settings;
        let known: Vec<&Address> = self.brokers.iter().filter(|it| it.listed).map(|it| &it.address).collect();
        let bootstrap = &settings.bootstrap;
        let address = match (known.len(), settings.rebootstrap) {
            (0, _) => &bootstrap[*attempts % bootstrap.len()],
            (count, false) => known[*attempts % count],
            (_, true) if std::mem::take(rebootstrap) || *attempts % 2 == 0 => {
                &bootstrap[*attempts / 2 % bootstrap.len()]
            }
            (count, true) => known[*attempts / 2 % count],
        };
        *attempts += 1;
        if link.patience == Duration::MAX && bootstrap.iter().chain(known.iter().copied()).any(|it| it != address) {
            link.patience = PATIENCE;
        }
        if self.brokers.is_empty() {
            // The first answer on this connection must be the one that tells us which cluster it is.
            self.refresh.invalidate_urgently();
            if link.failures == 0 {
                link.address = address.clone();
                self.shared.directory.set_connection_trouble(Some(link.holdup()));
            }
        }
        link.connect(self.now, address, self.cluster_id.clone(), io);
    }

    fn ask_for_metadata(&mut self, io: &mut dyn Transport) -> Result<()> {
        let due = self.refresh.due(self.now).is_some_and(|due| due <= self.now);
        let Some(versions) = self.control.link.ready(self.now).filter(|_| due) else { return Ok(()) };
        let version = versions.pick::<MetadataRequest>(METADATA_VERSIONS)?;
        let question = self.refresh.ask(self.now, &self.shared.settings, &mut self.delays);
        let mut names = if question.all { self.topics_in_use() } else { Vec::new() };
        names.retain(|name| !question.lookups.contains(name));
        names.extend(question.lookups.iter().cloned());
        let topic = |name: &Arc<str>| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(Some(names.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(self.shared.settings.auto_create_topics);
        self.control.link.request(self.now, &request, version, Errand::Metadata(question, names), io)
    }

    pub(super) fn on_control_event(&mut self, event: Event, io: &mut dyn Transport) {
        let (errand, reply) = match self.control.link.on_event(self.now, event, io) {
            Some(News::Reply(errand, reply)) => (errand, reply),
            Some(News::Failed(failure)) => return self.on_control_failure(failure),
            _ => return,
        };
        let handled = match &errand {
            Errand::Metadata(_, names) => self.on_metadata(names, &reply, io),
            Errand::Identity => self.on_identity_reply(&reply),
        };
        if let Err(error) = handled {
            let failure = self.control.link.fail_after(self.now, errand, error, io);
            self.on_control_failure(failure);
        }
    }

    fn on_metadata(&mut self, names: &[Arc<str>], reply: &Reply, io: &mut dyn Transport) -> Result<()> {
        let link = &mut self.control.link;
        let response: MetadataResponse = link.decode(reply)?;
        link.throttle(self.now, response.throttle_time_ms);
        if response.error_code != 0 {
            self.control.rebootstrap = response.error_code == ResponseError::RebootstrapRequired.code();
            return Err(Error::from_broker(format_args!("metadata from {}", link.address), response.error_code, None));
        }
        if response.brokers.is_empty() {
            return Err(link.error("knows of no brokers"));
        }
        match &self.cluster_id {
            Some(expected) => link::check_cluster(&link.address, expected, response.cluster_id.as_ref())?,
            None if self.shared.settings.pin_cluster => {
                self.cluster_id = response.cluster_id.as_ref().map(|id| StrBytes::from_string(id.to_string()));
            }
            None => {}
        }
        if let Some(id) = &self.cluster_id {
            self.shared.cluster_id.get_or_init(|| id.to_string());
        }
        if response.brokers.len() > 1 {
            link.patience = link.patience.min(PATIENCE.max(4 * reply.latency));
            if self.refresh.streak % ANSWERS_PER_BROKER == ANSWERS_PER_BROKER - 1 {
                self.refresh.streak += 1;
                link.hang_up(io);
            }
        }
        self.refresh.answered(self.now, &self.shared.settings);
        self.shared.directory.set_connection_trouble(None);
        self.update_brokers(&response.brokers, io);
        let topics = response.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)));
        let topics: HashMap<_, _> = topics.collect();
        names.iter().for_each(|name| self.update_topic(name, topics.get(&**name).copied(), reply.version));
        Ok(())
    }

    fn on_control_failure(&mut self, Failure { error, lost, was_open }: Failure<Errand>) {
        if was_open && lost.is_empty() && !error.kind().is_misconfiguration() {
            return;
        }
        for (errand, _) in lost {
            match errand {
                Errand::Metadata(question, _) => self.refresh.unanswered(question),
                Errand::Identity => self.identity.errand_lost(),
            }
        }
        let (settings, address) = (&self.shared.settings, &self.control.link.address);
        self.shared.directory.set_connection_trouble(Some(error.clone()));
        // One known broker in a bad state is no verdict on the configuration, as long as there is the bootstrap list.
        if error.kind().is_misconfiguration() && (!settings.rebootstrap || settings.bootstrap.contains(address)) {
            for topic in self.refresh.take_lookups() {
                self.shared.directory.answer(&topic, Some(error.clone()));
            }
            self.identity.on_misconfiguration(&error);
        }
    }
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.into()))
}
