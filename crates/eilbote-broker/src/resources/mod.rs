//! The memory and the file descriptors that all connections share.
//!
//! A request takes from the budgets in the order of their fields and never twice from one, so no wait is circular.

mod budget;
mod buffers;
mod decompression;
mod descriptors;
mod transfers;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::budget::{Budget, Permit};
pub(crate) use self::buffers::Buffers;
pub(crate) use self::decompression::Decompression;
pub(crate) use self::descriptors::Descriptors;
pub(crate) use self::transfers::{STEP_BYTES, Transfers};
use crate::limits;

/// A reply up to this size needs no permit.
const FREE_REPLY_BYTES: usize = 4 << 10;

pub(crate) struct Resources {
    /// For requests as they arrive.
    pub requests: Buffers,
    /// For the structures that they are decoded into.
    pub decoding: Arc<Budget>,
    /// For fetches while they wait for records, in place of `decoding`. A fetch that finds it full is answered at once.
    pub waiting: Arc<Budget>,
    replies: Arc<Budget>,
    pub decompression: Decompression,
    /// The segments that replies hold open, beyond one each.
    pub fetched_files: Arc<Budget>,
    pub connections: usize,
    pub transfers: Transfers,
}

impl Resources {
    pub fn new(descriptors: Descriptors) -> Self {
        Self {
            requests: Buffers::new(limits::REQUEST_MEMORY_BYTES),
            decoding: Budget::new(limits::REQUEST_MEMORY_BYTES),
            waiting: Budget::new(limits::WAITING_MEMORY_BYTES),
            replies: Budget::new(limits::REPLY_MEMORY_BYTES),
            decompression: Decompression::default(),
            fetched_files: Budget::new(descriptors.fetched_files),
            connections: descriptors.connections,
            transfers: Transfers::default(),
        }
    }

    /// Waits for room for a reply.
    pub fn reply_permit(&self, bytes: usize) -> Option<Permit> {
        (bytes > FREE_REPLY_BYTES).then(|| self.replies.take(bytes))
    }

    /// Disconnects stalled clients that hold memory, if others wait for it.
    pub fn evict_stalled(&self, now: Instant) {
        if self.requests.has_waiters() || self.decoding.has_waiters() || self.replies.has_waiters() {
            self.transfers.close_stalled(now);
        }
    }
}
