use eilbote_broker::{ApiKey, ResponseError};
use serde_json::json;

use crate::support::{Outcome, World};

fn topics(world: &World, args: &str) -> Outcome {
    world.run(&format!("topics -b BROKERS {args}"), "")
}

#[test]
fn listing_is_the_default_and_shows_what_is_wrong_with_a_topic() {
    let world = World::with(2, 12, &[]);
    world.cluster.create_topic("orders", 1);
    world.cluster.remove_leader("t", 3);
    let expected = "\
TOPIC   PARTITIONS  REPLICAS  STATE
orders           1         2  ok
t               12         2  1 without a leader
";
    assert_eq!(topics(&world, "").ok().text(), expected);
    assert_eq!(topics(&world, "list").ok().text(), expected);
    assert_eq!(topics(&world, "--names").ok().text(), "orders\nt\n");
    let listed = topics(&world, "list t --json").ok().json();
    assert_eq!([&listed[0]["partition_count"], &listed[0]["replica_count"], &listed[0]["leaderless"]], [12, 2, 1]);
}

#[test]
fn a_description_has_leaders_offsets_and_settings() {
    let world = World::with(2, 2, &[("retention.ms", "5000000"), ("segment.ms", "7000")]);
    world.produce("-p 1", "a\nb\nc\n").ok();
    world.cluster.delete_records("t", 1, 1);
    let expected = "\
Topic t has 2 partitions and 2 replicas.

PARTITION  LEADER  REPLICAS  IN-SYNC  FIRST  END
        0       0  0,1       0,1          0    0
        1       1  0,1       0,1          1    3

SETTING              VALUE    FROM
cleanup.policy       delete   default
max.message.bytes    1048588  default
min.insync.replicas  1        default
retention.bytes      -1       default
retention.ms         5000000  topic
segment.ms           7000     topic
";
    for args in ["describe t", "describe -t t", "describe"] {
        assert_eq!(topics(&world, args).ok().text(), expected);
    }
    assert!(topics(&world, "describe --all-settings").ok().text().contains("segment.bytes"));
    let described = &topics(&world, "describe t --json").ok().json()[0];
    let partition = json!({
        "partition": 1, "leader": 1, "leader_address": world.cluster.address(1), "replicas": [0, 1],
        "in_sync_replicas": [0, 1], "first_offset": 1, "end_offset": 3, "error": null,
    });
    assert_eq!(described["partitions"][1], partition);
    assert_eq!(described["settings"]["segment.ms"], json!({ "value": "7000", "default": false, "sensitive": false }));
}

#[test]
fn what_cannot_be_described_fails_the_command_and_hides_nothing_else() {
    let world = World::with(1, 2, &[]);
    world.cluster.remove_leader("t", 0);
    world.cluster.on(ApiKey::DescribeConfigs).fail(ResponseError::TopicAuthorizationFailed);
    let outcome = topics(&world, "describe t").exits(1).says("partition 0 has no leader").says("grant the ACL");
    assert!(
        outcome
            .text()
            .contains("0    none  0         0            ?    ?\n        1       0  0         0            0    0")
    );
    let described = &topics(&world, "describe t --json").exits(1).json()[0];
    assert!(described["settings"].is_null() && described["settings_error"].is_string());
    assert!(described["partitions"][0]["error"].is_string() && described["partitions"][1]["end_offset"] == 0);

    world.cluster.clear_faults();
    world.cluster.move_leader("t", 0, 0);
    let described = &topics(&world, "describe t --json").ok().json()[0];
    assert!(described["settings"]["cleanup.policy"]["value"] == "delete" && described["partitions"][0]["leader"] == 0);
}

#[test]
fn looking_creates_neither_topic_nor_folder() {
    let world = World::new();
    for action in ["list", "describe"] {
        topics(&world, &format!("{action} typo")).exits(1).says("topic typo does not exist; `eilbote topics` lists");
        world.run(&format!("topics {action} --local typo"), "").exits(1).says("no such folder");
    }
    assert_eq!(topics(&world, "--names").ok().text(), "t\n");
}

