//! A value that is set once and that any number of threads and tasks wait for.

use event_listener::Event;

use super::sync::{Mutex, wait_for};

pub(crate) struct Latch<T> {
    value: Mutex<Option<T>>,
    set: Event,
}

impl<T> Default for Latch<T> {
    fn default() -> Self {
        Self { value: Mutex::new(None), set: Event::new() }
    }
}

impl<T: Clone> Latch<T> {
    /// Of several values the first stands.
    pub fn set(&self, value: T) {
        self.value.lock().get_or_insert(value);
        self.set.notify(usize::MAX);
    }

    pub fn get(&self) -> Option<T> {
        self.value.lock().clone()
    }

    pub async fn wait(&self) -> T {
        wait_for(&self.set, || self.get()).await
    }
}
