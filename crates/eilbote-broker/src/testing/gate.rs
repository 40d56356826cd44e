//! Stalls a node by limiting how many bytes it may read.

use parking_lot::{Condvar, Mutex};

#[derive(Debug, Default)]
pub(super) struct Gate {
    /// How many more bytes the node's connections may read; `None` for any number.
    allowance: Mutex<Option<usize>>,
    changed: Condvar,
}

impl Gate {
    pub fn allow(&self, bytes: Option<usize>) {
        *self.allowance.lock() = bytes;
        self.changed.notify_all();
    }

    /// Waits until some of the `wanted` bytes may be read, and says how many.
    pub fn admit(&self, wanted: usize) -> usize {
        let mut allowance = self.allowance.lock();
        self.changed.wait_while(&mut allowance, |allowance| *allowance == Some(0));
        let admitted = allowance.map_or(wanted, |left| left.min(wanted));
        *allowance = allowance.map(|left| left - admitted);
        admitted
    }
}
