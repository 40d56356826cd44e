//! Transactions on a healthy cluster, and what callers can do to them.

use std::thread;

use crate::support::*;

#[test]
fn each_kind_of_producer_refuses_the_others_configuration() {
    let cluster = cluster(1, 1);
    let error = TransactionalProducer::new(config(&cluster, &[])).unwrap_err();
    assert_error(&error, ErrorKind::Config, &["transactional.id"]);
    let error = Producer::new(config(&cluster, &[("transactional.id", "billing")])).unwrap_err();
    assert_error(&error, ErrorKind::Config, &["TransactionalProducer"]);
}

#[test]
fn records_show_when_committed_and_never_when_aborted() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let transaction = begin_written(&mut producer, "debit");
        transaction.send_blocking(record("credit").partition(1)).unwrap().wait().unwrap();
        assert!(committed(cluster).is_empty());
        transaction.commit_blocking().unwrap();
        assert_eq!(committed(cluster), ["debit", "credit"]);

        begin_written(&mut producer, "aborted").abort_blocking().unwrap();
        commit_one(&mut producer, "next");
        assert_eq!(committed(cluster), ["debit", "next", "credit"]);
        producer.close_blocking(PATIENCE).unwrap();
    });
}

#[test]
fn each_generation_uses_its_own_requests() {
    in_both_generations(|cluster, generation| {
        let mut producer = transactional(cluster, &[]);
        (0..2).for_each(|_| commit_one(&mut producer, "x"));
        let first = generation == V1;
        assert_eq!(cluster.requests_of(ApiKey::AddPartitionsToTxn).len(), if first { 2 } else { 0 });
        assert_eq!(cluster.requests_of(ApiKey::InitProducerId).len(), 1);
        assert!(cluster.requests_of(ApiKey::Produce).iter().all(|request| (request.version <= 11) == first));
        assert!(cluster.requests_of(ApiKey::EndTxn).iter().all(|request| (request.version <= 4) == first));
    });
}

#[test]
fn transactions_work_with_the_versions_of_kafka_2_1() {
    use ApiKey::*;
    let cluster = cluster(2, 2);
    cluster.set_transaction_version(V1);
    let newest = [(ApiVersions, 2), (Produce, 7), (Metadata, 7), (FindCoordinator, 2), (TxnOffsetCommit, 2)];
    let others = [InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn, EndTxn].map(|api| (api, 1));
    newest.into_iter().chain(others).for_each(|(api, version)| cluster.cap_version(api, version));

    let mut producer = transactional(&cluster, &[]);
    finish(begin_written(&mut producer, "aborted").abort()).unwrap();
    let transaction = begin_with(&mut producer, "committed");
    finish(transaction.send_offsets(&Group::new("readers"), &[Offset::new(TOPIC, 1, 7)])).unwrap();
    finish(transaction.commit()).unwrap();
    assert_eq!(committed(&cluster), ["committed"]);
    assert_eq!(cluster.committed_offset("readers", TOPIC, 1), Some(7));
}

#[test]
fn a_commit_sends_what_lingers_and_an_abort_drops_it() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[LINGER]);
        let transaction = producer.begin_blocking().unwrap();
        let dropped = transaction.send_blocking(record("dropped")).unwrap();
        finish(transaction.abort()).unwrap();
        assert_error(&finish(dropped).unwrap_err(), ErrorKind::Aborted, &["not written"]);
        commit_one(&mut producer, "sent");
        assert_eq!((cluster.all_records(TOPIC).len(), committed(cluster)), (1, vec!["sent".into()]));
        producer.close_blocking(PATIENCE).unwrap();
    });
}

#[test]
fn an_empty_transaction_needs_no_request() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        producer.begin_blocking().unwrap().commit_blocking().unwrap();
        producer.begin_blocking().unwrap().abort_blocking().unwrap();
        assert!(cluster.requests_of(ApiKey::EndTxn).is_empty());
    });
}

#[test]
fn threads_send_through_one_transaction_that_is_larger_than_the_buffer() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[SMALL_BUFFER, ("compression.type", "lz4")]);
        let transaction = producer.begin_blocking().unwrap();
        let send = |partition| {
            (0..10_000).for_each(|number| transaction.enqueue_blocking(record(number).partition(partition)).unwrap());
        };
        thread::scope(|scope| (0..2).for_each(|partition| _ = scope.spawn(move || send(partition))));
        finish(transaction.commit()).unwrap();
        assert_eq!(committed(cluster), [numbers(0..10_000), numbers(0..10_000)].concat());
    });
}

