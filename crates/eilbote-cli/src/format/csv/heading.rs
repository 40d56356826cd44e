//! Finding the header of each input, and any that comes again.

use super::Csv;
use super::fields::Dialect;
use super::header::{Columns, FURTHER_DOWN, Header, find_separator};
use super::resemblance::is_word;
use super::table::Table;
use crate::console::counted;
use crate::format::{Heading, is_blank};
use crate::input::{CSV_SEPARATORS, Piece};

impl Csv<'_> {
    /// Takes `piece` if it is a title or a header.
    #[inline]
    pub(super) fn read_heading(&mut self, piece: &Piece<'_>) -> Result<Option<Heading>, String> {
        match &self.input.table {
            Some(table) if table.starts_with_label(piece.content) => self.read_header_again(piece),
            Some(_) => Ok(None),
            None => self.read_first_heading(piece),
        }
    }

    fn read_first_heading(&mut self, piece: &Piece<'_>) -> Result<Option<Heading>, String> {
        let (options, row) = (self.options, piece.content);
        if piece.line < options.header_line() {
            return Ok(Some(Heading::Title));
        }
        // Excel's way to name the separator.
        if let [b's', b'e', b'p', b'=', separator @ ..128] = *row {
            // The rows were cut with only the usual ones in mind.
            if options.separator.is_none() && !CSV_SEPARATORS.contains(&separator) {
                return Err(format!("the separator is unusual; pass --csv-delimiter '{}'", separator.escape_ascii()));
            }
            self.input.separator = Some(separator);
            return Ok(Some(Heading::Title));
        }
        let mut dialect = options.dialect(self.named_separator());
        if let (0, Some(names)) = (options.header_line(), &options.columns) {
            self.start_table(Header { dialect, labels: names.clone() })?;
            return self.read_heading(piece);
        }
        if is_blank(row) {
            return Ok(None);
        }
        let usual = dialect.separator;
        if self.named_separator().is_none() {
            dialect.separator = find_separator(row, dialect)?;
        }
        let Some(header) = Header::read(row, dialect)? else { return Ok(None) };
        self.check_single_column(row, dialect)?;
        self.input.header_line = piece.line;
        self.start_table(header)?;
        let note = format!("reading as --csv-delimiter '{}', like the header", dialect.separator.escape_ascii());
        Ok(Some(Heading::Header { note: (dialect.separator != usual).then_some(note) }))
    }

    /// Files that were joined have their header again, perhaps in another order, and so do rejects.
    #[inline(never)]
    fn read_header_again(&mut self, piece: &Piece<'_>) -> Result<Option<Heading>, String> {
        let (Some(table), Some(columns)) = (&self.input.table, &self.columns) else { return Ok(None) };
        // In a single column, a value may well equal the name.
        if self.options.header_line == Some(0) || table.width() == 1 && self.input.has_rows && !piece.is_marked() {
            return Ok(None);
        }
        let dialect = table.header.dialect;
        let others = CSV_SEPARATORS.iter().copied().filter(|_| self.options.separator.is_none());
        let read = |separator| Header::read(piece.content, dialect.at(separator)).ok().flatten();
        let mut headers = [dialect.separator].into_iter().chain(others).filter_map(read);
        let Some(header) = headers.find(|header| columns.names_of(&header.labels).is_some()) else { return Ok(None) };
        // So may numbers, in any number of columns.
        if !header.labels.iter().any(|label| is_word(label)) && !piece.is_marked() {
            return Ok(None);
        }
        if header.labels != table.header.labels && self.options.header_line() == 0 {
            return Err("the row has the names of --csv-columns in another order; \
                leave that flag out if it is the header, or pass --csv-header-line 0 if it is a record"
                .into());
        }
        if header != table.header {
            self.start_table(header)?;
        }
        Ok(Some(Heading::Header { note: None }))
    }

    fn start_table(&mut self, header: Header) -> Result<(), String> {
        let given = self.options.columns.as_deref();
        if let Some(names) = given.filter(|names| names.len() != header.labels.len()) {
            let (found, named) = (counted(header.labels.len() as u64, "column"), names.len());
            return Err(format!("the header has {found}, and --csv-columns names {named}"));
        }
        let columns = match &self.columns {
            Some(columns) => columns,
            None => {
                let names = given.unwrap_or(&header.labels);
                self.columns.insert(Columns::new(&header.labels, names, header.dialect.separator)?)
            }
        };
        let names = columns.names_of(&header.labels).ok_or_else(|| columns.difference(&header.labels))?;
        let is_confirmed = self.named_separator().is_some();
        self.input.table = Some(Table::new(header, &names, &self.picker.picks, is_confirmed, self.options.null())?);
        self.input.numeric = None;
        Ok(())
    }

    pub(super) fn named_separator(&self) -> Option<u8> {
        self.options.separator.or(self.input.separator)
    }

    /// One column is more often a wrong separator or a title than a table, so it needs a plain name or the user's word.
    fn check_single_column(&self, row: &[u8], dialect: Dialect) -> Result<(), String> {
        let is_plain = |c: char| c.is_alphanumeric() || "_-\"".contains(c);
        let is_meant = self.named_separator().is_some() && !row.iter().any(|byte| CSV_SEPARATORS.contains(byte));
        if dialect.count(row) > 1 || is_meant || String::from_utf8_lossy(row).trim().chars().all(is_plain) {
            return Ok(());
        }
        let separator = dialect.separator.escape_ascii();
        Err(format!("split at '{separator}', the header has one column; pass --csv-delimiter; {FURTHER_DOWN}"))
    }
}
