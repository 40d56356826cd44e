//! The file of records that Kafka refused because of the record itself, with one envelope on each line.
//!
//! It is opened anew for each use, so that somebody may move it away at any time.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use eilbote_log::storage::{Access, File, Storage};

use super::entry::{self, Entry};
use crate::envelope::Envelope;
use crate::{Error, ErrorKind, Result};

const FILE: &str = "dead-letters.jsonl";
/// How much is read or written at a time.
const BLOCK: usize = 256 << 10;

pub(super) struct DeadLetters {
    disk: Arc<dyn Storage>,
    dir: PathBuf,
    pub path: PathBuf,
}

impl DeadLetters {
    pub fn new(disk: Arc<dyn Storage>, dir: &Path) -> Self {
        Self { disk, dir: dir.into(), path: dir.join(FILE) }
    }

    pub fn size(&self) -> Result<u64> {
        self.measure(|file| file.size())
    }

    /// An envelope can be many times its record, so a backlog within the limit could fill the disk.
    pub fn ensure_below(&self, limit: u64) -> Result<()> {
        let size = self.size()?;
        if size < limit { Ok(()) } else { Err(in_the_way(&self.dir, size)) }
    }

    pub fn count(&self) -> Result<u64> {
        self.measure(|file| {
            let (size, mut lines) = (file.size()?, 0);
            for start in (0..size).step_by(BLOCK) {
                lines += block(file, start, size)?.iter().filter(|&&byte| byte == b'\n').count() as u64;
            }
            Ok(lines)
        })
    }

    fn measure(&self, measure: impl FnOnce(&dyn File) -> io::Result<u64>) -> Result<u64> {
        match self.disk.open(&self.path, Access::Read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            file => file.and_then(|file| measure(&*file)).map_err(|cause| self.failed(cause)),
        }
    }

    /// Adds all of `letters` durably, or none.
    pub fn append<'a>(&self, letters: impl Iterator<Item = (Entry<'a>, &'a Error)>) -> Result<()> {
        let append = || {
            let file = self.disk.open(&self.path, Access::Write)?;
            let start = end_last_line(&*file)?;
            let written = write(&*file, start, letters).and_then(|()| file.sync());
            written.and_then(|()| self.disk.sync_dir(&self.dir)).inspect_err(|_| drop(file.truncate(start)))
        };
        append().map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: io::Error) -> Error {
        super::store::failed(eilbote_log::Error::Io { path: self.path.clone(), cause })
    }
}

pub(super) fn in_the_way(dir: &Path, size: u64) -> Error {
    let message = format!("{} takes {size} bytes of the spool's size limit: move it away", dir.join(FILE).display());
    Error::new(ErrorKind::SpoolFull, message)
}

fn write<'a>(file: &dyn File, mut at: u64, letters: impl Iterator<Item = (Entry<'a>, &'a Error)>) -> io::Result<()> {
    let mut lines = Vec::new();
    for (entry, error) in letters {
        put_line(&mut lines, entry, error);
        if lines.len() >= BLOCK {
            file.write_at(at, &[&lines])?;
            at += lines.len() as u64;
            lines.clear();
        }
    }
    file.write_at(at, &[&lines])
}

/// Only the caller's own timestamp is written, so that the record is not refused or deleted for its age on replay.
fn put_line(out: &mut Vec<u8>, entry: Entry<'_>, error: &Error) {
    let (captured, error) = (entry.captured.to_string(), error.to_string());
    let mut record = entry.record();
    if record.timestamp.is_none() {
        entry::note_capture(&mut record, &captured);
    }
    Envelope { error: Some(&error), ..Envelope::of(&record) }.write(out);
    out.push(b'\n');
}

/// Makes the file end with a line end, and returns its size. A line that a crash tore is cut off, since its record is
/// still in the log; a whole one, as an editor may leave it, stays.
fn end_last_line(file: &dyn File) -> io::Result<u64> {
    let mut end = file.size()?;
    if block(file, end.saturating_sub(2), end)? == b"\"}" {
        return file.write_at(end, &[b"\n"]).map(|()| end + 1);
    }
    while end > 0 && block(file, end - 1, end)? != b"\n" {
        let start = end.saturating_sub(BLOCK as u64);
        end = start + block(file, start, end)?.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at as u64 + 1);
        file.truncate(end)?;
    }
    Ok(end)
}

/// The bytes from `start`, up to `end` or for one block.
fn block(file: &dyn File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start).min(BLOCK as u64) as usize];
    file.read_at(start, &mut bytes).map(|()| bytes)
}
