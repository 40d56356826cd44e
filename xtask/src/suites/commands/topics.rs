//! `eilbote topics`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{eilbote, fails};
use crate::kafka::Cluster;
use crate::kcat;
use crate::process::wait_for;

fn topics(cluster: &Cluster, arguments: &str) -> Result<Value> {
    Ok(serde_json::from_str(&eilbote(cluster, &format!("topics {arguments} --json"), "")?)?)
}

pub fn defaults(cluster: &Cluster) -> Result<()> {
    for (arguments, expected) in [("plain", [4, 2]), ("single --replicas 1", [4, 1]), ("wide --partitions 7", [7, 2])] {
        let created = topics(cluster, &format!("create {arguments}"))?;
        ensure!([&created["partition_count"], &created["replica_count"]] == expected, "{arguments} gave {created}");
    }
    let names = eilbote(cluster, "topics --names", "")?;
    ensure!(["plain", "single", "wide"].iter().all(|name| names.lines().any(|line| line == *name)), "it lists {names}");
    Ok(())
}

pub fn described(cluster: &Cluster) -> Result<()> {
    topics(cluster, "create orders --partitions 3 --replicas 2 --config retention.ms=86400000")?;
    eilbote(cluster, "produce -t orders -p 2 -X retries=0 -X enable.idempotence=false", "a\nb\n")?;
    let ours = &topics(cluster, "describe orders")?[0];
    let settings = &ours["settings"];
    let retention = json!({ "value": "86400000", "default": false, "sensitive": false });
    ensure!(settings["retention.ms"] == retention, "the settings are {settings}");
    ensure!(settings["min.insync.replicas"]["default"] == true, "the settings are {settings}");

    let listing = kcat::run(&["-L", "-J", "-b", &cluster.bootstrap(), "-t", "orders"], b"")?;
    let listing: Value = serde_json::from_str(&listing)?;
    let theirs =
        listing["topics"][0]["partitions"].as_array().filter(|it| it.len() == 3).context("kcat lists others")?;
    let ids = |brokers: &Value| brokers.as_array().into_iter().flatten().map(|it| it["id"].clone()).collect::<Value>();
    for theirs in theirs {
        let number = theirs["partition"].as_u64().context("kcat gives no number")? as usize;
        let ours = &ours["partitions"][number];
        let places = ours["leader"] == theirs["leader"] && ours["replicas"] == ids(&theirs["replicas"]);
        ensure!(places && ours["in_sync_replicas"] == ids(&theirs["isrs"]), "{ours}, but kcat has {theirs}");
        ensure!([&ours["first_offset"], &ours["end_offset"]] == [0, [0, 0, 2][number]], "the offsets are {ours}");
    }
    Ok(())
}

pub fn refusals(cluster: &Cluster) -> Result<()> {
    topics(cluster, "create twice --partitions 1")?;
    fails(cluster, "topics create twice", "topic twice already exists")?;
    fails(cluster, "topics create refused --replicas 3", "InvalidReplicationFactor")?;
    fails(cluster, "topics create refused --config no.such.key=1", "no.such.key")?;
    fails(cluster, "topics describe refused", "does not exist")?;
    fails(cluster, "consume -t refused", "does not exist")?;
    // Brokers create on demand in the background and in order, so this one would show only behind the other.
    eilbote(cluster, "produce -t demanded", "v\n")?;
    let names = wait_for("the topic", || {
        Ok(Some(eilbote(cluster, "topics --names", "")?).filter(|it| it.contains("demanded")))
    })?;
    ensure!(!names.contains("refused"), "it lists {names}");
    Ok(())
}
