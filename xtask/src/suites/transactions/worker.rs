//! The process that the crash test kills. It runs transactions without end, and prints what it knows of each.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use eilbote::{Fate, Record, TransactionalProducer};

use crate::samples;

pub const TOPIC: &str = "crashes";

/// Each transaction has a range of this many sample numbers to itself.
pub const SPAN: usize = 1000;

/// How many records a transaction has.
pub fn size(transaction: usize) -> usize {
    fastrand::Rng::with_seed(transaction as u64).usize(1..SPAN)
}

/// The samples' own timestamps would differ from process to process.
pub fn record(sample: usize) -> Record<'static> {
    let mut record = samples::record(TOPIC, sample);
    record.timestamp = None;
    record
}

#[derive(clap::Args)]
pub struct Worker {
    bootstrap: String,
    /// The number of the first transaction
    first: usize,
}

impl Worker {
    pub fn run(self) -> Result<()> {
        let mut producer = super::producer(&self.bootstrap, TOPIC)?;
        (self.first..).try_for_each(|number| transact(&mut producer, number))
    }
}

/// Each line is out before the step that it announces is taken.
fn transact(producer: &mut TransactionalProducer, number: usize) -> Result<()> {
    let transaction = producer.begin_blocking()?;
    println!("{number} open");
    let first = number * SPAN;
    for sample in first..first + size(number) {
        transaction.send_blocking(record(sample))?;
        // Spreads a transaction over several requests, so that some of it is in the log when it ends.
        if sample % 200 == 0 {
            thread::sleep(Duration::from_millis(10));
        }
    }
    if fastrand::u8(..4) == 0 {
        transaction.abort_blocking()?;
        println!("{number} aborted");
        return Ok(());
    }
    println!("{number} committing");
    match transaction.commit_blocking() {
        Ok(()) => println!("{number} committed"),
        Err(error) if error.fate() == Fate::PossiblyWritten => eprintln!("transaction {number} is in doubt: {error}"),
        Err(error) => {
            eprintln!("transaction {number} failed: {error}");
            println!("{number} aborted");
        }
    }
    Ok(())
}
