//! A `try_` send to a topic that is not known yet is accepted, and is then a record like any other.

use std::sync::{Mutex, mpsc};
use std::thread;

use eilbote::{Interceptor, Partitioner, Partitions};

use crate::support::*;

fn try_numbers(producer: &Producer, numbers: std::ops::Range<usize>) {
    numbers.for_each(|number| producer.try_enqueue(record(number)).unwrap());
}

#[test]
fn each_try_send_is_accepted_at_start_up_and_reports_as_usual() {
    struct Outcomes(mpsc::Sender<Option<i64>>);

    impl Interceptor for Outcomes {
        fn on_outcome(&self, topic: &str, outcome: &Result<Ack>) {
            self.0.send(outcome.as_ref().ok().filter(|_| topic == TOPIC).and_then(|ack| ack.offset)).unwrap();
        }
    }

    let (cluster, (seen, outcomes), (heard, callbacks)) = (cluster(1, 1), mpsc::channel(), mpsc::channel());
    let producer = Producer::new(config(&cluster, &[]).interceptor(Outcomes(seen)).clone()).unwrap();
    let held = cluster.on(ApiKey::Metadata).hold();
    let delivery = producer.try_send(record(0).key("key").header("name", "value").timestamp(17)).unwrap();
    producer.try_enqueue(record(1)).unwrap();
    producer.try_send_with(record(2), move |result| heard.send(result).unwrap()).unwrap();
    assert_eq!(producer.stats().pending, 3);
    held.release();

    let ack = finish(delivery).unwrap();
    assert_eq!((ack.partition, ack.offset, ack.timestamp), (0, Some(0), 17));
    finish(producer.flush()).unwrap();
    assert_eq!(callbacks.try_recv().unwrap().unwrap().offset, Some(2));
    assert_eq!(Vec::from_iter(outcomes.try_iter()), [0, 1, 2].map(Some));
    let first = &cluster.records(TOPIC, 0)[0];
    assert_eq!(first.key.as_deref(), Some(&b"key"[..]));
    assert_eq!(first.headers, [("name".into(), Some(b"value".into()))]);
    assert_eq!((producer.stats().pending, producer.stats().written), (0, 3));
    eventually(|| producer.stats().memory_used == 0);
}

#[test]
fn a_rare_sender_has_every_try_send_accepted() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SOON_IDLE, OFTEN_REFRESHED]);
    for number in 0..3 {
        stay_idle();
        finish(producer.try_send(record(number)).unwrap()).unwrap();
    }
    assert_eq!(values(cluster, 0), numbers(0..3));
}

#[test]
fn keys_are_placed_as_if_the_topic_had_been_known() {
    let cluster = cluster(1, 7);
    let (cold, warm) = (cold_producer(&cluster, &[]), producer(&cluster, &[]));
    let keyed = |number: usize| record("x").key(number.to_string());
    let held = cluster.on(ApiKey::Metadata).hold();
    let deliveries: Vec<_> = (0..50).map(|number| cold.try_send(keyed(number)).unwrap()).collect();
    held.release();
    for (number, delivery) in deliveries.into_iter().enumerate() {
        assert_eq!(finish(delivery).unwrap().partition, deliver(&warm, keyed(number)).unwrap().partition);
    }
}

#[test]
fn unknown_topics_get_a_quarter_of_the_buffer_and_the_error_names_the_missing_metadata() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[("buffer.memory", "1000000")]);
    let missing = ["late", "later"].map(|topic| Record::to(topic).value(&[0; 1000]));
    let accepted = (0..1000).take_while(|number| producer.try_enqueue(&missing[number % 2]).is_ok()).count();
    assert!((80..=250).contains(&accepted), "{accepted}");
    let error = producer.try_enqueue(&missing[accepted % 2]).unwrap_err();
    assert_error(&error, ErrorKind::BufferFull, &["metadata", "late", "not written"]);
    assert!((accepted * 1000..=250_000).contains(&producer.stats().memory_used));
    deliver(producer, Record::to(TOPIC).value(vec![0; 400_000])).unwrap();

    ["late", "later"].into_iter().for_each(|topic| cluster.create_topic(topic, 1));
    finish(producer.flush()).unwrap();
    assert_eq!(cluster.end_offset("late", 0) + cluster.end_offset("later", 0), accepted as i64);
}

