//! `cargo xtask chaos`: a steady stream of records while brokers die, freeze and restart.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use eilbote::{Fate, Producer};

use crate::kafka::Fault::{self, Freeze, Kill, Restart};
use crate::kafka::{Cluster, Spec, Version};
use crate::ledger::{Ledger, config};
use crate::samples;

const TOPIC: &str = "chaos";

/// A run lasts until it has both its records and its faults.
struct Plan {
    records: usize,
    per_second: f64,
    faults: &'static [Fault],
}

/// The freezes end before the cluster notices (9 s), after it has moved the leaders, and after requests time out (30 s).
const FULL: Plan = Plan {
    records: 10_000_000,
    per_second: 50_000.0,
    faults: &[
        Kill,
        Freeze(15),
        Restart,
        Freeze(4),
        Kill,
        Freeze(35),
        Restart,
        Freeze(15),
        Kill,
        Kill,
        Restart,
        Freeze(35),
    ],
};
const SHORT: Plan = Plan { records: 500_000, per_second: 20_000.0, faults: &[Kill, Freeze(12), Restart] };

#[derive(clap::Args)]
pub struct Chaos {
    /// The release of Kafka
    #[arg(long, value_name = "VERSION", default_value_t = Version::NEWEST)]
    kafka: Version,
    /// Half a million records and 3 faults, instead of 10 million and 12
    #[arg(long)]
    short: bool,
}

/// What the sending thread and the faults know of each other.
#[derive(Default)]
struct Progress {
    sent: AtomicUsize,
    over: AtomicBool,
}

impl Chaos {
    pub fn run(self) -> Result<()> {
        let plan = if self.short { SHORT } else { FULL };
        let mut cluster = Spec::new(self.kafka).nodes(3).start()?;
        cluster.create_topic(TOPIC, 12, &[])?;
        let producer = Producer::new(config(&cluster.bootstrap(), &[])?)?;
        let progress = Progress::default();
        let (ledger, faults) = thread::scope(|scope| {
            let sender = scope.spawn(|| progress.ending(|| plan.send(&producer, &progress)));
            let faults = progress.ending(|| plan.disturb(&mut cluster, &producer, &progress));
            (sender.join().expect("the sender does not panic"), faults)
        });
        let (ledger, faults) = (ledger?, faults?);
        let (records, in_doubt) = (ledger.outcomes.len(), ledger.errors().count());
        println!("{records} records through {faults} faults: {} acknowledged, {in_doubt} not", records - in_doubt);
        ledger.audit(&cluster.bootstrap())?;
        println!("Java's consumer finds none lost, repeated, reordered or changed");
        if let Some(error) = ledger.errors().find(|error| error.fate() != Fate::PossiblyWritten) {
            bail!("a record was given up: {error}");
        }
        ensure!(in_doubt * 1000 < records, "0.1% or more are only possibly written: {:?}", ledger.errors().next());
        Ok(())
    }
}

impl Progress {
    /// Runs one side, and tells the other when it has ended.
    fn ending<T>(&self, side: impl FnOnce() -> T) -> T {
        let result = side();
        self.over.store(true, Relaxed);
        result
    }
}

impl Plan {
    fn send(&self, producer: &Producer, progress: &Progress) -> Result<Ledger> {
        const BURST: usize = 100;
        let (start, mut deliveries) = (Instant::now(), Vec::new());
        while !progress.over.load(Relaxed) {
            for _ in 0..BURST {
                deliveries.push(producer.send_blocking(samples::record(TOPIC, deliveries.len()))?);
            }
            progress.sent.store(deliveries.len(), Relaxed);
            thread::sleep(
                Duration::from_secs_f64(deliveries.len() as f64 / self.per_second).saturating_sub(start.elapsed()),
            );
        }
        Ok(Ledger::collect(TOPIC, deliveries))
    }

    /// Returns how many faults there were.
    fn disturb(&self, cluster: &mut Cluster, producer: &Producer, progress: &Progress) -> Result<usize> {
        let mut faults = 0;
        while !progress.over.load(Relaxed) && (faults < self.faults.len() || progress.sent.load(Relaxed) < self.records)
        {
            thread::sleep(Duration::from_secs(2));
            let (fault, node) = (self.faults[faults % self.faults.len()], faults % cluster.nodes().len());
            let (start, sent, retries) = (Instant::now(), progress.sent.load(Relaxed), producer.stats().retries);
            cluster.suffer(fault, node)?;
            let (sent, retries) = (progress.sent.load(Relaxed) - sent, producer.stats().retries - retries);
            println!(
                "{fault:?} of node {node}: {:.0?}, {sent} records sent meanwhile, {retries} retries",
                start.elapsed()
            );
            ensure!(sent > 0, "no record was sent during that fault");
            faults += 1;
        }
        Ok(faults)
    }
}
