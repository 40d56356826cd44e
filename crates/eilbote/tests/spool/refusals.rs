//! A record's own faults make it a dead letter. Anything else pauses the spool.

use std::path::Path;

use eilbote::ErrorKind;
use eilbote::envelope::Reader;
use eilbote::spool::CAPTURED_HEADER;
use eilbote_broker::{ApiKey, ResponseError};

use super::*;

pub const FILE: &str = "spool/dead-letters.jsonl";

/// The numbers in the dead-letter file, each line of which must be an envelope with a reason.
pub fn dead_letters(disk: &MemoryDisk) -> Vec<u64> {
    let (bytes, mut reader) = (read(disk, FILE), Reader::default());
    let lines = str::from_utf8(&bytes).unwrap().lines();
    let number = |line: &str| {
        let envelope = reader.read(line.as_bytes()).unwrap();
        assert!(envelope.error.is_some() && envelope.topic.is_some(), "{line}");
        str::from_utf8(envelope.value.unwrap()).unwrap().trim().parse().unwrap()
    };
    lines.map(number).collect()
}

pub fn keyless(number: u64) -> Record<'static> {
    Record::to(TOPIC).value(format!("{number:<100}"))
}

pub fn compacted_cluster() -> TestCluster {
    let cluster = cluster();
    cluster.configure_topic(TOPIC, &[("cleanup.policy", "compact"), ("max.message.bytes", "5000")]);
    cluster
}

#[test]
fn bad_records_become_dead_letters_and_the_rest_keep_their_order() {
    let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
    let spool = open(&disk, &cluster);
    let record = |number: u64| match number % 500 {
        100 => keyless(number),
        200 => numbered(number).value(format!("{number:<6000}")),
        300 => numbered(number).partition(3),
        400 => numbered(number).timestamp(i64::MAX / 2),
        _ => numbered(number),
    };
    let receipts: Vec<_> = (0..2000).map(|number| spool.send_blocking(record(number)).unwrap()).collect();
    assert_eq!(spool.flush_blocking().unwrap_err().kind(), ErrorKind::RecordsFailed);

    let (bad, good): (Vec<_>, Vec<_>) = (0..2000).partition(|number| number % 100 == 0 && number % 500 != 0);
    assert_once_in_order(&cluster, good);
    let mut letters = dead_letters(&disk);
    letters.sort();
    assert_eq!(letters, bad);
    let kinds = [100, 200, 300, 400].map(|number| receipts[number].in_kafka_blocking().unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::Broker, ErrorKind::TooLarge, ErrorKind::UnknownPartition, ErrorKind::Broker]);
    assert_eq!((spool.take_failures().not_written, spool.stats().dead_letters), (16, 16));
    spool.flush_blocking().unwrap();
}

#[test]
fn a_dead_letter_holds_the_whole_record() {
    let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
    let spool = open(&disk, &cluster);
    spool.enqueue_blocking(Record::to(TOPIC).value(&[0, 255]).partition(1).timestamp(5).null_header("h")).unwrap();
    spool.enqueue_blocking(Record::to(TOPIC).partition(1)).unwrap();
    spool.close_blocking(LONG).unwrap();
    let text = String::from_utf8(read(&disk, FILE)).unwrap();
    let [given, untimed] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
    let start = r#"{"topic":"readings","partition":1,"timestamp":5,"key":null,"value":{"base64":"AP8="},"headers":[["h",null]],"#;
    assert!(given.starts_with(start), "{given}");
    assert!(untimed.contains(CAPTURED_HEADER) && !untimed.contains("\"timestamp\""), "{untimed}");
}

#[test]
fn a_backlog_of_nothing_but_bad_records_is_not_sent_once_for_each() {
    let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
    let spool = open(&disk, &cluster);
    (0..5000).for_each(|number| spool.enqueue_blocking(keyless(number)).unwrap());
    (5000..10_000).for_each(|number| spool.enqueue_blocking(numbered(number).partition(9)).unwrap());
    assert_eq!(spool.close_blocking(LONG).unwrap().dead_letters, 10_000);
    let requests = cluster.requests_of(ApiKey::Produce);
    let sent: i32 = requests.iter().flat_map(|request| request.batches()).map(|batch| batch.count).sum();
    assert!(sent < 50_000, "{sent} records were sent");
}

