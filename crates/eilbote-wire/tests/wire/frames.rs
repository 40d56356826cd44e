use bytes::{Bytes, BytesMut};
use eilbote_wire::{Error, frame};
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::MetadataResponseBroker;

use crate::LIMIT;

fn response() -> MetadataResponse {
    MetadataResponse::default().with_brokers(vec![MetadataResponseBroker::default().with_host("kafka-1".into())])
}

#[test]
fn frames_are_taken_whole_however_their_bytes_arrive() {
    let (mut input, mut ids) = (BytesMut::new(), Vec::new());
    for byte in [1, 2].into_iter().flat_map(|id| frame::encode_response(&response(), 12, id).unwrap()) {
        input.extend([byte]);
        if let Some(taken) = frame::take(&mut input, LIMIT).unwrap() {
            ids.push(frame::correlation_id(&taken).unwrap());
            assert_eq!(frame::decode_response(taken, 12), Ok(response()));
        }
    }
    assert_eq!(ids, [1, 2]);
}

#[test]
fn an_oversized_frame_is_refused_by_its_length_alone() {
    assert_eq!(frame::take(&mut BytesMut::from(&b"HTTP"[..]), LIMIT), Err(Error::TooLarge(LIMIT)));
}

#[test]
fn a_response_cut_at_any_byte_is_an_error() {
    let whole = Bytes::from(frame::encode_response(&response(), 12, 1).unwrap());
    for end in 4..whole.len() {
        assert!(frame::decode_response::<MetadataResponse>(whole.slice(4..end), 12).is_err(), "cut at {end}");
    }
}

#[test]
fn an_array_gets_no_memory_on_its_word() {
    let claims_two_billion_brokers = Bytes::from_static(b"\0\0\0\x01\x7f\xff\xff\xff");
    assert!(frame::decode_response::<MetadataResponse>(claims_two_billion_brokers, 1).is_err());
}
