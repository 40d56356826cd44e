//! Transactions that do not borrow their producer, and refusals that the caller excuses.

use std::sync::Arc;
use std::thread;

use eilbote::{BoxError, Interceptor, OwnedTransaction, Verdict};

use crate::support::*;

const SMALL_RECORDS: (&str, &str) = ("max.request.size", "1000");

/// Begins an owned transaction with `value` in the log of partition 0.
#[track_caller]
fn begin_owned(producer: &mut TransactionalProducer, value: &str) -> OwnedTransaction {
    let transaction = finish(producer.begin_owned()).unwrap();
    finish(async { transaction.send(record(value).partition(0)).await?.await }).unwrap();
    transaction
}

#[test]
fn tasks_share_an_owned_transaction_and_another_commits_it() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let begun = runtime.spawn(async move { (producer.begin_owned().await.unwrap(), producer) });
        let (transaction, mut producer) = finish(begun).unwrap();
        let shared = Arc::new(transaction);
        let tasks = [0, 1].map(|partition| {
            let transaction = shared.clone();
            runtime.spawn(async move { transaction.enqueue(record(partition).partition(partition)).await })
        });
        tasks.into_iter().for_each(|task| finish(task).unwrap().unwrap());
        let transaction = Arc::into_inner(shared).unwrap();
        let commit = runtime.spawn(async move {
            transaction.send_offsets(&Group::new("readers"), &[Offset::new(TOPIC, 0, 7)]).await?;
            transaction.commit().await
        });
        commit_one(&mut producer, "next");
        finish(commit).unwrap().unwrap();
        assert_eq!(committed(cluster), ["0", "next", "1"]);
        assert_eq!(cluster.committed_offset("readers", TOPIC, 0), Some(7));
    });
}

#[test]
fn the_producer_goes_on_however_an_owned_transaction_ends() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[SMALL_RECORDS]);
        begin_owned(&mut producer, "aborted").abort_blocking().unwrap();
        drop(begin_owned(&mut producer, "dropped"));
        drop(begin_owned(&mut producer, "commit never polled").commit());

        let transaction = begin_owned(&mut producer, "unwound");
        thread::spawn(move || panic!("in {transaction:?}")).join().unwrap_err();

        let transaction = begin_owned(&mut producer, "failed");
        transaction.try_enqueue(kilobyte()).unwrap_err();
        assert_error(&finish(transaction.commit()).unwrap_err(), ErrorKind::Aborted, &["max.request.size"]);

        let (transaction, held) = (begin_owned(&mut producer, "cancelled"), cluster.on(ApiKey::EndTxn).hold());
        drop(start(transaction.commit()));
        held.release();
        begin_owned(&mut producer, "committed").commit_blocking().unwrap();
        assert_eq!(committed(cluster), ["cancelled", "committed"]);
    });
}

#[test]
fn a_begin_waits_for_the_owned_transaction_and_leaves_it_alone() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let first = begin_owned(&mut producer, "first");
        drop(start(producer.begin_owned()));
        let next = start(producer.begin());
        finish(first.enqueue(record("still first").partition(0))).unwrap();
        finish(first.commit()).unwrap();
        finish(finish(next).unwrap().abort()).unwrap();
        assert_eq!(committed(cluster), ["first", "still first"]);
    });
}

#[test]
fn a_begin_waits_for_the_owned_transaction_no_longer_than_max_block() {
    let cluster = cluster(2, 2);
    let mut producer = transactional(&cluster, &[("max.block.ms", "300")]);
    let mut open = None;
    eventually(|| producer.begin_owned_blocking().map(|transaction| open = Some(transaction)).is_ok());
    assert_error(&finish(producer.begin()).unwrap_err(), ErrorKind::Expired, &["owned transaction", "drop it"]);
    drop(open);
    eventually(|| producer.begin_blocking().is_ok());
}

#[test]
fn an_owned_transaction_outlives_its_producer() {
    in_both_generations(|cluster, _| {
        let transaction = begin_owned(&mut transactional(cluster, &[]), "before");
        finish(transaction.enqueue(record("after").partition(0))).unwrap();
        finish(transaction.commit()).unwrap();
        assert_eq!(committed(cluster), ["before", "after"]);
    });
}

