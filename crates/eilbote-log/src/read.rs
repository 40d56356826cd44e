//! Reading a log: by offset, by time, and straight into a socket.

use std::io::{self, Write};
use std::net::TcpStream;
use std::ops::Range;

use eilbote_wire::batch::{Batch, HEADER_LEN, Header};

use crate::folder::Handle;
use crate::index::Entry;
use crate::scanner::{READ_AHEAD, Scanner};
use crate::segment::Segment;
use crate::{Error, Folder, Log, MAX_BATCH_BYTES, Result};

/// Whole batches that were read and match their checksums.
#[derive(Debug, Clone, Default)]
pub struct Chunk {
    /// The batches, back to back. The first may begin before the offset that was asked for.
    pub bytes: Vec<u8>,
    /// Where to read on.
    pub next_offset: i64,
}

impl Chunk {
    /// Whether the end of the log was reached.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The batches, in order.
    pub fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || Batch::take(&mut rest).ok())
    }
}

/// Whole batches in a segment's file, not yet read. They stay readable even if the segment is deleted.
#[derive(Debug, Clone)]
pub struct Slice {
    file: Handle,
    bytes: Range<u64>,
    offsets: Range<i64>,
}

/// A record that was found by its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// Its offset.
    pub offset: i64,
    /// Its timestamp, in milliseconds.
    pub timestamp: i64,
}

impl Slice {
    /// Its length in bytes.
    pub fn size(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }

    /// The offset behind its last batch.
    pub fn next_offset(&self) -> i64 {
        self.offsets.end
    }

    fn read(&self) -> Result<Chunk> {
        let mut chunk = Chunk { bytes: vec![0; self.size()], next_offset: self.offsets.end };
        self.file.read_at(self.bytes.start, &mut chunk.bytes)?;
        let (mut position, mut floor) = (self.bytes.start, self.offsets.start);
        for batch in chunk.batches() {
            if batch.header.base_offset < floor || batch.verify().is_err() {
                break;
            }
            (position, floor) = (position + batch.bytes.len() as u64, batch.header.last_offset().saturating_add(1));
        }
        if position == self.bytes.end { Ok(chunk) } else { Err(self.file.damaged(position)) }
    }

    /// Checks the batches without holding them all in memory.
    fn verify(&self) -> Result<()> {
        let mut scanner = Scanner::up_to(self.bytes.end, self.file.clone(), self.offsets.end);
        let (position, _) = scanner.follow(self.bytes.start, self.offsets.start, |_| ())?;
        if position == self.bytes.end { Ok(()) } else { Err(self.file.damaged(position)) }
    }

    /// Writes the batches to a blocking socket; on Linux without copying them through this process. There a
    /// closed socket raises `SIGPIPE`, which a Rust program ignores unless it has asked for it.
    pub fn send_to(&self, socket: &TcpStream) -> io::Result<()> {
        self.send_part_to(socket, 0..self.size())
    }

    /// Like [`send_to`](Self::send_to), for those of its bytes that are in `part`.
    pub fn send_part_to(&self, mut socket: &TcpStream, part: Range<usize>) -> io::Result<()> {
        let [start, end] = [part.start, part.end].map(|at| self.bytes.start + at.min(self.size()) as u64);
        #[cfg(target_os = "linux")]
        if let Some(file) = self.file.file.as_std() {
            let mut position = start;
            while position < end {
                let left = (end - position) as usize;
                let sent = rustix::fs::sendfile(socket, file, Some(&mut position), left);
                crate::storage::progress(sent.map_err(Into::into), io::ErrorKind::UnexpectedEof)?;
            }
            return Ok(());
        }
        let mut buffer = vec![0; part.len().min(READ_AHEAD)];
        for position in (start..end).step_by(READ_AHEAD) {
            let piece = &mut buffer[..READ_AHEAD.min((end - position) as usize)];
            self.file.read_at(position, piece).map_err(io::Error::other)?;
            socket.write_all(piece)?;
        }
        Ok(())
    }
}

