//! Time. Deadlines use the monotonic clock; the wall clock only ever becomes a record's timestamp.

use std::time::{Duration, Instant, SystemTime};

/// Whoever wakes this much later than they should was not running, so it is not the cluster that took the time.
pub(crate) const OVERSLEPT: Duration = Duration::from_secs(1);

/// Where the producer reads the time.
#[derive(Debug, Clone)]
pub(crate) enum Clock {
    System,
    /// The monotonic time and the wall clock's milliseconds, as a test sets them.
    #[cfg(test)]
    Virtual(std::sync::Arc<std::sync::Mutex<(Instant, i64)>>),
}

impl Clock {
    pub fn now(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            #[cfg(test)]
            Self::Virtual(time) => time.lock().unwrap().0,
        }
    }

    /// Milliseconds since 1970.
    #[inline]
    pub fn timestamp(&self, cache: &mut TimestampCache) -> i64 {
        match self {
            Self::System => cache.read(),
            #[cfg(test)]
            Self::Virtual(time) => time.lock().unwrap().1,
        }
    }
}

/// The earlier of two deadlines, where `None` is never.
pub(crate) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// The current millisecond, kept for as long as the processor's cycle counter proves that it has not ended.
///
/// The counter ticks at least once per nanosecond, so fewer ticks than the millisecond had nanoseconds left mean that
/// it still lasts. That needs no calibration, and a timestamp is exactly what the system would have said.
#[derive(Debug, Default)]
pub(crate) struct TimestampCache {
    millis: i64,
    read_at: u64,
    good_for: u64,
}

impl TimestampCache {
    #[inline]
    fn read(&mut self) -> i64 {
        let ticks = ticks();
        if ticks.is_none_or(|ticks| ticks.wrapping_sub(self.read_at) >= self.good_for) {
            self.refresh(ticks.unwrap_or(0));
        }
        self.millis
    }

    #[inline(never)]
    fn refresh(&mut self, ticks: u64) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO);
        let good_for = u64::from(1_000_000 - now.subsec_nanos() % 1_000_000);
        *self = Self { millis: now.as_millis() as i64, read_at: ticks, good_for };
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[allow(unsafe_code)]
fn ticks() -> Option<u64> {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    Some(unsafe { std::arch::x86_64::_rdtsc() })
}

#[cfg(not(target_arch = "x86_64"))]
#[inline]
fn ticks() -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_timestamps_never_lag_the_system_clock() {
        let system = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let mut cache = TimestampCache::default();
        for _ in 0..200_000 {
            let (before, cached, after) = (system(), cache.read(), system());
            assert!((before..=after).contains(&cached), "{before} {cached} {after}");
        }
    }
}