#[test]
fn offsets_are_committed_with_the_transaction_or_not_at_all() {
    in_both_generations(|cluster, _| {
        let (mut producer, groups) = (transactional(cluster, &[]), ["readers", "auditors"].map(Group::new));
        let positions = || groups.each_ref().map(|group| cluster.committed_offset(&group.id, TOPIC, 1));
        let transaction = producer.begin_blocking().unwrap();
        groups.iter().for_each(|group| transaction.send_offsets_blocking(group, &[Offset::new(TOPIC, 1, 7)]).unwrap());
        assert_eq!(positions(), [None; 2]);
        finish(transaction.commit()).unwrap();
        assert_eq!(positions(), [Some(7); 2]);

        let transaction = begin_with(&mut producer, "x");
        finish(transaction.send_offsets(&groups[0], &[Offset::new(TOPIC, 1, 9)])).unwrap();
        finish(transaction.abort()).unwrap();
        assert_eq!(positions(), [Some(7); 2]);
    });
}

#[test]
fn a_transaction_that_is_dropped_forgotten_or_unwound_aborts() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        drop(begin_written(&mut producer, "dropped"));
        std::mem::forget(begin_written(&mut producer, "forgotten"));
        drop(begin_written(&mut producer, "commit never polled").commit());
        thread::scope(|scope| {
            let worker = scope.spawn(|| {
                let _transaction = begin_written(&mut producer, "unwound");
                panic!("in a transaction");
            });
            worker.join().unwrap_err();
        });
        commit_one(&mut producer, "committed");
        assert_eq!(committed(cluster), ["committed"]);
    });
}

#[test]
fn closing_or_dropping_the_producer_finishes_the_abort() {
    in_both_generations(|cluster, _| {
        for close in [true, false] {
            let mut producer = transactional(cluster, &[("drop.timeout.ms", "100000")]);
            drop(begin_written(&mut producer, "aborted"));
            if close {
                finish(producer.close(PATIENCE)).unwrap();
                assert_error(&finish(producer.begin()).unwrap_err(), ErrorKind::Closed, &[]);
            }
            drop(producer);
            // An open transaction would hide this record.
            deliver(&cold_producer(cluster, &[]), record(close).partition(0)).unwrap();
            assert_eq!(committed(cluster).pop(), Some(close.to_string()));
        }
    });
}

#[test]
fn cancelled_calls_go_on_and_the_next_transaction_waits_for_them() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let held = cluster.on(ApiKey::InitProducerId).hold();
        drop(start(producer.begin()));
        held.release();

        let held = cluster.on(ApiKey::TxnOffsetCommit).hold();
        let transaction = begin_with(&mut producer, "committed");
        drop(start(transaction.send_offsets(&Group::new("readers"), &[Offset::new(TOPIC, 0, 7)])));
        drop(start(transaction.commit()));
        let next = start(producer.begin());
        held.release();
        drop(finish(next).unwrap());

        let (transaction, held) = (begin_written(&mut producer, "aborted"), cluster.on(ApiKey::EndTxn).hold());
        drop(start(transaction.abort()));
        held.release();
        commit_one(&mut producer, "next");
        assert_eq!(committed(cluster), ["committed", "next"]);
        assert_eq!(cluster.committed_offset("readers", TOPIC, 0), Some(7));
    });
}

#[test]
fn a_commit_waits_for_the_callbacks_of_its_records() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let (transaction, (heard, results)) = (producer.begin_blocking().unwrap(), std::sync::mpsc::channel());
        transaction.send_with_blocking(record("x"), move |it| heard.send(it).unwrap()).unwrap();
        finish(transaction.commit()).and(results.try_recv().unwrap()).unwrap();
    });
}

#[test]
fn a_newer_producer_aborts_and_fences_the_older() {
    in_both_generations(|cluster, _| {
        for sends_again in [false, true] {
            let (mut older, mut newer) = (transactional(cluster, &[]), transactional(cluster, &[]));
            let zombie = begin_written(&mut older, "zombie");
            commit_one(&mut newer, "newer");
            if sends_again {
                finish(zombie.enqueue(record("zombie").partition(0))).unwrap();
            }
            let error = finish(zombie.commit()).unwrap_err();
            assert_eq!((error.kind(), error.fate()), (ErrorKind::Fenced, Fate::NotWritten), "{error}");
            assert_error(&finish(older.begin()).unwrap_err(), ErrorKind::Fenced, &["create a new one"]);
            commit_one(&mut newer, "newer");
        }
        assert_eq!(committed(cluster), ["newer"; 4]);
    });
}

#[test]
fn strict_mode_does_not_outlast_an_aborted_transaction() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[("enable.strict.mode", "true"), LINGER]);
        finish(begin_with(&mut producer, "aborted").abort()).unwrap();
        let transaction = finish(producer.begin()).unwrap();
        transaction.try_enqueue(record("refused").timestamp(-1)).unwrap_err();
        finish(transaction.commit()).unwrap_err();
        commit_one(&mut producer, "next");
        assert_eq!(committed(cluster), ["next"]);
    });
}
