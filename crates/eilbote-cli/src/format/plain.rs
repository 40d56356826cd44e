//! Formats without structure: a value, perhaps with a key in front. The bytes are never read as text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use memchr::memmem::Finder;

use super::document::{SPREAD_JSON, opens_json, opens_xml};
use super::{Bad, Decoded, Decoder, Heading, entry, reset};
use crate::input::{BOM, Piece};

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
    reset(out, text.len()).map_err(Bad::Piece)?;
    BASE64.decode_vec(text, out).map_err(|error| Bad::Piece(format!("not base64: {error}")))
}

fn decode_hex(text: &[u8], out: &mut Vec<u8>) -> Result<(), Bad> {
    reset(out, text.len() / 2).map_err(Bad::Piece)?;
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
    /// Whether pieces are lines of text, rather than what the user has told us to take byte for byte.
    pub are_lines: bool,
}

/// `VALUE` or `KEY<delimiter>VALUE`.
pub struct Plain<'o> {
    options: &'o PlainOptions,
    check: Check,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// What the next line must be checked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    /// That it starts one document, of which each line would be a fragment.
    Document,
    /// That a file was joined to one without a last line end, so that two lines became one.
    Joint,
    Nothing,
}

impl Check {
    fn after(first_line: &Piece<'_>) -> Self {
        if first_line.is_marked() { Self::Joint } else { Self::Nothing }
    }
}

impl<'o> Plain<'o> {
    pub fn new(options: &'o PlainOptions) -> Self {
        Self { options, check: options.first_check(), key: Vec::new(), value: Vec::new() }
    }

    /// Returns false if that takes more input.
    #[inline(never)]
    fn check(&mut self, line: &Piece<'_>) -> Result<bool, Bad> {
        const EXACT: &str = r"-D '\n' sends the lines as they are";
        if self.check == Check::Document {
            match opens_json(line) {
                None => return Ok(false),
                Some(true) => return Err(Bad::Input(format!("{SPREAD_JSON}; {EXACT}"))),
                _ if opens_xml(line.content) => {
                    return Err(Bad::Input(format!("an XML document starts here; pass --whole to send it; {EXACT}")));
                }
                _ => self.check = Check::after(line),
            }
        }
        if self.check == Check::Joint && memchr::memmem::find(line.content, BOM).is_some() {
            let cause = "a byte-order mark stands within the line; name each file instead of joining them";
            return Err(Bad::Piece(format!("{cause}; {EXACT}")));
        }
        Ok(true)
    }
}

impl Decoder for Plain<'_> {
    #[inline(always)]
    fn decode<'a>(&'a mut self, piece: &Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let options = self.options;
        if options.skips(piece.content) {
            return Ok(Decoded::Empty);
        }
        if self.check != Check::Nothing && !self.check(piece)? {
            return Ok(Decoded::Undecided);
        }
        let (key, value) = options.split(piece.content)?;
        let key = key.map(|key| options.encoding.decode(key, &mut self.key)).transpose()?;
        let value = Some(options.encoding.decode(value, &mut self.value)?);
        let is_sent = |bytes: &&[u8]| !(options.empty_as_null && bytes.is_empty());
        Ok(Decoded::Record(entry(key.filter(is_sent), value.filter(is_sent))))
    }

    fn skip_piece(&mut self, piece: &Piece<'_>) -> Result<Option<Heading>, String> {
        if self.check == Check::Document {
            self.check = Check::after(piece);
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<(), String> {
        self.check = self.options.first_check();
        Ok(())
    }
}

impl PlainOptions {
    fn first_check(&self) -> Check {
        if self.are_lines { Check::Document } else { Check::Nothing }
    }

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
    fn decode<'a>(&'a mut self, piece: &Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let (len, value) = piece.content.split_first_chunk().ok_or(Bad::Input("the input ends in a length".into()))?;
        match i32::from_be_bytes(*len) {
            -1 => Ok(Decoded::Record(entry(None, None))),
            len if usize::try_from(len) == Ok(value.len()) => Ok(Decoded::Record(entry(None, Some(value)))),
            len @ ..0 => Err(Bad::Input(format!("the length is {len}; it must be big-endian, and -1 or more"))),
            len => Err(Bad::Input(format!("the input ends after {} of the record's {len} bytes", value.len()))),
        }
    }
}
