//! Transactions when records fail, coordinators move and requests go astray.

use ResponseError::*;

use crate::support::*;

/// Commits a transaction that must abort instead, and then one that must succeed.
#[track_caller]
fn assert_aborts(cluster: &TestCluster, settings: Settings, cause: &str, spoil: impl FnOnce(&Transaction<'_>)) {
    let (before, mut producer) = (committed(cluster), transactional(cluster, settings));
    let transaction = begin_written(&mut producer, "doomed");
    spoil(&transaction);
    let error = finish(transaction.commit()).unwrap_err();
    assert_error(&error, ErrorKind::Aborted, &[cause, "not written"]);
    cluster.clear_faults();
    commit_one(&mut producer, "next");
    assert_eq!(committed(cluster), [before, vec!["next".into()]].concat());
}

fn send_unwatched(transaction: &Transaction<'_>, partition: i32) {
    finish(transaction.enqueue(record("doomed").partition(partition))).unwrap();
}

#[test]
fn a_record_that_a_send_refused_fails_the_commit() {
    in_both_generations(|cluster, _| {
        let settings = [("max.request.size", "1000")];
        assert_aborts(cluster, &settings, "max.request.size", |it| drop(it.try_enqueue(kilobyte())));
    });
}

#[test]
fn a_record_that_the_broker_refused_fails_the_commit_whether_or_not_anybody_looked() {
    in_both_generations(|cluster, _| {
        for error in [PolicyViolation, OutOfOrderSequenceNumber, UnknownProducerId, TransactionAbortable] {
            assert_aborts(cluster, &[], &format!("{error:?}"), |transaction| {
                cluster.on(ApiKey::Produce).once().fail(error);
                send_unwatched(transaction, 0);
            });
        }
        assert_aborts(cluster, &[], "UnknownServerError", |transaction| {
            cluster.on(ApiKey::Produce).once().fail_after_applying(UnknownServerError);
            finish(transaction.send_blocking(record("doomed")).unwrap()).unwrap_err();
        });
    });
}

#[test]
fn a_record_that_the_broker_blames_fails_the_commit() {
    in_both_generations(|cluster, _| {
        assert_aborts(cluster, &[], "InvalidTimestamp", |transaction| {
            transaction.try_enqueue(record("doomed").timestamp(i64::MAX)).unwrap();
            send_unwatched(transaction, 0);
        });
    });
}

#[test]
fn a_topic_that_is_deleted_midway_fails_the_commit_instead_of_hanging_it() {
    in_both_generations(|cluster, _| {
        cluster.create_topic("doomed", 1);
        let mut producer = transactional(cluster, &[SOON_EXPIRED]);
        producer.partition_count_blocking("doomed").unwrap();
        let transaction = begin_with(&mut producer, "doomed");
        cluster.delete_topic("doomed");
        finish(transaction.enqueue(Record::to("doomed"))).unwrap();
        assert_error(&finish(transaction.commit()).unwrap_err(), ErrorKind::Aborted, &["not written"]);

        eventually(|| finish(begin_with(&mut producer, "next").commit()).is_ok());
        assert_eq!(committed(cluster), ["next"]);
    });
}

#[test]
fn offsets_that_are_refused_fail_the_commit() {
    in_both_generations(|cluster, _| {
        for error in [IllegalGeneration, UnknownMemberId, FencedInstanceId, GroupAuthorizationFailed] {
            assert_aborts(cluster, &[], &format!("{error:?}"), |transaction| {
                cluster.on(ApiKey::TxnOffsetCommit).fail(error);
                let group = Group::new("readers").member("reader-1", 3);
                let refusal = finish(transaction.send_offsets(&group, &[Offset::new(TOPIC, 0, 7)])).unwrap_err();
                assert_eq!(refusal.code(), Some(error.code()));
            });
        }
    });
}

#[test]
fn a_partition_that_may_not_be_added_fails_the_commit() {
    let cluster = cluster(2, 2);
    cluster.set_transaction_version(V1);
    assert_aborts(&cluster, &[], "TopicAuthorizationFailed", |transaction| {
        cluster.on(ApiKey::AddPartitionsToTxn).fail(TopicAuthorizationFailed);
        send_unwatched(transaction, 1);
    });
}

#[test]
fn a_transaction_that_the_broker_timed_out_does_not_commit() {
    in_both_generations(|cluster, _| {
        for sends_again in [false, true] {
            let mut producer = transactional(cluster, &[]);
            let transaction = begin_written(&mut producer, "slow");
            cluster.time_out_transactions();
            if sends_again {
                send_unwatched(&transaction, 0);
            }
            assert_eq!(finish(transaction.commit()).unwrap_err().fate(), Fate::NotWritten);
            assert!(committed(cluster).is_empty());
        }
    });
}

#[test]
fn a_producer_whose_id_the_coordinator_has_forgotten_is_finished() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        commit_one(&mut producer, "first");
        cluster.forget_transactional_ids();
        assert_eq!(finish(begin_with(&mut producer, "forgotten").commit()).unwrap_err().fate(), Fate::NotWritten);
        assert_error(&finish(producer.begin()).unwrap_err(), ErrorKind::Fenced, &["InvalidProducerIdMapping"]);
        assert_eq!(committed(cluster), ["first"]);
    });
}

