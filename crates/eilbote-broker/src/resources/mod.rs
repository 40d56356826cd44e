//! The memory and the file descriptors that all connections share.
//!
//! A request takes from the budgets in the order of their fields and never twice from one, so no wait is circular.

mod budget;
mod buffers;
mod descriptors;
mod transfers;
mod unpacking;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::budget::{Budget, Share};
pub(crate) use self::buffers::Buffers;
pub(crate) use self::descriptors::Descriptors;
pub(crate) use self::transfers::{STEP_BYTES, Transfers};
pub(crate) use self::unpacking::Unpacking;
use crate::limits;

/// So much of a reply needs no share.
const FREE_REPLY_BYTES: usize = 4 << 10;

pub(crate) struct Resources {
    /// For requests as they arrive.
    pub requests: Buffers,
    /// For the structures that they are decoded into.
    pub decoding: Arc<Budget>,
    /// For fetches while they sleep, in place of that. Nobody waits for it.
    pub waiting: Arc<Budget>,
    replies: Arc<Budget>,
    pub unpacking: Unpacking,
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
            unpacking: Unpacking::default(),
            fetched_files: Budget::new(descriptors.fetched_files),
            connections: descriptors.connections,
            transfers: Transfers::default(),
        }
    }

    /// Waits for room for a reply.
    pub fn reply_share(&self, bytes: usize) -> Option<Share> {
        (bytes > FREE_REPLY_BYTES).then(|| self.replies.take(bytes))
    }

    /// Hangs up on clients that sit on memory, if others wait for it.
    pub fn evict_stalled(&self, now: Instant) {
        if self.requests.is_awaited() || self.decoding.is_awaited() || self.replies.is_awaited() {
            self.transfers.close_stalled(now);
        }
    }
}
