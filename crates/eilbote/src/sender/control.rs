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
use crate::transport::{Event, HEAD_START, Transport};
use crate::{Error, Result};

pub(super) const KEY: LinkKey = 0;

/// How long one broker gets before we turn to another. It doubles each time it runs out.
const PATIENCE: Duration = Duration::from_secs(3);
/// After so many answers that mended nothing we ask another broker, since this one may be cut off from the rest.
const ANSWERS_PER_BROKER: u32 = 8;
/// How many earlier attempts to connect go on beside the latest.
const MOST_RIVALS: usize = 7;

pub(super) enum Errand {
    Metadata(Question, Vec<Arc<str>>),
    /// A producer id, or where a coordinator is.
    Identity,
}

pub(super) struct Control {
    pub link: Link<Errand>,
    /// Earlier attempts to connect, which were slow but may yet be the first to get through.
    rivals: Vec<Link<Errand>>,
    /// When to try another address beside the one that `link` is connecting to.
    race_at: Option<Instant>,
    /// Counts connections, to take the candidates in turn.
    attempts: usize,
    /// Set by a broker that tells us to go back to the bootstrap list.
    rebootstrap: bool,
}

impl Control {
    pub fn new(shared: &Shared) -> Self {
        Self { link: Link::new(shared, KEY), rivals: Vec::new(), race_at: None, attempts: 0, rebootstrap: false }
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
        let Control { link, rivals, race_at, .. } = &mut self.control;
        rivals.retain_mut(|rival| rival.check(self.now, io).is_none());
        let race = race_at.take_if(|time| *time <= self.now).is_some() && link.is_connecting();
        if self.errand_due().is_none_or(|due| due > self.now) {
            return;
        }
        if race || self.control.link.may_connect(self.now) {
            self.connect_control(io);
        }
        self.control.link.probe_if_idle(self.now, io);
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
        let racing = self.control.rivals.iter().map(Link::deadline).fold(self.control.race_at, earliest);
        earliest(
            earliest(link.deadline(), racing),
            self.errand_due().zip(ready_at).map(|(due, ready_at)| due.max(ready_at)),
        )
    }

