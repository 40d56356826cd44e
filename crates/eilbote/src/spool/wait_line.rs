//! The sends that wait for room, in the order in which they began.
//!
//! The spool has one line for all topics, since it has one log and needs no metadata. Wakers are dropped and woken
//! outside the lock, because they run the user's code.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::core::SpoolCore;
use crate::util::panics::wake_all;

#[derive(Default)]
pub(super) struct WaitLine {
    waiters: BTreeMap<u64, Option<Waker>>,
    last_ticket: u64,
    /// When a send last got through.
    pub advanced: Option<Instant>,
    /// The length of the first send's record, if that has found no room.
    pub needed: Option<usize>,
}

impl WaitLine {
    /// Whether no send is ahead of `place`. `None` stands for a send that is not in the line.
    #[inline]
    pub fn is_first(&self, place: Option<&Place<'_>>) -> bool {
        self.waiters.is_empty() || self.waiters.keys().next() == place.map(|place| &place.ticket)
    }
}

/// A send's place in the line. Dropping it lets the next send go on.
pub(super) struct Place<'a> {
    core: &'a SpoolCore,
    ticket: u64,
}

impl<'a> Place<'a> {
    pub fn take(core: &'a SpoolCore) -> Self {
        let line = &mut core.lock().line;
        line.last_ticket += 1;
        line.waiters.insert(line.last_ticket, None);
        Self { core, ticket: line.last_ticket }
    }

    pub async fn reaches_front(&self) {
        poll_fn(|cx| {
            let mut state = self.core.lock();
            let (_replaced, is_first) =
                (state.line.waiters.insert(self.ticket, Some(cx.waker().clone())), state.line.is_first(Some(self)));
            drop(state);
            if is_first { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.core.lock();
        let (line, mut next) = (&mut state.line, None);
        let (was_first, _waker) = (line.is_first(Some(self)), line.waiters.remove(&self.ticket));
        if was_first {
            (line.needed, next) = (None, line.waiters.values_mut().next().and_then(Option::take));
        }
        drop(state);
        wake_all(next);
    }
}
