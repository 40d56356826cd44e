//! Accepted records on their way to the log.

use std::collections::VecDeque;

use eilbote_log::Log;
use eilbote_wire::batch::{HEADER_LEN, Header};
use eilbote_wire::record::{self, Fields};

/// Sends wait once a buffer holds this much. There are two: one fills while the other is written and synced.
pub(super) const CAPACITY: usize = 4 << 20;
/// Damage costs a whole batch, and a read-ahead is made of whole batches.
const BATCH_BYTES: usize = 64 << 10;

/// Batches back to back, with gaps for their headers, so that checksums are left to the writer's thread.
#[derive(Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    headers: VecDeque<Header>,
    /// How many of the bytes are in the log.
    appended: usize,
}

impl Buffer {
    /// The bytes that are not in the log.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.appended
    }

    #[inline]
    pub fn push<'a, H>(&mut self, timestamp: i64, fields: &Fields<'a, H>, fields_len: usize)
    where
        H: ExactSizeIterator<Item = record::Header<'a>> + Clone,
    {
        if self.headers.back().is_none_or(|header| header.body_len + fields_len > BATCH_BYTES) {
            self.open_batch(fields_len);
        }
        if let Some(header) = self.headers.back_mut() {
            let position = header.next_position(timestamp, fields_len);
            position.put(&mut self.bytes);
            fields.put(&mut self.bytes);
            header.add(timestamp, position.record_len());
        }
    }

    #[cold]
    fn open_batch(&mut self, fields_len: usize) {
        // Left to itself, the vector would double just before it is full.
        let needed = self.bytes.len() + HEADER_LEN + record::MAX_POSITION_LEN + fields_len.max(BATCH_BYTES);
        if needed > self.bytes.capacity() {
            self.bytes.reserve_exact((2 * needed).min(CAPACITY + 2 * BATCH_BYTES).max(needed) - self.bytes.len());
        }
        self.bytes.extend_from_slice(&[0; HEADER_LEN]);
        self.headers.push_back(Header::EMPTY);
    }

    /// Moves the batches into `log`. After an error it holds the rest, for another try.
    pub fn append_to(&mut self, log: &Log) -> eilbote_log::Result<()> {
        while let Some(header) = self.headers.front() {
            let batch = &mut self.bytes[self.appended..][..header.batch_len()];
            let encoded = header.encode([&batch[HEADER_LEN..]]);
            batch[..HEADER_LEN].copy_from_slice(&encoded);
            log.append(batch)?;
            self.appended += batch.len();
            self.headers.pop_front();
        }
        self.bytes.clear();
        self.appended = 0;
        Ok(())
    }
}