    /// Takes the known brokers and the bootstrap list in turn: either may be all that is still valid. An attempt that
    /// is under way goes on as a rival.
    fn connect_control(&mut self, io: &mut dyn Transport) {
        let Control { link, rivals, race_at, attempts, rebootstrap } = &mut self.control;
        let settings = &self.shared.settings;
        let known: Vec<&Address> =
            self.brokers.iter().filter(|(_, it)| it.is_listed()).map(|(_, it)| &it.address).collect();
        let bootstrap = &settings.bootstrap;
        let mut next = || {
            let attempt = std::mem::replace(attempts, attempts.wrapping_add(1));
            match (known.len(), settings.rebootstrap) {
                (0, _) => &bootstrap[attempt % bootstrap.len()],
                (count, false) => known[attempt % count],
                (_, true) if std::mem::take(rebootstrap) || attempt % 2 == 0 => {
                    &bootstrap[attempt / 2 % bootstrap.len()]
                }
                (count, true) => known[attempt / 2 % count],
            }
        };
        let is_tried =
            |address: &Address| rivals.iter().chain([&*link]).any(|it| it.is_connecting() && it.address == *address);
        let untried = (0..2 * bootstrap.len().max(known.len())).map(|_| next()).find(|address| !is_tried(address));
        let address = match untried {
            Some(address) if link.is_closed() => address,
            Some(address) if rivals.len() < MOST_RIVALS => {
                let successor = link.successor(&self.shared);
                rivals.push(std::mem::replace(link, successor));
                address
            }
            // Every address has an attempt, so one of those takes over.
            None if link.is_closed() && !rivals.is_empty() => return *link = rivals.remove(0),
            _ => return,
        };
        if bootstrap.iter().chain(known.iter().copied()).any(|it| it != address) {
            *race_at = Some(self.now + HEAD_START);
            if link.patience == Duration::MAX {
                link.patience = PATIENCE;
            }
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
        for question in self.refresh.ask(self.now, &self.shared.settings, &mut self.delays) {
            let (names, create) = match &question {
                Question::Lookup(topics) => (topics.iter().cloned().collect(), self.shared.settings.auto_create_topics),
                Question::Refresh => (self.topics.names(), false),
            };
            let topic = |name: &Arc<str>| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
            let request = MetadataRequest::default()
                .with_topics(Some(names.iter().map(topic).collect()))
                .with_allow_auto_topic_creation(create);
            self.control.link.request(self.now, &request, version, Errand::Metadata(question, names), io)?;
        }
        Ok(())
    }

    pub(super) fn on_control_event(&mut self, event: Event, io: &mut dyn Transport) {
        let Control { link, rivals, race_at, .. } = &mut self.control;
        if let Some(index) = rivals.iter().position(|rival| rival.owns(&event)) {
            match rivals[index].on_event(self.now, event, io) {
                Some(News::Opened) => std::mem::swap(link, &mut rivals[index]),
                Some(News::Failed(failure)) => {
                    let address = rivals.remove(index).address;
                    return self.on_failure_at(address, failure);
                }
                _ => return,
            }
        } else {
            match link.on_event(self.now, event, io) {
                Some(News::Opened | News::Probed(..)) => {}
                Some(News::Reply(errand, reply)) => return self.on_control_reply(errand, &reply, io),
                Some(News::Failed(failure)) => return self.on_control_failure(failure),
                _ => return,
            }
        }
        rivals.drain(..).for_each(|mut rival| rival.hang_up(io));
        *race_at = None;
    }

    fn on_control_reply(&mut self, errand: Errand, reply: &Reply, io: &mut dyn Transport) {
        let handled = match &errand {
            Errand::Metadata(question, names) => self.on_metadata(question, names, reply, io),
            Errand::Identity => self.on_identity_reply(reply),
        };
        if let Err(error) = handled {
            let failure = self.control.link.fail_after(self.now, errand, error, io);
            self.on_control_failure(failure);
        }
    }

    fn on_metadata(
        &mut self,
        question: &Question,
        names: &[Arc<str>],
        reply: &Reply,
        io: &mut dyn Transport,
    ) -> Result<()> {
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
        for name in names {
            let is_lookup = matches!(question, Question::Lookup(_));
            // A topic that was forgotten since we asked stays so.
            if is_lookup || self.topics.index(name).is_some() {
                let trouble = self.update_topic(name, topics.get(&**name).copied(), reply.version);
                if self.shared.directory.answer(name, trouble, self.now) {
                    self.refresh.look_up_again(name.clone());
                }
            }
        }
        Ok(())
    }

    fn on_control_failure(&mut self, failure: Failure<Errand>) {
        self.on_failure_at(self.control.link.address.clone(), failure);
    }

    fn on_failure_at(&mut self, address: Address, Failure { error, lost, was_open }: Failure<Errand>) {
        if was_open && lost.is_empty() && !error.kind().is_misconfiguration() {
            return;
        }
        for (errand, _) in lost {
            match errand {
                Errand::Metadata(question, _) => self.refresh.unanswered(question),
                Errand::Identity => self.identity.errand_lost(),
            }
        }
        let settings = &self.shared.settings;
        self.shared.directory.set_connection_trouble(Some(error.clone()));
        // One known broker in a bad state is no verdict on the configuration, as long as there is the bootstrap list.
        let is_verdict =
            error.kind().is_misconfiguration() && (!settings.rebootstrap || settings.bootstrap.contains(&address));
        if is_verdict {
            self.identity.on_misconfiguration(&error);
        }
        for topic in self.refresh.take_lookups() {
            if is_verdict {
                self.shared.directory.answer(&topic, Some(error.clone()), self.now);
            }
            // Once the cluster is back, a lookup must not create the topic of a send that has long given up.
            if self.is_awaited(&topic) {
                self.refresh.look_up_again(topic);
            }
        }
    }
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.into()))
}
