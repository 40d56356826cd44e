//! The admin calls and the blocking connection against the test cluster.

#![cfg(not(loom))]

use std::collections::BTreeMap;
use std::time::Duration;

use eilbote::admin::{Admin, NewTopic, Position, TOPIC_EXISTS, TopicDescription};
use eilbote::client::{Connection, Fetch, OFFSET_OUT_OF_RANGE};
use eilbote::{Config, ErrorKind, Producer, Record};
use eilbote_broker::{ApiKey, ResponseError, TestCluster};
use eilbote_wire::protocol::messages::DescribeConfigsResponse;
use eilbote_wire::protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use futures_lite::future::block_on;

/// For calls that are meant to give up.
const SHORT: Duration = Duration::from_secs(3);

fn config(cluster: &TestCluster) -> Config {
    let mut config = Config::new();
    config.set("bootstrap.servers", cluster.bootstrap()).unwrap();
    config
}

fn start(nodes: usize) -> (TestCluster, Admin) {
    let cluster = TestCluster::start(nodes);
    let admin = Admin::new(&config(&cluster), Duration::from_secs(120)).unwrap();
    (cluster, admin)
}

fn describe(admin: &Admin, topic: &str) -> TopicDescription {
    admin.describe_topic_blocking(topic).unwrap().unwrap()
}

#[test]
fn each_call_works_without_a_runtime() {
    let (_cluster, admin) = start(3);
    block_on(async {
        let created = admin.create_topic(&NewTopic::named("b").partitions(4).set("segment.ms", "9")).await.unwrap();
        assert_eq!(admin.find_topic("b").await.unwrap().unwrap().partitions, created.partitions);
        assert_eq!(admin.create_topic_on_demand("a").await.unwrap().partitions.len(), 1);
        let names: Vec<_> = admin.list_topics().await.unwrap().into_iter().map(|topic| topic.name).collect();
        assert_eq!(names, ["a", "b"]);
        assert_eq!(admin.list_offsets(&created, Position::End).await.unwrap().len(), 4);

        let settings = admin.topic_settings("b").await.unwrap();
        assert_eq!((settings["segment.ms"].value.as_deref(), settings["segment.ms"].is_default), (Some("9"), false));
        assert!(settings["segment.bytes"].is_default);
        assert_eq!(admin.describe_topic("b").await.unwrap().unwrap().settings.unwrap(), settings);
    });
}

#[test]
fn looking_never_creates_a_topic() {
    let (cluster, admin) = start(1);
    assert!(admin.find_topic_blocking("typo").unwrap().is_none());
    assert!(admin.describe_topic_blocking("typo").unwrap().is_none());
    assert_eq!(admin.without_retries().topic_settings_blocking("typo").unwrap_err().code(), Some(3));
    assert_eq!(cluster.partition_count("typo"), None);
}

#[test]
fn offsets_are_found_by_place_and_time_at_whichever_broker_leads_now() {
    let (cluster, admin) = start(2);
    let topic = admin.create_topic_blocking(&NewTopic::named("t").partitions(2)).unwrap();
    let producer = Producer::new(config(&cluster)).unwrap();
    for timestamp in [10, 20, 30] {
        producer.send_blocking(Record::to("t").partition(1).timestamp(timestamp).value("v")).unwrap().wait().unwrap();
    }
    cluster.delete_records("t", 1, 1);
    cluster.stop(1);
    let list = |position| Vec::from_iter(admin.list_offsets_blocking(&topic, position).unwrap());
    assert_eq!(list(Position::First), [(0, 0), (1, 1)]);
    assert_eq!(list(Position::End), [(0, 0), (1, 3)]);
    assert_eq!(list(Position::Time(21)), [(1, 2)]);
    assert_eq!(describe(&admin, "t").offsets[&1].clone().unwrap(), 1..3);
}

