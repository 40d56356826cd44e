use std::sync::mpsc;

use crate::support::*;

/// Each of its parts tells its number.
fn numbered(number: usize) -> Record<'static> {
    let record = record(format_args!("payload {number:200}")).key(format!("payload key {number}"));
    record.header("number", format!("payload {number}")).null_header("null").timestamp(1000 + number as i64)
}

fn keyless(number: usize) -> Record<'static> {
    let mut record = numbered(number);
    record.key = None;
    record
}

fn collect(producer: &Producer) -> Vec<Record<'static>> {
    finish(producer.flush()).unwrap_err();
    producer.take_failures().records().map(|(record, _)| record.into_owned()).collect()
}

#[test]
fn each_record_of_a_batch_comes_back_once_by_the_way_that_it_was_sent() {
    for codec in ["none", "gzip", "snappy", "lz4"] {
        let cluster = cluster(1, 1);
        let producer = producer(&cluster, &[LINGER, ("compression.type", codec)]);
        refuse_records(&cluster);
        let (mut deliveries, (sender, called)) = (Vec::new(), mpsc::channel());
        for number in 0..150 {
            let sender = sender.clone();
            match number % 3 {
                0 => deliveries.push(producer.send_blocking(numbered(number)).unwrap()),
                1 => producer.send_with_blocking(numbered(number), move |result| sender.send(result).unwrap()).unwrap(),
                _ => producer.enqueue_blocking(numbered(number)).unwrap(),
            }
        }
        finish(producer.flush()).unwrap_err();
        let owned = |result: Result<Ack>| result.unwrap_err().record().unwrap().into_owned();
        let every_third = |first| Vec::from_iter((first..150).step_by(3).map(numbered));
        assert_eq!(Vec::from_iter(deliveries.into_iter().map(finish).map(owned)), every_third(0), "{codec}");
        assert_eq!(Vec::from_iter(called.try_iter().map(owned)), every_third(1), "{codec}");
        assert_eq!(collect(&producer), every_third(2), "{codec}");
    }
}

#[test]
fn a_record_that_is_too_large_comes_back_from_a_batch_that_was_split() {
    let cluster = cluster(1, 1);
    cluster.configure_topic(TOPIC, &[("max.message.bytes", "2000")]);
    let producer = producer(&cluster, &[LINGER]);
    let large = numbered(7).value(vec![b'x'; 3000]);
    (0..20).for_each(|it| producer.enqueue_blocking(if it == 7 { large.clone() } else { numbered(it) }).unwrap());
    assert_eq!(collect(&producer), [large]);
    assert_eq!(cluster.records(TOPIC, 0).len(), 19);
}

#[test]
fn invalid_records_come_back_in_order_and_so_do_the_others_if_they_fail_later() {
    for others_fail in [false, true] {
        let cluster = cluster(1, 1);
        cluster.configure_topic(TOPIC, &[("cleanup.policy", "compact")]);
        let producer = producer(&cluster, &[LINGER, ("compression.type", "lz4")]);
        if others_fail {
            cluster.on(ApiKey::Produce).skip(1).fail(ResponseError::PolicyViolation);
        }
        let records =
            Vec::from_iter((0..12).map(|it| if [0, 4, 5, 9].contains(&it) { keyless(it) } else { numbered(it) }));
        records.iter().for_each(|record| producer.enqueue_blocking(record).unwrap());
        finish(producer.flush()).unwrap_err();
        let failures = producer.take_failures();
        assert!(failures.records().all(|(record, error)| error.is_record_fault() == record.key.is_none()));
        let expected = records.into_iter().filter(|record| others_fail || record.key.is_none());
        assert_eq!(Vec::from_iter(failures.records().map(|(record, _)| record)), Vec::from_iter(expected));
    }
}

#[test]
fn staged_records_come_back_however_many_they_are() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[LINGER]);
    cluster.on(ApiKey::Metadata).hold();
    let delivery = producer.try_send(keyless(0)).unwrap();
    let records = Vec::from_iter((1..1500).map(numbered));
    records.iter().for_each(|record| producer.try_enqueue(record).unwrap());
    finish(producer.close(Duration::ZERO)).unwrap_err();
    assert_eq!(finish(delivery).unwrap_err().record(), Some(keyless(0)));
    assert!(collect(&producer) == records);
}

#[test]
fn the_records_that_are_kept_have_a_limit_and_leave_the_buffer_free() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[SMALL_BUFFER, ("batch.size", "4000")]);
    refuse_records(&cluster);
    for _ in 0..2 {
        (0..500).for_each(|_| producer.enqueue_blocking(kilobyte()).unwrap());
        finish(producer.flush()).unwrap_err();
        eventually(|| producer.stats().memory_used == 0);
        assert_eq!(deliver(&producer, kilobyte()).unwrap_err().record(), None);
        let failures = producer.take_failures();
        assert_eq!(failures.not_written, 500);
        assert!((40..70).contains(&failures.records().count()), "{}", failures.records().count());
    }
}

#[test]
fn a_failure_that_was_reported_holds_no_memory() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[SMALL_BUFFER]);
    refuse_records(&cluster);
    for _ in 0..30 {
        assert!(deliver(&producer, record("x".repeat(8000))).unwrap_err().record().is_some());
    }
}

#[test]
fn nothing_prints_a_payload() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[]);
    refuse_records(&cluster);
    let error = deliver(&producer, numbered(1)).unwrap_err();
    producer.enqueue_blocking(numbered(2)).unwrap();
    let (flush, failures) = (finish(producer.flush()).unwrap_err(), producer.take_failures());
    assert!(error.record().is_some() && failures.records().count() == 1);
    let text = format!("{error} {error:#?} {flush} {flush:#?} {failures:?}");
    assert!(!text.contains("payload") && !text.contains("112, 97, 121"), "{text}");
}
