//! Growing delays with jitter.

use std::time::Duration;

use crate::config::Backoff;
use crate::util::seeds::Seeds;

pub(crate) struct Delays(fastrand::Rng);

impl Delays {
    pub fn new(seeds: &Seeds) -> Self {
        Self(fastrand::Rng::with_seed(seeds.next()))
    }

    /// The delay after `failures` earlier ones, give or take a fifth, so that producers do not return in step.
    pub fn after(&mut self, Backoff { base, max }: Backoff, failures: u32) -> Duration {
        base.saturating_mul(1 << failures.min(20)).mul_f64(0.8 + 0.4 * self.0.f64()).min(max)
    }
}
