//! Input that cannot be sent: what is said, what is delivered, and how to go on.

use std::io::Write;

use crate::support::World;

#[test]
fn a_bad_line_is_named_what_came_before_is_delivered_and_the_load_resumes() {
    let world = World::new();
    world.write("first", "k:1\n");
    world.write("second", "k:2\n\nno delimiter\nk:4\n");
    let outcome = world
        .produce("-K: first second", "")
        .exits(3)
        .says("second, line 3: the key delimiter ':' is missing")
        .says("up to line 2 of second was acknowledged")
        .says("To go on, pass --lines second:3-.");
    world.write("second", "k:2\n\nk:3\nk:4\n");
    world.produce(&format!("-K: first second {}", outcome.flags_to_go_on()), "").ok();
    world.produce("-K: --start-line 4 second first", "").ok();
    assert_eq!(world.values(), ["1", "2", "3", "4", "4", "1"]);
}

#[test]
fn a_line_over_the_limit_gives_its_number_size_and_limit() {
    let world = World::new();
    let input = format!("a\n{}\nb\n", "x".repeat(2_000_000));
    world.produce("", &input).exits(3).says("stdin, line 2").says("2000").says("1048576").says("1 delivered, 1 failed");
    assert_eq!(world.values(), ["a"]);
    world.produce("--whole", &input).exits(3).says("without --whole, each line is a record");
}

#[test]
fn an_endless_line_is_refused() {
    let world = World::new();
    let mut running = world.start("produce -b BROKERS -t t");
    running.feed("a\n");
    let mut stdin = running.stdin.take().unwrap();
    let chunks = (0..100).take_while(|_| stdin.write_all(&[b'x'; 1 << 20]).is_ok()).count();
    assert!(chunks < 32, "it read {chunks} MiB");
    running.wait().exits(3).says("stdin, line 2: the line has no end within");
    assert_eq!(world.values(), ["a"]);
}

#[test]
fn rejects_take_bad_lines_and_those_the_broker_refuses_and_the_rest_goes_on() {
    let world = World::with(1, 1, &[("max.message.bytes", "1000")]);
    let large = format!("k:{}\n", "x".repeat(2000));
    let outcome = world.produce("-K: --rejects bad", format!("one\r\nk:1\n{large}k:2\nlast"));
    outcome.exits(3).says("rejected: stdin, line 1").says("rejected: stdin, line 3").says("wrote 3 bad lines to bad");
    assert_eq!(world.values(), ["1", "2"]);
    assert_eq!(world.read("bad"), format!("one\r\n{large}last\n"));
}

#[test]
fn rejects_never_overwrite_a_file() {
    let world = World::new();
    world.write("input", "a\n");
    world.produce("--rejects input input", "").exits(2).says("input: it is not empty");
    assert_eq!((world.read("input"), world.values()), ("a\n".into(), vec![]));
    world.produce("--rejects another input", "").ok();
    assert_eq!(world.values(), ["a"]);
}

#[test]
fn a_rejected_last_line_stays_apart_from_the_next() {
    let world = World::new();
    world.write("a", "one\r");
    world.produce("-K: --rejects bad a -", "two\n").exits(3);
    assert_eq!(world.read("bad"), "one\r\ntwo\n");
}

#[test]
fn one_unreadable_file_stops_the_load_before_it_starts() {
    let world = World::new();
    world.write("good", "a\n");
    world.produce("good missing", "").exits(3).says("error: missing: ");
    world.write("table", b"PAR1\x15\0");
    world.produce("good table", "").exits(3).says("error: table: the input is a Parquet file");
    assert!(world.values().is_empty());
}

#[test]
fn text_that_would_be_misread_is_refused_with_its_cause() {
    let world = World::new();
    world.produce("", "a\rb\r").exits(3).says("lines end in CR alone");
    world.produce("--format base64", "a*\n").exits(3).says("line 1: not base64");
    world.produce("--format hex", "abc\n").exits(3).says("line 1: not hex");
    world.produce("--format length-prefixed", b"\0\0\0\x05ab").exits(3).says("after 2 of the record's 5 bytes");
    assert!(world.values().is_empty());
}

#[test]
fn flags_that_would_be_ignored_are_refused() {
    let world = World::new();
    world.produce("--key-field id", "").exits(2).says("--key-field needs --format jsonl or json or csv");
    world.produce("--format envelope -k a", "").exits(2).says("-k needs --format");
    world.produce(r"-D \q", "").exits(2).says("the escapes are");
    world.produce("-z zip", "").exits(2).says("zip");
}
