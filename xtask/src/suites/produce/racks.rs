//! `partitioner.rack.aware`. Each broker is in a rack of its own.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use eilbote::Record;
use eilbote::admin::Admin;

use super::producer;
use crate::kafka::Cluster;
use crate::ledger::config;
use crate::process::PATIENCE;

pub fn keyless(cluster: &Cluster) -> Result<()> {
    cluster.create_topic("racks", 9, &[])?;
    let admin = Admin::new(&config(&cluster.bootstrap(), &[])?, PATIENCE)?;
    let topic = admin.find_topic_blocking("racks")?.context("the topic is missing")?;
    let local = topic.partitions.iter().filter(|it| it.leader.as_ref().is_some_and(|leader| leader.id == 1));
    let local = BTreeSet::from_iter(local.map(|partition| partition.partition));
    for (rack, expected) in [("zone-1", local), ("elsewhere", (0..9).collect())] {
        let settings =
            [("partitioner.rack.aware", "true"), ("client.rack", rack), ("partitioner.keyless", "round_robin")];
        let producer = producer(cluster, &settings)?;
        let send = |_| Ok(producer.send_blocking(Record::to("racks"))?.wait()?.partition);
        let used = (0..90).map(send).collect::<Result<BTreeSet<_>>>()?;
        ensure!(used == expected, "from {rack}, records went to {used:?} and not to {expected:?}");
    }
    Ok(())
}
