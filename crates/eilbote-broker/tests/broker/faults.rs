//! Each thing that a test cluster can be told to do.

use std::io::Read;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use eilbote_broker::ResponseError::*;
use eilbote_broker::TestCluster;

use crate::client::*;
use crate::produce::start;

fn three_nodes() -> (TestCluster, Client) {
    let cluster = TestCluster::start(3);
    cluster.create_topic(TOPIC, 3);
    let client = Client::connect(cluster.address(0));
    (cluster, client)
}

fn request() -> ProduceRequest {
    produce_request(&[0], batch(&["a"]).finish())
}

#[test]
fn errors_strike_in_turn_before_or_after_the_append() {
    let (cluster, mut client) = start(&[]);
    let before = cluster.on(ApiKey::Produce).skip(1).times(2).fail(Unknown(999));
    cluster.on(ApiKey::Produce).skip(1).once().fail_after_applying(RequestTimedOut);
    let results = [(); 5].map(|()| client.produce(batch(&["a"])));
    assert_eq!(results, [Ok(0), Err(Unknown(999)), Err(Unknown(999)), Err(RequestTimedOut), Ok(2)]);
    assert_eq!(before.hits(), 2);
}

#[test]
fn an_error_for_one_partition_spares_the_others_until_it_is_cleared() {
    let (cluster, mut client) = start(&[]);
    cluster.on(ApiKey::Produce).topic("other").fail(PolicyViolation);
    cluster.on(ApiKey::Produce).node(1).fail(PolicyViolation);
    let fault = cluster.on(ApiKey::Produce).topic(TOPIC).partition(1).fail(KafkaStorageError);
    let mut codes = || {
        let response = client.call(&produce_request(&[0, 1], batch(&["a"]).finish()), 9);
        [0, 1].map(|index| response.responses[0].partition_responses[index].error_code)
    };
    assert_eq!([codes(), codes()], [[0, 56]; 2]);
    fault.clear();
    assert_eq!(codes(), [0, 0]);
}

#[test]
fn metadata_fails_for_the_cluster_a_topic_or_a_partition() {
    let (cluster, mut client) = start(&[]);
    cluster.on(ApiKey::Metadata).once().fail(RebootstrapRequired);
    assert_eq!(client.metadata(TOPIC).error_code, 129);
    cluster.on(ApiKey::Metadata).topic(TOPIC).once().fail(TopicAuthorizationFailed);
    assert_eq!(client.metadata(TOPIC).topics[0].error_code, 29);
    cluster.on(ApiKey::Metadata).partition(1).once().fail(ListenerNotFound);
    let partitions = client.metadata(TOPIC).topics.remove(0).partitions;
    assert_eq!([partitions[0].error_code, partitions[1].error_code], [0, 72]);
}

#[test]
fn the_old_leader_names_the_new_one() {
    let (cluster, mut client) = three_nodes();
    cluster.move_leader(TOPIC, 0, 2);
    let response = client.call(&request(), 10);
    let refused = &response.responses[0].partition_responses[0];
    assert_eq!(
        (refused.error_code, refused.current_leader.leader_id.0, refused.current_leader.leader_epoch),
        (6, 2, 1)
    );
    assert_eq!(response.node_endpoints[0].port, i32::from(cluster.address(2).port()));
    assert_eq!(Client::connect(cluster.address(2)).produce(batch(&["a"])), Ok(0));

    cluster.remove_leader(TOPIC, 0);
    let partition = &client.metadata(TOPIC).topics[0].partitions[0];
    assert_eq!((partition.error_code, partition.leader_id.0, partition.leader_epoch), (5, -1, 2));
}

#[test]
fn a_stopped_node_is_replaced_and_can_come_back() {
    let (cluster, mut client) = three_nodes();
    let old = cluster.address(0);
    client.produce(batch(&["a"])).unwrap();
    cluster.stop(0);
    assert!(client.is_closed() && TcpStream::connect(old).is_err());
    let mut other = Client::connect(cluster.address(1));
    assert_eq!(
        (other.metadata(TOPIC).brokers.len(), other.produce(batch(&["b"])), cluster.coordinator()),
        (2, Ok(1), 1)
    );

    cluster.restart(0);
    assert_eq!(Client::connect(old).produce(batch(&["c"])), Err(NotLeaderOrFollower));
    cluster.restart_on_new_port(0);
    cluster.stop_unnoticed(0);
    assert_eq!(other.metadata(TOPIC).brokers[0].port, i32::from(cluster.address(0).port()));
}

#[test]
fn a_recreated_topic_has_a_new_id_and_no_records() {
    let (cluster, mut client) = start(&[]);
    let old_id = client.metadata(TOPIC).topics[0].topic_id;
    client.produce(batch(&["a"])).unwrap();
    cluster.auto_create_topics(None);
    cluster.delete_topic(TOPIC);
    assert_eq!(client.metadata(TOPIC).topics[0].error_code, 3);
    cluster.create_topic(TOPIC, 1);
    cluster.grow_topic(TOPIC, 4);

    let mut stale = request();
    stale.topic_data[0].topic_id = old_id;
    assert_eq!(verdict(client.call(&stale, 13).responses[0].partition_responses[0].error_code), Err(UnknownTopicId));
    assert_eq!((client.produce(batch(&["b"])), client.metadata(TOPIC).topics[0].partitions.len()), (Ok(0), 4));
}

