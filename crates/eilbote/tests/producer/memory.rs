//! `buffer.memory`: who waits, who is served, and that no broker gets all of it.

use crate::support::*;

#[test]
fn a_full_buffer_holds_senders_back_until_the_broker_answers() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    let accepted = fill(producer, &kilobyte());
    assert!((20..=65).contains(&accepted), "{accepted}");
    assert!(producer.stats().memory_used <= 65536);

    let waiting = start(producer.enqueue(kilobyte()));
    held.release();
    finish(waiting).and(finish(producer.flush())).unwrap();
    assert_eq!(cluster.end_offset(TOPIC, 0), accepted as i64 + 1);
    eventually(|| producer.stats().memory_used == 0);
}

#[test]
fn waiting_for_room_ends_with_max_block_and_names_the_obstacle() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER, ("max.block.ms", "100")]);
    let refusing = cluster.on(ApiKey::Produce).fail(ResponseError::NotEnoughReplicas);
    fill(producer, &kilobyte());
    refusing.wait_for_hits(2);
    let error = finish(producer.send(Record::to(TOPIC).value(vec![0; 60_000]))).unwrap_err();
    assert_error(&error, ErrorKind::BufferFull, &["100ms", "NotEnoughReplicas", "not written"]);
}

#[test]
fn every_waiter_that_fits_is_woken_and_none_is_overtaken() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 4, &[SMALL_BUFFER]);
    let of = |length, partition| Record::to(TOPIC).value(vec![0; length]).partition(partition);
    let held = cluster.on(ApiKey::Produce).hold();
    producer.try_enqueue(of(30_000, 0)).unwrap();
    let large = start(producer.enqueue(of(60_000, 1)));
    // There is room for these, but it is not their turn.
    let small = [2, 3].map(|partition| start(producer.enqueue(of(50, partition))));
    assert_error(&producer.try_send(of(50, 2)).unwrap_err(), ErrorKind::BufferFull, &[]);

    held.release();
    finish(large).unwrap();
    small.into_iter().rev().for_each(|send| finish(send).unwrap());
    finish(producer.flush()).unwrap();
    assert_eq!(cluster.all_records(TOPIC).len(), 4);
}

#[test]
fn a_full_buffer_ends_lingering() {
    let mut rig = Rig::start(1, 1, &[SMALL_BUFFER, LINGER]);
    rig.width = 1000;
    rig.send_many(0, 500);
    rig.assert_all_written();

    fill(&rig.producer, &kilobyte());
    eventually(|| rig.producer.try_enqueue(kilobyte()).is_ok());
}

#[test]
fn retries_stay_within_the_buffer() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 8, &[SMALL_BUFFER]);
    let timing_out = cluster.on(ApiKey::Produce).fail(ResponseError::RequestTimedOut);
    let mut accepted = 0;
    eventually(|| {
        accepted += fill(producer, &kilobyte());
        timing_out.hits() > 10
    });
    assert!(accepted <= 65);
    timing_out.clear();
    finish(producer.flush()).unwrap();
    assert_eq!(cluster.all_records(TOPIC).len(), accepted);
}

#[test]
fn a_delivery_that_is_kept_holds_no_memory() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.send_many(0, 100);
    rig.assert_all_written();
    eventually(|| rig.producer.stats().memory_used == 0);
}

/// Three brokers, of which the leader of partition 0 freezes once all have been written to.
fn with_a_frozen_broker(keyless: &str) -> Rig {
    let mut rig = Rig::start(3, 3, &[("buffer.memory", "500000"), ("partitioner.keyless", keyless)]);
    (0..3).for_each(|partition| rig.write(partition));
    rig.width = 1000;
    rig.cluster.stall(0);
    rig
}

/// The first send of `record` that waits, and how many got in before it. After [`fill`] there may be room again, if
/// the sender was just then holding a copy of a batch that it cuts.
fn first_to_wait<'a>(producer: &'a Producer, record: &'a Record<'_>) -> (impl Future<Output = Result<()>>, i64) {
    let mut accepted = 0;
    loop {
        let mut send = Box::pin(producer.enqueue(record));
        if is_pending(&mut send) {
            return (send, accepted);
        }
        accepted += 1;
    }
}

#[test]
fn a_frozen_broker_leaves_memory_for_the_others() {
    let Rig { producer, cluster, .. } = &with_a_frozen_broker("sticky");
    let frozen = kilobyte().partition(0);
    let (waiting, stuck) = first_to_wait(producer, &frozen);
    (0..4000).for_each(|number| finish(producer.enqueue(kilobyte().partition(1 + number % 2))).unwrap());
    eventually(|| producer.stats().written == 3 + 4000);

    cluster.resume(0);
    finish(waiting).and(finish(producer.flush())).unwrap();
    assert_eq!(cluster.end_offset(TOPIC, 0), stuck + 2);
}

#[test]
fn keyless_records_flow_around_a_frozen_broker_and_return_to_it() {
    let mut rig = with_a_frozen_broker("sticky");
    (0..5000).for_each(|_| _ = rig.send_as(|record| record));
    rig.cluster.resume(0);
    rig.assert_all_written();

    let before = rig.cluster.end_offset(TOPIC, 0);
    assert!(before < 500);
    eventually(|| {
        (0..50).for_each(|_| _ = rig.send_as(|record| record));
        rig.cluster.end_offset(TOPIC, 0) > before
    });
}

#[test]
fn a_keyless_record_that_waits_for_memory_takes_whichever_broker_has_some_first() {
    let Rig { producer, cluster, .. } = &with_a_frozen_broker("round_robin");
    (1..3).for_each(|node| cluster.stall(node));
    (0..3).for_each(|partition| _ = fill(producer, &kilobyte().partition(partition)));
    let keyless = Record::to(TOPIC).value(vec![0; 30_000]);
    let one_for_each = [(); 3].map(|()| first_to_wait(producer, &keyless).0);
    (1..3).for_each(|node| cluster.resume(node));
    one_for_each.into_iter().for_each(|send| finish(send).unwrap());
}

#[test]
fn the_waits_for_metadata_and_for_room_share_max_block() {
    let cluster = cluster(1, 1);
    cluster.create_topic("other", 1);
    let producer = producer(&cluster, &[SMALL_BUFFER, ("max.block.ms", "100")]);
    cluster.on(ApiKey::Produce).hold();
    fill(&producer, &kilobyte());
    let metadata = cluster.on(ApiKey::Metadata).hold();
    let mut send = start(producer.enqueue(Record::to("other").value(&[0; 30_000])));
    std::thread::sleep(Duration::from_millis(100));
    metadata.release();
    eventually(|| producer.partition_count_blocking("other").is_ok());

    let outcome = futures_lite::future::block_on(futures_lite::future::poll_once(&mut send));
    outcome.expect("the time is used up").unwrap_err();
}
