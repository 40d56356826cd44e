//! CSV: each row becomes a JSON object of strings, with the header's names.

use std::collections::HashSet;

use eilbote_wire::envelope::json;

use super::fields::{Dialect, Field};
use super::{Bad, Decoded, Decoder, is_blank, record, require_utf8, without_bom};
use crate::console::counted;
use crate::input::{CSV_SEPARATORS, Piece};

const MISPLACED_HEADER: &str = "if the header is further down, pass --csv-header-line";

pub struct CsvOptions {
    pub separator: Option<u8>,
    /// The names for a file without a header.
    pub columns: Option<Vec<String>>,
    pub header_line: u64,
    pub key_field: Option<String>,
    /// Whether an empty key cell is a null key rather than an error.
    pub empty_as_null: bool,
}

pub struct Csv<'o> {
    options: &'o CsvOptions,
    separator: Option<u8>,
    table: Option<Table>,
    /// As it stands in the file; empty if there is none, or if a value could look the same.
    header: Vec<u8>,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// What the header says about the rows.
struct Table {
    dialect: Dialect,
    /// Whether the separator was named, rather than concluded from the header.
    is_confirmed: bool,
    /// For each column, the JSON between the previous value and its own.
    lead_ins: Vec<Vec<u8>>,
    key_column: Option<usize>,
}

impl<'o> Csv<'o> {
    pub fn new(options: &'o CsvOptions) -> Self {
        Self {
            options,
            separator: options.separator,
            table: None,
            header: Vec::new(),
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    fn read_header(&mut self, row: &[u8]) -> Result<Decoded<'static>, String> {
        // Excel's way to name the separator.
        if let [b's', b'e', b'p', b'=', separator @ ..128] = *row {
            self.separator.get_or_insert(separator);
            return Ok(Decoded::Heading { note: None });
        }
        require_utf8(row)?;
        let separator = self.separator.map_or_else(|| find_separator(row), Ok)?;
        let mut names = Vec::new();
        for field in (Dialect { separator, padded: false }).fields(row) {
            let mut name = String::new();
            field?.unquote(|part| name.push_str(&String::from_utf8_lossy(part)));
            names.push(name);
        }
        while names.pop_if(|name| name.trim().is_empty()).is_some() {}
        if names.is_empty() {
            return Ok(Decoded::Empty);
        }
        self.check_single_column(row, separator)?;
        let padded = names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' '));
        self.table = Some(self.table_of(Dialect { separator, padded }, &names)?);
        if names.len() > 1 {
            self.header = row.into();
        }
        Ok(Decoded::Heading { note: self.doubts(separator, &names) })
    }

    fn table_of(&self, dialect: Dialect, names: &[String]) -> Result<Table, String> {
        Table::new(dialect, self.separator.is_some(), names, self.options.key_field.as_deref())
    }

    /// What we made of a header that could mean something else.
    fn doubts(&self, separator: u8, names: &[String]) -> Option<String> {
        let guess = (self.separator.is_none() && separator != b',')
            .then(|| format!("reading as --csv-delimiter '{}', like the header", separator.escape_ascii()));
        let is_number = |name: &&String| name.trim().parse().is_ok_and(f64::is_finite);
        let number = (names.iter().find(is_number))
            .map(|name| format!("a column is named {name:?}; if the first row is no header, pass --csv-columns"));
        guess.into_iter().chain(number).reduce(|one, other| format!("{one}; {other}"))
    }

    /// One column is more often a wrong separator or a title than a table, so it needs a plain name or the user's word.
    fn check_single_column(&self, row: &[u8], separator: u8) -> Result<(), String> {
        if count_columns(row, separator) > 1 {
            return Ok(());
        }
        let is_plain = |c: char| c.is_alphanumeric() || "_-\"".contains(c);
        let is_meant = self.separator.is_some() && !row.iter().any(|byte| CSV_SEPARATORS.contains(byte));
        if is_meant || String::from_utf8_lossy(row).trim().chars().all(is_plain) {
            return Ok(());
        }
        let separator = separator.escape_ascii();
        Err(format!("split at '{separator}', the header has one column; pass --csv-delimiter, or, {MISPLACED_HEADER}"))
    }
}

impl Decoder for Csv<'_> {
    fn decode<'a>(&'a mut self, piece: Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let options = self.options;
        if piece.line < options.header_line {
            return Ok(Decoded::Heading { note: None });
        }
        if is_blank(piece.content) {
            return Ok(Decoded::Empty);
        }
        if let (None, Some(names)) = (&self.table, &options.columns) {
            let dialect = Dialect { separator: self.separator.unwrap_or(b','), padded: false };
            self.table = Some(self.table_of(dialect, names).map_err(Bad::Input)?);
        }
        let Some(table) = &self.table else { return self.read_header(piece.content).map_err(Bad::Input) };
        if table.dialect.fields(piece.content).all(|field| field.is_ok_and(|field| is_blank(field.text()))) {
            return Ok(Decoded::Empty);
        }
        if without_bom(piece.content) == self.header {
            return Err(Bad::Piece("the row repeats the header; name each file, instead of joining them".into()));
        }
        let key = table.write_object(piece.content, &mut self.value).map_err(Bad::Piece)?;
        let key = match key {
            Some(key) if !key.text().is_empty() => {
                self.key.clear();
                key.unquote(|part| self.key.extend_from_slice(part));
                Some(&self.key[..])
            }
            Some(_) if !options.empty_as_null => {
                return Err(Bad::Piece("the key field is empty; -Z sends such rows without a key".into()));
            }
            _ => None,
        };
        Ok(record(key, Some(&self.value)))
    }

    fn in_heading(&self) -> bool {
        self.table.is_none() && self.options.columns.is_none()
    }
}

