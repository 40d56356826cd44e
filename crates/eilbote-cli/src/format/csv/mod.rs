//! CSV: each row becomes a JSON object of strings, with the header's names.

mod doubts;
mod fields;
mod header;
mod heading;
mod preview;
mod resemblance;
mod table;
mod totals;

use std::time::Instant;

use super::picks::{Picker, Picks, Role};
use super::{Bad, Decoded, Decoder, Heading};
use crate::input::{Inputs, Piece, Quoting};
use doubts::Signs;
use fields::Dialect;
use header::Columns;
use table::Table;
pub use totals::Totals;

pub struct CsvOptions {
    pub separator: Option<u8>,
    pub quoting: Option<Quoting>,
    pub null: Option<String>,
    /// The names for a file without a header, or in place of its header's.
    pub columns: Option<Vec<String>>,
    /// 0 for none. Given, it also says that no other row is a header.
    pub header_line: Option<u64>,
    pub totals: Option<Totals>,
    pub picks: Picks,
    /// Whether an empty key cell is a null key rather than an error.
    pub empty_as_null: bool,
}

impl CsvOptions {
    fn dialect(&self, separator: Option<u8>) -> Dialect {
        let quoting = self.quoting.unwrap_or_default();
        let usual = if quoting == Quoting::Backslash { b'\t' } else { b',' };
        Dialect { separator: separator.unwrap_or(usual), padded: false, quoting }
    }

    fn header_line(&self) -> u64 {
        self.header_line.unwrap_or(self.columns.is_none().into())
    }

    fn null(&self) -> Option<&str> {
        self.null.as_deref().or((self.quoting == Some(Quoting::Backslash)).then_some(r"\N"))
    }

    /// Whether the user has left it to us to notice another dialect.
    fn is_dialect_assumed(&self) -> bool {
        matches!(self.quoting, None | Some(Quoting::Escaped)) && self.null.is_none()
    }
}

pub struct Csv<'o> {
    options: &'o CsvOptions,
    inputs: &'o Inputs,
    picker: Picker<'o>,
    /// Those of the first input.
    columns: Option<Columns>,
    input: InputState,
    value: Vec<u8>,
}

/// What is known about the input under way.
#[derive(Default)]
struct InputState {
    /// From Excel's `sep=` line.
    separator: Option<u8>,
    table: Option<Table>,
    header_line: u64,
    has_rows: bool,
    /// The columns of numbers and dates, once the rows below the header have been looked at.
    numeric: Option<Vec<usize>>,
    /// Since when the first row has waited for those behind it.
    waiting_since: Option<Instant>,
    has_previewed: bool,
    has_lf: bool,
    signs: Signs,
}

impl<'o> Csv<'o> {
    pub fn new(options: &'o CsvOptions, inputs: &'o Inputs) -> Self {
        let picker = Picker::new(&options.picks);
        Self { options, inputs, picker, columns: None, input: InputState::default(), value: Vec::new() }
    }
}

impl Decoder for Csv<'_> {
    fn decode<'a>(&'a mut self, piece: &Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let (options, row) = (self.options, piece.content);
        self.check_line_end(piece).map_err(Bad::Input)?;
        if let Some(heading) = self.read_heading(piece).map_err(Bad::Input)? {
            return Ok(Decoded::Heading(heading));
        }
        let is_end_mark = options.quoting == Some(Quoting::Backslash) && row == br"\.";
        if is_end_mark || self.input.table.as_ref().is_none_or(|table| table.is_empty(row)) {
            return Ok(Decoded::Empty);
        }
        if self.input.numeric.is_none() && !self.preview(piece).map_err(Bad::Input)? {
            return Ok(Decoded::Undecided);
        }
        self.input.has_rows = true;
        if options.totals != Some(Totals::Send) && self.input.table.as_ref().is_some_and(|it| totals::is_total(it, row))
        {
            return options.totals.map(|_| Decoded::Empty).ok_or_else(|| Bad::Piece(totals::DOUBT.into()));
        }
        self.write_row(row)?;
        let Some(table) = &self.input.table else { return Ok(Decoded::Empty) };
        if options.header_line.is_none() && self.may_be_header(table, row) {
            self.refuse_later_header(table, row).map_err(Bad::Input)?;
        }
        let entry = self.picker.entry(&self.value, |index, pick, out| match table.picked_field(row, index) {
            Some(key) if pick.role == Role::Key && key.text.is_empty() => match options.empty_as_null {
                true => Ok(false),
                false => Err("the key field is empty; -Z sends such rows without a key".into()),
            },
            field => Ok(field.map(|field| field.unquote(|part| out.extend_from_slice(part))).is_some()),
        });
        entry.map(Decoded::Record).map_err(Bad::Piece)
    }

    fn skip_piece(&mut self, piece: &Piece<'_>) -> Result<Option<Heading>, String> {
        self.input.has_lf |= piece.terminator().ends_with(b"\n");
        let heading = self.read_heading(piece)?;
        self.input.has_rows |= heading.is_none() && self.input.table.is_some();
        Ok(heading)
    }

    fn finish(&mut self) -> Result<(), String> {
        let checked = self.check_lone_header();
        self.input = InputState::default();
        checked
    }
}

impl Csv<'_> {
    /// Among rows that end in LF, a CR belongs to a field, and would cut it off.
    #[inline(always)]
    fn check_line_end(&mut self, piece: &Piece<'_>) -> Result<(), String> {
        if piece.terminator() != b"\r" {
            self.input.has_lf = true;
        } else if self.input.has_lf && piece.rest().first().is_some_and(|next| *next != b'\r') {
            return Err("a CR stands within the line; put its field in quotes, or for MySQL's text format pass \
                --csv-quoting backslash"
                .into());
        }
        Ok(())
    }

    /// Puts `row` into `self.value`.
    #[inline(always)]
    fn write_row(&mut self, row: &[u8]) -> Result<(), Bad> {
        let InputState { table: Some(table), signs, .. } = &mut self.input else { return Ok(()) };
        let written = table.write_object(row, &mut self.value, signs);
        if self.options.is_dialect_assumed() {
            doubts::check(row, table.header.dialect, table.width(), signs).map_err(Bad::Input)?;
        }
        written.map_err(Bad::Piece)
    }
}
