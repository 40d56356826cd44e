//! `cargo xtask`: runs Apache Kafka, and the tests that need it.

mod chaos;
mod cli;
mod java;
mod kafka;
mod kcat;
mod ledger;
mod port;
mod process;
mod readback;
mod samples;
mod suites;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

use crate::java::Tuning;
use crate::kafka::{Spec, Version};

/// Runs Apache Kafka on loopback, and the tests that need it. Needs Java 17 or later, and Maven.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a cluster, print its bootstrap list and then `ID PID` for each node, and keep it running
    Kafka(Serve),
    /// Test against Apache Kafka and other people's clients
    Interop(suites::Selection),
    /// Send millions of records while brokers die, freeze and restart, then look for each of them
    Chaos(chaos::Chaos),
    /// The producer that the transactions suite kills
    #[command(hide = true)]
    Transact(suites::transactions::worker::Worker),
    /// Type-check Java files against Kafka's jars
    Javac {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Serve {
    /// The release of Kafka
    #[arg(long, value_name = "VERSION", default_value_t = Version::NEWEST)]
    kafka: Version,
    /// How many brokers
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    nodes: u8,
    /// A broker setting
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A further listener that advertises a proxy's address. `NAME ADDRESS`, printed last, is where the proxy leads
    #[arg(long, value_name = "NAME=HOST:PORT", conflicts_with = "nodes")]
    proxied: Vec<String>,
    /// Keep the data under this folder instead of the system's temporary one
    #[arg(long, value_name = "DIR")]
    under: Option<PathBuf>,
    /// Stop after this long. The brokers and their data also go when this process is ended
    #[arg(long, default_value_t = 3600)]
    seconds: u64,
}

impl Serve {
    fn run(self) -> Result<()> {
        let mut spec = Spec::new(self.kafka).nodes(self.nodes.into()).tuning(Tuning::FullSpeed);
        for setting in &self.set {
            let (key, value) = setting.split_once('=').with_context(|| format!("--set {setting}: no `=`"))?;
            spec = spec.set(key, value);
        }
        let mut proxied = Vec::new();
        for listener in &self.proxied {
            let (name, proxy) = listener.split_once('=').with_context(|| format!("--proxied {listener}: no `=`"))?;
            spec = spec.proxied_listener(name, proxy);
            proxied.push(name);
        }
        if let Some(folder) = self.under {
            spec = spec.under(folder);
        }
        let cluster = spec.start()?;
        println!("{}", cluster.bootstrap());
        for node in cluster.nodes() {
            println!("{} {}", node.id(), node.pid()?);
        }
        for name in proxied {
            println!("{name} {}", cluster.bootstrap_of(name));
        }
        thread::sleep(Duration::from_secs(self.seconds));
        Ok(())
    }
}

/// The root of the checkout.
fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Kafka(serve) => serve.run(),
        Task::Interop(selection) => selection.run(),
        Task::Chaos(chaos) => chaos.run(),
        Task::Transact(worker) => worker.run(),
        Task::Javac { files } => java::compile(&files, tempfile::tempdir()?.path()),
    }
}
