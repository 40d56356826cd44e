use crate::support::{World, sample};

#[test]
fn lines_are_sent_verbatim_with_their_key() {
    let world = World::new();
    let input = sample("orders.jsonl");
    world.produce("--format jsonl --key-field customer", &input).ok();
    assert_eq!(world.consume("").ok().stdout, input);
    assert_eq!(world.records()[1].key.as_deref(), Some("Björn".as_bytes()));
}

#[test]
fn a_key_is_a_strings_text_or_any_other_value_as_written() {
    let world = World::new();
    let keys = [r#""a\u00e4""#, "1.50", "null", r#""null""#, r#""""#, r#"{"a": 1}"#];
    let input: String = keys.iter().map(|key| format!("{{\"x\":{{\"id\":0}}, \"id\" : {key} }}\n")).collect();
    world.produce("--format jsonl --key-field id", input).ok();
    world.produce("--format jsonl --key-field /x/a~1b", r#"{"x":{"a/b":7}}"#).ok();
    let keys: Vec<_> = world.pairs().iter().map(|pair| pair.split('=').next().unwrap().to_owned()).collect();
    assert_eq!(keys, ["aä", "1.50", "∅", "null", "", r#"{"a": 1}"#, "7"]);
}

#[test]
fn a_line_that_is_not_json_or_lacks_the_key_is_named() {
    let world = World::new();
    let deep = "[".repeat(100_000);
    for (line, cause) in [
        (&br#"{"id":1,}"#[..], "not one whole JSON value"),
        (br#"{"id":1} {"id":2}"#, "not one whole JSON value"),
        (br#"{"id":NaN}"#, "not one whole JSON value"),
        (deep.as_bytes(), "not one whole JSON value"),
        (b"{\"id\":\"\xe4\"}", "byte 8 is not UTF-8"),
        (br#"{"ID":1}"#, "the key field \"id\" is missing"),
        (b"[{\"id\":1}]\n[]", "the key field \"id\" is missing"),
        (br#"{"id":1,"id":2}"#, "the key field \"id\" is there more than once"),
    ] {
        let outcome = world.produce("--format jsonl --key-field id", [b" \n", line].concat());
        outcome.exits(3).says(&format!("stdin, line 2: {cause}"));
    }
    assert!(world.values().is_empty());
}

#[test]
fn a_byte_order_mark_is_no_part_of_the_json() {
    let world = World::new();
    world.produce("--format jsonl --whole", "\u{feff}[\n1]").ok();
    world.produce("--format jsonl", "\u{feff}2\n\u{feff}3\n").ok();
    world.produce("--format envelope --whole", "\u{feff}{\"value\":\"4\"}").ok();
    assert_eq!(world.values(), ["[\n1]", "2", "3", "4"]);
}

#[test]
fn arrays_are_records_where_there_are_several_and_a_cut_line_is_rejected_alone() {
    let world = World::new();
    world.produce("--format jsonl --rejects bad", "[1]\n{\"a\":\n{\"b\":2}\n{\"c\":[\n[3]\n").exits(3);
    assert_eq!(world.values(), ["[1]", "{\"b\":2}", "[3]"]);
}
