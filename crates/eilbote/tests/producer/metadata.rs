//! Finding brokers, topics and leaders, and keeping up when they change.

use std::net::TcpListener;

use eilbote::client::Connection;

use crate::support::*;

#[test]
fn a_new_producer_does_not_touch_the_network() {
    let cluster = cluster(1, 1);
    cold_producer(&cluster, &[]).close_blocking(PATIENCE).unwrap();
    assert!(cluster.requests().is_empty());
}

#[test]
fn with_no_broker_the_error_names_the_address_and_the_refusal() {
    let cluster = cluster(1, 1);
    cluster.stop(0);
    let producer = cold_producer(&cluster, &[("max.block.ms", "50")]);
    eventually(|| {
        let error = deliver(&producer, record("x")).unwrap_err();
        assert_error(&error, ErrorKind::NoMetadata, &["bootstrap.servers"]);
        error.to_string().contains("refused") && error.to_string().contains(&cluster.bootstrap())
    });
}

#[test]
fn a_missing_topic_is_named_and_is_created_only_if_allowed() {
    let cluster = TestCluster::start(1);
    let producer = cold_producer(&cluster, &[("max.block.ms", "50"), ("allow.auto.create.topics", "false")]);
    eventually(|| {
        let error = deliver(&producer, record("x")).unwrap_err();
        assert_error(&error, ErrorKind::NoMetadata, &[TOPIC]);
        error.code() == Some(ResponseError::UnknownTopicOrPartition.code())
    });
    assert_eq!(cluster.partition_count(TOPIC), None);
}

#[test]
fn a_send_that_waits_for_its_topic_holds_up_no_other() {
    let rig = Rig::start(1, 1, &[]);
    let waiting = start(rig.producer.send(Record::to("late")));
    deliver(&rig.producer, record("x")).unwrap();
    rig.cluster.create_topic("late", 1);
    finish(finish(waiting).unwrap()).unwrap();
}

#[test]
fn sends_go_on_while_a_refresh_hangs() {
    let mut rig = Rig::start(1, 1, &[OFTEN_REFRESHED]);
    rig.write(0);
    rig.cluster.on(ApiKey::Metadata).hold().wait_for_hits(1);
    rig.write(0);
}

#[test]
fn new_partitions_are_noticed_by_age() {
    let rig = Rig::start(1, 1, &[OFTEN_REFRESHED]);
    rig.cluster.grow_topic(TOPIC, 5);
    eventually(|| rig.producer.partition_count_blocking(TOPIC).unwrap() == 5);
}

#[test]
fn an_idle_topic_is_left_out_of_refreshes_and_looked_up_again_for_its_next_record() {
    let mut rig = Rig::start(1, 1, &[OFTEN_REFRESHED, SOON_IDLE]);
    rig.write(0);
    eventually(|| {
        rig.cluster.clear_requests();
        stay_idle();
        !was_looked_up(&rig.cluster)
    });
    rig.cluster.grow_topic(TOPIC, 5);
    assert_eq!(finish(rig.producer.partition_count(TOPIC)).unwrap(), 5);
    rig.write(0);
    rig.assert_all_written();
}

#[test]
fn dead_and_frozen_bootstrap_servers_are_passed_over() {
    let cluster = cluster(3, 1);
    cluster.move_leader(TOPIC, 0, 2);
    cluster.stop(0);
    cluster.stall(1);
    deliver(&cold_producer(&cluster, &[("socket.connection.setup.timeout.ms", "100")]), record("x")).unwrap();
}

/// Trying the silent servers in turn would outlast the test's patience.
const PATIENT_SETUP: Settings =
    &[("socket.connection.setup.timeout.ms", "100000"), ("socket.connection.setup.timeout.max.ms", "100000")];

/// Servers that take connections and never answer, and a configuration that lists them before the cluster.
fn behind_silent_servers(cluster: &TestCluster) -> ([TcpListener; 4], Config) {
    let silent = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = silent.each_ref().map(|server| server.local_addr().unwrap().to_string()).join(",");
    let mut config = config(cluster, PATIENT_SETUP);
    config.bootstrap_servers(format!("{addresses},{}", cluster.bootstrap()));
    (silent, config)
}

