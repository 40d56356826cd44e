//! What a broker still has after a restart, a power cut, a full disk or damage.

use std::time::Duration;

use eilbote_broker::ResponseError::*;
use eilbote_broker::{Broker, Finding, Options, TransactionVersion};
use eilbote_log::storage::MemoryDisk;
use eilbote_wire::batch::Builder;

use crate::client::*;
use crate::transactions::Producer;

const PRODUCER: (i64, i16) = (7, 0);

fn start_on(disk: &MemoryDisk) -> (Broker, Client) {
    let broker = Broker::start_on(disk.clone(), Options { partitions: 2, ..Options::new("data") }).unwrap();
    let mut client = Client::connect(broker.address());
    client.metadata(TOPIC);
    (broker, client)
}

fn start(options: &Options) -> (Broker, Client) {
    let broker = Broker::start(options.clone()).unwrap();
    let client = Client::connect(broker.address());
    (broker, client)
}

#[test]
fn a_restart_keeps_records_topics_offsets_and_producers() {
    let dir = tempfile::tempdir().unwrap();
    let (options, large) = (Options::new(dir.path()), "x".repeat(300_000));
    let (broker, mut client) = start(&options);
    assert!(Broker::start(options.clone()).unwrap_err().to_string().contains("in use"));
    client.create_topic(TOPIC, 3, &[("max.message.bytes", "400000")]).unwrap();
    (0..4).for_each(|sequence| assert!(client.produce(sequenced(PRODUCER, sequence, &[&large])).is_ok()));
    client.commit_offset("", -1, 2).unwrap();
    let before = client.metadata(TOPIC);
    drop(broker);

    let (_broker, mut client) = start(&options);
    let after = client.metadata(TOPIC);
    assert_eq!((after.cluster_id, after.topics, client.stable_offset()), (before.cluster_id, before.topics, Ok(2)));
    assert_eq!(client.produce(sequenced(PRODUCER, 1, &[&large])), Ok(1));
    assert_eq!(client.produce(batch(&[&large, &large])), Err(MessageTooLarge));
    assert_eq!(client.read_from(0), [&*large; 4]);
}

