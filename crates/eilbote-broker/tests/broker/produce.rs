//! What Produce takes and refuses, and how it comes back through Fetch and ListOffsets.

use eilbote_broker::ResponseError::*;
use eilbote_broker::TestCluster;
use eilbote_wire::batch::{Builder, CONTROL, Header, TRANSACTIONAL};
use eilbote_wire::codec::{Codec, Compressor};

use crate::client::*;

const PRODUCER: (i64, i16) = (7, 1);

pub fn start(config: &[(&str, &str)]) -> (TestCluster, Client) {
    let cluster = TestCluster::start(1);
    cluster.create_topic_with(TOPIC, 2, config);
    let client = Client::connect(cluster.address(0));
    (cluster, client)
}

fn compressed(batch: &Builder, codec: Codec, body: &[&[u8]]) -> Vec<u8> {
    let mut compressor = Compressor::new(codec, Some(1).filter(|_| codec == Codec::Zstd)).unwrap();
    let body = compressor.compress(body.iter().copied()).unwrap();
    [&Header { attributes: codec as i16, body_len: body.len(), ..batch.header }.encode([body]), body].concat()
}

#[test]
fn every_version_stores_and_returns_records() {
    let (cluster, mut client) = start(&[]);
    let topic_id = client.metadata(TOPIC).topics[0].topic_id;
    for version in 3..=13 {
        let mut request = produce_request(&[0], batch(&[&version.to_string()]).finish());
        request.topic_data[0].topic_id = topic_id;
        let response = &client.call(&request, version).responses[0].partition_responses[0];
        assert_eq!((response.error_code, response.base_offset), (0, i64::from(version) - 3));
    }
    let stored: Vec<_> = cluster.records(TOPIC, 0).iter().map(|record| record.text()).collect();
    assert_eq!(stored, (3..=13).map(|n| n.to_string()).collect::<Vec<_>>());
    for version in 4..=11 {
        let fetched = &client.call(&fetch_request(0), version).responses[0].partitions[0];
        assert_eq!((values(fetched.records.as_ref().unwrap()).0, fetched.high_watermark), (stored.clone(), 11));
    }
}

#[test]
fn compressed_batches_are_checked_and_served() {
    let (_cluster, mut client) = start(&[]);
    let batch = batch(&["a", "b"]);
    for codec in Codec::ALL.into_iter().skip(1).filter(|&codec| codec != Codec::Zstd || cfg!(feature = "zstd")) {
        let stored = client.produce_bytes(&compressed(&batch, codec, &[batch.body()]));
        assert_eq!(client.read_from(stored.base_offset), ["a", "b"]);
        let cut = compressed(&batch, codec, &[&batch.body()[1..]]);
        assert_eq!(verdict(client.produce_bytes(&cut).error_code), Err(InvalidRecord));
    }
}

#[test]
#[cfg(feature = "zstd")]
fn a_batch_that_unpacks_past_the_limit_is_too_large() {
    let (_cluster, mut client) = start(&[]);
    let zeros = vec![0; 1 << 20];
    let bomb = compressed(
        &batch(&["a"]),
        Codec::Zstd,
        &vec![&zeros[..]; (eilbote_broker::limits::DECOMPRESSED_BYTES >> 20) + 1],
    );
    assert_eq!(verdict(client.produce_bytes(&bomb).error_code), Err(MessageTooLarge));
}

#[test]
fn a_repeat_of_the_last_five_batches_gets_its_first_offset() {
    let (cluster, mut client) = start(&[]);
    let mut send = |sequence| client.produce(sequenced(PRODUCER, sequence, &["a", "b"]));
    for sequence in (0..12).step_by(2).chain((2..12).step_by(2)) {
        assert_eq!(send(sequence), Ok(sequence.into()));
    }
    assert_eq!(send(0), Err(OutOfOrderSequenceNumber));
    cluster.forget_older_batches();
    assert_eq!((send(8), send(10)), (Err(OutOfOrderSequenceNumber), Ok(10)));
    cluster.forget_producers();
    assert_eq!(send(10), Ok(12));
}

#[test]
fn sequences_have_no_gaps_wrap_around_and_restart_with_an_epoch() {
    let (_cluster, mut client) = start(&[]);
    assert_eq!(client.produce(sequenced(PRODUCER, i32::MAX, &["a", "b"])), Ok(0));
    assert_eq!(client.produce(sequenced(PRODUCER, 2, &["c"])), Err(OutOfOrderSequenceNumber));
    assert_eq!(client.produce(sequenced(PRODUCER, 1, &["c"])), Ok(2));
    assert_eq!(client.produce(sequenced((7, 2), 2, &["d"])), Err(OutOfOrderSequenceNumber));
    assert_eq!(client.produce(sequenced((7, 2), 0, &["d"])), Ok(3));
    assert_eq!(client.produce(sequenced(PRODUCER, 1, &["c"])), Err(InvalidProducerEpoch));
}