#[test]
fn a_topic_is_created_with_its_counts_and_settings_or_the_brokers_defaults() {
    let world = World::with(2, 1, &[]);
    world.cluster.auto_create_topics(Some(4));
    topics(&world, "create plain").ok().says("Created topic plain with 4 partitions and 2 replicas.");
    let created = topics(&world, "create -t users --partitions 3 --replicas 2 -c cleanup.policy=compact,delete --json");
    let created = created.ok().json();
    assert!(created["created"] == true && created["partition_count"] == 3);
    let described = topics(&world, "describe users --json").ok().json();
    assert_eq!(described[0]["settings"]["cleanup.policy"]["value"], "compact,delete");
}

#[test]
fn an_existing_topic_is_an_error_unless_it_is_accepted_as_it_is() {
    let world = World::new();
    topics(&world, "create t --partitions 2").exits(1).says("topic t already exists; --if-not-exists");
    topics(&world, "create t --partitions 2 --if-not-exists").ok().says("already exists with 1 partition");
    assert_eq!(topics(&world, "create t --if-not-exists --json").ok().json()["created"], false);
    assert_eq!(world.cluster.partition_count("t"), Some(1));
}

#[test]
fn a_refusal_has_the_brokers_reason_and_creates_nothing() {
    let world = World::new();
    topics(&world, "create new --replicas 3").exits(1).says("there are 1 brokers");
    topics(&world, "create new --config retention=1").exits(1).says("retention is not a setting");
    assert_eq!(world.cluster.partition_count("new"), None);
}

#[test]
fn a_flag_of_another_action_is_refused_with_the_action_that_has_it() {
    let world = World::new();
    for (number, flag) in
        ["--partitions 2", "--replicas 1", "--config segment.ms=9", "--if-not-exists"].iter().enumerate()
    {
        topics(&world, &format!("-t new{number} {flag}")).exits(2).says("is for `eilbote topics create`");
        topics(&world, &format!("create -t new{number} {flag}")).ok();
    }
    for (flag, action) in [("--names", "list"), ("--internal", "list"), ("--all-settings", "describe")] {
        topics(&world, &format!("create new {flag}")).exits(2).says(&format!("is for `eilbote topics {action}`"));
        topics(&world, &format!("{action} {flag}")).ok();
    }
    topics(&world, "create").exits(2).says("name one topic");
    topics(&world, "create a b").exits(2).says("name one topic");
    topics(&world, "create new -X compression.type=zstd").exits(2).says("--config KEY=VALUE");
    topics(&world, "create new --config compression.type").exits(2).says("expected KEY=VALUE");
    topics(&world, "create new --config compression.type=zstd").ok();
    assert_eq!(topics(&world, "describe new --json").ok().json()[0]["settings"]["compression.type"]["value"], "zstd");
}

#[test]
fn an_old_broker_that_hides_its_defaults_takes_both_counts() {
    let world = World::new();
    world.cluster.cap_version(ApiKey::CreateTopics, 3);
    world.cluster.cap_version(ApiKey::DescribeConfigs, -1);
    topics(&world, "create new --partitions 2").exits(1).says("give both the number of partitions and of replicas");
    topics(&world, "create new --partitions 2 --replicas 1").ok();
    assert_eq!(world.cluster.partition_count("new"), Some(2));
}

#[test]
fn a_command_line_of_kafka_topics_sh_works() {
    let world = World::new();
    world.write("client.properties", "client.id=admin\n");
    let run =
        |args| world.run(&format!("topics --bootstrap-server BROKERS --command-config client.properties {args}"), "");
    run("--create --topic new --partitions 2 --replication-factor 1 --config retention.ms=1000 --if-not-exists").ok();
    assert_eq!(run("--list --exclude-internal").ok().text(), "new\nt\n");
    assert!(run("--describe --topic new").ok().text().starts_with("Topic new has 2 partitions"));
}

#[test]
fn a_local_folder_keeps_a_created_topic() {
    let world = World::new();
    world.run("topics create users --local data --partitions 3 -c cleanup.policy=compact", "").ok();
    world.run("produce --local data -t users -p 2 -k k", "v\n").ok();
    let described = &world.run("topics describe --local data --json", "").ok().json()[0];
    assert!(
        described["partitions"][2]["end_offset"] == 1 && described["settings"]["cleanup.policy"]["default"] == false
    );
}

#[test]
fn a_password_that_lost_its_flag_is_not_repeated_as_a_wrong_action() {
    let outcome = topics(&World::new(), "-X sasl.username=me sasl.password=hunter2").exits(2).says("without -X");
    assert!(!outcome.stderr.contains("hunter2"));
}
