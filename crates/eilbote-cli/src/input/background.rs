//! Reading on a thread of its own, so that unpacking runs beside sending.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::source::is_idle;

const CHUNK_SIZE: usize = 256 << 10;
/// How many chunks go round between the two threads.
const CHUNKS: usize = 8;
const PATIENCE: Duration = Duration::from_millis(100);

/// Like a [`Source`](super::source::Source), it fails with `WouldBlock` while the input is idle.
pub struct Background {
    filled: Receiver<io::Result<Chunk>>,
    emptied: Sender<Chunk>,
    current: Option<Chunk>,
}

/// `bytes[start..end]` is still to be read. A chunk that comes empty marks the end of the input.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Background {
    pub fn start(source: impl Read + Send + 'static) -> io::Result<Self> {
        let ((to_reader, filled), (emptied, from_reader)) = (mpsc::channel(), mpsc::channel());
        (0..CHUNKS).for_each(|_| _ = emptied.send(Chunk::default()));
        thread::Builder::new().name("eilbote-input".into()).spawn(move || fill(source, &from_reader, &to_reader))?;
        Ok(Self { filled, emptied, current: None })
    }
}

fn fill(mut source: impl Read, emptied: &Receiver<Chunk>, filled: &Sender<io::Result<Chunk>>) {
    for Chunk { mut bytes, .. } in emptied {
        if bytes.is_empty() {
            bytes = vec![0; CHUNK_SIZE];
        }
        let read = loop {
            match source.read(&mut bytes) {
                Err(error) if is_idle(&error) => {}
                read => break read,
            }
        };
        let is_last = !matches!(read, Ok(1..));
        if filled.send(read.map(|end| Chunk { bytes, start: 0, end })).is_err() || is_last {
            return;
        }
    }
}

impl Read for Background {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let chunk = match &mut self.current {
            Some(chunk) => chunk,
            none => none.insert(self.filled.recv_timeout(PATIENCE).map_err(|error| match error {
                RecvTimeoutError::Timeout => io::ErrorKind::WouldBlock.into(),
                RecvTimeoutError::Disconnected => io::Error::other("the thread that reads it has died"),
            })??),
        };
        let count = (&chunk.bytes[chunk.start..chunk.end]).read(buffer)?;
        chunk.start += count;
        if let Some(chunk) = self.current.take_if(|chunk| chunk.start == chunk.end && chunk.end > 0) {
            _ = self.emptied.send(chunk);
        }
        Ok(count)
    }
}