#[test]
fn later_sends_stay_behind_them() {
    let cluster = cluster(1, 1);
    let (producer, held) = (cold_producer(&cluster, &[]), cluster.on(ApiKey::Metadata).hold());
    try_numbers(&producer, 0..2000);
    let waiting = start(producer.enqueue(record(2000)));
    held.release();
    finish(waiting).unwrap();
    try_numbers(&producer, 2001..2100);
    finish(producer.flush()).unwrap();
    assert_eq!(values(&cluster, 0), numbers(0..2100));
}

#[test]
fn try_sends_keep_their_order_while_the_metadata_arrives() {
    for _ in 0..10 {
        let cluster = cluster(1, 1);
        let (producer, mut sent) = (cold_producer(&cluster, &[]), 0);
        eventually(|| {
            try_numbers(&producer, sent..sent + 20);
            sent += 20;
            cluster.end_offset(TOPIC, 0) > 0 || sent > 10_000
        });
        finish(producer.flush()).unwrap();
        assert_eq!(values(&cluster, 0), numbers(0..sent));
    }
}

#[test]
fn a_flush_and_a_close_wait_for_them() {
    for closing in [false, true] {
        let cluster = cluster(1, 1);
        let (producer, held) = (cold_producer(&cluster, &[LINGER]), cluster.on(ApiKey::Metadata).hold());
        try_numbers(&producer, 0..3);
        let mut end = start(async { if closing { producer.close(PATIENCE).await } else { producer.flush().await } });
        held.wait_for_hits(1);
        assert!(is_pending(&mut end));
        held.release();
        finish(end).unwrap();
        assert_eq!(values(&cluster, 0), numbers(0..3));
    }
}

#[test]
fn dropping_the_producer_delivers_them() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[LINGER, ("drop.timeout.ms", "20000")]);
    try_numbers(&producer, 0..3);
    in_time(|| drop(producer));
    assert_eq!(values(&cluster, 0), numbers(0..3));
}

#[test]
fn a_close_that_runs_out_of_time_fails_them_as_not_written() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[]);
    let delivery = producer.try_send(Record::to("missing")).unwrap();
    assert_error(&finish(producer.close(Duration::from_millis(50))).unwrap_err(), ErrorKind::RecordsFailed, &[]);
    assert_eq!(finish(delivery).unwrap_err().fate(), Fate::NotWritten);
    assert_eq!((producer.stats().pending, producer.stats().not_written), (0, 1));
}

#[test]
fn they_expire_with_the_cause() {
    let Rig { producer, .. } = &Rig::start(1, 1, &[("delivery.timeout.ms", "1000")]);
    let delivery = producer.try_send(Record::to("missing")).unwrap();
    producer.try_enqueue(Record::to("missing")).unwrap();
    assert_error(&finish(delivery).unwrap_err(), ErrorKind::Expired, &["missing", "UnknownTopic", "not written"]);
    assert_error(&finish(producer.flush()).unwrap_err(), ErrorKind::RecordsFailed, &["UnknownTopic"]);
    assert_eq!((producer.stats().pending, producer.stats().not_written), (0, 2));
    eventually(|| producer.stats().memory_used == 0);
}

#[test]
fn they_fail_at_once_if_waiting_cannot_help() {
    let cluster = cluster(1, 1);
    cluster.on(ApiKey::Metadata).fail(ResponseError::TopicAuthorizationFailed);
    let producer = cold_producer(&cluster, &[]);
    let delivery = producer.try_send(record("x")).unwrap();
    assert_error(&finish(delivery).unwrap_err(), ErrorKind::Authorization, &[TOPIC, "not written"]);
}

#[test]
fn one_for_a_partition_that_the_topic_lacks_fails_alone() {
    let cluster = cluster(1, 1);
    let (producer, held) = (cold_producer(&cluster, &[]), cluster.on(ApiKey::Metadata).hold());
    let [stray, next] = [5, 0].map(|partition| producer.try_send(record(partition).partition(partition)).unwrap());
    held.release();
    assert_error(&finish(stray).unwrap_err(), ErrorKind::UnknownPartition, &["not written"]);
    assert_eq!(finish(next).unwrap().offset, Some(0));
}

#[test]
fn in_strict_mode_nothing_lands_behind_one_that_failed() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[STRICT, ("delivery.timeout.ms", "1000")]);
    let late = || Record::to("late").value("x");
    assert_error(&finish(producer.try_send(late()).unwrap()).unwrap_err(), ErrorKind::Expired, &[]);
    cluster.create_topic("late", 1);
    assert_error(&deliver(&producer, late()).unwrap_err(), ErrorKind::Halted, &["resume"]);
    producer.resume("late");
    assert_eq!(deliver(&producer, late()).unwrap().offset, Some(0));
}

