//! Where one piece of input ends and the next begins.

use memchr::memmem::Finder;
use memchr::{memchr, memchr3};

/// What separates fields in the CSV files that people have.
pub const CSV_SEPARATORS: &[u8] = b",;\t|";

/// A rule for cutting input.
#[derive(Debug, Clone)]
pub enum Framing {
    /// At LF or CRLF.
    Lines,
    /// At exactly these bytes.
    Delimiter(Box<Finder<'static>>),
    /// At LF, CRLF or CR outside quotes. A quote opens a field only at the start of a row or behind a separator.
    CsvRows { separators: Vec<u8> },
    /// A big-endian 32-bit length, then that many bytes. The length is part of the piece.
    LengthPrefixed,
    /// Not at all.
    Whole,
}

/// How far the search for a piece's end has come, so that a piece arriving in small parts is scanned once.
#[derive(Debug, Default)]
pub(super) struct Search {
    scanned: usize,
    in_quotes: bool,
    /// Line ends inside the piece.
    pub inner_lines: u64,
}

/// The end of a piece's content, and of the terminator behind it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cut {
    pub content: usize,
    pub end: usize,
}

impl Framing {
    pub fn delimiter(bytes: &[u8]) -> Self {
        Self::Delimiter(Box::new(Finder::new(bytes).into_owned()))
    }

    /// Whether the input is text, which may start with a byte-order mark.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Lines | Self::CsvRows { .. })
    }

    /// What a piece is called in messages.
    pub fn unit(&self) -> &'static str {
        if self.is_text() { "line" } else { "record" }
    }

    /// What ends a piece that we write.
    pub fn terminator(&self) -> &[u8] {
        match self {
            Self::Lines | Self::CsvRows { .. } => b"\n",
            Self::Delimiter(finder) => finder.needle(),
            Self::LengthPrefixed | Self::Whole => b"",
        }
    }

    /// Finds the end of the piece at the front of `bytes`, if all of it is there.
    #[inline(always)]
    pub(super) fn cut(&self, bytes: &[u8], search: &mut Search) -> Option<Cut> {
        let from = search.scanned;
        match self {
            Self::Lines => {
                search.scanned = bytes.len();
                memchr(b'\n', &bytes[from..]).map(|at| line_ending_at(bytes, from + at))
            }
            Self::Delimiter(finder) => {
                let len = finder.needle().len();
                search.scanned = bytes.len().saturating_sub(len - 1);
                finder.find(&bytes[from..]).map(|at| Cut { content: from + at, end: from + at + len })
            }
            Self::CsvRows { separators } => cut_row(bytes, separators, search),
            Self::LengthPrefixed => {
                let end = 4 + usize::try_from(i32::from_be_bytes(*bytes.first_chunk()?)).unwrap_or(0);
                (end <= bytes.len()).then_some(Cut { content: end, end })
            }
            Self::Whole => None,
        }
    }

    /// Makes a last piece of what is left when the input ends.
    pub(super) fn cut_rest(&self, bytes: &[u8]) -> Cut {
        let content = if self.is_text() { bytes.strip_suffix(b"\r").unwrap_or(bytes) } else { bytes };
        Cut { content: content.len(), end: bytes.len() }
    }
}

#[inline(always)]
fn line_ending_at(bytes: &[u8], at: usize) -> Cut {
    Cut { content: at - usize::from(bytes[..at].ends_with(b"\r")), end: at + 1 }
}

fn cut_row(bytes: &[u8], separators: &[u8], search: &mut Search) -> Option<Cut> {
    while let Some(found) = memchr3(b'\n', b'\r', b'"', &bytes[search.scanned..]) {
        let at = search.scanned + found;
        search.scanned = at + 1;
        match (bytes[at], bytes.get(at + 1), search.in_quotes) {
            // What these two mean depends on a byte that has not arrived.
            (b'\r', None, _) | (b'"', None, true) => {
                search.scanned = at;
                return None;
            }
            (b'"', Some(b'"'), true) => search.scanned += 1,
            (b'"', _, true) => search.in_quotes = false,
            (b'"', _, false) => search.in_quotes = ends_between_fields(&bytes[..at], separators),
            (b'\r', Some(b'\n'), _) => {}
            (_, _, true) => search.inner_lines += 1,
            (_, _, false) => return Some(line_ending_at(bytes, at)),
        }
    }
    search.scanned = bytes.len();
    None
}

fn ends_between_fields(bytes: &[u8], separators: &[u8]) -> bool {
    let is_separator = |byte: &u8| separators.iter().any(|separator| separator == byte);
    bytes.iter().rfind(|byte| **byte != b' ' || is_separator(byte)).is_none_or(is_separator)
}
