//! Signs that a table was written in another dialect than the usual one, which would be misread without an error.

use super::fields::Dialect;

/// How empty fields have been written so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Empties {
    pub bare: bool,
    pub quoted: bool,
}

pub const UNQUOTED: &str =
    "if quotes are just text, pass --csv-quoting none, or for a database's text format --csv-quoting backslash";
const AS_IT_IS: &str = "or --csv-quoting double to take it as it stands";

/// Fails if `row`, one of a table with `width` columns, shows such a sign.
#[inline]
pub fn check(row: &[u8], dialect: Dialect, width: usize, empties: Empties) -> Result<(), String> {
    if empties.bare && empties.quoted {
        let cause =
            r#"empty fields are written both as nothing and as "", which is how PostgreSQL tells null from text"#;
        return Err(format!("{cause}; pass --csv-null= to send the first as null, {AS_IT_IS}"));
    }
    if memchr::memchr3(b'\\', b'\n', b'\r', row).is_none() { Ok(()) } else { check_closely(row, dialect, width) }
}

fn check_closely(row: &[u8], dialect: Dialect, width: usize) -> Result<(), String> {
    let is_tabbed = dialect.separator == b'\t';
    let mut bare = dialect.fields(row).flatten().filter(|field| !field.is_quoted());
    // Between tabs, a quote may be text that only seems to enclose it.
    let mut cells = row.split(|byte| matches!(byte, b'\t' | b'\n' | b'\r'));
    let has_null = if is_tabbed { cells.any(|cell| cell == br"\N") } else { bare.any(|field| field.text == br"\N") };
    if is_tabbed && (has_null || has_only_escapes(row)) {
        let cause = r"it has \N, \t, \n or \\, as the text format of PostgreSQL and MySQL does";
        Err(format!("{cause}; pass --csv-quoting backslash to read it so, {AS_IT_IS}"))
    } else if has_null {
        Err(format!(r"a field is \N, which databases write for null; pass --csv-null '\N' to send null, {AS_IT_IS}"))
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
    matches!(dialect.separator, b'\t' | b'|')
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
