//! Opens a stored segment: cuts a torn tail, sets damage aside and rebuilds indexes.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::index::{Index, Kind};
use crate::scanner::Scanner;
use crate::segment::{Segment, file_name, remove_indexes};
use crate::storage::Access;
use crate::{Folder, Result};

/// Something wrong that a log found in its files.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// The last write before a crash was incomplete, and was cut off. No sync had covered it.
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
        /// The offsets between two segments.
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

/// The file for the `nth` stretch of bad bytes that was found at `offset`.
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
    /// Reports the offsets from `end` to the next segment, unless damage that was reported explains them.
    pub fn check_gap(&mut self, end: i64) -> Result<()> {
        let Some(next) = self.next.filter(|&next| end < next) else { return Ok(()) };
        let reported = self.findings.iter().any(|f| matches!(f, Finding::Damage { offset, .. } if *offset == end));
        if !reported && !self.folder.list()?.contains(&damage_name(end, 1)) {
            self.findings.push(Finding::Missing { path: self.folder.path().into(), offsets: end..next });
        }
        Ok(())
    }

    /// Trusts the stored indexes if they fit the file, and scans only what they do not cover. A segment that fits into
    /// `budget` is checked whole, and uses that much of it up.
    pub fn open(&mut self, budget: &mut u64) -> Result<Segment> {
        let mut scanner = self.scanner()?;
        match self.resume(&mut scanner, budget)? {
            Some(segment) => self.finish(segment, scanner),
            None => self.rebuild(),
        }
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

    fn resume(&self, scanner: &mut Scanner, budget: &mut u64) -> Result<Option<Segment>> {
        let load = |kind| Index::load(self.folder, kind, self.base);
        let (Some(offsets), Some(times)) = (load(Kind::Offset)?, load(Kind::Time)?) else { return Ok(None) };
        let mut segment = Segment::new(self.base);
        let mut tip = segment.tip();
        tip.newest = times.last().unwrap_or(tip.newest);
        if let Some(entry) = offsets.last() {
            let header = scanner.batch(entry.value.into(), self.base)?;
            let Some(header) = header.filter(|header| {
                header.last_offset() == self.base + entry.key && header.max_timestamp <= tip.newest.key
            }) else {
                return Ok(None);
            };
            (tip.size, tip.indexed, tip.end) = (entry.value.into(), entry.value.into(), header.base_offset);
        }
        match budget.checked_sub(scanner.size) {
            None => segment.unchecked = tip.size,
            Some(_) if scanner.follow(0, self.base, |_| ())?.0 < tip.size => return Ok(None),
            Some(left) => *budget = left,
        }
        (segment.offsets, segment.times, *segment.tip.get_mut()) = (offsets, times, tip);
        let (_, end) = scanner.follow(tip.size, tip.end, |header| segment.note(header))?;
        Ok(segment.times.last().is_none_or(|entry| self.base + i64::from(entry.value) < end).then_some(segment))
    }

    /// Deals with whatever follows the last intact batch.
    fn finish(&mut self, segment: Segment, mut scanner: Scanner) -> Result<Segment> {
        let (tip, path) = (segment.tip(), self.folder.path().join(self.name()));
        let bytes = scanner.size - tip.size;
        let damaged = bytes > 0 && (self.next.is_some() || !scanner.is_torn(tip.size, tip.end)?);
        if !self.folder.is_writable() {
            self.findings.extend(damaged.then_some(Finding::Damage { path, offset: tip.end, bytes, kept_in: None }));
            return Ok(segment);
        }
        if damaged {
            self.set_aside(scanner)?;
            return self.rebuild();
        }
        if bytes > 0 {
            let file = segment.writer(self.folder)?;
            file.truncate(tip.size)?;
            file.sync()?;
            self.findings.push(Finding::TornTail { path, bytes });
        }
        if self.next.is_some() && (segment.offsets.has_unstored() || segment.times.last().is_none()) {
            segment.close(self.folder);
        }
        Ok(segment)
    }

    /// Moves each stretch of bad bytes to a file of its own, and then replaces the segment with the rest.
    fn set_aside(&mut self, mut scanner: Scanner) -> Result<()> {
        let (mut intact, mut next) = (Vec::new(), Some((0, self.base)));
        while let Some((start, floor)) = next {
            let (bad, offset) = scanner.follow(start, floor, |_| ())?;
            intact.push(start..bad);
            next = scanner.next_intact(bad, offset..i64::MAX)?.map(|(start, header)| (start, header.base_offset));
            let damage = bad..next.map_or(scanner.size, |(start, _)| start);
            if !damage.is_empty() {
                let name = self.unused_name(offset)?;
                self.folder.replace(&name, |file| scanner.copy(std::slice::from_ref(&damage), file))?;
                let (path, kept_in) = (self.folder.path().join(self.name()), Some(self.folder.path().join(name)));
                self.findings.push(Finding::Damage { path, offset, bytes: damage.end - bad, kept_in });
            }
        }
        remove_indexes(self.folder, self.base)?;
        self.folder.sync()?;
        self.folder.replace(&self.name(), |file| scanner.copy(&intact, file))
    }

    fn unused_name(&self, offset: i64) -> Result<String> {
        let taken = self.folder.list()?;
        let mut names = (1..).map(|attempt| damage_name(offset, attempt));
        Ok(names.find(|name| !taken.contains(name)).unwrap_or_default())
    }
}
