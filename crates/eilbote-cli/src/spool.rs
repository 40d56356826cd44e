//! `eilbote spool`, and what `produce --spool` shares with it.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use eilbote::Spool;
use eilbote::spool::{Options, Stats};
use indicatif::DecimalBytes;
use serde_json::json;
use tracing::subscriber::NoSubscriber;

use crate::cluster::{Cluster, ClusterArgs};
use crate::console::{self, counted};
use crate::failure::{Exit, Failure, Result};
use crate::interrupt::Interrupt;
use crate::parse;

const EXAMPLES: &str = "\
Examples:
  sensor | eilbote produce -b kafka:9092 -t readings --spool queue
  eilbote spool status queue
  eilbote spool drain queue -b kafka:9092";

/// Look into, or empty, the folder of `produce --spool`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what a spool holds; this also works while a producer uses it
    Status {
        #[command(flatten)]
        folder: Folder,
    },
    /// Send what a spool holds, until it is empty or nothing has moved for --connect-timeout
    Drain {
        #[command(flatten)]
        folder: Folder,
        #[command(flatten)]
        options: DrainArgs,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Folder {
    /// The spool's folder
    dir: Option<PathBuf>,
    /// The same, as `produce` spells it
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Spool")]
pub struct DrainArgs {
    /// Send at most this many bytes per second from the spool, such as 5MB
    #[arg(long, value_name = "BYTES", value_parser = parse::bytes)]
    drain_rate: Option<u64>,
    /// Send to this cluster even if the spool belongs to another
    #[arg(long)]
    switch_cluster: bool,
}

impl Folder {
    fn path(&self) -> &Path {
        self.dir.as_deref().or(self.spool.as_deref()).expect("clap requires one of them")
    }
}

impl DrainArgs {
    pub fn options(&self) -> Options {
        Options { drain_rate: self.drain_rate, switch_cluster: self.switch_cluster, ..Options::default() }
    }
}

pub fn run(args: &Args) -> Result<()> {
    match &args.command {
        Command::Status { folder } => status(folder.path(), args.json),
        Command::Drain { folder, options, cluster } => drain(folder.path(), options, cluster, args.json),
    }
}

fn status(dir: &Path, as_json: bool) -> Result<()> {
    let status = Spool::inspect(dir)?;
    let damaged: Vec<_> = status.damaged_files.iter().map(|path| path.display().to_string()).collect();
    let dead_letter_file = status.dead_letter_file.display().to_string();
    if as_json {
        let status = json!({
            "records": status.records, "bytes": status.bytes, "oldest": status.oldest,
            "dead_letters": status.dead_letters, "dead_letter_file": dead_letter_file, "damaged_files": damaged,
            "damage": status.damage, "cluster_id": status.cluster_id, "trouble": status.trouble,
        });
        return console::output(format!("{status}\n"));
    }
    let oldest = status.oldest.and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
    let rows = [
        ("waiting", Some(counted(status.records, "record"))),
        ("oldest", oldest.map(|time| time.to_string())),
        ("size", Some(DecimalBytes(status.bytes).to_string())),
        ("dead letters", (status.dead_letters > 0).then(|| format!("{} in {dead_letter_file}", status.dead_letters))),
        ("damage", (!status.damage.is_empty()).then(|| status.damage.join("; "))),
        ("set aside", (!damaged.is_empty()).then(|| damaged.join(", "))),
        ("cluster", Some(status.cluster_id.unwrap_or_else(|| "none reached yet".into()))),
        ("trouble", status.trouble),
    ];
    console::output(
        rows.into_iter().filter_map(|(name, value)| Some(format!("{name:<13} {}\n", value?))).collect::<String>(),
    )
}

fn drain(dir: &Path, options: &DrainArgs, cluster: &ClusterArgs, as_json: bool) -> Result<()> {
    // Opening would make a new spool of a mistyped name. It logs any damage itself, so this look need not.
    tracing::subscriber::with_default(NoSubscriber::new(), || Spool::inspect(dir))?;
    let cluster = Cluster::open(cluster, cluster.config.load()?)?;
    let interrupt = Interrupt::catch()?;
    let spool = Spool::open_with(dir, cluster.config.clone(), options.options())?;
    let Ending { stats, failed, failures } = finish(&spool, dir, cluster.patience, &interrupt);
    let Stats { written, backlog, .. } = stats;
    if as_json {
        console::output(format!("{}\n", json!({ "delivered": written, "failed": failed, "spooled": backlog })))?;
    } else {
        console::note(format_args!("{written} delivered, {failed} failed, {backlog} in the spool"));
    }
    failures.iter().for_each(Failure::tell);
    interrupt.check()?;
    failures.first().map_or(Ok(()), |failure| Err(failure.exit.because("")))
}

/// How a spool was left.
pub struct Ending {
    pub stats: Stats,
    /// Dead letters, and records that were found damaged.
    pub failed: u64,
    /// The worst first.
    pub failures: Vec<Failure>,
}

/// Lets the spool deliver for as long as it gets ahead, and closes it.
pub fn finish(spool: &Spool, dir: &Path, patience: Duration, interrupt: &Interrupt) -> Ending {
    let trouble = await_standstill(spool, patience, interrupt);
    let mut failures = Vec::from_iter(spool.close_blocking(Duration::ZERO).err().map(Failure::from));
    let (stats, dir) = (spool.stats(), dir.display());
    let set_aside = spool.take_failures();
    if let Some(first) = set_aside.causes.first() {
        let hint = format!("`eilbote spool status {dir}` names the files with what was set aside");
        failures.push(Exit::Failed.because(format_args!("{}; {hint}", first.error)));
    }
    if stats.backlog > 0 && stats.on_disk == stats.accepted {
        let cause = trouble.map(|error| format!(" ({error})")).unwrap_or_default();
        let records = counted(stats.backlog, "record");
        let message = format!("not in Kafka yet{cause}: {records}, safe in {dir} for `eilbote spool drain`");
        failures.push(Exit::Spooled.because(message));
    }
    Ending { stats, failed: set_aside.not_written, failures }
}

/// Returns what holds the spool up, if it knows.
fn await_standstill(spool: &Spool, patience: Duration, interrupt: &Interrupt) -> Option<eilbote::Error> {
    let first = spool.stats().backlog;
    let bar = console::progress_bar(Some(first), "{wide_bar} {human_pos} of {human_len} spooled records  {eta} left");
    let (mut backlog, mut since) = (first, Instant::now());
    loop {
        let stats = spool.stats();
        if stats.backlog < backlog {
            (backlog, since) = (stats.backlog, Instant::now());
            bar.set_position(first - backlog);
        }
        let is_paused = stats.trouble.as_ref().is_some_and(|error| error.kind().is_misconfiguration());
        if backlog == 0 || is_paused || since.elapsed() > patience || interrupt.check().is_err() {
            return stats.trouble;
        }
        thread::sleep(Duration::from_millis(5));
    }
}
