//! Requests and responses on the wire: a four-byte length, a header, a message.

use std::fmt::Display;

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use crate::{Error, Result};

/// Takes one frame, less its length, off the front of `input`; `None` until all of it is there.
pub fn take(input: &mut BytesMut, limit: usize) -> Result<Option<Bytes>> {
    let Some(len) = input.first_chunk().map(|len| u32::from_be_bytes(*len) as usize) else { return Ok(None) };
    if len > limit {
        return Err(Error::TooLarge(limit));
    }
    Ok((input.len() - 4 >= len).then(|| {
        input.advance(4);
        input.split_to(len).freeze()
    }))
}

/// Starts a request's frame. The caller adds the message and calls [`set_len`].
pub fn start_request<R: Request>(version: i16, correlation_id: i32, client_id: &StrBytes) -> Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id.clone()))
        .encode(&mut frame, R::header_version(version))
        .map_err(message)?;
    Ok(frame)
}

/// Writes the length of a frame that has `total` bytes, the length's own four included.
pub fn set_len(frame: &mut [u8], total: usize) {
    frame[..4].copy_from_slice(&(total as u32 - 4).to_be_bytes());
}

/// A request's whole frame.
pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &StrBytes,
) -> Result<Vec<u8>> {
    finish(start_request::<R>(version, correlation_id, client_id)?, request, version)
}

/// A response's whole frame.
pub fn encode_response<R: Encodable + HeaderVersion>(
    response: &R,
    version: i16,
    correlation_id: i32,
) -> Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    header.encode(&mut frame, R::header_version(version)).map_err(message)?;
    finish(frame, response, version)
}

fn finish(mut frame: Vec<u8>, body: &impl Encodable, version: i16) -> Result<Vec<u8>> {
    body.encode(&mut frame, version).map_err(message)?;
    let total = frame.len();
    set_len(&mut frame, total);
    Ok(frame)
}

/// The correlation id of a response that [`take`] returned.
pub fn correlation_id(frame: &[u8]) -> Result<i32> {
    frame.first_chunk().map(|id| i32::from_be_bytes(*id)).ok_or(Error::Truncated)
}

/// Reads a response that [`take`] returned.
pub fn decode_response<R: Decodable + HeaderVersion>(mut frame: Bytes, version: i16) -> Result<R> {
    ResponseHeader::decode(&mut frame, R::header_version(version)).map_err(message)?;
    R::decode(&mut frame, version).map_err(message)
}

fn message(cause: impl Display) -> Error {
    Error::Message(cause.to_string())
}
