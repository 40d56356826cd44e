//! The real producer on a virtual clock, a virtual network and a model of Kafka, under faults that one seed picks.
//!
//! Everything runs as [tasks] on one thread, so a seed replays exactly. Faults go on while the [workload] sends; then
//! they stop, the producer has to recover, and the [verdict] compares what it reported with what the cluster stored.
//! Then [progress] asks why anything failed, and how long the rest took.
//!
//! `EILBOTE_SEEDS=0..100000 cargo test --release -p eilbote --lib simulator` runs a range of seeds, and
//! `EILBOTE_SEEDS=17` runs one and prints all that happens.

mod cluster;
mod driver;
mod faults;
mod journal;
mod network;
mod progress;
mod scenario;
mod tasks;
mod verdict;
mod workload;

use std::cell::RefCell;
use std::ops::Range;
use std::panic::catch_unwind;
use std::rc::Rc;

pub(crate) use driver::delay_notice;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::format::Writer;

use crate::{Producer, TransactionalProducer};

const DEFAULT_SEEDS: Range<u64> = 0..2000;
const FAILURES_SHOWN: usize = 20;

/// What the tasks of one run share.
struct World {
    scenario: scenario::Scenario,
    faults: faults::Faults,
    cluster: RefCell<cluster::Cluster>,
    network: network::Network,
    journal: journal::Journal,
}

fn simulate(seed: u64) {
    fastrand::seed(seed);
    let clock = tasks::reset();
    let scenario = scenario::Scenario::random();
    tracing::info!("{scenario:?}");
    crate::sender::FIRST_SEQUENCE.set(scenario.first_sequence as u64);
    let faults = faults::Faults::random(&scenario);
    let cluster = RefCell::new(cluster::Cluster::new(&scenario));
    let world = Rc::new(World { scenario, faults, cluster, network: Default::default(), journal: Default::default() });
    let driver = driver::start(&world, clock);
    tasks::spawn(faults::disturb(world.clone()));
    let (core, stopped) = (driver.core.clone(), driver.stopped.clone());
    if world.scenario.is_transactional() {
        let mut producer = TransactionalProducer::around(core, stopped);
        driver.run(workload::transact(&world, &driver, &mut producer));
    } else {
        let producer = Producer::around(core, stopped);
        driver.run(workload::produce(&world, &driver, &producer));
    }
    verdict::judge(&world, &driver.core);
    progress::judge(&world);
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("EILBOTE_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse().expect("EILBOTE_SEEDS is a number or a range such as 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

/// The first of `seeds` that fail. Even a silent run needs a subscriber, or failed records are logged to stderr.
fn failures(seeds: impl Iterator<Item = u64>, level: LevelFilter) -> Vec<u64> {
    let time: fn(&mut Writer<'_>) -> std::fmt::Result = |out| write!(out, "{:>11.6}", tasks::elapsed().as_secs_f64());
    let log = tracing_subscriber::fmt()
        .with_test_writer()
        .with_target(false)
        .with_level(false)
        .with_timer(time)
        .with_max_level(level);
    let _log = tracing::subscriber::set_default(log.finish());
    let fails = |seed: &u64| catch_unwind(|| simulate(*seed)).inspect_err(|_| eprintln!("in seed {seed}")).is_err();
    seeds.filter(fails).take(FAILURES_SHOWN).collect()
}

#[test]
fn the_guarantees_hold_under_any_mix_of_faults() {
    let seeds = seeds();
    let level = if seeds.end - seeds.start == 1 { LevelFilter::TRACE } else { LevelFilter::OFF };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let shares = (0..threads).map(|first| seeds.clone().skip(first).step_by(threads));
        let runs: Vec<_> = shares.map(|share| scope.spawn(move || failures(share, level))).collect();
        runs.into_iter().flat_map(|run| run.join().unwrap()).collect()
    });
    if let Some(seed) = failed.first() {
        panic!("seeds {failed:?} fail; replay one with EILBOTE_SEEDS={seed} cargo test -p eilbote --lib simulator");
    }
}