#[test]
fn a_stalled_node_stops_inside_a_request_and_finishes_it_later() {
    let (cluster, mut client) = three_nodes();
    cluster.stall_after(0, 20);
    client.send(&request(), 9).unwrap();
    Client::connect(cluster.address(1)).metadata(TOPIC);
    assert!(cluster.requests_of(ApiKey::Produce).is_empty());
    cluster.resume(0);
    assert_eq!(client.receive::<ProduceRequest>(9).unwrap().responses[0].partition_responses[0].error_code, 0);
}

#[test]
fn what_a_stalled_node_had_not_read_is_lost_when_it_stops() {
    let (cluster, mut client) = start(&[]);
    client.metadata(TOPIC);
    cluster.stall(0);
    client.send(&request(), 9).unwrap();
    cluster.restart(0);
    assert!(client.is_closed());
    assert_eq!(Client::connect(cluster.address(0)).produce(batch(&["b"])), Ok(0));
}

#[test]
fn a_held_request_is_carried_out_after_its_client_has_left() {
    let (cluster, mut client) = start(&[]);
    let held = cluster.on(ApiKey::Produce).once().hold();
    client.send(&request(), 9).unwrap();
    held.wait_for_hits(1);
    drop(client);
    Client::connect(cluster.address(0)).produce(batch(&["b"])).unwrap();
    held.release();
    assert_eq!(cluster.all_records(TOPIC).iter().map(|record| record.text()).collect::<Vec<_>>(), ["b", "a"]);
}

#[test]
fn a_request_or_only_its_reply_is_dropped() {
    let (cluster, _) = start(&[]);
    cluster.on(ApiKey::Produce).once().drop_request();
    cluster.on(ApiKey::Produce).once().drop_reply();
    for stored in [0, 1] {
        assert!(Client::connect(cluster.address(0)).try_call(&request(), 9).is_err());
        assert_eq!(cluster.end_offset(TOPIC, 0), stored);
    }
}

#[test]
fn replies_are_delayed_throttled_and_replaced() {
    let (cluster, mut client) = start(&[]);
    let (start, time) = (Instant::now(), Duration::from_millis(30));
    cluster.on_any().once().delay_reply(time);
    cluster.on_any().once().throttle(time);
    assert_eq!(client.call(&request(), 9).throttle_time_ms, 30);
    assert!(start.elapsed() >= time);

    cluster.on_any().reply_with(b"junk");
    client.send(&request(), 9).unwrap();
    let mut reply = [0; 4];
    client.0.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"junk");
}

#[test]
fn a_quota_throttles_by_size_and_holds_back_a_client_that_ignores_it() {
    let (cluster, mut client) = start(&[]);
    let quota = cluster.on(ApiKey::Produce).quota(1);
    let throttle = client.call(&request(), 9).throttle_time_ms as usize;
    let cost = cluster.requests()[0].bytes * 1000;
    assert!((cost / 2..=cost).contains(&throttle), "{throttle} of {cost} ms");

    client.send(&request(), 9).unwrap();
    quota.wait_for_hits(2);
    assert_eq!(cluster.end_offset(TOPIC, 0), 1);
    quota.release();
    assert_eq!(cluster.end_offset(TOPIC, 0), 2);
}

#[test]
fn a_reset_leader_starts_again_at_epoch_0() {
    let (cluster, mut client) = start(&[]);
    cluster.move_leader(TOPIC, 0, 0);
    client.call(&request(), 9);
    cluster.reset_leader(TOPIC, 0, 0);
    client.call(&request(), 9);
    assert!(cluster.batches(TOPIC, 0).iter().map(|batch| batch.leader_epoch).eq([1, 0]));
}

#[test]
fn a_capped_version_is_neither_advertised_nor_served() {
    let (cluster, mut client) = start(&[]);
    cluster.cap_version(ApiKey::ApiVersions, 2);
    cluster.cap_version(ApiKey::Produce, 7);
    client.send(&ApiVersionsRequest::default(), 3).unwrap();
    let too_new = client.receive::<ApiVersionsRequest>(0).unwrap();
    assert_eq!((too_new.error_code, too_new.api_keys[0].max_version), (35, 2));
    assert_eq!(client.call(&ApiVersionsRequest::default(), 2).api_keys[0].max_version, 7);
    assert!(client.try_call(&request(), 8).is_err());
}

#[test]
fn requests_are_listed_with_their_batches() {
    let (cluster, mut client) = start(&[]);
    client.produce(sequenced((7, 0), 5, &["a", "b"])).unwrap();
    let seen = &cluster.requests()[0];
    assert_eq!((seen.api, seen.version, seen.node, &*seen.client_id), (ApiKey::Produce, 11, 0, "tests"));
    assert_eq!(seen.batches().map(|batch| (batch.base_sequence, batch.count)).collect::<Vec<_>>(), [(5, 2)]);
}
