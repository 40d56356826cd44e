//! The files in a spool's folder.

use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use eilbote_log::storage::{Disk, Storage};
use eilbote_log::{FORMAT_FILE, Finding, Folder, Format, Log};

use super::dead_letters::DeadLetters;
use super::reserve::Reserve;
use crate::{Error, ErrorKind, Result};

const FORMAT: Format = Format { name: "eilbote-spool", version: 1 };
const RECORDS: &str = "records";
const CLUSTER_ID: &str = "cluster-id";
const LAST_ERROR: &str = "trouble";
/// Beside the segments: the offsets after the log's start that must not be sent again, and their CRC-32C.
const SETTLED: &str = "settled";

/// Space comes back a segment at a time, so a small spool gets small ones.
const MIN_SEGMENTS: u64 = 8;
const MAX_SEGMENT_BYTES: u64 = 64 << 20;

/// The bytes that count against the size limit.
pub(super) struct Size {
    pub total: u64,
    pub dead_letters: u64,
}

pub(super) struct Store {
    folder: Folder,
    pub log: Log,
    pub dead_letters: DeadLetters,
    pub reserve: Reserve,
}

impl Store {
    pub fn open(disk: impl Storage + Clone, dir: &Path, max_bytes: u64) -> Result<Self> {
        let folder = Folder::open(disk.clone(), dir, FORMAT).map_err(failed)?;
        let store = Self::new(disk, folder, (max_bytes / MIN_SEGMENTS).min(MAX_SEGMENT_BYTES))?;
        // A killed process leaves records that were never synced, and nothing may be in Kafka that is not on disk.
        store.log.sync().map_err(failed)?;
        // Offsets that a damaged log has lost will be given out again, to records that are not settled.
        store.set_settled(&store.settled()?)?;
        store.reserve.top_up();
        Ok(store)
    }

    pub fn inspect(dir: &Path) -> Result<Self> {
        let folder = Folder::inspect(Disk::Synced, dir, FORMAT).map_err(failed)?;
        if folder.read(FORMAT_FILE).map_err(failed)?.is_none() {
            return Err(Error::new(ErrorKind::Disk, format!("{} holds no spool", dir.display())));
        }
        Self::new(Disk::Synced, folder, MAX_SEGMENT_BYTES)
    }

    fn new(disk: impl Storage, folder: Folder, segment_bytes: u64) -> Result<Self> {
        let log = Log::open(folder.child(RECORDS), eilbote_log::Options { segment_bytes }).map_err(failed)?;
        let disk = Arc::new(disk);
        let reserve = Reserve::new(disk.clone(), folder.path(), segment_bytes);
        Ok(Self { dead_letters: DeadLetters::new(disk, folder.path()), reserve, folder, log })
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn size(&self) -> Result<Size> {
        self.dead_letters.size().map(|dead_letters| Size { total: self.log.size() + dead_letters, dead_letters })
    }

    /// Frees the last segment too, if all of it is delivered. Only the writer may call this.
    pub fn delete_delivered(&self) {
        let end = self.log.end_offset();
        if self.log.start_offset() == end
            && let Err(error) = self.log.roll().and_then(|()| self.log.delete_before(end))
        {
            crate::util::monitor::log(move || tracing::debug!(%error, "delivered records stay on disk for now"));
        }
    }

    /// Records durably that all offsets before `start`, and those in `settled`, must not be sent again.
    ///
    /// A full disk must not stop the draining that empties it, so there it deletes what it can and notes what it can.
    pub fn advance(&self, start: i64, settled: &[i64]) -> Result<()> {
        unless_full(self.log.delete_before(start))?;
        unless_full(self.log.sync().map(drop))?;
        self.set_settled(settled).inspect(|()| self.reserve.top_up())
    }

    fn set_settled(&self, offsets: &[i64]) -> Result<()> {
        let folder = self.log.folder();
        if offsets.is_empty() {
            return folder.remove(SETTLED).map(drop).map_err(failed);
        }
        let mut bytes = Vec::with_capacity(8 * offsets.len() + 4);
        offsets.iter().for_each(|offset| bytes.put_i64(*offset));
        bytes.put_u32(crc_fast::crc32_iscsi(&bytes));
        unless_full(folder.write(SETTLED, &bytes))
    }

    /// The offsets in the log that must not be sent again, in rising order. A damaged list counts as
    /// empty, which only makes duplicates.
    pub fn settled(&self) -> Result<Vec<i64>> {
        let bytes = self.log.folder().read(SETTLED).map_err(failed)?.unwrap_or_default();
        let intact = bytes.split_last_chunk().filter(|(list, crc)| crc_fast::crc32_iscsi(list).to_be_bytes() == **crc);
        let offsets = intact.map_or(&[][..], |(list, _)| list).chunks_exact(8).map(|mut bytes| bytes.get_i64());
        Ok(offsets.filter(|offset| (self.log.start_offset()..self.log.end_offset()).contains(offset)).collect())
    }

    /// What the log has newly found wrong, beyond the torn tail that any crash may leave.
    pub fn take_damage(&self) -> impl Iterator<Item = String> {
        let findings = self.log.take_findings().into_iter();
        findings.filter(|finding| !matches!(finding, Finding::TornTail { .. })).map(|finding| finding.to_string())
    }

    pub fn cluster_id(&self) -> Result<Option<String>> {
        self.line(CLUSTER_ID)
    }

    pub fn set_cluster_id(&self, id: &str) -> Result<()> {
        self.folder.write(CLUSTER_ID, format!("{id}\n").as_bytes()).map_err(failed)
    }

    pub fn last_error(&self) -> Result<Option<String>> {
        self.line(LAST_ERROR)
    }

    /// Writes the error down for other processes, if the disk takes it.
    pub fn set_last_error(&self, error: Option<&Error>) {
        let _ = match error {
            Some(error) => self.folder.write(LAST_ERROR, format!("{error}\n").as_bytes()),
            None => self.folder.remove(LAST_ERROR).map(drop),
        };
    }

    fn line(&self, name: &str) -> Result<Option<String>> {
        Ok(self.folder.read(name).map_err(failed)?.map(|bytes| String::from_utf8_lossy(&bytes).trim().into()))
    }
}

fn unless_full(result: eilbote_log::Result<()>) -> Result<()> {
    result.or_else(|error| if error.is_disk_full() { Ok(()) } else { Err(failed(error)) })
}

pub(super) fn failed(error: eilbote_log::Error) -> Error {
    let (kind, message) = match error.is_disk_full() {
        true => (ErrorKind::SpoolFull, "the spool's disk is full"),
        false => (ErrorKind::Disk, "the spool cannot use its folder"),
    };
    Error::new(kind, message).caused_by(Some(error))
}
