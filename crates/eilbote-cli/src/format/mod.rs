//! From a piece of input to a record, in each of the formats.

mod csv;
mod document;
mod json;
mod picks;
mod plain;
mod time;

use eilbote::envelope::{self, Envelope, RawHeaders};

use crate::input::{Piece, without_bom};
pub use csv::{Csv, CsvOptions, Totals};
pub use json::{Json, JsonLayout};
pub use picks::{HeaderField, Picks};
pub use plain::{Encoding, LengthPrefixed, Plain, PlainOptions, Skip};
pub use time::{TimeFormat, TimeReader};

/// A record as the input gives it, before the command line adds its part.
pub type Entry<'a> = Envelope<'a>;

/// What a piece turned out to be.
pub enum Decoded<'a> {
    Record(Entry<'a>),
    /// Nothing to send, which is counted.
    Empty,
    Heading(Heading),
    /// That depends on input which has not come yet.
    Undecided,
}

/// What stands above the rows of a table, and is needed to read them.
pub enum Heading {
    /// A line above the header.
    Title,
    Header {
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

/// Reads the pieces of one input after another.
pub trait Decoder {
    fn decode<'a>(&'a mut self, piece: &Piece<'a>) -> Result<Decoded<'a>, Bad>;

    /// Takes a piece that is not to be sent, in case later ones depend on it.
    fn skip_piece(&mut self, _piece: &Piece<'_>) -> Result<Option<Heading>, String> {
        Ok(None)
    }

    /// Called at the end of each input.
    fn finish(&mut self) -> Result<(), String> {
        Ok(())
    }
}

impl Decoder for envelope::Reader {
    fn decode<'a>(&'a mut self, piece: &Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let line = without_bom(piece.content);
        if is_blank(line) {
            return Ok(Decoded::Empty);
        }
        if piece.line == 1 && line.starts_with(b"[") {
            return Err(Bad::Input("a JSON array starts here, and envelopes must stand one to a line".into()));
        }
        self.read(line).map(Decoded::Record).map_err(|invalid| Bad::Piece(invalid.to_string()))
    }
}

#[inline(always)]
fn entry<'a>(key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Entry<'a> {
    Envelope::new(key, value, RawHeaders::default())
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().is_empty()
}

#[inline]
fn require_utf8(bytes: &[u8]) -> Result<(), String> {
    if bytes.is_ascii() {
        return Ok(());
    }
    str::from_utf8(bytes).map(drop).map_err(|error| {
        let at = error.valid_up_to() + 1;
        format!(
            "byte {at} is not UTF-8; name the encoding, such as --encoding windows-1252, in a run without UTF-8 text"
        )
    })
}

/// Empties `buffer` and makes room in it, so that a huge piece is an error where memory is capped, and no abort.
#[inline]
fn reset(buffer: &mut Vec<u8>, capacity: usize) -> Result<(), String> {
    buffer.clear();
    buffer.try_reserve(capacity).map_err(|_| format!("there is no memory for the {capacity} bytes that it may take"))
}

/// A cell or a member as a message may repeat it.
fn quoted(bytes: &[u8]) -> String {
    const LONGEST: usize = 60;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]);
    format!("{text:?}{}", if bytes.len() > LONGEST { "..." } else { "" })
}
