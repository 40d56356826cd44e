//! The lock of a partition, which every send takes.
//!
//! Releasing it is a plain store. A lock that can wake sleepers needs an atomic exchange there, which costs a tenth of
//! a send and also waits for the record's bytes to reach the cache. In return, a thread that finds it held has to look
//! again by itself.

use std::cell::Cell;
use std::ops::DerefMut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::threads;

/// About as long as the holder needs, unless it copies a large record or has lost its processor.
const SPINS: u32 = 200;
const NAP: Duration = Duration::from_micros(20);
const STEP_ASIDE: Duration = Duration::from_micros(150);
/// A thread counts as part of the crowd for this long after it ran into another.
const CROWD_WINDOW: Duration = Duration::from_millis(50);

pub(super) struct Lock<T>(SpinMutex<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline(always)]
    pub fn lock(&self) -> impl DerefMut<Target = T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        if threads::current_role().is_none() {
            step_aside_if_crowded();
        }
        loop {
            for _ in 0..SPINS {
                std::hint::spin_loop();
                if !self.0.is_locked()
                    && let Some(guard) = self.0.try_lock()
                {
                    return guard;
                }
            }
            // Unlike yielding, this lets a holder of lower priority run.
            sleep(NAP);
        }
    }
}

/// With more threads colliding than there are cores, those that collide take turns to sleep, down to one core fewer.
/// The sender needs that core, and the rest pass the partitions' cache lines around that much less.
fn step_aside_if_crowded() {
    static ASIDE: AtomicUsize = AtomicUsize::new(0);
    let (crowd, cores) = (crowd(), threads::cores());
    let one_more = |aside| (crowd > cores && aside + cores <= crowd).then_some(aside + 1);
    if ASIDE.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok() {
        sleep(STEP_ASIDE);
        ASIDE.fetch_sub(1, Ordering::Relaxed);
    }
}

/// How many of the process's threads have lately collided, this one included. Each signs in once per window.
fn crowd() -> usize {
    static SIGNED_IN: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SINCE: Cell<Option<Instant>> = const { Cell::new(None) });

    let now = Instant::now();
    if SINCE.get().is_none_or(|since| now >= since + CROWD_WINDOW)
        && let Ok(mut signed_in) = SIGNED_IN.lock()
    {
        SINCE.set(Some(now));
        signed_in.retain(|since| now < *since + CROWD_WINDOW);
        signed_in.push(now);
        SIZE.store(signed_in.len(), Ordering::Relaxed);
    }
    SIZE.load(Ordering::Relaxed)
}
