//! Noticing a fork. The child has a producer's memory but none of its threads, and its locks may be held for good.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Error, ErrorKind, Result};

/// Goes up in the child of each fork.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made. Checking it costs one load, where asking for the id is a system call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn ensure_current(self) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(forked()) }
    }
}

#[cold]
fn forked() -> Error {
    Error::new(ErrorKind::Crashed, "this producer was made before a fork, and its threads are in the parent process")
        .with_advice("create a new one in the child")
}

#[cfg(unix)]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }

    static REGISTER: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler lives as long as the program and only changes an atomic, which a forked child may do.
    #[expect(unsafe_code)]
    REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}
