//! Reads input into one buffer and lends it out piece by piece.

use std::io::{self, Read};

use super::framing::{Cut, Framing, Search};

/// Small enough to stay in the processor's cache between the read and the send.
const READ_SIZE: usize = 256 << 10;

/// The input for one record.
#[derive(Debug, Clone, Copy)]
pub struct Piece<'a> {
    /// The line it starts on, or its number if the input is not text. The first is 1.
    pub line: u64,
    /// Without its terminator.
    pub content: &'a [u8],
    /// With its terminator, if it has one.
    pub raw: &'a [u8],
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
    lines_done: u64,
    ended: bool,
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
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                return Ok(0);
            }
            read => read?,
        };
        cursor.end += count;
        cursor.ended = count == 0;
        if cursor.lines_done == 0 && self.framing.is_text() {
            self.check_first_line()?;
        }
        Ok(count)
    }

    /// The next complete piece. Once the input has ended, that includes one without a terminator.
    #[inline(always)]
    pub fn next(&mut self) -> Option<Piece<'_>> {
        let cursor = &mut self.cursor;
        let bytes = &self.buffer[cursor.start..cursor.end];
        let Cut { content, end } = match self.framing.cut(bytes, &mut cursor.search) {
            Some(cut) => cut,
            None if !cursor.ended => return None,
            None if !bytes.is_empty() => self.framing.cut_rest(bytes),
            None if matches!(self.framing, Framing::Whole) && cursor.lines_done == 0 => Cut { content: 0, end: 0 },
            None => return None,
        };
        let line = cursor.lines_done + 1;
        cursor.lines_done = line + std::mem::take(&mut cursor.search).inner_lines;
        cursor.start += end;
        Some(Piece { line, content: &bytes[..content], raw: &bytes[..end] })
    }

    fn make_room(&mut self) -> io::Result<()> {
        let held = self.held().len();
        if held > self.limit {
            return Err(self.too_long());
        }
        if self.cursor.start > 0 {
            self.buffer.copy_within(self.cursor.start..self.cursor.end, 0);
            (self.cursor.start, self.cursor.end) = (0, held);
        }
        self.buffer.resize(self.buffer.len().max(held + READ_SIZE), 0);
        Ok(())
    }

    fn check_first_line(&mut self) -> io::Result<()> {
        match self.held() {
            [0xef, 0xbb, 0xbf, ..] => (self.cursor.start, self.cursor.search) = (3, Search::default()),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                return Err(io::Error::other("the input is UTF-16; save it as UTF-8, or pass -D to send exact bytes"));
            }
            [0x1f, 0x8b, 8, ..] | [b'P', b'K', 3, 4, ..] => return Err(io::Error::other(PACKED)),
            _ if self.ended() && self.has_only_cr_line_ends() => return Err(io::Error::other(ONLY_CR)),
            _ => {}
        }
        Ok(())
    }

    fn has_only_cr_line_ends(&self) -> bool {
        matches!(self.framing, Framing::Lines) && self.line() == 1 && self.held().trim_ascii_end().contains(&b'\r')
    }

    fn too_long(&self) -> io::Error {
        let hint = match self.framing {
            _ if self.has_only_cr_line_ends() => ONLY_CR,
            Framing::Lines => "is this a text file?",
            Framing::Delimiter(_) => "is -D right?",
            Framing::CsvRows { .. } => "is a quote left open?",
            Framing::LengthPrefixed => "is the length a big-endian 32-bit number?",
            Framing::Whole => "without --whole, each line is a record",
        };
        let (unit, limit) = (self.framing.unit(), self.limit);
        io::Error::other(format!("the {unit} has no end within {limit} bytes, far over max.request.size; {hint}"))
    }
}

const PACKED: &str = "the input is gzip, zip or a workbook; unpack or export it, or pass --whole to send it as it is";
const ONLY_CR: &str = r"lines end in CR alone; pass -D '\r' to split there";

#[cfg(test)]
mod tests {
    use super::*;

    /// The pieces of `input` when it arrives `step` bytes at a time.
    fn pieces(framing: &Framing, input: &[u8], step: usize) -> Vec<(u64, Vec<u8>)> {
        let mut splitter = Splitter::new(framing.clone(), 100);
        let mut pieces = Vec::new();
        for mut part in input.chunks(step).chain([&[][..]]) {
            splitter.fill(&mut part).unwrap();
            while let Some(piece) = splitter.next() {
                pieces.push((piece.line, piece.content.to_vec()));
            }
        }
        pieces
    }

    #[track_caller]
    fn assert_splits(framing: Framing, input: &str, expected: &[(u64, &str)]) {
        let expected: Vec<_> = expected.iter().map(|&(line, text)| (line, text.as_bytes().to_vec())).collect();
        for step in 1..=input.len().max(1) {
            assert_eq!(pieces(&framing, input.as_bytes(), step), expected, "{step} bytes at a time");
        }
    }

    #[test]
    fn lines_are_the_same_however_they_arrive() {
        assert_splits(Framing::Lines, "\u{feff}a\r\n\nb\rc\nd", &[(1, "a"), (2, ""), (3, "b\rc"), (4, "d")]);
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
        assert_splits(Framing::CsvRows { separators: b",".to_vec() }, input, &expected);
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
