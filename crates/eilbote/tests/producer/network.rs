//! Brokers that are slow, old, or do not keep to the protocol.

use crate::support::*;

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Replies that are oversized, cut short or garbage. Among the garbage is every correlation id that a young
/// connection can have.
fn bad_replies() -> Vec<Vec<u8>> {
    let mut replies = vec![
        i32::MAX.to_be_bytes().into(),
        (-1_i32).to_be_bytes().into(),
        b"HTTP/1.1 400 Bad Request\r\n\r\n".into(),
        framed(&[]),
        framed(&[0xff; 100]),
    ];
    for id in (0..3_i32).map(i32::to_be_bytes) {
        // After the id: nothing, and an array that claims four billion elements.
        replies.extend([framed(&id), framed(&[&id[..], &[0, 0xff, 0xff, 0xff, 0xff, 0x0f]].concat())]);
    }
    replies
}

#[test]
fn a_bad_reply_closes_the_connection_and_the_record_still_arrives_once() {
    for api in [ApiKey::ApiVersions, ApiKey::Metadata, ApiKey::InitProducerId, ApiKey::Produce] {
        let cluster = cluster(1, 1);
        for (number, reply) in bad_replies().into_iter().enumerate() {
            let fault = cluster.on(api).once().reply_with(reply);
            let producer = cold_producer(&cluster, &[]);
            // Garbage in place of the very first reply is taken for a wrong port, which fails the send.
            eventually(|| deliver(&producer, record(number)).is_ok());
            assert_eq!((fault.hits(), values(&cluster, 0)), (1, numbers(0..number + 1)), "{api:?}");
        }
    }
}

#[test]
fn a_record_that_gets_only_bad_replies_is_possibly_written_and_the_error_names_the_broker() {
    for reply in bad_replies() {
        let mut rig = Rig::start(1, 1, &[("retries", "1")]);
        rig.cluster.on(ApiKey::Produce).reply_with(reply);
        let words = ["possibly written", &rig.cluster.bootstrap()];
        assert_error(&rig.deliver(0).unwrap_err(), ErrorKind::Expired, &words);
    }
}

#[test]
fn a_reply_that_stops_halfway_runs_into_the_request_timeout() {
    let mut rig = Rig::start(1, 1, &[("request.timeout.ms", "200")]);
    rig.write(0);
    rig.cluster.on(ApiKey::Produce).once().reply_with(&framed(&[0; 100])[..50]);
    rig.write(0);
    rig.assert_all_written();
}

#[test]
fn the_request_timeout_covers_a_write_that_the_broker_stops_reading() {
    let mut rig = Rig::start(1, 1, &[("request.timeout.ms", "200"), ("send.buffer.bytes", "4096"), ("retries", "0")]);
    rig.write(0);
    rig.cluster.stall_after(0, 1000);
    let stuck = rig.send_as(|record| record.header("luggage", vec![0; 1_000_000]));
    assert_error(&rig.result(stuck).unwrap_err(), ErrorKind::Expired, &["did not answer within 200ms"]);
    rig.cluster.resume(0);
    rig.write(0);
    rig.audit();
}

#[test]
fn a_backlog_drains_over_a_link_that_takes_many_request_timeouts_for_it() {
    let cluster = cluster(1, 1);
    let link = SlowLink::to(cluster.address(0), 400_000);
    cluster.advertise(0, &link.address);
    let mut rig = Rig::on(cluster, &[("request.timeout.ms", "500")]);
    rig.width = 1000;
    rig.send_many(0, 700);
    rig.assert_all_written();
    assert!(rig.cluster.requests_of(ApiKey::Produce).iter().all(|request| request.bytes < 200_000));
}

#[test]
fn a_slow_broker_with_many_partitions_gets_few_and_full_requests() {
    let mut rig = Rig::start(1, 200, &[LINGER]);
    rig.cluster.on(ApiKey::Produce).delay(Duration::from_millis(20));
    rig.width = 100;
    (0..20_000).for_each(|number| _ = rig.send(number % 200));
    rig.assert_all_written();
    assert!(rig.cluster.requests_of(ApiKey::Produce).len() < 50);
}

#[test]
fn a_throttled_producer_pauses_for_as_long_as_it_is_told() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.cluster.on(ApiKey::Produce).once().throttle(Duration::from_millis(150));
    (0..2).for_each(|_| rig.write(0));
    let requests = rig.cluster.requests_of(ApiKey::Produce);
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(150));
}

#[test]
fn idle_connections_are_closed_and_opened_again() {
    let mut rig = Rig::start(1, 1, &[("connections.max.idle.ms", "50")]);
    rig.write(0);
    eventually(|| rig.cluster.connections(0) == 0);
    rig.write(0);
    rig.assert_all_written();
}

/// Long enough for a connection to be doubted.
const QUIET: Duration = Duration::from_millis(1500);

