//! Reads input into one buffer and lends it out piece by piece.

use std::io::{self, Read};

use super::framing::{BOM, Cut, Framing, Search, without_bom};
use super::json::Scan;
use super::source::is_idle;

/// Small enough to stay in the processor's cache between the read and the send.
const READ_SIZE: usize = 256 << 10;

/// The input for one record. It goes by reference: copying it just after it was written stalls the processor.
#[derive(Debug)]
pub struct Piece<'a> {
    /// The line it starts on, or its number if the input is not text. The first is 1.
    pub line: u64,
    /// Without its terminator.
    pub content: &'a [u8],
    /// All that was read from the start of the piece on, which is some way into the next ones.
    pub ahead: &'a [u8],
    /// Whether the input ends with `ahead`.
    pub has_ended: bool,
    /// Where in `ahead` the content and the terminator lie.
    cut: Cut,
}

impl<'a> Piece<'a> {
    /// What ends it in the input; nothing for a last line that is left open.
    pub fn terminator(&self) -> &'a [u8] {
        &self.ahead[self.cut.content..self.cut.end]
    }

    /// What was read behind it.
    pub fn rest(&self) -> &'a [u8] {
        &self.ahead[self.cut.end..]
    }

    /// Whether a byte-order mark stood in front of it, as at the start of a file.
    pub fn is_marked(&self) -> bool {
        self.ahead[..self.cut.start].ends_with(BOM)
    }
}

/// Cuts one input after another into pieces. Alternate [`fill`](Self::fill) with taking all pieces that are complete.
pub struct Splitter {
    framing: Framing,
    limit: usize,
    buffer: Vec<u8>,
    cursor: Cursor,
}

#[derive(Default)]
struct Cursor {
    /// `buffer[start..end]` was read and not yet handed out.
    start: usize,
    end: usize,
    search: Search,
    json: Scan,
    lines_done: u64,
    ended: bool,
    /// Why no further piece can be found.
    fault: Option<&'static str>,
    /// `start` and `lines_done` as they were before the last piece.
    before: (usize, u64),
}

impl Splitter {
    /// `limit` is the length at which a piece is given up.
    pub fn new(framing: Framing, limit: usize) -> Self {
        Self { framing, limit, buffer: Vec::new(), cursor: Cursor::default() }
    }

    /// Gets ready for the next input.
    pub fn restart(&mut self) {
        self.cursor = Cursor::default();
    }

    /// The line on which the next piece starts.
    pub fn line(&self) -> u64 {
        self.cursor.lines_done + 1
    }

    /// Whether the last read found the end of the input.
    pub fn ended(&self) -> bool {
        self.cursor.ended
    }

    /// What was read and not yet handed out.
    pub fn held(&self) -> &[u8] {
        &self.buffer[self.cursor.start..self.cursor.end]
    }

    /// Reads once, and returns how many bytes came: none if the source is idle or has ended.
    pub fn fill(&mut self, source: &mut impl Read) -> io::Result<usize> {
        self.make_room()?;
        let cursor = &mut self.cursor;
        let count = match source.read(&mut self.buffer[cursor.end..][..READ_SIZE]) {
            Err(error) if is_idle(&error) => return Ok(0),
            read => read?,
        };
        cursor.end += count;
        cursor.ended = count == 0;
        if self.ended() && self.has_only_cr_line_ends() { Err(io::Error::other(ONLY_CR)) } else { Ok(count) }
    }

