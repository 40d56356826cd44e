//! Dropping each kind of future does what its documentation says.

use crate::support::*;

#[test]
fn a_send_cancelled_while_it_waits_for_metadata_sends_nothing() {
    let cluster = cluster(1, 1);
    let (producer, held) = (cold_producer(&cluster, &[]), cluster.on(ApiKey::Metadata).hold());
    drop(producer.send(record("never polled")));
    let cancelled = (start(producer.send(record("cancelled"))), start(producer.partition_count(TOPIC)));
    let kept = start(producer.enqueue(record("kept")));
    drop(cancelled);
    held.release();
    finish(kept).and(finish(producer.flush())).unwrap();
    assert_eq!(values(&cluster, 0), ["kept"]);
}

#[test]
fn a_send_cancelled_in_the_queue_for_memory_passes_its_turn_on() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 2, &[SMALL_BUFFER]);
    cluster.stall(0);
    producer.try_enqueue(kilobyte().partition(0)).unwrap();
    let large = start(producer.send_with(Record::to(TOPIC).value(vec![0; 65_000]), |_| unreachable!()));
    let small = start(producer.enqueue(record("small").partition(1)));
    drop(large);
    finish(small).unwrap();

    cluster.resume(0);
    finish(producer.flush()).unwrap();
    assert_eq!(cluster.all_records(TOPIC).len(), 2);
}

#[test]
fn a_send_cancelled_just_as_its_turn_came_passes_it_on() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    producer.try_enqueue(record("first")).unwrap();
    let large = || Record::to(TOPIC).value(vec![0; 65_000]);
    let (cancelled, kept) = (start(producer.enqueue(large())), start(producer.enqueue(large())));
    held.release();
    finish(producer.flush()).unwrap();

    drop(cancelled);
    finish(kept).and(finish(producer.flush())).unwrap();
    assert_eq!(cluster.end_offset(TOPIC, 0), 2);
    eventually(|| producer.stats().memory_used == 0);
}

#[test]
fn dropping_a_delivery_does_not_take_the_record_back() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER]);
    drop(start(producer.send_blocking(record("x")).unwrap()));
    finish(producer.flush()).unwrap();
    assert_eq!(values(cluster, 0), ["x"]);
}

#[test]
fn a_delivery_wakes_whoever_polled_it_last() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    cluster.on(ApiKey::Produce).delay(Duration::from_millis(50));
    let mut delivery = producer.send_blocking(record("x")).unwrap();
    is_pending(&mut delivery);
    finish(delivery).unwrap();
}

#[test]
fn a_cancelled_flush_still_sends_and_leaves_failures_for_the_next() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER]);
    let (held, mark) = (cluster.on(ApiKey::Produce).hold(), producer.mark());
    refuse_records(cluster);
    producer.try_enqueue(record("x")).unwrap();
    drop((start(producer.flush()), start(producer.flush_since(mark))));
    held.wait_for_hits(1);
    held.release();
    finish(producer.flush()).unwrap_err();
    finish(producer.flush_since(mark)).unwrap_err();
}

#[test]
fn a_cancelled_close_goes_on_if_it_was_ever_polled() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER]);
    let held = cluster.on(ApiKey::Produce).hold();
    drop(producer.close(PATIENCE));
    let delivery = producer.send_blocking(record("x")).unwrap();
    drop(start(producer.close(PATIENCE)));
    assert_error(&producer.try_send(record("x")).unwrap_err(), ErrorKind::Closed, &[]);
    held.release();
    finish(delivery).unwrap();
    eventually(|| cluster.connections(0) == 0);
}
