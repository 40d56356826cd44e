//! One file of batches with its two indexes.

use std::sync::Arc;

use eilbote_wire::batch::Header;
use parking_lot::Mutex;

use crate::folder::Handle;
use crate::index::{Entry, Index, Kind};
use crate::storage::Access;
use crate::writers::WriteFile;
use crate::{Folder, Result};

/// A batch gets an index entry when more than this was written since the last one, as in Kafka.
const INDEX_INTERVAL: u64 = 4096;

/// Kafka's name for a segment's files.
pub(crate) fn file_name(base: i64, suffix: &str) -> String {
    format!("{base:020}.{suffix}")
}

/// The offset in a name that [`file_name`] made.
pub(crate) fn parse_file_name(name: &str, suffix: &str) -> Option<i64> {
    let digits = name.strip_suffix(suffix)?.strip_suffix('.')?;
    digits.parse().ok().filter(|&base| (0..i64::MAX / 2).contains(&base) && file_name(base, suffix) == name)
}

/// Where a segment ends.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    /// The bytes of whole batches.
    pub size: u64,
    /// The offset behind the last batch.
    pub end: i64,
    /// The greatest timestamp, as the time index would list it.
    pub newest: Entry,
    /// The position of the last batch with an index entry.
    pub indexed: u64,
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub base: i64,
    pub offsets: Index,
    pub times: Index,
    /// The bytes at the front that an earlier process wrote and this one has not checked.
    pub unchecked: u64,
    /// Held only to copy or update it, never across I/O.
    pub extent: Mutex<Extent>,
    /// Open only while the segment is written to, so that a long log does not use up file descriptors.
    writer: Arc<Mutex<WriteFile>>,
}

impl Segment {
    pub fn new(base: i64) -> Self {
        Self {
            base,
            offsets: Index::new(Kind::Offset, base),
            times: Index::new(Kind::Time, base),
            unchecked: 0,
            extent: Mutex::new(Extent { size: 0, end: base, newest: Entry { key: -1, value: 0 }, indexed: 0 }),
            writer: Arc::default(),
        }
    }

    pub fn extent(&self) -> Extent {
        *self.extent.lock()
    }

    pub fn reader(&self, folder: &Folder) -> Result<Handle> {
        if let WriteFile::Open(file) = &*self.writer.lock() {
            return Ok(file.clone());
        }
        folder.file(&file_name(self.base, "log"), Access::Read)
    }

    pub fn writer(&self, folder: &Folder) -> Result<Handle> {
        let mut writer = self.writer.lock();
        if let WriteFile::Open(file) = &*writer {
            return Ok(file.clone());
        }
        let file = folder.file(&file_name(self.base, "log"), Access::Write)?;
        *writer = WriteFile::Open(file.clone());
        drop(writer);
        folder.writers.add(&self.writer);
        Ok(file)
    }

    pub fn is_being_written(&self) -> bool {
        !matches!(*self.writer.lock(), WriteFile::Closed)
    }

    /// Counts a batch that now stands at the end of the file, and shows it to readers.
    pub fn note(&self, header: &Header) {
        let mut extent = self.extent.lock();
        let relative = header.last_offset() - self.base;
        if header.max_timestamp > extent.newest.key {
            extent.newest = Entry { key: header.max_timestamp, value: relative as u32 };
        }
        if extent.size - extent.indexed > INDEX_INTERVAL {
            self.times.push(extent.newest);
            self.offsets.push(Entry { key: relative, value: extent.size as u32 });
            extent.indexed = extent.size;
        }
        extent.size += header.batch_len() as u64;
        extent.end = header.last_offset() + 1;
    }

    /// Stores the index entries below `synced`. They can be rebuilt, so a failure only costs time at the next start.
    pub fn store_indexes(&self, folder: &Folder, synced: Extent) {
        let store = || {
            let times = self.times.store(folder, |entry| self.base + i64::from(entry.value) < synced.end)?;
            // Recovery takes the greatest timestamp up to the last offset entry from the time index.
            if self.offsets.has_unstored() {
                times.sync()?;
            }
            self.offsets.store(folder, |entry| u64::from(entry.value) < synced.size)
        };
        if let Err(error) = store() {
            tracing::debug!(%error, "an index stays in memory");
        }
    }

    /// Completes the indexes and closes the file. All batches must be synced.
    pub fn close(&self, folder: &Folder) {
        let extent = self.extent();
        self.times.push(extent.newest);
        self.store_indexes(folder, extent);
        self.release();
    }

    pub fn release(&self) {
        *self.writer.lock() = WriteFile::Closed;
    }
}

/// Removes a segment's index files, and says whether there were any.
pub(crate) fn remove_indexes(folder: &Folder, base: i64) -> Result<bool> {
    Ok(folder.remove(&Kind::Offset.file_name(base))? | folder.remove(&Kind::Time.file_name(base))?)
}
