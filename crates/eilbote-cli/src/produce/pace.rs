//! Holding a load to `--rate`.

use std::thread;
use std::time::{Duration, Instant};

/// How far behind its schedule a load may catch up. After a longer pause it starts anew, so that no burst follows.
const SLACK: Duration = Duration::from_millis(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub struct Pace {
    rate: f64,
    start: Option<Instant>,
    /// Since `start`.
    records: u64,
}

impl Pace {
    /// `rate` is in records per second.
    pub fn new(rate: f64) -> Self {
        Self { rate, start: None, records: 0 }
    }

    /// Whether the next record may go. If not, it sleeps a while first.
    pub fn is_due(&mut self) -> bool {
        let wait = self.wait(Instant::now());
        thread::sleep(wait.min(LONGEST_SLEEP));
        wait.is_zero()
    }

    /// Counts a record that has gone.
    pub fn count(&mut self) {
        self.records += 1;
    }

    fn wait(&mut self, now: Instant) -> Duration {
        let due = *self.start.get_or_insert(now) + Duration::from_secs_f64(self.records as f64 / self.rate);
        if now > due + SLACK {
            (self.start, self.records) = (Some(now), 0);
        }
        due.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many records may go at `now`.
    fn burst(pace: &mut Pace, now: Instant) -> usize {
        std::iter::from_fn(|| pace.wait(now).is_zero().then(|| pace.count())).count()
    }

    #[test]
    fn records_leave_at_the_rate_and_a_pause_saves_none_up() {
        let (mut pace, start) = (Pace::new(1000.0), Instant::now());
        let at = |micros| start + Duration::from_micros(micros);
        assert_eq!(burst(&mut pace, start), 1);
        assert_eq!((1..=100).map(|step| burst(&mut pace, at(step * 10_000 + 1))).sum::<usize>(), 1000);
        assert_eq!(burst(&mut pace, at(60_000_000)), 1);
    }
}
