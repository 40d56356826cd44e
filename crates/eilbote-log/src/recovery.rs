//! Opens a stored segment: cuts a torn tail, sets damage aside and rebuilds indexes.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::index::{Index, Kind};
use crate::scanner::{Region, Scanner};
use crate::segment::{Segment, file_name, remove_indexes};
use crate::storage::Access;
use crate::{Folder, Result};

/// Something wrong that a log found in its files.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// The last write before a crash was incomplete, and was cut off.
    TornTail {
        /// The segment.
        path: PathBuf,
        /// How much was cut off.
        bytes: u64,
    },
    /// Bytes are no longer as they were written. Their records are missing from the log; all others keep their offsets.
    Damage {
        /// The segment.
        path: PathBuf,
        /// The first missing offset.
        offset: i64,
        /// How many bytes are bad.
        bytes: u64,
        /// The file that holds them now; `None` if the log is only inspected.
        kept_in: Option<PathBuf>,
    },
    /// No segment holds these offsets: one was removed or cut from outside, or Kafka compacted them away.
    Missing {
        /// The log's folder.
        path: PathBuf,
        /// The offsets between two segments. Behind the last they are those that its index names, so more may be gone,
        /// and they are given out again.
        offsets: Range<i64>,
    },
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TornTail { path, bytes } => {
                write!(f, "{}: cut off {bytes} bytes of an unfinished write", path.display())
            }
            Self::Missing { path, offsets } => {
                write!(f, "{}: no segment holds the offsets {} to {}", path.display(), offsets.start, offsets.end - 1)
            }
            Self::Damage { path, offset, bytes, kept_in } => {
                write!(f, "{}: {bytes} bytes are damaged, so records are missing at offset {offset}", path.display())?;
                kept_in.iter().try_for_each(|file| write!(f, "; the bytes were set aside in {}", file.display()))
            }
        }
    }
}

/// The file for the `nth` run of bad bytes that was found at `offset`.
fn damage_name(offset: i64, nth: u32) -> String {
    file_name(offset, &format!("{nth}.damaged"))
}

/// The recovery of the segment at `base`.
pub(crate) struct Recovery<'a> {
    pub folder: &'a Folder,
    pub base: i64,
    /// The next segment's base. Only the last segment can have a torn tail.
    pub next: Option<i64>,
    pub findings: &'a mut Vec<Finding>,
}

