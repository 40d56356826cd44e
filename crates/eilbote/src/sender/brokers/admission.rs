//! How much may wait for one broker, so that all of it is written within a `delivery.timeout.ms` that the user has set.

use std::time::{Duration, Instant};

use crate::config::{Settings, Timeout};
use crate::memory::Allowance;

/// What a broker that has shown nothing yet is trusted with, for each second of the timeout, and at least.
const FIRST_RATE: f64 = 2048.0;
const LEAST_FIRST: usize = 256 << 10;
/// A rate is measured over up to half the timeout, and at least over this long or an eighth of the timeout.
const PERIOD: Duration = Duration::from_secs(1);

/// One reply, in the buffer's terms.
#[derive(Debug, Clone, Copy)]
pub(super) struct Drained {
    /// The bytes of `buffer.memory` that it frees.
    pub bytes: usize,
    pub sent_at: Instant,
    /// When it came, and the pause that the broker asks for.
    pub now: Instant,
    pub throttle: Duration,
    /// Whether more was waiting than the request took. Otherwise it shows the callers' rate, and not the broker's.
    pub backlogged: bool,
}

pub(super) struct Admission {
    timeout: Duration,
    /// The last measurement, plus all of a backlog that the broker has taken since. Without it a burst would fill the
    /// buffer before the rate is known. It needs callers that wait for as long as there is progress.
    cautious: Option<usize>,
    /// The start of the present measurement, and the bytes since.
    period: Option<(Instant, usize)>,
    /// Whether the broker has throttled during this backlog.
    is_throttled: bool,
    /// What drains in half of the timeout, and when that was measured.
    measured: Option<(usize, Instant)>,
}

impl Admission {
    /// `None` unless the timeout is set.
    pub fn new(settings: &Settings) -> Option<Self> {
        let Some(Timeout::Fixed(timeout)) = settings.delivery_timeout else { return None };
        let first = LEAST_FIRST.max((FIRST_RATE * timeout.as_secs_f64()) as usize);
        let cautious = matches!(settings.max_block, Timeout::WithoutProgress(_)).then_some(first);
        Some(Self { timeout, cautious, period: None, is_throttled: false, measured: None })
    }

    pub fn on_reply(&mut self, Drained { bytes, sent_at, now, throttle, backlogged }: Drained) {
        let until = now + throttle;
        self.cautious = self
            .cautious
            .map(|cautious| cautious.saturating_add(if backlogged && throttle.is_zero() { bytes } else { 0 }));
        self.period = backlogged.then(|| self.period.map_or((sent_at, bytes), |(since, sum)| (since, sum + bytes)));
        let was_throttled = self.is_throttled;
        self.is_throttled = backlogged && (was_throttled || until > now);
        if self.is_throttled && !was_throttled {
            // A quota lets a burst pass first, which says nothing about its rate.
            self.period = Some((until, 0));
        }
        if let Some((since, sum)) = self.period
            && until >= since + PERIOD.min(self.timeout / 8)
        {
            let most = sum as f64 * (self.timeout / 2).div_duration_f64(until - since);
            self.measured = Some((most as usize, until));
            if until > since + self.timeout / 2 {
                self.period = Some((since + (until - since) / 2, sum / 2));
            }
            self.cautious = self.cautious.map(|_| most as usize);
        }
    }

    pub fn allowance(&self, now: Instant) -> Allowance {
        let measured = self.measured.filter(|(_, at)| now < *at + self.timeout).map(|(most, _)| most);
        Allowance { measured, cautious: self.cautious, throttled_until: None }
    }
}
