//! Growing delays with jitter.

use std::time::Duration;

use crate::accumulator::Shared;
use crate::config::Backoff;

pub(super) struct Delays(fastrand::Rng);

impl Delays {
    pub fn new(shared: &Shared) -> Self {
        Self(fastrand::Rng::with_seed(shared.next_seed()))
    }

    /// The delay after `failures` earlier ones, give or take a fifth, so that producers do not return in step.
    pub fn after(&mut self, Backoff { base, max }: Backoff, failures: u32) -> Duration {
        base.saturating_mul(1 << failures.min(20)).mul_f64(0.8 + 0.4 * self.0.f64()).min(max)
    }
}
