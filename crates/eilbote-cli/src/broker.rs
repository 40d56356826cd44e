//! `eilbote broker`.

use std::path::PathBuf;

use eilbote_broker::{Broker, Durability, Options};

use crate::console;
use crate::failure::Result;
use crate::interrupt::Interrupt;

const EXAMPLES: &str = "\
Examples:
  eilbote broker --dir data                          on 127.0.0.1:9092
  eilbote broker --dir data --listen 127.0.0.1:0     on a free port, which the first line of output names

No record expires unless its topic sets retention.ms or retention.bytes.";

/// Run a one-node Kafka broker for development and tests, until Ctrl-C or SIGTERM
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The folder for its records: new, empty, its own, or holding only copies of Kafka's partition folders
    #[arg(long)]
    dir: PathBuf,
    /// Where to listen; port 0 picks a free one. Whoever can connect can read and write
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9092")]
    listen: String,
    /// The HOST:PORT that clients are told to use, behind a port mapping
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    /// How many partitions a new topic gets
    #[arg(long, value_name = "N", default_value_t = 1)]
    partitions: i32,
    /// Do not create a topic just because a client asks for it
    #[arg(long)]
    no_auto_create: bool,
    /// Acknowledge before records are on disk: faster, but a power cut can lose them
    #[arg(long)]
    no_sync: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let interrupt = Interrupt::catch()?;
    let broker = Broker::start(Options {
        listen: args.listen.clone(),
        advertise: args.advertise.clone(),
        partitions: args.partitions,
        auto_create_topics: !args.no_auto_create,
        durability: if args.no_sync { Durability::Unsynced } else { Durability::Synced },
        ..Options::new(&args.dir)
    })?;
    console::output(format!("{}\n", broker.address()))?;
    if !broker.address().ip().is_loopback() {
        tracing::warn!("there is no login: whoever can reach {} can read and write", broker.address());
    }
    interrupt.wait();
    Ok(())
}
