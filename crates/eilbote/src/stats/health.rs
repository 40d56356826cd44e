//! Whether a producer can reach its cluster.

use crate::Error;

/// A producer's state at one moment. From [`Producer::health`](crate::Producer::health).
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Health {
    /// Whether the cluster answers.
    pub state: HealthState,
    /// Why the last attempt to reach the cluster failed, until one succeeds; or what has stopped the producer.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::error::as_text"))]
    pub last_error: Option<Error>,
}

/// See [`Health`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum HealthState {
    /// The producer has only just begun to ask the cluster.
    Connecting,
    /// A broker has let the producer in and answered it within the last six seconds.
    Ready,
    /// None has. The producer keeps trying.
    Unreachable,
    /// The producer takes no more records: it was closed, has crashed or was fenced.
    Closed,
}

impl Health {
    /// Whether the state is [`HealthState::Ready`].
    pub fn is_ready(&self) -> bool {
        self.state == HealthState::Ready
    }

    /// Whether the state is [`HealthState::Closed`].
    pub fn is_closed(&self) -> bool {
        self.state == HealthState::Closed
    }
}
