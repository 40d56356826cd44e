//! The producer's own threads.

use std::cell::Cell;
use std::sync::LazyLock;
use std::thread::JoinHandle;
use std::time::Duration;

use super::monitor::Monitor;
use crate::error::{Error, ErrorKind, Result};

/// How long a close or drop waits beyond its deadline for a thread that runs the user's code.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// What one of the producer's threads does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Sender,
    Callbacks,
    Compressor,
    Stager,
    Blocking,
    Timer,
    Monitor,
}

thread_local! {
    static ROLE: Cell<Option<Role>> = const { Cell::new(None) };
}

/// The role of the calling thread, if it is one of ours.
pub(crate) fn current_role() -> Option<Role> {
    ROLE.get()
}

/// How many threads can run at once.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Starts a thread that logs through `monitor`.
pub(crate) fn spawn(
    role: Role,
    monitor: Option<Monitor>,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>> {
    let name = format!("eilbote-{role:?}").to_lowercase();
    let run = move || {
        ROLE.set(Some(role));
        monitor.into_iter().for_each(Monitor::make_current);
        work();
    };
    (std::thread::Builder::new().name(name).spawn(run))
        .map_err(|cause| Error::new(ErrorKind::Crashed, "could not start a thread").caused_by(Some(cause)))
}
