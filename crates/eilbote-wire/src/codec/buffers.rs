//! The buffers that a compressor keeps between batches.

use crate::Out;

/// How much lz4 and snappy compress at a time: as far as their matches reach back.
pub const BLOCK_LEN: usize = 64 << 10;

/// Joins pieces, since matches cannot cross from one slice into another.
#[derive(Default)]
pub struct Input(Vec<u8>);

impl Input {
    pub fn whole<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> &[u8] {
        self.0.clear();
        pieces.into_iter().for_each(|piece| self.0.put(piece));
        &self.0
    }

    pub fn blocks<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> impl Blocks {
        Joined { pieces: pieces.into_iter().fuse(), rest: &[], block: &mut self.0 }
    }
}

/// Input in blocks of [`BLOCK_LEN`] bytes, except for the last. One at a time stays in the processor's cache.
pub trait Blocks {
    fn next(&mut self) -> Option<&[u8]>;
}

struct Joined<'a, 'b, I> {
    pieces: I,
    rest: &'a [u8],
    block: &'b mut Vec<u8>,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Blocks for Joined<'a, '_, I> {
    fn next(&mut self) -> Option<&[u8]> {
        self.block.clear();
        loop {
            let (front, rest) = self.rest.split_at(self.rest.len().min(BLOCK_LEN - self.block.len()));
            self.block.put(front);
            self.rest = rest;
            if self.block.len() == BLOCK_LEN {
                return Some(self.block);
            }
            match self.pieces.next() {
                Some(piece) => self.rest = piece,
                None => return (!self.block.is_empty()).then_some(self.block),
            }
        }
    }
}

/// Compressed bytes. The codecs write into initialised slices, so this only ever grows, and is zeroed only then.
#[derive(Default)]
pub struct Output {
    bytes: Vec<u8>,
    len: usize,
}

impl Output {
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// The next `len` bytes, holding whatever an earlier batch left there. Follow with [`keep`](Self::keep).
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        let end = self.len + len;
        if self.bytes.len() < end {
            self.bytes.resize(end, 0);
        }
        &mut self.bytes[self.len..end]
    }

    pub fn keep(&mut self, len: usize) {
        self.len += len;
    }

    pub fn written(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Out for Output {
    fn put(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.keep(bytes.len());
    }
}
