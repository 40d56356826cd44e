//! Seeded rounds of mixed work, on real threads and sockets, against a healthy test cluster. No record may fail, be
//! lost, repeated or reordered, and no call may stall.
//!
//! It runs a few rounds by default. `EILBOTE_SOAK_SECONDS=600` runs random ones for that long, and
//! `EILBOTE_SOAK_SEED=17` runs that round: once, or again and again if both are set. A seed fixes what the callers
//! do, but not how their threads interleave.

mod audit;
mod caller;
mod plan;
mod round;
mod watchdog;

use std::env;
use std::time::{Duration, Instant};

use plan::Plan;

const DEFAULT_ROUNDS: u64 = 20;

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

fn seeds() -> Box<dyn Iterator<Item = u64>> {
    let (seed, began) = (variable("EILBOTE_SOAK_SEED"), Instant::now());
    match (variable("EILBOTE_SOAK_SECONDS").map(Duration::from_secs), seed) {
        (Some(time), _) => {
            let seeds = std::iter::repeat_with(move || seed.unwrap_or_else(|| fastrand::u32(..).into()));
            Box::new(seeds.take_while(move |_| began.elapsed() < time))
        }
        (None, Some(seed)) => Box::new(seed..=seed),
        (None, None) => Box::new(0..DEFAULT_ROUNDS),
    }
}

#[test]
fn a_healthy_cluster_gets_every_record_and_no_call_stalls() {
    let (mut rounds, mut records) = (0, 0);
    for seed in seeds() {
        match watchdog::watch(move |watchdog| round::run(&Plan::new(seed), watchdog)) {
            Ok(stored) => (rounds, records) = (rounds + 1, records + stored),
            Err(failure) => panic!("{failure}\n{:?}\nreplay it with EILBOTE_SOAK_SEED={seed}", Plan::new(seed)),
        }
    }
    println!("{rounds} rounds, {records} records");
}
