//! Formats without structure: a value, perhaps with a key in front. The bytes are never read as text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use memchr::memmem::Finder;

use super::{Bad, Decoded, Decoder, record};
use crate::input::Piece;

/// How keys and values are spelled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Raw,
    Base64,
    Hex,
}

impl Encoding {
    pub fn encode(self, bytes: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Raw => out.extend_from_slice(bytes),
            Self::Base64 => out.extend_from_slice(BASE64.encode(bytes).as_bytes()),
            Self::Hex => out.extend_from_slice(hex::encode(bytes).as_bytes()),
        }
    }

    #[inline(always)]
    fn decode<'a>(self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<&'a [u8], Bad> {
        match self {
            Self::Raw => return Ok(text),
            Self::Base64 => decode_base64(text.trim_ascii(), scratch)?,
            Self::Hex => decode_hex(text.trim_ascii(), scratch)?,
        }
        Ok(scratch)
    }
}

fn decode_base64(text: &[u8], out: &mut Vec<u8>) -> Result<(), Bad> {
    out.clear();
    BASE64.decode_vec(text, out).map_err(|error| Bad::Piece(format!("not base64: {error}")))
}

fn decode_hex(text: &[u8], out: &mut Vec<u8>) -> Result<(), Bad> {
    out.resize(text.len() / 2, 0);
    hex::decode_to_slice(text, out).map_err(|error| Bad::Piece(format!("not hex: {error}")))
}

/// Which pieces are not records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    Nothing,
    Empty,
    /// Those that look empty in an editor.
    Blank,
}

pub struct PlainOptions {
    pub encoding: Encoding,
    pub key_delimiter: Option<Finder<'static>>,
    pub allow_missing_key: bool,
    pub empty_as_null: bool,
    pub skip: Skip,
}

/// `VALUE` or `KEY<delimiter>VALUE`.
pub struct Plain<'o> {
    options: &'o PlainOptions,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'o> Plain<'o> {
    pub fn new(options: &'o PlainOptions) -> Self {
        Self { options, key: Vec::new(), value: Vec::new() }
    }
}

impl Decoder for Plain<'_> {
    #[inline(always)]
    fn decode<'a>(&'a mut self, piece: Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let options = self.options;
        if options.skips(piece.content) {
            return Ok(Decoded::Empty);
        }
        let (key, value) = options.split(piece.content)?;
        let key = key.map(|key| options.encoding.decode(key, &mut self.key)).transpose()?;
        let value = Some(options.encoding.decode(value, &mut self.value)?);
        let is_sent = |bytes: &&[u8]| !(options.empty_as_null && bytes.is_empty());
        Ok(record(key.filter(is_sent), value.filter(is_sent)))
    }
}

impl PlainOptions {
    #[inline(always)]
    fn skips(&self, piece: &[u8]) -> bool {
        let has_key = || self.key_delimiter.as_ref().is_some_and(|finder| finder.find(piece).is_some());
        match self.skip {
            Skip::Nothing => false,
            Skip::Empty => piece.is_empty(),
            Skip::Blank => piece.iter().all(|byte| matches!(byte, b' ' | b'\t')) && !has_key(),
        }
    }

    #[inline(always)]
    fn split<'a>(&self, line: &'a [u8]) -> Result<(Option<&'a [u8]>, &'a [u8]), Bad> {
        let Some(finder) = &self.key_delimiter else { return Ok((None, line)) };
        let found = match finder.needle() {
            &[byte] => memchr::memchr(byte, line),
            _ => finder.find(line),
        };
        match found {
            Some(at) => Ok((Some(&line[..at]), &line[at + finder.needle().len()..])),
            None if self.allow_missing_key => Ok((None, line)),
            None => Err(missing_delimiter(finder.needle())),
        }
    }
}

#[cold]
fn missing_delimiter(delimiter: &[u8]) -> Bad {
    let delimiter = delimiter.escape_ascii();
    Bad::Piece(format!(
        "the key delimiter '{delimiter}' is missing; --allow-missing-key sends such lines without a key"
    ))
}

/// A value behind its big-endian 32-bit length, where -1 is null.
pub struct LengthPrefixed;

impl Decoder for LengthPrefixed {
    fn decode<'a>(&'a mut self, piece: Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let (len, value) = piece.content.split_first_chunk().ok_or(Bad::Input("the input ends in a length".into()))?;
        match i32::from_be_bytes(*len) {
            -1 => Ok(record(None, None)),
            len if usize::try_from(len) == Ok(value.len()) => Ok(record(None, Some(value))),
            len @ ..0 => Err(Bad::Input(format!("the length is {len}; it must be big-endian, and -1 or more"))),
            len => Err(Bad::Input(format!("the input ends after {} of the record's {len} bytes", value.len()))),
        }
    }
}