#[test]
fn a_torn_dead_letter_is_replaced_and_a_whole_one_kept() {
    for (cut, expected) in [(1, &[0, 1, 2][..]), (9, &[0, 2])] {
        let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
        let spool = open(&disk, &cluster);
        let bury = |number| spool.send_blocking(keyless(number)).unwrap().in_kafka_blocking().unwrap_err();
        bury(0);
        bury(1);
        let file = disk.open(Path::new(FILE), Access::Write).unwrap();
        file.truncate(file.size().unwrap() - cut).unwrap();
        bury(2);
        assert_eq!(dead_letters(&disk), expected);
    }
}

#[test]
fn a_refused_acl_pauses_the_spool_until_it_is_granted() {
    for (api, refusal) in [
        (ApiKey::Produce, ResponseError::TopicAuthorizationFailed),
        (ApiKey::Metadata, ResponseError::TopicAuthorizationFailed),
        (ApiKey::InitProducerId, ResponseError::ClusterAuthorizationFailed),
    ] {
        let (disk, cluster) = (MemoryDisk::default(), cluster());
        let fault = cluster.on(api).fail(refusal);
        let spool = open(&disk, &cluster);
        enqueue(&spool, 0..300);
        assert_eq!(spool.flush_blocking().unwrap_err().kind(), ErrorKind::Authorization, "{api:?}");
        enqueue(&spool, 300..400);
        assert_eq!((spool.stats().backlog, spool.stats().dead_letters), (400, 0));

        fault.clear();
        eventually(|| spool.stats().backlog == 0);
        assert_once_in_order(&cluster, 0..400);
    }
}

#[test]
fn a_login_that_cannot_succeed_pauses_the_spool() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    let mut config = config(&cluster);
    config.login(eilbote::Mechanism::Plain, "nobody", "wrong").set("security.protocol", "SASL_PLAINTEXT").unwrap();
    let spool = open_with(&disk, config, Options::default());
    enqueue(&spool, 0..5);
    assert!(spool.flush_blocking().unwrap_err().kind().is_misconfiguration());
    let stats = spool.close_blocking(Duration::MAX).unwrap();
    assert_eq!((stats.backlog, stats.dead_letters), (5, 0));
}

#[test]
fn in_strict_mode_a_bad_record_pauses_the_spool() {
    let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
    let mut config = config(&cluster);
    config.strict_mode();
    let spool = open_with(&disk, config, Options::default());
    for record in [numbered(0), keyless(1), numbered(2)] {
        spool.enqueue_blocking(record.partition(0)).unwrap();
    }
    assert_eq!(spool.flush_blocking().unwrap_err().code(), Some(ResponseError::InvalidRecord.code()));
    assert_once_in_order(&cluster, 0..1);

    cluster.configure_topic(TOPIC, &[("cleanup.policy", "delete")]);
    eventually(|| spool.stats().backlog == 0);
    assert_once_in_order(&cluster, 0..3);
}

#[test]
fn records_wait_for_a_topic_that_is_yet_to_be_created() {
    let (disk, cluster) = (MemoryDisk::default(), TestCluster::start(1));
    cluster.auto_create_topics(None);
    let spool = open(&disk, &cluster);
    enqueue(&spool, 0..100);
    eventually(|| spool.stats().trouble.is_some_and(|trouble| trouble.to_string().contains(TOPIC)));
    cluster.create_topic(TOPIC, 2);
    spool.flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..100);
}

#[test]
fn a_topic_that_stays_away_does_not_block_the_others_for_good() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    cluster.auto_create_topics(None);
    cluster.create_topic("deleted", 1);
    let options = Options { missing_topic_grace: Duration::ZERO, ..Options::default() };
    let spool = open_with(&disk, config(&cluster), options);
    spool.send_blocking(Record::to("deleted")).unwrap().in_kafka_blocking().unwrap();
    cluster.delete_topic("deleted");
    for number in 0..300 {
        let mut record = numbered(number);
        record.topic = ["deleted", "misspelt", TOPIC][number as usize % 3].into();
        spool.enqueue_blocking(record).unwrap();
    }
    assert_eq!(spool.close_blocking(LONG).unwrap().dead_letters, 200);
    assert_once_in_order(&cluster, (2..300).step_by(3));
}

#[test]
fn what_no_broker_would_take_is_refused_at_once() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open(&disk, &cluster);
    for (record, kind) in [
        (Record::to("../up"), ErrorKind::InvalidRecord),
        (numbered(0).partition(-1), ErrorKind::InvalidRecord),
        (numbered(0).timestamp(-1), ErrorKind::InvalidRecord),
        (numbered(0).value(vec![0; 1 << 20]), ErrorKind::TooLarge),
    ] {
        assert_eq!(spool.try_send(record).unwrap_err().kind(), kind);
    }
    assert_eq!(spool.stats().accepted, 0);
}
