//! The rows below one header, as JSON objects.

use eilbote::envelope::json;

use super::doubts::{Signs, UNQUOTED, rarely_quotes};
use super::fields::Field;
use super::header::{FURTHER_DOWN, Header, find_column};
use crate::console::counted;
use crate::format::picks::Pick;
use crate::format::{is_blank, require_utf8, reset};
use crate::input::{CSV_SEPARATORS, Quoting};

pub struct Table {
    pub header: Header,
    /// Whether the separator was named, rather than concluded from the header.
    is_confirmed: bool,
    /// The text of a field that is null, unless it is quoted.
    null: Option<Vec<u8>>,
    columns: Vec<Column>,
    /// For each pick, its column.
    picked: Vec<usize>,
    /// What the names add to a row.
    overhead: usize,
    /// The first word of each label, sorted, and which bytes they start with.
    first_words: Vec<Vec<u8>>,
    initials: Box<[bool; 256]>,
    /// Quotes, spaces and all that may be a separator.
    marks: Box<[bool; 256]>,
}

struct Column {
    /// The JSON in front of its value.
    lead_in: Vec<u8>,
    is_unnamed: bool,
    is_watched: bool,
    /// Where its field starts in the last row, if it is watched and not null.
    last: Option<usize>,
}

impl Table {
    /// `names` are those that the labels of `header` get in the records.
    pub fn new(
        header: Header,
        names: &[String],
        picks: &[Pick<'_>],
        is_confirmed: bool,
        null: Option<&str>,
    ) -> Result<Self, String> {
        let picked = picks.iter().map(|pick| find_column(names, pick)).collect::<Result<Vec<_>, _>>()?;
        let column = |(index, name): (usize, &String)| {
            let mut lead_in = Vec::new();
            json::put_string(&mut lead_in, name);
            lead_in.extend_from_slice(b":\"");
            Column { lead_in, is_unnamed: name.is_empty(), is_watched: picked.contains(&index), last: None }
        };
        let columns: Vec<_> = names.iter().enumerate().map(column).collect();
        let overhead = columns.iter().map(|column| column.lead_in.len() + "null,".len()).sum();
        let (null, first_words, initials) = (null.map(Into::into), Vec::new(), Box::new([false; 256]));
        let mut marks = initials.clone();
        CSV_SEPARATORS
            .iter()
            .chain(&[b'"', b' ', header.dialect.separator])
            .for_each(|it| marks[usize::from(*it)] = true);
        let mut table = Self { header, is_confirmed, null, columns, picked, overhead, first_words, initials, marks };
        table.first_words = table.header.labels.iter().map(|label| table.first_word(label.as_bytes()).into()).collect();
        table.first_words.sort_unstable();
        table.first_words.iter().filter_map(|word| word.first()).for_each(|it| table.initials[usize::from(*it)] = true);
        Ok(table)
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Has [`rest_from`](Self::rest_from) know `column` from the next row on.
    pub fn watch(&mut self, column: usize) {
        self.columns[column].is_watched = true;
    }

    /// `row`, which must be the last that was written, from a watched column on. `None` if that is null.
    #[inline]
    pub fn rest_from<'a>(&self, row: &'a [u8], column: usize) -> Option<&'a [u8]> {
        Some(&row[self.columns[column].last?..])
    }