#[test]
fn errors_that_pass_are_retried() {
    let (cluster, admin) = start(2);
    cluster.on(ApiKey::CreateTopics).times(2).fail(ResponseError::NotController);
    cluster.on(ApiKey::Metadata).skip(3).times(2).fail(ResponseError::LeaderNotAvailable);
    let unready = cluster.on(ApiKey::ListOffsets).partition(1).times(2).fail(ResponseError::NotLeaderOrFollower);
    admin.create_topic_blocking(&NewTopic::named("t").partitions(2)).unwrap();
    assert_eq!(unready.hits(), 2);

    cluster.on(ApiKey::DescribeConfigs).once().drop_request();
    cluster.on(ApiKey::ListOffsets).once().drop_reply();
    let description = describe(&admin, "t");
    assert!(description.settings.is_ok() && description.offsets.values().all(Result::is_ok));
}

#[test]
fn creation_goes_to_the_controller_that_the_cluster_names_now() {
    let (cluster, admin) = start(3);
    admin.list_topics_blocking().unwrap();
    cluster.stop(0);
    admin.create_topic_blocking(&NewTopic::named("t")).unwrap();
    assert_eq!(Vec::from_iter(cluster.requests_of(ApiKey::CreateTopics).iter().map(|request| request.node)), [1]);
}

#[test]
fn a_lost_reply_does_not_turn_a_creation_into_an_error_but_an_existing_topic_is_one() {
    let (cluster, admin) = start(1);
    cluster.on(ApiKey::CreateTopics).once().drop_reply();
    cluster.on(ApiKey::CreateTopics).once().fail_after_applying(ResponseError::RequestTimedOut);
    for name in ["lost", "slow"] {
        let topic = NewTopic::named(name).partitions(3);
        assert_eq!(admin.create_topic_blocking(&topic).unwrap().partitions.len(), 3);
        let error = admin.create_topic_blocking(&topic).unwrap_err();
        assert!(error.code() == Some(TOPIC_EXISTS) && error.to_string().contains("already exists"), "{error}");
    }
}

#[test]
fn a_creation_without_a_verdict_says_that_the_topic_may_exist() {
    let (cluster, admin) = start(1);
    cluster.on(ApiKey::CreateTopics).drop_request();
    let error = admin.with_timeout(SHORT).create_topic_blocking(&NewTopic::named("t")).unwrap_err();
    assert!(error.to_string().starts_with("topic t may have been created: gave up after 3s: "), "{error}");
}

#[test]
fn an_old_broker_is_asked_for_its_defaults() {
    let (cluster, admin) = start(2);
    cluster.cap_version(ApiKey::CreateTopics, 3);
    cluster.auto_create_topics(Some(5));
    assert_eq!(admin.create_topic_blocking(&NewTopic::named("a")).unwrap().partitions.len(), 5);

    cluster.on(ApiKey::DescribeConfigs).fail(ResponseError::ClusterAuthorizationFailed);
    let error = admin.create_topic_blocking(&NewTopic::named("b")).unwrap_err();
    assert!(error.to_string().ends_with("give both the number of partitions and of replicas"), "{error}");
    admin.create_topic_blocking(&NewTopic::named("b").partitions(1).replicas(1)).unwrap();
}

#[test]
fn what_kafka_would_misread_is_refused_before_it_is_sent() {
    let (cluster, admin) = start(1);
    let named = || NewTopic::named("t");
    for topic in
        [named().partitions(-1), named().replicas(0), NewTopic::named("a b"), NewTopic::named("é".repeat(40_000))]
    {
        assert_eq!(admin.create_topic_blocking(&topic).unwrap_err().kind(), ErrorKind::Config);
    }
    assert!(cluster.requests().is_empty());
}

