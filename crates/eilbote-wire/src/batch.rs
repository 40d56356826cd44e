//! Record batches of format version 2: a 61-byte header, then the records, compressed or not.

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest};

use crate::codec::Codec;
use crate::record::{self, Fields, Position, Records};
use crate::{Error, Result};

/// The length of a batch's header.
pub const HEADER_LEN: usize = 61;
/// The length field counts from here.
const LENGTH_END: usize = 12;
/// The checksum covers everything from here on.
const CRC_END: usize = 21;

/// Attribute bit: the broker's clock replaces the records' timestamps.
pub const LOG_APPEND_TIME: i16 = 0x08;
/// Attribute bit: the batch is part of a transaction.
pub const TRANSACTIONAL: i16 = 0x10;
/// Attribute bit: the batch holds a transaction marker.
pub const CONTROL: i16 = 0x20;

/// A batch's header, without its checksum.
// What a further record changes comes first, so that it takes one cache line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Header {
    /// The length of the records behind the header.
    pub body_len: usize,
    /// What the records' timestamp deltas count from.
    pub base_timestamp: i64,
    /// The greatest timestamp.
    pub max_timestamp: i64,
    /// The number of records.
    pub count: i32,
    /// The last record's offset less the first's.
    pub last_offset_delta: i32,
    /// The first record's offset; producers send 0. Not covered by the checksum.
    pub base_offset: i64,
    /// -1 without idempotence.
    pub producer_id: i64,
    /// The first record's sequence number; -1 without idempotence.
    pub base_sequence: i32,
    /// The leader epoch at which it was stored; producers send -1. Not covered by the checksum.
    pub leader_epoch: i32,
    /// -1 without idempotence.
    pub producer_epoch: i16,
    /// The codec in the low three bits, and [`LOG_APPEND_TIME`], [`TRANSACTIONAL`] and [`CONTROL`].
    pub attributes: i16,
}

impl Header {
    /// The header of a batch without records, codec or producer.
    pub const EMPTY: Self = Self {
        base_offset: 0,
        body_len: 0,
        leader_epoch: -1,
        attributes: 0,
        last_offset_delta: -1,
        base_timestamp: -1,
        max_timestamp: -1,
        producer_id: -1,
        producer_epoch: -1,
        base_sequence: -1,
        count: 0,
    };

    /// Reads the header at the start of `bytes`. The records need not follow.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut bytes = bytes.get(..HEADER_LEN).ok_or(Error::Truncated)?;
        let (base_offset, length, leader_epoch) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
        let (magic, _crc) = (bytes.get_i8(), bytes.get_u32());
        if magic != 2 {
            return Err(Error::Magic(magic));
        }
        let body_len = usize::try_from(length).ok().and_then(|length| length.checked_sub(HEADER_LEN - LENGTH_END));
        Ok(Self {
            base_offset,
            body_len: body_len.ok_or(Error::Malformed("a batch is shorter than its header"))?,
            leader_epoch,
            attributes: bytes.get_i16(),
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer_id: bytes.get_i64(),
            producer_epoch: bytes.get_i16(),
            base_sequence: bytes.get_i32(),
            count: bytes.get_i32(),
        })
    }

    /// Encodes the header, with the checksum over itself and `body`, which may come in pieces.
    pub fn encode<'a>(&self, body: impl IntoIterator<Item = &'a [u8]>) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset);
        out.put_i32((self.batch_len() - LENGTH_END) as i32);
        out.put_i32(self.leader_epoch);
        out.put_i8(2);
        out.put_u32(0);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.count);
        let mut crc = Digest::new(CrcAlgorithm::Crc32Iscsi);
        crc.update(&bytes[CRC_END..]);
        body.into_iter().for_each(|piece| crc.update(piece));
        bytes[CRC_END - 4..CRC_END].copy_from_slice(&(crc.finalize() as u32).to_be_bytes());
        bytes
    }

    /// The length of header and records together.
    pub fn batch_len(&self) -> usize {
        HEADER_LEN + self.body_len
    }

    /// The last record's offset.
    pub fn last_offset(&self) -> i64 {
        self.base_offset.saturating_add(self.last_offset_delta.into())
    }

    /// Whether an attribute bit is set.
    pub fn has(&self, attribute: i16) -> bool {
        self.attributes & attribute != 0
    }

    /// How the records are compressed.
    pub fn codec(&self) -> Result<Codec> {
        Codec::ALL.get((self.attributes & 7) as usize).copied().ok_or(Error::Malformed("the codec is unknown"))
    }

    /// The timestamp that a consumer sees for the record at `position`.
    pub fn timestamp_of(&self, position: &Position) -> i64 {
        if self.has(LOG_APPEND_TIME) {
            self.max_timestamp
        } else {
            self.base_timestamp.wrapping_add(position.timestamp_delta)
        }
    }

    /// Where a further record would stand. Follow with [`add`](Self::add).
    #[inline(always)]
    pub fn next_position(&self, timestamp: i64, fields_len: usize) -> Position {
        let timestamp_delta = if self.count == 0 { 0 } else { timestamp.wrapping_sub(self.base_timestamp) };
        Position { timestamp_delta, offset_delta: self.count, fields_len }
    }

    /// Counts a further uncompressed record of `record_len` bytes.
    #[inline(always)]
    pub fn add(&mut self, timestamp: i64, record_len: usize) {
        if self.count == 0 {
            self.base_timestamp = timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self.last_offset_delta = self.count;
        self.count += 1;
        self.body_len += record_len;
    }
}

