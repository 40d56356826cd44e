//! How the process's file descriptors are shared out.

use crate::limits;

/// An eighth is left for the files that are open only for a moment, and for the rest of the process.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Descriptors {
    pub connections: usize,
    pub written_files: usize,
    pub fetched_files: usize,
}

impl Descriptors {
    pub fn of_process() -> Self {
        let all = raise_limit().and_then(|all| all.try_into().ok()).unwrap_or(usize::MAX);
        Self {
            connections: limits::CONNECTIONS.min(all / 2),
            written_files: (all / 4).min(2 * limits::PARTITIONS),
            fetched_files: all / 8,
        }
    }
}

/// The usual soft limit is 256 or 1024. The JVM raises it for Kafka in the same way.
#[cfg(unix)]
fn raise_limit() -> Option<u64> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // macOS reports no hard limit, and refuses more than its OPEN_MAX.
    let most = limit.maximum.unwrap_or(10_240);
    if limit.current.is_some_and(|current| current < most) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(most), ..limit });
    }
    getrlimit(Resource::Nofile).current
}

#[cfg(not(unix))]
fn raise_limit() -> Option<u64> {
    None
}
