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

use crate::util::threads;

/// About as long as the holder needs, unless it copies a large record or has lost its processor.
const SPINS: u32 = 200;
/// Naps double, so that many waiters do not keep the holder from its processor by waking up.
const FIRST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// Collisions this close together, this many times, mean that a thread has no work of its own between sends.
const QUICK: Duration = Duration::from_micros(15);
const LONG_STREAK: u32 = 2;
/// For each thread that shares a core, so that a larger crowd wakes up no more often in all.
const STEP_ASIDE: Duration = Duration::from_micros(125);
/// A thread counts as part of the crowd for this long after a streak.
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
        let mut nap = FIRST_NAP;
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
            sleep(nap);
            nap = LONGEST_NAP.min(2 * nap);
        }
    }
}

/// Threads that do little but collide are faster in turns than together, since they stop passing the partitions' cache
/// lines around. Once they fill every core, they take turns to sleep, down to one core fewer: the sender needs that
/// one.
fn step_aside_if_crowded() {
    static ASIDE: AtomicUsize = AtomicUsize::new(0);
    // The last collision, and how many came in quick succession.
    thread_local!(static STREAK: Cell<Option<(Instant, u32)>> = const { Cell::new(None) });

    let mut now = Instant::now();
    let streak = STREAK.get().filter(|(last, _)| now < *last + QUICK).map_or(0, |(_, streak)| streak.saturating_add(1));
    if streak >= LONG_STREAK {
        let (crowd, cores) = (crowd(now), threads::cores().max(2));
        let one_more = |aside| (aside + cores <= crowd).then_some(aside + 1);
        if ASIDE.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok() {
            sleep(STEP_ASIDE * (crowd / (cores - 1)) as u32);
            ASIDE.fetch_sub(1, Ordering::Relaxed);
            now = Instant::now();
        }
    }
    STREAK.set(Some((now, streak)));
}

/// How many of the process's threads have lately had a streak, this one included. Each signs in once per window.
fn crowd(now: Instant) -> usize {
    static SIGNED_IN: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SINCE: Cell<Option<Instant>> = const { Cell::new(None) });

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
