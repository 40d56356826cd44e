//! Keeps the decoding of requests within bounds.
//!
//! A byte of numbers and lengths can become dozens in memory, and the protocol crate reserves room for as many elements
//! as a list claims, if only so many bytes remain. So it may read only an allowance of bytes, against which strings and
//! records count little whatever their length.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use eilbote_wire::protocol::messages::RequestHeader;
use eilbote_wire::protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};
use eilbote_wire::protocol::protocol::{Decodable, Request};

use super::Disconnect;
use crate::limits;
use crate::resources::{Budget, Permit};

/// Enough for most requests, which then need no memory permit.
const FREE_ALLOWANCE: usize = 8 << 10;
const STRING_BYTES: usize = 16;
/// The memory that one byte of the allowance can come to, with its part of the response.
const GROWTH: usize = 64;

/// Decodes a request with ever larger allowances, and waits for the memory that each may come to.
pub(super) fn decode<R: Request>(
    frame: &Bytes,
    version: i16,
    memory: &Arc<Budget>,
) -> Result<(RequestHeader, R, Option<Permit>), Disconnect> {
    let mut allowance = FREE_ALLOWANCE;
    loop {
        let mut permit = (allowance > FREE_ALLOWANCE).then(|| memory.take(allowance * GROWTH));
        let mut body = Body { bytes: frame.clone(), allowance };
        let header = RequestHeader::decode(&mut body, R::header_version(version));
        match header.and_then(|header| Ok((header, R::decode(&mut body, version)?))) {
            Ok((header, request)) => {
                permit.iter_mut().for_each(|permit| permit.shrink_to((allowance - body.allowance) * GROWTH));
                return Ok((header, request, permit));
            }
            Err(_) if allowance < limits::REQUEST_FIELD_BYTES.min(frame.len() * (1 + STRING_BYTES)) => {
                allowance = limits::REQUEST_FIELD_BYTES.min(8 * allowance);
            }
            Err(error) => return Err(Disconnect::malformed(error)),
        }
    }
}

struct Body {
    bytes: Bytes,
    allowance: usize,
}

impl Buf for Body {
    fn remaining(&self) -> usize {
        self.bytes.len().min(self.allowance).min(limits::LIST_ENTRIES)
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.allowance -= count;
        self.bytes.advance(count);
    }
}

impl ByteBuf for Body {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.get_bytes(size)
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.allowance = self.allowance.saturating_sub(STRING_BYTES);
        self.bytes.try_get_bytes(size)
    }
}