    /// The next complete piece. Once the input has ended, that includes one without a terminator.
    #[inline(always)]
    pub fn next(&mut self) -> Option<Piece<'_>> {
        let cursor = &mut self.cursor;
        let ahead = &self.buffer[cursor.start..cursor.end];
        let cut = match self.framing.cut(ahead, &mut cursor.search) {
            Some(cut) => cut,
            None => cursor.cut_otherwise(&self.framing, ahead)?,
        };
        let line = cursor.lines_done + 1;
        cursor.before = (cursor.start, cursor.lines_done);
        cursor.lines_done = line + std::mem::take(&mut cursor.search).inner_lines;
        cursor.start += cut.end;
        Some(Piece { line, content: &ahead[cut.start..cut.content], ahead, has_ended: cursor.ended, cut })
    }

    /// Takes the last piece back. In JSON, that must be the end of the reading.
    pub fn put_back(&mut self) {
        (self.cursor.start, self.cursor.lines_done) = self.cursor.before;
    }

    /// Fails if [`next`](Self::next) has met something that it cannot get past.
    pub fn check(&self) -> io::Result<()> {
        self.cursor.fault.map_or(Ok(()), |fault| Err(io::Error::other(fault)))
    }

    fn make_room(&mut self) -> io::Result<()> {
        self.cursor.start += self.cursor.json.release();
        let held = self.held().len();
        if held > self.limit {
            return Err(self.too_long(format_args!("{} bytes, far over max.request.size", self.limit)));
        }
        if self.cursor.start > 0 {
            self.buffer.copy_within(self.cursor.start..self.cursor.end, 0);
            (self.cursor.start, self.cursor.end) = (0, held);
        }
        let needed = held + READ_SIZE;
        if needed > self.buffer.capacity() {
            let capacity = (needed + held / 2).min(self.limit.saturating_add(READ_SIZE));
            let reserved = self.buffer.try_reserve_exact(capacity - self.buffer.len());
            reserved.map_err(|_| self.too_long(format_args!("the {held} bytes that there is memory for")))?;
        }
        self.buffer.resize(self.buffer.len().max(needed), 0);
        Ok(())
    }

    fn has_only_cr_line_ends(&self) -> bool {
        let is_first_line = matches!(self.framing, Framing::Lines) && self.line() == 1;
        is_first_line && !self.held().contains(&b'\n') && self.held().trim_ascii_end().contains(&b'\r')
    }

    fn too_long(&self, length: std::fmt::Arguments<'_>) -> io::Error {
        let start = without_bom(self.held()).trim_ascii_start();
        let hint = match self.framing {
            _ if self.has_only_cr_line_ends() => ONLY_CR,
            Framing::Lines if start.starts_with(b"[") || start.starts_with(b"{") => {
                "for a JSON array, or documents without line ends between them, pass --format json"
            }
            Framing::Lines => "is this a text file?",
            Framing::Delimiter(_) => "is -D right?",
            Framing::CsvRows { .. } => "is a quote left open?",
            Framing::Json => "only an array at the top level is cut into records",
            Framing::LengthPrefixed => "is the length a big-endian 32-bit number?",
            Framing::Whole => "without --whole, each line is a record",
        };
        io::Error::other(format!("the {} has no end within {length}; {hint}", self.framing.unit()))
    }
}

impl Cursor {
    /// Finds a piece that has no terminator.
    fn cut_otherwise(&mut self, framing: &Framing, bytes: &[u8]) -> Option<Cut> {
        match framing {
            Framing::Json => self.json.cut(bytes, self.ended).map_err(|fault| self.fault = Some(fault)).ok()?,
            _ if !self.ended => None,
            Framing::Whole => {
                (self.lines_done == 0).then_some(Cut { start: 0, content: bytes.len(), end: bytes.len() })
            }
            _ => framing.cut_rest(bytes),
        }
    }
}

