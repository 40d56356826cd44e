//! Counting unfinished batches, so that a flush waits for those before it and for no later one.

use std::collections::VecDeque;

use event_listener::Event;

use crate::sync::{AtomicBool, Mutex, Ordering, Padded};
use crate::{Error, Result};

/// The batches opened between two flushes.
pub(crate) type Generation = u64;

#[derive(Default)]
pub(crate) struct Flushes {
    state: Padded<Mutex<State>>,
    /// Mirrors `state.closed`, for the check that every send makes.
    closed: AtomicBool,
    /// Fires when a generation finishes and when the producer closes.
    changed: Event,
}

#[derive(Default)]
struct State {
    /// The unfinished batches of each generation that a flush has ended, oldest first. The first is never 0.
    ended: VecDeque<usize>,
    oldest: Generation,
    /// The unfinished batches since the last flush.
    current: usize,
    closed: Option<Error>,
}

impl State {
    fn current_generation(&self) -> Generation {
        self.oldest + self.ended.len() as u64
    }
}

impl Flushes {
    pub(super) fn enter(&self) -> Result<Generation> {
        let mut state = self.state.lock();
        state.closed.clone().map_or(Ok(()), Err)?;
        state.current += 1;
        Ok(state.current_generation())
    }

    pub(super) fn leave(&self, generation: Generation) {
        let mut state = self.state.lock();
        let (oldest, index) = (state.oldest, (generation - state.oldest) as usize);
        match state.ended.get_mut(index) {
            Some(count) => *count -= 1,
            None => state.current -= 1,
        }
        while state.ended.front() == Some(&0) {
            state.ended.pop_front();
            state.oldest += 1;
        }
        if state.oldest != oldest {
            drop(state);
            self.changed.notify(usize::MAX);
        }
    }

    /// Begins a flush, which is over when all before the returned generation has finished.
    pub fn begin(&self) -> Generation {
        let mut state = self.state.lock();
        if state.current > 0 {
            let count = std::mem::take(&mut state.current);
            state.ended.push_back(count);
        }
        state.current_generation()
    }

    pub async fn finished(&self, before: Generation) {
        self.wait_for(|state| (state.oldest >= before).then_some(())).await;
    }

    /// Whether any flush is waiting.
    pub fn is_flushing(&self) -> bool {
        !self.state.lock().ended.is_empty()
    }

    /// Whether every batch has finished.
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.ended.is_empty() && state.current == 0
    }

    /// Lets no further batch in. Of several reasons the first stands.
    pub fn close(&self, reason: Error) {
        self.state.lock().closed.get_or_insert(reason);
        self.closed.store(true, Ordering::Relaxed);
        self.changed.notify(usize::MAX);
    }

    #[inline]
    pub fn ensure_open(&self) -> Result<()> {
        if self.closed.load(Ordering::Relaxed) { self.reason().map_or(Ok(()), Err) } else { Ok(()) }
    }

    #[cold]
    fn reason(&self) -> Option<Error> {
        self.state.lock().closed.clone()
    }

    /// Waits until the producer closes, and returns why.
    pub async fn closed(&self) -> Error {
        self.wait_for(|state| state.closed.clone()).await
    }

    async fn wait_for<T>(&self, condition: impl Fn(&State) -> Option<T>) -> T {
        crate::sync::wait_for(&self.changed, || condition(&self.state.lock())).await
    }
}
