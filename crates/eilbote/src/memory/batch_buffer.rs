//! A batch's bytes: a chain of pooled chunks, so that a batch grows without being copied.

use std::sync::Arc;

use eilbote_wire::Out;
use smallvec::SmallVec;

use super::free_list::Buffer;
use super::pool::Pool;
use super::shares::Account;

/// One buffer, and what the budget was charged for it.
#[repr(C)]
pub(crate) struct Chunk {
    pub(super) buffer: Buffer,
    pub(super) account: Account,
    pub(super) charge: usize,
}

/// Chunks that go back to the pool when their last owner, be it the retry queue or a socket, lets go.
///
/// All chunks but the last are full. An open batch keeps its length in its header and [sets](Self::set_len) it here
/// when it closes, so that appending changes one cache line less.
#[repr(C)]
pub(crate) struct BatchBuffer {
    /// The bytes in all chunks but the last.
    last_start: usize,
    last: Option<Chunk>,
    earlier: SmallVec<[Chunk; 1]>,
    len: usize,
    pool: Arc<Pool>,
}

impl BatchBuffer {
    pub fn empty(pool: Arc<Pool>) -> Self {
        Self { last_start: 0, last: None, earlier: SmallVec::new(), len: 0, pool }
    }

    /// An empty body that has room from `spare`. If that is one chunk, the body is `spare` itself.
    pub fn begin(pool: &Arc<Pool>, spare: &mut Option<Self>) -> Self {
        spare.take_if(|spare| spare.earlier.is_empty()).unwrap_or_else(|| Self::empty(pool.clone()))
    }

    #[inline]
    pub(super) fn push(&mut self, chunk: Chunk) {
        if let Some(earlier) = self.last.replace(chunk) {
            self.earlier.push(earlier);
        }
    }

    fn pop(&mut self) -> Option<Chunk> {
        std::mem::replace(&mut self.last, self.earlier.pop())
    }

    /// A body on the same account that holds `bytes`. It may overdraw the budget, so drop `self` soon.
    pub fn replacement(&self, bytes: &[u8], overhead: usize) -> Self {
        let account = self.last.as_ref().map_or(Account::CALLBACKS, |chunk| chunk.account);
        let mut spare = self.pool.copy(account, bytes.len(), overhead);
        let mut body = Self::empty(self.pool.clone());
        body.extend_from(0, Some(&mut spare)).put(bytes);
        body
    }

    /// Adds `bytes` that are allocated elsewhere to what this body gives back.
    pub fn charge(&mut self, account: Account, bytes: usize) {
        self.push(self.pool.charge(account, bytes));
    }

    /// The last chunk from position `at` of the body on.
    #[inline(always)]
    pub fn room(&mut self, at: usize) -> &mut [u8] {
        let last = self.last.as_mut();
        last.and_then(|last| last.buffer.bytes.get_mut(at - self.last_start..)).unwrap_or_default()
    }

    /// A writer that starts at position `at` and moves chunks over from `spare` as it needs them.
    pub fn extend_from<'a>(&'a mut self, at: usize, spare: Option<&'a mut Self>) -> impl Out + 'a {
        self.len = at;
        Extender { body: self, spare }
    }

    /// Gets the start of the chunk that will be used first ready for writing.
    pub fn prefetch(&self) {
        self.last.as_ref().inspect(|chunk| super::prefetch::start_of(&chunk.buffer.bytes));
    }

    pub fn set_len(&mut self, len: usize) {
        self.len = len;
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        (0..).map_while(|index| self.piece(index))
    }

    pub fn piece(&self, index: usize) -> Option<&[u8]> {
        match self.earlier.get(index) {
            Some(full) => Some(&full.buffer.bytes),
            None if index == self.earlier.len() => {
                Some(&self.last.as_ref()?.buffer.bytes[..self.len - self.last_start])
            }
            None => None,
        }
    }
}

impl Drop for BatchBuffer {
    fn drop(&mut self) {
        if let Some(last) = self.last.take() {
            self.pool.release(self.earlier.drain(..).chain([last]));
        }
    }
}

struct Extender<'a> {
    body: &'a mut BatchBuffer,
    spare: Option<&'a mut BatchBuffer>,
}

impl Out for Extender<'_> {
    fn put(&mut self, mut bytes: &[u8]) {
        let Self { body, spare } = self;
        loop {
            let mut room = body.room(body.len);
            let (now, later) = bytes.split_at(bytes.len().min(room.len()));
            room.put(now);
            body.len += now.len();
            if later.is_empty() {
                return;
            }
            let next = spare.as_mut().and_then(|spare| spare.pop());
            body.push(next.expect("the spare chunks hold all that is written"));
            (body.last_start, bytes) = (body.len, later);
        }
    }
}
