//! How many bytes may be on their way to one broker.
//!
//! A request has to be answered within `request.timeout.ms`. On a thin network link that limits its size; behind a
//! broker that is slow whatever it is sent, as when it waits for a follower, small requests would only make things
//! worse. The two differ in how a reply's time depends on the request's size: `time = fixed + bytes / rate`. Two
//! replies to requests of different sizes tell the fixed part, and the window is what the link carries in a third of
//! the time that leaves.

use std::collections::VecDeque;
use std::time::Duration;

use crate::config::{Acks, Settings};

/// Until a link has shown more, it is taken to carry this many bytes in each second of the request timeout. That is
/// half of 64 kbit/s.
const FIRST_RATE: f64 = 4096.0;
const LEAST_FIRST: usize = 32 << 10;
const LEAST: usize = 4 << 10;
/// No link is slower than this, so a request that took longer was held up by something else.
const LEAST_RATE: f64 = 1024.0;
/// A shaper lets a short burst pass at any speed, so the window grows by at most this factor with each reply.
const GROWTH: usize = 8;
/// The same where replies take over a hundredth of the timeout, so that each step costs real time;
const BOLD_GROWTH: usize = 32;
/// and where they take over an eighth, so that a wrong guess would end in a timeout.
const CAREFUL_GROWTH: usize = 4;
/// The share of a reply's time that may always have been the link's, however the sizes compare.
const NOISE: f64 = 0.05;
/// Two requests are compared if one is this many times the other, and they are among the last few.
const APART: f64 = 1.5;
const SAMPLES: usize = 8;

/// What one reply shows.
#[derive(Debug, Clone, Copy)]
pub(in crate::sender) struct Sample {
    /// The bytes that shared the link: the request's, and what other connections carried meanwhile.
    pub bytes: usize,
    /// From when the broker got round to the request, that is, without its wait behind others on the link.
    pub time: Duration,
    /// From when it was sent.
    pub latency: Duration,
    /// All that was in flight to the broker when it was sent.
    pub load: usize,
    /// The pause that the broker asks for.
    pub throttle: Duration,
}

pub(in crate::sender) struct Window {
    bytes: usize,
    first: usize,
    timeout: Duration,
    /// The seconds that a reply takes whatever the request's size.
    fixed: f64,
    /// The newest first.
    samples: VecDeque<Sample>,
    unexplained: Option<Duration>,
}

