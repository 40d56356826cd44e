//! Deadlines for futures on any executor. A thread that does nothing else wakes them, so a stuck sender delays none.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::blocking::{self, block_on};
use super::clock::Clock;
use super::panics;
use super::sync::Mutex;
use super::threads::{self, Role};
use crate::Result;

type Key = (Instant, u64);

pub(crate) struct Timer {
    clock: Clock,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    alarms: BTreeMap<Key, Waker>,
    next_alarm: u64,
    /// The waker of the thread that calls [`ring`](Timer::ring), and when that thread wakes by itself.
    ringer: Option<(Waker, Option<Instant>)>,
    stopped: bool,
}

impl Timer {
    /// A timer that nobody rings yet.
    pub fn new(clock: Clock) -> Arc<Self> {
        Arc::new(Self { clock, state: Mutex::default() })
    }

    /// Starts the thread that rings it, until [`stop`](Self::stop).
    pub fn start(self: &Arc<Self>) -> Result<()> {
        let timer = self.clone();
        let run = poll_fn(move |cx| {
            timer.ring(cx.waker()).inspect(|next| _ = blocking::wake_at(cx.waker(), *next));
            if timer.state.lock().stopped { Poll::Ready(()) } else { Poll::Pending }
        });
        threads::spawn(Role::Timer, None, move || block_on(run)).map(drop)
    }

    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        let ringer = state.ringer.take();
        drop(state);
        ringer.into_iter().for_each(|(ringer, _)| ringer.wake());
    }

    /// Wakes those whose time has come, and returns when the next is due. `ringer` is woken if that gets earlier.
    pub fn ring(&self, ringer: &Waker) -> Option<Instant> {
        let (mut state, now, mut due) = (self.state.lock(), self.clock.now(), Vec::new());
        while let Some(alarm) = state.alarms.first_entry().filter(|alarm| alarm.key().0 <= now) {
            due.push(alarm.remove());
        }
        let next = state.alarms.first_key_value().map(|(key, _)| key.0);
        state.ringer = Some((ringer.clone(), next));
        drop(state);
        panics::wake_all(due);
        next
    }

    pub fn alarm(&self) -> Alarm<'_> {
        Alarm { timer: self, key: None }
    }

    /// Awaits `future`, but gives up at `deadline`.
    pub async fn until<F: Future>(&self, deadline: Instant, future: F) -> Option<F::Output> {
        let (mut future, mut alarm) = (pin!(future), self.alarm());
        poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Pending if self.clock.now() >= deadline => Poll::Ready(None),
            Poll::Pending => alarm.set(deadline, cx.waker()),
            ready => ready.map(Some),
        })
        .await
    }
}

/// One future's next deadline.
pub(crate) struct Alarm<'a> {
    timer: &'a Timer,
    key: Option<Key>,
}

impl Alarm<'_> {
    /// Has `waker` woken at `time`, in place of what was set before. Always returns `Pending`, for the caller's poll.
    pub fn set<T>(&mut self, time: Instant, waker: &Waker) -> Poll<T> {
        if blocking::wake_at(waker, time) {
            return Poll::Pending;
        }
        let mut state = self.timer.state.lock();
        state.next_alarm += 1;
        let key = (time, state.next_alarm);
        let _replaced = self.key.replace(key).and_then(|old| state.alarms.remove(&old));
        state.alarms.insert(key, waker.clone());
        let ringer = state.ringer.take_if(|(_, wakes_at)| wakes_at.is_none_or(|wakes_at| time < wakes_at));
        drop(state);
        ringer.into_iter().for_each(|(ringer, _)| ringer.wake());
        Poll::Pending
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        let _waker = self.key.and_then(|key| self.timer.state.lock().alarms.remove(&key));
    }
}
