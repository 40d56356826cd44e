//! From files and pipes to pieces, each of which will become one record.

mod background;
mod folder;
mod framing;
mod json;
mod selection;
mod signature;
mod source;
mod splitter;
mod stream;
mod transcode;
mod unpack;

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::failure::{Exit, Result};
use folder::Outputs;
pub use folder::is_store;
pub use framing::{BOM, CSV_SEPARATORS, Framing, Quoting, without_bom};
pub use selection::{Place, Selection, spell};
use source::Input;
pub use splitter::{Piece, Splitter};
pub use stream::{Content, Reading, Stream};
pub use unpack::is_damage;

/// All that a load reads, and how.
pub struct Inputs {
    pub list: Vec<Input>,
    /// Whether the list may be another the next time.
    pub has_folder: bool,
    pub framing: Framing,
    reading: Reading,
    /// How much has come from the files and pipes, before any unpacking.
    position: Arc<AtomicU64>,
}

impl Inputs {
    /// `-` is standard input, and so is naming nothing. A folder stands for its files, except for those in `outputs`.
    pub fn new(paths: &[PathBuf], outputs: &[&Path], framing: Framing, reading: Reading) -> Result<Self> {
        let mut list = Vec::from_iter(paths.is_empty().then_some(Input::Stdin));
        for path in paths {
            match Input::named(path) {
                Input::File(_) if path.is_dir() => {
                    list.extend(folder::files(path, &Outputs::new(outputs))?.into_iter().map(Input::File));
                }
                input => list.push(input),
            }
        }
        let has_folder = paths.iter().any(|path| path.is_dir());
        Ok(Self { list, has_folder, framing, reading, position: Arc::default() })
    }

    /// One file, or standard input.
    pub fn single(path: &Path, framing: Framing, reading: Reading) -> Self {
        Self { list: vec![Input::named(path)], has_folder: false, framing, reading, position: Arc::default() }
    }

    /// Checks that each selected input can be read and is nothing that we refuse. Returns their size, if all have one.
    pub fn check(&self, selection: &Selection) -> Result<Option<u64>> {
        let check = |input: &Input| {
            let size = input.size()?;
            if size.is_some() && *input != Input::Stdin {
                self.reading.check_start(input.open(Arc::default())?)?;
            }
            Ok(size)
        };
        let selected = self.list.iter().enumerate().filter(|(index, _)| selection.touches(*index));
        let sizes = selected.map(|(_, input)| check(input).map_err(|e: io::Error| Exit::Input.because(e).about(input)));
        Ok(sizes.collect::<Result<Vec<_>>>()?.into_iter().sum())
    }

    pub fn open(&self, input: usize) -> io::Result<Stream> {
        Stream::new(self.list[input].open(self.position.clone())?, self.reading)
    }

    /// Where each name first stands in the list.
    pub fn indexes(&self) -> HashMap<String, usize> {
        self.list.iter().enumerate().rev().map(|(index, input)| (input.to_string(), index)).collect()
    }

    pub fn position(&self) -> u64 {
        self.position.load(Ordering::Relaxed)
    }

    /// Whether somebody types the input at a terminal.
    pub fn are_typed(&self) -> bool {
        self.list.contains(&Input::Stdin) && io::stdin().is_terminal()
    }

    /// What a piece is called in messages.
    pub fn name(&self, Place { input, line }: Place) -> String {
        match self.framing {
            Framing::Whole => self.list[input].to_string(),
            _ => format!("{}, {} {line}", self.list[input], self.framing.unit()),
        }
    }
}
