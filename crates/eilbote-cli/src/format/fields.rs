//! The fields of one CSV row.
//!
//! The `csv` crate accepts any input by design, so a stray quote would join rows or drop text without a word.

// Fields are short, so the portable searches, which inline, beat the call to a vectorised one.
use memchr::arch::all::memchr::{One, Two};

/// How a file writes its rows.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    /// Whether a space behind the separator is padding, as in `id, name`.
    pub padded: bool,
}

/// A field as it stands in the row, less its quotes.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    text: &'a [u8],
    has_doubled_quotes: bool,
}

impl<'a> Field<'a> {
    pub fn text(self) -> &'a [u8] {
        self.text
    }

    /// Hands the field's value to `put`, in parts.
    #[inline(always)]
    pub fn unquote(self, mut put: impl FnMut(&[u8])) {
        let mut rest = self.text;
        while self.has_doubled_quotes
            && let Some(at) = One::new(b'"').find(rest)
        {
            put(&rest[..=at]);
            rest = &rest[at + 2..];
        }
        put(rest);
    }
}

impl Dialect {
    pub fn fields(self, row: &[u8]) -> Fields<'_> {
        Fields { dialect: self, rest: Some(row) }
    }

    /// `bytes` without leading spaces, unless a space is the separator.
    fn skip_spaces(self, mut bytes: &[u8]) -> &[u8] {
        while self.separator != b' '
            && let [b' ', rest @ ..] = bytes
        {
            bytes = rest;
        }
        bytes
    }
}

/// The fields of a row. It ends after its first error.
pub struct Fields<'a> {
    dialect: Dialect,
    rest: Option<&'a [u8]>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>, &'static str>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let row = self.rest.take()?;
        Some(match self.dialect.skip_spaces(row) {
            [b'"', quoted @ ..] => self.quoted(quoted),
            unpadded => self.bare(if self.dialect.padded { unpadded } else { row }),
        })
    }
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn bare(&mut self, row: &'a [u8]) -> Result<Field<'a>, &'static str> {
        let end = Two::new(self.dialect.separator, b'\n').find(row).unwrap_or(row.len());
        if row.get(end) == Some(&b'\n') {
            return Err("a field has a quote but does not start with one");
        }
        self.rest = row.get(end + 1..);
        Ok(Field { text: &row[..end], has_doubled_quotes: false })
    }

    fn quoted(&mut self, row: &'a [u8]) -> Result<Field<'a>, &'static str> {
        let find_quote =
            |from: usize| One::new(b'"').find(&row[from..]).map(|at| from + at).ok_or("a quote is never closed");
        let first = find_quote(0)?;
        let mut end = first;
        while row.get(end + 1) == Some(&b'"') {
            end = find_quote(end + 2)?;
        }
        self.rest = match self.dialect.skip_spaces(&row[end + 1..]) {
            [] => None,
            [next, rest @ ..] if *next == self.dialect.separator => Some(rest),
            _ => return Err("text follows a closing quote; a quote inside a quoted field is written twice"),
        };
        Ok(Field { text: &row[..end], has_doubled_quotes: end != first })
    }
}
