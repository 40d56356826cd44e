//! A cluster that is healthy, however slow, gets every record; and what is stuck holds up nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use crate::support::*;

/// The stall needs a rare interleaving of the caller and the sender, so this tries often.
#[test]
fn no_flush_stalls_behind_a_small_and_a_large_compressed_record() {
    let (large, began) = (vec![b'x'; 600_000], Instant::now());
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[("compression.type", "lz4"), ("delivery.timeout.ms", "0")]);
    let mut rounds = 0;
    while rounds < 100 || began.elapsed() < Duration::from_secs(3) {
        finish(producer.enqueue(record("small"))).unwrap();
        finish(producer.enqueue(Record::to(TOPIC).value(&large[..]))).unwrap();
        finish(producer.flush()).unwrap();
        rounds += 1;
    }
    assert_eq!(cluster.end_offset(TOPIC, 0), 2 * rounds);
}

/// Each request takes a twelfth of the request timeout, whatever its size.
#[test]
fn requests_stay_large_behind_a_broker_that_is_slow_to_answer() {
    const MOST_REQUESTS: usize = 25;
    for partitions in [1, 6] {
        let mut rig = Rig::start(1, partitions, &[("request.timeout.ms", "2400"), ("linger.ms", "5")]);
        let slow = rig.cluster.on(ApiKey::Produce).delay(Duration::from_millis(200));
        rig.width = 1000;
        (0..3000).for_each(|number| _ = rig.send(number % partitions));
        eventually(|| rig.producer.stats().pending == 0 || slow.hits() > MOST_REQUESTS);
        let sizes: Vec<_> = rig.cluster.requests_of(ApiKey::Produce).iter().map(|request| request.bytes).collect();
        assert!(sizes.len() <= MOST_REQUESTS, "3 MB for {partitions} partition(s) began with {sizes:?}");
        rig.assert_all_written();
    }
}

#[test]
fn one_slow_reply_is_enough_to_find_out_that_the_link_is_fast() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.cluster.on(ApiKey::Produce).times(1).delay(Duration::from_millis(1200));
    rig.width = 1000;
    (0..1500).for_each(|_| _ = rig.send(0));
    rig.assert_all_written();
    let sizes: Vec<_> = rig.cluster.requests_of(ApiKey::Produce).iter().map(|request| request.bytes).collect();
    assert!(sizes[0] < 20_000 && sizes[1] > 900_000, "{sizes:?}");
}

/// Two of them are too long for a request, and one is short enough to look for more.
#[test]
fn records_that_do_not_shrink_are_not_merged_and_cut_in_circles() {
    let settings = [("compression.type", "lz4"), ("max.request.size", "300000")];
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &settings);
    cluster.on(ApiKey::Produce).delay(Duration::from_millis(400));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..6 {
        let noise: Vec<_> = (0..200_000).map(|_| random.u8(..)).collect();
        finish(producer.enqueue(Record::to(TOPIC).value(noise))).unwrap();
    }
    finish(producer.flush()).unwrap();
    assert_eq!(cluster.end_offset(TOPIC, 0), 6);
}

fn behind_a_link(partitions: i32, bytes_per_second: u32, settings: Settings) -> (Rig, SlowLink) {
    let cluster = cluster(1, partitions);
    let link = SlowLink::to(cluster.address(0), bytes_per_second);
    cluster.advertise(0, &link.address);
    (Rig::on(cluster, &[&[("bootstrap.servers", &*link.address)], settings].concat()), link)
}

/// Small requests make the producer open further connections, which then compete for the link.
#[test]
fn on_a_thin_link_every_partition_is_served_in_turn() {
    let settings = [("request.timeout.ms", "800"), ("max.request.size", "22000"), ("batch.size", "2500")];
    let (mut rig, _link) = behind_a_link(100, 500_000, &settings);
    rig.width = 1000;
    // The first backlog opens the connections.
    for each in [8, 16] {
        rig.cluster.clear_requests();
        rig.cluster.stall(0);
        (0..100 * each).for_each(|number| _ = rig.send(number % 100));
        rig.cluster.resume(0);
        rig.assert_all_written();
    }

    let (mut arrived, mut lead) = ([8; 100], 0);
    for subject in rig.cluster.requests_of(ApiKey::Produce).iter().flat_map(|request| &request.subjects) {
        let batch = subject.batch.unwrap();
        arrived[subject.partition.unwrap() as usize] = batch.base_sequence + batch.count;
        lead = lead.max(arrived.iter().max().unwrap() - arrived.iter().min().unwrap());
    }
    assert!(lead <= 10, "one partition was {lead} of 16 records ahead of another");
}

