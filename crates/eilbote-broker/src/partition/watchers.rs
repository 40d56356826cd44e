//! Lets a fetch sleep until one of its own partitions may have enough for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::Isolation;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Event {
    /// So many bytes were appended below the last stable offset, where every consumer may read them.
    Stable(usize),
    /// So many bytes were appended above the last stable offset, where `read_committed` consumers may not read yet.
    Unstable(usize),
    /// Whatever else changes an answer.
    Other,
}

/// One waiting fetch.
#[derive(Debug)]
pub(crate) struct Watcher {
    isolation: Isolation,
    bytes: Mutex<Bytes>,
    arrived: Condvar,
}

#[derive(Debug, Default)]
struct Bytes {
    arrived: usize,
    awaited: usize,
}

impl Watcher {
    pub fn new(isolation: Isolation) -> Arc<Self> {
        Arc::new(Self { isolation, bytes: Mutex::default(), arrived: Condvar::new() })
    }

    /// Waits until `awaited` bytes have arrived since it last returned, or for any other event.
    pub fn wait(&self, awaited: usize, deadline: Instant) {
        let mut bytes = self.bytes.lock();
        bytes.awaited = awaited;
        self.arrived.wait_while_until(&mut bytes, |bytes| bytes.arrived < awaited, deadline);
        bytes.arrived = 0;
    }

    fn notify(&self, event: Event) {
        let added = match (event, self.isolation) {
            (Event::Unstable(_), Isolation::Committed) => return,
            (Event::Stable(added) | Event::Unstable(added), _) => added,
            (Event::Other, _) => usize::MAX,
        };
        let mut bytes = self.bytes.lock();
        bytes.arrived = bytes.arrived.saturating_add(added);
        if bytes.arrived >= bytes.awaited {
            self.arrived.notify_one();
        }
    }
}

/// The fetches that wait for one partition, or for the cluster to close. The key is the watcher's address.
#[derive(Debug, Default)]
pub(crate) struct Watchers(Mutex<HashMap<usize, Arc<Watcher>>>);

/// Keeps a watcher informed until it is dropped.
pub(crate) struct Subscription<'a>(&'a Watchers, usize);

impl Watchers {
    pub fn subscribe(&self, watcher: &Arc<Watcher>) -> Subscription<'_> {
        let address = Arc::as_ptr(watcher).addr();
        self.0.lock().insert(address, watcher.clone());
        Subscription(self, address)
    }

    pub fn notify_all(&self, event: Event) {
        self.0.lock().values().for_each(|watcher| watcher.notify(event));
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
