//! Health is true while the producer is idle too.

use eilbote::HealthState;

use crate::support::*;

#[test]
fn an_idle_producer_notices_that_the_cluster_dies_and_returns() {
    let cluster = cluster(2, 1);
    let producer = cold_producer(&cluster, &[]);
    assert_eq!(producer.health().state, HealthState::Connecting);
    finish(producer.ready()).unwrap();
    assert!(producer.health().is_ready() && producer.health().last_error.is_none());

    (0..2).for_each(|node| cluster.stop(node));
    eventually(|| producer.health().state == HealthState::Unreachable);
    assert_eq!(producer.health().last_error.unwrap().kind(), ErrorKind::Connection);
    cluster.restart(1);
    eventually(|| producer.health().is_ready() && producer.health().last_error.is_none());

    finish(producer.close(PATIENCE)).unwrap();
    assert!(producer.health().is_closed() && producer.health().last_error.is_none());
    assert_eq!(finish(producer.ready()).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_cluster_that_falls_silent_is_not_ready() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[]);
    finish(producer.ready()).unwrap();
    cluster.stall(0);
    eventually(|| producer.health().state == HealthState::Unreachable);
    assert_eq!(producer.health().last_error.unwrap().kind(), ErrorKind::Connection);
    cluster.resume(0);
    eventually(|| producer.health().is_ready());
}

#[test]
fn the_statistics_of_an_idle_producer_call_no_dead_broker_available() {
    let mut rig = Rig::start(2, 2, &[]);
    (0..2).for_each(|partition| rig.write(partition));
    let available = || rig.producer.stats().brokers.iter().filter(|broker| broker.available).count();
    assert_eq!(available(), 2);
    (0..2).for_each(|node| rig.cluster.stop(node));
    eventually(|| available() == 0);
    rig.cluster.restart(0);
    eventually(|| available() == 1);
}

#[test]
fn waiting_to_be_ready_ends_with_the_cause() {
    let cluster = cluster(1, 1);
    let unsecured =
        cold_producer(&cluster, &[("security.protocol", "SSL"), ("enable.ssl.certificate.verification", "false")]);
    assert_eq!(finish(unsecured.ready()).unwrap_err().kind(), ErrorKind::Tls);
    let impatient = cold_producer(&cluster, &[("max.block.ms", "100")]);
    cluster.stop(0);
    assert_error(&finish(impatient.ready()).unwrap_err(), ErrorKind::Connection, &["no broker answered", "127.0.0.1"]);
}

#[test]
fn a_fenced_producer_is_closed() {
    let cluster = cluster(1, 1);
    let mut old = transactional(&cluster, &[]);
    finish(old.ready()).unwrap();
    let transaction = begin_written(&mut old, "old");
    commit_one(&mut transactional(&cluster, &[]), "new");
    finish(transaction.commit()).unwrap_err();
    assert!(old.health().is_closed());
    assert_eq!(old.health().last_error.unwrap().kind(), ErrorKind::Fenced);
}