impl Table {
    fn new(dialect: Dialect, is_confirmed: bool, names: &[String], key_field: Option<&str>) -> Result<Self, String> {
        let names: Vec<&str> = names.iter().map(|name| name.trim()).collect();
        let mut seen = HashSet::new();
        let mut lead_ins = Vec::new();
        for (column, name) in (1..).zip(&names) {
            if name.is_empty() {
                return Err(format!("column {column} has no name; give it one, or, {MISPLACED_HEADER}"));
            }
            if !seen.insert(name) {
                return Err(format!("two columns are named {name:?}; for a file without a header, pass --csv-columns"));
            }
            let mut lead_in = if column == 1 { b"{".to_vec() } else { b"\",".to_vec() };
            json::put_string(&mut lead_in, name);
            lead_in.extend_from_slice(b":\"");
            lead_ins.push(lead_in);
        }
        let key_column = key_field.map(|wanted| find_column(&names, wanted)).transpose()?;
        Ok(Self { dialect, is_confirmed, lead_ins, key_column })
    }

    /// Writes `row` to `out` as JSON, and returns its key field.
    fn write_object<'a>(&self, row: &'a [u8], out: &mut Vec<u8>) -> Result<Option<Field<'a>>, String> {
        require_utf8(row)?;
        // A title of one word passes for the header of one column.
        if self.lead_ins.len() == 1 && self.other_separator(row).is_some() {
            return Err(self.wrong_width(row));
        }
        out.clear();
        let mut key = None;
        let mut fields = self.dialect.fields(row);
        for (column, lead_in) in self.lead_ins.iter().enumerate() {
            let field = fields.next().ok_or_else(|| self.wrong_width(row))??;
            out.extend_from_slice(lead_in);
            field.unquote(|part| json::put_escaped(out, part));
            if self.key_column == Some(column) {
                key = Some(field);
            }
        }
        out.extend_from_slice(b"\"}");
        // Spreadsheets export empty cells beyond the last column.
        for field in fields {
            if !is_blank(field?.text()) {
                return Err(self.wrong_width(row));
            }
        }
        Ok(key)
    }

    /// A usual separator that splits `row`, where ours was only assumed and does not.
    fn other_separator(&self, row: &[u8]) -> Option<u8> {
        let splits = |separator: &u8| count_columns(row, *separator) > 1;
        CSV_SEPARATORS.iter().copied().find(splits).filter(|_| !self.is_confirmed && !splits(&self.dialect.separator))
    }

    #[cold]
    fn wrong_width(&self, row: &[u8]) -> String {
        let (found, named) = (count_columns(row, self.dialect.separator), self.lead_ins.len());
        let row = match self.other_separator(row) {
            Some(other) => {
                format!("splits at '{}'; pass --csv-delimiter, or, {MISPLACED_HEADER}", other.escape_ascii())
            }
            None if found > named => format!("has {found}; {MISPLACED_HEADER}"),
            None => format!("has {found}"),
        };
        format!("the header names {} and this row {row}", counted(named as u64, "column"))
    }
}

fn count_columns(row: &[u8], separator: u8) -> usize {
    Dialect { separator, padded: false }.fields(row).flatten().count()
}

/// The one usual separator that splits `header`.
fn find_separator(header: &[u8]) -> Result<u8, String> {
    let mut splitting = CSV_SEPARATORS.iter().filter(|&&separator| count_columns(header, separator) > 1);
    match (splitting.next(), splitting.next()) {
        (Some(first), Some(second)) => Err(format!(
            "the header has both '{}' and '{}'; say which separates the columns with --csv-delimiter",
            first.escape_ascii(),
            second.escape_ascii()
        )),
        (only, _) => Ok(*only.unwrap_or(&b',')),
    }
}

/// The column named `wanted` or, failing that, the only one that differs from it in letter case alone.
fn find_column(names: &[&str], wanted: &str) -> Result<usize, String> {
    let mut alike = (0..names.len()).filter(|&column| names[column].to_lowercase() == wanted.to_lowercase());
    let only_alike = alike.next().filter(|_| alike.next().is_none());
    let exact = names.iter().position(|name| *name == wanted);
    exact.or(only_alike).ok_or_else(|| format!("the key field {wanted:?} is not among {names:?}; {MISPLACED_HEADER}"))
}
