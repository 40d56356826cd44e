//! The file for bad lines. It gets them as they were, so that it can be corrected and sent with the same flags.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::failure::{Exit, Failure, Result};
use crate::input::Piece;

/// How much text to keep of records under way before waiting for the oldest.
const MAX_KEPT: usize = 64 << 20;

pub struct Rejects {
    path: PathBuf,
    file: File,
    /// For a last line that has none.
    terminator: Vec<u8>,
    /// What stands above the records of each input.
    headings: Vec<Vec<u8>>,
    last_heading: Vec<u8>,
    /// The text of each record under way, oldest first, in case the broker refuses it.
    kept: VecDeque<u8>,
    kept_lens: VecDeque<usize>,
}

impl Rejects {
    /// Refuses a file that has something in it: that may be an input, or the only copy of earlier rejects.
    pub fn create(path: &Path, terminator: &[u8], inputs: usize) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path).map_err(|error| failure(path, error))?;
        if file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
            return Err(Exit::Usage.because("it is not empty; remove it, or name another file").about(path.display()));
        }
        Ok(Self {
            path: path.to_owned(),
            file,
            terminator: terminator.to_vec(),
            headings: vec![Vec::new(); inputs],
            last_heading: Vec::new(),
            kept: VecDeque::new(),
            kept_lens: VecDeque::new(),
        })
    }

    pub fn add_heading(&mut self, input: usize, piece: Piece<'_>) {
        self.headings[input].extend_from_slice(piece.raw);
    }

    pub fn keep(&mut self, piece: Piece<'_>) {
        let ending = ending(piece, &self.terminator);
        self.kept.extend(piece.raw);
        self.kept.extend(ending);
        self.kept_lens.push_back(piece.raw.len() + ending.len());
    }

    pub fn is_full(&self) -> bool {
        self.kept.len() > MAX_KEPT
    }

    /// Lets go of the oldest text that was kept. Collect the result to read it.
    pub fn release(&mut self) -> impl Iterator<Item = u8> {
        self.kept.drain(..self.kept_lens.pop_front().unwrap_or(0))
    }

    pub fn write_piece(&mut self, input: usize, piece: Piece<'_>) -> Result<()> {
        self.write(input, &[piece.raw, ending(piece, &self.terminator)].concat())
    }

    /// Unbuffered, since the caller then counts the line as dealt with.
    pub fn write(&mut self, input: usize, text: &[u8]) -> Result<()> {
        let heading = &self.headings[input];
        let new_heading = if *heading == self.last_heading { &[][..] } else { heading };
        let written = [new_heading, text].iter().try_for_each(|part| self.file.write_all(part));
        self.last_heading.clone_from(heading);
        written.map_err(|error| failure(&self.path, error))
    }
}

/// What `piece` lacks to be complete.
fn ending<'t>(piece: Piece<'_>, terminator: &'t [u8]) -> &'t [u8] {
    if piece.raw.len() == piece.content.len() { terminator } else { &[] }
}

fn failure(path: &Path, error: io::Error) -> Failure {
    Exit::Input.because(format_args!("cannot write rejects to {}: {error}", path.display()))
}
