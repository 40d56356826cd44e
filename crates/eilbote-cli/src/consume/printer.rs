//! Gathers records for standard output, and refuses those that would come out wrong.

use std::io::{self, IsTerminal};

use memchr::memmem::Finder;

use super::Args;
use super::batches::Fetched;
use super::memory::is_available;
use super::output::Style;
use crate::console;
use crate::failure::{Exit, Failure, Result};

/// How much output to gather before writing it.
const CHUNK: usize = 128 << 10;
/// From this size on, a record's memory is set aside first, since running out while it is written would abort.
const LARGE: usize = 1 << 20;

/// The memory that printing a record takes.
pub struct Size {
    pub output: usize,
    /// Held for a moment, beside the output.
    pub temporary: usize,
}

pub struct Printer {
    style: Style,
    /// The delimiters that must not turn up too early, where a program is going to split the output at them.
    key_end: Option<Finder<'static>>,
    record_end: Option<Finder<'static>>,
    out: Vec<u8>,
}

impl Printer {
    pub fn new(args: &Args) -> Result<Self> {
        let style = Style::new(args)?;
        let is_split = style.can_be_ambiguous() && !args.is_for_kcat() && !io::stdout().is_terminal();
        let finder =
            |delimiter: &[u8]| (is_split && !delimiter.is_empty()).then(|| Finder::new(delimiter).into_owned());
        let record_end = finder(&style.delimiter).filter(|_| args.count != Some(1));
        Ok(Self { key_end: finder(&style.key_delimiter), record_end, style, out: Vec::new() })
    }

    #[inline]
    pub fn print(&mut self, record: &Fetched<'_>) -> Result<()> {
        if record.encoded_len >= LARGE {
            self.make_room(record)?;
        }
        let start = self.out.len();
        let key_end = self.style.write(record, &mut self.out);
        if let Err(failure) = self.check(start, key_end) {
            self.out.truncate(start);
            return Err(record.blame(failure));
        }
        if self.out.len() < CHUNK { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        let written = console::output(&self.out);
        self.out.clear();
        self.out.shrink_to(16 * LARGE);
        written
    }

    #[cold]
    fn make_room(&mut self, record: &Fetched<'_>) -> Result<()> {
        self.flush()?;
        let Size { output, temporary } = self.style.size(record);
        if self.out.try_reserve_exact(output.saturating_add(LARGE)).is_ok() && is_available(temporary) {
            return Ok(());
        }
        let megabytes = output.saturating_add(temporary).div_ceil(1_000_000);
        Err(record.blame(Exit::Failed.because(format_args!(
            "there is not enough memory for the {megabytes} MB that it takes in this format; \
             --format length-prefixed takes the least"
        ))))
    }

    #[inline]
    fn check(&self, start: usize, key_end: Option<usize>) -> Result<()> {
        let written = &self.out[start..];
        if let Some((finder, key_end)) = self.key_end.as_ref().zip(key_end)
            && find(finder, written) != Some(key_end - start)
        {
            return Err(ambiguous("key", "-K", finder));
        }
        match &self.record_end {
            Some(finder) if find(finder, &written[..written.len() - 1]).is_some() => {
                Err(ambiguous("record", "-D", finder))
            }
            _ => Ok(()),
        }
    }
}

#[inline]
fn find(finder: &Finder<'_>, bytes: &[u8]) -> Option<usize> {
    match finder.needle() {
        &[byte] => memchr::memchr(byte, bytes),
        _ => finder.find(bytes),
    }
}

#[cold]
fn ambiguous(part: &str, flag: &str, finder: &Finder<'_>) -> Failure {
    Exit::Input.because(format_args!(
        "the {part} has its own delimiter '{}' in it, and would be read as two; choose another with {flag}, \
         or --format envelope, or print values unchecked with --format-string '%s\\n'",
        finder.needle().escape_ascii()
    ))
}