#[test]
fn a_commit_covers_them_and_an_abort_drops_them() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[]);
        let transaction = finish(producer.begin()).unwrap();
        let aborted = transaction.try_send(Record::to("late").value("aborted")).unwrap();
        finish(transaction.abort()).unwrap();
        assert_eq!(finish(aborted).unwrap_err().fate(), Fate::NotWritten);

        let transaction = finish(producer.begin()).unwrap();
        transaction.try_enqueue(Record::to("late").value("committed")).unwrap();
        let commit = start(transaction.commit());
        cluster.create_topic("late", 1);
        finish(commit).unwrap();
        assert_eq!(cluster.records("late", 0).len(), 1);
        assert_eq!(cluster.committed_records("late", 0)[0].text(), "committed");
    });
}

#[test]
fn one_that_fails_makes_the_commit_fail() {
    in_both_generations(|cluster, _| {
        cluster.on(ApiKey::Metadata).topic("secret").fail(ResponseError::TopicAuthorizationFailed);
        let mut producer = transactional(cluster, &[]);
        let transaction = begin_written(&mut producer, "x");
        transaction.try_enqueue(Record::to("secret")).unwrap();
        let error = finish(transaction.commit()).unwrap_err();
        assert!(error.fate() == Fate::NotWritten && error.to_string().contains("secret"), "{error}");
        commit_one(&mut producer, "next");
        assert_eq!(committed(cluster), ["next"]);
    });
}

#[test]
fn a_partitioner_places_each_once_and_never_on_the_senders_thread() {
    static THREADS: Mutex<Vec<Option<String>>> = Mutex::new(Vec::new());

    struct Last;

    impl Partitioner for Last {
        fn partition(&self, _: &Record<'_>, partitions: Partitions<'_>) -> Option<i32> {
            THREADS.lock().unwrap().push(thread::current().name().map(Into::into));
            Some(partitions.count() - 1)
        }
    }

    let cluster = cluster(1, 3);
    let producer = Producer::new(config(&cluster, &[]).partitioner(Last).clone()).unwrap();
    let held = cluster.on(ApiKey::Metadata).hold();
    try_numbers(&producer, 0..10);
    held.release();
    // Nobody calls the producer, so it has to find a thread for this by itself.
    eventually(|| cluster.end_offset(TOPIC, 2) == 10);
    assert_eq!(values(&cluster, 2), numbers(0..10));
    let threads = THREADS.lock().unwrap();
    assert!(threads.len() == 10 && !threads.contains(&Some("eilbote-sender".into())), "{threads:?}");
}

#[test]
fn none_is_declined_while_the_last_staged_one_moves_on() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    for topic in (0..150).map(|number| format!("topic-{number}")) {
        cluster.create_topic(&topic, 1);
        (0..2000).for_each(|_| producer.try_enqueue(Record::to(&*topic).value("x")).unwrap());
        finish(producer.flush()).unwrap();
    }
}

#[test]
fn a_refusal_is_not_held_against_a_later_one() {
    let cluster = cluster(1, 1);
    cluster.on(ApiKey::Metadata).topic("secret").times(1).fail(ResponseError::TopicAuthorizationFailed);
    cluster.create_topic("secret", 1);
    let (producer, secret) = (cold_producer(&cluster, &[]), Record::to("secret"));
    assert_error(&finish(producer.try_send(&secret).unwrap()).unwrap_err(), ErrorKind::Authorization, &[]);
    thread::sleep(Duration::from_millis(1100));
    finish(producer.try_send(&secret).unwrap()).unwrap();
}

#[test]
fn in_strict_mode_none_lands_behind_a_waiting_send_that_is_refused() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[STRICT, ("max.block.ms", "200")]);
    let late = || Record::to("late").value("x");
    let waiting = start(producer.enqueue(late()));
    let behind = producer.try_send(late()).unwrap();
    assert_error(&finish(waiting).unwrap_err(), ErrorKind::NoMetadata, &[]);
    cluster.create_topic("late", 1);
    assert_error(&finish(behind).unwrap_err(), ErrorKind::Halted, &[]);
    assert_eq!(cluster.end_offset("late", 0), 0);
}
