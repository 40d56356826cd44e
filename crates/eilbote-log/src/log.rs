//! The log: opening, appending, syncing and deleting. Reading is in [`read`](crate::read).

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use eilbote_wire::batch::{Batch, Header};
use parking_lot::Mutex;

use crate::error::if_found;
use crate::recovery::Recovery;
use crate::segment::{Segment, file_name, parse_file_name, remove_indexes};
use crate::segments::Segments;
use crate::storage::Access;
use crate::{Error, Finding, Folder, Result};

/// The largest batch that a log holds.
pub const MAX_BATCH_BYTES: usize = 256 << 20;

/// So much of a log is checked when it is opened. In the rest, each batch is checked when it is read.
const CHECKED_AT_OPEN: u64 = 1 << 20;

/// A sync stores the indexes once they lag this far behind, which bounds the scan after a crash.
const INDEX_LAG_BYTES: u64 = 16 << 20;

/// The suffix of the empty file whose name is the first offset. Renaming it takes no space on a full disk.
const START: &str = "start";

/// How a log is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Options {
    /// A new segment starts before one would pass this size. Space is freed a segment at a time. At most 2 GiB counts.
    pub segment_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { segment_bytes: 1 << 30 }
    }
}

/// What a log has to keep. The default keeps everything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Retention {
    /// Old segments may go as long as this many bytes remain.
    pub bytes: Option<u64>,
    /// Old segments may go if all their timestamps, in milliseconds, are before this. One without any timestamp goes
    /// with the next that has one.
    pub since: Option<i64>,
}

/// An append-only sequence of record batches, in which each record has an offset.
///
/// Threads share it by reference. Appends take turns; reads and syncs go on beside them. Dropping it syncs.
#[derive(Debug)]
pub struct Log {
    pub(crate) folder: Folder,
    pub(crate) segments: Segments,
    start: AtomicI64,
    end: AtomicI64,
    /// Taken before `synced` by those who need both.
    writer: Mutex<Writer>,
    synced: Mutex<Synced>,
    findings: Mutex<Vec<Finding>>,
    halted: OnceLock<String>,
}

#[derive(Debug)]
struct Writer {
    options: Options,
    /// `None` until the next append starts a segment.
    active: Option<Arc<Segment>>,
    /// The offset that the start file is named after.
    start_file: Option<i64>,
}

#[derive(Debug, Default)]
struct Synced {
    /// Every record before this offset is durable.
    end: i64,
    /// The last segment's base and size when its indexes were stored.
    indexed: (i64, u64),
    /// Whether the folder's list of files is known to be durable.
    folder: bool,
}

impl Log {
    /// Opens the log in `folder`, repairing what a crash left; see [`take_findings`](Self::take_findings). A new log
    /// creates no file before its first append.
    pub fn open(folder: Folder, options: Options) -> Result<Self> {
        let names = folder.list()?;
        let named = |suffix| names.iter().filter_map(move |name| parse_file_name(name, suffix));
        let (stored, start_file) = (named("log").collect::<BTreeSet<_>>(), named(START).max());
        // We delete a segment's indexes first, so an index without its segment means that somebody else removed that.
        let bases: BTreeSet<_> = named("index").chain(stored.iter().copied()).collect();
        let (segments, mut findings, mut budget) = (Segments::default(), Vec::new(), CHECKED_AT_OPEN);
        for &base in &bases {
            let next = bases.range(base + 1..).next().copied();
            let mut recovery = Recovery { folder: &folder, base, next, findings: &mut findings };
            let start = start_file.unwrap_or(0);
            let segment = if stored.contains(&base) { recovery.open(start, &mut budget) } else { recovery.lost(start) };
            // Beside a writer, a segment may be deleted between listing and opening.
            if let Some(segment) = if_found(segment)? {
                segments.put(segment);
            }
        }
        let start = start_file.max(segments.iter().next().map(|first| first.base)).unwrap_or(0);
        let active = segments.last();
        let log = Self {
            folder,
            segments,
            start: start.into(),
            end: active.as_ref().map_or(start, |last| last.extent().end.max(start)).into(),
            writer: Mutex::new(Writer { options, active, start_file }),
            synced: Mutex::default(),
            findings: Mutex::default(),
            halted: OnceLock::new(),
        };
        log.report(findings);
        Ok(log)
    }

    /// The folder it lives in, which may hold other small files too.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Changes the options for later appends.
    pub fn set_options(&self, options: Options) {
        self.writer.lock().options = options;
    }

    /// The first offset that was not deleted.
    pub fn start_offset(&self) -> i64 {
        self.start.load(Ordering::Acquire)
    }

    /// The offset that the next record gets.
    pub fn end_offset(&self) -> i64 {
        self.end.load(Ordering::Acquire)
    }

