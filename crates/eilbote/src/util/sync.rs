//! The locks and atomics that callers and the sender share, swapped for loom's when it checks the models.

#[cfg(not(loom))]
use std::sync as imp;

pub(crate) use imp::MutexGuard;
pub(crate) use imp::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
#[cfg(loom)]
use loom::sync as imp;

/// A mutex that ignores poison: after a panic the remaining records must still be reachable, to fail them.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// Keeps a value on cache lines of its own, so that writing it does not slow down those who read its neighbours.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Checks `condition` now and whenever `event` fires, until it holds. Listening comes first, so no change slips between.
pub(crate) async fn wait_for<T>(event: &event_listener::Event, mut condition: impl FnMut() -> Option<T>) -> T {
    loop {
        let fired = event.listen();
        if let Some(found) = condition() {
            return found;
        }
        fired.await;
    }
}
