//! The keys and values that a test sends, made before the clock starts.

use std::path::Path;

use crate::failure::{Exit, Result};
use crate::input::{Content, Framing, Inputs, Reading, Splitter};

/// Enough that a codec finds no repeats within a batch.
const RANDOM_BYTES: usize = 8 << 20;
const MAX_FILE_BYTES: usize = 1 << 30;

/// Byte strings in one buffer.
#[derive(Default)]
pub struct Pool {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Pool {
    /// Capital letters, as `kafka-producer-perf-test` sends.
    pub fn random(size: usize) -> Self {
        let count = (RANDOM_BYTES / size.max(8)).max(1);
        let mut rng = fastrand::Rng::with_seed(0);
        let bytes = (0..count * size).map(|_| rng.u8(b'A'..=b'Z')).collect();
        Self { bytes, ends: (1..=count).map(|number| number * size).collect() }
    }

    pub fn keys(count: u32) -> Self {
        let mut pool = Self::default();
        (0..count).for_each(|number| pool.push(format!("key-{number}").as_bytes()));
        pool
    }

    /// The lines of a file, less the empty ones.
    pub fn lines_of(path: &Path) -> Result<Self> {
        let bad = |cause: &dyn std::fmt::Display| Exit::Input.because(cause).about(path.display());
        let reading = Reading { content: Content::Text, encoding: None };
        let mut source = Inputs::single(path, Framing::Lines, reading).open(0).map_err(|error| bad(&error))?;
        let mut splitter = Splitter::new(Framing::Lines, MAX_FILE_BYTES);
        let mut pool = Self::default();
        while !splitter.ended() {
            splitter.fill(&mut source).map_err(|error| bad(&error))?;
            while let Some(line) = splitter.next() {
                if !line.content.is_empty() {
                    pool.push(line.content);
                }
            }
            if pool.bytes.len() > MAX_FILE_BYTES {
                return Err(bad(&"payloads are kept in memory, so the limit is 1 GiB"));
            }
        }
        if pool.ends.is_empty() { Err(bad(&"it has no lines")) } else { Ok(pool) }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    /// All of them in turn without end, from the `first`th on; none if the pool is empty.
    pub fn cycle(&self, first: u64) -> impl Iterator<Item = &[u8]> {
        let mut index = first.checked_rem(self.ends.len() as u64).unwrap_or(0) as usize;
        std::iter::from_fn(move || {
            let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
            let bytes = &self.bytes[start..*self.ends.get(index)?];
            index = if index + 1 == self.ends.len() { 0 } else { index + 1 };
            Some(bytes)
        })
    }
}
