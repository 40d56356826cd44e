//! `queue.buffering.max.messages`.

use std::sync::mpsc;

use crate::support::*;

const KEY: &str = "queue.buffering.max.messages";

/// Sends to all partitions in turn until there is no room, and returns how often that was.
fn fill_queue(producer: &Producer, partitions: i32) -> i32 {
    let send = |number: i32| producer.try_enqueue(record(number).partition(number % partitions));
    let (accepted, error) = (0..).find_map(|number| Some((number, send(number).err()?))).unwrap();
    assert_error(&error, ErrorKind::BufferFull, &[KEY, "raise that limit; 0 lifts it"]);
    accepted
}

#[test]
fn just_as_many_records_are_queued_as_the_limit_allows() {
    for limit in [1, 100] {
        let cluster = cluster(2, 3);
        let producer = producer(&cluster, &[(KEY, &limit.to_string()), ("compression.type", "lz4")]);
        for _ in 0..2 {
            let held = cluster.on(ApiKey::Produce).hold();
            assert_eq!(fill_queue(&producer, 3), limit);
            held.release();
            finish(producer.flush()).unwrap();
        }
        assert_eq!(cluster.all_records(TOPIC).len() as i32, 2 * limit);
    }
}

#[test]
fn zero_lifts_the_limit() {
    let rig = Rig::start(1, 1, &[(KEY, "0"), SMALL_BUFFER]);
    let _held = rig.cluster.on(ApiKey::Produce).hold();
    assert!(fill(&rig.producer, &record("x")) > 100);
}

#[test]
fn records_for_a_topic_that_is_not_known_yet_count() {
    let cluster = cluster(1, 1);
    let held = cluster.on(ApiKey::Metadata).hold();
    let producer = cold_producer(&cluster, &[(KEY, "50")]);
    let first = start(producer.send(record("first")));
    assert_eq!(fill_queue(&producer, 1), 50);
    held.release();
    finish(async { first.await?.await }).unwrap();
    finish(producer.flush()).unwrap();
    assert_eq!(values(&cluster, 0), [vec!["first".into()], numbers(0..50)].concat());
}

#[test]
fn a_send_does_not_wait_for_the_room_of_records_that_wait_for_it() {
    for limit in [("buffer.memory", "4194304"), (KEY, "50")] {
        let cluster = cluster(1, 1);
        cluster.create_topic("stuck", 1);
        cluster.remove_leader("stuck", 0);
        let producer = cold_producer(&cluster, &[limit, ("drop.timeout.ms", "0")]);
        let bytes = |kib: usize| vec![b'x'; kib << 10];
        (0..3).for_each(|_| drop(finish(producer.send(Record::to("stuck").value(bytes(800)))).unwrap()));
        let held = cluster.on(ApiKey::Metadata).hold();
        let first = start(producer.send(Record::to(TOPIC).value(bytes(1000))));
        let staged = (0..).take_while(|_| producer.try_enqueue(Record::to(TOPIC).value(bytes(0))).is_ok()).count();
        assert!(staged >= 47);
        held.release();
        assert_eq!(finish(async { first.await?.await }).unwrap().offset, Some(0));
        assert_eq!(deliver(&producer, record("last")).unwrap().offset, Some(staged as i64 + 1));
    }
}

#[test]
fn a_send_waits_for_room_and_ends_the_lingering() {
    let mut rig = Rig::start(2, 3, &[(KEY, "4"), LINGER]);
    (0..200).for_each(|number| _ = rig.send(number % 3));
    rig.assert_all_written();
}

#[test]
fn a_send_that_gets_no_room_in_time_names_the_limit() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[(KEY, "1"), ("max.block.ms", "100")]);
    let _held = cluster.on(ApiKey::Produce).hold();
    fill_queue(&producer, 1);
    assert_error(&deliver(&producer, record("x")).unwrap_err(), ErrorKind::BufferFull, &[KEY, "100ms"]);
}

#[test]
fn failed_records_and_cancelled_sends_leave_their_room() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[(KEY, "2")]);
    let refusal = refuse_records(&cluster);
    (0..3).for_each(|number| _ = deliver(&producer, record(number)).unwrap_err());
    refusal.clear();
    let held = cluster.on(ApiKey::Produce).hold();
    assert_eq!(fill_queue(&producer, 1), 2);
    drop(start(producer.send(record("cancelled"))));
    held.release();
    finish(producer.flush()).unwrap();
    let _held = cluster.on(ApiKey::Produce).hold();
    assert_eq!(fill_queue(&producer, 1), 2);
}

#[test]
fn a_callback_finds_the_room_of_its_own_record() {
    let (rig, (done, result)) = (Rig::start(1, 1, &[(KEY, "1")]), mpsc::channel());
    let producer = rig.producer.clone();
    let resend = move |_| done.send(producer.try_enqueue(record("second"))).unwrap();
    rig.producer.send_with_blocking(record("first"), resend).unwrap();
    result.recv_timeout(PATIENCE).unwrap().unwrap();
}
