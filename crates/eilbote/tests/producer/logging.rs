//! A loss that nobody hears of is logged.

use crate::support::*;

/// Runs `scenario` against a cluster that refuses all records, and lets `check` see standard output and error.
fn logged_by(scenario: impl FnOnce(&TestCluster), check: impl FnOnce(&str, &str)) {
    let run = || {
        let cluster = cluster(1, 1);
        refuse_records(&cluster);
        scenario(&cluster);
    };
    in_a_process(run, check);
}

/// Keeps the producer from ever being dropped, which would log too.
fn undropped(cluster: &TestCluster) -> &'static Producer {
    Box::leak(Box::new(producer(cluster, &[])))
}

fn lose(producer: &Producer, records: usize) {
    for _ in 0..records {
        producer.enqueue_blocking(record("x")).unwrap();
        producer.flush_blocking().unwrap_err();
    }
}

#[test]
fn a_loss_goes_to_standard_error_if_nothing_subscribes() {
    logged_by(
        |cluster| lose(undropped(cluster), 1),
        |_, err| assert!(err.starts_with("eilbote: 1 record") && err.contains("PolicyViolation"), "{err}"),
    );
}

#[test]
fn a_loss_goes_to_the_tracing_subscriber_if_there_is_one() {
    logged_by(
        |cluster| {
            tracing_subscriber::fmt().init();
            lose(undropped(cluster), 1);
        },
        |out, err| assert!(out.contains("ERROR") && out.contains("PolicyViolation") && err.is_empty(), "{out}{err}"),
    );
}

#[test]
fn a_loss_is_logged_when_its_delivery_is_dropped_unread() {
    logged_by(
        |cluster| {
            let producer = undropped(cluster);
            let _unread = producer.send_blocking(record("x")).unwrap();
            producer.flush_blocking().unwrap_err();
            producer.close_blocking(PATIENCE).unwrap_err();
        },
        |_, err| assert!(err.contains("PolicyViolation"), "{err}"),
    );
}

#[test]
fn a_loss_that_was_reported_is_not_logged() {
    logged_by(
        |cluster| {
            let producer = producer(cluster, &[]);
            deliver(&producer, record("x")).unwrap_err();
            producer.send_with_blocking(record("x"), drop).unwrap();
            producer.flush_blocking().unwrap();
        },
        |_, err| assert_eq!(err, ""),
    );
}

#[test]
fn many_losses_make_few_lines_and_the_drop_gives_the_total() {
    logged_by(
        |cluster| lose(&producer(cluster, &[]), 200),
        |_, err| assert!(err.lines().count() < 100 && err.lines().last().unwrap().contains("200 records"), "{err}"),
    );
}
