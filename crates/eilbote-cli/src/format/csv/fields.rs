//! The fields of one CSV row.
//!
//! The `csv` crate accepts any input by design, so a stray quote would join rows or drop text without a word.

// Fields are short, so the portable searches, which inline, beat the call to a vectorised one.
use memchr::arch::all::memchr::{One, Two};

use crate::input::Quoting;

const NEVER_CLOSED: &str = "a quote is never closed";

/// How a file writes its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub separator: u8,
    /// Whether a space behind the separator is padding, as in `id, name`.
    pub padded: bool,
    pub quoting: Quoting,
}

/// A field as it stands in the row, less its quotes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Field<'a> {
    pub text: &'a [u8],
    form: Form,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Form {
    #[default]
    Bare,
    Quoted,
    /// Quoted, and with quotes in it that are written twice.
    Doubled,
    /// With backslashes, each of which [`unescape`] knows.
    Escaped,
    QuotedAndEscaped,
}

impl Field<'_> {
    pub fn is_quoted(self) -> bool {
        matches!(self.form, Form::Quoted | Form::Doubled | Form::QuotedAndEscaped)
    }

    /// Hands the field's value to `put`, in parts.
    #[inline(always)]
    pub fn unquote(self, mut put: impl FnMut(&[u8])) {
        let mut rest = self.text;
        while !matches!(self.form, Form::Bare | Form::Quoted)
            && let Some(at) = One::new(if self.form == Form::Doubled { b'"' } else { b'\\' }).find(rest)
        {
            put(&rest[..at]);
            put(unescape(&rest[at + 1..]).as_slice());
            rest = &rest[at + 2..];
        }
        put(rest);
    }

    pub fn to_text(self) -> String {
        let mut text = Vec::new();
        self.unquote(|part| text.extend_from_slice(part));
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// The byte that the front of `escaped` stands for behind a backslash, as PostgreSQL and MySQL write them.
fn unescape(escaped: &[u8]) -> Option<u8> {
    match escaped {
        // To PostgreSQL these are octal numbers, which it reads but never writes.
        [b'0', b'0'..=b'7', ..] => None,
        [b'0', ..] => Some(0),
        [b'b', ..] => Some(8),
        [b't', ..] => Some(b'\t'),
        [b'n', ..] => Some(b'\n'),
        [b'v', ..] => Some(11),
        [b'f', ..] => Some(12),
        [b'r', ..] => Some(b'\r'),
        _ => escaped.first().copied().filter(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()),
    }
}

impl Dialect {
    pub fn fields(self, row: &[u8]) -> Fields<'_> {
        Fields { dialect: self, rest: Some(row) }
    }

    /// How many fields `row` has, up to its first fault.
    pub fn count(self, row: &[u8]) -> usize {
        self.fields(row).flatten().count()
    }

    /// The same, but split at `separator`.
    pub fn at(self, separator: u8) -> Self {
        Self { separator, ..self }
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
        let unpadded = self.dialect.skip_spaces(row);
        let start = if self.dialect.padded { unpadded } else { row };
        Some(match (self.dialect.quoting, unpadded) {
            (Quoting::Double, [b'"', quoted @ ..]) => self.quoted(quoted),
            (Quoting::Escaped, [b'"', quoted @ ..]) => self.quoted_and_escaped(quoted),
            (Quoting::Backslash, _) => self.escaped(start),
            _ => self.bare(start),
        })
    }
}

impl<'a> Fields<'a> {
    /// How many bytes of the row are still to come.
    pub fn remaining(&self) -> usize {
        self.rest.map_or(0, <[u8]>::len)
    }

    #[inline(always)]
    fn bare(&mut self, row: &'a [u8]) -> Result<Field<'a>, &'static str> {
        let end = Two::new(self.dialect.separator, b'\n').find(row).unwrap_or(row.len());
        if row.get(end) == Some(&b'\n') {
            return Err("a field has a quote but does not start with one");
        }
        self.rest = row.get(end + 1..);
        Ok(Field { text: &row[..end], form: Form::Bare })
    }

    fn escaped(&mut self, row: &'a [u8]) -> Result<Field<'a>, &'static str> {
        let (separator, mut form, mut end) = (self.dialect.separator, Form::Bare, 0);
        loop {
            end += Two::new(separator, b'\\').find(&row[end..]).unwrap_or(row.len() - end);
            match &row[end..] {
                [b'\\', b'N', next @ ..] if end == 0 && next.first().is_none_or(|next| *next == separator) => {}
                [b'\\', escaped @ ..] if unescape(escaped).is_some() => form = Form::Escaped,
                [b'\\', ..] => return Err("a backslash starts no escape that PostgreSQL or MySQL writes"),
                _ => break,
            }
            end += 2;
        }
        self.rest = row.get(end + 1..);
        Ok(Field { text: &row[..end], form })
    }

    fn quoted(&mut self, row: &'a [u8]) -> Result<Field<'a>, &'static str> {
        let find_quote = |from: usize| One::new(b'"').find(&row[from..]).map(|at| from + at).ok_or(NEVER_CLOSED);
        let first = find_quote(0)?;
        let mut end = first;
        while row.get(end + 1) == Some(&b'"') {
            end = find_quote(end + 2)?;
        }
        self.close(row, end, if end == first { Form::Quoted } else { Form::Doubled })
    }

    fn quoted_and_escaped(&mut self, row: &'a [u8]) -> Result<Field<'a>, &'static str> {
        let mut end = 0;
        loop {
            end += Two::new(b'"', b'\\').find(&row[end..]).ok_or(NEVER_CLOSED)?;
            match row[end] {
                b'"' => return self.close(row, end, Form::QuotedAndEscaped),
                _ if unescape(&row[end + 1..]).is_some() => end += 2,
                _ => return Err("a backslash between quotes starts no escape"),
            }
        }
    }

    /// Ends a field at the quote `row[end]`.
    #[inline(always)]
    fn close(&mut self, row: &'a [u8], end: usize, form: Form) -> Result<Field<'a>, &'static str> {
        self.rest = match self.dialect.skip_spaces(&row[end + 1..]) {
            [] => None,
            [next, rest @ ..] if *next == self.dialect.separator => Some(rest),
            _ if form == Form::QuotedAndEscaped => return Err("text follows a closing quote"),
            _ => return Err("text follows a closing quote; a quote inside a quoted field is written twice"),
        };
        Ok(Field { text: &row[..end], form })
    }
}
