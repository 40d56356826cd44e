//! Kills brokers and a transactional producer at random, then holds what the producer said against the log.

use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};

use super::worker::{SPAN, TOPIC, record, size};
use crate::kafka::{Cluster, Fault};
use crate::process::Dialogue;
use crate::readback::{self, Isolation};
use crate::samples;

/// The worker's last word on a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Open,
    Aborted,
    Committing,
    Committed,
}

/// The state of each transaction, by its number.
#[derive(Default)]
struct Journal(Vec<State>);

pub fn run(cluster: &mut Cluster) -> Result<()> {
    cluster.create_topic(TOPIC, 6, &[])?;
    let bootstrap = cluster.bootstrap();
    let (mut journal, mut kills) = (Journal::default(), 0);
    // Every node gets its turn, so the coordinator does too.
    let mut victims = [0, 1, 2];
    fastrand::shuffle(&mut victims);
    thread::scope(|scope| {
        let brokers = scope.spawn(|| victims.into_iter().try_for_each(|node| cluster.suffer(Fault::Kill, node)));
        while !brokers.is_finished() || kills < 20 {
            journal.follow_one_life(&bootstrap)?;
            kills += 1;
        }
        brokers.join().expect("killing brokers does not panic")
    })?;
    // A successor settles whatever the last worker left open.
    super::producer(&bootstrap, TOPIC)?.begin_blocking()?.abort_blocking()?;

    let mut tally = BTreeMap::<_, usize>::new();
    journal.0.iter().for_each(|state| *tally.entry(state).or_default() += 1);
    println!("          {kills} producers killed; transactions last known as {tally:?}");
    ensure!(tally.contains_key(&State::Committed) && tally.contains_key(&State::Aborted), "too little happened");
    journal.audit(&bootstrap)
}

impl Journal {
    /// Starts a worker, and kills it a random moment after a random number of steps.
    fn follow_one_life(&mut self, bootstrap: &str) -> Result<()> {
        let mut command = Command::new(env::current_exe()?);
        let mut worker = Dialogue::spawn(command.args(["transact", bootstrap, &self.0.len().to_string()]))?;
        let mut lines = worker.output.lines();
        for _ in 0..fastrand::usize(1..40) {
            self.note(&lines.next().context("the producer gave up")??)?;
        }
        thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
        ensure!(worker.process.status()?.is_none(), "the producer gave up");
        drop(worker.process);
        lines.try_for_each(|line| self.note(&line?))
    }

    fn note(&mut self, line: &str) -> Result<()> {
        let (number, word) = line.split_once(' ').context("the worker's line has one word")?;
        self.0.truncate(number.parse()?);
        self.0.push(match word {
            "open" => State::Open,
            "aborted" => State::Aborted,
            "committing" => State::Committing,
            "committed" => State::Committed,
            _ => bail!("the worker said `{line}`"),
        });
        Ok(())
    }

    fn audit(&self, bootstrap: &str) -> Result<()> {
        let mut visible = vec![Vec::new(); self.0.len()];
        let mut latest = HashMap::new();
        readback::read(bootstrap, TOPIC, Isolation::Committed, |stored| {
            let number = samples::number(&stored)?;
            ensure!(samples::same(&record(number), &stored), "{stored:?} was not sent like this");
            ensure!(latest.insert(stored.partition, number) < Some(number), "{stored:?} is out of order");
            visible.get_mut(number / SPAN).context("a record of no known transaction")?.push(number % SPAN);
            Ok(())
        })?;
        for (number, (state, mut records)) in self.0.iter().zip(visible).enumerate() {
            records.sort_unstable();
            let whole = records.iter().copied().eq(0..size(number));
            let right = match state {
                State::Open | State::Aborted => records.is_empty(),
                State::Committing => records.is_empty() || whole,
                State::Committed => whole,
            };
            ensure!(right, "transaction {number} is {state:?} and shows {} of {} records", records.len(), size(number));
        }
        Ok(())
    }
}