#[test]
fn a_begin_that_is_refused_says_why_and_may_be_tried_again() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        for api in [ApiKey::FindCoordinator, ApiKey::InitProducerId] {
            cluster.on(api).once().fail(TransactionalIdAuthorizationFailed);
            assert_error(&finish(producer.begin()).unwrap_err(), ErrorKind::Authorization, &["billing"]);
        }
        commit_one(&mut producer, "granted");

        let mut producer = transactional(cluster, &[("transaction.timeout.ms", "2000000000")]);
        assert_error(&finish(producer.begin()).unwrap_err(), ErrorKind::Broker, &["transaction.timeout.ms"]);
    });
}

#[test]
fn a_begin_without_a_cluster_ends_with_max_block_and_names_the_address() {
    let cluster = cluster(1, 1);
    cluster.stop(0);
    let config = config(&cluster, &[("transactional.id", "billing"), ("max.block.ms", "50")]);
    let mut producer = TransactionalProducer::new(config).unwrap();
    eventually(|| finish(producer.begin()).unwrap_err().to_string().contains(&cluster.bootstrap()));
}

#[test]
fn every_request_survives_passing_errors_and_lost_messages() {
    use ApiKey::*;
    in_both_generations(|cluster, _| {
        for api in
            [FindCoordinator, InitProducerId, AddPartitionsToTxn, Produce, AddOffsetsToTxn, TxnOffsetCommit, EndTxn]
        {
            println!("striking {api:?}");
            cluster.on(api).once().drop_request();
            for error in [CoordinatorLoadInProgress, NotCoordinator, CoordinatorNotAvailable] {
                cluster.on(api).once().fail(error);
            }
            if api != FindCoordinator {
                cluster.on(api).once().fail(ConcurrentTransactions);
            }
            cluster.on(api).once().drop_reply();

            let (before, mut producer) = (committed(cluster).len(), transactional(cluster, &[]));
            let transaction = begin_with(&mut producer, "x");
            finish(transaction.send_offsets(&Group::new("readers"), &[Offset::new(TOPIC, 0, before as i64)])).unwrap();
            finish(transaction.commit()).unwrap();
            commit_one(&mut producer, "x");
            assert_eq!(committed(cluster).len(), before + 2);
            assert_eq!(cluster.committed_offset("readers", TOPIC, 0), Some(before as i64));
            cluster.clear_faults();
        }
    });
}

#[test]
fn a_transaction_follows_its_coordinator_and_its_leaders() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let transaction = begin_written(&mut producer, "a");
        cluster.move_coordinator(1);
        finish(transaction.enqueue(record("c").partition(1))).and(finish(transaction.commit())).unwrap();

        let transaction = begin_written(&mut producer, "b");
        cluster.stop(1);
        finish(transaction.enqueue(record("d").partition(1))).and(finish(transaction.commit())).unwrap();
        assert_eq!(committed(cluster), ["a", "b", "c", "d"]);
    });
}

