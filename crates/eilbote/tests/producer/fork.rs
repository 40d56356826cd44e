//! A forked child has the parent's handles but none of their threads.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::*;

/// Lets `child` use `handles` in a fork of this process and drop them. The parent gets its own back.
#[track_caller]
fn in_a_fork<T>(handles: T, child: impl FnOnce(T)) -> T {
    // SAFETY: The child uses only the allocator, which libc keeps usable across a fork, and what is under test. It
    // touches none of the cluster's locks, and never returns into the test harness.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // SAFETY: This only sets a timer, whose signal ends a child that hangs.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
        let failed = catch_unwind(AssertUnwindSafe(|| child(handles))).is_err();
        // SAFETY: It ends the process without running the parent's destructors.
        unsafe { libc::_exit(failed.into()) }
    }
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    assert!(pid > 0 && unsafe { libc::waitpid(pid, &mut status, 0) } == pid);
    assert!(libc::WIFEXITED(status), "the child hung or crashed, with signal {}", libc::WTERMSIG(status));
    assert_eq!(libc::WEXITSTATUS(status), 0, "the child panicked");
    handles
}

#[track_caller]
fn assert_names_the_fork<T>(result: Result<T>) {
    assert_error(&result.err().expect("the call succeeded in the child"), ErrorKind::Crashed, &["fork"]);
}

/// A drop that tried to deliver in the child would outlast the test's patience.
const PATIENT_DROP: (&str, &str) = ("drop.timeout.ms", "100000");

#[test]
fn in_a_child_every_call_on_the_parents_producer_fails_and_the_parent_goes_on() {
    let scenario = || {
        let cluster = cluster(1, 1);
        let producer = producer(&cluster, &[LINGER, PATIENT_DROP]);
        let deliveries = [0, 1, 2].map(|number| producer.try_send(record(number)).unwrap());
        let (producer, _deliveries) = in_a_fork((producer, deliveries), |(producer, [waited, awaited, mut tried])| {
            for record in [record("child"), Record::to("other")] {
                assert_names_the_fork(producer.try_enqueue(&record));
                assert_names_the_fork(producer.send_blocking(&record));
                assert_names_the_fork(finish(producer.send_with(&record, drop)));
            }
            assert_names_the_fork(producer.partition_count_blocking(TOPIC));
            assert_names_the_fork(producer.flush_blocking());
            assert_names_the_fork(finish(producer.flush_since(producer.mark())));
            assert_names_the_fork(waited.wait());
            assert_names_the_fork(finish(awaited));
            assert_names_the_fork(tried.try_wait().expect("a result"));
            assert_names_the_fork(producer.close_blocking(10 * PATIENCE));
        });
        finish(producer.enqueue(record(3))).and(finish(producer.flush())).unwrap();
        assert_eq!(values(&cluster, 0), numbers(0..4));
    };
    in_a_process(scenario, |_, _| {});
}

#[test]
fn a_child_drops_the_parents_producer_at_once_and_can_start_its_own() {
    let scenario = || {
        let cluster = cluster(1, 1);
        let (producer, config) = (producer(&cluster, &[LINGER, PATIENT_DROP]), config(&cluster, &[]));
        producer.try_enqueue(record("parent")).unwrap();
        let producer = in_a_fork(producer, |inherited| {
            drop(inherited);
            let own = Producer::new(config).unwrap();
            deliver(&own, record("child")).unwrap();
            own.close_blocking(PATIENCE).unwrap();
        });
        finish(producer.flush()).unwrap();
        assert_eq!(values(&cluster, 0), ["child", "parent"]);
    };
    in_a_process(scenario, |_, _| {});
}

#[test]
fn a_child_cannot_end_the_parents_transaction() {
    let scenario = || {
        let cluster = cluster(1, 2);
        let mut producer = transactional(&cluster, &[]);
        let transaction = in_a_fork(begin_written(&mut producer, "parent"), |transaction| {
            assert_names_the_fork(transaction.try_enqueue(record("child")));
            assert_names_the_fork(transaction.commit_blocking());
        });
        finish(transaction.commit()).unwrap();
        in_a_fork(producer, |mut producer| assert_names_the_fork(producer.begin_blocking()));
        assert_eq!(committed(&cluster), ["parent"]);
    };
    in_a_process(scenario, |_, _| {});
}

#[cfg(feature = "spool")]
#[test]
fn in_a_child_every_call_on_the_parents_spool_fails_and_the_parent_goes_on() {
    let scenario = || {
        let (cluster, dir) = (cluster(1, 1), tempfile::tempdir().unwrap());
        let spool = eilbote::Spool::open(&dir, config(&cluster, &[PATIENT_DROP])).unwrap();
        let held = cluster.on(ApiKey::Produce).hold();
        spool.enqueue_blocking(record(0)).unwrap();
        let spool = in_a_fork(spool, |spool| {
            assert_names_the_fork(spool.try_enqueue(record("child")));
            assert_names_the_fork(spool.send_blocking(record("child")));
            assert_names_the_fork(finish(spool.enqueue(record("child"))));
            assert_names_the_fork(spool.sync_blocking());
            assert_names_the_fork(spool.flush_blocking());
            assert_names_the_fork(spool.close_blocking(10 * PATIENCE));
        });
        let spool = in_a_fork(spool, drop);
        held.release();
        spool.enqueue_blocking(record(1)).and(finish(spool.flush())).unwrap();
        assert_eq!(values(&cluster, 0), numbers(0..2));
    };
    in_a_process(scenario, |_, _| {});
}
