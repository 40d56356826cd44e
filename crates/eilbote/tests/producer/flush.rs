//! Flushing, and the books of failures that nobody has heard of.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::support::*;

#[test]
fn a_flush_ends_lingering_for_what_came_before_it_only() {
    let mut rig = Rig::start(1, 1, &[LINGER]);
    rig.send_many(0, 3);
    rig.assert_all_written();
    let mut later = rig.producer.send_blocking(record(3)).unwrap();
    // A round trip gives the sender its chance to do wrong.
    rig.cluster.create_topic("other", 1);
    rig.producer.partition_count_blocking("other").unwrap();
    assert!(later.try_wait().is_none());
}

#[test]
fn a_flush_with_nothing_pending_needs_no_broker() {
    let rig = Rig::start(1, 1, &[]);
    rig.cluster.stop(0);
    finish(rig.producer.flush()).unwrap();
}

#[test]
fn a_flush_does_not_wait_for_later_records() {
    let Rig { producer, cluster, .. } = &Rig::start(2, 2, &[]);
    let [first, _second] = [0, 1].map(|node| cluster.on(ApiKey::Produce).node(node).hold());
    producer.enqueue_blocking(record("before").partition(0)).unwrap();
    let flush = start(producer.flush());
    producer.enqueue_blocking(record("after").partition(1)).unwrap();
    first.release();
    finish(flush).unwrap();
}

#[test]
fn a_flush_covers_the_callers_records_while_others_keep_sending() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER, SMALL_BUFFER]);
    let done = AtomicBool::new(false);
    let unsettled = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                producer.enqueue_blocking(record("noise")).unwrap();
            }
        });
        let unsettled = (0..100).find(|_| {
            let mut delivery = producer.send_blocking(record("mine")).unwrap();
            producer.flush_blocking().is_err() || delivery.try_wait().is_none()
        });
        done.store(true, Ordering::Relaxed);
        unsettled
    });
    assert_eq!(unsettled, None);
    assert_eq!(values(cluster, 0).iter().filter(|value| *value == "mine").count(), 100);
}

#[test]
fn an_unreported_failure_fails_every_flush_and_close_until_it_is_collected() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 2, &[LINGER]);
    let refusing = refuse_records(cluster);
    producer.enqueue_blocking(record("unwatched").partition(1)).unwrap();
    drop(producer.send_blocking(record("dropped").partition(1)).unwrap());
    let error = producer.flush_blocking().unwrap_err();
    assert_error(&error, ErrorKind::RecordsFailed, &["2 records", "PolicyViolation", "not written"]);

    refusing.clear();
    producer.enqueue_blocking(record("fine")).unwrap();
    producer.clone().flush_blocking().unwrap_err();
    producer.close_blocking(PATIENCE).unwrap_err();

    let failures = producer.take_failures();
    assert_eq!((failures.not_written, failures.possibly_written), (2, 0));
    let [cause] = &failures.causes[..] else { panic!("{failures:?}") };
    assert_eq!((&*cause.topic, cause.partition, cause.records, cause.error.code()), (TOPIC, 1, 2, Some(44)));
    assert!(producer.take_failures().is_empty());
    producer.flush_blocking().and(producer.close_blocking(PATIENCE)).unwrap();
}

#[test]
fn a_failure_that_its_sender_has_heard_of_fails_no_flush() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    refuse_records(cluster);
    deliver(producer, record("awaited")).unwrap_err();
    producer.send_with_blocking(record("called back"), drop).unwrap();
    producer.send_blocking(record("refused").timestamp(-1)).unwrap_err();
    producer.flush_blocking().unwrap();
    assert_eq!(producer.stats().not_written, 2);
}

#[test]
fn reading_one_delivery_reports_only_its_own_record() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER]);
    refuse_records(cluster);
    let [mut first, second] = [0, 1].map(|number| producer.send_blocking(record(number)).unwrap());
    assert_error(&producer.flush_blocking().unwrap_err(), ErrorKind::RecordsFailed, &["2 records"]);
    (0..2).for_each(|_| _ = first.try_wait().unwrap().unwrap_err());
    assert_error(&producer.flush_blocking().unwrap_err(), ErrorKind::RecordsFailed, &["1 record"]);
    second.wait().unwrap_err();
    producer.flush_blocking().unwrap();
}

#[test]
fn a_flush_says_whether_any_failed_record_may_be_written() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 2, &[]);
    cluster.on(ApiKey::Produce).partition(0).fail(ResponseError::PolicyViolation);
    cluster.on(ApiKey::Produce).partition(1).fail_after_applying(ResponseError::UnknownServerError);
    for (partition, fate) in [(0, Fate::NotWritten), (1, Fate::PossiblyWritten)] {
        producer.enqueue_blocking(record("x").partition(partition)).unwrap();
        assert_eq!(producer.flush_blocking().unwrap_err().fate(), fate);
    }
    let failures = producer.take_failures();
    assert_eq!((failures.not_written, failures.possibly_written), (1, 1));
}

#[test]
fn a_flush_since_a_mark_reports_all_that_failed_after_it_and_nothing_before() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let refusing = refuse_records(cluster);
    let early = producer.mark();
    deliver(producer, record("reported")).unwrap_err();
    producer.enqueue_blocking(record("collected")).unwrap();
    producer.flush_blocking().unwrap_err();
    refusing.clear();

    let late = producer.mark();
    producer.enqueue_blocking(record("fine")).unwrap();
    producer.flush_since_blocking(late).unwrap();
    assert_eq!(values(cluster, 0), ["fine"]);
    producer.take_failures();
    let error = producer.flush_since_blocking(early).unwrap_err();
    assert_error(&error, ErrorKind::RecordsFailed, &["2 records", "PolicyViolation"]);
}

#[test]
fn failures_are_all_counted_but_only_so_many_causes_kept() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 100, &[ONE_RECORD_PER_BATCH, SMALL_BUFFER]);
    refuse_records(cluster);
    (0..1500).for_each(|number| producer.enqueue_blocking(record(number).partition(number % 100)).unwrap());
    producer.flush_blocking().unwrap_err();
    let failures = producer.take_failures();
    assert_eq!((failures.not_written, failures.causes.len()), (1500, 1000));
}

#[test]
fn a_flush_that_repeats_a_failure_says_how_to_end_that() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[]);
    refuse_records(&cluster);
    for _ in 0..2 {
        producer.enqueue_blocking(record(0)).unwrap();
        let says_how = || finish(producer.flush()).unwrap_err().to_string().contains("take_failures");
        assert_eq!([says_how(), says_how()], [false, true]);
        producer.take_failures();
    }
}

#[test]
fn a_flush_since_the_mark_of_another_producer_is_an_error() {
    let mut rigs = [(); 2].map(|()| Rig::start(1, 1, &[]));
    for rig in &mut rigs {
        refuse_records(&rig.cluster);
        rig.deliver(0).unwrap_err();
    }
    let [ours, theirs] = rigs.each_ref().map(|rig| &rig.producer);
    let error = finish(ours.flush_since(theirs.mark())).unwrap_err();
    assert!(error.to_string().contains("another producer"), "{error}");
    finish(ours.flush_since(ours.clone().mark())).unwrap();
}