impl Log {
    /// Reads whole batches from the one that holds `offset`: at least one, and no more than `max_bytes` if several.
    /// The chunk is empty at the end of the log. Damage is [set aside](Self::take_findings) and skipped.
    pub fn read(&self, offset: i64, max_bytes: usize) -> Result<Chunk> {
        let end = self.end_offset();
        let chunk =
            self.search(offset, |cursor| cursor.slice(offset..end, max_bytes)?.map(|s| s.read()).transpose())?;
        Ok(chunk.unwrap_or(Chunk { bytes: Vec::new(), next_offset: end.max(offset) }))
    }

    /// Like [`read`](Self::read) for the batches that start before `offsets.end`, but leaves them in their file. Only
    /// batches that an earlier process wrote are checked.
    pub fn slice(&self, offsets: Range<i64>, max_bytes: usize) -> Result<Option<Slice>> {
        self.search(offsets.start, |cursor| {
            let slice = cursor.slice(offsets.clone(), max_bytes)?;
            slice
                .as_ref()
                .filter(|slice| slice.bytes.start < cursor.segment.unchecked)
                .map(Slice::verify)
                .transpose()?;
            Ok(slice)
        })
    }

    /// The first record whose timestamp is `timestamp` or later.
    pub fn find_time(&self, timestamp: i64) -> Result<Option<Stamp>> {
        let start = self.start_offset();
        self.search(start, |cursor| cursor.find_time(timestamp, start))
    }

    /// The greatest timestamp in its segments.
    pub fn max_timestamp(&self) -> Option<i64> {
        self.segments.iter().map(|segment| segment.extent().newest.key).max().filter(|&newest| newest >= 0)
    }

    /// Searches the segments in turn, from the one that holds `offset`, and repairs those that prove damaged.
    fn search<T>(&self, offset: i64, ask: impl Fn(&Cursor) -> Result<Option<T>>) -> Result<Option<T>> {
        self.check_range(offset)?;
        let mut next = self.segments.holding(offset);
        while let Some(segment) = next {
            // Look up the next segment first. Otherwise this one could grow and roll after we have searched it,
            // and we would miss its new batches.
            next = self.segments.after(segment.base);
            let ask = |segment: &Segment| ask(&Cursor { folder: &self.folder, segment });
            let answer = match ask(&segment) {
                Err(error) if error.is_not_found() || matches!(error, Error::Damaged { .. }) => {
                    self.check_range(offset)?;
                    if !self.folder.is_writable() {
                        return Err(error);
                    }
                    self.repair(&segment)?;
                    self.segments.get(segment.base).map_or(Ok(None), |repaired| ask(&repaired))?
                }
                answer => answer?,
            };
            if answer.is_some() {
                // A deletion meanwhile must not look like a gap.
                return self.check_range(offset).map(|()| answer);
            }
        }
        self.check_range(offset).map(|()| None)
    }

    fn check_range(&self, offset: i64) -> Result<()> {
        let (start, end) = (self.start_offset(), self.end_offset());
        if (start..=end).contains(&offset) { Ok(()) } else { Err(Error::OutOfRange { offset, start, end }) }
    }
}

/// Finds batches in one segment.
struct Cursor<'a> {
    folder: &'a Folder,
    segment: &'a Segment,
}

