//! An input's content: unpacked, decoded, and refused if it is nothing to cut into records.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::Encoding;

use super::background::Background;
use super::signature;
use super::source::Source;
use super::transcode::Transcoder;
use super::unpack::Unpacker;

/// How much of an input is looked at to tell what it is.
const HEAD_SIZE: usize = 16 << 10;
const READ_SIZE: usize = 128 << 10;

/// What the command line says about the bytes of the inputs.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub content: Content,
    /// A byte-order mark wins over it.
    pub encoding: Option<&'static Encoding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Byte for byte.
    Exact,
    /// Byte for byte, once unpacked.
    Unpacked,
    /// Unpacked, decoded if it is UTF-16, and refused if it is known to be something else.
    Text,
}

impl Reading {
    /// Refuses early what [`Stream`] would refuse only when its turn has come.
    pub(super) fn check_start(self, source: Source) -> io::Result<()> {
        let mut head = Vec::new();
        if self.content == Content::Text {
            source.take(HEAD_SIZE as u64).read_to_end(&mut head)?;
        }
        let will_change = signature::packing(&head).is_some() || self.encoding.or(signature::utf16(&head)).is_some();
        if will_change { Ok(()) } else { signature::require_text(&head) }
    }
}

/// Like a [`Source`], it fails with `WouldBlock` while the input is idle.
pub struct Stream {
    reading: Reading,
    step: Step,
    /// Taken from `source` to see what comes, and not handed on yet.
    head: Vec<u8>,
    source: Box<dyn Read + Send>,
    /// The flags for what was done to text unasked.
    implied: String,
}

/// What is still to be found out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Packing,
    Encoding,
    Kind,
    Nothing,
}

impl Stream {
    pub(super) fn new(source: Source, reading: Reading) -> io::Result<Self> {
        let step = match reading {
            Reading { content: Content::Exact, encoding: None } => Step::Nothing,
            Reading { content: Content::Exact, .. } => Step::Encoding,
            _ => Step::Packing,
        };
        // There, a read of an idle pipe does not return.
        let source: Box<dyn Read + Send> =
            if cfg!(windows) { Box::new(Background::start(source)?) } else { Box::new(source) };
        Ok(Self { reading, step, head: Vec::new(), source, implied: String::new() })
    }

    /// Completes advice to pass `-D` or `--whole`, with which this input would no longer be unpacked or decoded.
    pub fn complete(&self, advice: &mut String) {
        let is_concerned = self.reading.content == Content::Text && !self.implied.is_empty();
        if is_concerned && (advice.contains("-D ") || advice.contains("--whole")) {
            *advice += &format!("; with -D or --whole, also pass{}", self.implied);
        }
    }

    /// Reads no further than it must, so that the first line of a slow pipe is not held up.
    fn read_head(&mut self) -> io::Result<()> {
        while signature::is_undecided(&self.head) {
            let mut bytes = [0; HEAD_SIZE];
            let count = self.source.read(&mut bytes)?;
            self.head.extend_from_slice(&bytes[..count]);
            if count == 0 {
                // A terminal would wait for more.
                self.source = Box::new(io::empty());
                break;
            }
        }
        Ok(())
    }

    fn advance(&mut self) -> io::Result<Step> {
        let is_text = self.reading.content == Content::Text;
        match self.step {
            Step::Packing => {
                if let Some(packing) = signature::packing(&self.head) {
                    self.wrap(|source| Unpacker::new(packing, source))?;
                    self.implied += " --unpack";
                }
                Ok(Step::Encoding)
            }
            Step::Encoding => {
                let marked = signature::utf16(&self.head).filter(|_| is_text);
                if let Some(encoding) = self.reading.encoding.or(marked) {
                    if is_text {
                        signature::refuse_binary(&self.head)?;
                    }
                    self.wrap(|source| Transcoder::new(encoding, source))?;
                    if self.reading.encoding.is_none() {
                        self.implied += &format!(" --encoding {}", encoding.name());
                    }
                }
                Ok(Step::Kind)
            }
            Step::Kind if is_text => signature::require_text(&self.head).map(|()| Step::Nothing),
            Step::Kind | Step::Nothing => Ok(Step::Nothing),
        }
    }

    /// From now on, reads through a `layer` that works on a thread of its own.
    fn wrap<L>(&mut self, layer: impl FnOnce(BufReader<Box<dyn Read + Send>>) -> L) -> io::Result<()>
    where
        L: Read + Send + 'static,
    {
        let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
        let all = Box::new(Cursor::new(std::mem::take(&mut self.head)).chain(rest));
        self.source = Box::new(Background::start(layer(BufReader::with_capacity(READ_SIZE, all)))?);
        Ok(())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.step != Step::Nothing {
            self.read_head()?;
            self.step = self.advance()?;
        }
        if self.head.is_empty() {
            return self.source.read(buffer);
        }
        let count = self.head.as_slice().read(buffer)?;
        self.head.drain(..count);
        Ok(count)
    }
}
