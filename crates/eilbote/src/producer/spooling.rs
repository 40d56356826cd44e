//! What the [spool](crate::spool) needs of a producer beyond its public face.

use std::sync::Arc;

use super::{Engine, Producer};
use crate::accumulator::Notice;
use crate::config::Settings;
use crate::hooks::Hooks;
use crate::{Error, Result};

impl Producer {
    pub(crate) fn start(settings: Settings, hooks: Hooks) -> Result<Self> {
        Ok(Self(Arc::new(Engine::start(settings, hooks)?)))
    }

    /// Known by the time any topic is, if the cluster has one.
    pub(crate) fn cluster_id(&self) -> Option<String> {
        self.0.shared().cluster_id.get().cloned()
    }

    /// The last real obstacle on the way to `topic`.
    pub(crate) fn holdup(&self, topic: &str) -> Option<Error> {
        let directory = &self.0.shared().directory;
        directory.trouble(topic).or_else(|| directory.slots(topic).iter().find_map(|slot| slot.trouble()))
    }

    /// Fails, as [`Halted`](crate::ErrorKind::Halted), every record that can be sent again without a repeat.
    pub(crate) fn recall(&self) {
        self.0.shared().mailbox.post(Notice::Recall);
    }
}
