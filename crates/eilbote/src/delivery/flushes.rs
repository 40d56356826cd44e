//! Counting unfinished batches, so that a flush waits for those before it and for no later one.

use std::collections::VecDeque;

use event_listener::Event;

use crate::util::sync::{AtomicBool, Mutex, Ordering, Padded, wait_for};
use crate::{Error, Result};

/// The batches opened between two flushes.
pub(crate) type Generation = u64;

#[derive(Default)]
pub(crate) struct Flushes {
    state: Padded<Mutex<State>>,
    /// Mirrors `state.closed`, for the check that every send makes.
    closed: AtomicBool,
    /// Fires when a generation finishes.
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

    fn unfinished(&mut self, generation: Generation) -> &mut usize {
        self.ended.get_mut((generation - self.oldest) as usize).unwrap_or(&mut self.current)
    }
}

impl Flushes {
    pub(super) fn enter(&self) -> Result<Generation> {
        let mut state = self.state.lock();
        state.closed.clone().map_or(Ok(()), Err)?;
        state.current += 1;
        Ok(state.current_generation())
    }

    pub(super) fn enter_even_if_closed(&self) -> Generation {
        let mut state = self.state.lock();
        state.current += 1;
        state.current_generation()
    }

    /// Adds to a generation that is not finished.
    pub(super) fn enter_again(&self, generation: Generation) {
        *self.state.lock().unfinished(generation) += 1;
    }

    pub(super) fn leave(&self, generation: Generation) {
        let mut state = self.state.lock();
        let oldest = state.oldest;
        *state.unfinished(generation) -= 1;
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
        wait_for(&self.changed, || (self.state.lock().oldest >= before).then_some(())).await;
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
    }

    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn ensure_open(&self) -> Result<()> {
        if self.is_closed() { self.reason().map_or(Ok(()), Err) } else { Ok(()) }
    }

    #[cold]
    fn reason(&self) -> Option<Error> {
        self.state.lock().closed.clone()
    }
}