#[test]
fn a_connection_that_was_silently_dropped_while_idle_is_replaced_before_a_record_goes_into_it() {
    let cluster = cluster(1, 1);
    let link = SlowLink::to(cluster.address(0), u32::MAX);
    cluster.advertise(0, &link.address);
    let mut rig = Rig::on(cluster, &[("bootstrap.servers", &link.address)]);
    rig.write(0);
    link.forget_connections();
    std::thread::sleep(QUIET);
    rig.write(0);
    rig.assert_all_written();
    assert_eq!(rig.producer.stats().retries, 0);
}

#[test]
fn an_idle_connection_is_probed_and_kept_if_it_answers() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.write(0);
    let connection = rig.cluster.requests_of(ApiKey::Produce)[0].connection;
    rig.cluster.clear_requests();
    std::thread::sleep(QUIET);
    rig.write(0);
    let requests = rig.cluster.requests().into_iter().filter(|request| request.connection == connection);
    assert_eq!(requests.map(|request| request.api).collect::<Vec<_>>(), [ApiKey::ApiVersions, ApiKey::Produce]);
}

#[test]
fn only_versions_that_the_broker_advertises_are_used() {
    let limits = [(ApiKey::Produce, 3..=13), (ApiKey::Metadata, 4..=13), (ApiKey::InitProducerId, 0..=5)];
    for (api, version) in limits.into_iter().flat_map(|(api, versions)| versions.map(move |it| (api, it))) {
        let cluster = cluster(1, 2);
        cluster.cap_version(api, version);
        let mut rig = Rig::on(cluster, &[]);
        (0..2).for_each(|partition| rig.send_many(partition, 3));
        rig.assert_all_written();
        assert!(rig.cluster.requests_of(api).iter().all(|request| request.version == version), "{api:?} {version}");
    }
}

#[test]
fn a_broker_that_hangs_up_on_a_new_api_versions_request_is_asked_with_an_older() {
    let cluster = cluster(1, 1);
    cluster.cap_version(ApiKey::ApiVersions, 0);
    let hangup = cluster.on(ApiKey::ApiVersions).once().drop_request();
    deliver(&cold_producer(&cluster, &[]), record("x")).unwrap();
    let asked = cluster.requests_of(ApiKey::ApiVersions);
    assert!(hangup.hits() == 1 && asked[0].version > 0, "{asked:?}");
    assert!(asked[1].version == 0 && asked[1].connection != asked[0].connection, "{asked:?}");
}

#[test]
fn a_broker_that_refuses_a_new_api_versions_request_is_asked_with_an_older() {
    let cluster = cluster(1, 1);
    cluster.cap_version(ApiKey::ApiVersions, 0);
    deliver(&cold_producer(&cluster, &[]), record("x")).unwrap();
    let asked = cluster.requests_of(ApiKey::ApiVersions);
    assert!(asked[0].version > 0, "{asked:?}");
    assert_eq!((asked[1].version, asked[1].connection), (0, asked[0].connection));
}

#[test]
fn without_topic_ids_in_the_metadata_topics_are_named() {
    let cluster = cluster(1, 1);
    cluster.cap_version(ApiKey::Metadata, 9);
    let mut rig = Rig::on(cluster, &[]);
    rig.write(0);
    assert_eq!(rig.cluster.requests_of(ApiKey::Produce)[0].version, 12);
}

#[test]
fn a_broker_that_is_too_old_is_refused_with_the_request_that_it_lacks() {
    for (api, version) in [(ApiKey::Metadata, 3), (ApiKey::InitProducerId, -1), (ApiKey::Produce, 2)] {
        let cluster = cluster(1, 1);
        cluster.cap_version(api, version);
        let error = deliver(&cold_producer(&cluster, &[]), record("x")).unwrap_err();
        assert_error(&error, ErrorKind::Unsupported, &[&format!("{api:?}"), "not written"]);
    }
}

#[test]
fn replies_to_requests_without_acknowledgement_are_discarded() {
    let mut rig = Rig::start(1, 1, &[("acks", "0")]);
    let answering = rig.cluster.on(ApiKey::Produce).reply_with(framed(&[0; 20]));
    for sent in 1..=20 {
        rig.send(0);
        answering.wait_for_hits(sent);
    }
    rig.assert_all_written();
    let requests = rig.cluster.requests_of(ApiKey::Produce);
    assert!(requests.iter().all(|request| request.connection == requests[0].connection));
}

#[test]
fn without_acknowledgements_a_moved_leader_is_still_found() {
    let mut rig = Rig::start(2, 1, &[("acks", "0")]);
    rig.cluster.move_leader(TOPIC, 0, 1);
    eventually(|| rig.deliver(0).is_ok() && rig.cluster.end_offset(TOPIC, 0) > 0);
}
