//! The source of every random choice in a producer, so that the simulator can replay a run.

use std::sync::Arc;

use super::sync::{AtomicU64, Ordering};

/// Clones draw from one series.
#[derive(Clone)]
pub(crate) struct Seeds(Arc<AtomicU64>);

impl Seeds {
    pub fn new(first: u64) -> Self {
        Self(Arc::new(AtomicU64::new(first)))
    }

    pub fn next(&self) -> u64 {
        self.0.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed)
    }
}
