//! From files and pipes to pieces, each of which will become one record.

mod framing;
mod source;
mod splitter;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::failure::{Exit, Result};
pub use framing::{CSV_SEPARATORS, Framing};
use source::Input;
pub use splitter::{Piece, Splitter};

/// All that a load reads, and how it is cut.
pub struct Inputs {
    pub list: Vec<Input>,
    pub framing: Framing,
}

impl Inputs {
    /// `-` is standard input, and so is naming nothing.
    pub fn new(paths: &[PathBuf], framing: Framing) -> Self {
        let input = |path: &PathBuf| if path.as_os_str() == "-" { Input::Stdin } else { Input::File(path.clone()) };
        Self { list: if paths.is_empty() { vec![Input::Stdin] } else { paths.iter().map(input).collect() }, framing }
    }

    /// Checks that each can be read, and adds up their sizes if all have one.
    pub fn total_size(&self) -> Result<Option<u64>> {
        let probe = |input: &Input| input.probe().map_err(|error| Exit::Input.because(error).about(input));
        Ok(self.list.iter().map(probe).collect::<Result<Vec<_>>>()?.into_iter().sum())
    }

    /// Whether somebody types the input at a terminal.
    pub fn are_typed(&self) -> bool {
        self.list.contains(&Input::Stdin) && io::stdin().is_terminal()
    }

    /// What a piece is called in messages.
    pub fn name(&self, input: usize, line: u64) -> String {
        match self.framing {
            Framing::Whole => self.list[input].to_string(),
            _ => format!("{}, {} {line}", self.list[input], self.framing.unit()),
        }
    }
}
