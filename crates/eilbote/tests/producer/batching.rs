//! How records become batches and requests, and what happens at each size limit.

use crate::support::*;

fn largest_batch(rig: &Rig) -> usize {
    rig.cluster.batches(TOPIC, 0).iter().map(|batch| batch.batch_len()).max().unwrap()
}

/// Sends 4 MB while the broker holds the first request back, then lets it all through.
fn send_backlog(settings: Settings) -> Rig {
    let mut rig = Rig::start(1, 1, settings);
    rig.width = 1000;
    let held = rig.cluster.on(ApiKey::Produce).hold();
    rig.send_many(0, 4000);
    held.release();
    eventually(|| rig.cluster.end_offset(TOPIC, 0) == 4000);
    rig.assert_all_written();
    rig
}

#[test]
fn a_record_over_a_limit_is_refused_with_its_size_and_the_limit() {
    for key in ["max.request.size", "buffer.memory"] {
        let rig = Rig::start(1, 1, &[(key, "5000")]);
        let of = |length| Record::to(TOPIC).value(vec![0; length]);
        assert_error(&deliver(&rig.producer, of(6000)).unwrap_err(), ErrorKind::TooLarge, &[key, "5000", "takes 60"]);
        let with_header = of(3000).header("name", vec![0; 3000]);
        assert_error(&rig.producer.try_send(with_header).unwrap_err(), ErrorKind::TooLarge, &[key]);
        deliver(&rig.producer, of(4900)).unwrap();
    }
}

#[test]
fn batches_grow_while_they_wait_and_requests_stay_under_a_million_bytes() {
    let rig = send_backlog(&[]);
    assert!(largest_batch(&rig) > 100_000);
    assert!(rig.cluster.requests_of(ApiKey::Produce).iter().all(|request| request.bytes < 1_000_000));
}

#[test]
fn batch_size_and_max_request_size_are_caps() {
    assert!((9000..=10_000).contains(&largest_batch(&send_backlog(&[("batch.size", "10000")]))));
    let rig = send_backlog(&[("max.request.size", "30000")]);
    assert!(rig.cluster.requests_of(ApiKey::Produce).iter().all(|request| request.bytes <= 30_000));
}

#[test]
fn without_acknowledgements_batches_stay_at_16_kib() {
    assert!(largest_batch(&send_backlog(&[("acks", "0")])) <= 16 << 10);
}

#[test]
fn lingering_ends_by_itself() {
    let mut rig = Rig::start(1, 1, &[("linger.ms", "50")]);
    let sent = std::time::Instant::now();
    rig.deliver(0).unwrap();
    assert!(sent.elapsed() >= Duration::from_millis(49));
}

#[test]
fn a_full_batch_does_not_linger() {
    let mut rig = Rig::start(1, 1, &[LINGER, ("batch.size", "2000")]);
    rig.width = 1000;
    rig.send_many(0, 2);
    rig.result(0).unwrap();
}

#[test]
fn one_request_carries_every_ready_partition_of_every_topic() {
    let mut rig = Rig::start(1, 100, &[LINGER]);
    rig.cluster.create_topic("other", 1);
    rig.send(0);
    rig.assert_all_written();
    rig.producer.enqueue_blocking(Record::to("other")).unwrap();
    (0..100).for_each(|partition| _ = rig.send(partition));
    rig.assert_all_written();
    assert_eq!(rig.cluster.requests_of(ApiKey::Produce).pop().unwrap().subjects.len(), 101);
}

#[test]
fn a_batch_that_the_topic_refuses_is_split_and_later_ones_are_smaller() {
    for codec in ["none", "lz4"] {
        let mut rig = Rig::start(1, 1, &[LINGER, ("compression.type", codec), ("batch.size", "8000000")]);
        rig.cluster.configure_topic(TOPIC, &[("max.message.bytes", "3000")]);
        rig.width = 50;
        rig.send_many(0, 5000);
        rig.assert_all_written();

        rig.cluster.clear_requests();
        rig.send_many(0, 1000);
        rig.assert_all_written();
        let requests = rig.cluster.requests_of(ApiKey::Produce);
        // The limit is learnt from refusals and counts bytes before compression, so it may be a little high.
        assert!(requests.iter().flat_map(|request| request.batches()).all(|batch| batch.batch_len() < 6000));
    }
}