const RATE: u32 = 400_000;
const TWO_SECONDS_TO_DELIVER: (&str, &str) = ("delivery.timeout.ms", "2000");

/// Keeps half a second of backlog for two seconds, and then offers twice what [`RATE`] carries within the timeout.
fn assert_a_burst_is_held_back(rig: &mut Rig) {
    rig.width = 1000;
    for _ in 0..800 {
        let number = rig.send(0);
        rig.result(number.saturating_sub(200)).unwrap();
    }
    rig.send_many(0, 1600);
    rig.assert_all_written();
}

#[test]
fn under_a_quota_callers_are_held_back_so_that_nothing_expires() {
    let mut rig = Rig::start(1, 1, &[TWO_SECONDS_TO_DELIVER]);
    rig.cluster.on(ApiKey::Produce).quota(RATE);
    assert_a_burst_is_held_back(&mut rig);
}

#[test]
fn on_a_thin_link_callers_are_held_back_so_that_nothing_expires() {
    let (mut rig, _link) = behind_a_link(1, RATE, &[TWO_SECONDS_TO_DELIVER]);
    assert_a_burst_is_held_back(&mut rig);
}

#[test]
fn a_batch_that_cannot_be_acknowledged_in_time_is_not_sent() {
    let mut rig = Rig::start(1, 1, &[TWO_SECONDS_TO_DELIVER, OFTEN_REFRESHED]);
    rig.cluster.on(ApiKey::Produce).delay(Duration::from_millis(800));
    (0..3).for_each(|_| rig.write(0));
    rig.cluster.remove_leader(TOPIC, 0);
    await_refresh(&rig.cluster);
    rig.cluster.clear_requests();
    let late = rig.send(0);
    thread::sleep(Duration::from_millis(1700));
    rig.cluster.move_leader(TOPIC, 0, 0);

    assert_error(&rig.result(late).unwrap_err(), ErrorKind::Expired, &["not written"]);
    assert!(rig.cluster.requests_of(ApiKey::Produce).is_empty());
}

#[test]
fn a_delivery_timeout_that_is_set_runs_out_even_while_the_broker_acknowledges() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH, ("delivery.timeout.ms", "1000")]);
    rig.cluster.on(ApiKey::Produce).delay(Duration::from_millis(100));
    // Until the first reply no rate is known, so nobody is held back.
    let held = rig.cluster.on(ApiKey::Produce).hold();
    rig.send_many(0, 50);
    held.clear();
    let failed = rig.audit();
    assert!(!failed.is_empty());
    failed.iter().for_each(|(_, error)| assert_error(error, ErrorKind::Expired, &[]));
}

/// One broker, with two partitions of [`TOPIC`] and one of another topic.
fn with_a_neighbour(settings: Settings) -> Rig {
    let mut rig = Rig::start(1, 2, &[&[("buffer.memory", "4000000"), ("max.block.ms", "2000")], settings].concat());
    rig.cluster.create_topic("neighbour", 1);
    deliver(&rig.producer, large("neighbour")).unwrap();
    (0..2).for_each(|partition| rig.write(partition));
    rig
}

