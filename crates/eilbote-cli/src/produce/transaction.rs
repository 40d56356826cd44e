//! A load that is sent whole or not at all.

use std::time::Instant;

use eilbote::{Config, TransactionalProducer};

use super::args::Args;
use super::ledger::Ledger;
use super::load::{Job, Load};
use super::report::Report;
use super::sender::Outlet;
use super::target::Target;
use crate::failure::{Exit, Failure, Result};

/// The most that brokers allow unless they are told otherwise. The library's minute is short for a large file.
const DEFAULT_TIMEOUT_MS: &str = "900000";

const ABORTED: &str = "the transaction was aborted, so none of the input counts";
const ABANDONED: &str = "quit before the transaction ended; unless its commit was under way, the broker will abort it";

pub fn prepare(args: &Args, config: &mut Config) -> Result<()> {
    if args.rejects.is_some() {
        return Err(Exit::Usage.because("transactional.id sends all of the input or none, so --rejects cannot be used"));
    }
    if config.get("transaction.timeout.ms").is_none() {
        config.set("transaction.timeout.ms", DEFAULT_TIMEOUT_MS)?;
    }
    Ok(())
}

pub fn deliver(job: Job<'_>, target: Option<Target>, mut ledger: Ledger<'_>) -> Result<Report> {
    let start = Instant::now();
    let interrupt = job.interrupt.clone();
    job.interrupt.insist(job.args.drain_timeout, move || interrupt.quit(ABANDONED));
    let mut producer = TransactionalProducer::new(job.config.clone())?;
    let transaction = producer.begin_blocking()?;
    let stop = Load::new(job, Outlet::Transaction(&transaction), target, &mut ledger).run().err();

    let failure = ledger.tally.first_failure.take();
    let outcome = match stop {
        None => transaction.commit_blocking().map_err(Failure::from),
        Some(_) => {
            // If the abort gets no answer, the broker does it at the timeout.
            _ = transaction.abort_blocking().inspect_err(|error| tracing::warn!("{error}"));
            Err(Exit::Failed.because(ABORTED))
        }
    };
    ledger.settle_all();
    if stop.is_some() || failure.is_some() {
        // Records that failed only because of the abort explain nothing.
        ledger.tally.first_failure = failure;
    }
    let report = Report::new(job, ledger.tally, stop, start.elapsed());
    Ok(match outcome {
        Ok(()) => report,
        Err(failure) => report.uncommitted(failure),
    })
}
