//! `eilbote consume`.

mod batches;
mod output;
mod reader;
mod start;

use clap::value_parser;

use crate::cluster::{Cluster, ClusterArgs};
use crate::failure::Result;
use crate::{console, parse};
use output::{Fetched, Output};
use reader::Reader;
use start::Start;

const EXAMPLES: &str = "\
Examples:
  eilbote consume -b kafka:9092 -t logs                     all values there are now
  eilbote consume -b kafka:9092 -t logs -o -10 --follow     the last ten of each partition, then new ones
  eilbote consume -b kafka:9092 -t users -K: --since 2026-01-31
  eilbote consume -b kafka:9092 -t orders --format envelope > orders.jsonl";

/// How much output to gather before writing it.
const CHUNK: usize = 128 << 10;

/// Print a topic's records, from the start to the current end
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The topic to read
    #[arg(short, long, value_parser = parse::topic, help_heading = "Records")]
    topic: String,
    /// Only this partition
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(0..), help_heading = "Records")]
    partition: Option<i32>,
    /// Where to start in each partition: beginning, end, an offset, or -N for the last N
    #[arg(short, long, default_value = "beginning", allow_negative_numbers = true, value_parser = Start::parse_offset)]
    #[arg(help_heading = "Records")]
    offset: Start,
    /// Start at a time: 2026-01-31T12:00:00Z, 2026-01-31, or milliseconds since 1970
    #[arg(long, value_name = "TIME", value_parser = Start::parse_time, conflicts_with = "offset")]
    #[arg(help_heading = "Records")]
    since: Option<Start>,
    /// Stop after N records
    #[arg(short, long, value_name = "N", help_heading = "Records")]
    count: Option<u64>,
    /// Do not stop at the end, but wait for more
    #[arg(short, long, help_heading = "Records")]
    follow: bool,
    /// Also show records of open and of aborted transactions
    #[arg(long, help_heading = "Records")]
    uncommitted: bool,
    #[command(flatten)]
    output: Output,

    /// kcat needs -C and -e for what we do anyway.
    #[arg(short = 'C', short_alias = 'e', hide = true, action = clap::ArgAction::Count)]
    _kcat_mode: u8,
}

pub fn run(args: &Args) -> Result<()> {
    args.output.check()?;
    let cluster = Cluster::open_existing(&args.cluster)?;
    let mut reader = Reader::open(&cluster, args)?;
    let mut left = args.count.unwrap_or(u64::MAX);
    let mut out = Vec::new();
    while left > 0 && !reader.is_done() {
        let fetched = reader.fetch(&mut |record: &Fetched<'_>| {
            if left > 0 {
                left -= 1;
                args.output.write(record, &mut out);
            }
            if out.len() < CHUNK { Ok(()) } else { console::output(out.drain(..).as_slice()) }
        });
        console::output(out.drain(..).as_slice()).and(fetched)?;
    }
    Ok(())
}
