//! Which partition a record goes to.

use std::collections::BTreeSet;

use eilbote::{Partitioner, Partitions};

use crate::support::*;

fn partition_of(producer: &Producer, record: Record<'_>) -> i32 {
    deliver(producer, record).unwrap().partition
}

fn counts(cluster: &TestCluster) -> Vec<i64> {
    (0..cluster.partition_count(TOPIC).unwrap()).map(|partition| cluster.end_offset(TOPIC, partition)).collect()
}

/// Sends kilobytes without a key, never so many at once that a partition falls behind.
fn send_keyless(producer: &Producer, count: usize) {
    for number in 1..=count {
        producer.enqueue_blocking(kilobyte()).unwrap();
        if number % 16 == 0 || number == count {
            producer.flush_blocking().unwrap();
        }
    }
}

#[test]
fn keys_go_where_java_and_librdkafka_put_them() {
    let cluster = cluster(1, 23);
    // Three of the murmur2 hashes have their sign bit set, which Java masks.
    let murmur2 = [0xd067_cf64, 0x9fc9_7b14, 0x5ec1_9395, 0x858d_780f].map(|hash: u32| hash & 0x7fff_ffff);
    for (settings, hashes) in [
        (&[][..], murmur2),
        (&[("partitioner", "consistent_random")], [0x5bbc_7517, 0x9be3_e0a3, 0xd077_037e, 0xb1b4_51d7]),
        (&[("partitioner", "fnv1a_random")], [0x0d33_c4e1, 0x023b_dd03, 0x17b1_e27a, 0x27e6_f469]),
    ] {
        let producer = producer(&cluster, settings);
        let placed = ["kafka", "1234", "hejsan", "23456"].map(|key| partition_of(&producer, record("x").key(key)));
        assert_eq!(placed, hashes.map(|hash| (hash % 23) as i32), "{settings:?}");
    }
}

#[test]
fn null_and_empty_keys_are_hashed_or_spread_as_each_partitioner_says() {
    let cluster = cluster(1, 4);
    for (name, null_spreads, empty_spreads) in
        [("murmur2_random", true, false), ("consistent_random", true, true), ("consistent", false, false)]
    {
        let producer = producer(&cluster, &[("partitioner", name), ONE_RECORD_PER_BATCH]);
        let spreads = |record: Record<'_>| partition_of(&producer, record.clone()) != partition_of(&producer, record);
        assert_eq!([spreads(record("x")), spreads(record("x").key(""))], [null_spreads, empty_spreads], "{name}");
    }
}

#[test]
fn a_librdkafka_configuration_has_to_say_how_keys_are_placed() {
    let rig = Rig::start(1, 1, &[("queue.buffering.max.kbytes", "1024")]);
    deliver(&rig.producer, record("keyless")).unwrap();
    let error = deliver(&rig.producer, record("x").key("key")).unwrap_err();
    assert_error(&error, ErrorKind::Config, &["partitioner=consistent_random", "partitioner=murmur2_random"]);
}

#[test]
fn a_named_partition_beats_the_key() {
    let rig = Rig::start(1, 3, &[]);
    assert_eq!([0, 1, 2].map(|it| partition_of(&rig.producer, record("x").key("key").partition(it))), [0, 1, 2]);
}

#[test]
fn a_new_partition_is_found_and_a_missing_one_is_refused_with_the_count() {
    let rig = Rig::start(1, 2, &[]);
    rig.cluster.grow_topic(TOPIC, 3);
    assert_eq!(partition_of(&rig.producer, record("x").partition(2)), 2);
    let error = deliver(&rig.producer, record("x").partition(3)).unwrap_err();
    assert_error(&error, ErrorKind::UnknownPartition, &["no partition 3", "it has 3"]);
}

#[test]
fn round_robin_gives_every_partition_the_same() {
    let rig = Rig::start(2, 6, &[("partitioner.keyless", "round_robin")]);
    send_keyless(&rig.producer, 600);
    assert_eq!(counts(&rig.cluster), [100; 6]);
}

#[test]
fn keyless_records_stick_for_a_batch_and_even_out() {
    for adaptive in ["true", "false"] {
        let rig = Rig::start(2, 6, &[("batch.size", "16384"), ("partitioner.adaptive.partitioning.enable", adaptive)]);
        send_keyless(&rig.producer, 16);
        assert_eq!(counts(&rig.cluster).into_iter().max(), Some(16));
        send_keyless(&rig.producer, 6 * 160 - 16);
        assert_eq!(counts(&rig.cluster), [160; 6]);
    }
}

#[test]
fn keyless_records_avoid_a_partition_without_a_leader_and_keyed_ones_wait_for_it() {
    let cluster = cluster(1, 3);
    let home = partition_of(&producer(&cluster, &[]), record("x").key("key"));
    cluster.remove_leader(TOPIC, home);
    let producer = producer(&cluster, &[("batch.size", "2000")]);
    let used: BTreeSet<_> = (0..20).map(|_| partition_of(&producer, kilobyte())).collect();
    assert_eq!(used, (0..3).filter(|partition| *partition != home).collect());

    let keyed = producer.send_blocking(record("x").key("key")).unwrap();
    cluster.move_leader(TOPIC, home, 0);
    assert_eq!(finish(keyed).unwrap().partition, home);
}

/// Reads the partition from the value, where there is one.
struct ByValue;

impl Partitioner for ByValue {
    fn partition(&self, record: &Record<'_>, partitions: Partitions<'_>) -> Option<i32> {
        match str::from_utf8(record.value.as_deref()?).ok()? {
            "last" => Some(partitions.count() - 1),
            "as java" => Some(partitions.by_murmur2(b"key")),
            number => number.parse().ok(),
        }
    }
}

#[test]
fn a_custom_partitioner_places_a_record_or_leaves_it_to_the_key() {
    let cluster = cluster(1, 10);
    let mut config = config(&cluster, &[]);
    config.partitioner(ByValue);
    let producer = warm(config);
    assert_eq!(partition_of(&producer, record(4).key("key")), 4);
    assert_eq!(partition_of(&producer, record("last")), 9);
    assert_eq!(partition_of(&producer, record(4).partition(5)), 5);
    assert_eq!(partition_of(&producer, record("as java")), partition_of(&producer, record("other").key("key")));
    for outside in [-1, 10] {
        assert_error(&deliver(&producer, record(outside)).unwrap_err(), ErrorKind::UnknownPartition, &["it has 10"]);
    }
}