#[test]
fn silent_bootstrap_servers_are_raced() {
    let cluster = cluster(1, 1);
    let (_silent, config) = behind_silent_servers(&cluster);
    deliver(&Producer::new(config).unwrap(), record("x")).unwrap();
}

#[test]
fn silent_bootstrap_servers_that_the_metadata_still_names_hold_up_no_record() {
    let cluster = cluster(5, 1);
    cluster.move_leader(TOPIC, 0, 4);
    (0..4).for_each(|node| cluster.stall(node));
    deliver(&cold_producer(&cluster, PATIENT_SETUP), record("x")).unwrap();
}

#[test]
fn a_lone_connection_races_silent_bootstrap_servers_too() {
    let cluster = cluster(1, 1);
    let (_silent, config) = behind_silent_servers(&cluster);
    let connection = in_time(move || Connection::bootstrap(&config, 10 * PATIENCE)).unwrap();
    assert_eq!(connection.address().to_string(), cluster.bootstrap());
}

#[test]
fn lower_leader_epochs_are_followed_once_the_known_leader_keeps_refusing() {
    let cluster = cluster(2, 1);
    (0..5).for_each(|_| cluster.move_leader(TOPIC, 0, 0));
    let mut rig = Rig::on(cluster, &[]);
    rig.write(0);
    rig.cluster.reset_leader(TOPIC, 0, 1);
    rig.write(0);
    rig.cluster.move_leader(TOPIC, 0, 0);
    rig.write(0);
    rig.assert_all_written();
}

#[test]
fn a_leader_hint_is_followed_without_asking_for_metadata() {
    let mut rig = Rig::start(2, 2, &[]);
    (0..2).for_each(|partition| rig.write(partition));
    rig.cluster.on(ApiKey::Metadata).hold();
    rig.cluster.move_leader(TOPIC, 0, 1);
    rig.write(0);
}

#[test]
fn a_frozen_leader_is_left_once_another_has_taken_over() {
    let mut rig = Rig::start(2, 1, &[]);
    rig.write(0);
    let held = rig.cluster.on(ApiKey::Produce).node(0).hold();
    rig.send_into(&held, 0);
    rig.cluster.move_leader(TOPIC, 0, 1);
    rig.assert_all_written();
}

#[test]
fn records_wait_while_no_partition_has_a_leader() {
    let mut rig = Rig::start(1, 3, &[OFTEN_REFRESHED]);
    (0..3).for_each(|partition| rig.cluster.remove_leader(TOPIC, partition));
    await_refresh(&rig.cluster);
    (0..30).for_each(|_| _ = rig.send_as(|record| record));
    await_refresh(&rig.cluster);
    (0..3).for_each(|partition| rig.cluster.move_leader(TOPIC, partition, 0));
    rig.assert_all_written();
}

#[test]
fn a_topic_that_is_denied_for_a_moment_keeps_its_records_and_sequence_numbers() {
    let mut rig = Rig::start(1, 1, &[OFTEN_REFRESHED]);
    (0..3).for_each(|_| rig.write(0));
    let denying = rig.cluster.on(ApiKey::Metadata).fail(ResponseError::UnknownTopicOrPartition);
    await_refresh(&rig.cluster);
    rig.send(0);
    await_refresh(&rig.cluster);
    denying.clear();
    rig.assert_all_written();
}

#[test]
fn records_for_a_deleted_topic_expire_with_that_cause() {
    let mut rig = Rig::start(1, 1, &[SOON_EXPIRED, OFTEN_REFRESHED]);
    rig.cluster.delete_topic(TOPIC);
    await_refresh(&rig.cluster);
    assert_error(&rig.deliver(0).unwrap_err(), ErrorKind::Expired, &["UnknownTopic", "not written"]);
}

#[test]
fn queued_records_go_to_a_topic_that_is_created_anew_on_another_leader() {
    // Before version 10, metadata has no topic ids.
    for version in [13, 9] {
        let cluster = cluster(2, 3);
        cluster.cap_version(ApiKey::Metadata, version);
        (0..5).for_each(|_| cluster.move_leader(TOPIC, 0, 1));
        let mut rig = Rig::on(cluster, &[]);
        rig.write(0);
        rig.cluster.delete_topic(TOPIC);
        let queued = rig.send(0);
        await_refresh(&rig.cluster);
        rig.cluster.create_topic(TOPIC, 2);

        assert_eq!(rig.result(queued).unwrap().offset, Some(0));
        eventually(|| rig.producer.partition_count_blocking(TOPIC).unwrap() == 2);
    }
}

