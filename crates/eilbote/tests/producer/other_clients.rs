//! Keys of Java and librdkafka do what they do there, and the advice for those that cannot works.

use std::collections::BTreeSet;

use eilbote::{BoxError, Interceptor, Partitioner, Partitions, Verdict};

use crate::support::*;

fn partitions_of(producer: &Producer, records: impl Iterator<Item = Record<'static>>) -> BTreeSet<i32> {
    records.map(|record| deliver(producer, record).unwrap().partition).collect()
}

#[test]
fn a_reply_later_than_librdkafkas_request_timeout_repeats_no_record() {
    let mut rig = Rig::start(1, 1, &[("request.required.acks", "1"), ("request.timeout.ms", "50")]);
    let _late = rig.cluster.on(ApiKey::Produce).delay_reply(Duration::from_millis(300));
    rig.deliver(0).unwrap();
    rig.assert_all_written();
}

#[test]
fn the_sticky_time_decides_how_long_keyless_records_stay_on_a_partition() {
    let cluster = cluster(1, 4);
    let large = |number: i64| Record::to(TOPIC).value(vec![b'x'; 20_000]).timestamp(number * 1_000_000);
    let sticky = |millis| producer(&cluster, &[("sticky.partitioning.linger.ms", millis)]);
    assert_eq!(partitions_of(&sticky("0"), (0..4).map(record)).len(), 4);
    assert_eq!(partitions_of(&sticky("900000"), (0..8).map(large)).len(), 1);
    let (brief, mut seen) = (sticky("1"), BTreeSet::new());
    eventually(|| seen.insert(deliver(&brief, record("x")).unwrap().partition) && seen.len() == 4);
}

#[test]
fn the_random_partitioner_spreads_the_records_of_one_key() {
    let rig = Rig::start(1, 4, &[("partitioner", "random")]);
    assert_eq!(partitions_of(&rig.producer, (0..4).map(|number| record(number).key("k"))).len(), 4);
}

#[test]
fn a_missing_topic_fails_after_the_propagation_time() {
    let rig = Rig::start(1, 1, &[("topic.metadata.propagation.max.ms", "50")]);
    let unknown = Some(ResponseError::UnknownTopicOrPartition.code());
    assert_eq!(deliver(&rig.producer, Record::to("missing")).unwrap_err().code(), unknown);
    let error = finish(rig.producer.try_send(Record::to("missing")).unwrap()).unwrap_err();
    assert_eq!((error.code(), error.fate()), (unknown, Fate::NotWritten));
    rig.cluster.create_topic("missing", 1);
    eventually(|| deliver(&rig.producer, Record::to("missing")).is_ok());
}

#[test]
fn a_partitioner_replaces_a_java_class() {
    struct Last;
    impl Partitioner for Last {
        fn partition(&self, _: &Record<'_>, partitions: Partitions<'_>) -> Option<i32> {
            Some(partitions.count() - 1)
        }
    }
    let cluster = cluster(1, 4);
    let mut config = config(&cluster, &[("partitioner.class", "com.example.Last")]);
    assert_error(&config.validate().unwrap_err(), ErrorKind::Config, &["use Config::partitioner"]);
    config.partitioner(Last);
    assert_eq!(deliver(&warm(config), record("x").key("k")).unwrap().partition, 3);
}

#[test]
fn an_interceptor_replaces_a_blacklist() {
    struct Blacklist;
    impl Interceptor for Blacklist {
        fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
            Ok(if record.topic == TOPIC { Verdict::Filter } else { Verdict::Send })
        }
    }
    let cluster = cluster(1, 1);
    let mut config = config(&cluster, &[]);
    assert_error(&config.set("topic.blacklist", TOPIC).unwrap_err(), ErrorKind::Config, &["use an interceptor"]);
    config.interceptor(Blacklist);
    deliver(&warm(config), record("x")).unwrap();
    assert!(values(&cluster, 0).is_empty());
}

#[test]
fn enqueue_replaces_reports_of_errors_only() {
    let error = Config::new().set("delivery.report.only.error", "true").unwrap_err();
    assert_error(&error, ErrorKind::Config, &["use enqueue"]);
    let rig = Rig::start(1, 1, &[]);
    let send = || rig.producer.enqueue_blocking(record("x")).and_then(|()| rig.producer.flush_blocking());
    send().unwrap();
    let _refusal = refuse_records(&rig.cluster);
    send().unwrap_err();
    assert_eq!(values(&rig.cluster, 0), ["x"]);
}
