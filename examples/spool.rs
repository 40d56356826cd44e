//! Readings are taken while the cluster is down, outlast a restart of the program, and arrive when it is back.

use std::time::Duration;

use eilbote::{Config, Record, Spool};
use eilbote_broker::TestCluster;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (dir, cluster) = (tempfile::tempdir()?, TestCluster::start(1));
    let mut config = Config::new();
    config.bootstrap_servers(cluster.bootstrap());

    cluster.stop(0);
    let spool = Spool::open(&dir, config.clone())?;
    for reading in 0..1000 {
        spool.enqueue_blocking(Record::to("readings").key("pump-3").value(reading.to_string()))?;
    }
    spool.sync_blocking()?;
    println!("{} records are safe on disk", spool.stats().on_disk);
    println!("{} wait for the next start", spool.close_blocking(Duration::ZERO)?.backlog);

    cluster.restart(0);
    Spool::open(&dir, config)?.flush_blocking()?;
    println!("{} are in Kafka", cluster.all_records("readings").len());
    Ok(())
}
