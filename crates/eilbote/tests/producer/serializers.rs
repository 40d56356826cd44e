//! Typed topics.

use eilbote::serializer::{BigEndian, Raw, Utf8};
use eilbote::{BoxError, Entry, Produce, Serializer, Topic};

use crate::support::*;

fn bytes<T: ?Sized>(serializer: impl Serializer<T>, value: &T) -> Vec<u8> {
    let mut out = Vec::new();
    serializer.serialize(value, &mut out).unwrap();
    out
}

#[test]
fn numbers_and_text_are_encoded_as_java_encodes_them() {
    assert_eq!(bytes(BigEndian, &-2_i16), [0xff, 0xfe]);
    assert_eq!(bytes(BigEndian, &258_i32), [0, 0, 1, 2]);
    assert_eq!(bytes(BigEndian, &i64::MIN), [0x80, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(bytes(BigEndian, &1.5_f32), [0x3f, 0xc0, 0, 0]);
    assert_eq!(bytes(BigEndian, &-2.0_f64), [0xc0, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(bytes(BigEndian, &-f64::NAN), [0x7f, 0xf8, 0, 0, 0, 0, 0, 0]);
    assert_eq!(bytes(Utf8, "ä"), [0xc3, 0xa4]);
}

#[test]
fn a_typed_topic_sends_what_a_record_would() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 4, &[]);
    let topic: Topic<str, [u8]> = producer.topic(TOPIC, Utf8, Raw);
    for (entry, record) in [
        (Entry::from(("key", &b"value"[..])), Record::to(TOPIC).key("key").value("value")),
        (Entry::new().key("").header("a", "b"), Record::to(TOPIC).key("").header("a", "b")),
        (Entry::new().value(&[][..]).partition(3), Record::to(TOPIC).value("").partition(3)),
    ] {
        let partition = finish(topic.send(entry.timestamp(5))).unwrap().wait().unwrap().partition;
        assert_eq!(deliver(producer, record.timestamp(5)).unwrap().partition, partition);
        let mut last = cluster.records(TOPIC, partition).into_iter().rev();
        let mut fields = || last.next().map(|it| (it.key, it.value, it.headers, it.timestamp)).unwrap();
        assert_eq!(fields(), fields());
    }
}

#[test]
fn a_serializer_that_fails_refuses_the_record_and_leaves_nothing_behind() {
    let rig = Rig::start(1, 1, &[]);
    let fussy = |text: &str, out: &mut Vec<u8>| -> Result<(), BoxError> {
        out.extend(text.bytes());
        text.parse::<u8>().map(drop).map_err(Into::into)
    };
    let topic = rig.producer.topic(TOPIC, Utf8, fussy);
    let error = topic.try_send(("key", "one")).unwrap_err();
    assert_error(&error, ErrorKind::Serialize, &["value", TOPIC, "invalid digit"]);
    topic.send_blocking(("key", "1")).unwrap().wait().unwrap();
    assert_eq!(values(&rig.cluster, 0), ["1"]);
}

#[test]
fn typed_sends_that_wait_on_one_thread_keep_their_own_bytes() {
    let cluster = cluster(1, 1);
    let held = cluster.on(ApiKey::Metadata).hold();
    let topic: Topic<str, str> = cold_producer(&cluster, &[]).topic(TOPIC, Utf8, Utf8);
    let sends = ["first", "second"].map(|value| start(topic.send(("key", value))));
    held.release();
    sends.into_iter().for_each(|send| _ = finish(send).unwrap().wait().unwrap());
    assert_eq!(values(&cluster, 0), ["first", "second"]);
}

#[test]
fn a_pair_may_borrow_from_owned_keys_and_values() {
    let cluster = cluster(1, 1);
    let topic = producer(&cluster, &[]).topic(TOPIC, eilbote::serializer::Utf8, eilbote::serializer::Raw);
    let (key, value) = (String::from("o-17"), b"tea".to_vec());
    finish(topic.send_blocking((&key, &value)).unwrap()).unwrap();
    assert_eq!(values(&cluster, 0), ["tea"]);
}

#[test]
fn a_typed_topic_sends_within_a_transaction() {
    let cluster = cluster(1, 2);
    let mut producer = transactional(&cluster, &[]);
    let transaction = finish(producer.begin()).unwrap();
    let topic = transaction.topic(TOPIC, Utf8, Utf8);
    let (heard, acks) = std::sync::mpsc::channel();
    topic.send_blocking(("key", "first")).unwrap().wait().unwrap();
    finish(topic.send_with(("key", "second"), move |ack| heard.send(ack).unwrap())).unwrap();
    assert_eq!(acks.recv_timeout(PATIENCE).unwrap().unwrap().offset, Some(1));
    assert!(committed(&cluster).is_empty());
    finish(transaction.commit()).unwrap();
    assert_eq!(committed(&cluster), ["first", "second"]);
}

#[test]
fn a_serializer_that_fails_keeps_the_transaction_from_committing() {
    let cluster = cluster(1, 2);
    let mut producer = transactional(&cluster, &[]);
    let transaction = begin_with(&mut producer, "first");
    let broken = |_: &str, _: &mut Vec<u8>| Err::<(), BoxError>("no schema".into());
    let error = transaction.topic(TOPIC, Utf8, broken).try_enqueue(("key", "second")).unwrap_err();
    assert_error(&error, ErrorKind::Serialize, &["no schema"]);
    assert_eq!(finish(transaction.commit()).unwrap_err().fate(), Fate::NotWritten);
    assert!(committed(&cluster).is_empty());
}
