//! LZ4 frames of independent blocks.

use super::Codec;
use super::buffers::{Blocks, Output};
use crate::{Out, Result};

/// The header that Java writes: independent blocks of up to 64 KiB, without checksums, since the batch has one.
const HEADER: &[u8] = b"\x04\x22\x4d\x18\x60\x40\x82";
const MAGIC_LEN: usize = 4;
/// In the header's first byte behind the magic number.
const INDEPENDENT_BLOCKS: u8 = 0x20;
/// In a block's length: its bytes follow as they are.
const STORED: u32 = 1 << 31;

/// Java's default level stands for the fast compressor, and every other level for the thorough one.
const FAST_LEVEL: i32 = 9;

pub enum Encoder {
    Fast,
    #[cfg(feature = "liblz4")]
    High(i32),
}

impl Encoder {
    pub fn new(level: Option<i32>) -> Result<Self> {
        match level.unwrap_or(FAST_LEVEL) {
            FAST_LEVEL => Ok(Self::Fast),
            #[cfg(feature = "liblz4")]
            level @ 1..=17 => Ok(Self::High(level)),
            #[cfg(not(feature = "liblz4"))]
            1..=17 => Err(Codec::Lz4.error("levels other than 9 need the `liblz4` feature, which this build lacks")),
            level => Err(Codec::Lz4.unknown_level(level, "1 to 17")),
        }
    }

    pub fn compress(&self, mut blocks: impl Blocks, output: &mut Output) -> Result<()> {
        output.put(HEADER);
        while let Some(block) = blocks.next() {
            let (prefix, room) = output.room(4 + lz4_flex::block::get_maximum_output_size(block.len())).split_at_mut(4);
            let len = self.compress_block(block, room)?;
            if len < block.len() {
                prefix.copy_from_slice(&(len as u32).to_le_bytes());
                output.keep(4 + len);
            } else {
                output.put(&(block.len() as u32 | STORED).to_le_bytes());
                output.put(block);
            }
        }
        output.put(&[0; 4]);
        Ok(())
    }

    #[cfg(feature = "liblz4")]
    fn compress_block(&self, block: &[u8], room: &mut [u8]) -> Result<usize> {
        use lz4::block::{CompressionMode, compress_to_buffer};
        let mode = match *self {
            Self::Fast => CompressionMode::DEFAULT,
            Self::High(level) => CompressionMode::HIGHCOMPRESSION(level),
        };
        compress_to_buffer(block, Some(mode), false, room).map_err(|e| Codec::Lz4.error(e))
    }

    #[cfg(not(feature = "liblz4"))]
    fn compress_block(&self, block: &[u8], room: &mut [u8]) -> Result<usize> {
        lz4_flex::block::compress_into(block, room).map_err(|e| Codec::Lz4.error(e))
    }
}

/// Refuses linked blocks and the legacy format, as Kafka does.
pub fn decompress(input: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<()> {
    match input.strip_prefix(&HEADER[..MAGIC_LEN]) {
        Some([flags, ..]) if flags & INDEPENDENT_BLOCKS != 0 => {
            Codec::Lz4.read(lz4_flex::frame::FrameDecoder::new(input), out, limit)
        }
        _ => Err(Codec::Lz4.error("this is not a frame of independent blocks")),
    }
}
