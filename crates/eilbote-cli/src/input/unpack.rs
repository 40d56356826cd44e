//! Compressed input.

use std::io::{self, BufRead, BufReader, Read};

use compression_codecs::core::util::{PartialBuffer, WriteBuffer};
use compression_codecs::{BzDecoder, DecodeV2, GzipDecoder, Lz4Decoder, XzDecoder, ZstdDecoder};

/// The most memory that an xz file may ask for; `xz -9` needs a quarter of it. zstd has its own limit of 128 MiB.
const XZ_MEMORY: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
}

/// Whether `error` casts doubt on what was read before it. A checksum comes only behind the data that it covers.
pub fn is_damage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

/// Unpacks one stream after another, as `cat a.gz b.gz` and parallel packers write them.
pub struct Unpacker<R> {
    name: &'static str,
    decoder: Box<dyn DecodeV2 + Send>,
    source: BufReader<R>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    BetweenStreams,
    NeedsInput,
    /// The decoder may hold more than there was room for.
    HasOutput,
}

impl<R: Read> Unpacker<R> {
    pub fn new(packing: Packing, source: BufReader<R>) -> Self {
        let (name, decoder): (_, Box<dyn DecodeV2 + Send>) = match packing {
            Packing::Gzip => ("gzip", Box::new(GzipDecoder::new())),
            Packing::Zstd => ("zstd", Box::new(ZstdDecoder::new())),
            Packing::Xz => ("xz", Box::new(XzDecoder::with_memlimit(XZ_MEMORY))),
            Packing::Bzip2 => ("bzip2", Box::new(BzDecoder::new())),
            Packing::Lz4 => ("lz4", Box::new(Lz4Decoder::new())),
        };
        Self { name, decoder, source, state: State::NeedsInput }
    }

    /// Moves past padding to the next stream, and returns whether there is one.
    fn find_stream(&mut self) -> io::Result<bool> {
        loop {
            let bytes = self.source.fill_buf()?;
            match bytes.iter().take_while(|byte| **byte == 0).count() {
                0 if bytes.is_empty() => return Ok(false),
                0 => return self.decoder.reinit().map(|()| true),
                padding => self.source.consume(padding),
            }
        }
    }

    fn decode(&mut self, output: &mut WriteBuffer<'_>) -> io::Result<()> {
        let name = self.name;
        let bytes = if self.state == State::HasOutput { self.source.buffer() } else { self.source.fill_buf()? };
        if bytes.is_empty() && self.state == State::NeedsInput {
            return Err(io::Error::other(format!("the {name} data is cut off")));
        }
        let mut input = PartialBuffer::new(bytes);
        let has_ended = match self.decoder.decode(&mut input, output) {
            // Some decoders complain when they are asked for output that they turn out not to have.
            Err(_) if bytes.is_empty() => false,
            decoded => decoded.map_err(|error| failure(name, error))?,
        };
        let count = input.written_len();
        self.source.consume(count);
        self.state = match has_ended {
            true => State::BetweenStreams,
            false if output.has_no_spare_space() => State::HasOutput,
            false => State::NeedsInput,
        };
        Ok(())
    }
}

impl<R: Read> Read for Unpacker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut output = WriteBuffer::new_initialized(buffer);
        while output.written_len() == 0 {
            if self.state == State::BetweenStreams {
                if !self.find_stream()? {
                    break;
                }
                self.state = State::NeedsInput;
            }
            self.decode(&mut output)?;
        }
        Ok(output.written_len())
    }
}

fn failure(name: &str, error: io::Error) -> io::Error {
    if error.to_string().contains("memory") {
        return io::Error::other(format!(
            "the {name} data needs too much memory to unpack; unpack it with {name} first"
        ));
    }
    let cause = format!("the {name} data is damaged ({error}), so records that came from it before may be wrong too");
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
