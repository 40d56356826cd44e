//! The buffers that large requests are read into.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Budget, Permit};

/// Fresh pages cost more than filling them, so buffers of up to this size are used again.
const LARGEST_SPARE_BYTES: usize = 8 << 20;
const SPARE_BYTES: usize = 32 << 20;

pub(crate) struct Buffers {
    budget: Arc<Budget>,
    spares: Mutex<Spares>,
}

#[derive(Default)]
struct Spares {
    oldest_first: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Buffers {
    pub fn new(bytes: usize) -> Self {
        Self { budget: Budget::new(bytes), spares: Mutex::default() }
    }

    /// Waits for an empty buffer with room for `len` bytes.
    pub fn take(&self, len: usize) -> io::Result<(Vec<u8>, Permit)> {
        let capacity = if len <= LARGEST_SPARE_BYTES { len.next_power_of_two() } else { len };
        let permit = self.budget.take(capacity);
        let mut spares = self.spares.lock();
        let fitting = spares.oldest_first.iter().rposition(|spare| spare.capacity() == capacity);
        let mut buffer = fitting.and_then(|at| spares.oldest_first.remove(at)).unwrap_or_default();
        spares.bytes -= buffer.capacity();
        drop(spares);
        buffer.try_reserve_exact(capacity)?;
        Ok((buffer, permit))
    }

    /// Keeps an emptied buffer for a later request.
    pub fn give_back(&self, buffer: Vec<u8>) {
        if buffer.capacity() <= LARGEST_SPARE_BYTES {
            let mut spares = self.spares.lock();
            spares.bytes += buffer.capacity();
            spares.oldest_first.push_back(buffer);
            while spares.bytes > SPARE_BYTES {
                spares.bytes -= spares.oldest_first.pop_front().map_or(0, |oldest| oldest.capacity());
            }
        }
    }

    pub fn has_waiters(&self) -> bool {
        self.budget.has_waiters()
    }
}
