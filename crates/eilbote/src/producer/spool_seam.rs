//! What the [spool](crate::spool) needs of a producer beyond its public face.

use std::sync::Arc;

use super::{Producer, Runtime};
use crate::accumulator::Notice;
use crate::config::{Hooks, Settings};
use crate::{Error, Result};

impl Producer {
    pub(crate) fn start(settings: Settings, hooks: Hooks) -> Result<Self> {
        Ok(Self(Arc::new(Runtime::start(settings, hooks)?)))
    }

    /// Known by the time any topic is, if the cluster has one.
    pub(crate) fn cluster_id(&self) -> Option<String> {
        self.0.accumulator().metadata.cluster_id.get().cloned()
    }

    /// The last real obstacle on the way to `topic`.
    pub(crate) fn holdup(&self, topic: &str) -> Option<Error> {
        let metadata = &self.0.accumulator().metadata;
        metadata.last_error(topic).or_else(|| metadata.queues(topic).iter().find_map(|queue| queue.last_error()))
    }

    /// Fails, as [`Halted`](crate::ErrorKind::Halted), every record that can be sent again without a repeat.
    pub(crate) fn recall(&self) {
        self.0
            .accumulator()
            .mailbox
            .post(Notice::Purge(Error::new(crate::ErrorKind::Halted, "the records were taken back")));
    }
}
