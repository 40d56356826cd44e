//! Sends to a partition keep the order in which they began, whatever they wait for.

use std::thread;

use eilbote::{Partitioner, Partitions};

use crate::support::*;

const SENDS: usize = 5000;

/// The sizes vary, so that a record often fits where the one before it did not.
fn numbered(number: usize) -> Record<'static> {
    record(format_args!("{number:0$}", [10, 2000, 10, 10, 300][number % 5]))
}

/// Checks that the numbers below `count` are stored once, and ascend in each partition.
#[track_caller]
fn assert_in_order(cluster: &TestCluster, count: usize) {
    let stored = cluster.all_records(TOPIC);
    let mut places: Vec<(_, usize)> =
        stored.iter().map(|it| (it.partition, it.text().trim().parse().unwrap())).collect();
    assert_eq!(places.windows(2).find(|pair| pair[0] >= pair[1]), None, "(partition, number) out of order");
    places.sort_by_key(|(_, number)| *number);
    assert!(places.iter().map(|(_, number)| *number).eq(0..count), "{} of {count} are stored", places.len());
}

struct ByNumber;

impl Partitioner for ByNumber {
    fn partition(&self, record: &Record<'_>, partitions: Partitions<'_>) -> Option<i32> {
        let number: i32 = str::from_utf8(record.value.as_deref()?).unwrap().trim().parse().unwrap();
        Some(number % partitions.count())
    }
}

type Shape = fn(Record<'static>) -> Record<'static>;

/// Runs `scenario` for each way in which a record gets its partition.
fn for_each_placement(settings: Settings, scenario: impl Fn(&TestCluster, Config, Shape)) {
    let placements: [(_, _, Shape); 4] = [
        ("by key", 3, |record| record.key("key")),
        ("by name", 3, |record| record.partition(1)),
        ("by lack of choice", 1, |record| record),
        ("by a partitioner", 3, |record| record),
    ];
    for (placement, partitions, shape) in placements {
        println!("placed {placement}");
        let cluster = cluster(1, partitions);
        let mut config = config(&cluster, settings);
        if placement == "by a partitioner" {
            config.partitioner(ByNumber);
        }
        scenario(&cluster, config, shape);
    }
}

/// Begins all sends while requests to `api` are held.
#[track_caller]
fn assert_waiting_keeps_order(cluster: &TestCluster, producer: &Producer, api: ApiKey, shape: Shape) {
    let held = cluster.on(api).hold();
    let sends = Crowd::start((0..SENDS).map(|number| producer.enqueue(shape(numbered(number)))));
    held.release();
    sends.finish();
    finish(producer.flush()).unwrap();
    assert_in_order(cluster, SENDS);
}

#[test]
fn sends_that_wait_for_metadata_keep_the_order_of_their_first_poll() {
    for_each_placement(&[], |cluster, config, shape| {
        assert_waiting_keeps_order(cluster, &Producer::new(config).unwrap(), ApiKey::Metadata, shape);
    });
}

#[test]
fn sends_that_wait_for_memory_keep_the_order_of_their_first_poll() {
    for_each_placement(&[SMALL_BUFFER], |cluster, config, shape| {
        assert_waiting_keeps_order(cluster, &warm(config), ApiKey::Produce, shape);
    });
}

#[test]
fn sends_that_wait_for_metadata_and_then_for_memory_keep_the_order_of_their_first_poll() {
    for_each_placement(&[SMALL_BUFFER], |cluster, config, shape| {
        assert_waiting_keeps_order(cluster, &Producer::new(config).unwrap(), ApiKey::Metadata, shape);
    });
}

#[test]
fn a_send_that_finds_the_metadata_there_stays_behind_one_that_waited_for_it() {
    for_each_placement(&[], |cluster, config, shape| {
        let (producer, held) = (Producer::new(config).unwrap(), cluster.on(ApiKey::Metadata).hold());
        let send = |number| producer.enqueue(shape(numbered(number)));
        let early = Crowd::start((0..6).map(send));
        held.release();
        finish(producer.partition_count(TOPIC)).unwrap();
        let late = Crowd::start((6..12).map(send));
        thread::scope(|scope| {
            scope.spawn(|| early.finish());
            late.finish();
        });
        finish(producer.flush()).unwrap();
        assert_in_order(cluster, 12);
    });
}

#[test]
fn neither_a_try_send_nor_a_blocking_one_overtakes_a_send_that_waits_for_memory() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER, LINGER]);
    // Without a producer id nothing leaves, so the first batch stays open and has room for small records.
    let held = cluster.on_any().hold();
    producer.try_enqueue(record(format_args!("{:10000}", 0))).unwrap();
    let large = start(producer.enqueue(record(format_args!("{:56000}", 1))));
    let next = 2 + usize::from(producer.try_enqueue(record(2)).is_ok());
    let clone = producer.clone();
    let blocking = thread::spawn(move || clone.enqueue_blocking(record(next)));
    thread::sleep(Duration::from_millis(100));
    held.release();
    finish(large).and(in_time(|| blocking.join().unwrap())).and(finish(producer.flush())).unwrap();
    assert_in_order(cluster, next + 1);
}

