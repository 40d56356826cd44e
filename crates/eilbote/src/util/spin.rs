//! Staying awake for replies that come faster than a thread wakes up.
//!
//! With `linger.ms=0` and a broker close by, a round trip is four wake-ups and little else. A thread that has just
//! seen replies come that fast yields instead of sleeping, for no longer than the wake-ups would take.

use std::time::{Duration, Instant};

const BRIEF: Duration = Duration::from_micros(150);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spin {
    last_reply: Option<Instant>,
    /// Whether the last two replies were close together.
    frequent: bool,
}

impl Spin {
    pub fn note(&mut self, reply: Instant) {
        self.frequent = self.last_reply.replace(reply).is_some_and(|last| reply < last + BRIEF);
    }

    /// Yields and returns true while the next reply is probably about to come.
    pub fn spin(&self, now: Instant) -> bool {
        let soon = self.frequent && self.last_reply.is_some_and(|last| now < last + BRIEF);
        if soon {
            std::thread::yield_now();
        }
        soon
    }
}
