//! Connections to the cluster, its metadata and its coordinators. Nothing here knows about batches.
//!
//! Like the sender that uses it, this layer has no socket and no clock. Each call is told the time, and reaches the
//! network through a [`Transport`](crate::net::transport::Transport).

mod backoff;
mod connection;
mod control;
mod coordinators;
pub(crate) mod metadata;
mod race;
mod updater;

use std::sync::Arc;

pub(crate) use backoff::Delays;
pub(crate) use connection::{
    BrokerConnection, ConnectionKey, Disconnect, METADATA_VERSIONS, PADDING, Probe, Progress, Reply,
};
pub(crate) use control::{ControlConnection, ControlEvent, ControlFailure, MetadataUpdate};
pub(crate) use coordinators::{CoordinatorKind, Coordinators};
use eilbote_wire::protocol::messages::TopicName;
use eilbote_wire::protocol::protocol::StrBytes;
pub(crate) use race::Race;
pub(crate) use updater::MetadataUpdater;

use crate::config::Settings;
use crate::util::clock::Clock;
use crate::util::seeds::Seeds;

/// The key of the control connection. The two coordinators have the next, and all from [`FIRST_BROKER_KEY`] on carry
/// records.
pub(crate) const CONTROL_KEY: ConnectionKey = 0;
pub(crate) const FIRST_BROKER_KEY: ConnectionKey = 3;

/// What it takes to make a connection.
#[derive(Clone)]
pub(crate) struct Connector {
    pub settings: Arc<Settings>,
    pub clock: Clock,
    pub seeds: Seeds,
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.into()))
}