#[test]
fn malformed_batches_are_refused_as_kafka_refuses_them() {
    let (cluster, mut client) = start(&[("max.message.bytes", "200")]);
    let mut edited = |edit: fn(&mut Header)| {
        let mut batch = batch(&["a"]);
        edit(&mut batch.header);
        client.produce(batch).unwrap_err()
    };
    assert_eq!(edited(|header| header.base_offset = 1), InvalidRecord);
    assert_eq!(edited(|header| (header.count, header.last_offset_delta) = (2, 1)), InvalidRecord);
    assert_eq!(edited(|header| header.producer_id = 1), InvalidRecord);
    assert_eq!(edited(|header| header.attributes = CONTROL), InvalidRecord);
    assert_eq!(edited(|header| header.attributes = TRANSACTIONAL), InvalidRecord);

    assert_eq!(client.produce(batch(&[&"x".repeat(200)])), Err(MessageTooLarge));

    let mut bytes = batch(&["a"]).finish().to_vec();
    assert_eq!(verdict(client.produce_bytes(&bytes.repeat(2)).error_code), Err(InvalidRecord));
    assert_eq!(verdict(client.produce_bytes(&bytes[..63]).error_code), Err(InvalidRecord));
    bytes[65] ^= 1;
    assert_eq!(verdict(client.produce_bytes(&bytes).error_code), Err(CorruptMessage));
    assert_eq!(cluster.end_offset(TOPIC, 0), 0);
}

#[test]
fn the_records_to_blame_are_named() {
    let (_cluster, mut client) = start(&[("cleanup.policy", "compact")]);
    let mut blamed = |batch: &mut Builder| {
        let response = client.produce_bytes(batch.finish());
        (verdict(response.error_code), response.record_errors.iter().map(|error| error.batch_index).collect::<Vec<_>>())
    };
    let mut batch = Builder::default();
    [Some("k"), None, Some("k")].into_iter().for_each(|key| push(&mut batch, now_ms(), key, "v"));
    assert_eq!(blamed(&mut batch), (Err(InvalidRecord), vec![1]));
    push(&mut batch, now_ms() + 7_200_000, Some("k"), "v");
    assert_eq!(blamed(&mut batch), (Err(InvalidTimestamp), vec![1, 3]));
}

#[test]
fn a_topic_can_stamp_records_with_the_brokers_clock() {
    let (cluster, mut client) = start(&[("message.timestamp.type", "LogAppendTime")]);
    let (mut batch, before) = (Builder::default(), now_ms());
    push(&mut batch, 5, None, "v");
    let stamped = client.produce_bytes(batch.finish()).log_append_time_ms;
    assert!(stamped >= before);
    assert_eq!((cluster.records(TOPIC, 0)[0].timestamp, client.read_from(0).len()), (stamped, 1));
}

#[test]
fn acks_0_gets_no_reply_and_a_hangup_on_errors() {
    let (_cluster, mut client) = start(&[]);
    client.send(&produce_request(&[0], batch(&["a"]).finish()).with_acks(0), 9).unwrap();
    assert_eq!(client.read_from(0), ["a"]);
    client.send(&produce_request(&[5], batch(&["a"]).finish()).with_acks(0), 9).unwrap();
    assert!(client.is_closed());
}

#[test]
fn a_fetch_waits_for_records_and_always_gets_one_batch() {
    let (cluster, mut client) = start(&[]);
    let mut consumer = Client::connect(cluster.address(0));
    consumer.send(&fetch_request(0).with_min_bytes(1).with_max_wait_ms(30_000).with_max_bytes(1), 11).unwrap();
    wait_until(|| !cluster.requests_of(ApiKey::Fetch).is_empty());
    client.call(&produce_request(&[0, 0], batch(&["a"]).finish()), 9);
    let fetched = consumer.receive::<FetchRequest>(11).unwrap();
    assert_eq!(values(fetched.responses[0].partitions[0].records.as_ref().unwrap()).0, ["a"]);
    assert_eq!(verdict(consumer.fetch(&fetch_request(3)).error_code), Err(OffsetOutOfRange));
}

#[test]
fn offsets_are_found_by_time() {
    let (cluster, mut client) = start(&[]);
    let mut batch = Builder::default();
    [10, 30, 20].into_iter().for_each(|timestamp| push(&mut batch, timestamp, None, "v"));
    client.produce(batch).unwrap();
    assert_eq!([-1, -2, -3, 0, 11, 31].map(|time| client.list_offset(time)), [3, 0, 1, 0, 1, -1]);
    cluster.delete_records(TOPIC, 0, 2);
    assert_eq!([-2, 0].map(|time| client.list_offset(time)), [2, 2]);
}
