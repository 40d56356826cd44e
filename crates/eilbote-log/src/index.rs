//! A segment's sparse indexes, in Kafka's layout.
//!
//! New entries wait in memory and are stored only after the batches they point to were synced. So the last stored entry
//! is also the point from which recovery has to scan.

use parking_lot::Mutex;

use crate::error::if_found;
use crate::folder::Handle;
use crate::segment::file_name;
use crate::storage::Access;
use crate::{Folder, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// From a batch's last offset, less the segment's base, to the position of its start.
    Offset,
    /// From the greatest timestamp so far to the relative last offset of the batch that holds it.
    Time,
}

impl Kind {
    fn entry_len(self) -> usize {
        match self {
            Self::Offset => 8,
            Self::Time => 12,
        }
    }

    pub fn file_name(self, base: i64) -> String {
        file_name(base, if self == Self::Offset { "index" } else { "timeindex" })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry {
    pub key: i64,
    pub value: u32,
}

#[derive(Debug)]
pub(crate) struct Index {
    kind: Kind,
    base: i64,
    tail: Mutex<Tail>,
}

/// The newest entries: the last stored one, and all that are not stored.
#[derive(Debug, Default)]
struct Tail {
    /// How many entries the file holds.
    stored: u64,
    entries: Vec<Entry>,
}

impl Tail {
    fn unstored(&self) -> &[Entry] {
        &self.entries[usize::from(self.stored > 0)..]
    }
}

impl Index {
    pub fn new(kind: Kind, base: i64) -> Self {
        Self { kind, base, tail: Mutex::default() }
    }

    /// Reads the end of a stored index. `None` if it is missing, cut inside an entry or does not rise.
    pub fn load(folder: &Folder, kind: Kind, base: i64) -> Result<Option<Self>> {
        let Some(file) = if_found(folder.file(&kind.file_name(base), Access::Read))? else { return Ok(None) };
        let (size, index) = (file.size()?, Self::new(kind, base));
        let stored = size / kind.entry_len() as u64;
        let last_two = (stored.saturating_sub(2)..stored).map(|at| index.read(&file, at));
        let mut entries = last_two.collect::<Result<Vec<_>>>()?;
        if size % kind.entry_len() as u64 != 0 || !entries.is_sorted_by(|a, b| a.key < b.key && a.value < b.value) {
            return Ok(None);
        }
        entries.drain(..entries.len().saturating_sub(1));
        Ok(Some(Self { tail: Mutex::new(Tail { stored, entries }), ..index }))
    }

    fn read(&self, file: &Handle, at: u64) -> Result<Entry> {
        let (mut bytes, len) = ([0; 16], self.kind.entry_len());
        file.read_at(at * len as u64, &mut bytes[16 - len..])?;
        let both = u128::from_be_bytes(bytes);
        Ok(Entry { key: (both >> 32) as i64, value: both as u32 })
    }

    pub fn last(&self) -> Option<Entry> {
        self.tail.lock().entries.last().copied()
    }

    /// Adds an entry, unless its key does not rise.
    pub fn push(&self, entry: Entry) {
        let entries = &mut self.tail.lock().entries;
        if entry.key > entries.last().map_or(-1, |last| last.key) {
            entries.push(entry);
        }
    }

    pub fn has_unstored(&self) -> bool {
        !self.tail.lock().unstored().is_empty()
    }

    /// The last entry that is `before` a target, and the first that is not.
    pub fn split(&self, folder: &Folder, before: impl Fn(&Entry) -> bool) -> Result<(Option<Entry>, Option<Entry>)> {
        let tail = self.tail.lock();
        let at = tail.entries.partition_point(&before);
        let mut found = (tail.entries[..at].last().copied(), tail.entries.get(at).copied());
        let mut range = 0..tail.stored.saturating_sub(1);
        drop(tail);
        if at > 0 || range.is_empty() {
            return Ok(found);
        }
        let file = folder.file(&self.kind.file_name(self.base), Access::Read)?;
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            let entry = self.read(&file, middle)?;
            if before(&entry) {
                (found.0, range.start) = (Some(entry), middle + 1);
            } else {
                (found.1, range.end) = (Some(entry), middle);
            }
        }
        Ok(found)
    }

    /// Writes the waiting entries that are `covered` by a sync. One caller at a time.
    pub fn store(&self, folder: &Folder, covered: impl Fn(&Entry) -> bool) -> Result<Handle> {
        let (len, tail) = (self.kind.entry_len(), self.tail.lock());
        let mut bytes = Vec::new();
        for entry in tail.unstored().iter().take_while(|entry| covered(entry)) {
            bytes.extend_from_slice(&((entry.key as u128) << 32 | u128::from(entry.value)).to_be_bytes()[16 - len..]);
        }
        let position = tail.stored * len as u64;
        drop(tail);

        let file = folder.file(&self.kind.file_name(self.base), Access::Write)?;
        file.write_at(position, &[&bytes]).inspect_err(|_| drop(file.truncate(position)))?;

        let (added, mut tail) = (bytes.len() / len, self.tail.lock());
        let in_file = added + usize::from(tail.stored > 0);
        tail.entries = tail.entries.split_off(in_file.saturating_sub(1));
        tail.stored += added as u64;
        Ok(file)
    }
}
