//! Keeps the decoding of a request within bounds.
//!
//! The protocol crate reserves room for as many elements as a list claims, if only so many bytes remain. Behind 100 MiB
//! of records that would be gigabytes, so it is shown no more than a budget that strings and records do not count against.

use std::ops::Range;

use bytes::{Buf, Bytes};
use eilbote_wire::protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use crate::limits;

pub(super) struct Body {
    bytes: Bytes,
    budget: usize,
}

impl Body {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, budget: limits::REQUEST_FIELD_BYTES }
    }
}

impl Buf for Body {
    fn remaining(&self) -> usize {
        self.bytes.len().min(self.budget)
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.budget -= count;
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
        self.bytes.try_get_bytes(size)
    }
}