const ONLY_CR: &str = r"lines end in CR alone; pass -D '\r' to split there";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Quoting;

    /// The pieces of `input` when it arrives `step` bytes at a time.
    fn pieces(framing: &Framing, input: &[u8], step: usize) -> Vec<(u64, Vec<u8>)> {
        let mut splitter = Splitter::new(framing.clone(), 200);
        let mut pieces = Vec::new();
        for mut part in input.chunks(step).chain([&[][..]]) {
            splitter.fill(&mut part).unwrap();
            while let Some(piece) = splitter.next() {
                pieces.push((piece.line, piece.content.to_vec()));
            }
            splitter.check().unwrap();
        }
        pieces
    }

    #[track_caller]
    fn assert_splits(framing: Framing, input: &str, expected: &[(u64, &str)]) {
        let expected: Vec<_> = expected.iter().map(|&(line, text)| (line, text.as_bytes().to_vec())).collect();
        for step in 1..=input.len().clamp(1, 100) {
            assert_eq!(pieces(&framing, input.as_bytes(), step), expected, "{step} bytes at a time");
        }
    }

    #[test]
    fn lines_are_the_same_however_they_arrive() {
        assert_splits(Framing::Lines, "\u{feff}a\r\n\n\u{feff}b\rc\nd", &[(1, "a"), (2, ""), (3, "b\rc"), (4, "d")]);
        assert_splits(Framing::Lines, "\u{feff}", &[]);
    }

    #[test]
    fn a_delimiter_is_found_across_reads_and_nothing_else_is_touched() {
        let expected = [(1, "\u{feff}a\r\n"), (2, ""), (3, "b-")];
        assert_splits(Framing::delimiter(b"-->"), "\u{feff}a\r\n-->-->b--->", &expected);
    }

    #[test]
    fn csv_rows_span_lines_only_inside_quotes() {
        let input = "\u{feff}\"a\r\n\"\"\n\",b\r\n5\" disk, \"c\n\"\rd,\"\"\r";
        let expected = [(1, "\"a\r\n\"\"\n\",b"), (4, "5\" disk, \"c\n\""), (6, "d,\"\"")];
        assert_splits(rows(Quoting::Double), input, &expected);
    }

    fn rows(quoting: Quoting) -> Framing {
        Framing::CsvRows { separators: b",".to_vec(), quoting }
    }

    #[test]
    fn rows_without_quotes_span_lines_only_behind_a_backslash() {
        let input = "\"a\\\nb\\\\\n\"c\n";
        assert_splits(rows(Quoting::Backslash), input, &[(1, "\"a\\\nb\\\\"), (3, "\"c")]);
        assert_splits(rows(Quoting::None), input, &[(1, "\"a\\"), (2, "b\\\\"), (3, "\"c")]);
    }

    #[test]
    fn an_escaped_quote_ends_no_field() {
        assert_splits(rows(Quoting::Escaped), "\"\\\"\n\\\\\"\na\\\n", &[(1, "\"\\\"\n\\\\\""), (3, "a\\")]);
    }

    #[test]
    fn json_is_cut_into_items_and_documents_however_it_arrives() {
        let input = "\u{feff}[ {\"a\":\"]\\\"\\\\\"} ,[1,[]],\n-1.5e3,\"}\",null]\u{feff}[]{\n}\"s\" 7";
        let expected = [r#"{"a":"]\"\\"}"#, "[1,[]]", "-1.5e3", "\"}\"", "null", "{\n}", "\"s\"", "7"];
        assert_splits(Framing::Json, input, &(1..).zip(expected).collect::<Vec<_>>());
        assert_splits(Framing::Json, &format!("[{}1]", " ".repeat(300)), &[(1, "1")]);
    }

    #[test]
    fn a_whole_input_is_one_piece_even_if_empty() {
        assert_splits(Framing::Whole, "a\nb\n", &[(1, "a\nb\n")]);
        assert_splits(Framing::Whole, "", &[(1, "")]);
    }

    #[test]
    fn an_endless_line_is_given_up_in_bounded_memory() {
        let mut splitter = Splitter::new(Framing::Lines, 1 << 20);
        let error = std::iter::repeat_with(|| splitter.fill(&mut io::repeat(b'x'))).find_map(Result::err).unwrap();
        assert!(error.to_string().contains("no end within 1048576 bytes"), "{error}");
        assert!(splitter.buffer.len() <= (1 << 20) + READ_SIZE);
    }
}
