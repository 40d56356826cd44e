//! Reading the settings of a topic or a broker.

use std::collections::BTreeMap;

use eilbote_wire::protocol::messages::DescribeConfigsRequest;
use eilbote_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;

use super::call::{Call, To};
use crate::client::metadata::{Leader, check_code, topic_name};
use crate::error::{Error, ErrorKind, Result};

/// Kafka's codes for what has settings.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
/// Its code for a value that was set on the topic itself.
const SET_ON_TOPIC: i8 = 1;

/// One of a topic's settings.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The value in effect. `None` if there is none, and always if it is sensitive.
    pub value: Option<String>,
    /// Whether the topic takes the value from the brokers, and has none of its own.
    pub is_default: bool,
    /// Whether the brokers mark it as a secret.
    pub is_sensitive: bool,
}

pub(super) fn of_topic(call: &Call<'_>, topic: &str) -> Result<BTreeMap<String, Setting>> {
    let resource = DescribeConfigsResource::default().with_resource_type(TOPIC);
    read(call, To::Any, resource.with_resource_name(topic_name(topic)?.0), &format!("the settings of topic {topic}"))
}

pub(super) fn of_broker(call: &Call<'_>, broker: &Leader) -> Result<BTreeMap<String, Setting>> {
    let resource = DescribeConfigsResource::default().with_resource_type(BROKER);
    let resource = resource.with_resource_name(broker.id.to_string().into());
    read(call, To::Broker(&broker.address), resource, &format!("the settings of broker {}", broker.id))
}

fn read(
    call: &Call<'_>,
    to: To<'_>,
    resource: DescribeConfigsResource,
    subject: &str,
) -> Result<BTreeMap<String, Setting>> {
    let request = DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
    let result = call.ask(to, &request, 1..=4)?.results.pop();
    let result = result.ok_or_else(|| Error::new(ErrorKind::Broker, format!("{subject} are not in the answer")))?;
    check_code(subject, result.error_code, result.error_message.as_deref())?;
    let settings = result.configs.into_iter().map(|config| {
        let value = config.value.filter(|_| !config.is_sensitive).map(|value| value.to_string());
        let is_default = config.config_source != SET_ON_TOPIC;
        (config.name.to_string(), Setting { value, is_default, is_sensitive: config.is_sensitive })
    });
    Ok(settings.collect())
}