#[test]
fn a_broker_is_found_at_its_new_address() {
    let mut rig = Rig::start(2, 2, &[]);
    rig.write(1);
    rig.cluster.restart_on_new_port(1);
    rig.write(1);
    rig.assert_all_written();
}

#[test]
fn when_all_known_brokers_are_gone_the_bootstrap_list_leads_to_new_ones() {
    let cluster = cluster(2, 1);
    let bootstrap = cluster.address(1).to_string();
    let alias = SlowLink::to(cluster.address(1), u32::MAX);
    cluster.advertise(1, &alias.address);
    let mut rig = Rig::on(cluster, &[("bootstrap.servers", &bootstrap)]);
    rig.write(0);

    drop(alias);
    rig.cluster.advertise(1, &bootstrap);
    rig.cluster.stop(0);
    rig.cluster.disconnect(1);
    rig.write(0);
    rig.assert_all_written();
}

#[test]
fn a_broker_can_send_the_producer_back_to_the_bootstrap_list() {
    let cluster = cluster(2, 1);
    let producer = producer(&cluster, &[OFTEN_REFRESHED, ("bootstrap.servers", &cluster.address(1).to_string())]);
    let insisting = cluster.on(ApiKey::Metadata).fail(ResponseError::RebootstrapRequired);
    insisting.wait_for_hits(10);
    insisting.clear();
    cluster.grow_topic(TOPIC, 2);
    eventually(|| producer.partition_count_blocking(TOPIC).unwrap() == 2);
}

#[test]
fn when_the_bootstrap_server_is_gone_the_known_brokers_serve() {
    let cluster = cluster(2, 1);
    let bootstrap = cluster.address(0).to_string();
    let mut rig = Rig::on(cluster, &[("bootstrap.servers", &bootstrap)]);
    rig.write(0);
    rig.cluster.stop(0);
    rig.write(0);
    rig.assert_all_written();
}

#[test]
fn an_address_that_passes_to_another_cluster_gets_no_records() {
    let mut rig = Rig::start(1, 1, &[SOON_EXPIRED]);
    rig.write(0);
    let stranger = cluster(1, 1);
    rig.cluster.stop_unnoticed(0);
    stranger.restart_at(0, &rig.cluster.bootstrap());
    eventually(|| rig.deliver(0).unwrap_err().to_string().contains(stranger.id()));
    assert!(stranger.requests_of(ApiKey::Produce).is_empty());
}

#[test]
fn another_cluster_than_the_configured_one_is_refused_at_once() {
    let cluster = cluster(1, 1);
    let error = deliver(&cold_producer(&cluster, &[("cluster.id", "expected")]), record("x")).unwrap_err();
    assert_error(&error, ErrorKind::Config, &["expected", cluster.id()]);
}

#[test]
fn without_the_cluster_check_another_cluster_is_taken() {
    let mut rig = Rig::start(1, 1, &[("metadata.cluster.check.enable", "false")]);
    rig.write(0);
    let successor = cluster(1, 1);
    rig.cluster.stop_unnoticed(0);
    successor.restart_at(0, &rig.cluster.bootstrap());
    rig.write(0);
    assert_eq!(values(&successor, 0), ["1"]);
}

#[test]
fn a_moved_leader_makes_the_producer_ask_about_that_topic_alone() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.cluster.create_topic("other", 1);
    deliver(&rig.producer, Record::to("other")).unwrap();
    rig.write(0);
    rig.cluster.clear_requests();
    rig.cluster.on(ApiKey::Produce).once().fail(ResponseError::NotLeaderOrFollower);
    rig.write(0);
    let asked = || rig.cluster.requests_of(ApiKey::Metadata).into_iter().flat_map(|request| request.subjects);
    eventually(|| asked().any(|subject| subject.topic == TOPIC));
    assert!(asked().all(|subject| subject.topic == TOPIC));
}