impl Cursor<'_> {
    /// The batches' positions and headers, from the last index entry that is `before` a target up to the byte `size`.
    fn walk<'a>(
        &self,
        file: &'a Handle,
        size: u64,
        before: impl Fn(&Entry) -> bool,
    ) -> Result<impl Iterator<Item = Result<(u64, Header)>> + 'a> {
        let (entry, _) = self.segment.offsets.split(self.folder, |entry| before(entry) && size > entry.value.into())?;
        let mut position = entry.map_or(0, |entry| entry.value.into());
        let mut indexed = entry.map(|entry| self.segment.base + entry.key);
        let (mut floor, ceiling) = (self.segment.base, self.segment.extent().end);
        let mut next = move |position: u64| {
            let mut bytes = [0; HEADER_LEN];
            file.read_at(position, &mut bytes)?;
            let header = Header::parse(&bytes).ok().filter(|header| {
                indexed.take().is_none_or(|offset| offset == header.last_offset())
                    && (floor..=header.last_offset()).contains(&header.base_offset)
                    && header.last_offset() < ceiling
                    && position + header.batch_len() as u64 <= size
            });
            header.inspect(|header| floor = header.last_offset() + 1).ok_or_else(|| file.damaged(position))
        };
        Ok(std::iter::from_fn(move || {
            let (at, header) = (position, (position < size).then(|| next(position))?);
            position = header.as_ref().map_or(size, |header| at + header.batch_len() as u64);
            Some(header.map(|header| (at, header)))
        }))
    }

    /// The first batch that reaches `offset`. The segment is damaged if it has none.
    fn batch_from(&self, file: &Handle, size: u64, offset: i64) -> Result<(u64, Header)> {
        let mut batches = self.walk(file, size, |entry| self.segment.base + entry.key <= offset)?;
        let first = batches.find(|batch| !matches!(batch, Ok((_, header)) if header.last_offset() < offset));
        first.unwrap_or_else(|| Err(file.damaged(size)))
    }

    fn slice(&self, offsets: Range<i64>, max_bytes: usize) -> Result<Option<Slice>> {
        let (base, extent) = (self.segment.base, self.segment.extent());
        if offsets.is_empty() || extent.end <= offsets.start {
            return Ok(None);
        }
        let file = self.segment.reader(self.folder)?;
        let (start, first) = self.batch_from(&file, extent.size, offsets.start)?;
        if first.base_offset >= offsets.end {
            return Ok(None);
        }

        let limit = start.saturating_add(max_bytes.max(first.batch_len()) as u64);
        let mut end = (start + first.batch_len() as u64, first.last_offset() + 1);
        if extent.size <= limit && extent.end <= offsets.end {
            end = (extent.size, extent.end);
        } else {
            // One entry early, since the batch of the last entry below the limit may itself reach past it.
            let below = |entry: &Entry| u64::from(entry.value) < limit && base + entry.key < offsets.end;
            let last = self.segment.offsets.split(self.folder, below)?.0.map_or(0, |entry| entry.value);
            for batch in self.walk(&file, extent.size, |entry| entry.value < last)? {
                let (position, header) = batch?;
                let behind = position + header.batch_len() as u64;
                if behind > limit || header.base_offset >= offsets.end {
                    break;
                }
                end = end.max((behind, header.last_offset() + 1));
            }
        }
        Ok(Some(Slice { file: file.clone(), bytes: start..end.0, offsets: first.base_offset..end.1 }))
    }

    fn find_time(&self, timestamp: i64, start: i64) -> Result<Option<Stamp>> {
        let (base, extent) = (self.segment.base, self.segment.extent());
        if extent.newest.key < timestamp {
            return Ok(None);
        }
        let (early, late) = self.segment.times.split(self.folder, |entry| entry.key < timestamp)?;
        let (file, size) = (self.segment.reader(self.folder)?, self.segment.extent().size);
        // An index has no checksum, so the two entries that decide are checked against their batches.
        for entry in early.iter().chain(&late) {
            let offset = base + i64::from(entry.value);
            let (position, header) = self.batch_from(&file, size, offset)?;
            if (header.last_offset(), header.max_timestamp) != (offset, entry.key) {
                return Err(file.damaged(position));
            }
        }
        // Both indexes grow together, so no match lies before the offset entry that precedes the matching time entry.
        let from = i64::from(late.unwrap_or(extent.newest).value).max(start - base);
        for batch in self.walk(&file, extent.size, |entry| entry.key < from)? {
            let (position, header) = batch?;
            if header.max_timestamp >= timestamp && header.last_offset() >= start {
                let (bytes, offsets) = (position..position + header.batch_len() as u64, header.base_offset..extent.end);
                let chunk = Slice { file: file.clone(), bytes, offsets }.read()?;
                if let Some(hit) = first_record_since(Batch { header, bytes: &chunk.bytes }, timestamp, start)? {
                    return Ok(Some(hit));
                }
            }
        }
        Ok(None)
    }
}

fn first_record_since(batch: Batch, timestamp: i64, start: i64) -> Result<Option<Stamp>> {
    for record in batch.records(&mut Vec::new(), MAX_BATCH_BYTES)? {
        let position = record?.position;
        let offset = batch.header.base_offset + i64::from(position.offset_delta);
        let hit = Stamp { offset, timestamp: batch.header.timestamp_of(&position) };
        if hit.timestamp >= timestamp && offset >= start {
            return Ok(Some(hit));
        }
    }
    Ok(None)
}