#[test]
fn a_delayed_end_never_ends_a_later_transaction() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[("request.timeout.ms", "200")]);
        for commit_first in [true, false] {
            let end = |it: Transaction<'_>, commit| if commit { finish(it.commit()) } else { finish(it.abort()) };
            let transaction = begin_written(&mut producer, &format!("first, committed: {commit_first}"));
            let delayed = cluster.on(ApiKey::EndTxn).once().hold();
            end(transaction, commit_first).unwrap();

            let transaction = begin_written(&mut producer, &format!("second, committed: {}", !commit_first));
            delayed.release();
            end(transaction, !commit_first).unwrap();
        }
        assert_eq!(committed(cluster), ["first, committed: true", "second, committed: true"]);
    });
}

#[test]
fn a_delayed_record_of_an_aborted_transaction_never_joins_a_later_one() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[("request.timeout.ms", "200")]);
        let delayed = cluster.on(ApiKey::Produce).once().hold();
        let transaction = begin_with(&mut producer, "aborted");
        delayed.wait_for_hits(1);
        finish(transaction.abort()).unwrap();

        let transaction = begin_written(&mut producer, "committed");
        delayed.release();
        finish(transaction.commit()).unwrap();
        assert_eq!(committed(cluster), ["committed"]);
    });
}

#[test]
fn a_commit_without_a_verdict_is_reported_as_unknown_and_never_followed_by_an_abort() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[("max.block.ms", "200")]);
        eventually(|| finish(producer.begin()).is_ok());
        let transaction = begin_with(&mut producer, "unknown");
        let held = cluster.on(ApiKey::EndTxn).hold();
        assert_eq!(finish(transaction.commit()).unwrap_err().fate(), Fate::PossiblyWritten);
        finish(producer.begin()).unwrap_err();

        held.release();
        eventually(|| finish(producer.begin()).is_ok());
        assert_eq!(committed(cluster), ["unknown"]);
    });
}

#[test]
fn only_a_clean_reply_means_committed() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        cluster.on(ApiKey::EndTxn).once().fail_after_applying(UnknownServerError);
        let error = finish(begin_with(&mut producer, "x").commit()).unwrap_err();
        assert_eq!((error.code(), error.fate()), (Some(-1), Fate::PossiblyWritten));
    });
}

#[test]
fn a_commit_that_is_fenced_on_its_second_try_is_unknown() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        cluster.on(ApiKey::EndTxn).once().drop_reply();
        cluster.on(ApiKey::EndTxn).once().fail(ProducerFenced);
        let error = finish(begin_with(&mut producer, "x").commit()).unwrap_err();
        assert_eq!((error.kind(), error.fate()), (ErrorKind::Fenced, Fate::PossiblyWritten));
    });
}

#[test]
fn close_keeps_its_deadline_when_a_transaction_cannot_be_aborted() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let transaction = begin_written(&mut producer, "open");
        cluster.on_any().hold();
        drop(transaction);
        finish(producer.close(Duration::from_millis(50))).unwrap();
    });
}

#[test]
fn close_fails_if_it_cuts_off_a_commit_that_nobody_waits_for() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let (transaction, held) = (begin_written(&mut producer, "x"), cluster.on(ApiKey::EndTxn).hold());
        drop(start(transaction.commit()));
        held.wait_for_hits(1);
        assert_eq!(finish(producer.close(Duration::ZERO)).unwrap_err().fate(), Fate::PossiblyWritten);
    });
}

#[test]
fn the_next_begin_reports_a_failed_commit_that_nobody_waited_for() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let held = cluster.on(ApiKey::EndTxn).hold();
        let transaction = begin_written(&mut producer, "aborted");
        transaction.send_blocking(record("refused").timestamp(-5)).unwrap_err();
        drop(start(transaction.commit()));
        held.release();
        assert_eq!(producer.begin_blocking().unwrap_err().kind(), ErrorKind::Aborted);
        commit_one(&mut producer, "next");
        assert_eq!(committed(cluster), ["next"]);
    });
}
