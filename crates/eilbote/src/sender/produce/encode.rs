//! Writing a Produce request around batches that stay where they are.

use std::sync::Arc;

use bytes::BufMut;
use eilbote_wire::batch::{HEADER_LEN, Header};
use eilbote_wire::{frame, varint};
use uuid::Uuid;

use crate::config::{Acks, Settings};
use crate::memory::BatchBuffer;
use crate::net::transport::{Frame, Payload};

/// The first version with compact lengths and tagged fields.
const FLEXIBLE: i16 = 9;
/// The first version that names topics by id.
pub(in crate::sender) const BY_TOPIC_ID: i16 = 13;
/// A body up to this length is copied into the frame, which costs less than a slice of its own.
const COPIED: usize = 512;
/// Event Hubs hangs up on requests a little larger than this.
pub(in crate::sender) const DEFAULT_LIMIT: usize = 1_000_000;
/// What a batch adds to a request at most, beside its body and its topic's name.
pub(in crate::sender) const FRAMING: usize = HEADER_LEN + 32;

/// The bytes that a request of several batches has for them.
pub(in crate::sender) fn capacity(settings: &Settings) -> usize {
    let ids = settings.client_id.len() + settings.transactional.as_ref().map_or(0, |it| it.id.len());
    let limit = settings.batch_size.map_or(DEFAULT_LIMIT, |size| size.saturating_add(1024).max(DEFAULT_LIMIT));
    limit.min(settings.max_request_size).saturating_sub(ids + 64)
}

/// The length that a body of several records must not pass.
pub(in crate::sender) fn batch_limit(settings: &Settings, topic: &str) -> usize {
    // With acks=0 no refusal comes back, so batches stay at a size that every topic takes.
    let size = settings.batch_size.unwrap_or(if settings.acks == Acks::None { 16 << 10 } else { usize::MAX });
    let room = capacity(settings).min(settings.buffer_memory).saturating_sub(FRAMING + topic.len());
    room.min(size.saturating_sub(HEADER_LEN))
}

impl Payload for BatchBuffer {
    fn piece(&self, index: usize) -> Option<&[u8]> {
        BatchBuffer::piece(self, index)
    }
}

/// Writes the fields in the order of the schema: each topic, then each of its batches.
pub(in crate::sender) struct Writer {
    frame: Frame,
    payload_len: usize,
    version: i16,
}

impl Writer {
    /// `head` is the request's header.
    pub fn new(head: Vec<u8>, version: i16, settings: &Settings, topics: usize, batches: usize) -> Self {
        let frame =
            Frame { bytes: head, payloads: Vec::with_capacity(batches), unanswered: settings.acks == Acks::None };
        let mut writer = Self { frame, payload_len: 0, version };
        writer.frame.bytes.reserve(COPIED + batches * FRAMING);
        writer.string(settings.transactional.as_ref().map(|it| &*it.id));
        writer.frame.bytes.put_i16(settings.acks as i16);
        writer.frame.bytes.put_i32(settings.ack_timeout.as_millis() as i32);
        writer.length(topics);
        writer
    }

    pub fn begin_topic(&mut self, name: &str, id: Uuid, batches: usize) {
        if self.version >= BY_TOPIC_ID {
            self.frame.bytes.put_slice(id.as_bytes());
        } else {
            self.string(Some(name));
        }
        self.length(batches);
    }

    pub fn batch(&mut self, partition: i32, header: &Header, body: Arc<BatchBuffer>) {
        self.frame.bytes.put_i32(partition);
        self.length(header.batch_len());
        self.frame.bytes.put_slice(&header.encode(body.pieces()));
        if header.body_len <= COPIED {
            body.pieces().for_each(|piece| self.frame.bytes.put_slice(piece));
        } else {
            self.payload_len += header.body_len;
            self.frame.payloads.push((self.frame.bytes.len(), body));
        }
        self.no_tags();
    }

    pub fn end_topic(&mut self) {
        self.no_tags();
    }

    pub fn finish(mut self) -> Frame {
        self.no_tags();
        let total = self.frame.bytes.len() + self.payload_len;
        frame::set_len(&mut self.frame.bytes, total);
        self.frame
    }

    fn length(&mut self, length: usize) {
        if self.version >= FLEXIBLE {
            varint::put_unsigned(&mut self.frame.bytes, length as u64 + 1);
        } else {
            self.frame.bytes.put_i32(length as i32);
        }
    }

    fn string(&mut self, text: Option<&str>) {
        if self.version >= FLEXIBLE {
            varint::put_unsigned(&mut self.frame.bytes, text.map_or(0, |text| text.len() as u64 + 1));
        } else {
            self.frame.bytes.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.frame.bytes.put_slice(text.unwrap_or_default().as_bytes());
    }

    fn no_tags(&mut self) {
        if self.version >= FLEXIBLE {
            self.frame.bytes.put_u8(0);
        }
    }
}
