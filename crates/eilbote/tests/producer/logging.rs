//! A loss that nobody hears of is logged, and whoever takes the log cannot stop the producer.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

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

#[test]
fn losses_that_come_too_soon_for_a_line_are_counted_in_a_later_one() {
    logged_by(
        |cluster| {
            let settings = [("delivery.timeout.ms", "200"), ("metadata.max.idle.ms", "1000")];
            let producer = Box::leak(Box::new(producer(cluster, &settings)));
            (0..50).for_each(|_| producer.try_enqueue(Record::to("missing")).unwrap());
            producer.flush_blocking().unwrap_err();
            std::thread::sleep(Duration::from_secs(2));
        },
        |_, err| assert!(err.contains("49 more record(s)") && err.contains("that the topic exists"), "{err}"),
    );
}

#[test]
fn a_subscriber_may_send_its_lines_through_the_producer_during_an_outage() {
    static LOGGED: AtomicBool = AtomicBool::new(false);

    struct Appender(&'static Producer);

    impl Write for Appender {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            LOGGED.store(true, Ordering::Relaxed);
            let _ = self.0.enqueue_blocking(Record::to("logs").value(line));
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let scenario = || {
        let cluster = cluster(1, 1);
        cluster.create_topic("logs", 1);
        let producer = undropped(&cluster);
        tracing_subscriber::fmt().with_writer(move || Appender(producer)).init();
        let outage = cluster.on_any().drop_request();
        let delivery = producer.try_send(record("x")).unwrap();
        eventually(|| LOGGED.load(Ordering::Relaxed));
        outage.clear();

        finish(delivery).unwrap();
        eventually(|| cluster.end_offset("logs", 0) > 0);
        in_time(|| producer.close_blocking(PATIENCE)).unwrap();
    };
    in_a_process(scenario, |_, _| {});
}

/// Loses a record, which is logged, and goes on to send, flush, close and drop once `log_is_stuck`.
fn assert_a_stuck_log_stops_nothing(log_is_stuck: fn() -> bool) {
    in_time(move || {
        let cluster = cluster(1, 1);
        for closing in [true, false] {
            let producer = producer(&cluster, &[]);
            let refusing = refuse_records(&cluster);
            lose(&producer, 1);
            eventually(log_is_stuck);
            refusing.clear();
            cluster.on(ApiKey::Produce).once().drop_request();
            producer.send_blocking(record("x")).unwrap().wait().unwrap();
            assert_error(&producer.flush_blocking().unwrap_err(), ErrorKind::RecordsFailed, &[]);
            // Without a close, the drop has the loss to log.
            if closing {
                producer.close_blocking(Duration::from_secs(1)).unwrap_err();
            }
        }
    });
}

#[test]
fn a_subscriber_that_blocks_stops_nothing() {
    static STUCK: AtomicBool = AtomicBool::new(false);
    let scenario = || {
        let never = || -> io::Sink {
            STUCK.store(true, Ordering::Relaxed);
            loop {
                thread::park();
            }
        };
        tracing_subscriber::fmt().with_writer(never).init();
        assert_a_stuck_log_stops_nothing(|| STUCK.load(Ordering::Relaxed));
    };
    in_a_process(scenario, |_, _| {});
}

#[test]
fn a_full_pipe_on_standard_error_stops_nothing() {
    with_standard_error_blocked(|| assert_a_stuck_log_stops_nothing(|| true));
}
