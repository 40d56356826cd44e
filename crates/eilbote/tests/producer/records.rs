//! What is sent is what is stored.

use std::time::UNIX_EPOCH;

use eilbote_wire::codec::Codec;

use crate::support::*;

#[test]
fn null_and_empty_stay_apart() {
    let rig = Rig::start(1, 1, &[]);
    let parts = [None, Some(""), Some("null")].map(|part| part.map(|text| text.as_bytes().to_vec()));
    let pairs: Vec<_> =
        parts.iter().flat_map(|key| parts.iter().map(move |value| (key.clone(), value.clone()))).collect();
    for (key, value) in &pairs {
        let mut record = Record::to(TOPIC);
        (record.key, record.value) = (key.clone().map(Into::into), value.clone().map(Into::into));
        deliver(&rig.producer, record).unwrap();
    }
    let stored: Vec<_> = rig.cluster.records(TOPIC, 0).into_iter().map(|it| (it.key, it.value)).collect();
    assert_eq!(stored, pairs);
}

#[test]
fn headers_keep_their_order_their_duplicates_and_their_nulls() {
    let rig = Rig::start(1, 1, &[]);
    let mut headers = vec![("b".to_owned(), Some(vec![0, 255])), ("ä".into(), None), (String::new(), Some(Vec::new()))];
    headers.extend((0..200).map(|number| ("b".to_owned(), Some(vec![number]))));
    for count in [0, 1, 3, 4, 5, headers.len()] {
        let record = headers[..count].iter().fold(record("x"), |record, (name, value)| match value {
            Some(value) => record.header(name, value),
            None => record.null_header(name),
        });
        deliver(&rig.producer, record).unwrap();
        assert_eq!(rig.cluster.records(TOPIC, 0).pop().unwrap().headers, headers[..count]);
    }
}

#[test]
fn timestamps_may_go_back_and_forth_within_a_batch() {
    let mut rig = Rig::start(1, 1, &[LINGER]);
    let timestamps = [1_700_000_000_000, 0, 1_700_000_000_001, 5];
    let sent = timestamps.map(|timestamp| rig.send_as(|record| record.timestamp(timestamp)));
    rig.assert_all_written();

    assert_eq!(sent.map(|number| rig.result(number).unwrap().timestamp), timestamps);
    assert!(rig.cluster.records(TOPIC, 0).iter().map(|it| it.timestamp).eq(timestamps));
    assert!(rig.cluster.batches(TOPIC, 0).iter().map(|it| it.max_timestamp).eq([timestamps[2]]));
}

#[test]
fn a_record_without_a_timestamp_gets_the_time_of_the_send() {
    let mut rig = Rig::start(1, 1, &[]);
    let now = || UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let (before, number, after) = (now(), rig.send(0), now());
    let ack = rig.result(number).unwrap();
    assert!((before..=after).contains(&ack.timestamp));
    assert_eq!(rig.cluster.records(TOPIC, 0)[0].timestamp, ack.timestamp);
}

#[test]
fn a_topic_with_log_append_time_reports_the_brokers_timestamp() {
    let rig = Rig::start(1, 1, &[]);
    rig.cluster.configure_topic(TOPIC, &[("message.timestamp.type", "LogAppendTime")]);
    let ack = deliver(&rig.producer, record("x").timestamp(7)).unwrap();
    assert_ne!(ack.timestamp, 7);
    assert_eq!(ack.timestamp, rig.cluster.records(TOPIC, 0)[0].timestamp);
}

#[test]
fn a_record_that_kafka_cannot_hold_is_refused_with_the_reason() {
    let rig = Rig::start(1, 1, &[]);
    for (record, reason) in [
        (record("x").timestamp(-1), "timestamp"),
        (record("x").partition(-1), "partition"),
        (Record::to(""), "topic name"),
        (Record::to(".."), "topic name"),
        (Record::to("a b"), "topic name"),
        (Record::to("t".repeat(250)), "topic name"),
    ] {
        assert_error(&rig.producer.try_send(&record).unwrap_err(), ErrorKind::InvalidRecord, &[reason]);
        assert_error(&rig.producer.send_blocking(&record).unwrap_err(), ErrorKind::InvalidRecord, &[reason]);
    }
}

#[test]
fn values_of_any_length_arrive_intact() {
    let rig = Rig::start(1, 1, &[]);
    let mut random = fastrand::Rng::with_seed(1);
    let lengths = (0..=19).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    let mut sent: Vec<_> = lengths.map(|length| vec![0; length]).collect();
    random.shuffle(&mut sent);
    for value in &mut sent {
        random.fill(value);
        rig.producer.enqueue_blocking(Record::to(TOPIC).value(&*value)).unwrap();
    }
    rig.producer.flush_blocking().unwrap();
    assert!(rig.cluster.records(TOPIC, 0).into_iter().map(|it| it.value.unwrap()).eq(sent));
}

#[test]
fn every_codec_compresses_and_keeps_the_order() {
    for codec in Codec::ALL.into_iter().filter(|codec| cfg!(feature = "zstd") || *codec != Codec::Zstd) {
        let mut rig = Rig::start(1, 2, &[("compression.type", codec.name()), ("batch.size", "100000"), LINGER]);
        rig.width = 500;
        (0..1500).for_each(|number| _ = rig.send(number % 2));
        rig.assert_all_written();

        let largest = rig.cluster.batches(TOPIC, 0).into_iter().max_by_key(|batch| batch.count).unwrap();
        assert_eq!(largest.codec().unwrap(), codec);
        assert_eq!(largest.body_len < 100 * largest.count as usize, codec != Codec::None, "{codec}");
    }
}

#[test]
fn a_higher_compression_level_makes_smaller_batches() {
    let stored_bytes = |level| {
        let rig = Rig::start(1, 1, &[("compression.type", "gzip"), ("compression.gzip.level", level), LINGER]);
        let text: String = (0..2000).map(|number| format!("{} ", number * number % 977)).collect();
        rig.producer.enqueue_blocking(record(text)).and_then(|()| rig.producer.flush_blocking()).unwrap();
        rig.cluster.batches(TOPIC, 0)[0].body_len
    };
    assert!(stored_bytes("9") < stored_bytes("1"));
}

#[test]
fn an_owned_record_outlives_what_it_was_made_from() {
    let owned = {
        let text = String::from("text");
        Record::to(&text).key(&text).value(&text).header(&text, &text).partition(1).timestamp(2).into_owned()
    };
    assert_eq!(owned, Record::to("text").key("text").value("text").header("text", "text").partition(1).timestamp(2));
}