    pub fn picked_field<'a>(&self, row: &'a [u8], pick: usize) -> Option<Field<'a>> {
        self.header.dialect.fields(self.rest_from(row, self.picked[pick])?).next()?.ok()
    }

    /// Spreadsheets export empty rows as separators, which to a database are a row of nulls.
    #[inline]
    pub fn is_empty(&self, row: &[u8]) -> bool {
        !self.behind_marks(row).first().is_some_and(u8::is_ascii_alphanumeric) && self.has_only_blanks(row)
    }

    fn has_only_blanks(&self, row: &[u8]) -> bool {
        match self.null.as_deref() {
            Some([]) => row.is_empty() && self.width() > 1,
            _ => self.header.dialect.fields(row).all(|field| field.is_ok_and(|field| is_blank(field.text))),
        }
    }

    /// A quick test that every header with these labels passes, whatever their order and separator, and few rows.
    #[inline]
    pub fn starts_with_label(&self, row: &[u8]) -> bool {
        self.behind_marks(row).first().is_some_and(|byte| self.initials[usize::from(*byte)]) && {
            let word = self.first_word(row);
            self.first_words.binary_search_by(|known| known[..].cmp(word)).is_ok()
        }
    }

    fn first_word<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        self.behind_marks(row).split(|byte| self.is_mark(byte)).next().unwrap_or_default()
    }

    /// `row` from the start of its first text on.
    #[inline]
    pub fn behind_marks<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        &row[row.iter().take_while(|byte| self.is_mark(byte)).count()..]
    }

    #[inline]
    fn is_mark(&self, byte: &u8) -> bool {
        self.marks[usize::from(*byte)]
    }

    /// The fields of `row`, trimmed.
    pub fn cells(&self, row: &[u8]) -> Vec<String> {
        let fields = self.header.dialect.fields(row).flatten().take(self.width());
        fields.map(|field| field.to_text().trim().to_owned()).collect()
    }

    /// Writes `row` to `out` as JSON.
    #[inline(always)]
    pub fn write_object(&mut self, row: &[u8], out: &mut Vec<u8>, signs: &mut Signs) -> Result<(), String> {
        require_utf8(row)?;
        // A title of one word passes for the header of one column.
        if self.width() == 1 && self.other_separator(row).is_some() {
            return Err(self.wrong_width(row));
        }
        // An escape takes up to six bytes, and is written eight at a time. Only in a long row is it worth counting them.
        let needs_escape = |byte: &&u8| matches!(byte, ..b' ' | b'"' | b'\\');
        let escapes = if row.len() < 1 << 20 { row.len() } else { row.iter().filter(needs_escape).count() };
        reset(out, self.overhead + row.len() + 5 * escapes + 16)?;
        out.push(b'{');
        let mut fields = self.header.dialect.fields(row);
        for index in 0..self.columns.len() {
            let start = row.len() - fields.remaining();
            let field = fields.next().ok_or_else(|| self.wrong_width(row))?.map_err(|fault| self.broken(row, fault))?;
            let is_null = self.null.as_deref() == Some(field.text) && !field.is_quoted();
            let column = &mut self.columns[index];
            if column.is_watched {
                column.last = (!is_null).then_some(start);
            }
            if field.text.is_empty() {
                // That is a table which starts in a sheet's second column.
                if column.is_unnamed {
                    continue;
                }
                *if field.is_quoted() { &mut signs.quoted_empty } else { &mut signs.bare_empty } = true;
            }
            out.extend_from_slice(&column.lead_in);
            if is_null {
                out.pop();
                out.extend_from_slice(b"null,");
            } else {
                field.unquote(|part| json::put_escaped(out, part));
                out.extend_from_slice(b"\",");
            }
        }
        out.pop();
        out.push(b'}');
        // Spreadsheets export empty cells beyond the last column.
        for field in fields {
            if !is_blank(field.map_err(|fault| self.broken(row, fault))?.text) {
                return Err(self.wrong_width(row));
            }
        }
        Ok(())
    }

    /// A usual separator that splits `row`, where ours was only assumed and does not.
    fn other_separator(&self, row: &[u8]) -> Option<u8> {
        let dialect = self.header.dialect;
        let splits = |separator: &u8| dialect.at(*separator).count(row) > 1;
        CSV_SEPARATORS.iter().copied().find(splits).filter(|_| !self.is_confirmed && !splits(&dialect.separator))
    }

    #[cold]
    fn broken(&self, row: &[u8], fault: &str) -> String {
        let dialect = self.header.dialect;
        if dialect.quoting == Quoting::Double && memchr::memmem::find(row, br#"\""#).is_some() {
            return format!(r#"{fault}; if it is written \", as Spark does, pass --csv-quoting escaped"#);
        }
        if rarely_quotes(dialect) { format!("{fault}; {UNQUOTED}") } else { fault.to_owned() }
    }

    #[cold]
    fn wrong_width(&self, row: &[u8]) -> String {
        let (found, named) = (self.header.dialect.count(row), self.width());
        let row = match self.other_separator(row).map(|separator| separator.escape_ascii()) {
            Some(other) => format!("splits at '{other}'; pass --csv-delimiter '{other}'; {FURTHER_DOWN}"),
            None if found == named + 1
                && self.header.dialect.fields(row).flatten().next().is_some_and(|it| it.text == b"1") =>
            {
                format!(
                    "has {found}; {FURTHER_DOWN}; if the first has no name, as in R, pass --start-line 2 and --csv-columns with all"
                )
            }
            None if found > named => format!("has {found}; {FURTHER_DOWN}"),
            None => format!("has {found}"),
        };
        format!("the header names {} and this row {row}", counted(named as u64, "column"))
    }
}