#[test]
fn closing_the_producer_aborts_an_open_owned_transaction() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let transaction = begin_owned(&mut producer, "aborted");
        finish(transaction.enqueue(record("pending").partition(0))).unwrap();
        finish(producer.close(PATIENCE)).unwrap();
        assert_error(&finish(producer.begin()).unwrap_err(), ErrorKind::Closed, &[]);
        assert_error(&transaction.try_enqueue(record("late")).unwrap_err(), ErrorKind::Closed, &[]);
        let error = finish(transaction.commit()).unwrap_err();
        assert_eq!((error.kind(), error.fate()), (ErrorKind::Closed, Fate::NotWritten));
        // An open transaction would hide this record.
        deliver(&cold_producer(cluster, &[]), record("later").partition(0)).unwrap();
        assert_eq!(committed(cluster), ["later"]);
    });
}

#[test]
fn closing_the_producer_lets_a_commit_finish() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let (transaction, held) = (begin_owned(&mut producer, "committed"), cluster.on(ApiKey::EndTxn).hold());
        let (commit, close) = (start(transaction.commit()), start(producer.close(PATIENCE)));
        held.release();
        finish(close).and(finish(commit)).unwrap();
        assert_eq!(committed(cluster), ["committed"]);
    });
}

struct NoTombstones;

impl Interceptor for NoTombstones {
    fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
        record.value.as_ref().map(|_| Verdict::Send).ok_or("a tombstone".into())
    }
}

#[test]
fn refused_records_go_to_a_dead_letter_topic_and_the_transaction_commits() {
    in_both_generations(|cluster, _| {
        cluster.create_topic("dead", 1);
        let mut config = config(cluster, &[SMALL_RECORDS]);
        config.transactional_id("billing").interceptor(NoTombstones);
        let mut producer = TransactionalProducer::new(config).unwrap();
        let transaction = begin_written(&mut producer, "good");
        let bad = [kilobyte(), Record::to(TOPIC), record("x").timestamp(-1), Record::to("no topic").value("x")];
        for record in &bad {
            for error in [finish(transaction.enqueue(record)), transaction.try_enqueue(record)].map(Result::unwrap_err)
            {
                finish(transaction.enqueue(Record::to("dead").value(error.to_string()))).unwrap();
                transaction.excuse(&error).unwrap();
            }
        }
        finish(transaction.commit()).unwrap();
        assert_eq!(committed(cluster), ["good"]);
        assert_eq!(cluster.committed_records("dead", 0).len(), 2 * bad.len());
    });
}

#[test]
fn excusing_one_refusal_leaves_the_others() {
    let cluster = cluster(2, 2);
    let mut producer = transactional(&cluster, &[SMALL_RECORDS]);
    for excused in 0..2 {
        let transaction = begin_with(&mut producer, "doomed");
        let errors = [(); 2].map(|()| transaction.try_enqueue(kilobyte()).unwrap_err());
        transaction.excuse(&errors[excused].clone()).unwrap();
        // The two read the same, yet a second call does not excuse the other.
        transaction.excuse(&errors[excused]).unwrap_err();
        assert_error(&finish(transaction.commit()).unwrap_err(), ErrorKind::Aborted, &["max.request.size"]);
    }
    assert!(committed(&cluster).is_empty());
}

#[test]
fn failed_offsets_and_failed_deliveries_cannot_be_excused() {
    let cluster = cluster(2, 2);
    let mut producer = transactional(&cluster, &[SMALL_RECORDS]);
    let _offsets = cluster.on(ApiKey::TxnOffsetCommit).fail(ResponseError::IllegalGeneration);
    let _records = refuse_records(&cluster);
    for offsets in [true, false] {
        let transaction = finish(producer.begin()).unwrap();
        let refusal = transaction.try_enqueue(kilobyte()).unwrap_err();
        let error = match offsets {
            true => finish(transaction.send_offsets(&Group::new("readers"), &[Offset::new(TOPIC, 0, 7)])).unwrap_err(),
            false => finish(transaction.send_blocking(record("x")).unwrap()).unwrap_err(),
        };
        transaction.excuse(&refusal).unwrap();
        assert_eq!(transaction.excuse(&error).unwrap_err().code(), error.code());
        assert_eq!(finish(transaction.commit()).unwrap_err().code(), error.code());
    }
}

#[test]
fn ten_thousand_refusals_can_wait_to_be_excused() {
    let cluster = cluster(2, 2);
    let mut producer = transactional(&cluster, &[SMALL_RECORDS]);
    for (count, commits) in [(10_001, false), (10_000, true)] {
        let transaction = finish(producer.begin()).unwrap();
        let errors: Vec<_> = (0..count).map(|_| transaction.try_enqueue(kilobyte()).unwrap_err()).collect();
        assert_eq!(errors.iter().filter(|error| transaction.excuse(error).is_ok()).count(), 10_000);
        assert_eq!(finish(transaction.commit()).is_ok(), commits);
    }
}
