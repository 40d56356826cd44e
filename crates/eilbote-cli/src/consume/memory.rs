//! Keeping within the memory that there is.

use eilbote::Config;

use crate::cluster::{AttemptError, Cluster};
use crate::failure::{Exit, Result};

const KEY: &str = "receive.message.max.bytes";
/// Room for any fetch whose batches are of a usual size.
const LOWEST: usize = 10 << 20;

#[derive(Clone, Copy)]
pub enum ReplyLimit {
    AsSet,
    /// Lower than the setting, since running out of memory while a reply comes in would abort the process.
    ByMemory,
}

impl ReplyLimit {
    /// The limit, and the settings for connections that keep to it.
    pub fn find(cluster: &Cluster) -> Result<(Self, Config)> {
        let (mut config, setting) = (cluster.config.clone(), cluster.setting(KEY).unwrap_or(LOWEST));
        let mut limit: usize = setting;
        // A reply's buffer doubles as it fills, and may be copied while it does.
        while limit > LOWEST && !is_available(limit.saturating_mul(3)) {
            limit = LOWEST.max(limit - limit / 4);
        }
        if limit == setting {
            return Ok((Self::AsSet, config));
        }
        config.set(KEY, limit.to_string())?;
        Ok((Self::ByMemory, config))
    }

    /// A broker sends a batch whole however large it is, so asking again would not help.
    pub fn judge(self, error: eilbote::Error) -> AttemptError {
        match AttemptError::from(error) {
            AttemptError::Retriable(cause) if cause.contains("bytes is over the limit") => {
                AttemptError::Fatal(match self {
                    Self::AsSet => Exit::Failed.because(format_args!("{cause}; raise it with -X {KEY}=BYTES")),
                    Self::ByMemory => {
                        Exit::Failed.because(format_args!("{cause}, and there is not enough memory for more"))
                    }
                })
            }
            other => other,
        }
    }
}

/// Whether so much memory could be had just now.
pub fn is_available(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let reserved = probe.try_reserve_exact(bytes);
    // Unused, the allocation could be optimised away.
    std::hint::black_box(&probe);
    reserved.is_ok()
}
