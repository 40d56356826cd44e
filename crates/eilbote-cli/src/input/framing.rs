//! Where one piece of input ends and the next begins.

use memchr::memmem::Finder;
use memchr::{memchr, memchr3};

/// What separates fields in the CSV files that people have.
pub const CSV_SEPARATORS: &[u8] = b",;\t|";
/// The byte-order mark of UTF-8.
pub const BOM: &[u8] = "\u{feff}".as_bytes();

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(BOM).unwrap_or(text)
}

/// A rule for cutting input.
#[derive(Debug, Clone)]
pub enum Framing {
    /// At LF or CRLF.
    Lines,
    /// At exactly these bytes.
    Delimiter(Box<Finder<'static>>),
    /// At LF, CRLF or CR outside quotes. A quote opens a field only at the start of a row or behind a separator.
    CsvRows { separators: Vec<u8>, quoting: Quoting },
    /// Around each item of a JSON array, and around each other JSON document.
    Json,
    /// A big-endian 32-bit length, then that many bytes. The length is part of the piece.
    LengthPrefixed,
    /// Not at all.
    Whole,
}

/// How a table gets separators and line ends into a field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Quoting {
    /// In double quotes, as in RFC 4180
    #[default]
    Double,
    /// In double quotes, with \" for a quote inside them: Spark's CSV
    Escaped,
    /// Not at all: quotes and backslashes are text like any other
    None,
    /// As \t, \n and \\, with \N for null: the text format of PostgreSQL and MySQL
    Backslash,
}

/// How far the search for a piece's end has come, so that a piece arriving in small parts is scanned once.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Search {
    scanned: usize,
    in_quotes: bool,
    /// Line ends inside the piece.
    pub inner_lines: u64,
}

/// The start and the end of a piece's content, and the end of the terminator behind it.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    pub start: usize,
    pub content: usize,
    pub end: usize,
}

impl Framing {
    pub fn delimiter(bytes: &[u8]) -> Self {
        Self::Delimiter(Box::new(Finder::new(bytes).into_owned()))
    }

    /// Whether pieces are lines of text, without CR and byte-order marks.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Lines | Self::CsvRows { .. })
    }

    /// What a piece is called in messages.
    pub fn unit(&self) -> &'static str {
        match self {
            Self::Lines | Self::CsvRows { .. } => "line",
            Self::Delimiter(finder) if finder.needle() == b"\n" => "line",
            _ => "record",
        }
    }

    /// What ends a piece that we write.
    pub fn terminator(&self) -> &[u8] {
        match self {
            Self::Lines | Self::CsvRows { .. } | Self::Json => b"\n",
            Self::Delimiter(finder) => finder.needle(),
            Self::LengthPrefixed | Self::Whole => b"",
        }
    }

    /// Finds the end of the piece at the front of `bytes`, if all of it is there. JSON has a search of its own.
    #[inline(always)]
    pub(super) fn cut(&self, bytes: &[u8], search: &mut Search) -> Option<Cut> {
        let from = search.scanned;
        match self {
            Self::Lines => {
                search.scanned = bytes.len();
                memchr(b'\n', &bytes[from..]).map(|at| line(bytes, from + at, from + at + 1))
            }
            Self::Delimiter(finder) => {
                let len = finder.needle().len();
                search.scanned = bytes.len().saturating_sub(len - 1);
                finder.find(&bytes[from..]).map(|at| Cut { start: 0, content: from + at, end: from + at + len })
            }
            Self::CsvRows { separators, quoting } => cut_row(bytes, separators, *quoting, search),
            Self::LengthPrefixed => {
                let end = 4 + usize::try_from(i32::from_be_bytes(*bytes.first_chunk()?)).unwrap_or(0);
                (end <= bytes.len()).then_some(Cut { start: 0, content: end, end })
            }
            Self::Json | Self::Whole => None,
        }
    }

    /// Makes a last piece of what is left when the input ends, unless that is nothing.
    pub(super) fn cut_rest(&self, bytes: &[u8]) -> Option<Cut> {
        let end = bytes.len();
        match self {
            _ if bytes.is_empty() => None,
            _ if self.is_text() => (bytes != BOM).then(|| line(bytes, end, end)),
            _ => Some(Cut { start: 0, content: end, end }),
        }
    }

    /// The contents of the complete pieces in `bytes`.
    pub fn split<'a>(&self, mut bytes: &'a [u8], has_ended: bool) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let cut = self.cut(bytes, &mut Search::default()).or_else(|| self.cut_rest(bytes).filter(|_| has_ended))?;
            Some(&bytes.split_off(..cut.end)?[cut.start..cut.content])
        })
    }
}

/// Any line may start with a byte-order mark, since files get joined.
#[inline(always)]
fn line(bytes: &[u8], content: usize, end: usize) -> Cut {
    let text = &bytes[..content];
    let start = if text.starts_with(BOM) { BOM.len() } else { 0 };
    Cut { start, content: content - usize::from(text.ends_with(b"\r")), end }
}

fn cut_row(bytes: &[u8], separators: &[u8], quoting: Quoting, search: &mut Search) -> Option<Cut> {
    let special = match quoting {
        Quoting::Double | Quoting::Escaped => b'"',
        Quoting::Backslash => b'\\',
        Quoting::None => b'\n',
    };
    while let Some(found) = memchr3(b'\n', b'\r', special, &bytes[search.scanned..]) {
        let at = search.scanned + found;
        search.scanned = at + 1;
        match (bytes[at], bytes.get(at + 1), search.in_quotes) {
            (b'"', _, true) if quoting == Quoting::Escaped => search.in_quotes = ends_in_escape(&bytes[..at]),
            // MySQL leaves a CR in text as it is.
            (b'\r', ..) if quoting == Quoting::Backslash => {}
            // What these mean depends on a byte that has not arrived.
            (b'\r' | b'\\', None, _) | (b'"', None, true) => {
                search.scanned = at;
                return None;
            }
            (b'\\', Some(&escaped), _) => {
                search.scanned += 1;
                search.inner_lines += u64::from(escaped == b'\n');
            }
            (b'"', Some(b'"'), true) => search.scanned += 1,
            (b'"', _, true) => search.in_quotes = false,
            (b'"', _, false) => search.in_quotes = ends_between_fields(&bytes[..at], separators),
            (b'\r', Some(b'\n'), _) => {}
            (_, _, true) => search.inner_lines += 1,
            (_, _, false) => return Some(line(bytes, at, at + 1)),
        }
    }
    search.scanned = bytes.len();
    None
}

fn ends_in_escape(bytes: &[u8]) -> bool {
    bytes.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

fn ends_between_fields(bytes: &[u8], separators: &[u8]) -> bool {
    let is_separator = |byte: &u8| separators.iter().any(|separator| separator == byte);
    without_bom(bytes).iter().rfind(|byte| **byte != b' ' || is_separator(byte)).is_none_or(is_separator)
}