#[test]
fn what_was_acknowledged_survives_a_power_cut_and_a_retry_is_no_duplicate() {
    let (mut disk, mut rng) = (MemoryDisk::default(), fastrand::Rng::with_seed(1));
    let request =
        |sequence: i32| produce_request(&[0, 1], sequenced(PRODUCER, sequence, &[&sequence.to_string()]).finish());
    let mut acknowledged = 0;
    for _ in 0..40 {
        let (_broker, mut client) = start_on(&disk);
        assert!(client.list_offset(-1) >= acknowledged.into());
        (acknowledged..acknowledged + 5).for_each(|sequence| client.send(&request(sequence), 9).unwrap());
        for _ in 0..rng.u8(1..=5) {
            let response = client.receive::<ProduceRequest>(9).unwrap().responses.remove(0);
            let offsets: Vec<_> = response.partition_responses.iter().map(|partition| partition.base_offset).collect();
            assert_eq!(offsets, [i64::from(acknowledged); 2]);
            acknowledged += 1;
        }
        disk = disk.after_power_cut_keeping(|unsynced| rng.usize(..=unsynced));
    }
    let stored = start_on(&disk).1.read_committed(1);
    assert_eq!(stored, (0..stored.len().max(acknowledged as usize)).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn acks_1_is_not_synced_and_a_failed_sync_is_not_acknowledged() {
    let disk = MemoryDisk::default();
    let (broker, mut client) = start_on(&disk);
    client.produce(batch(&["all"])).unwrap();
    client.call(&produce_request(&[0], batch(&["one"]).finish()).with_acks(1), 9);
    assert_eq!(start_on(&disk.after_power_cut()).1.read_from(0), ["all"]);

    disk.break_after(Some(1));
    assert!(client.try_call(&produce_request(&[0], batch(&["doubt"]).finish()), 9).is_err());
    disk.break_after(None);
    assert_eq!(Client::connect(broker.address()).produce(batch(&["later"])), Err(KafkaStorageError));
}

#[test]
fn a_commit_that_the_power_cuts_at_any_step_is_whole_or_absent() {
    for (version, steps) in
        [TransactionVersion::V1, TransactionVersion::V2].into_iter().flat_map(|v| (0..10).map(move |n| (v, n)))
    {
        let disk = MemoryDisk::default();
        let (_broker, ref mut client) = start_on(&disk);
        let mut producer = Producer::init(client, "id", version);
        producer.write(client, "a").and_then(|()| producer.commit_offset(client, 5)).unwrap();
        disk.break_after(Some(steps));
        let acknowledged = producer.end(client, true).is_ok();
        assert_eq!(acknowledged, steps >= 8);

        let (_broker, ref mut client) = start_on(&disk.after_power_cut());
        Producer::init(client, "id", version);
        let found = (client.read_committed(0).len(), client.read_committed(1).len(), client.stable_offset());
        assert!(found == (1, 1, Ok(5)) || found == (0, 0, Ok(-1)) && !acknowledged, "step {steps}: {found:?}");
    }
}

#[test]
fn a_transaction_goes_on_across_a_power_cut() {
    let disk = MemoryDisk::default();
    let (_broker, ref mut client) = start_on(&disk);
    let mut producer = Producer::init(client, "id", TransactionVersion::V2);
    producer.write(client, "aborted").and_then(|()| producer.end(client, false)).unwrap();
    producer.write(client, "a").unwrap();

    let (_broker, ref mut client) = start_on(&disk.after_power_cut());
    assert!(client.read_committed(0).is_empty());
    producer.write(client, "b").and_then(|()| producer.end(client, true)).unwrap();
    assert_eq!(client.read_committed(0), ["a", "b"]);
}

#[test]
fn a_full_disk_is_an_error_that_a_retry_overcomes() {
    let disk = MemoryDisk::default();
    let (_broker, mut client) = start_on(&disk);
    client.produce(sequenced(PRODUCER, 0, &["a"])).unwrap();
    disk.set_capacity(Some(disk.used() + 30));
    assert_eq!(client.produce(sequenced(PRODUCER, 1, &["b"])), Err(KafkaStorageError));
    assert_eq!(
        (client.commit_offset("", -1, 1), client.read_from(0)),
        (Err(CoordinatorNotAvailable), vec!["a".into()])
    );
    disk.set_capacity(None);
    assert_eq!(client.produce(sequenced(PRODUCER, 1, &["b"])), Ok(1));
    assert_eq!(start_on(&disk.after_power_cut()).1.read_from(0), ["a", "b"]);
}

#[test]
fn a_batch_does_not_overtake_its_producers_first_on_a_full_disk() {
    let (disk, large) = (MemoryDisk::default(), "x".repeat(1000));
    let (_broker, mut client) = start_on(&disk);
    disk.set_capacity(Some(disk.used() + 500));
    let mut both = || [(0, &*large), (1, "b")].map(|(at, value)| client.produce(sequenced(PRODUCER, at, &[value])));
    assert_eq!(both(), [Err(KafkaStorageError), Err(OutOfOrderSequenceNumber)]);
    disk.set_capacity(None);
    assert_eq!(both(), [Ok(0), Ok(1)]);
}

#[test]
fn a_crash_while_records_are_deleted_shows_no_aborted_one() {
    let partition = delete_records_request::DeleteRecordsPartition::default().with_offset(2);
    let topic = delete_records_request::DeleteRecordsTopic::default().with_name(text(TOPIC));
    let request = DeleteRecordsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
    for steps in 0.. {
        let disk = MemoryDisk::default();
        let (_broker, ref mut client) = start_on(&disk);
        let mut producer = Producer::init(client, "id", TransactionVersion::V2);
        producer.write(client, "aborted").and_then(|()| producer.end(client, false)).unwrap();
        client.produce(batch(&["plain"])).unwrap();
        disk.break_after(Some(steps));
        if client.call(&request, 2).topics[0].partitions[0].error_code == 0 {
            break;
        }
        let (_broker, ref mut client) = start_on(&disk.after_power_cut());
        assert_eq!(client.read_committed(0), ["plain"], "step {steps}");
    }
}

#[test]
fn a_commit_that_a_killed_broker_left_unsynced_is_synced_before_its_markers() {
    let disk = MemoryDisk::default();
    let (broker, ref mut client) = start_on(&disk);
    let mut producer = Producer::init(client, "id", TransactionVersion::V2);
    producer.write(client, "a").and_then(|()| producer.commit_offset(client, 5)).unwrap();
    disk.break_after(Some(1));
    producer.end(client, true).unwrap_err();
    drop(broker);

    // The same disk, on which the outcome is written and not synced. Each start gets a step further.
    for steps in 0..30 {
        disk.break_after(Some(steps));
        drop(Broker::start_on(disk.clone(), Options::new("data")));
        let (_broker, ref mut client) = start_on(&disk.after_power_cut());
        Producer::init(client, "id", TransactionVersion::V2);
        let found = (client.read_committed(0).len(), client.read_committed(1).len(), client.stable_offset());
        assert!(found == (1, 1, Ok(5)) || found == (0, 0, Ok(-1)), "step {steps}: {found:?}");
    }
}

#[test]
fn the_brokers_own_state_does_not_grow_with_each_commit() {
    let disk = MemoryDisk::default();
    let (_broker, mut client) = start_on(&disk);
    let partition = offset_commit_request::OffsetCommitRequestPartition::default();
    let partitions = vec![partition.with_committed_metadata(Some(text(&"x".repeat(4000)))); 10];
    let topic = offset_commit_request::OffsetCommitRequestTopic::default().with_name(text(TOPIC));
    let other = OffsetCommitRequest::default().with_topics(vec![topic.with_partitions(partitions)]);
    client.commit_offset("", -1, 9).unwrap();
    (0..100).for_each(|_| assert_eq!(client.call(&other, 8).topics[0].partitions[0].error_code, 0));
    assert!(disk.used() < 2 << 20);
    assert_eq!(start_on(&disk.after_power_cut()).1.stable_offset(), Ok(9));
}

#[test]
fn retention_deletes_old_records_but_not_their_producer() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options { retention_check_interval: Duration::ZERO, ..Options::new(dir.path()) };
    let (broker, mut client) = start(&options);
    let mut old = Builder::default();
    (old.header.producer_id, old.header.producer_epoch, old.header.base_sequence) = (7, 0, 0);
    push(&mut old, 1000, None, "old");
    client.create_topic(TOPIC, 1, &[("retention.ms", "604800000")]).unwrap();
    client.produce(old.clone()).unwrap();
    wait_until(|| client.list_offset(-2) == 1);
    drop(broker);

    let (_broker, mut client) = start(&options);
    assert_eq!((client.produce(old), client.produce(batch(&["new"]))), (Ok(0), Ok(1)));
    assert_eq!(client.read_from(1), ["new"]);
}

#[test]
fn damage_is_reported_and_the_rest_is_served_even_without_the_brokers_state() {
    let dir = tempfile::tempdir().unwrap();
    let (broker, mut client) = start(&Options::new(dir.path()));
    client.create_topic(TOPIC, 2, &[]).unwrap();
    ["a", "b"].into_iter().for_each(|value| assert!(client.produce(batch(&[value])).is_ok()));
    Producer::init(&mut client, "id", TransactionVersion::V2).write(&mut client, "open").unwrap();
    client.produce(batch(&["c"])).unwrap();
    drop(broker);

    let segment = dir.path().join("t-0/00000000000000000000.log");
    let mut bytes = std::fs::read(&segment).unwrap();
    bytes[65] ^= 1;
    std::fs::write(segment, bytes).unwrap();
    std::fs::remove_dir_all(dir.path().join("eilbote-state")).unwrap();
    let (broker, mut client) = start(&Options::new(dir.path()));
    assert!(
        matches!(&broker.take_findings()[..], [Finding::Damage { offset: 0, kept_in: Some(file), .. }] if file.exists())
    );
    assert_eq!(client.read_committed(0), ["b", "c"]);
}

#[test]
fn a_deleted_topic_leaves_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options { auto_create_topics: false, ..Options::new(dir.path()) };
    let (broker, mut client) = start(&options);
    client.create_topic(TOPIC, 1, &[]).unwrap();
    client.produce(batch(&["a"])).unwrap();
    assert_eq!([client.delete_topic(TOPIC), client.delete_topic(TOPIC)], [Ok(()), Err(UnknownTopicOrPartition)]);
    drop(broker);
    assert!(!dir.path().join("t-0").exists());
    assert_eq!(start(&options).1.metadata(TOPIC).topics[0].error_code, 3);
}
