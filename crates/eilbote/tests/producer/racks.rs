//! `partitioner.rack.aware`.

use std::collections::BTreeSet;

use crate::support::*;

const AWARE: (&str, &str) = ("partitioner.rack.aware", "true");

#[test]
fn it_needs_a_rack() {
    assert_error(&config(&cluster(1, 1), &[AWARE]).validate().unwrap_err(), ErrorKind::Config, &["needs client.rack"]);
}

#[test]
fn keyless_records_follow_the_leaders_in_our_rack_and_leave_it_only_without_any() {
    let cluster = cluster(2, 4);
    [(0, "a"), (1, "b")].into_iter().for_each(|(node, rack)| cluster.set_rack(node, rack));
    (0..4).for_each(|partition| cluster.move_leader(TOPIC, partition, partition % 2));
    let each_record = ("partitioner.keyless", "round_robin");
    let used = |producer: &Producer| {
        BTreeSet::from_iter((0..12).map(|number| deliver(producer, record(number)).unwrap().partition))
    };
    assert_eq!(used(&producer(&cluster, &[("client.rack", "b"), each_record])).len(), 4);

    let aware = producer(&cluster, &[AWARE, ("client.rack", "b"), each_record, OFTEN_REFRESHED]);
    assert_eq!(used(&aware), [1, 3].into());
    let keyed = (0..40).map(|key| deliver(&aware, record(0).key(key.to_string())).unwrap().partition);
    assert_eq!(BTreeSet::from_iter(keyed).len(), 4);
    cluster.move_leader(TOPIC, 0, 1);
    eventually(|| used(&aware) == [0, 1, 3].into());
    [0, 1, 3].into_iter().for_each(|partition| cluster.move_leader(TOPIC, partition, 0));
    eventually(|| used(&aware).len() == 4);
}

#[test]
fn sticky_records_use_all_partitions_in_our_rack_and_no_other() {
    let cluster = cluster(2, 4);
    cluster.set_rack(1, "b");
    (0..4).for_each(|partition| cluster.move_leader(TOPIC, partition, partition % 2));
    let producer = producer(&cluster, &[AWARE, ("client.rack", "b"), SMALL_BUFFER]);
    (0..3000).for_each(|_| producer.enqueue_blocking(kilobyte()).unwrap());
    finish(producer.flush()).unwrap();
    assert_eq!([0, 1, 2, 3].map(|partition| cluster.end_offset(TOPIC, partition) > 0), [false, true, false, true]);
}
