//! The settings that a topic has unasked, and what the broker says of them.

use std::time::Duration;

use eilbote_broker::{Broker, Options};
use eilbote_log::storage::MemoryDisk;
use eilbote_wire::batch::Builder;

use crate::client::*;

const TOPIC_CONFIG: i8 = 1;
const STATIC_BROKER_CONFIG: i8 = 4;
const DEFAULT_CONFIG: i8 = 5;

/// A setting's value and source.
fn described(client: &mut Client, request: &DescribeConfigsRequest, name: &str) -> (String, i8) {
    let configs = client.call(request, 4).results.remove(0).configs;
    let config = configs.iter().find(|config| config.name.as_str() == name).unwrap();
    (config.value.as_deref().unwrap().into(), config.config_source)
}

#[test]
fn old_records_expire_only_from_a_topic_that_sets_a_retention() {
    let options = Options { retention_check_interval: Duration::ZERO, ..Options::new("data") };
    let broker = Broker::start_on(MemoryDisk::default(), options).unwrap();
    let (mut client, mut old) = (Client::connect(broker.address()), Builder::default());
    push(&mut old, 1000, None, "old");
    client.metadata(TOPIC);
    client.produce(old.clone()).unwrap();

    // Topics are checked in the order of their names, so this one's turn comes later.
    client.create_topic("weekly", 1, &[("retention.ms", "604800000")]).unwrap();
    let (mut write, mut read) = (produce_request(&[0], old.finish()), fetch_request(0));
    (write.topic_data[0].name, read.topics[0].topic) = (text("weekly"), text("weekly"));
    client.call(&write, 11);
    wait_until(|| client.fetch(&read).error_code != 0);
    assert_eq!(client.read_from(0), ["old"]);
}

#[test]
fn settings_are_described_as_they_are_in_effect_with_their_source() {
    let broker = Broker::start_on(MemoryDisk::default(), Options { partitions: 3, ..Options::new("data") }).unwrap();
    let (client, mut request) = (&mut Client::connect(broker.address()), describe_configs_request(1));
    client.create_topic(TOPIC, 1, &[("retention.bytes", " 5000 ")]).unwrap();
    assert_eq!(described(client, &request, "retention.ms"), ("-1".into(), DEFAULT_CONFIG));
    assert_eq!(described(client, &request, "retention.bytes"), ("5000".into(), TOPIC_CONFIG));

    (request.resources[0].resource_type, request.resources[0].resource_name) = (4, text("0"));
    assert_eq!(described(client, &request, "num.partitions"), ("3".into(), STATIC_BROKER_CONFIG));
    assert_eq!(described(client, &request, "auto.create.topics.enable"), ("true".into(), DEFAULT_CONFIG));
}
