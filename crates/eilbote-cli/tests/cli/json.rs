//! Arrays and indented documents.

use crate::support::World;

#[test]
fn items_and_documents_are_sent_on_one_line_and_otherwise_as_written() {
    let world = World::new();
    let input = "\u{feff}[\r\n  {\"id\": \"a b\", \"n\": 1.10e400},\r\n  {\"id\": [1, 2]}\r\n]\n{\n\t\"id\": \"\\\" \\u00e4\"\n}[]";
    world.produce("--format json --key-field id", input).ok();
    assert_eq!(
        world.pairs(),
        [r#"a b={"id":"a b","n":1.10e400}"#, r#"[1,2]={"id":[1,2]}"#, r#"" ä={"id":"\" \u00e4"}"#]
    );
}

#[test]
fn an_array_may_be_far_larger_than_a_record() {
    let (world, item) = (World::new(), format!("\"{}\"", "x".repeat(50_000)));
    world.produce("--format json", format!("[{}]", vec![&item[..]; 400].join(","))).ok().says("400 delivered");
}

#[test]
fn broken_json_stops_the_load_even_with_rejects_and_sends_no_fragment() {
    for (input, cause) in [
        ("[1,23", "cut off"),
        ("[1,", "cut off"),
        ("1 {\"a\":[2,3", "cut off"),
        ("[1,]", "ends in a comma"),
        ("[1 2]", "a comma or the end"),
        ("1,2", "in place of a record"),
        ("[1,{\"a:[2]},{\"b:3},4]", "not one whole JSON value"),
        ("[1,NaN,2]", "not one whole JSON value"),
    ] {
        let world = World::new();
        world.produce("--format json --rejects bad", input).exits(3).says("stdin, record 2").says(cause);
        assert_eq!(world.values(), ["1"], "{input}");
    }
}

#[test]
fn rejected_items_can_be_sent_again_as_the_same_records() {
    let world = World::new();
    world.produce("--format json --key-field id --rejects bad", "[{\"id\":1}, [2, 3],\n{\n\"a\":4}]").exits(3);
    world.produce("--format json bad", "").ok();
    assert_eq!(world.values(), [r#"{"id":1}"#, "[2,3]", r#"{"a":4}"#]);
}

#[test]
fn an_item_leaves_before_the_array_ends() {
    let world = World::new();
    let mut running = world.start("produce -b BROKERS -t t --format json");
    running.feed("[{}");
    world.await_records(1);
    running.feed("]");
    running.stdin = None;
    running.wait().ok();
}
