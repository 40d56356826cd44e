//! `eilbote check`.

use eilbote::client::{self, Finding};
use serde_json::{Value, json};

use crate::cluster::{Cluster, ClusterArgs};
use crate::failure::{Exit, Result};
use crate::{console, parse};

const EXAMPLES: &str = "\
Examples:
  eilbote check -b kafka:9092
  eilbote check -F client.properties -t orders";

/// Find out which step to a cluster fails, and what to change; writes and creates nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("partitions", |arg| arg.hide(true)))]
pub struct Args {
    /// Also check that this topic can be written to. May be repeated
    #[arg(short, long = "topic", value_name = "TOPIC", value_parser = parse::topic)]
    topics: Vec<String>,
    /// Print the steps as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let cluster = Cluster::open_existing(&args.cluster)?;
    let topics: Vec<_> = args.topics.iter().map(String::as_str).collect();
    let report = client::check_blocking(&cluster.config, &topics, cluster.patience)?;
    let printed = if args.json {
        let steps: Value = report.steps.iter().map(to_json).collect();
        console::output(format!("{}\n", json!({ "ok": report.result().is_ok(), "steps": steps })))
    } else if console::is_quiet() {
        Ok(())
    } else {
        console::output(report.to_string())
    };
    report.result().map_err(|error| Exit::Failed.because(error)).and(printed)
}

fn to_json(finding: &Finding) -> Value {
    let (step, address) = (finding.step.to_string(), finding.address.to_string());
    let message = finding.outcome.clone().unwrap_or_else(|error| error.to_string());
    json!({ "step": step, "address": address, "ok": finding.outcome.is_ok(), "message": message })
}
