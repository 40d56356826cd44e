//! Spreading records that no key places.

use std::sync::Arc;
use std::time::Instant;

use super::{FULL_BYTES, PartitionQueue};
use crate::config::{Keyless, Settings};

/// The bytes per turn at a low rate: Java's batch size.
const LEAST_QUOTA: usize = 16 << 10;
/// A turn that is over this soon was too short to fill a batch.
const SHORT_TURN_MS: i64 = 2;

/// One thread's walk over one topic's partitions. Threads walk apart, so they seldom meet at a partition's lock.
pub(crate) struct StickyPartitioner {
    current: usize,
    /// The last partition whose turn it was, even if a less busy one got the records.
    turn: usize,
    bytes_left: usize,
    quota: usize,
    since: i64,
    /// When the turn is over, if turns go by time.
    until: Option<Instant>,
    random: fastrand::Rng,
}

impl StickyPartitioner {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            current: 0,
            turn: random.usize(..1 << 30),
            bytes_left: 0,
            quota: LEAST_QUOTA,
            since: 0,
            until: None,
            random,
        }
    }

    /// The partition for a record of `len` bytes, sent at `now` milliseconds.
    #[inline]
    pub fn pick(&mut self, settings: &Settings, queues: &[Arc<PartitionQueue>], len: usize, now: i64) -> usize {
        if self.current(queues, len).is_none() {
            self.advance(settings, queues, now);
        }
        self.count(len);
        self.current
    }

    /// The partition whose turn it is, unless the turn ends before a record of `len` bytes.
    #[inline(always)]
    pub fn current(&self, queues: &[Arc<PartitionQueue>], len: usize) -> Option<usize> {
        (self.bytes_left >= len && queues.get(self.current)?.is_available()).then_some(self.current)
    }

    #[inline(always)]
    pub fn count(&mut self, len: usize) {
        self.bytes_left = self.bytes_left.saturating_sub(len);
    }

    /// Spends the rest of the turn on `partition`.
    pub fn divert(&mut self, partition: usize) {
        self.current = partition;
    }

    #[inline(never)]
    fn advance(&mut self, settings: &Settings, queues: &[Arc<PartitionQueue>], now: i64) {
        if let Keyless::StickyFor(time) = settings.keyless {
            // `now` will not do: it is the record's timestamp, which the caller may have set.
            let now = Instant::now();
            if Some(now) < self.until && queues.get(self.current).is_some_and(|queue| queue.is_available()) {
                return;
            }
            self.until = Some(now + time);
        }
        self.turn = next_available(settings, queues, self.turn + 1);
        self.current = self.turn;
        if matches!(settings.keyless, Keyless::RoundRobin | Keyless::StickyFor(_)) {
            return;
        }
        let fast = now.abs_diff(std::mem::replace(&mut self.since, now)) <= SHORT_TURN_MS as u64;
        self.quota = (if fast { self.quota * 2 } else { self.quota / 2 }).clamp(LEAST_QUOTA, FULL_BYTES);
        self.bytes_left = settings.batch_size.unwrap_or(self.quota);
        if settings.keyless == Keyless::Adaptive {
            let rival = next_available(settings, queues, self.random.usize(..queues.len()));
            if queues[self.turn].backlog() > 2 * (queues[rival].backlog() + self.bytes_left) {
                self.current = rival;
            }
        }
    }
}

/// How far to look for an available partition. In an outage there is none, and each record would search them all.
const SEARCH_LIMIT: usize = 64;

fn next_available(settings: &Settings, queues: &[Arc<PartitionQueue>], from: usize) -> usize {
    let candidates = || (from..from + queues.len().min(SEARCH_LIMIT)).map(|index| index % queues.len());
    let local = settings.rack.as_ref().and_then(|_| candidates().find(|&index| queues[index].is_in_our_rack()));
    local.or_else(|| candidates().find(|&index| queues[index].is_available())).unwrap_or(from % queues.len())
}
