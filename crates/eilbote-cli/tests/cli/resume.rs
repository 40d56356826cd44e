//! What the report says is missing, and that its advice sends just that.

use eilbote_broker::{ApiKey, ResponseError};
use serde_json::json;

use crate::support::World;

fn numbered(numbers: std::ops::RangeInclusive<u32>) -> Vec<String> {
    numbers.map(|number| format!("k{number}:{number}")).collect()
}

fn sorted_values(world: &World) -> Vec<u32> {
    let mut values: Vec<_> = world.values().iter().map(|value| value.trim().parse().unwrap()).collect();
    values.sort_unstable();
    values
}

#[test]
fn one_refused_line_among_many_is_all_that_is_sent_again() {
    let (world, mut lines) = (World::with(1, 1, &[("max.message.bytes", "100000")]), numbered(1..=60_000));
    lines[1000] += &" ".repeat(200_000);
    world.write("input", lines.join("\n"));
    let outcome = world.produce("-K: input", "").exits(1).says("Not written: line 1001 of input.");
    world.write("input", numbered(1..=60_000).join("\n"));
    world.produce(&format!("-K: input {}", outcome.flags_to_go_on()), "").ok();
    assert!(sorted_values(&world).into_iter().eq(1..=60_000));
}

#[test]
fn the_scattered_lines_of_a_failed_partition_are_sent_again_across_files() {
    let world = World::with(2, 2, &[]);
    world.cluster.create_topic("twin", 2);
    world.write("in/a b", numbered(1..=200).join("\n"));
    world.write("in/c", numbered(201..=400).join("\n"));
    world.cluster.on(ApiKey::Produce).partition(1).fail(ResponseError::TopicAuthorizationFailed);
    let outcome = world.produce("-K: in", "").exits(1).says("and more that --json lists");
    let report = world.run("produce -b BROKERS -t twin -K: --json in", "").exits(1).json();
    let lines = |range: &serde_json::Value| Some(range["last_line"].as_u64()? - range["first_line"].as_u64()? + 1);
    let listed: u64 = report["missing"].as_array().unwrap().iter().filter_map(lines).sum();
    assert_eq!(listed, report["failed"]);
    world.cluster.clear_faults();
    assert!((1..400).contains(&world.records().len()));
    world.produce(&format!("-K: in {}", outcome.flags_to_go_on()), "").ok();
    assert!(sorted_values(&world).into_iter().eq(1..=400));
}

#[test]
fn advice_keeps_to_the_lines_and_the_count_that_were_asked_for() {
    let (world, mut lines) = (World::new(), numbered(1..=20));
    lines[7] = "bad".into();
    world.write("in/it's", lines.join("\n"));
    world.write("in/z", "k:21\nk:22\n");
    let outcome = world.produce("-K: --lines 2,7-9,19- -c 7 in", "").exits(3).says("in place of the earlier --lines");
    world.write("in/it's", numbered(1..=20).join("\n"));
    world.produce(&format!("-K: in {}", outcome.flags_to_go_on()), "").ok();
    assert_eq!(sorted_values(&world), [2, 7, 8, 9, 19, 20, 21]);
}

#[test]
fn a_pipe_gets_no_line_to_start_at_since_it_may_change() {
    let world = World::new();
    let outcome = world.produce("-K:", "k:1\nbad\n").exits(3).says("up to line 1 of stdin was acknowledged");
    outcome.never_says("--start-line").never_says("--lines");
    let report = world.produce("-K: --json", "k:1\nbad\n").exits(3).json();
    assert_eq!(report["resume"], json!(null));
    assert_eq!(report["missing"], json!([{"file": "stdin", "first_line": 2, "last_line": null, "fate": "not read"}]));
}

#[test]
fn records_in_doubt_are_sent_again_with_a_warning() {
    let world = World::new();
    world.write("input", "a\nb\n");
    world.cluster.on(ApiKey::Produce).drop_reply();
    let outcome = world.produce("-X retries=1 input", "").exits(4).says("may repeat the 2 records in doubt");
    world.cluster.clear_faults();
    world.produce(&format!("input {}", outcome.flags_to_go_on()), "").ok().says("2 delivered");
}

#[test]
fn a_resumed_load_with_rejects_gets_a_new_file_for_them() {
    let world = World::new();
    world.write("input", "1\nbad\n{\n \"a\":2}\n");
    let outcome = world.produce("--format jsonl --rejects bad input", "").exits(3).says("a new file for --rejects");
    world.write("input", "1\nbad\n{\"a\":2}\n");
    world.produce(&format!("--format jsonl --rejects worse input {}", outcome.flags_to_go_on()), "").ok();
    assert_eq!((world.values(), world.read("bad")), (vec!["1".into(), r#"{"a":2}"#.into()], "bad\n".into()));
}

#[test]
fn no_line_is_rejected_twice_by_a_load_that_goes_on() {
    let world = World::new();
    world.write("in/input", "k:1\nbad\nk:2\nworse\nk:3\n");
    world.cluster.on(ApiKey::Produce).fail(ResponseError::TopicAuthorizationFailed);
    let outcome = world.produce("-K: --rejects in/bad in", "").fails().says("must not be in a folder that is read");
    world.cluster.clear_faults();
    std::fs::rename(world.path("in/bad"), world.path("bad")).unwrap();
    world.write("in/arrived since", "k:0\n");
    world.produce(&format!("-K: --rejects again in {}", outcome.flags_to_go_on()), "").ok();
    assert_eq!((sorted_values(&world), world.read("bad")), (vec![1, 2, 3], "bad\nworse\n".into()));
}

#[test]
fn lines_that_are_not_there_are_refused() {
    let world = World::new();
    world.produce("--start-line 3", "a\nb\n").ok();
    world.produce("--start-line 4", "a\nb\n").exits(3).says("stdin has 2 lines");
    world.produce("--lines 3", "a\nb\n").exits(3).says("--lines names 3, but stdin has 2 lines");
    world.produce("--lines other:1", "a\n").exits(2).says("other is not among the inputs");
    for lines in ["0", "3-2", "a", "-2", "1,,2"] {
        world.produce(&format!("--lines {lines}"), "a\n").exits(2).says("expected lines such as");
    }
    assert!(world.records().is_empty());
}
