//! A load that goes by way of a spool.

use std::path::Path;
use std::time::{Duration, Instant};

use eilbote::Spool;
use eilbote::spool::Options;

use super::ledger::Ledger;
use super::load::{Job, Load};
use super::report::Report;
use super::sender::Outlet;
use super::tally::Tally;
use super::target::{Presence, Target};
use crate::cluster::Cluster;
use crate::failure::Result;
use crate::spool::{self, Ending};

pub fn deliver(job: Job<'_>, dir: &Path, target: Option<Target>, mut ledger: Ledger<'_>) -> Result<Report> {
    let start = Instant::now();
    let options = job.args.drain.options();
    let options = Options { max_bytes: job.args.spool_max_bytes.unwrap_or(options.max_bytes), ..options };
    let spool = Spool::open_with(dir, job.config.clone(), options)?;
    let handle = spool.clone();
    job.interrupt.insist(job.args.drain_timeout, move || _ = handle.close_blocking(Duration::ZERO));
    let stop = Load::new(job, Outlet::Spool(&spool), target, &mut ledger).run().err();
    job.bar.finish_and_clear();

    let Ending { stats, failed, failures } =
        spool::finish(&spool, dir, job.args.cluster.connect_timeout, job.interrupt);
    ledger.settle_spool(&stats);
    ledger.tally.failed += failed;
    job.cluster.into_iter().for_each(|cluster| note_creations(cluster, &mut ledger.tally));
    let mut report = Report::new(job, ledger.tally, stop, start.elapsed());
    report.extend(failures);
    Ok(report)
}

/// The spool creates topics in the background.
fn note_creations(cluster: &Cluster, tally: &mut Tally) {
    for topic in tally.missing_topics().map(String::from).collect::<Vec<_>>() {
        if let Presence::Exists(count) = Presence::glance(cluster, &topic) {
            tally.note_creation(&topic, count.get() as usize);
        }
    }
}
