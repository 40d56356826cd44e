//! The memory that batches are decompressed into.

use std::sync::Arc;

use eilbote_wire::batch::Batch;
use eilbote_wire::codec::Codec;
use eilbote_wire::record::Records;
use eilbote_wire::{Error, Result};
use parking_lot::Mutex;

use super::Budget;
use crate::limits;

/// So many batches of up to [`USUAL_BYTES`] are decompressed at once, and one larger one.
const BUFFERS: usize = 8;
const USUAL_BYTES: usize = 8 << 20;

pub(crate) struct Decompression {
    permits: Arc<Budget>,
    /// Kept, since fresh pages cost more than the decompression.
    spares: Mutex<Vec<Vec<u8>>>,
    large_batch: Mutex<()>,
}

impl Default for Decompression {
    fn default() -> Self {
        Self { permits: Budget::new(BUFFERS), spares: Mutex::default(), large_batch: Mutex::default() }
    }
}

impl Decompression {
    /// Waits for a buffer, and calls `read` with the records of `batch`.
    pub fn with_records<T>(&self, batch: &Batch, read: impl Fn(Records) -> T) -> Result<T> {
        if batch.header.codec()? == Codec::None {
            return batch.records(&mut Vec::new(), 0).map(read);
        }
        match self.with_spare(|scratch| batch.records(scratch, USUAL_BYTES).map(&read)) {
            Err(Error::TooLarge(_)) => self.with_large_batch_lock(|| {
                let mut scratch = Vec::new();
                // Growing would double it at the limit. Without room for all, a smaller batch may still fit.
                let _ = scratch.try_reserve_exact(limits::DECOMPRESSED_BYTES + 1);
                batch.records(&mut scratch, limits::DECOMPRESSED_BYTES).map(read)
            }),
            done => done,
        }
    }

    fn with_spare<T>(&self, work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let _held = self.permits.take(1);
        let mut scratch = self.spares.lock().pop().unwrap_or_default();
        let done = work(&mut scratch);
        scratch.clear();
        scratch.shrink_to(USUAL_BYTES);
        self.spares.lock().push(scratch);
        done
    }

    /// For `work` that may hold a batch of any size.
    pub fn with_large_batch_lock<T>(&self, work: impl FnOnce() -> T) -> T {
        let _held = self.large_batch.lock();
        work()
    }
}