#[test]
fn a_leaderless_partition_a_silent_broker_and_a_missing_right_hide_nothing_else() {
    let (cluster, admin) = start(2);
    cluster.create_topic("t", 3);
    cluster.remove_leader("t", 0);
    cluster.on(ApiKey::ListOffsets).node(1).hold();
    cluster.on(ApiKey::DescribeConfigs).fail(ResponseError::TopicAuthorizationFailed);
    let TopicDescription { topic, offsets, settings, .. } = describe(&admin.with_timeout(SHORT * 2), "t");
    assert_eq!((topic.partitions[0].leader.as_ref(), &topic.partitions[0].replicas[..]), (None, &[0, 1][..]));
    assert!(offsets[&0].clone().unwrap_err().to_string().contains("has no leader"));
    assert!(offsets[&1].clone().unwrap_err().to_string().contains("no answer came"));
    assert_eq!(offsets[&2].clone().unwrap(), 0..0);
    assert_eq!(settings.unwrap_err().kind(), ErrorKind::Authorization);
}

#[test]
fn a_sensitive_value_is_dropped_even_if_a_broker_sends_it() {
    let (cluster, admin) = start(1);
    cluster.cap_version(ApiKey::DescribeConfigs, 2);
    let secret = DescribeConfigsResourceResult::default().with_name("key".into()).with_value(Some("hunter2".into()));
    let result = DescribeConfigsResult::default().with_configs(vec![secret.with_is_sensitive(true)]);
    let reply =
        eilbote_wire::frame::encode_response(&DescribeConfigsResponse::default().with_results(vec![result]), 2, 0);
    cluster.on(ApiKey::DescribeConfigs).reply_with(reply.unwrap());
    let setting = &admin.without_retries().topic_settings_blocking("t").unwrap()["key"];
    assert!(setting.is_sensitive && setting.value.is_none());
}

fn connect(cluster: &TestCluster) -> Connection {
    Connection::bootstrap(&config(cluster), Duration::from_secs(120)).unwrap()
}

#[test]
fn a_connection_fetches_batches_and_gives_each_partition_its_own_error() {
    let cluster = TestCluster::start(1);
    cluster.create_topic("t", 2);
    Producer::new(config(&cluster)).unwrap().send_blocking(Record::to("t").partition(0).value("hello")).unwrap();
    let answers = BTreeMap::from_iter(connect(&cluster).fetch(&Fetch::new("t", &[(0, 0), (1, 7)])).unwrap());
    let (data, error) = (answers[&0].as_ref().unwrap(), answers[&1].as_ref().unwrap_err());
    assert_eq!((data.high_watermark, data.last_stable_offset, data.aborted.len()), (1, 1, 0));
    assert!(data.batches.windows(5).any(|bytes| bytes == b"hello"));
    assert_eq!(error.code(), Some(OFFSET_OUT_OF_RANGE));
    assert!(error.to_string().starts_with("t, partition 1, offset 7: "), "{error}");
}

#[test]
fn a_connection_connects_again_after_a_failure() {
    let cluster = TestCluster::start(1);
    cluster.create_topic("t", 2);
    let mut connection = connect(&cluster);
    cluster.on(ApiKey::Metadata).once().drop_request();
    assert_eq!(connection.find_topic("t").unwrap_err().kind(), ErrorKind::Connection);
    assert_eq!(connection.find_topic("t").unwrap().unwrap().partitions.len(), 2);
    assert!(connection.find_topic("typo").unwrap().is_none());
}

#[test]
fn a_connection_works_after_a_pause() {
    let cluster = TestCluster::start(1);
    let mut connection = connect(&cluster);
    // Long enough for it to count as idle and be probed.
    std::thread::sleep(Duration::from_millis(1100));
    assert!(connection.find_topic("typo").unwrap().is_none());
}

#[test]
fn a_failure_to_bootstrap_names_each_address() {
    let cluster = TestCluster::start(3);
    let config = config(&cluster);
    cluster.stop(0);
    cluster.stall(1);
    cluster.stop(2);
    let error = Connection::bootstrap(&config, Duration::from_millis(300)).unwrap_err().to_string();
    assert!(config.get("bootstrap.servers").unwrap().split(',').all(|address| error.contains(address)), "{error}");
    assert!(error.contains("within 300ms"), "{error}");
}
