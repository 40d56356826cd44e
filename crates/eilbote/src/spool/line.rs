//! The sends that wait for room, in the order in which they began.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::shared::Shared;
use crate::util::panics::wake_all;

#[derive(Default)]
pub(super) struct Line {
    waiters: BTreeMap<u64, Option<Waker>>,
    next_turn: u64,
    /// When one last got through.
    pub advanced: Option<Instant>,
    /// Whether the first has found no room.
    pub is_stopped: bool,
}

impl Line {
    /// Whether nobody is ahead of `place`, or with `None` of a newcomer.
    #[inline]
    pub fn is_first(&self, place: Option<&Place<'_>>) -> bool {
        self.waiters.is_empty() || self.waiters.keys().next() == place.map(|place| &place.turn)
    }
}

/// Dropping it lets the next one go.
pub(super) struct Place<'a> {
    shared: &'a Shared,
    turn: u64,
}

impl<'a> Place<'a> {
    pub fn take(shared: &'a Shared) -> Self {
        let line = &mut shared.lock().line;
        line.next_turn += 1;
        line.waiters.insert(line.next_turn, None);
        Self { shared, turn: line.next_turn }
    }

    pub async fn reaches_front(&self) {
        poll_fn(|cx| {
            let mut state = self.shared.lock();
            let (_replaced, is_first) =
                (state.line.waiters.insert(self.turn, Some(cx.waker().clone())), state.line.is_first(Some(self)));
            drop(state);
            if is_first { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        let (line, mut next) = (&mut state.line, None);
        let (was_first, _waker) = (line.is_first(Some(self)), line.waiters.remove(&self.turn));
        if was_first {
            (line.is_stopped, next) = (false, line.waiters.values_mut().next().and_then(Option::take));
        }
        drop(state);
        wake_all(next);
    }
}
