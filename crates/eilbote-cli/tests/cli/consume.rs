use eilbote_broker::{ApiKey, ResponseError};

use crate::support::World;

#[test]
fn it_starts_at_an_offset_or_a_time_and_stops_at_a_count() {
    let world = World::new();
    let input: String = (0..5).map(|n| format!("{{\"timestamp\":{n}000,\"value\":\"{n}\"}}\n")).collect();
    world.produce("--format envelope", input).ok();
    for (flags, expected) in [
        ("", "01234"),
        ("-C -e -o 3", "34"),
        ("-o 99", ""),
        ("-o end", ""),
        ("-o -2", "34"),
        ("-o -99", "01234"),
        ("-o s@1001", "234"),
        ("--since 1970-01-01T00:00:04Z", "4"),
        ("--since 2000-01-01", ""),
        ("-o 1 -c 2", "12"),
    ] {
        assert_eq!(world.consume(flags).ok().text().replace('\n', ""), expected, "{flags}");
    }
    world.cluster.delete_records("t", 0, 4);
    assert_eq!(world.consume("").ok().text(), "4\n");
}

#[test]
fn it_reads_all_partitions_or_one() {
    let world = World::with(2, 3, &[]);
    (0..3).for_each(|partition| _ = world.produce(&format!("-p {partition}"), format!("{partition}\n")).ok());
    let mut lines: Vec<_> = world.consume("").ok().text().lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ["0", "1", "2"]);
    assert_eq!(world.consume("-p 1").ok().text(), "1\n");
    world.consume("-p 3").exits(2).says("topic t has 3 partitions");
}

#[test]
fn it_prints_each_format_that_produce_reads() {
    let world = World::new();
    world.produce("--format envelope", "{\"timestamp\":5,\"key\":\"k\",\"value\":\"v\"}\n{\"value\":null}").ok();
    assert_eq!(world.consume(r"-K\t -D;").ok().text(), "k\tv;\t;");
    assert_eq!(world.consume("--format base64 -K: -c 1").ok().text(), "aw==:dg==\n");
    assert_eq!(world.consume("--format hex -c 1").ok().text(), "76\n");
    assert_eq!(world.consume("--format length-prefixed").ok().stdout, b"\0\0\0\x01v\xff\xff\xff\xff");
    let envelope = r#"{"topic":"t","partition":0,"offset":0,"timestamp":5,"key":"k","value":"v"}"#;
    assert_eq!(world.consume("-J -c 1").ok().text().trim_end(), envelope);
}

#[test]
fn following_survives_the_leaders_death() {
    let world = World::with(2, 1, &[]);
    world.produce("", "old\n").ok();
    let mut running = world.start("consume -b BROKERS -t t --follow -c 2");
    assert_eq!(running.next_line(), "old");
    world.cluster.stop(0);
    world.produce("", "new\n").ok();
    assert_eq!(running.wait().ok().text(), "new\n");
}

#[test]
fn a_passing_error_repeats_nothing_and_a_lasting_one_ends_it() {
    let world = World::with(2, 2, &[]);
    (0..2).for_each(|partition| _ = world.produce(&format!("-p {partition}"), "v\n").ok());
    world.cluster.on(ApiKey::Fetch).partition(1).times(2).fail(ResponseError::NotLeaderOrFollower);
    assert_eq!(world.consume("").ok().text(), "v\nv\n");
    world.cluster.on(ApiKey::Fetch).fail(ResponseError::TopicAuthorizationFailed);
    world.consume("").exits(1).says("ACL");
}

#[test]
fn it_creates_neither_topic_nor_folder() {
    let world = World::new();
    world.run("consume -b BROKERS -t typo", "").exits(1).says("topic typo does not exist");
    assert_eq!(world.cluster.partition_count("typo"), None);
    world.run("consume --local typo -t t", "").exits(1).says("no such folder");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let world = World::new();
    world.produce("", format!("{}\n", "x".repeat(100_000)).repeat(30)).ok();
    let mut running = world.start("consume -b BROKERS -t t");
    running.next_line();
    running.stdout = None;
    assert_eq!(running.wait().ok().stderr, "");
}
