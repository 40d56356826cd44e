//! What `produce` says and returns when the cluster is slow, absent or unwilling.

use eilbote_broker::{ApiKey, ResponseError};
use serde_json::json;

use crate::support::{World, dead_address};

#[test]
fn with_no_cluster_named_the_error_names_both_ways() {
    World::new().run("produce -t t", "a\n").exits(2).says("-b HOSTS").says("--local DIR");
}

#[test]
fn with_no_broker_the_error_names_the_address_and_the_refusal() {
    let address = dead_address();
    World::new().run(&format!("produce -b {address} -t t -m 1"), "a\n").exits(1).says(&address).says("refused");
}

#[test]
fn an_advertised_address_out_of_reach_is_named() {
    let (world, address) = (World::new(), dead_address());
    world.cluster.advertise(0, &address);
    world.produce("-m 2", "a\n").exits(1).says("advertised").says(&address);
}

#[test]
fn creating_a_topic_is_announced_and_can_be_forbidden() {
    let world = World::new();
    world.cluster.auto_create_topics(Some(3));
    world.run("produce -b BROKERS -t new", "a\n").ok().says("Created topic new with 3 partitions");
    assert!(!world.run("produce -b BROKERS -t new", "a\n").ok().stderr.contains("Created"));
    let forbidden = world.run("produce -b BROKERS -t typo -m 2 -X allow.auto.create.topics=false", "a\n");
    forbidden.exits(1).says("topic typo does not exist");
    assert_eq!(world.cluster.partition_count("typo"), None);
}

#[test]
fn a_topic_is_created_only_for_a_record_and_never_in_silence() {
    let world = World::new();
    world.cluster.auto_create_topics(Some(2));
    world.run("produce -b BROKERS -t empty", "\n").ok();
    world.run("produce -b BROKERS -t empty -K:", "bad\n").exits(3);
    assert_eq!(world.cluster.partition_count("empty"), None);
    world.run("produce -b BROKERS -t quiet -q", "a\n").ok().says("Created topic quiet");
    world.run("produce -b BROKERS -t spooled -q --spool queue", "a\n").ok().says("Created topic spooled");
    let report = world.run("produce -b BROKERS -t script --json", "a\n").ok().json();
    assert_eq!(report["created"], json!([{ "topic": "script", "partitions": 2 }]));
}

#[test]
fn a_line_leaves_and_an_error_shows_while_the_input_is_idle() {
    let world = World::new();
    let mut running = world.start("produce -b BROKERS -t t");
    running.feed("one\n");
    world.await_records(1);
    world.cluster.on(ApiKey::Produce).fail(ResponseError::TopicAuthorizationFailed);
    running.feed("two\n");
    let outcome = running.wait().exits(1).says("stdin, line 2").says("TopicAuthorizationFailed");
    outcome.says("1 delivered, 1 failed, 0 unknown").says("up to line 1 of stdin");
}

#[test]
fn a_record_that_the_broker_refuses_is_named_and_so_are_those_that_overtook_it() {
    let world = World::with(1, 1, &[("max.message.bytes", "1000")]);
    world.write("input", format!("a\n{}\nb\n", "x".repeat(2000)));
    let report = world.produce("--json input", "").exits(1).says("input, line 2").json();
    assert_eq!(report["resume"], json!({ "file": "input", "start_line": 2, "repeats": 1, "lines": ["2"] }));
    assert_eq!(world.values(), ["a", "b"]);
}

#[test]
fn a_record_without_an_answer_is_unknown_and_has_its_own_exit_code() {
    let world = World::new();
    world.cluster.on(ApiKey::Produce).drop_reply();
    world.produce("-X retries=1", "a\n").exits(4).says("0 delivered, 0 failed, 1 unknown");
}

#[test]
fn passing_faults_cost_nothing() {
    let world = World::with(3, 1, &[]);
    world.cluster.on(ApiKey::Produce).once().drop_reply();
    world.cluster.on(ApiKey::Produce).times(2).fail(ResponseError::NotEnoughReplicas);
    world.produce("", "a\nb\n").ok().says("2 delivered");
    assert_eq!(world.values(), ["a", "b"]);
}

#[test]
fn scripts_get_json_and_quiet_says_nothing() {
    let world = World::new();
    let report = world.produce("--json", "a\n\nb\n").ok().json();
    assert_eq!([&report["delivered"], &report["failed"], &report["unknown"], &report["skipped"]], [2, 0, 0, 1]);
    let stored = json!({ "topic": "t", "partition": 0, "records": 2, "first_offset": 0, "last_offset": 1 });
    assert_eq!(report["partitions"], json!([stored]));
    assert_eq!(world.produce("--json missing", "").exits(3).json()["exit_code"], 3);
    let quiet = world.produce("-q", "a\n").ok();
    assert_eq!((quiet.text(), &quiet.stderr[..]), ("", ""));
}