fn large(partition: i32) -> Record<'static> {
    Record::to(TOPIC).value(vec![b'x'; 40_000]).partition(partition)
}

/// A send to partition 0 that was polled once, and that could go on by now if it were polled again.
fn left_waiting(producer: &Producer, cluster: &TestCluster, api: ApiKey) -> impl Future<Output = Result<()>> {
    let held = cluster.on(api).hold();
    if api == ApiKey::Produce {
        eventually(|| producer.partition_count_blocking(TOPIC).is_ok());
        producer.try_enqueue(large(1)).unwrap();
    }
    let left = start(producer.enqueue(large(0)));
    held.release();
    eventually(|| producer.partition_count_blocking(TOPIC).is_ok());
    finish(producer.flush()).unwrap();
    left
}

#[test]
fn a_send_that_is_left_waiting_holds_no_memory_and_no_other_partition() {
    for api in [ApiKey::Metadata, ApiKey::Produce] {
        let cluster = cluster(1, 2);
        let producer = cold_producer(&cluster, &[SMALL_BUFFER]);
        let left = left_waiting(&producer, &cluster, api);
        (0..3).for_each(|_| _ = deliver(&producer, large(1)).unwrap());
        eventually(|| producer.stats().memory_used == 0);

        finish(left).and(finish(producer.flush())).unwrap();
        assert_eq!(cluster.end_offset(TOPIC, 0), 1);
    }
}

#[test]
fn sends_behind_one_that_is_left_waiting_keep_their_deadline_and_name_it() {
    for api in [ApiKey::Metadata, ApiKey::Produce] {
        let cluster = cluster(1, 2);
        let producer = cold_producer(&cluster, &[SMALL_BUFFER, ("max.block.ms", "300")]);
        let _left = left_waiting(&producer, &cluster, api);
        let (clone, behind) = (producer.clone(), || record("behind").partition(0));
        for result in [finish(producer.enqueue(behind())), in_time(move || clone.enqueue_blocking(behind()))] {
            let error = result.unwrap_err();
            assert_error(&error, ErrorKind::BufferFull, &["earlier send", "not written"]);
            assert_silent_on(&error, "send more slowly");
        }
    }
}

#[test]
fn dropping_a_send_that_was_left_waiting_lets_those_behind_it_go_on() {
    for api in [ApiKey::Metadata, ApiKey::Produce] {
        let cluster = cluster(1, 2);
        let producer = cold_producer(&cluster, &[SMALL_BUFFER]);
        let left = left_waiting(&producer, &cluster, api);
        let behind = Crowd::start((0..3).map(|number| producer.enqueue(record(number).partition(0))));
        assert_eq!(behind.waiting, 3);
        drop(left);
        behind.finish();
        finish(producer.flush()).unwrap();
        assert_eq!(values(&cluster, 0), numbers(0..3));
    }
}

#[cfg(feature = "spool")]
#[test]
fn sends_that_wait_for_room_in_a_spool_keep_the_order_of_their_first_poll() {
    use eilbote::spool::{Options, Spool};

    let cluster = cluster(1, 1);
    let (disk, options) =
        (eilbote_log::storage::MemoryDisk::default(), Options { max_bytes: 200_000, ..<_>::default() });
    let spool = Spool::open_on(disk, "spool", config(&cluster, &[]), options).unwrap();
    let held = cluster.on(ApiKey::Produce).hold();
    let sends = Crowd::start((0..1500).map(|number| spool.enqueue(numbered(number))));
    assert!(sends.waiting > 0);
    held.release();
    sends.finish();
    finish(spool.flush()).unwrap();
    assert_in_order(&cluster, 1500);
}
