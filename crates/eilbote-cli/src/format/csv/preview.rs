//! Checking the header against the rows: it may be missing, be followed by a second one, or change.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Csv;
use super::header::FURTHER_DOWN;
use super::resemblance::{Sample, is_heading};
use super::table::Table;
use crate::format::{Bad, quoted};
use crate::input::Piece;

/// How many rows are searched for signs of another dialect before the first is sent.
const PREVIEW_ROWS: usize = 1000;
/// Fewer rows will do if they are this large, or take this long to come.
const PREVIEW_BYTES: usize = 4 << 20;
const PREVIEW_TIME: Duration = Duration::from_secs(1);
/// How many rows show what the columns hold.
const SAMPLE_ROWS: usize = 50;

impl Csv<'_> {
    /// Looks at `first` and the rows behind it. Returns false if more of them must be read for that.
    #[inline(never)]
    pub(super) fn preview(&mut self, first: &Piece<'_>) -> Result<bool, String> {
        // Below a header in another order, only the columns are new.
        let wanted = if self.input.has_previewed { SAMPLE_ROWS } else { PREVIEW_ROWS };
        let rows = Vec::from_iter(self.inputs.framing.split(first.ahead, first.has_ended).take(wanted));
        let is_in_doubt = self.options.header_line.is_none() || self.options.is_dialect_assumed();
        let has_enough = rows.len() == wanted || first.has_ended || first.ahead.len() >= PREVIEW_BYTES;
        if is_in_doubt
            && !has_enough
            && self.input.waiting_since.get_or_insert_with(Instant::now).elapsed() < PREVIEW_TIME
        {
            return Ok(false);
        }
        self.input.has_previewed = true;
        if self.options.header_line.is_none() {
            self.judge_header(first.line, &rows)?;
        }
        self.input.numeric.get_or_insert_default();
        for (index, row) in rows.iter().enumerate() {
            if self.input.table.as_ref().is_some_and(|table| !table.is_empty(row))
                && let Err(Bad::Input(cause)) = self.write_row(row)
            {
                return Err(if index == 0 { cause } else { format!("{index} rows further down, {cause}") });
            }
        }
        Ok(true)
    }

    fn judge_header(&mut self, line: u64, rows: &[&[u8]]) -> Result<(), String> {
        let Some(table) = &self.input.table else { return Ok(()) };
        let labels = &table.header.labels;
        let cells = rows.iter().map(|row| table.cells(row));
        let known: HashSet<_> = labels.iter().collect();
        let is_header =
            |cells: &Vec<String>| cells.iter().filter(|cell| known.contains(cell)).count() * 2 > labels.len();
        let whole = cells.take_while(|cells| !is_header(cells)).filter(|cells| cells.len() >= labels.len());
        let mut sample = Sample { rows: whole.take(SAMPLE_ROWS).collect() };
        if !self.input.has_rows {
            self.refuse_row_as_header(table, &sample)?;
        }
        let first = table.cells(rows.first().copied().unwrap_or_default());
        if sample.rows.first() == Some(&first) {
            sample.rows.remove(0);
        }
        let numeric = sample.numeric_columns(labels.len());
        if !self.input.has_rows && first.len() >= labels.len() && is_heading(&first, labels, &numeric, true) {
            let is_alone = self.inputs.list.len() == 1;
            let own = self.input.header_line;
            let omit = if is_alone { format!("--start-line {} to leave it out", line + 1) } else { "remove it".into() };
            return Err(format!(
                "the row looks like a header too, or like units; pass --csv-header-line {line} if it is the header, \
                 --csv-header-line {own} if it is a record, or {omit}"
            ));
        }
        if let Some((table, &column)) = self.input.table.as_mut().zip(numeric.first()) {
            table.watch(column);
        }
        self.input.numeric = Some(numeric);
        Ok(())
    }

    /// A header that is all there is may be the one row of a table without a header.
    pub(super) fn check_lone_header(&self) -> Result<(), String> {
        let is_open = !self.input.has_rows && self.options.header_line.is_none();
        let table = self.input.table.as_ref().filter(|_| is_open);
        table.map_or(Ok(()), |table| self.refuse_row_as_header(table, &Sample { rows: Vec::new() }))
    }

    fn refuse_row_as_header(&self, table: &Table, sample: &Sample) -> Result<(), String> {
        // Whoever names a column has seen the header.
        let is_known = self.options.columns.is_some() || !self.picker.picks.is_empty();
        let Some(cell) = sample.resembles(&table.header.labels).filter(|_| !is_known) else { return Ok(()) };
        let (line, cell) = (self.input.header_line, quoted(cell.as_bytes()));
        let separator = table.header.dialect.separator;
        let is_usual = self.named_separator().is_some() || separator == self.options.dialect(None).separator;
        let flag =
            if is_usual { String::new() } else { format!(" and --csv-delimiter '{}'", separator.escape_ascii()) };
        Err(format!(
            "line {line} should be the header, but {cell} looks like a value; \
             if there is no header, pass --csv-columns with the names{flag}; if this is it, pass --csv-header-line {line}; {FURTHER_DOWN}"
        ))
    }

    /// A quick test of the row that was last written.
    #[inline]
    pub(super) fn may_be_header(&self, table: &Table, row: &[u8]) -> bool {
        match self.input.numeric.as_deref() {
            Some([column, ..]) => {
                let initial = table.rest_from(row, *column).and_then(|rest| table.behind_marks(rest).first());
                initial.is_some_and(|byte| *byte > b'9')
            }
            _ => table.starts_with_label(row),
        }
    }

    #[inline(never)]
    pub(super) fn refuse_later_header(&self, table: &Table, row: &[u8]) -> Result<(), String> {
        let numeric = self.input.numeric.as_deref().unwrap_or_default();
        if !is_heading(&table.cells(row), &table.header.labels, numeric, false) {
            return Ok(());
        }
        Err(format!(
            "the row looks like the header of another table; send each table in a run of its own, or, if it is a \
             record, pass --csv-header-line {}",
            self.input.header_line
        ))
    }
}
