//! Text in another encoding, as UTF-8.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// It fails at the first bytes that are no text in the encoding, where ready-made readers put a replacement character.
pub struct Transcoder<R> {
    decoder: Decoder,
    source: R,
    last: DecoderResult,
    has_ended: bool,
}

impl<R: BufRead> Transcoder<R> {
    pub fn new(encoding: &'static Encoding, source: R) -> Self {
        Self { decoder: encoding.new_decoder(), source, last: DecoderResult::InputEmpty, has_ended: false }
    }
}

impl<R: BufRead> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let DecoderResult::Malformed(..) = self.last {
                return Err(io::Error::other(format!("the text is not {}", self.decoder.encoding().name())));
            }
            if self.has_ended {
                return Ok(0);
            }
            let bytes = self.source.fill_buf()?;
            self.has_ended = bytes.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, buffer, self.has_ended);
            self.last = result;
            self.source.consume(read);
            if written > 0 {
                return Ok(written);
            }
        }
    }
}
