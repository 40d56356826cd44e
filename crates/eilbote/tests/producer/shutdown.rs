//! Closing and dropping.

use std::sync::mpsc;
use std::thread;

use crate::support::*;

const LONG_DROP: (&str, &str) = ("drop.timeout.ms", "100000");

#[test]
fn close_delivers_what_lingers_closes_every_clone_and_may_be_repeated() {
    let mut rig = Rig::start(1, 1, &[LINGER]);
    rig.send_many(0, 10);
    let clone = rig.producer.clone();
    finish(clone.close(Duration::MAX)).unwrap();
    assert_eq!(values(&rig.cluster, 0), numbers(0..10));

    let Rig { producer, cluster, .. } = &rig;
    assert_error(&producer.send_blocking(record("x")).unwrap_err(), ErrorKind::Closed, &["not written"]);
    assert_error(&producer.try_send(Record::to("other")).unwrap_err(), ErrorKind::Closed, &[]);
    assert_error(&finish(producer.partition_count("other")).unwrap_err(), ErrorKind::Closed, &[]);
    producer.close_blocking(Duration::ZERO).unwrap();
    eventually(|| cluster.connections(0) == 0);
}

#[test]
fn close_keeps_its_deadline_when_the_cluster_is_gone() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.write(0);
    rig.cluster.stop(0);
    let stranded = rig.send(0);
    eventually(|| rig.producer.stats().brokers.iter().all(|broker| !broker.available));
    let error = finish(rig.producer.close(Duration::from_millis(50))).unwrap_err();

    assert_error(&error, ErrorKind::RecordsFailed, &["1 record", &rig.cluster.bootstrap()]);
    assert_error(&rig.result(stranded).unwrap_err(), ErrorKind::Closed, &[]);
}

#[test]
fn close_tells_what_was_on_the_way_from_what_never_left() {
    let mut rig = Rig::start(1, 1, &[]);
    let held = rig.cluster.on(ApiKey::Produce).hold();
    let (sent, unsent) = (rig.send_into(&held, 0), rig.send(0));
    finish(rig.producer.close(Duration::ZERO)).unwrap_err();
    held.release();

    assert_eq!([sent, unsent].map(|it| rig.result(it).unwrap_err().fate()), [Fate::PossiblyWritten, Fate::NotWritten]);
    assert_eq!(values(&rig.cluster, 0), ["0"]);
}

#[test]
fn close_wakes_all_who_wait_and_a_shorter_close_cuts_a_longer_one() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    cluster.stall(0);
    let (heard, results) = mpsc::channel();
    producer.send_with_blocking(record("x"), move |it| heard.send(it).unwrap()).unwrap();
    fill(producer, &kilobyte());
    let sends = [kilobyte(), Record::to("other")].map(|record| start(producer.send(record)));
    let (flush, long_close) = (start(producer.flush()), start(producer.close(Duration::MAX)));

    sends.into_iter().for_each(|send| assert_error(&finish(send).unwrap_err(), ErrorKind::Closed, &[]));
    finish(producer.close(Duration::ZERO)).unwrap_err();
    finish(flush).unwrap_err();
    finish(long_close).unwrap_err();
    assert_error(&results.recv_timeout(PATIENCE).unwrap().unwrap_err(), ErrorKind::Closed, &[]);
}

#[test]
fn every_send_that_races_with_close_is_either_refused_or_delivered() {
    for _ in 0..10 {
        let Rig { producer, cluster, .. } = &Rig::start(1, 2, &[SMALL_BUFFER]);
        let send_until_refused =
            || (0..).take_while(|number| producer.enqueue_blocking(record(number)).is_ok()).count();
        let accepted: usize = thread::scope(|scope| {
            let senders = [(); 3].map(|()| scope.spawn(send_until_refused));
            eventually(|| producer.stats().written > 0);
            finish(producer.close(PATIENCE)).unwrap();
            senders.map(|sender| sender.join().unwrap()).iter().sum()
        });
        assert_eq!(cluster.all_records(TOPIC).len(), accepted);
    }
}

#[test]
fn dropping_the_last_handle_delivers() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[LINGER, LONG_DROP]);
    drop(producer.clone());
    let delivery = producer.send_blocking(record("x")).unwrap();
    drop(producer);
    assert_eq!(values(&cluster, 0), ["x"]);
    assert_eq!(delivery.wait().unwrap().offset, Some(0));
}

#[test]
fn dropping_with_nothing_pending_does_not_wait_for_the_cluster() {
    let cluster = cluster(1, 1);
    let held = cluster.on_any().hold();
    let producer = cold_producer(&cluster, &[LONG_DROP, ("socket.connection.setup.timeout.ms", "30000")]);
    drop(start(producer.send(record("x"))));
    held.wait_for_hits(1);
    let dropping = thread::spawn(|| drop(producer));
    eventually(|| dropping.is_finished());
}

#[test]
fn dropping_gives_up_after_its_timeout() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[("drop.timeout.ms", "50")]);
    cluster.stall(0);
    let mut delivery = producer.send_blocking(record("x")).unwrap();
    drop(producer);
    assert_error(&delivery.try_wait().unwrap().unwrap_err(), ErrorKind::Closed, &[]);
}

#[test]
fn a_callback_that_holds_the_last_handle_does_not_block_and_the_rest_is_delivered() {
    let cluster = cluster(2, 2);
    let producer = producer(&cluster, &[LONG_DROP]);
    let [first, second] = [0, 1].map(|node| cluster.on(ApiKey::Produce).node(node).hold());
    let ((dropped, has_dropped), last) = (mpsc::channel(), producer.clone());
    let callback = move |_| {
        drop(last);
        dropped.send(()).unwrap();
    };
    producer.send_with_blocking(record("x").partition(0), callback).unwrap();
    let rest = producer.send_blocking(record("x").partition(1)).unwrap();
    drop(producer);

    first.release();
    has_dropped.recv_timeout(PATIENCE).unwrap();
    second.release();
    finish(rest).unwrap();
}
