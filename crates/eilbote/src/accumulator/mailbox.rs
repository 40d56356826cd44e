//! How other threads get the sender's attention, without waking it more often than needed.

use std::task::Waker;
use std::time::Instant;

use super::{Head, Notice};
use crate::delivery::Generation;
use crate::util::clock::earliest;
use crate::util::sync::{Mutex, MutexGuard, Padded};

/// What the sender will do when it has nothing to do.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rest {
    /// When it wakes by itself.
    pub until: Option<Instant>,
    /// It wants to hear at once of batches before this generation, because they may not linger.
    pub flushing_before: Generation,
}

#[derive(Default)]
struct State {
    notices: Vec<Notice>,
    /// When the most pressing notice needs attention.
    due: Option<Instant>,
    /// The earliest generation among the notices' batches.
    oldest: Option<Generation>,
    resting: Option<Rest>,
    collections: u64,
}

impl State {
    fn due(&self, rest: Rest, at_once: Instant) -> Option<Instant> {
        if self.oldest.is_some_and(|oldest| oldest < rest.flushing_before) { Some(at_once) } else { self.due }
    }
}

pub(crate) struct Mailbox {
    state: Padded<Mutex<State>>,
    /// A time in the past.
    at_once: Instant,
    sender: Waker,
}

impl Mailbox {
    pub fn new(now: Instant, sender: Waker) -> Self {
        Self { state: Padded::default(), at_once: now, sender }
    }

    pub fn post(&self, notice: Notice) {
        self.post_by(notice, self.at_once);
    }

    /// Posts a notice that can wait until `due`.
    pub fn post_by(&self, notice: Notice, due: Instant) {
        #[cfg(all(test, not(loom)))]
        let Some(notice) = crate::simulator::delay_notice(notice, due) else { return };
        let mut state = self.state.lock();
        if let Notice::Batch(_, Head { generation, .. }) = notice {
            state.oldest = Some(state.oldest.map_or(generation, |oldest| oldest.min(generation)));
        }
        state.notices.push(notice);
        state.due = earliest(state.due, Some(due));
        self.wake_if_late(state);
    }

    fn wake_if_late(&self, mut state: MutexGuard<'_, State>) {
        let Some(rest) = state.resting else { return };
        if earliest(rest.until, state.due(rest, self.at_once)) != rest.until {
            state.resting = None;
            drop(state);
            self.sender.wake_by_ref();
        }
    }

    /// For the sender, when it wakes: swaps the empty `notices` for the new ones.
    pub fn collect(&self, notices: &mut Vec<Notice>) {
        let mut state = self.state.lock();
        (state.resting, state.due, state.oldest) = (None, None, None);
        state.collections += 1;
        std::mem::swap(&mut state.notices, notices);
    }

    /// How often the sender has collected, which shows whether it still runs.
    pub fn collections(&self) -> u64 {
        self.state.lock().collections
    }

    /// For the sender, before it sleeps: returns when it must wake, given what was posted since it collected.
    pub fn rest(&self, mut rest: Rest) -> Option<Instant> {
        let mut state = self.state.lock();
        rest.until = earliest(rest.until, state.due(rest, self.at_once));
        state.resting = Some(rest);
        rest.until
    }
}
