//! Compression, framed as Kafka's brokers and clients expect it.

use std::fmt::{self, Display};
use std::io::{Read, Write};

use crate::{Error, Result};

/// Java wraps snappy blocks in this header, then gives each block a length.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_LEN: usize = 16;

/// How a batch's records are compressed. The values are those of the batch's attribute bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Codec {
    /// Not at all.
    #[default]
    None = 0,
    /// Small and slow.
    Gzip = 1,
    /// Fast.
    Snappy = 2,
    /// Fast.
    Lz4 = 3,
    /// Small and fairly fast.
    Zstd = 4,
}

impl Codec {
    /// Every codec, in the order of their values.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// Its name in `compression.type`.
    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    /// Unpacks `input` into `scratch`, up to `limit` bytes. [`Codec::None`] returns `input` itself.
    pub fn decompress<'a>(self, input: &'a [u8], scratch: &'a mut Vec<u8>, limit: usize) -> Result<&'a [u8]> {
        scratch.clear();
        match self {
            Self::None => return Ok(input),
            Self::Gzip => self.read(sirocco::inflate::Reader::new(sirocco::Format::Gzip, input), scratch, limit),
            Self::Snappy => unsnap(input, scratch, limit),
            Self::Lz4 => self.read(lz4_flex::frame::FrameDecoder::new(input), scratch, limit),
            #[cfg(feature = "zstd")]
            Self::Zstd => self.read(zstd::Decoder::with_buffer(input).map_err(|e| self.error(e))?, scratch, limit),
            #[cfg(not(feature = "zstd"))]
            Self::Zstd => Err(self.error("this build lacks the `zstd` feature")),
        }?;
        Ok(scratch)
    }

    fn read(self, decoder: impl Read, out: &mut Vec<u8>, limit: usize) -> Result<()> {
        decoder.take((limit as u64).saturating_add(1)).read_to_end(out).map_err(|e| self.error(e))?;
        if out.len() > limit { Err(Error::TooLarge(limit)) } else { Ok(()) }
    }

    fn error(self, cause: impl Display) -> Error {
        Error::Codec(self, cause.to_string())
    }
}

impl Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn unsnap(input: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<()> {
    let mut block = |block: &[u8]| {
        let (start, len) = (out.len(), snap::raw::decompress_len(block).map_err(|e| Codec::Snappy.error(e))?);
        if len > limit - start {
            return Err(Error::TooLarge(limit));
        }
        out.resize(start + len, 0);
        snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(|e| Codec::Snappy.error(e))
    };
    if !input.starts_with(XERIAL_MAGIC) {
        return block(input);
    }
    let mut rest = input.get(XERIAL_HEADER_LEN..).ok_or(Error::Truncated)?;
    while !rest.is_empty() {
        let (len, tail) = rest.split_first_chunk().ok_or(Error::Truncated)?;
        rest = tail;
        block(rest.split_off(..u32::from_be_bytes(*len) as usize).ok_or(Error::Truncated)?)?;
    }
    Ok(())
}

/// Compresses batch after batch with one codec, reusing its tables and buffers.
pub struct Compressor {
    engine: Engine,
    input: Vec<u8>,
    output: Vec<u8>,
}

enum Engine {
    None,
    Gzip(sirocco::deflate::Level),
    Snappy(Box<snap::raw::Encoder>),
    Lz4,
    #[cfg(feature = "zstd")]
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    /// A compressor at `level`, in the range of Java's `compression.<codec>.level`; `None` takes our default.
    pub fn new(codec: Codec, level: Option<i32>) -> Result<Self> {
        let engine = match codec {
            Codec::None => Engine::None,
            Codec::Gzip => {
                Engine::Gzip(sirocco::deflate::Level::new(level.filter(|l| *l > 0).unwrap_or(6).min(9) as u8))
            }
            Codec::Snappy => Engine::Snappy(Box::new(snap::raw::Encoder::new())),
            Codec::Lz4 => Engine::Lz4,
            #[cfg(feature = "zstd")]
            Codec::Zstd => Engine::Zstd(zstd::bulk::Compressor::new(level.unwrap_or(3)).map_err(|e| codec.error(e))?),
            #[cfg(not(feature = "zstd"))]
            Codec::Zstd => return Err(codec.error("this build lacks the `zstd` feature")),
        };
        Ok(Self { engine, input: Vec::new(), output: Vec::new() })
    }

    /// Compresses the concatenation of `pieces`.
    pub fn compress<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<&[u8]> {
        let Self { engine, input, output } = self;
        input.clear();
        pieces.into_iter().for_each(|piece| input.extend_from_slice(piece));
        output.clear();
        match engine {
            Engine::None => return Ok(input),
            Engine::Gzip(level) => *output = sirocco::compress(sirocco::Format::Gzip, *level, input),
            Engine::Snappy(encoder) => *output = encoder.compress_vec(input).map_err(|e| Codec::Snappy.error(e))?,
            Engine::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, &mut *output);
                encoder.write_all(input).map_err(|e| Codec::Lz4.error(e))?;
                encoder.finish().map_err(|e| Codec::Lz4.error(e))?;
            }
            #[cfg(feature = "zstd")]
            Engine::Zstd(context) => {
                output.reserve(zstd::zstd_safe::compress_bound(input.len()));
                context.compress_to_buffer(input, output).map_err(|e| Codec::Zstd.error(e))?;
            }
        }
        Ok(output)
    }
}
