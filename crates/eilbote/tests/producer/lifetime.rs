//! What is idle is forgotten, and comes back without harm. The heap's side of this is in `resources`.

use std::cell::RefCell;
use std::thread;

use eilbote::serializer::Utf8;

use crate::support::*;

#[test]
fn an_idle_partition_returns_under_a_newer_epoch_or_id() {
    let mut rig = Rig::start(1, 1, &[SOON_IDLE]);
    rig.write(0);
    // Each of these is a lone record at sequence 0, which the broker would drop as a repeat under an old epoch.
    let fresh_starts = |rig: &Rig| rig.cluster.batches(TOPIC, 0).iter().filter(|it| it.base_sequence == 0).count();
    eventually(|| {
        stay_idle();
        rig.write(0);
        fresh_starts(&rig) == 3
    });
    rig.assert_all_written();
    let batches = rig.cluster.batches(TOPIC, 0);
    assert!(batches.is_sorted_by_key(|it| (it.producer_id, it.producer_epoch, it.base_sequence)), "{batches:?}");
}

#[test]
fn a_busy_topic_is_not_disturbed_when_an_idle_one_returns() {
    let mut rig = Rig::start(1, 1, &[SOON_IDLE]);
    rig.cluster.create_topic("rare", 1);
    for round in 0..3 {
        assert_eq!(deliver(&rig.producer, Record::to("rare")).unwrap().offset, Some(round));
        for _ in 0..100 {
            rig.send(0);
            thread::sleep(Duration::from_millis(5));
        }
    }
    rig.assert_all_written();
    assert_eq!(rig.cluster.end_offset("rare", 0), 3);
}

#[test]
fn a_partition_with_a_batch_in_doubt_is_not_idle() {
    let mut rig = Rig::start(1, 1, &[SOON_IDLE]);
    rig.write(0);
    let silent = rig.cluster.on(ApiKey::Produce).once().hold_reply();
    rig.send_into(&silent, 0);
    stay_idle();
    rig.cluster.disconnect(0);
    rig.write(0);
    rig.assert_all_written();
}

#[test]
fn a_halted_partition_stays_halted_however_long_it_is_idle() {
    let mut rig = Rig::start(1, 1, &[STRICT, SOON_IDLE, OFTEN_REFRESHED]);
    rig.cluster.on(ApiKey::Produce).once().fail(ResponseError::PolicyViolation);
    rig.deliver(0).unwrap_err();
    stay_idle();
    assert_error(&deliver(&rig.producer, record("x")).unwrap_err(), ErrorKind::Halted, &["PolicyViolation"]);
    rig.producer.resume(TOPIC);
    rig.write(0);
    assert_eq!(rig.failed(), [0]);
}

#[test]
fn a_topic_that_is_idle_between_transactions_is_forgotten_and_returns() {
    in_both_generations(|cluster, _| {
        let (mut producer, mut sent) = (transactional(cluster, &[SOON_IDLE]), 1);
        commit_one(&mut producer, "0");
        eventually(|| {
            stay_idle();
            cluster.clear_requests();
            commit_one(&mut producer, &sent.to_string());
            sent += 1;
            was_looked_up(cluster)
        });
        assert_eq!(committed(cluster), numbers(0..sent));
    });
}

#[test]
fn topics_that_are_idle_during_a_transaction_lose_and_repeat_nothing() {
    in_both_generations(|cluster, _| {
        cluster.create_topic("other", 1);
        let mut producer = transactional(cluster, &[SOON_IDLE]);
        commit_one(&mut producer, "0");
        // One topic is part of the open transaction, and the other returns in the middle of it.
        let transaction = finish(producer.begin()).unwrap();
        finish(transaction.enqueue(Record::to("other").value("0"))).unwrap();
        stay_idle();
        finish(transaction.enqueue(Record::to("other").value("1"))).unwrap();
        finish(transaction.enqueue(record(1).partition(0))).unwrap();
        finish(transaction.commit()).unwrap();
        assert_eq!(committed(cluster), numbers(0..2));
        assert!(cluster.committed_records("other", 0).iter().map(|record| record.text()).eq(numbers(0..2)));
    });
}

#[test]
fn a_broker_that_has_left_the_cluster_leaves_the_stats_and_may_return() {
    let mut rig = Rig::start(3, 3, &[SOON_IDLE, OFTEN_REFRESHED]);
    (0..3).for_each(|partition| rig.write(partition));
    let brokers = |rig: &Rig| rig.producer.stats().brokers.iter().map(|broker| broker.id).collect::<Vec<_>>();
    rig.cluster.stop(1);
    eventually(|| {
        rig.write(1);
        !brokers(&rig).contains(&1)
    });
    assert_eq!(brokers(&rig).len(), 2);

    rig.cluster.restart_on_new_port(1);
    rig.cluster.move_leader(TOPIC, 1, 1);
    (0..3).for_each(|partition| rig.write(partition));
    assert!(brokers(&rig).contains(&1));
    rig.assert_all_written();
}

#[test]
fn a_deleted_topic_is_created_again_by_a_record_and_not_by_a_refresh() {
    let mut rig = Rig::start(1, 1, &[OFTEN_REFRESHED]);
    rig.write(0);
    rig.cluster.auto_create_topics(Some(1));
    rig.cluster.delete_topic(TOPIC);
    rig.cluster.on(ApiKey::Metadata).throttle(Duration::ZERO).wait_for_hits(1);
    thread::sleep(Duration::from_millis(200));
    assert_eq!(rig.cluster.partition_count(TOPIC), None);
    assert_eq!(rig.deliver(0).unwrap().offset, Some(0));
}

/// A thread's locals are destroyed in an order that depends on their first use, so this runs `install` both before
/// and after the producer has used any of its own.
fn at_thread_exit(install: fn(Producer), expected: &[&str]) {
    let scenario = || {
        for installed_first in [true, false] {
            let cluster = cluster(1, 1);
            let producer = cold_producer(&cluster, &[("linger.ms", "50"), ("drop.timeout.ms", "20000")]);
            let thread = thread::spawn(move || {
                installed_first.then(|| install(producer.clone()));
                let topic = producer.topic::<str, str>(TOPIC, Utf8, Utf8);
                topic.send_blocking(("key", "alive")).unwrap().wait().unwrap();
                (!installed_first).then(|| install(producer.clone()));
                producer.enqueue_blocking(record("lingering")).unwrap();
            });
            in_time(|| thread.join().unwrap());
            assert_eq!(values(&cluster, 0), [&["alive", "lingering"], expected].concat());
        }
    };
    in_a_process(scenario, |_, err| assert_eq!(err, ""));
}

#[test]
fn a_producer_in_a_thread_local_delivers_when_its_thread_ends() {
    thread_local!(static PRODUCER: RefCell<Option<Producer>> = const { RefCell::new(None) });
    at_thread_exit(|producer| PRODUCER.set(Some(producer)), &[]);
}

#[test]
fn the_destructor_of_a_thread_local_can_send_wait_and_close() {
    struct Farewell(Producer);

    impl Drop for Farewell {
        fn drop(&mut self) {
            self.0.send_blocking(record("awaited")).unwrap().wait().unwrap();
            self.0.topic::<str, str>(TOPIC, Utf8, Utf8).try_enqueue(("key", "typed")).unwrap();
            self.0.flush_blocking().unwrap();
            self.0.enqueue_blocking(record("last")).unwrap();
            self.0.close_blocking(PATIENCE).unwrap();
        }
    }

    thread_local!(static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) });
    at_thread_exit(|producer| FAREWELL.set(Some(Farewell(producer))), &["awaited", "typed", "last"]);
}