/// A whole batch, borrowed.
#[derive(Debug, Clone, Copy)]
pub struct Batch<'a> {
    /// Its header.
    pub header: Header,
    /// All of its bytes, the header's too.
    pub bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Takes one batch off the front of `input`, without checking its checksum. On an error `input` is unchanged.
    pub fn take(input: &mut &'a [u8]) -> Result<Self> {
        let header = Header::parse(input)?;
        Ok(Self { header, bytes: input.split_off(..header.batch_len()).ok_or(Error::Truncated)? })
    }

    /// Checks the checksum.
    pub fn verify(&self) -> Result<()> {
        let computed = crc_fast::crc32_iscsi(&self.bytes[CRC_END..]).to_be_bytes();
        if computed == self.bytes[CRC_END - 4..CRC_END] { Ok(()) } else { Err(Error::Checksum) }
    }

    /// The records. Compressed ones are decompressed into `scratch`, up to `limit` bytes.
    pub fn records<'b>(&self, scratch: &'b mut Vec<u8>, limit: usize) -> Result<Records<'b>>
    where
        'a: 'b,
    {
        self.header.codec()?.decompress(&self.bytes[HEADER_LEN..], scratch, limit).map(Records)
    }
}

/// Builds an uncompressed batch in one buffer.
#[derive(Debug, Clone)]
pub struct Builder {
    /// The header so far. Set offset, producer and attributes here; [`push`](Self::push) keeps the rest.
    pub header: Header,
    bytes: Vec<u8>,
}

impl Default for Builder {
    fn default() -> Self {
        Self { header: Header::EMPTY, bytes: vec![0; HEADER_LEN] }
    }
}

impl Builder {
    /// Appends a record.
    #[inline]
    pub fn push<'a, H>(&mut self, timestamp: i64, fields: &Fields<'a, H>)
    where
        H: ExactSizeIterator<Item = record::Header<'a>> + Clone,
    {
        let position = self.header.next_position(timestamp, fields.encoded_len());
        position.put(&mut self.bytes);
        fields.put(&mut self.bytes);
        self.header.add(timestamp, position.record_len());
    }

    /// The records so far, without a header.
    pub fn body(&self) -> &[u8] {
        &self.bytes[HEADER_LEN..]
    }

    /// Fills in the header and returns the whole batch.
    pub fn finish(&mut self) -> &mut [u8] {
        let header = self.header.encode([self.body()]);
        self.bytes[..HEADER_LEN].copy_from_slice(&header);
        &mut self.bytes
    }

    /// Starts the next batch in the same buffer.
    pub fn clear(&mut self) {
        self.header = Header::EMPTY;
        self.bytes.truncate(HEADER_LEN);
    }
}
