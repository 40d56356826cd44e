//! The lock of a partition, which every send takes.
//!
//! A thread that finds it held spins for about as long as an append takes. If the holder has lost its processor, the
//! thread then parks until the holder wakes it.
//!
//! Releasing the lock is a plain store and a plain load. The usual atomic exchange would cost a tenth of a send, since
//! it waits for the record's bytes to reach the cache.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use spin::mutex::{SpinMutex, SpinMutexGuard};

const SPINS: u32 = 100;
/// A holder may read `parked` before its release has reached the other cores, and so miss a thread that is about to
/// park. That thread spins again before it parks, which takes far longer than a store needs to arrive. No memory model
/// promises that, so it also looks again after this long.
const RECHECK: Duration = Duration::from_millis(10);

/// What an append touches comes first.
#[repr(C)]
pub(super) struct Lock<T> {
    /// How many threads are parked or about to be, and have not been woken yet.
    parked: AtomicU32,
    value: SpinMutex<T>,
    /// Counts the wake-ups.
    wakeups: Mutex<u32>,
    woken: Condvar,
}

/// Fields are dropped in order, so the lock is free before anybody is woken.
pub(super) struct Guard<'a, T> {
    guard: SpinMutexGuard<'a, T>,
    _wake: WakeOnDrop<'a, T>,
}

struct WakeOnDrop<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { parked: AtomicU32::new(0), value: SpinMutex::new(value), wakeups: Mutex::new(0), woken: Condvar::new() }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        Guard { guard: self.value.try_lock().unwrap_or_else(|| self.wait()), _wake: WakeOnDrop(self) }
    }

    fn spin(&self) -> Option<SpinMutexGuard<'_, T>> {
        (0..SPINS).find_map(|_| {
            std::hint::spin_loop();
            (!self.value.is_locked()).then(|| self.value.try_lock())?
        })
    }

    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        let wakeups = || self.wakeups.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            if let Some(guard) = self.spin() {
                return guard;
            }
            let before = {
                let wakeups = wakeups();
                self.parked.fetch_add(1, Ordering::SeqCst);
                *wakeups
            };
            if let Some(guard) = self.spin() {
                return guard;
            }
            drop(self.woken.wait_timeout_while(wakeups(), RECHECK, |now| *now == before));
        }
    }

    #[cold]
    fn wake(&self) {
        let mut wakeups = self.wakeups.lock().unwrap_or_else(PoisonError::into_inner);
        *wakeups = wakeups.wrapping_add(1);
        self.parked.store(0, Ordering::Relaxed);
        drop(wakeups);
        self.woken.notify_all();
    }
}

impl<T> Drop for WakeOnDrop<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Keeps the compiler from reading ahead of the release.
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        if self.0.parked.load(Ordering::Relaxed) > 0 {
            self.0.wake();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_release_wakes_the_threads_that_are_parked() {
        let lock = Lock::new(0);
        thread::scope(|scope| {
            let held = lock.lock();
            (0..4).for_each(|_| _ = scope.spawn(|| *lock.lock() += 1));
            while lock.parked.load(Ordering::Relaxed) < 4 {
                thread::yield_now();
            }
            drop(held);
            assert!(*lock.wakeups.lock().unwrap() > 0);
        });
        assert_eq!(*lock.lock(), 4);
    }
}
