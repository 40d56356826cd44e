//! The producer's own threads, and waiting on anybody's.

use std::cell::Cell;
use std::sync::LazyLock;
use std::thread::JoinHandle;

#[cfg(not(loom))]
pub(crate) use futures_lite::future::block_on;
#[cfg(loom)]
pub(crate) use loom::future::block_on;

use crate::error::{Error, ErrorKind, Result};

/// What one of the producer's threads does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Sender,
    Reporter,
    Sealer,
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

pub(crate) fn spawn(role: Role, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let name = format!("eilbote-{role:?}").to_lowercase();
    let run = move || {
        ROLE.set(Some(role));
        work();
    };
    (std::thread::Builder::new().name(name).spawn(run))
        .map_err(|cause| Error::new(ErrorKind::Crashed, "could not start a thread").caused_by(Some(cause)))
}
