//! Creating a topic through the controller.

use std::collections::BTreeMap;

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::CreateTopicsRequest;
use eilbote_wire::protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};

use super::call::{Call, To};
use super::offsets::{self, Position};
use super::{TOPIC_EXISTS, metadata, settings};
use crate::client::metadata::{Leader, TopicInfo, check_code, topic_name};
use crate::config::invalid;
use crate::error::{Error, ErrorKind, Result};

/// The first version of CreateTopics in which a count of -1 asks for the broker's default. It came with Kafka 2.4.
const KNOWS_DEFAULTS: i16 = 4;

/// A topic to create. What is left out is up to the brokers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replicas: Option<i16>,
    settings: BTreeMap<String, String>,
}

impl NewTopic {
    /// A topic with the brokers' defaults.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), partitions: None, replicas: None, settings: BTreeMap::new() }
    }

    /// How many partitions it gets, in place of the brokers' `num.partitions`.
    pub fn partitions(self, count: i32) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// How many brokers keep each partition, in place of their `default.replication.factor`.
    pub fn replicas(self, count: i16) -> Self {
        Self { replicas: Some(count), ..self }
    }

    /// One of its settings, such as `retention.ms`. A later value replaces an earlier one.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }
}

pub(super) fn create(call: &Call<'_>, topic: &NewTopic) -> Result<TopicInfo> {
    let name = &topic.name;
    if topic.partitions.is_some_and(|count| count < 1) || topic.replicas.is_some_and(|count| count < 1) {
        return Err(invalid(format!("topic {name} needs at least one partition and one replica")));
    }
    let mut creation = Creation { call, topic, is_in_doubt: false };
    call.retry(|| creation.attempt()).map_err(|error| match creation.is_in_doubt {
        true if error.code() != Some(TOPIC_EXISTS) => around(format!("topic {name} may have been created"), error),
        _ => error,
    })?;
    await_leaders(call, name).map_err(|error| around(format!("topic {name} was created, but is not ready"), error))
}

fn around(message: String, cause: Error) -> Error {
    Error::new(cause.kind(), message).caused_by(Some(cause))
}

struct Creation<'a> {
    call: &'a Call<'a>,
    topic: &'a NewTopic,
    /// Whether an earlier request may have been carried out.
    is_in_doubt: bool,
}

impl Creation<'_> {
    fn attempt(&mut self) -> Result<()> {
        let name = &self.topic.name;
        let metadata = metadata::about(self.call, name)?;
        // The right to create a topic does not include the right to see it, so an error here decides nothing.
        if let Ok(Some(found)) = metadata.topic() {
            let is_as_asked = self.topic.partitions.is_none_or(|count| count as usize == found.partitions.len());
            return if self.is_in_doubt && is_as_asked { Ok(()) } else { Err(exists(name)) };
        }
        let controller = metadata.controller()?;
        let to = To::Broker(&controller.address);
        let version = self.call.connected(to, |connection| connection.version::<CreateTopicsRequest>(2..=7))?;
        let request = self.request(&controller, version)?;

        let was_in_doubt = std::mem::replace(&mut self.is_in_doubt, true);
        let result = self.call.ask(to, &request, version..=version)?.topics.pop();
        let result =
            result.ok_or_else(|| Error::new(ErrorKind::Broker, format!("topic {name} is not in the answer")))?;
        self.is_in_doubt = was_in_doubt || result.error_code == ResponseError::RequestTimedOut.code();
        match result.error_code {
            TOPIC_EXISTS if was_in_doubt => Err(unlisted(name)),
            TOPIC_EXISTS => Err(exists(name)),
            code => check_code(format_args!("cannot create topic {name}"), code, result.error_message.as_deref()),
        }
    }

    fn request(&self, controller: &Leader, version: i16) -> Result<CreateTopicsRequest> {
        let NewTopic { name, partitions, replicas, settings } = self.topic;
        let (partitions, replicas) = match (*partitions, *replicas) {
            (Some(partitions), Some(replicas)) => (partitions, replicas),
            (partitions, replicas) if version >= KNOWS_DEFAULTS => (partitions.unwrap_or(-1), replicas.unwrap_or(-1)),
            (partitions, replicas) => {
                let defaults = self.defaults(controller).map_err(|error| {
                    let message = "brokers before Kafka 2.4 apply no defaults, and these cannot be read".to_owned();
                    around(message, error).with_advice("give both the number of partitions and of replicas")
                })?;
                (partitions.unwrap_or(defaults.0), replicas.unwrap_or(defaults.1))
            }
        };
        let config = |(key, value): (&String, &String)| {
            CreatableTopicConfig::default().with_name(key.clone().into()).with_value(Some(value.clone().into()))
        };
        let topic = CreatableTopic::default()
            .with_name(topic_name(name)?)
            .with_num_partitions(partitions)
            .with_replication_factor(replicas)
            .with_configs(settings.iter().map(config).collect());
        Ok(CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(self.call.wait().as_millis() as i32))
    }

    fn defaults(&self, controller: &Leader) -> Result<(i32, i16)> {
        let settings = settings::of_broker(self.call, controller)?;
        let text = |key| settings.get(key)?.value.as_deref();
        let counts =
            || Some((text("num.partitions")?.parse().ok()?, text("default.replication.factor")?.parse().ok()?));
        counts().ok_or_else(|| Error::new(ErrorKind::Unsupported, "the broker does not list them"))
    }
}

fn exists(topic: &str) -> Error {
    Error::from_broker(format_args!("topic {topic} already exists"), TOPIC_EXISTS, None)
}

fn unlisted(topic: &str) -> Error {
    Error::new(ErrorKind::Broker, format!("the brokers do not list topic {topic} yet"))
}

/// A broker is named as a leader before it has opened the partition.
fn await_leaders(call: &Call<'_>, name: &str) -> Result<TopicInfo> {
    let topic = call.retry(|| {
        let is_led = |topic: &TopicInfo| topic.partitions.iter().all(|partition| partition.leader.is_some());
        let topic = metadata::find(call, name)?.filter(|topic| !topic.partitions.is_empty());
        let topic = Some(topic.ok_or_else(|| unlisted(name))?).filter(is_led);
        topic.ok_or_else(|| Error::new(ErrorKind::Broker, "a partition has no leader"))
    })?;
    offsets::list(call, &topic, Position::End).map(|_| topic)
}