impl Recovery<'_> {
    /// Trusts the stored indexes if they fit the file, and scans only what they do not cover. A segment that fits into
    /// `budget` is checked whole, and uses that much of it up. Offsets before `start` are not reported as missing.
    pub fn open(&mut self, start: i64, budget: &mut u64) -> Result<Segment> {
        // Beside a writer, an index that is read later could be ahead of the file's size.
        let offsets = Index::load(self.folder, Kind::Offset, self.base)?;
        let (indexed, mut scanner) = (offsets.as_ref().and_then(Index::last), self.scanner()?);
        let segment = match self.resume(offsets, &mut scanner, budget)? {
            Some(segment) => self.finish(segment, scanner),
            None => self.rebuild(),
        }?;
        // Only synced batches are indexed. An index has no checksum, so offset and position must both lie outside.
        let extent = segment.extent();
        let cut_off = indexed.filter(|entry| u64::from(entry.value) >= extent.size);
        self.check_gap(extent.end.max(start), cut_off.map_or(0, |entry| self.base + entry.key + 1))?;
        Ok(segment)
    }

    /// Puts an empty segment in the place of one of which only indexes are left, so that offsets do not run back.
    pub fn lost(&mut self, start: i64) -> Result<Segment> {
        // Beside a writer that is deleting the segment, the index is gone by now.
        self.folder.file(&Kind::Offset.file_name(self.base), Access::Read)?;
        let indexed = Index::load(self.folder, Kind::Offset, self.base)?.and_then(|offsets| offsets.last());
        self.check_gap(self.base.max(start), self.base + indexed.map_or(0, |entry| entry.key) + 1)?;
        if !self.folder.is_writable() {
            return Ok(Segment::new(self.base));
        }
        self.folder.file(&self.name(), Access::Write)?;
        self.rebuild()
    }

    /// Reports the offsets from `end` to the next segment, or in the last to `promised`, unless damage explains them.
    fn check_gap(&mut self, end: i64, promised: i64) -> Result<()> {
        let offsets = end..self.next.unwrap_or(promised);
        let reported = || self.findings.iter().any(|f| matches!(f, Finding::Damage { offset, .. } if *offset == end));
        if !offsets.is_empty() && !reported() && !self.folder.list()?.contains(&damage_name(end, 1)) {
            self.findings.push(Finding::Missing { path: self.folder.path().into(), offsets });
        }
        Ok(())
    }

    /// Checks every batch and makes new indexes.
    pub fn rebuild(&mut self) -> Result<Segment> {
        if self.folder.is_writable() && remove_indexes(self.folder, self.base)? {
            self.folder.sync()?;
        }
        let (segment, mut scanner) = (Segment::new(self.base), self.scanner()?);
        scanner.follow(0, self.base, |header| segment.note(header))?;
        self.finish(segment, scanner)
    }

    fn name(&self) -> String {
        file_name(self.base, "log")
    }

    fn scanner(&self) -> Result<Scanner> {
        let ceiling = self.next.unwrap_or(i64::MAX).min(self.base + i64::from(i32::MAX) + 1);
        Scanner::new(self.folder.file(&self.name(), Access::Read)?, ceiling)
    }

    fn resume(&self, offsets: Option<Index>, scanner: &mut Scanner, budget: &mut u64) -> Result<Option<Segment>> {
        let Some((offsets, times)) = offsets.zip(Index::load(self.folder, Kind::Time, self.base)?) else {
            return Ok(None);
        };
        let mut segment = Segment::new(self.base);
        let mut extent = segment.extent();
        extent.newest = times.last().unwrap_or(extent.newest);
        if let Some(entry) = offsets.last() {
            let header = scanner.batch(entry.value.into(), self.base)?;
            let Some(header) = header.filter(|header| {
                header.last_offset() == self.base + entry.key && header.max_timestamp <= extent.newest.key
            }) else {
                return Ok(None);
            };
            (extent.size, extent.indexed, extent.end) = (entry.value.into(), entry.value.into(), header.base_offset);
        }
        match budget.checked_sub(scanner.size) {
            None => segment.unchecked = extent.size,
            Some(_) if scanner.follow(0, self.base, |_| ())?.0 < extent.size => return Ok(None),
            Some(left) => *budget = left,
        }
        (segment.offsets, segment.times, *segment.extent.get_mut()) = (offsets, times, extent);
        let (_, end) = scanner.follow(extent.size, extent.end, |header| segment.note(header))?;
        Ok(segment.times.last().is_none_or(|entry| self.base + i64::from(entry.value) < end).then_some(segment))
    }

    /// Deals with whatever follows the last intact batch.
    fn finish(&mut self, mut segment: Segment, mut scanner: Scanner) -> Result<Segment> {
        let (extent, path) = (segment.extent(), self.folder.path().join(self.name()));
        let bytes = scanner.size - extent.size;
        let damaged = bytes > 0 && (self.next.is_some() || !scanner.is_torn(extent.size, extent.end)?);
        if !self.folder.is_writable() {
            if damaged {
                self.look_past_damage(&mut segment, scanner)?;
            }
            return Ok(segment);
        }
        if damaged {
            self.set_aside(scanner)?;
            return self.rebuild();
        }
        if bytes > 0 {
            let file = segment.writer(self.folder)?;
            file.truncate(extent.size)?;
            file.sync()?;
            self.findings.push(Finding::TornTail { path, bytes });
        }
        if self.next.is_some() && (segment.offsets.has_unstored() || segment.times.last().is_none()) {
            segment.close(self.folder);
        }
        Ok(segment)
    }

    /// Moves each run of bad bytes to a file of its own, and then replaces the segment with the rest.
    fn set_aside(&mut self, mut scanner: Scanner) -> Result<()> {
        let regions = scanner.scan_regions(self.base)?;
        for region in regions.iter().filter(|region| !region.bad.is_empty()) {
            let name = self.unused_name(region.end)?;
            self.folder.replace(&name, |file| scanner.copy([region.bad.clone()], file))?;
            self.report(region, Some(self.folder.path().join(name)));
        }
        remove_indexes(self.folder, self.base)?;
        self.folder.sync()?;
        self.folder.replace(&self.name(), |file| scanner.copy(regions.iter().map(|it| it.intact.clone()), file))
    }

    /// Leaves the bad bytes where they are, and counts the batches behind them too.
    fn look_past_damage(&mut self, segment: &mut Segment, mut scanner: Scanner) -> Result<()> {
        for region in scanner.scan_regions(self.base)? {
            let extent = segment.extent.get_mut();
            (extent.size, extent.end) = (region.intact.end, region.end);
            if !region.bad.is_empty() {
                self.report(&region, None);
            }
        }
        Ok(())
    }

    fn report(&mut self, Region { end, bad, .. }: &Region, kept_in: Option<PathBuf>) {
        let path = self.folder.path().join(self.name());
        self.findings.push(Finding::Damage { path, offset: *end, bytes: bad.end - bad.start, kept_in });
    }

    fn unused_name(&self, offset: i64) -> Result<String> {
        let taken = self.folder.list()?;
        let mut names = (1..).map(|attempt| damage_name(offset, attempt));
        Ok(names.find(|name| !taken.contains(name)).unwrap_or_default())
    }
}