/// Too large for the scraps that a full buffer may have left.
fn large(topic: &'static str) -> Record<'static> {
    Record::to(topic).value(vec![b'x'; 70_000])
}

/// Sends more than the whole buffer of `healthy`, while partition 0 of [`TOPIC`] takes whatever it can get.
#[track_caller]
fn assert_goes_on(producer: &Producer, healthy: &Record<'_>, cause: &str) {
    let (stuck, written) = (kilobyte().partition(0), producer.stats().written);
    for _ in 0..15 {
        fill(producer, &stuck);
        (0..4).for_each(|_| finish(producer.enqueue(healthy)).unwrap());
    }
    eventually(|| producer.stats().written == written + 60);
    fill(producer, &stuck);
    for error in [producer.try_enqueue(&stuck), finish(producer.enqueue(&stuck))].map(Result::unwrap_err) {
        assert_error(&error, ErrorKind::BufferFull, &[cause]);
        assert_silent_on(&error, "send more slowly");
    }
}

#[test]
fn a_refused_topic_leaves_memory_for_another_on_its_broker() {
    let rig = &mut with_a_neighbour(&[]);
    let refusing = rig.cluster.on(ApiKey::Produce).topic(TOPIC).fail(ResponseError::NotEnoughReplicas);
    rig.send(0);
    refusing.wait_for_hits(2);
    assert_goes_on(&rig.producer, &large("neighbour"), "NotEnoughReplicas");
}

#[test]
fn a_refused_partition_leaves_memory_for_the_rest_of_its_topic() {
    let rig = &mut with_a_neighbour(&[]);
    let refusing = rig.cluster.on(ApiKey::Produce).topic(TOPIC).partition(0).fail(ResponseError::NotEnoughReplicas);
    rig.send(0);
    refusing.wait_for_hits(2);
    assert_goes_on(&rig.producer, &large(TOPIC).partition(1), "NotEnoughReplicas");
}

#[test]
fn a_partition_without_a_leader_leaves_memory_for_the_others() {
    let rig = &mut with_a_neighbour(&[OFTEN_REFRESHED]);
    rig.cluster.remove_leader(TOPIC, 0);
    await_refresh(&rig.cluster);
    assert_goes_on(&rig.producer, &large(TOPIC).partition(1), "LeaderNotAvailable");
}

#[test]
fn a_topic_that_fills_the_buffer_before_it_is_refused_leaves_memory_for_another() {
    let Rig { producer, cluster, .. } = &with_a_neighbour(&[]);
    let held = cluster.on(ApiKey::Produce).hold();
    let refusing = cluster.on(ApiKey::Produce).topic(TOPIC).fail(ResponseError::NotEnoughReplicas);
    fill(producer, &kilobyte().partition(0));
    held.release();
    refusing.wait_for_hits(2);
    assert_goes_on(producer, &large("neighbour"), "NotEnoughReplicas");
}

/// Lets `hurry` find partition 0's broker stuck, and checks that a later record for the other broker lingers.
fn assert_others_linger_after<T>(hurry: impl FnOnce(&Producer) -> T) {
    let Rig { producer, cluster, .. } = &Rig::start(2, 2, &[LINGER, ("buffer.memory", "500000")]);
    (0..2).for_each(|partition| producer.try_enqueue(record("first").partition(partition)).unwrap());
    finish(producer.flush()).unwrap();
    let held = cluster.on(ApiKey::Produce).node(0).hold();
    let _waiting = hurry(producer);
    held.wait_for_hits(1);

    producer.try_enqueue(record("later").partition(1)).unwrap();
    thread::sleep(Duration::from_millis(300));
    assert_eq!(values(cluster, 1), ["first"]);
    held.release();
    finish(producer.flush()).unwrap();
    assert_eq!(values(cluster, 1), ["first", "later"]);
}

#[test]
fn a_flush_that_is_stuck_on_one_broker_does_not_end_lingering_for_another() {
    assert_others_linger_after(|producer| {
        producer.try_enqueue(record("stuck").partition(0)).unwrap();
        let producer = producer.clone();
        start(async move { producer.flush().await })
    });
}

#[test]
fn a_buffer_that_is_full_for_one_broker_does_not_end_lingering_for_another() {
    assert_others_linger_after(|producer| fill(producer, &kilobyte().partition(0)));
}

#[test]
fn flushes_do_not_wake_the_sends_that_wait_for_memory() {
    const SENDS: usize = 2000;
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    let sends = Crowd::start((0..SENDS).map(|_| producer.enqueue(kilobyte())));
    held.release();
    let (flusher, done) = (producer.clone(), Arc::new(AtomicBool::new(false)));
    let flushes = thread::spawn({
        let (done, deadline) = (done.clone(), Instant::now() + PATIENCE);
        move || {
            while !done.load(Ordering::Relaxed) && Instant::now() < deadline {
                finish(flusher.flush()).unwrap();
                thread::yield_now();
            }
        }
    });
    let polls = sends.finish();
    done.store(true, Ordering::Relaxed);
    flushes.join().unwrap();
    assert!(polls <= 5 * SENDS, "{polls} polls for {SENDS} sends");
}
