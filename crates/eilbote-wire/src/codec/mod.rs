//! Compression, framed as Kafka's brokers and clients expect it.

mod buffers;
mod gzip;
mod lz4;
mod snappy;
#[cfg(feature = "zstd")]
mod zstd;

use std::fmt::{self, Display};
use std::io::Read;

use self::buffers::{Input, Output};
use crate::{Error, Result};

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

    /// Decompresses `input` into `scratch`, up to `limit` bytes. [`Codec::None`] returns `input` itself.
    pub fn decompress<'a>(self, input: &'a [u8], scratch: &'a mut Vec<u8>, limit: usize) -> Result<&'a [u8]> {
        scratch.clear();
        match self {
            Self::None => return Ok(input),
            _ if input.is_empty() => Err(Error::Truncated),
            Self::Gzip => gzip::decompress(input, scratch, limit),
            Self::Snappy => snappy::decompress(input, scratch, limit),
            Self::Lz4 => lz4::decompress(input, scratch, limit),
            #[cfg(feature = "zstd")]
            Self::Zstd => zstd::decompress(input, scratch, limit),
            #[cfg(not(feature = "zstd"))]
            Self::Zstd => Err(self.error("this build lacks the `zstd` feature")),
        }?;
        Ok(scratch)
    }

    /// Appends all that `decoder` yields to `out`, unless that takes `out` over `limit`.
    fn read(self, decoder: impl Read, out: &mut Vec<u8>, limit: usize) -> Result<()> {
        let room = (limit - out.len()) as u64;
        decoder.take(room.saturating_add(1)).read_to_end(out).map_err(|e| self.error(e))?;
        if out.len() > limit { Err(Error::TooLarge(limit)) } else { Ok(()) }
    }

    fn error(self, cause: impl Display) -> Error {
        Error::Codec(self, cause.to_string())
    }

    fn unknown_level(self, level: i32, known: &str) -> Error {
        self.error(format_args!("there is no level {level}, only {known}"))
    }
}

impl Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Compresses batch after batch with one codec, reusing its tables and buffers.
pub struct Compressor {
    encoder: Encoder,
    input: Input,
    output: Output,
}

enum Encoder {
    None,
    Gzip(Box<gzip::Encoder>),
    Snappy(Box<snappy::Encoder>),
    Lz4(lz4::Encoder),
    #[cfg(feature = "zstd")]
    Zstd(zstd::Encoder),
}

impl Compressor {
    /// A compressor at `level`, which means what Java's `compression.<codec>.level` means.
    ///
    /// Without a level, gzip and zstd work faster than at Java's default, for slightly larger output. Snappy has no
    /// levels and ignores it. Fails for a level that Java refuses, and for what this build's features leave out.
    pub fn new(codec: Codec, level: Option<i32>) -> Result<Self> {
        let encoder = match codec {
            Codec::None => Encoder::None,
            Codec::Gzip => Encoder::Gzip(Box::new(gzip::Encoder::new(level)?)),
            Codec::Snappy => Encoder::Snappy(Box::new(snappy::Encoder::new())),
            Codec::Lz4 => Encoder::Lz4(lz4::Encoder::new(level)?),
            #[cfg(feature = "zstd")]
            Codec::Zstd => Encoder::Zstd(zstd::Encoder::new(level)?),
            #[cfg(not(feature = "zstd"))]
            Codec::Zstd => return Err(codec.error("this build lacks the `zstd` feature")),
        };
        Ok(Self { encoder, input: Input::default(), output: Output::default() })
    }

    /// Compresses the concatenation of `pieces`. Where they are cut makes no difference to the result.
    pub fn compress<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<&[u8]> {
        let Self { encoder, input, output } = self;
        output.clear();
        match encoder {
            Encoder::None => return Ok(input.whole(pieces)),
            Encoder::Gzip(encoder) => encoder.compress(input.whole(pieces), output),
            Encoder::Snappy(encoder) => encoder.compress(input.blocks(pieces), output),
            Encoder::Lz4(encoder) => encoder.compress(input.blocks(pieces), output),
            #[cfg(feature = "zstd")]
            Encoder::Zstd(encoder) => encoder.compress(input.whole(pieces), output),
        }?;
        Ok(output.written())
    }
}
