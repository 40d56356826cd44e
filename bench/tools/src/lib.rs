//! Kafka's framing, by `kafka-protocol` alone: what checks eilbote shares no code with it.

use std::io::{self, Read};

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// Reads frames into one buffer, which it reuses once the last frame is dropped.
#[derive(Default)]
pub struct Frames(Bytes);

impl Frames {
    /// The next frame, less its length.
    pub fn read(&mut self, stream: &mut impl Read) -> io::Result<Bytes> {
        let mut len = [0; 4];
        stream.read_exact(&mut len)?;
        let (len, mut buffer) = (u32::from_be_bytes(len) as usize, Vec::from(std::mem::take(&mut self.0)));
        if buffer.len() < len {
            buffer.resize(len, 0);
        }
        stream.read_exact(&mut buffer[..len])?;
        self.0 = buffer.into();
        Ok(self.0.slice(..len))
    }
}

/// What `encode` writes, with its length in front.
pub fn frame(encode: impl FnOnce(&mut BytesMut)) -> BytesMut {
    let mut frame = BytesMut::zeroed(4);
    encode(&mut frame);
    let len = frame.len() as u32 - 4;
    (&mut frame[..4]).put_u32(len);
    frame
}

/// The fields of a record batch's header that the tools look at.
pub struct BatchHeader {
    pub base_offset: i64,
    /// Of the whole batch.
    pub len: usize,
    pub crc: u32,
    pub transactional: bool,
    pub producer: i64,
    pub epoch: i16,
    pub sequence: i32,
    pub count: i32,
}

impl BatchHeader {
    /// Where the bytes start that the checksum covers.
    pub const CRC_END: usize = 21;

    /// `None` unless `bytes` starts with a whole batch.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let header = bytes.get(..61)?;
        let at = |position: usize| &header[position..];
        let attributes = at(21).get_i16();
        let len = 12 + at(8).get_u32() as usize;
        (len <= bytes.len()).then(|| Self {
            base_offset: at(0).get_i64(),
            len,
            crc: at(17).get_u32(),
            transactional: attributes & 0x10 != 0,
            producer: at(43).get_i64(),
            epoch: at(51).get_i16(),
            sequence: at(53).get_i32(),
            count: at(57).get_i32(),
        })
    }
}
