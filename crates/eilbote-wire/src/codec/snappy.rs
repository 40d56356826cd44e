//! Snappy blocks, in the framing of Java's snappy library or bare.

use super::Codec;
use super::buffers::{Blocks, Output};
use crate::{Error, Out, Result};

/// A magic number and two version numbers. Each block behind it has a big-endian length in front.
const HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const MAGIC_LEN: usize = 8;

pub struct Encoder(snap::raw::Encoder);

impl Encoder {
    pub fn new() -> Self {
        Self(snap::raw::Encoder::new())
    }

    pub fn compress(&mut self, mut blocks: impl Blocks, output: &mut Output) -> Result<()> {
        output.put(HEADER);
        while let Some(block) = blocks.next() {
            let (prefix, room) = output.room(4 + snap::raw::max_compress_len(block.len())).split_at_mut(4);
            let len = self.0.compress(block, room).map_err(|e| Codec::Snappy.error(e))?;
            prefix.copy_from_slice(&(len as u32).to_be_bytes());
            output.keep(4 + len);
        }
        Ok(())
    }
}

pub fn decompress(input: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<()> {
    // librdkafka and franz-go write one bare block.
    if !input.starts_with(&HEADER[..MAGIC_LEN]) {
        return decompress_block(input, out, limit);
    }
    let mut rest = input.get(HEADER.len()..).ok_or(Error::Truncated)?;
    while !rest.is_empty() {
        let (len, tail) = rest.split_first_chunk().ok_or(Error::Truncated)?;
        let (block, tail) = tail.split_at_checked(u32::from_be_bytes(*len) as usize).ok_or(Error::Truncated)?;
        decompress_block(block, out, limit)?;
        rest = tail;
    }
    Ok(())
}

fn decompress_block(block: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<()> {
    let (start, len) = (out.len(), snap::raw::decompress_len(block).map_err(|e| Codec::Snappy.error(e))?);
    if len > limit - start {
        return Err(Error::TooLarge(limit));
    }
    // At best three bytes stand for 64, so a few bytes cannot claim a large buffer.
    if len / 64 > block.len() / 3 {
        return Err(Error::Truncated);
    }
    out.resize(start + len, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(|e| Codec::Snappy.error(e))
}
