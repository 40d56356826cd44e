//! Copies of failed records, so that they can be handed back.
//!
//! A copy is made only when a batch fails. It lives outside `buffer.memory`, under a limit of its own, so failures that
//! nobody collects never keep new records out. It stays compressed until somebody reads it, which leaves the sender no
//! more work than the copying.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use eilbote_wire::batch::{Builder, Header};
use eilbote_wire::codec::Codec;
use eilbote_wire::record::RecordView;

use crate::{Error, Record};

/// What a failure costs beyond its records: its error, and its entry among those that await `take_failures`.
const OVERHEAD: usize = 512;

const OWN: &str = "we can read what we wrote";

/// The memory for one producer's copies.
pub(super) struct SavedMemory {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl SavedMemory {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    /// Copies a batch that becomes so many `failures`, unless the limit is reached. The last copy may cross the limit,
    /// so that there is no batch too large to be saved.
    pub fn save<'a>(
        &self,
        header: Header,
        raw_len: usize,
        body: impl Iterator<Item = &'a [u8]>,
        failures: usize,
    ) -> Option<Saved> {
        // A compressed batch is decompressed beside its copy when somebody reads it.
        let unpacked = if header.codec() == Ok(Codec::None) { 0 } else { raw_len };
        let bytes = header.body_len + unpacked + failures * OVERHEAD;
        let take = |used| (used < self.limit).then(|| used + bytes);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        Some(Saved::copy(header, raw_len, body, Some(Charge { used: self.used.clone(), bytes })))
    }
}

struct Charge {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

struct SavedBatch {
    header: Header,
    body: Vec<u8>,
    /// The body's length before compression.
    raw_len: usize,
    decompressed: OnceLock<Vec<u8>>,
    /// Where each record starts in the uncompressed body.
    starts: OnceLock<Vec<u32>>,
    _charge: Option<Charge>,
}

impl SavedBatch {
    fn raw(&self) -> &[u8] {
        match self.header.codec().expect(OWN) {
            Codec::None => &self.body,
            codec => self.decompressed.get_or_init(|| {
                let mut raw = Vec::new();
                codec.decompress(&self.body, &mut raw, self.raw_len).expect(OWN);
                raw
            }),
        }
    }

    fn record<'a>(&'a self, topic: &'a str, index: u32) -> Record<'a> {
        let raw = self.raw();
        let starts = self.starts.get_or_init(|| {
            let mut rest = raw;
            let next_start = |_| {
                let start = raw.len() - rest.len();
                RecordView::take(&mut rest).expect(OWN);
                start as u32
            };
            (0..self.header.count).map(next_start).collect()
        });
        let RecordView { position, fields } =
            RecordView::take(&mut &raw[starts[index as usize] as usize..]).expect(OWN);
        let timestamp = Some(self.header.timestamp_of(&position)).filter(|timestamp| *timestamp >= 0);
        Record { timestamp, ..Record::from_fields(topic, fields) }
    }
}

/// The records of a saved batch, from one of them on.
#[derive(Clone)]
pub(crate) struct Saved {
    batch: Arc<SavedBatch>,
    first: u32,
}

impl Saved {
    fn copy<'a>(
        header: Header,
        raw_len: usize,
        pieces: impl Iterator<Item = &'a [u8]>,
        charge: Option<Charge>,
    ) -> Self {
        let mut body = Vec::with_capacity(header.body_len);
        pieces.for_each(|piece| body.extend_from_slice(piece));
        let (decompressed, starts) = Default::default();
        Self { batch: Arc::new(SavedBatch { header, body, raw_len, decompressed, starts, _charge: charge }), first: 0 }
    }

    pub(super) fn skip(&mut self, records: u32) {
        self.first += records;
    }

    /// Makes `error` hand back the record at `index`.
    pub(super) fn attach(&self, index: u32, error: Error) -> Error {
        error.with_payload(self.batch.clone(), self.first + index)
    }

    /// Makes `error` hand back the records whose `bits` are set.
    pub(super) fn attach_some(self, bits: Box<[u64]>, error: Error) -> Error {
        error.with_payload(Arc::new(Selection { batch: self.batch, bits }), self.first)
    }
}

/// Some records of a saved batch, with a bit for each from the first on.
struct Selection {
    batch: Arc<SavedBatch>,
    bits: Box<[u64]>,
}

impl Error {
    /// The record that failed, if this error comes from its [`Delivery`](crate::Delivery) or its callback. In a
    /// [`Failure`](crate::Failure), it is the first of the [`failed_records`](crate::Failure::failed_records).
    ///
    /// It has the topic, key, value, headers and timestamp that were sent, after any interceptor. It names no
    /// partition, so it can go to another topic; [`partition`](Self::partition) tells the one where it failed.
    ///
    /// A producer keeps as many bytes of failed records as `buffer.memory`, in addition to that buffer. While errors,
    /// deliveries and [`Failures`](crate::Failures) hold that much, further records fail without a copy, and this
    /// returns `None`. So it does for a send that was refused, since the caller still has that record.
    pub fn record(&self) -> Option<Record<'_>> {
        self.saved_records().next()
    }

    pub(super) fn saved_records(&self) -> impl Iterator<Item = Record<'_>> {
        let selection = self.payload().zip(self.topic()).and_then(|((payload, first), topic)| {
            let (batch, bits): (&SavedBatch, &[u64]) = match payload.downcast_ref() {
                Some(Selection { batch, bits }) => (batch, bits),
                None => (payload.downcast_ref()?, &[1]),
            };
            let is_set = move |index: &u32| bits[*index as usize / 64] >> (index % 64) & 1 == 1;
            Some((0..64 * bits.len() as u32).filter(is_set).map(move |index| batch.record(topic, first + index)))
        });
        selection.into_iter().flatten()
    }

    /// Sets the [`record`](Self::record) and its [`topic`](Self::topic), for tests of your own code.
    #[must_use]
    pub fn with_record(self, record: &Record<'_>) -> Self {
        let mut builder = Builder::default();
        builder.push(record.timestamp.unwrap_or(-1), &record.fields());
        let saved = Saved::copy(builder.header, builder.header.body_len, [builder.body()].into_iter(), None);
        saved.attach(0, self.with_topic(&*record.topic))
    }
}
