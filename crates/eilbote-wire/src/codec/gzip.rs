//! gzip members, with header and trailer.

use sirocco::deflate::{self, Flush, Level};
use sirocco::{Format, inflate};

use super::Codec;
use super::buffers::Output;
use crate::Result;

/// The highest level that searches a hash table rather than chains, which take half as long again.
const DEFAULT_LEVEL: Level = Level::new(3);

pub struct Encoder(deflate::Encoder);

impl Encoder {
    pub fn new(level: Option<i32>) -> Result<Self> {
        let level = match level {
            None => DEFAULT_LEVEL,
            Some(-1) => Level::DEFAULT,
            Some(level @ 1..=9) => Level::new(level as u8),
            Some(level) => return Err(Codec::Gzip.unknown_level(level, "1 to 9, and -1 for zlib's default")),
        };
        Ok(Self(deflate::Encoder::new(Format::Gzip, level)))
    }

    pub fn compress(&mut self, input: &[u8], output: &mut Output) -> Result<()> {
        let room = output.room(deflate::compress_bound(Format::Gzip, input.len()));
        let progress = self.0.compress(input, room, Flush::Finish);
        if !progress.done {
            self.0.reset();
            return Err(Codec::Gzip.error("the output is larger than its bound"));
        }
        let len = progress.output.len();
        output.keep(len);
        Ok(())
    }
}

/// Reads member after member, as Java does.
pub fn decompress(mut input: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<()> {
    while !input.is_empty() {
        Codec::Gzip.read(inflate::Reader::new(Format::Gzip, &mut input), out, limit)?;
    }
    Ok(())
}
