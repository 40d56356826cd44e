//! kcat's own flags. The tests against Apache Kafka compare the records with those of kcat itself.

use crate::support::World;

#[test]
fn they_ask_for_a_partitioner_before_any_key_moves_or_a_topic_is_created() {
    let world = World::with(1, 6, &[]);
    world.cluster.auto_create_topics(Some(6));
    world.write("input", "123456789:v\n");
    world.produce("-P -l -K: input", "").exits(2).says("partitioner=consistent_random");
    world.run("produce -b BROKERS -t new -l -K: input", "").exits(2);
    assert_eq!((world.records().len(), world.cluster.partition_count("new")), (0, None));
    world.produce("-P -l -K: -X partitioner=consistent_random input", "").ok();
    // That is the check value of CRC-32.
    assert_eq!(world.records()[0].partition as u32, 0xcbf4_3926 % 6);
}

#[test]
fn lines_are_taken_byte_for_byte_and_may_lack_a_key() {
    let world = World::new();
    world.produce("-P -p 0 -K: -c 0", "\u{feff}k:a\r\n \n\nplain\n{\n}").ok();
    assert_eq!(world.pairs(), ["\u{feff}k=a\r", "∅= ", "∅=plain", "∅={", "∅=}"]);
}

#[test]
fn an_empty_line_deletes_no_key_unless_that_is_asked_for() {
    let world = World::new();
    world.produce("-k K -Z", "v1\n\n").ok();
    world.produce("-P -p 0 -k K -Z", "\n").ok();
    world.produce("-k K -Z", "\n").exits(3).says("for a tombstone, pass --keep-empty");
    assert_eq!(world.pairs(), ["K=v1"]);
    world.produce("-k K -Z --keep-empty", "\n").ok();
    assert_eq!(world.pairs(), ["K=v1", "K=∅"]);
}
