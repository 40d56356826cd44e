//! A partition's sequence numbers, by which the broker drops repeats and refuses gaps.

use std::time::{Duration, Instant};

/// For how long after a record's timestamp we rely on the broker remembering us. By default it does for a day.
pub(in crate::sender) const REMEMBERED: Duration = Duration::from_secs(3600);

#[cfg(test)]
thread_local! {
    /// Lets the simulator start just before the numbers wrap.
    pub(crate) static FIRST_SEQUENCE: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::sender) struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

/// The numbers that a batch was sent with. They count without wrapping; only the wire has 31 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::sender) struct Stamp {
    pub producer: ProducerId,
    start: u64,
    end: u64,
}

impl Stamp {
    pub fn base_sequence(&self) -> i32 {
        self.start as i32 & i32::MAX
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// We do not know which number the broker expects. Only a new epoch, or an acknowledgement, mends that.
    Lost,
    /// The broker may have no memory of us, and would then accept a second batch ahead of a refused first.
    Unproven,
    ProvenUntil(Instant),
}

#[derive(Debug)]
pub(in crate::sender) struct Sequence {
    pub producer: Option<ProducerId>,
    acknowledged: u64,
    next: u64,
    trust: Trust,
}

impl Sequence {
    pub fn new(producer: Option<ProducerId>) -> Self {
        #[cfg(not(test))]
        let first = 0;
        #[cfg(test)]
        let first = FIRST_SEQUENCE.get();
        Self { producer, acknowledged: first, next: first, trust: Trust::Unproven }
    }

    pub fn is_lost(&self) -> bool {
        self.trust == Trust::Lost
    }

    /// Whether several batches may be in flight.
    pub fn is_proven(&self, now: Instant) -> bool {
        matches!(self.trust, Trust::ProvenUntil(until) if now < until)
    }

    /// Whether `count` more records would wrap around, which some brokers get wrong.
    pub fn would_wrap(&self, count: i32) -> bool {
        self.next + count as u64 > i32::MAX as u64
    }

    /// Numbers a batch that is certainly not in the log.
    pub fn stamp(&mut self, count: i32) -> Option<Stamp> {
        let start = self.next;
        self.next += count as u64;
        Some(Stamp { producer: self.producer?, start, end: self.next })
    }

    /// Notes that a batch in doubt goes out again under its old numbers.
    pub fn repeat(&mut self, stamp: Stamp) {
        self.next = stamp.end;
    }

    /// Goes back to the first unacknowledged number, once nothing is in flight.
    pub fn rewind(&mut self) {
        self.next = self.acknowledged;
    }

    /// `age` is that of the batch's newest timestamp, from which the broker counts down to forgetting us.
    pub fn acknowledge(&mut self, stamp: Stamp, now: Instant, age: Duration) {
        (self.acknowledged, self.next) = (stamp.end, self.next.max(stamp.end));
        self.trust = Trust::ProvenUntil(now + REMEMBERED.saturating_sub(age));
    }

    pub fn distrust(&mut self) {
        if !self.is_lost() {
            self.trust = Trust::Unproven;
        }
    }

    pub fn lose(&mut self) {
        self.trust = Trust::Lost;
    }
}
