//! From a piece of input to a record, in each of the formats.

mod csv;
mod fields;
mod jsonl;
mod plain;

use eilbote_wire::envelope::{self, Envelope, Headers};
use eilbote_wire::record::Fields;

use crate::input::Piece;
pub use csv::{Csv, CsvOptions};
pub use jsonl::JsonLines;
pub use plain::{Encoding, LengthPrefixed, Plain, PlainOptions, Skip};

/// A record as the input gives it, before the command line adds its part.
pub type Entry<'a> = Envelope<'a, Headers<'a>>;

/// What a piece turned out to be.
pub enum Decoded<'a> {
    Record(Entry<'a>),
    /// Nothing to send, which is counted.
    Empty,
    /// Part of what stands above the records, and is needed to read them.
    Heading {
        /// Something we concluded from it that the user should know.
        note: Option<String>,
    },
}

/// Why a piece cannot be sent.
#[derive(Debug)]
pub enum Bad {
    /// The pieces after it may be fine.
    Piece(String),
    /// Nothing after it can be read either.
    Input(String),
}

/// Reads the pieces of one input.
pub trait Decoder {
    fn decode<'a>(&'a mut self, piece: Piece<'a>) -> Result<Decoded<'a>, Bad>;

    /// Whether the next piece must be decoded even if the user asked to start further down.
    fn in_heading(&self) -> bool {
        false
    }
}

impl Decoder for envelope::Reader {
    fn decode<'a>(&'a mut self, piece: Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let line = without_bom(piece.content);
        if is_blank(line) {
            return Ok(Decoded::Empty);
        }
        self.read(line).map(Decoded::Record).map_err(|invalid| Bad::Piece(invalid.to_string()))
    }
}

#[inline(always)]
fn record<'a>(key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Decoded<'a> {
    let fields = Fields { key, value, headers: Headers::default() };
    let (partition, partitions) = (None, None);
    Decoded::Record(Envelope { topic: None, partition, partitions, offset: None, timestamp: None, fields, error: None })
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().is_empty()
}

/// The splitter leaves a byte-order mark with `-D` and `--whole`, and where files were joined.
fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn require_utf8(bytes: &[u8]) -> Result<(), String> {
    if bytes.is_ascii() {
        return Ok(());
    }
    let at = |error: std::str::Utf8Error| error.valid_up_to() + 1;
    str::from_utf8(bytes).map(drop).map_err(|error| format!("byte {} is not UTF-8; save the file as UTF-8", at(error)))
}
