//! The flags of `consume`.

use clap::{ArgAction, value_parser};

use super::offset::{self, Bound};
use super::output::Output;
use crate::cluster::ClusterArgs;
use crate::parse;

const EXAMPLES: &str = r"Examples:
  eilbote consume -b kafka:9092 -t logs                     all values there are now
  eilbote consume -b kafka:9092 -t logs -o -10 --follow     ten of each partition, then new ones
  eilbote consume -b kafka:9092 -t logs -o 0:1500,1:1320    from an offset for each partition
  eilbote consume -b kafka:9092 -t users -K: --since 2026-01-31 --until 2026-02-01
  eilbote consume -b kafka:9092 -t users --format-string '%p %o %k: %s\n'
  eilbote consume -b kafka:9092 -t orders --format envelope > orders.jsonl";

/// Print a topic's records, from the start to the current end
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("partitions", |arg| arg.hide(true)))]
pub struct Args {
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// The topic to read
    #[arg(short, long, value_parser = parse::topic, help_heading = "Records")]
    pub topic: String,
    /// Only these partitions
    #[arg(short, long, value_name = "N,...", value_parser = value_parser!(i32).range(0..), value_delimiter = ',')]
    #[arg(action = ArgAction::Set, allow_negative_numbers = true, help_heading = "Records")]
    pub partition: Vec<i32>,
    /// Where to start: beginning (the default), end, an offset, -N for the last N offsets, or s@TIME. PARTITION:START
    /// is for one partition, and e@TIME stops each at its first record that late. May be repeated
    #[arg(short, long, value_name = "START,...", value_parser = Bound::parse, value_delimiter = ',')]
    #[arg(allow_hyphen_values = true, help_heading = "Records")]
    pub offset: Vec<Bound>,
    /// Only records from this time on: 2026-01-31T12:00:00Z, 2026-01-31, or milliseconds since 1970
    #[arg(long, value_name = "TIME", value_parser = offset::date, help_heading = "Records")]
    pub since: Option<i64>,
    /// Only records from before this time. It reads to the end, since timestamps may be in any order
    #[arg(long, value_name = "TIME", value_parser = offset::date, help_heading = "Records")]
    pub until: Option<i64>,
    /// Stop after N records
    #[arg(short, long, value_name = "N", help_heading = "Records")]
    pub count: Option<u64>,
    /// Do not stop at the end, but wait for more. -f with a format string behind it is kcat's --format-string
    #[arg(short, long, action = ArgAction::Count, help_heading = "Records")]
    follow: u8,
    /// Also show records of open and of aborted transactions
    #[arg(long, help_heading = "Records")]
    pub uncommitted: bool,
    #[command(flatten)]
    pub output: Output,

    /// What stands behind kcat's -f. As an optional value of -f it would swallow the J of -fJ.
    #[arg(hide = true, value_name = "FORMAT_STRING")]
    pub kcat_format: Option<String>,
    #[arg(short = 'C', hide = true, action = ArgAction::Count)]
    kcat_consumer: u8,
    #[arg(short = 'e', hide = true, action = ArgAction::Count)]
    pub kcat_exit: u8,
    /// Nothing is held back in any case.
    #[arg(short = 'u', hide = true)]
    _kcat_unbuffered: bool,
}

impl Args {
    /// Whether the command line was typed for kcat, and so expects kcat's defaults.
    pub fn is_for_kcat(&self) -> bool {
        self.kcat_consumer > 0 || self.kcat_exit > 0
    }

    pub fn has_dash_f(&self) -> bool {
        self.follow > 0
    }

    pub fn follows(&self) -> bool {
        self.follow > u8::from(self.kcat_format.is_some()) || (self.kcat_consumer > 0 && self.kcat_exit == 0)
    }
}
