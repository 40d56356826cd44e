//! The `eilbote` command against two brokers, and beside kcat.

mod consume;
mod produce;
mod topics;

use anyhow::{Result, bail, ensure};

use super::Run;
use crate::cli;
use crate::kafka::{Cluster, Spec};

pub fn run(run: &mut Run) -> Result<()> {
    cli::binary()?;
    let cluster = &Spec::new(run.kafka).nodes(2).set("num.partitions", 4).start()?;
    run.check("topics creates with the brokers' defaults", || topics::defaults(cluster));
    run.check("topics creates a topic that takes records, and describes it as kcat does", || {
        topics::described(cluster)
    });
    run.check("topics reports Kafka's refusals and creates nothing unasked", || topics::refusals(cluster));
    run.check("produce makes the records that kcat makes", || produce::like_kcat(cluster));
    run.check("produce refuses only records that Kafka would delete at once", || produce::old_records(cluster));
    run.check("consume prints what kcat prints", || consume::like_kcat(cluster));
    run.check("consume selects by time and by each partition's offset", || consume::selections(cluster));
    run.check("consume fails at an open transaction, and hides an aborted one", || consume::transactions(cluster));
    Ok(())
}

/// Runs `eilbote` on the cluster, with arguments that spaces separate.
fn eilbote(cluster: &Cluster, arguments: &str, input: &str) -> Result<String> {
    let bootstrap = cluster.bootstrap();
    let patience: &[&str] = if arguments.contains(" -m ") { &[] } else { &["-m", "120"] };
    let arguments = arguments.split_whitespace().chain(["-b", &bootstrap]).chain(patience.iter().copied());
    cli::run(&Vec::from_iter(arguments), input.as_bytes())
}

fn fails(cluster: &Cluster, arguments: &str, words: &str) -> Result<()> {
    let Err(error) = eilbote(cluster, arguments, "") else { bail!("`{arguments}` succeeded") };
    ensure!(error.to_string().contains(words), "`{words}` is missing from: {error}");
    Ok(())
}
