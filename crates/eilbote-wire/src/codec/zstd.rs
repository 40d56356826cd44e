//! Standard zstd frames.

use zstd::bulk::Compressor;
use zstd::zstd_safe::{self, CParameter};

use super::Codec;
use super::buffers::Output;
use crate::Result;

/// Level 1's search, with shorter matches and a larger table. Records are full of short repeats, and with these
/// it comes close to level 3's size at little more than level 1's cost.
const DEFAULT_PARAMETERS: [CParameter; 3] =
    [CParameter::CompressionLevel(1), CParameter::MinMatch(5), CParameter::HashLog(15)];

pub struct Encoder(Compressor<'static>);

impl Encoder {
    pub fn new(level: Option<i32>) -> Result<Self> {
        let parameters: &[CParameter] = match level {
            None => &DEFAULT_PARAMETERS,
            Some(level @ -131_072..=22) => &[CParameter::CompressionLevel(level)],
            Some(level) => return Err(Codec::Zstd.unknown_level(level, "-131072 to 22")),
        };
        let mut context = Compressor::default();
        for parameter in parameters {
            context.set_parameter(*parameter).map_err(|e| Codec::Zstd.error(e))?;
        }
        Ok(Self(context))
    }

    pub fn compress(&mut self, input: &[u8], output: &mut Output) -> Result<()> {
        let room = output.room(zstd_safe::compress_bound(input.len()));
        let len = self.0.compress_to_buffer(input, room).map_err(|e| Codec::Zstd.error(e))?;
        output.keep(len);
        Ok(())
    }
}

/// Streams, since Java's frames do not state their content's size.
pub fn decompress(input: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<()> {
    Codec::Zstd.read(zstd::Decoder::with_buffer(input).map_err(|e| Codec::Zstd.error(e))?, out, limit)
}