    /// The bytes in its segments. Indexes add at most half a percent.
    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.extent().size).sum()
    }

    /// What was found wrong since the last call, on opening or reading. Each finding also goes to `tracing`.
    pub fn take_findings(&self) -> Vec<Finding> {
        std::mem::take(&mut self.findings.lock())
    }

    fn report(&self, findings: Vec<Finding>) {
        findings.iter().for_each(|finding| tracing::warn!("{finding}"));
        self.findings.lock().extend(findings);
    }

    /// Appends one whole batch, whose checksum the caller vouches for, and returns its first record's offset.
    ///
    /// Readers see it at once. It survives the death of the process, and after [`sync`](Self::sync) a power cut. On an
    /// error, such as a full disk, the log is as it was.
    pub fn append(&self, batch: &[u8]) -> Result<i64> {
        self.append_in_epoch(batch, 0)
    }

    /// Like [`append`](Self::append), and stamps the batch with a leader epoch.
    pub fn append_in_epoch(&self, batch: &[u8], leader_epoch: i32) -> Result<i64> {
        let mut header = check(batch)?;
        let mut writer = self.writer.lock();
        self.check_health()?;
        header.base_offset = self.end_offset();
        let segment = self.segment_for(&mut writer, &header)?;
        let (file, position) = (segment.writer(&self.folder)?, segment.extent().size);

        let front = [&header.base_offset.to_be_bytes(), &batch[8..12], &leader_epoch.to_be_bytes()];
        if let Err(error) = file.write_at(position, &[front[0], front[1], front[2], &batch[16..]]) {
            self.halt_on_error(file.truncate(position))?;
            return Err(error);
        }
        segment.note(&header);
        self.end.store(header.last_offset() + 1, Ordering::Release);
        Ok(header.base_offset)
    }

    fn segment_for(&self, writer: &mut Writer, header: &Header) -> Result<Arc<Segment>> {
        if let Some(active) = &writer.active {
            let size = active.extent().size;
            let fits =
                size == 0 || size + header.batch_len() as u64 <= writer.options.segment_bytes.min(i32::MAX as u64);
            if fits && header.last_offset() - active.base <= i32::MAX.into() {
                return Ok(active.clone());
            }
            self.seal(writer)?;
        }
        let segment = Segment::new(header.base_offset);
        self.folder.create()?;
        remove_indexes(&self.folder, segment.base)?;
        segment.writer(&self.folder)?;
        self.synced.lock().folder = false;
        Ok(writer.active.insert(self.segments.put(segment)).clone())
    }

    /// Ends the current segment, so that [`delete_before`](Self::delete_before) can free all that was written so far.
    pub fn roll(&self) -> Result<()> {
        self.seal(&mut self.writer.lock())
    }

    /// A segment is durable before the next one exists, so that a power cut leaves no hole.
    fn seal(&self, writer: &mut Writer) -> Result<()> {
        if let Some(active) = writer.active.as_ref().filter(|active| active.extent().size > 0) {
            let mut synced = self.synced.lock();
            self.sync_locked(&mut synced)?;
            active.close(&self.folder);
            writer.active = None;
        }
        Ok(())
    }

    /// Makes all earlier appends and deletions survive a power cut, and returns an offset before which all is durable.
    pub fn sync(&self) -> Result<i64> {
        let mut synced = self.synced.lock();
        self.sync_locked(&mut synced).map(|()| synced.end)
    }

    /// Makes the records before `offset` survive a power cut. Callers that wait together share one sync.
    pub fn sync_before(&self, offset: i64) -> Result<()> {
        let mut synced = self.synced.lock();
        if synced.end < offset { self.sync_locked(&mut synced) } else { Ok(()) }
    }

    fn sync_locked(&self, synced: &mut Synced) -> Result<()> {
        self.check_health()?;
        let end = self.end_offset();
        if let Some(last) = self.segments.last().filter(|_| synced.end < end) {
            let extent = last.extent();
            self.halt_on_error(last.writer(&self.folder)?.sync())?;
            if extent.size >= INDEX_LAG_BYTES + if synced.indexed.0 == last.base { synced.indexed.1 } else { 0 } {
                last.store_indexes(&self.folder, extent);
                synced.indexed = (last.base, extent.size);
            }
        }
        if !synced.folder && end > 0 {
            self.folder.sync()?;
        }
        (synced.end, synced.folder) = (end, true);
        Ok(())
    }

    /// Fails if the log takes no records: it is only inspected, or [halted](Error::Halted).
    pub fn check_health(&self) -> Result<()> {
        self.folder.writable()?;
        let halted = |cause: &String| Err(Error::Halted { path: self.folder.path().into(), cause: cause.clone() });
        self.halted.get().map_or(Ok(()), halted)
    }

    fn halt_on_error(&self, result: Result<()>) -> Result<()> {
        result.inspect_err(|error| drop(self.halted.set(error.to_string())))
    }

    /// Moves the start up to `offset`, and removes the finished segments before it. This needs no free space.
    ///
    /// The new start survives the death of the process, and after [`sync`](Self::sync) a power cut.
    pub fn delete_before(&self, offset: i64) -> Result<()> {
        self.folder.writable()?;
        let mut writer = self.writer.lock();
        let mut synced = self.synced.lock();
        let start = offset.clamp(self.start_offset(), self.end_offset());
        self.start.store(start, Ordering::Release);
        let is_active = |segment: &Segment| writer.active.as_ref().is_some_and(|active| active.base == segment.base);

        let old: Vec<_> =
            self.segments.iter().take_while(|segment| segment.extent().end <= start && !is_active(segment)).collect();

        // The last one waits for the start file, without which an empty log would begin again at offset 0.
        let (others, last) = old.split_at(old.partition_point(|segment| self.segments.after(segment.base).is_some()));
        others.iter().try_for_each(|segment| self.remove(segment))?;
        if start > writer.start_file.unwrap_or(0) {
            match writer.start_file {
                Some(old) => self.folder.rename(&file_name(old, START), &file_name(start, START))?,
                None => drop(self.folder.file(&file_name(start, START), Access::Write)?),
            }
            (writer.start_file, synced.folder) = (Some(start), false);
        }
        last.iter().try_for_each(|segment| self.folder.sync().and_then(|()| self.remove(segment)))
    }

    fn remove(&self, segment: &Segment) -> Result<()> {
        remove_indexes(&self.folder, segment.base)?;
        self.folder.remove(&file_name(segment.base, "log"))?;
        self.segments.remove(segment);
        Ok(())
    }

    /// The offset before which whole segments have outlived `retention`, for [`delete_before`](Self::delete_before).
    pub fn expired_before(&self, retention: Retention) -> i64 {
        let (mut remaining, mut before) = (self.size(), self.start_offset());
        for extent in self.segments.iter().map(|segment| segment.extent()) {
            remaining = remaining.saturating_sub(extent.size);
            let too_old = retention.since.is_some_and(|since| (0..since).contains(&extent.newest.key));
            if too_old || retention.bytes.is_some_and(|bytes| remaining >= bytes) {
                before = before.max(extent.end);
            } else if extent.newest.key >= 0 {
                break;
            }
        }
        before
    }

    /// Replaces a segment in which a reader met damage with what is intact of it.
    pub(crate) fn repair(&self, segment: &Arc<Segment>) -> Result<()> {
        let mut writer = self.writer.lock();
        let mut synced = self.synced.lock();
        if !self.segments.get(segment.base).is_some_and(|current| Arc::ptr_eq(&current, segment)) {
            return Ok(());
        }
        self.sync_locked(&mut synced)?;
        let next = self.segments.after(segment.base).map(|next| next.base);
        let mut findings = Vec::new();
        let repaired = Recovery { folder: &self.folder, base: segment.base, next, findings: &mut findings }.rebuild();
        self.report(findings);
        if next.is_none() && repaired.is_err() {
            // The file that appends went to may have been replaced.
            writer.active = None;
        }
        let repaired = self.segments.put(repaired?);
        if let Some(active) = writer.active.as_mut().filter(|active| active.base == segment.base) {
            *active = repaired;
        }
        Ok(())
    }

    /// Deletes the log's folder. Later appends fail, while slices that were handed out stay readable.
    pub fn destroy(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let _synced = self.synced.lock();
        let _ = self.halted.set("the log was deleted".into());
        writer.active = None;
        self.segments.iter().for_each(|segment| self.segments.remove(&segment));
        self.folder.remove_all()
    }
}

fn check(mut batch: &[u8]) -> Result<Header> {
    let header = Batch::take(&mut batch)?.header;
    if header.batch_len() > MAX_BATCH_BYTES {
        return Err(eilbote_wire::Error::TooLarge(MAX_BATCH_BYTES).into());
    }
    if !batch.is_empty() || header.last_offset_delta < 0 {
        return Err(eilbote_wire::Error::Malformed("expected exactly one batch with at least one record").into());
    }
    Ok(header)
}

impl Drop for Log {
    fn drop(&mut self) {
        let active = self.writer.get_mut().active.as_ref();
        let changed = active.is_some_and(|active| active.is_being_written() || active.offsets.has_unstored());
        if changed
            && self.check_health().is_ok()
            && let Err(error) = self.roll()
        {
            tracing::warn!(%error, "a log could not be synced when it closed");
        }
    }
}
