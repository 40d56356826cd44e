//! Rows that add up the others, as reports and spreadsheets end with.

use super::resemblance::is_figure;
use super::table::Table;

pub const DOUBT: &str = "the row looks like a total of other rows; \
    pass --csv-totals skip to leave such rows out, or --csv-totals send if they are records";

const LABELS: [&str; 7] = ["total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Totals {
    Skip,
    Send,
}

/// Whether `row` has one of the labels, and otherwise only figures and empty cells, or counts the rows.
#[inline]
pub fn is_total(table: &Table, row: &[u8]) -> bool {
    let text = table.behind_marks(row);
    let starts_with =
        |label: &&str| text.get(..label.len()).is_some_and(|it| it.eq_ignore_ascii_case(label.as_bytes()));
    match text.first() {
        Some(b'T' | b't' | b'S' | b's' | b'G' | b'g') => {
            LABELS.iter().any(starts_with) && has_only_figures(&table.cells(row))
        }
        Some(b'(') => is_row_count(&row[1..]),
        _ => false,
    }
}

/// The footer of psql and sqlcmd, behind its bracket.
fn is_row_count(text: &[u8]) -> bool {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digits > 0 && matches!(&text[digits..], b" row)" | b" rows)" | b" row affected)" | b" rows affected)")
}

fn has_only_figures(cells: &[String]) -> bool {
    let mut cells = cells.iter().filter(|cell| !cell.is_empty()).peekable();
    let is_label = |cell: &String| LABELS.iter().any(|label| label.eq_ignore_ascii_case(cell.trim_end_matches(':')));
    cells.next().is_some_and(is_label) && cells.peek().is_some() && cells.all(|cell| is_figure(cell))
}
