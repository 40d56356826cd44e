//! A broker's replies: any bytes, in any pieces, as each response that the producer reads.
#![no_main]

use bytes::{Bytes, BytesMut};
use eilbote_wire::frame;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::{Decodable, HeaderVersion, Message};

const LIMIT: usize = 1 << 16;

fn frames(stream: &[u8], piece: usize) -> Vec<Bytes> {
    let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
    for piece in stream.chunks(piece) {
        buffer.extend_from_slice(piece);
        frames.extend(std::iter::from_fn(|| frame::take(&mut buffer, LIMIT).ok()?));
    }
    frames
}

fn decode<R: Decodable + HeaderVersion + Message>(reply: Bytes, version: u8) {
    let version = R::VERSIONS.min + i16::from(version) % (R::VERSIONS.max - R::VERSIONS.min + 1);
    let _ = (frame::correlation_id(&reply), frame::decode_response::<R>(reply, version));
}

const DECODERS: [fn(Bytes, u8); 11] = [
    decode::<ApiVersionsResponse>,
    decode::<SaslHandshakeResponse>,
    decode::<SaslAuthenticateResponse>,
    decode::<MetadataResponse>,
    decode::<ProduceResponse>,
    decode::<InitProducerIdResponse>,
    decode::<FindCoordinatorResponse>,
    decode::<AddPartitionsToTxnResponse>,
    decode::<AddOffsetsToTxnResponse>,
    decode::<TxnOffsetCommitResponse>,
    decode::<EndTxnResponse>,
];

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u8, &[u8])| {
    let (kind, version, piece, bytes) = input;
    assert_eq!(frames(bytes, usize::from(piece) + 1), frames(bytes, usize::MAX));
    DECODERS[usize::from(kind) % DECODERS.len()](Bytes::copy_from_slice(bytes), version);
});
