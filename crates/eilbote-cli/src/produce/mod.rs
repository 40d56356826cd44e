//! `eilbote produce`.

mod args;
mod ledger;
mod load;
mod rejects;
mod report;
mod sender;
mod spooled;
mod tally;
mod transaction;

use std::time::Instant;

use eilbote::Producer;
use indicatif::ProgressBar;

use crate::cluster::{Cluster, no_such_partition};
use crate::console;
use crate::failure::Result;
use crate::input::Inputs;
use crate::interrupt::Interrupt;
pub use args::Args;
use ledger::Ledger;
use load::{Job, Load};
use rejects::Rejects;
use report::Report;
use sender::Outlet;

pub fn run(args: &Args) -> Result<()> {
    let inputs = Inputs::new(&args.files, args.framing());
    start(args, &inputs).unwrap_or_else(Report::unstarted).print(args, &inputs)
}

/// Checks all that can be checked before the first record leaves, then loads.
fn start(args: &Args, inputs: &Inputs) -> Result<Report> {
    args.check()?;
    let mut config = args.cluster.config.load()?;
    if let Some(codec) = &args.compression {
        config.set("compression.type", codec)?;
    }
    let is_transactional = config.get("transactional.id").is_some();
    if is_transactional {
        transaction::prepare(args, &mut config)?;
    }
    let size = inputs.total_size()?;
    let create_rejects = |path| Rejects::create(path, inputs.framing.terminator(), inputs.list.len());
    let ledger = Ledger::new(inputs, args.rejects.as_deref().map(create_rejects).transpose()?);
    let cluster = Cluster::open(&args.cluster, config)?;
    if args.spool.is_none() {
        prepare_topic(args, &cluster)?;
    }

    let (interrupt, bar) = (&Interrupt::catch()?, &progress_bar(inputs, size));
    let job = Job { args, inputs, cluster: &cluster, interrupt, bar };
    match &args.spool {
        Some(dir) => spooled::deliver(job, dir, ledger),
        None if is_transactional => transaction::deliver(job, ledger),
        None => deliver(job, ledger),
    }
}

fn prepare_topic(args: &Args, cluster: &Cluster) -> Result<()> {
    let Some(topic) = &args.topic else { return cluster.reach() };
    let count = cluster.prepare_topic(topic)?;
    match args.partition {
        Some(partition @ 0..) if partition as usize >= count => Err(no_such_partition(topic, partition, count)),
        _ => Ok(()),
    }
}

fn progress_bar(inputs: &Inputs, size: Option<u64>) -> ProgressBar {
    match size {
        _ if inputs.are_typed() => ProgressBar::hidden(),
        Some(_) => console::progress_bar(size, "{wide_bar} {percent}%  {decimal_bytes_per_sec}  {msg}  {eta} left"),
        None => console::progress_bar(size, "{spinner} {decimal_bytes}  {decimal_bytes_per_sec}  {msg}"),
    }
}

fn deliver(job: Job<'_>, mut ledger: Ledger<'_>) -> Result<Report> {
    let start = Instant::now();
    let producer = Producer::new(job.cluster.config.clone())?;
    job.interrupt.close_on_insistence(&producer, job.args.drain_timeout);
    let stop = Load::new(job, Outlet::Producer(&producer), &mut ledger).run().err();
    // The flush ends the linger. Its error would repeat what the ledger finds, without the lines.
    _ = producer.flush_blocking();
    ledger.settle_all();
    Ok(Report::new(job, ledger.tally, stop, start.elapsed()))
}
