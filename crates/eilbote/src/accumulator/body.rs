//! A batch's bytes: a chain of pooled chunks, so that a batch grows without being copied.

use std::sync::Arc;

use eilbote_wire::Out;
use smallvec::SmallVec;

use super::budget::Account;
use super::pool::{Need, Pool};
use crate::transport::Payload;

/// One buffer, and what the budget was charged for it.
pub(crate) struct Chunk {
    pub(super) bytes: Box<[u8]>,
    filled: usize,
    pub(super) account: Account,
    pub(super) charge: usize,
}

impl Chunk {
    pub(super) fn new(bytes: Box<[u8]>, account: Account, charge: usize) -> Self {
        Self { bytes, filled: 0, account, charge }
    }
}

/// Chunks that go back to the pool when their last owner, be it the retry queue or a socket, lets go.
pub(crate) struct Body {
    pool: Arc<Pool>,
    pub(super) chunks: SmallVec<[Chunk; 2]>,
}

impl Body {
    pub fn empty(pool: Arc<Pool>) -> Self {
        Self { pool, chunks: SmallVec::new() }
    }

    /// A body on the same account that holds `bytes`. It may overdraw the budget, so drop `self` soon.
    pub fn replacement(&self, bytes: &[u8], overhead: usize) -> Self {
        let account = self.chunks.first().map_or(Account::LEADERLESS, |chunk| chunk.account);
        let mut spare = self.pool.overdraw(Need { account, bytes: bytes.len(), wish: 0, overhead });
        let mut body = Self::empty(self.pool.clone());
        body.extend_with(&mut spare).put(bytes);
        body
    }

    /// Adds `bytes` that are allocated elsewhere to what this body gives back.
    pub fn charge(&mut self, account: Account, bytes: usize) {
        self.chunks.push(self.pool.charge(account, bytes));
    }

    /// The next `len` bytes of the last chunk, if it has that many left. The caller must fill them.
    #[inline(always)]
    pub fn claim(&mut self, len: usize) -> Option<&mut [u8]> {
        let last = self.chunks.last_mut()?;
        let room = last.bytes.get_mut(last.filled..last.filled + len)?;
        last.filled += len;
        Some(room)
    }

    /// The bytes left in the last chunk.
    pub fn room(&self) -> usize {
        self.chunks.last().map_or(0, |last| last.bytes.len() - last.filled)
    }

    /// A writer that moves chunks over from `spare` as it needs them.
    pub fn extend_with<'a>(&'a mut self, spare: &'a mut Self) -> impl Out + 'a {
        Extender { body: self, spare }
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &chunk.bytes[..chunk.filled])
    }
}

impl Payload for Body {
    fn piece(&self, index: usize) -> Option<&[u8]> {
        self.chunks.get(index).map(|chunk| &chunk.bytes[..chunk.filled])
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if !self.chunks.is_empty() {
            self.pool.release(self.chunks.drain(..));
        }
    }
}

struct Extender<'a> {
    body: &'a mut Body,
    spare: &'a mut Body,
}

impl Out for Extender<'_> {
    fn put(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.body.room() == 0 {
                self.body.chunks.push(self.spare.chunks.pop().expect("the spare chunks hold all that is written"));
            }
            let (now, later) = bytes.split_at(bytes.len().min(self.body.room()));
            self.body.claim(now.len()).expect("there is room").copy_from_slice(now);
            bytes = later;
        }
    }
}
