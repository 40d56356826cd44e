//! The segment files that are open for writing, of which a folder keeps only so many.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::folder::Handle;

/// A segment's file, as far as writing goes.
#[derive(Debug, Default)]
pub(crate) enum WriteFile {
    /// Not written to by this process, or finished.
    #[default]
    Closed,
    Open(Handle),
    /// Closed to make room for another, perhaps before it was synced.
    Evicted,
}

#[derive(Debug)]
pub(crate) struct Writers(Mutex<Queue>);

#[derive(Debug)]
struct Queue {
    /// In the order in which they were opened, so that an append to an open file need not come here.
    files: VecDeque<Weak<Mutex<WriteFile>>>,
    limit: usize,
}

impl Default for Writers {
    fn default() -> Self {
        Self(Mutex::new(Queue { files: VecDeque::new(), limit: 1024 }))
    }
}

impl Writers {
    pub fn set_limit(&self, limit: usize) {
        self.0.lock().limit = limit;
    }

    /// Counts a file that was just opened and is not locked, and closes the oldest beyond the limit.
    pub fn add(&self, file: &Arc<Mutex<WriteFile>>) {
        let mut queue = self.0.lock();
        queue.files.push_back(Arc::downgrade(file));
        let excess = queue.files.len().saturating_sub(queue.limit);
        let oldest: Vec<_> = queue.files.drain(..excess).filter_map(|file| file.upgrade()).collect();
        drop(queue);
        for file in oldest {
            let mut file = file.lock();
            if let WriteFile::Open(_) = *file {
                *file = WriteFile::Evicted;
            }
        }
    }
}
