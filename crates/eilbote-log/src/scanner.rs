//! Tells intact batches from torn and damaged bytes in a segment's file.

use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};
use eilbote_wire::batch::{Batch, HEADER_LEN, Header};

use crate::folder::Handle;
use crate::{MAX_BATCH_BYTES, Result};

pub(crate) const READ_AHEAD: usize = 256 << 10;
/// Where a batch has its checksum, which covers all that follows.
const CHECKSUM: Range<usize> = 17..21;

/// A run of intact batches, and the bad bytes behind it. Either may be empty.
pub(crate) struct Region {
    pub intact: Range<u64>,
    /// The offset behind the intact batches.
    pub end: i64,
    pub bad: Range<u64>,
}

pub(crate) struct Scanner {
    file: Handle,
    pub size: u64,
    /// No offset in the segment reaches this.
    ceiling: i64,
    buffer: Vec<u8>,
    buffered_from: u64,
}

impl Scanner {
    pub fn new(file: Handle, ceiling: i64) -> Result<Self> {
        Ok(Self::up_to(file.size()?, file, ceiling))
    }

    /// Reads nothing behind the byte `size`.
    pub fn up_to(size: u64, file: Handle, ceiling: i64) -> Self {
        Self { size, file, ceiling, buffer: Vec::new(), buffered_from: 0 }
    }

    /// The `len` bytes at `position`, or as many as the file has.
    fn bytes(&mut self, position: u64, len: usize) -> Result<&[u8]> {
        let position = position.min(self.size);
        let left = usize::try_from(self.size - position).unwrap_or(usize::MAX);
        let len = len.min(left);
        if position < self.buffered_from || position + len as u64 > self.buffered_from + self.buffer.len() as u64 {
            self.buffer.resize(len.max(READ_AHEAD).min(left), 0);
            self.buffered_from = position;
            self.file.read_at(position, &mut self.buffer)?;
        }
        Ok(&self.buffer[(position - self.buffered_from) as usize..][..len])
    }

    /// The header at `position`, if it could be that of a batch at or behind the offset `floor`.
    fn header(&mut self, position: u64, floor: i64) -> Result<Option<Header>> {
        let ceiling = self.ceiling;
        Ok(Header::parse(self.bytes(position, HEADER_LEN)?).ok().filter(|header| {
            let ordered = floor <= header.base_offset && header.last_offset_delta >= 0;
            ordered && header.last_offset() < ceiling && header.batch_len() <= MAX_BATCH_BYTES
        }))
    }

    fn matches_checksum(&mut self, position: u64, header: Header) -> Result<bool> {
        if header.batch_len() <= READ_AHEAD {
            return Ok(Batch { header, bytes: self.bytes(position, header.batch_len())? }.verify().is_ok());
        }
        // In pieces, since any number of readers may be checking a huge batch at once.
        let stored = self.bytes(position + CHECKSUM.start as u64, CHECKSUM.len())?.to_vec();
        let (mut digest, end) = (Digest::new(CrcAlgorithm::Crc32Iscsi), position + header.batch_len() as u64);
        for start in (position + CHECKSUM.end as u64..end).step_by(READ_AHEAD) {
            digest.update(self.bytes(start, READ_AHEAD.min((end - start) as usize))?);
        }
        Ok(stored == (digest.finalize() as u32).to_be_bytes())
    }

    /// The header at `position`, if an intact batch at or behind the offset `floor` starts there.
    pub fn batch(&mut self, position: u64, floor: i64) -> Result<Option<Header>> {
        let Some(header) = self.header(position, floor)? else { return Ok(None) };
        let next = position + header.batch_len() as u64;
        if next > self.size || !self.matches_checksum(position, header)? {
            return Ok(None);
        }
        // The checksum leaves out the offset. Compaction leaves gaps, but only damage jumps past the next batch.
        let jumps = header.base_offset > floor
            && self.header(next, floor + 1)?.is_some_and(|next| next.base_offset <= header.last_offset());
        Ok((!jumps).then_some(header))
    }

    /// Follows intact batches from `position` and the offset `floor`, and returns both as they are behind the last.
    pub fn follow(&mut self, mut position: u64, mut floor: i64, mut each: impl FnMut(&Header)) -> Result<(u64, i64)> {
        while let Some(header) = self.batch(position, floor)? {
            each(&header);
            (position, floor) = (position + header.batch_len() as u64, header.last_offset() + 1);
        }
        Ok((position, floor))
    }

    /// Divides the whole file into intact and bad bytes. Its first offset is `base`.
    pub fn scan_regions(&mut self, base: i64) -> Result<Vec<Region>> {
        let (mut regions, mut next) = (Vec::new(), Some((0, base)));
        while let Some((start, floor)) = next {
            let (bad, end) = self.follow(start, floor, |_| ())?;
            next = self.next_intact(bad, end..i64::MAX)?.map(|(start, header)| (start, header.base_offset));
            regions.push(Region { intact: start..bad, end, bad: bad..next.map_or(self.size, |(start, _)| start) });
        }
        Ok(regions)
    }

    /// The first intact batch behind the bad bytes at `position`, whose offset is in `offsets`.
    fn next_intact(&mut self, position: u64, offsets: Range<i64>) -> Result<Option<(u64, Header)>> {
        for candidate in position + 1..self.size {
            let Some(header) = self.header(candidate, offsets.start)? else { continue };
            if offsets.contains(&header.base_offset) && self.batch(candidate, header.base_offset)?.is_some() {
                return Ok(Some((candidate, header)));
            }
        }
        Ok(None)
    }

    /// Whether the bytes from `position` on are what an interrupted write of the offset `floor` leaves behind.
    pub fn is_torn(&mut self, position: u64, floor: i64) -> Result<bool> {
        if self.size - position < HEADER_LEN as u64 {
            return Ok(true);
        }
        let Some(header) = self.header(position, floor)? else { return self.is_zero(position) };
        // A damaged length also points past the end, but then the checksum still fits or the next batch follows.
        // Only the very next offset counts, since a record may itself hold a batch.
        let next = header.last_offset() + 1;
        Ok(position + header.batch_len() as u64 > self.size
            && !self.matches_checksum(position, header)?
            && self.next_intact(position, next..next + 1)?.is_none())
    }

    /// Some file systems store a file's new length before its contents.
    fn is_zero(&mut self, from: u64) -> Result<bool> {
        for position in (from..self.size).step_by(READ_AHEAD) {
            if self.bytes(position, READ_AHEAD)?.iter().any(|&byte| byte != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Copies ranges of the file, back to back, into an empty one.
    pub fn copy(&mut self, ranges: impl IntoIterator<Item = Range<u64>>, to: &Handle) -> Result<()> {
        let mut written = 0;
        for range in ranges {
            for position in range.clone().step_by(READ_AHEAD) {
                let bytes = self.bytes(position, (range.end - position).min(READ_AHEAD as u64) as usize)?;
                to.write_at(written, &[bytes])?;
                written += bytes.len() as u64;
            }
        }
        Ok(())
    }
}