impl Window {
    pub fn new(settings: &Settings) -> Self {
        let timeout = settings.request_timeout;
        // Without replies there is nothing to measure; the socket alone holds requests back.
        let first = match settings.acks {
            Acks::None => usize::MAX,
            _ => LEAST_FIRST.max((FIRST_RATE * timeout.as_secs_f64()) as usize),
        };
        Self { bytes: first, first, timeout, fixed: 0.0, samples: VecDeque::new(), unexplained: None }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The lesser of the last two, so that one pause of the broker does not count.
    fn usual(&self, of: impl Fn(&Sample) -> Duration) -> Duration {
        self.samples.get(1).map_or(Duration::ZERO, |before| of(before).min(of(&self.samples[0])))
    }

    pub fn usual_latency(&self) -> Duration {
        self.usual(|sample| sample.latency)
    }

    pub fn usual_time(&self) -> Duration {
        self.usual(|sample| sample.time)
    }

    pub fn last_time(&self) -> Option<Duration> {
        self.samples.front().map(|sample| sample.time)
    }

    pub fn is_unexplained(&self) -> bool {
        self.unexplained.is_some()
    }

    /// The time of the first reply, once, and only until there is a second to compare it with.
    pub fn take_unexplained(&mut self) -> Option<Duration> {
        self.unexplained.take()
    }

    /// What a reply takes whatever the request's size.
    pub fn fixed_time(&self) -> Duration {
        Duration::from_secs_f64(self.fixed)
    }

    /// How long a reply may take, with `bytes` in flight, before that is a surprise.
    pub fn longest_expected(&self, bytes: usize) -> Duration {
        2 * self.last_time().unwrap_or_default() + self.timeout.mul_f64((bytes as f64 / self.bytes as f64).min(1.0))
    }

    pub fn on_reply(&mut self, sample: Sample) {
        let (bytes, time, timeout) = (sample.bytes as f64, sample.time.as_secs_f64(), self.timeout.as_secs_f64());
        let differs =
            |other: &&Sample| other.bytes.max(sample.bytes) as f64 >= APART * other.bytes.min(sample.bytes) as f64;
        let other = self.samples.iter().find(differs).copied();
        if let Some(other) = other {
            let per_byte = (time - other.time.as_secs_f64()) / (bytes - other.bytes as f64);
            self.fixed = (time - per_byte.max(0.0) * bytes).clamp(0.0, other.time.as_secs_f64());
        }
        self.fixed = self.fixed.min(time);
        self.unexplained = Some(sample.time).filter(|_| self.samples.is_empty() && sample.throttle.is_zero());
        self.samples.truncate(SAMPLES - 1);
        self.samples.push_front(sample);

        let transfer = (time - self.fixed).max(NOISE * time).max(1e-6);
        let fits = self.fits(bytes / transfer);
        let most = self.bytes.max(match time / timeout {
            0.125.. => sample.load.max(self.bytes).saturating_mul(CAREFUL_GROWTH),
            0.01.. => sample.load.saturating_mul(BOLD_GROWTH),
            _ => sample.load.saturating_mul(GROWTH),
        });
        self.bytes = if !sample.throttle.is_zero() {
            // A quota pauses us for as long as the bytes take at its rate. Callers should not wait for minutes.
            let fits = (bytes * timeout / 4.0 / sample.throttle.as_secs_f64()) as usize;
            self.bytes.min(fits.max(sample.bytes / 2))
        } else if transfer > timeout / 30.0 && bytes / time >= LEAST_RATE {
            // Requests of one size would never show whether it is their size that takes the time.
            match other {
                None if self.samples.len() < SAMPLES && 2.0 * time < 0.85 * timeout => {
                    fits.max(2 * sample.bytes).min(most)
                }
                None => sample.bytes / 2,
                Some(_) => fits.max(sample.bytes / 2).min(most),
            }
        } else {
            fits.clamp(self.bytes, most)
        }
        .max(LEAST);
    }

    /// Learns that the link alone took `time` for `bytes`. If that leaves most of the last reply's time to the broker,
    /// there is no need to find out in small steps.
    pub fn on_probe(&mut self, bytes: usize, time: Duration) {
        let Some(last) = self.samples.front() else { return };
        let rate = bytes as f64 / time.as_secs_f64().max(1e-6);
        let transfer = last.bytes as f64 / rate;
        if transfer < last.time.as_secs_f64() / 4.0 {
            self.fixed = last.time.as_secs_f64() - transfer;
            self.bytes = self.fits(rate).min(self.first.saturating_mul(BOLD_GROWTH)).max(self.bytes);
        }
    }

    /// What a link carries in a third of the time that the broker leaves.
    fn fits(&self, rate: f64) -> usize {
        let timeout = self.timeout.as_secs_f64();
        (rate * (timeout - self.fixed).max(NOISE * timeout) / 3.0) as usize
    }

    /// Starts carefully again after a link broke with requests in flight.
    pub fn restart(&mut self) {
        self.bytes = self.bytes.min(self.first);
    }

    /// Goes below even that, and forgets what replies have shown.
    pub fn on_timeout(&mut self) {
        if self.first != usize::MAX {
            (self.bytes, self.fixed, self.unexplained) = ((self.bytes / 2).max(LEAST), 0.0, None);
            self.samples.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of the first ten requests of a backlog, one at a time, where the first batches are 48 kB.
    fn sizes(fixed: f64, rate: f64) -> Vec<usize> {
        let mut window = Window::new(&crate::Config::new().bootstrap_servers("broker").settings().unwrap());
        let next = |round| {
            let bytes = window.bytes().min(if round == 0 { 48_000 } else { 1_000_000 });
            let time = Duration::from_secs_f64(fixed + bytes as f64 / rate);
            assert!(time < Duration::from_secs(27), "{bytes} bytes take {time:?}");
            window.on_reply(Sample { bytes, time, latency: time, load: bytes, throttle: Duration::ZERO });
            bytes
        };
        (0..10).map(next).collect()
    }

    #[test]
    fn a_slow_broker_soon_gets_full_requests() {
        for (fixed, round) in [(0.001, 2), (2.5, 2), (10.0, 6), (20.0, 6)] {
            let sizes = sizes(fixed, 100e6);
            assert!(sizes[round..].iter().all(|size| *size == 1_000_000), "{fixed} s: {sizes:?}");
        }
    }

    #[test]
    fn a_thin_link_gets_what_it_carries_well_within_the_timeout() {
        for (fixed, rate) in [(0.0, 4e3), (0.6, 8e3), (0.05, 50e3), (5.0, 20e3)] {
            let seconds = sizes(fixed, rate)[9] as f64 / rate;
            assert!((3.0..=10.1).contains(&seconds), "{rate} B/s: {seconds} s");
        }
    }
}
