use serde_json::json;

use crate::support::World;

#[test]
fn it_shows_the_first_records_on_the_partitions_that_a_load_gives_them() {
    let world = World::with(1, 6, &[]);
    let input: String = (0..30).map(|number| format!("k{number}:{number}\n")).collect();
    let outcome = world.produce("-K: --dry-run --rate 0.01", &input).ok().says("Dry run: 30 records to send, 0 bad");
    assert!(world.records().is_empty());
    world.produce("-K:", &input).ok();
    assert_eq!(outcome.text().lines().count(), 10);
    for (number, line) in outcome.text().lines().enumerate() {
        let stored = world.records().into_iter().find(|record| record.text() == number.to_string()).unwrap();
        let expected =
            json!({"topic": "t", "partition": stored.partition, "key": format!("k{number}"), "value": stored.text()});
        assert_eq!(serde_json::from_str::<serde_json::Value>(line).unwrap(), expected);
    }
}

#[test]
fn it_names_every_line_that_a_load_would_refuse() {
    let world = World::with(1, 1, &[("max.message.bytes", "1000")]);
    let input = format!("bad\nk:1\nk:{}\n", "x".repeat(2000));
    let outcome = world.produce("-K: --dry-run", input).exits(3).says("1 record to send, 2 bad");
    outcome.says("line 1: the key delimiter").says("line 3: the record takes").says("max.message.bytes is 1000");
    world
        .produce("-K: --dry-run", "bad\n".repeat(200))
        .exits(3)
        .says("200 bad")
        .says("-v names")
        .never_says("line 200");
    world.produce("-K: --dry-run -v", "bad\n".repeat(200)).exits(3).says("line 200");
}

#[test]
fn it_knows_which_timestamps_the_topic_takes() {
    let world = World::with(1, 1, &[("message.timestamp.after.max.ms", "3600000")]);
    let outcome = world.produce("--format jsonl --timestamp-field at --dry-run", "{\"at\":9999999999}");
    outcome.exits(3).says("2286-11-20").says("message.timestamp.after.max.ms");
}

#[test]
fn it_creates_no_topic_folder_or_file() {
    let world = World::new();
    world.cluster.auto_create_topics(Some(3));
    let flags = "-t new -k k --dry-run --rejects bad --spool queue";
    world.run(&format!("produce -b BROKERS {flags}"), "a\n").ok().says("Topic new does not exist");
    let report = world.run(&format!("produce --local data --partitions 5 --json {flags}"), "a\n").ok().json();
    assert_eq!([&report["delivered"], &report["dry_run"]["records"]], [0, 1]);
    assert!(report["dry_run"]["first_records"][0]["partition"].is_number());
    world.run(&format!("produce {flags}"), "a\n").ok().says("1 record to send");
    assert_eq!(world.cluster.partition_count("new"), None);
    assert_eq!(std::fs::read_dir(world.path(".")).unwrap().count(), 0);
}
