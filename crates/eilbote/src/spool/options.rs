//! The spool's own settings, and which of a producer's it cannot honour.

use std::time::Duration;

use crate::config::{Settings, invalid};
use crate::{Acks, Config, Result};

/// What a [`Spool`](super::Spool) has beyond a producer's [`Config`].
///
/// ```
/// # use eilbote::spool::Options;
/// let options = Options { max_bytes: 200 << 20, ..Options::default() };
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Options {
    /// The size of records and dead letters together at which sends wait and then fail. The default is 4 GiB. A
    /// spool that is already larger opens and drains all the same.
    pub max_bytes: u64,
    /// The most bytes per second to read from the spool and send. The default is no limit.
    pub drain_rate: Option<u64>,
    /// How long everything waits for a topic that the cluster says it does not have, before that topic's records
    /// become dead letters. The default is five minutes; [`Duration::MAX`] waits for good.
    pub missing_topic_grace: Duration,
    /// Whether to drain into the configured cluster even if the spool belongs to another, and then stay with it.
    pub switch_cluster: bool,
}

impl Default for Options {
    fn default() -> Self {
        let missing_topic_grace = Duration::from_secs(300);
        Self { max_bytes: 4 << 30, drain_rate: None, missing_topic_grace, switch_cluster: false }
    }
}

impl Options {
    pub(super) fn check(&self, config: &Config) -> Result<Settings> {
        let settings = config.settings()?;
        let objection = if settings.transactional.is_some() {
            "transactional.id is set, but a transaction cannot wait in a spool"
        } else if settings.acks == Acks::None {
            "acks is 0, but a spool deletes a record only when the broker has acknowledged it"
        } else if self.drain_rate == Some(0) {
            "the spool's drain rate is 0"
        } else {
            return Ok(settings);
        };
        Err(invalid(objection))
    }
}