#[test]
fn only_the_record_that_is_too_large_for_the_topic_fails() {
    let mut rig = Rig::start(1, 1, &[LINGER]);
    rig.cluster.configure_topic(TOPIC, &[("max.message.bytes", "3000")]);
    rig.send_many(0, 30);
    let large = rig.send_as(|record| record.header("luggage", vec![0; 4000]));
    rig.send_many(0, 30);

    assert_eq!(rig.failed(), [large]);
    assert_error(&rig.result(large).unwrap_err(), ErrorKind::TooLarge, &[TOPIC, "not written"]);
}

#[test]
fn one_oversized_record_does_not_shrink_the_batches_after_it() {
    let mut rig = Rig::start(1, 1, &[LINGER]);
    rig.cluster.configure_topic(TOPIC, &[("max.message.bytes", "3000")]);
    rig.send(0);
    let large = rig.send_as(|record| record.header("luggage", vec![0; 4000]));
    assert_eq!(rig.failed(), [large]);
    rig.send_many(0, 100);
    rig.audit();
    assert_eq!(rig.cluster.batches(TOPIC, 0).pop().unwrap().count, 100);
}

#[test]
fn records_that_the_broker_blames_fail_alone() {
    // Before version 8 a broker does not say which records it means.
    for (version, codec) in [(13, "none"), (13, "gzip"), (7, "none")] {
        let cluster = cluster(1, 1);
        cluster.cap_version(ApiKey::Produce, version);
        cluster.configure_topic(TOPIC, &[("cleanup.policy", "compact")]);
        let mut rig = Rig::on(cluster, &[LINGER, ("compression.type", codec)]);
        for number in 0..100 {
            rig.send_as(|record| match number {
                0 | 41 | 42 => record,
                99 => record.key("key").timestamp(i64::MAX),
                _ => record.key("key"),
            });
        }
        let failed = rig.audit();
        assert!(failed.iter().map(|(number, _)| *number).eq([0, 41, 42, 99]), "{failed:?}");
        assert!(failed.iter().all(|(_, error)| error.fate() == Fate::NotWritten && error.code().is_some()));
        if version > 7 {
            assert_error(&failed[0].1, ErrorKind::Broker, &["key"]);
            assert_error(&failed[3].1, ErrorKind::Broker, &["InvalidTimestamp"]);
        }
    }
}

#[test]
fn the_rest_of_a_batch_is_sent_again_in_one_however_many_records_are_blamed() {
    for is_blamed in [|number| number % 2 == 0, |number| number % 7 > 3, |number| number != 5, |_: usize| true] {
        let mut rig = Rig::start(1, 1, &[LINGER, ("compression.type", "lz4")]);
        rig.cluster.configure_topic(TOPIC, &[("cleanup.policy", "compact")]);
        (0..200).for_each(|number| _ = rig.send_as(|it| if is_blamed(number) { it } else { it.key("key") }));
        assert_eq!(rig.failed(), Vec::from_iter((0..200).filter(|number| is_blamed(*number))));
        assert!(rig.cluster.batches(TOPIC, 0).len() <= 1);
    }
}

#[test]
fn records_keep_their_offsets_when_their_batch_loses_some_and_is_then_split() {
    let mut rig = Rig::start(1, 1, &[LINGER]);
    rig.cluster.configure_topic(TOPIC, &[("cleanup.policy", "compact")]);
    rig.cluster.on(ApiKey::Produce).skip(1).times(3).fail(ResponseError::MessageTooLarge);
    for number in 0..100 {
        rig.send_as(|record| match number {
            _ if number % 3 == 0 => record,
            _ if number % 5 == 0 => record.key("key").timestamp(i64::MAX),
            _ => record.key("key"),
        });
    }
    assert_eq!(rig.failed(), Vec::from_iter((0..100).filter(|number| number % 3 == 0 || number % 5 == 0)));
}

#[test]
fn a_record_that_was_too_large_is_not_the_cause_of_a_later_failure() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.cluster.on(ApiKey::Produce).once().fail(ResponseError::MessageTooLarge);
    assert_error(&rig.deliver(0).unwrap_err(), ErrorKind::TooLarge, &["69 bytes", "max.message.bytes"]);
    rig.send_into(&rig.cluster.on(ApiKey::Produce).hold(), 0);
    let error = finish(rig.producer.close(Duration::ZERO)).unwrap_err();
    assert_error(&error, ErrorKind::RecordsFailed, &["has not answered"]);
}
