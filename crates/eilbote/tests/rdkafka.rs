//! Fencing by group membership, with rdkafka's consumer.

use std::time::{Duration, Instant};

use eilbote::{Config, ErrorKind, Group, Offset, Producer, Record, Result, TransactionalProducer};
use eilbote_broker::{TestCluster, TransactionVersion};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message};

const GROUP: &str = "copiers";
const ILLEGAL_GENERATION: i16 = 22;
const UNKNOWN_MEMBER_ID: i16 = 25;

/// A cluster with one record in the topic `input`.
fn cluster() -> TestCluster {
    let cluster = TestCluster::start(1);
    ["input", "output"].iter().for_each(|topic| cluster.create_topic(topic, 1));
    let producer = Producer::new(Config::new().bootstrap_servers(cluster.bootstrap()).clone()).unwrap();
    producer.send_blocking(Record::to("input").value("tea")).unwrap().wait().unwrap();
    cluster
}

fn consumer(cluster: &TestCluster, settings: &[(&str, &str)]) -> BaseConsumer {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.bootstrap());
    settings.iter().for_each(|(key, value)| _ = config.set(*key, *value));
    config.create().unwrap()
}

fn subscriber(cluster: &TestCluster, settings: &[(&str, &str)]) -> BaseConsumer {
    let common = [
        ("group.id", GROUP),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("heartbeat.interval.ms", "50"),
        ("session.timeout.ms", "60000"),
    ];
    let consumer = consumer(cluster, &[&common, settings].concat());
    consumer.subscribe(&["input"]).unwrap();
    consumer
}

#[track_caller]
fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Polls the input's record, and returns the membership that it was read under.
fn poll(consumer: &BaseConsumer) -> Group {
    assert_eq!(eventually(|| consumer.poll(Duration::ZERO)?.ok().map(|message| message.offset())), 0);
    Group::from_rdkafka(consumer).unwrap()
}

/// Commits `worker`'s name as the output for the input's record. Each worker has a `transactional.id` of its own, so
/// only the group can fence it.
fn commit(cluster: &TestCluster, worker: &str, group: &Group) -> Result<()> {
    let mut config = Config::new();
    config.bootstrap_servers(cluster.bootstrap()).transactional_id(worker);
    let mut producer = TransactionalProducer::new(config)?;
    let transaction = producer.begin_blocking()?;
    transaction.send_blocking(Record::to("output").value(worker))?.wait()?;
    let offsets = transaction.send_offsets_blocking(group, &[Offset::new("input", 0, 1)]);
    let committed = transaction.commit_blocking();
    assert_eq!(offsets.is_ok(), committed.is_ok());
    committed
}

fn assert_committed_only(cluster: &TestCluster, worker: &str) {
    let output: Vec<_> = cluster.committed_records("output", 0).iter().map(|record| record.text()).collect();
    assert_eq!(output, [worker]);
    assert_eq!(cluster.committed_offset(GROUP, "input", 0), Some(1));
}

#[test]
fn a_worker_that_has_lost_its_partition_is_fenced() {
    for version in [TransactionVersion::V1, TransactionVersion::V2] {
        let cluster = cluster();
        cluster.set_transaction_version(version);
        let zombie = subscriber(&cluster, &[]);
        let stale = poll(&zombie);
        zombie.unsubscribe();
        let left = eventually(|| {
            zombie.poll(Duration::ZERO);
            Group::from_rdkafka(&zombie).err()
        });
        assert_eq!(left.kind(), ErrorKind::Aborted, "{left}");

        let successor = subscriber(&cluster, &[]);
        let current = poll(&successor);
        let error = commit(&cluster, "zombie", &stale).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Aborted, Some(UNKNOWN_MEMBER_ID)), "{error}");
        commit(&cluster, "successor", &current).unwrap();
        assert_committed_only(&cluster, "successor");
    }
}

#[test]
fn a_membership_from_before_a_rebalance_is_fenced() {
    let cluster = cluster();
    let first = subscriber(&cluster, &[]);
    let stale = poll(&first);
    let second = subscriber(&cluster, &[]);
    let owner = eventually(|| {
        [&first, &second].into_iter().find(|consumer| consumer.poll(Duration::ZERO).is_some_and(|it| it.is_ok()))
    });
    let error = commit(&cluster, "before", &stale).unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Aborted, Some(ILLEGAL_GENERATION)), "{error}");
    commit(&cluster, "after", &Group::from_rdkafka(owner).unwrap()).unwrap();
    assert_committed_only(&cluster, "after");
}

#[test]
fn a_static_member_has_its_instance_id() {
    let cluster = cluster();
    let consumer = subscriber(&cluster, &[("group.instance.id", "host-1")]);
    let group = poll(&consumer);
    assert_eq!((&*group.id, group.instance_id.as_deref()), (GROUP, Some("host-1")));
    commit(&cluster, "static", &group).unwrap();
    assert_committed_only(&cluster, "static");
}

#[test]
fn a_consumer_that_is_no_member_has_no_group() {
    let cluster = cluster();
    let kind = |settings| Group::from_rdkafka(&consumer(&cluster, settings)).unwrap_err().kind();
    assert_eq!(kind(&[]), ErrorKind::Config);
    assert_eq!(kind(&[("group.id", GROUP)]), ErrorKind::Aborted);
    assert_eq!(kind(&[("group.id", GROUP), ("group.protocol", "consumer")]), ErrorKind::Aborted);
}
