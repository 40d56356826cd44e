//! How other threads get the sender's attention, without waking it more often than needed.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::{Head, SlotId};
use crate::clock::{Clock, earliest};
use crate::sender::{Command, Sealed};
use crate::sync::{Mutex, MutexGuard, Padded};

pub(crate) enum Notice {
    /// A slot got its first batch, or its first batch became ripe.
    Batch(SlotId, Head),
    /// Somebody needs fresh metadata for this topic.
    Lookup(Arc<str>),
    /// A worker has compressed a batch.
    Sealed(Box<Sealed>),
    Transaction(Box<Command>),
    /// The spool wants back what is not on its way.
    #[cfg(feature = "spool")]
    Recall,
    /// Deliver what can be delivered by then, and stop.
    Close(Instant),
    /// Something changed that the sender can see for itself: a flush began, or memory ran out.
    Look,
}

/// What the sender will do when it has nothing to do.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rest {
    /// When it wakes by itself.
    pub until: Option<Instant>,
    /// Whether it wants to hear of new batches at once, because nothing may linger.
    pub hurried: bool,
}

type AlarmKey = (Instant, u64);

#[derive(Default)]
struct State {
    notices: Vec<Notice>,
    /// When the most pressing notice needs attention.
    due: Option<Instant>,
    resting: Option<Rest>,
    /// The deadlines of waiting callers. The sender rings them, so no caller needs a runtime with timers.
    alarms: BTreeMap<AlarmKey, Waker>,
    next_alarm: u64,
}

pub(crate) struct Mailbox {
    state: Padded<Mutex<State>>,
    clock: Clock,
    /// A time in the past.
    at_once: Instant,
    sender: Waker,
}

impl Mailbox {
    pub fn new(clock: Clock, sender: Waker) -> Self {
        Self { state: Padded::default(), at_once: clock.now(), clock, sender }
    }

    pub fn post(&self, notice: Notice) {
        self.post_by(notice, self.at_once);
    }

    /// Posts a notice that can wait until `due`.
    pub fn post_by(&self, notice: Notice, due: Instant) {
        let mut state = self.state.lock();
        state.notices.push(notice);
        state.due = earliest(state.due, Some(due));
        let hurried = state.resting.is_some_and(|rest| rest.hurried);
        self.wake_by(state, if hurried { self.at_once } else { due });
    }

    fn wake_by(&self, mut state: MutexGuard<'_, State>, due: Instant) {
        if state.resting.take_if(|rest| rest.until.is_none_or(|until| due < until)).is_some() {
            drop(state);
            self.sender.wake_by_ref();
        }
    }

    /// For the sender, when it wakes: rings the alarms that are due, and swaps the empty `notices` for the new ones.
    pub fn collect(&self, now: Instant, notices: &mut Vec<Notice>) {
        let mut state = self.state.lock();
        (state.resting, state.due) = (None, None);
        std::mem::swap(&mut state.notices, notices);
        let mut ringing = Vec::new();
        while let Some(alarm) = state.alarms.first_entry().filter(|alarm| alarm.key().0 <= now) {
            ringing.push(alarm.remove());
        }
        drop(state);
        ringing.into_iter().for_each(Waker::wake);
    }

    /// For the sender, before it sleeps: returns when it must wake, given what was posted since it collected.
    pub fn rest(&self, mut rest: Rest) -> Option<Instant> {
        let mut state = self.state.lock();
        let due = state.due.map(|due| if rest.hurried { self.at_once } else { due });
        rest.until = earliest(earliest(rest.until, due), state.alarms.first_key_value().map(|(key, _)| key.0));
        state.resting = Some(rest);
        rest.until
    }

    /// Awaits `future`, but gives up at `deadline`.
    pub async fn until<F: Future>(&self, deadline: Instant, future: F) -> Option<F::Output> {
        let mut future = pin!(future);
        let mut alarm = Alarm { mailbox: self, key: None };
        poll_fn(|cx| {
            if let Poll::Ready(output) = future.as_mut().poll(cx) {
                return Poll::Ready(Some(output));
            }
            if self.clock.now() >= deadline {
                return Poll::Ready(None);
            }
            alarm.set(deadline, cx.waker());
            Poll::Pending
        })
        .await
    }
}

struct Alarm<'a> {
    mailbox: &'a Mailbox,
    key: Option<AlarmKey>,
}

impl Alarm<'_> {
    fn set(&mut self, deadline: Instant, waker: &Waker) {
        let mut state = self.mailbox.state.lock();
        state.next_alarm += 1;
        let key = *self.key.get_or_insert((deadline, state.next_alarm));
        let _replaced = state.alarms.insert(key, waker.clone());
        self.mailbox.wake_by(state, deadline);
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        let _waker = self.key.and_then(|key| self.mailbox.state.lock().alarms.remove(&key));
    }
}
