//! The file for bad lines. It gets them as they were, so that it can be corrected and sent with the same flags.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::failure::{Exit, Failure, Result};
use crate::format::Heading;
use crate::input::{BOM, Framing, Piece, Place};

/// How much text to keep of records under way before waiting for the oldest.
const MAX_KEPT: usize = 64 << 20;
/// Beyond this, the lines of a title are written as empty ones.
const MAX_TITLE: usize = 1 << 20;

pub struct Rejects {
    path: PathBuf,
    file: File,
    framing: Framing,
    /// What goes in front of the first line: the first input's title, and perhaps a byte-order mark.
    preamble: Vec<u8>,
    /// The headers that are not above the last line written yet, each with its place.
    headers: VecDeque<(Place, Vec<u8>)>,
    last_header: Option<Vec<u8>>,
    /// The text of each line that has not ended, oldest first, in case it is refused.
    kept: VecDeque<u8>,
    kept_lens: VecDeque<usize>,
}

impl Rejects {
    /// Refuses a file that has something in it: that may be an input, or the only copy of earlier rejects.
    pub fn check(path: &Path) -> Result<()> {
        match path.metadata() {
            Ok(metadata) if metadata.is_file() && metadata.len() > 0 => {
                Err(Exit::Usage.because("it is not empty; remove it, or name another file").about(path.display()))
            }
            _ => Ok(()),
        }
    }

    pub fn create(path: &Path, framing: &Framing) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            file: File::options().create(true).append(true).open(path).map_err(|error| failure(path, error))?,
            framing: framing.clone(),
            preamble: Vec::new(),
            headers: VecDeque::new(),
            last_header: None,
            kept: VecDeque::new(),
            kept_lens: VecDeque::new(),
        })
    }

    /// The lines have become UTF-8 by now. The mark says so, whatever `--encoding` says when they are sent again.
    pub fn marked(self) -> Self {
        Self { preamble: BOM.into(), ..self }
    }

    pub fn add_heading(&mut self, input: usize, heading: &Heading, piece: &Piece<'_>) {
        let text = parts(&self.framing, piece).concat();
        match heading {
            Heading::Header { .. } if self.headers.back().is_some_and(|(_, last)| *last == text) => {}
            Heading::Header { .. } => self.headers.push_back((Place { input, line: piece.line }, text)),
            // A title further down would be taken for rows.
            Heading::Title if !self.headers.is_empty() || self.last_header.is_some() => {}
            Heading::Title if self.preamble.len() > MAX_TITLE => self.preamble.push(b'\n'),
            Heading::Title => self.preamble.extend(text),
        }
    }

    /// Lets [`keep`](Self::keep) take `piece` without doubling what it holds, which could exceed a cap on memory.
    pub fn make_room(&mut self, piece: &Piece<'_>) -> Result<()> {
        let len = parts(&self.framing, piece).iter().map(|part| part.len()).sum();
        let lack = |_| Exit::Input.because(format_args!("there is no memory to keep its {len} bytes for --rejects"));
        self.kept.try_reserve_exact(len).map_err(lack)
    }

    pub fn keep(&mut self, piece: &Piece<'_>) {
        let before = self.kept.len();
        parts(&self.framing, piece).iter().for_each(|part| self.kept.extend(*part));
        self.kept_lens.push_back(self.kept.len() - before);
    }

    pub fn is_full(&self) -> bool {
        self.kept.len() > MAX_KEPT
    }

    /// Lets go of the oldest text that was kept.
    pub fn release(&mut self) {
        self.kept.drain(..self.kept_lens.pop_front().unwrap_or(0));
    }

    /// Writes the oldest text that was kept, which is from `place`. Unbuffered, since it then counts as dealt with.
    pub fn write_oldest(&mut self, place: Place) -> Result<()> {
        let mut heading = std::mem::take(&mut self.preamble);
        let above = self.headers.partition_point(|(start, _)| *start < place);
        if let Some((_, header)) = self.headers.drain(..above).next_back()
            && self.last_header.as_ref() != Some(&header)
        {
            heading.extend_from_slice(&header);
            self.last_header = Some(header);
        }
        let (len, (front, back)) = (self.kept_lens.front().copied().unwrap_or(0), self.kept.as_slices());
        let front = &front[..len.min(front.len())];
        let written =
            [&heading, front, &back[..len - front.len()]].iter().try_for_each(|part| self.file.write_all(part));
        self.release();
        written.map_err(|error| failure(&self.path, error))
    }
}

/// What to write so that it reads as `piece` again.
fn parts<'a>(framing: &'a Framing, piece: &Piece<'a>) -> [&'a [u8]; 3] {
    match (framing, piece.terminator()) {
        // On its own, an item that is an array would be cut into its items.
        (Framing::Json, _) if piece.content.starts_with(b"[") => [b"[", piece.content, b"]\n"],
        (_, []) => [b"", piece.content, framing.terminator()],
        // The next line may come from a file in which a CR alone ends none.
        (_, b"\r") if framing.is_text() => [b"", piece.content, b"\r\n"],
        (_, terminator) => [b"", piece.content, terminator],
    }
}

fn failure(path: &Path, error: io::Error) -> Failure {
    Exit::Input.because(format_args!("cannot write rejects to {}: {error}", path.display()))
}
