//! Reading and changing the settings of topics. Those of the broker can only be read.

use eilbote_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use eilbote_wire::protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use eilbote_wire::protocol::messages::incremental_alter_configs_request::AlterableConfig;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::StrBytes;

use super::{Api, Call, distinct};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, ErrorFields, refuse};
use crate::cluster::Settings;
use crate::hooks::Scope;
use crate::limits;
use crate::topics::Mode;
use crate::topics::config::{Overrides, effective, list};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
/// What a response takes for the settings of a topic.
pub(super) const SETTINGS_BYTES: usize = 8 << 10;

/// Kafka's codes for where a value comes from.
const TOPIC_CONFIG: i8 = 1;
const STATIC_BROKER_CONFIG: i8 = 4;
const DEFAULT_CONFIG: i8 = 5;

pub(super) fn source(overridden: bool) -> i8 {
    if overridden { TOPIC_CONFIG } else { DEFAULT_CONFIG }
}

pub(super) fn setting(name: &str, value: &Option<StrBytes>) -> ApiResult<(String, String)> {
    match value {
        Some(value) => Ok((name.into(), value.to_string())),
        None => refuse(InvalidConfig, format!("{name} needs a value")),
    }
}

impl Api for DescribeConfigsRequest {
    type Answer = DescribeConfigsResponse;

    fn serve(self, call: &Call) -> DescribeConfigsResponse {
        let resources = distinct(self.resources, |resource| (resource.resource_type, resource.resource_name.clone()));
        let results = resources.map(|resource| {
            let mut configs = call.attempt(Scope::Request, || describe(call, &resource));
            if let (Ok(configs), Some(keys @ [_, ..])) = (&mut configs, resource.configuration_keys.as_deref()) {
                configs.retain(|config| keys.contains(&config.name));
            }
            DescribeConfigsResult::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name)
                .with_error_code(configs.code())
                .with_error_message(configs.message())
                .with_configs(configs.unwrap_or_default())
        });
        DescribeConfigsResponse::default().with_results(results.collect())
    }

    fn reported_bytes(&self, call: &Call) -> usize {
        self.resources.len() * SETTINGS_BYTES + call.journal.bytes()
    }
}

fn describe(call: &Call, resource: &DescribeConfigsResource) -> ApiResult<Vec<DescribeConfigsResourceResult>> {
    let entry = |name: &'static str, value: &dyn ToString, source| {
        let entry = DescribeConfigsResourceResult::default().with_name(name.into()).with_config_source(source);
        entry.with_value(Some(value.to_string().into())).with_read_only(resource.resource_type == BROKER)
    };
    match resource.resource_type {
        TOPIC => {
            let topic = call.topics.get(&resource.resource_name)?;
            Ok(effective(&topic.config.overrides)
                .map(|(name, value, overridden)| entry(name, &value, source(overridden)))
                .collect())
        }
        BROKER => {
            let (Settings { auto_create_topics, partitions, .. }, nodes) =
                (call.settings(), call.nodes.read().all.len());
            let source = |is_default| if is_default { DEFAULT_CONFIG } else { STATIC_BROKER_CONFIG };
            Ok(vec![
                entry("auto.create.topics.enable", &auto_create_topics, source(auto_create_topics)),
                entry("default.replication.factor", &nodes, source(nodes == 1)),
                entry("num.partitions", &partitions, source(partitions == 1)),
                entry("socket.request.max.bytes", &limits::REQUEST_BYTES, DEFAULT_CONFIG),
                entry("transaction.max.timeout.ms", &limits::TRANSACTION_TIMEOUT_MS, DEFAULT_CONFIG),
            ])
        }
        _ => refuse(InvalidRequest, "only topics and the broker have settings here"),
    }
}

fn alter(
    call: &Call,
    kind: i8,
    name: &str,
    mode: Mode,
    edit: impl FnOnce(&mut Overrides) -> ApiResult<()>,
) -> ApiResult<()> {
    call.attempt(Scope::Request, || match kind {
        TOPIC => call.topics.configure(name, mode, edit),
        _ => refuse(InvalidRequest, "only the settings of topics can be changed here"),
    })
}

impl Api for AlterConfigsRequest {
    type Answer = AlterConfigsResponse;

    fn serve(self, call: &Call) -> AlterConfigsResponse {
        let responses = self.resources.into_iter().map(|resource| {
            let replace = |overrides: &mut Overrides| {
                *overrides = resource.configs.iter().map(|c| setting(&c.name, &c.value)).collect::<ApiResult<_>>()?;
                Ok(())
            };
            let altered = alter(
                call,
                resource.resource_type,
                &resource.resource_name,
                Mode::of_request(self.validate_only),
                replace,
            );
            let response = alter_configs_response::AlterConfigsResourceResponse::default();
            let response = response.with_error_code(altered.code()).with_error_message(altered.message());
            response.with_resource_type(resource.resource_type).with_resource_name(resource.resource_name)
        });
        AlterConfigsResponse::default().with_responses(responses.collect())
    }
}

impl Api for IncrementalAlterConfigsRequest {
    type Answer = IncrementalAlterConfigsResponse;

    fn serve(self, call: &Call) -> IncrementalAlterConfigsResponse {
        let responses = self.resources.into_iter().map(|resource| {
            let edit =
                |overrides: &mut Overrides| resource.configs.iter().try_for_each(|change| apply(overrides, change));
            let altered = alter(
                call,
                resource.resource_type,
                &resource.resource_name,
                Mode::of_request(self.validate_only),
                edit,
            );
            let response = incremental_alter_configs_response::AlterConfigsResourceResponse::default();
            let response = response.with_error_code(altered.code()).with_error_message(altered.message());
            response.with_resource_type(resource.resource_type).with_resource_name(resource.resource_name)
        });
        IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
    }
}

fn apply(overrides: &mut Overrides, change: &AlterableConfig) -> ApiResult<()> {
    const SET: i8 = 0;
    const DELETE: i8 = 1;
    const APPEND: i8 = 2;
    const SUBTRACT: i8 = 3;
    if change.config_operation == DELETE {
        overrides.remove(change.name.as_str());
        return Ok(());
    }
    let (name, value) = setting(&change.name, &change.value)?;
    let current = effective(overrides).find(|entry| entry.0 == name).map_or("", |entry| entry.1);
    let mut others: Vec<_> = list(current).filter(|item| !list(&value).any(|given| given == *item)).collect();
    let value = match change.config_operation {
        SET => value.clone(),
        APPEND => {
            others.extend(list(&value));
            others.join(",")
        }
        SUBTRACT => others.join(","),
        other => return refuse(InvalidRequest, format!("{other} is no operation on a setting")),
    };
    overrides.insert(name, value);
    Ok(())
}
