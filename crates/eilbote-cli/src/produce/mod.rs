//! `eilbote produce`.

mod args;
mod dry_run;
mod ledger;
mod load;
mod meaning;
mod pace;
mod rejects;
mod remainder;
mod report;
mod sender;
mod spooled;
mod tally;
mod target;
mod transaction;

use std::time::Instant;

use eilbote::{Config, Placement, Producer};
use indicatif::ProgressBar;

use crate::cluster::Cluster;
use crate::console;
use crate::failure::Result;
use crate::input::{Inputs, is_store};
use crate::interrupt::Interrupt;
pub use args::Args;
use ledger::{BadLines, Ledger};
use load::{Job, Load};
use rejects::Rejects;
use report::Report;
use sender::Outlet;
use target::Target;

pub fn run(args: &Args) -> Result<()> {
    match start(args) {
        Ok((report, inputs)) => report.print(args, Some(&inputs)),
        Err(failure) => Report::unstarted(failure).print(args, None),
    }
}

/// Checks all that can be checked before the first record leaves, then loads.
fn start(args: &Args) -> Result<(Report, Inputs)> {
    args.check()?;
    let mut config = args.config()?;
    let is_transactional = config.get("transactional.id").is_some();
    if is_transactional {
        transaction::prepare(args, &mut config)?;
    }
    let inputs = args.inputs()?;
    let selection = &args.selection(&inputs)?;
    let size = inputs.check(selection)?;
    let ledger = Ledger::new(&inputs, bad_lines(args, &inputs)?);
    let cluster = open_cluster(args, &mut config)?;
    let (cluster, config) = (cluster.as_ref(), cluster.as_ref().map_or(&config, |cluster| &cluster.config));
    let target = args.topic.as_deref().map(|topic| Target::find(args, cluster, topic)).transpose()?;
    if let (None, None, Some(cluster)) = (&target, &args.spool, cluster) {
        cluster.reach()?;
    }

    let (placement, interrupt, bar) = (&Placement::new(config)?, &Interrupt::catch()?, &progress_bar(&inputs, size));
    let job = Job { args, inputs: &inputs, selection, config, placement, cluster, interrupt, bar };
    let report = match &args.spool {
        _ if args.dry_run => dry_run::dry_run(job, target, ledger),
        Some(dir) => spooled::deliver(job, dir, target, ledger),
        None if is_transactional => transaction::deliver(job, target, ledger),
        None => deliver(job, target, ledger),
    };
    Ok((report?, inputs))
}

fn bad_lines(args: &Args, inputs: &Inputs) -> Result<BadLines> {
    args.rejects.as_deref().map(Rejects::check).transpose()?;
    Ok(match &args.rejects {
        _ if args.dry_run => BadLines::Name,
        Some(path) => {
            let rejects = Rejects::create(path, &inputs.framing)?;
            BadLines::Reject(Box::new(if args.encoding.is_some() { rejects.marked() } else { rejects }))
        }
        None => BadLines::Stop,
    })
}

/// A dry run can do without a cluster, and must not make a folder into a broker's.
fn open_cluster(args: &Args, config: &mut Config) -> Result<Option<Cluster>> {
    let is_there = match &args.cluster.local {
        Some(dir) => is_store(dir),
        None => config.get("bootstrap.servers").is_some(),
    };
    if args.dry_run && !is_there {
        // The other settings can be checked against each other without naming a cluster.
        config.set("bootstrap.servers", "localhost")?;
        return Ok(None);
    }
    Cluster::open(&args.cluster, config.clone()).map(Some)
}

fn progress_bar(inputs: &Inputs, size: Option<u64>) -> ProgressBar {
    match size {
        _ if inputs.are_typed() => ProgressBar::hidden(),
        Some(_) => console::progress_bar(size, "{wide_bar} {percent}%  {decimal_bytes_per_sec}  {msg}  {eta} left"),
        None => console::progress_bar(size, "{spinner} {decimal_bytes}  {decimal_bytes_per_sec}  {msg}"),
    }
}

fn deliver(job: Job<'_>, target: Option<Target>, mut ledger: Ledger<'_>) -> Result<Report> {
    let start = Instant::now();
    let producer = Producer::new(job.config.clone())?;
    job.interrupt.close_on_insistence(&producer, job.args.drain_timeout);
    let stop = Load::new(job, Outlet::Producer(&producer), target, &mut ledger).run().err();
    // The flush ends the linger. Its error would repeat what the ledger finds, without the lines.
    _ = producer.flush_blocking();
    ledger.settle_all();
    Ok(Report::new(job, ledger.tally, stop, start.elapsed()))
}
