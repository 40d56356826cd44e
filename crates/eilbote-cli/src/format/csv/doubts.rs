//! Signs that a table was written in another dialect than the usual one, which would be misread without an error.

use super::fields::Dialect;
use crate::input::Quoting;

/// What the rows so far have had.
#[derive(Debug, Clone, Copy, Default)]
pub struct Signs {
    pub bare_empty: bool,
    pub quoted_empty: bool,
    enclosing_quotes: bool,
    quote_as_text: bool,
}

pub const UNQUOTED: &str =
    "if quotes are just text, pass --csv-quoting none, or for a database's text format --csv-quoting backslash";

/// Fails if `row`, one of a table with `width` columns, shows such a sign.
#[inline]
pub fn check(row: &[u8], dialect: Dialect, width: usize, signs: &mut Signs) -> Result<(), String> {
    if signs.bare_empty && signs.quoted_empty {
        let cause = r#"empty fields are written both as nothing and as "", which is how databases tell null from text"#;
        return Err(format!("{cause}; pass --csv-null= to send the first as null{}", as_it_is(dialect)));
    }
    if rarely_quotes(dialect) && memchr::memchr(b'"', row).is_some() {
        check_quotes(row, dialect, signs)?;
    }
    if memchr::memchr3(b'\\', b'\n', b'\r', row).is_none() { Ok(()) } else { check_closely(row, dialect, width) }
}

fn as_it_is(dialect: Dialect) -> &'static str {
    if dialect.quoting == Quoting::Double { ", or --csv-quoting double to take it as it stands" } else { "" }
}

/// A program that puts fields in quotes does so with each that has one.
fn check_quotes(row: &[u8], dialect: Dialect, signs: &mut Signs) -> Result<(), String> {
    for field in dialect.fields(row).flatten() {
        signs.enclosing_quotes |= field.is_quoted();
        signs.quote_as_text |= !field.is_quoted() && field.text.contains(&b'"');
    }
    if signs.enclosing_quotes && signs.quote_as_text {
        return Err(format!("quotes stand both around and within fields; {UNQUOTED}{}", as_it_is(dialect)));
    }
    Ok(())
}

fn check_closely(row: &[u8], dialect: Dialect, width: usize) -> Result<(), String> {
    let (is_tabbed, otherwise) = (rarely_quotes(dialect) && dialect.separator == b'\t', as_it_is(dialect));
    let mut bare = dialect.fields(row).flatten().filter(|field| !field.is_quoted());
    // Between tabs, a quote may be text that only seems to enclose it.
    let mut cells = row.split(|byte| matches!(byte, b'\t' | b'\n' | b'\r'));
    let has_null = if is_tabbed { cells.any(|cell| cell == br"\N") } else { bare.any(|field| field.text == br"\N") };
    if is_tabbed && (has_null || has_only_escapes(row)) {
        let cause = r"it has \N, \t, \n or \\, as the text format of PostgreSQL and MySQL does";
        Err(format!("{cause}; pass --csv-quoting backslash to read it so{otherwise}"))
    } else if has_null {
        Err(format!(r"a field is \N, which databases write for null; pass --csv-null '\N' to send null{otherwise}"))
    } else if rarely_quotes(dialect) && is_several_rows(row, dialect.separator, width) {
        Err(format!(
            "a quote joins lines that each are a whole row; {UNQUOTED}; if it is one row, --csv-quoting double"
        ))
    } else {
        Ok(())
    }
}

/// Tabs and bars are chosen because the data has none, so many programs write quotes between them as they come.
pub fn rarely_quotes(dialect: Dialect) -> bool {
    dialect.quoting == Quoting::Double && matches!(dialect.separator, b'\t' | b'|')
}

fn has_only_escapes(row: &[u8]) -> bool {
    let mut rest = row;
    while let Some(at) = memchr::memchr(b'\\', rest) {
        match &rest[at + 1..] {
            [b'\\' | b'b' | b'f' | b'n' | b'r' | b't' | b'v', behind @ ..] => rest = behind,
            _ => return false,
        }
    }
    rest.len() < row.len()
}

fn is_several_rows(row: &[u8], separator: u8, width: usize) -> bool {
    let lines = row.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
    let is_whole = |line: &[u8]| memchr::memchr_iter(separator, line).count() + 1 >= width;
    lines.clone().nth(1).is_some() && lines.clone().all(is_whole)
}
