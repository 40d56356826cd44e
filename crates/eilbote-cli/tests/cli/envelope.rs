use crate::support::{World, sample};

#[test]
fn consume_piped_into_produce_copies_a_topic_without_loss() {
    let (from, to) = (World::with(3, 3, &[]), World::with(1, 3, &[]));
    from.produce("--format envelope", sample("envelopes.jsonl")).ok();
    let odd =
        r#"{"partition":2,"timestamp":1234,"key":"","value":"null","headers":[["a",""],["a",{"base64":"/w=="}]]}"#;
    from.produce("--format envelope", odd).ok();
    from.produce("-p 1 --whole", (0..=255).collect::<Vec<u8>>()).ok();

    to.produce("--format envelope", from.consume("--format envelope").ok().stdout).ok();

    assert_eq!(to.records(), from.records());
    assert_eq!(to.records().len(), 5);
    let odd = to.cluster.records("t", 2).pop().unwrap();
    assert_eq!((odd.timestamp, odd.key), (1234, Some(vec![])));
    assert_eq!(odd.headers, [("a".into(), Some(vec![])), ("a".into(), Some(vec![255]))]);
}

/// A topic with a hundred keys, each of which is also its record's value.
fn keyed(partitions: i32, flags: &str) -> World {
    let world = World::with(1, partitions, &[]);
    world.produce(&format!("-K: {flags}"), (0..100).map(|key| format!("{key}:{key}\n")).collect::<String>()).ok();
    world
}

fn placement(world: &World) -> Vec<(i32, String)> {
    let mut placed: Vec<_> = world.records().iter().map(|record| (record.partition, record.text())).collect();
    placed.sort();
    placed
}

#[test]
fn keys_are_placed_anew_in_a_topic_of_another_width_and_keyless_records_stay_in_order() {
    for width in [1, 12] {
        let to = World::with(1, 6, &[]);
        to.produce("--format envelope", keyed(width, "").consume("-J").ok().stdout).ok().says("keys are placed anew");
        assert_eq!(placement(&to), placement(&keyed(6, "")));
    }
    let to = World::with(1, 2, &[]);
    to.produce("--format envelope", r#"{"partition":5,"partitions":6,"value":"v"}"#).ok().says("partition 1: 1 record");
}

#[test]
fn partitions_are_kept_between_topics_of_one_width_whoever_placed_the_keys() {
    let (from, to) = (keyed(6, "-X partitioner=consistent_random"), World::with(1, 6, &[]));
    to.produce("--format envelope", from.consume("-J").ok().stdout).ok();
    assert_eq!(placement(&to), placement(&from));
}

#[test]
fn envelopes_that_do_not_tell_their_topics_width_split_no_key() {
    let dump = |world: &World| world.consume("--format kcat-json").ok().stdout;
    let (java, kcat) = (keyed(6, ""), keyed(6, "-X partitioner=consistent_random"));
    let to = World::with(1, 6, &[]);
    to.produce("--format envelope", dump(&java)).ok();
    assert_eq!(placement(&to), placement(&java));

    for (from, advice, expected) in [(&kcat, "--keep-partitions", &kcat), (&keyed(1, ""), "-p -1", &java)] {
        let to = World::with(1, 6, &[]);
        to.write("dump", dump(from));
        let outcome = to.produce("--format envelope dump", "").exits(2).says(advice);
        let flags = if to.records().is_empty() { String::new() } else { outcome.flags_to_go_on() };
        to.produce(&format!("--format envelope dump {advice} {flags}"), "").ok();
        assert_eq!(placement(&to), placement(expected));
    }
}

#[test]
fn what_kcat_writes_is_read_binary_included() {
    let world = World::new();
    let line = b"{\"topic\":\"other\",\"partition\":0,\"offset\":9,\"tstype\":\"create\",\"ts\":17,\"broker\":1,\
        \"headers\":[\"a\",null],\"key\":\"k\xff\",\"payload\":null}\n";
    world.produce("--format envelope -H b=1", line).ok();
    let record = world.records().remove(0);
    assert_eq!((record.timestamp, record.key, record.value), (17, Some(b"k\xff".to_vec()), None));
    assert_eq!(record.headers, [("a".into(), None), ("b".into(), Some(b"1".to_vec()))]);
}

#[test]
fn an_envelopes_topic_is_used_only_on_request() {
    let world = World::new();
    let input = r#"{"topic":"own","value":"v"}"#;
    world.run("produce -b BROKERS --format envelope", input).exits(2).says("--topic");
    world.produce("--format envelope --envelope-topic", input).ok();
    assert_eq!((world.values().len(), world.cluster.partition_count("own")), (1, None));

    let command = "produce -b BROKERS --format envelope --envelope-topic";
    world.run(command, input).ok().says("Created topic own").says("own, partition 0: 1 record");
    world.run(command, r#"{"value":"v"}"#).exits(3).says("names no topic; pass -t");
    world.run(&format!("{command} -t t"), r#"{"value":"named"}"#).ok();
    assert_eq!(world.values()[1..], ["named"]);
    world.run(command, r#"{"topic":"../up","value":"v"}"#).exits(3).says("a name is 1 to 249");
}

#[test]
fn a_partition_is_used_or_refused_and_the_flag_wins() {
    let world = World::with(1, 2, &[]);
    let input = r#"{"partition":7,"value":"v"}"#;
    world.produce("--format envelope", input).exits(3).says("stdin, line 1").says("-p -1");
    world.produce("--format envelope -p 1", input).ok().says("partition 1: 1 record");
    world.produce("--format envelope -p -1", input).ok();
    assert_eq!(world.values().len(), 2);
}

#[test]
fn a_field_that_cannot_be_used_is_never_ignored() {
    let world = World::new();
    world.produce("--format envelope", r#"{"value":"v","timestamp":"noon"}"#).exits(3).says("line 1: not an envelope");
    world.produce("--format envelope", r#"{"key":"k"}"#).exits(3).says("\"value\" is missing");
    world.produce("--format envelope", sample("orders.jsonl")).exits(3).says("\"id\" is none of");
    assert!(world.values().is_empty());
}
