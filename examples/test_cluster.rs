//! Testing your own code against brokers that fail, without Docker. `cargo test --example test_cluster` runs it too.

use eilbote::{Config, Producer, Record};
use eilbote_broker::{ApiKey, TestCluster};

/// The code under test.
fn place_order(producer: &Producer, item: &str) -> eilbote::Result<()> {
    producer.send_blocking(Record::to("orders").key("o-17").value(item))?.wait().map(drop)
}

#[cfg_attr(test, test)]
fn main() -> eilbote::Result<()> {
    let cluster = TestCluster::start(3);
    cluster.create_topic("orders", 1);
    let mut config = Config::new();
    config.bootstrap_servers(cluster.bootstrap());
    let producer = Producer::new(config)?;

    cluster.on(ApiKey::Produce).once().drop_reply();
    place_order(&producer, "tea")?;
    cluster.stop(cluster.leader("orders", 0).expect("the partition has a leader"));
    place_order(&producer, "milk")?;

    let stored: Vec<_> = cluster.records("orders", 0).iter().map(|record| record.text()).collect();
    assert_eq!(stored, ["tea", "milk"]);
    println!("after a lost reply and a lost broker, the log holds {stored:?}");
    Ok(())
}
