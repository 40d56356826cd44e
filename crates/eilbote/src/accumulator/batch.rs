//! A batch: open while callers append to it, then closed for the sender.

use std::sync::Arc;
use std::time::Instant;

use eilbote_wire::batch::{Builder, Header};
use eilbote_wire::codec::Codec;
use eilbote_wire::record::{self as wire, Fields, MAX_POSITION_LEN, RecordView, Records};

use super::{Accumulator, Arrival, Attach, Head};
use crate::delivery::{Callbacks, Failed, FlushGuard, Generation, Issuer, Promise, Promises, Written};
use crate::memory::{BatchBuffer, Permits, prefetch};
use crate::{Error, Fate, Result};

/// What a batch's bookkeeping costs, charged to the budget so that tiny batches cannot exceed it.
pub(crate) const OVERHEAD: usize = 512;

const OWN: &str = "we can read what we wrote";

/// What an append reads comes first. All that it changes shares a cache line with the queue's lock.
#[repr(C)]
pub(crate) struct OpenBatch {
    pub outcome: Issuer,
    pub header: Header,
    /// The length up to which it may grow without anybody being told.
    pub quiet_len: usize,
    pub body: BatchBuffer,
    pub callbacks: Option<Box<Callbacks>>,
    pub flush_guard: FlushGuard,
    pub created: Instant,
    /// One for each record, if their number is limited.
    pub permits: Option<Permits>,
}

impl OpenBatch {
    /// Appends the record, if it fits into the last chunk and leaves the batch no longer than `limit`.
    #[inline(always)]
    pub fn append_within<W: Attach>(
        &mut self,
        limit: usize,
        accumulator: &Accumulator,
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Option<W::Output> {
        let position = self.header.next_position(arrival.timestamp, arrival.fields_len);
        let (start, len) = (self.header.body_len, position.record_len());
        if start + len > limit || self.header.count >= accumulator.settings.batch_records {
            return None;
        }
        let mut room = self.body.room(start).get_mut(..len)?;
        prefetch::behind(room);
        position.put(&mut room);
        arrival.record.fields().put(&mut room);
        Some(self.count_in(accumulator, arrival.timestamp, len, watch))
    }

    /// Makes a record that was just written part of the batch.
    #[inline(always)]
    pub(super) fn count_in<W: Attach>(
        &mut self,
        accumulator: &Accumulator,
        timestamp: i64,
        len: usize,
        watch: &mut W,
    ) -> W::Output {
        let index = self.header.count as u32;
        self.header.add(timestamp, len);
        if W::HAS_CALLBACK || accumulator.is_intercepted {
            self.callbacks.get_or_insert_with(|| Callbacks::new(&accumulator.pool)).note(index, timestamp);
        }
        watch.attach(self, index, timestamp)
    }

    pub(super) fn close(self) -> Batch {
        let Self { header, mut body, outcome, callbacks, flush_guard, created, permits, .. } = self;
        body.set_len(header.body_len);
        let generation = flush_guard.generation();
        let promise =
            Promise::new(outcome.finish(), header.count as u32, flush_guard, callbacks).holding(permits).into();
        Batch { header, body: Arc::new(body), raw_len: header.body_len, created, generation, promise }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    /// The rest stays one batch, so that it needs only one request once more fits.
    Once,
    Everywhere,
}

pub(crate) struct Batch {
    /// Without producer and sequence, which each attempt stamps on a copy.
    pub header: Header,
    pub body: Arc<BatchBuffer>,
    /// The body's length before compression.
    pub raw_len: usize,
    /// When its first record was accepted.
    pub created: Instant,
    pub generation: Generation,
    promise: Promises,
}

impl Batch {
    pub fn head(&self) -> Head {
        Head { created: self.created, is_full: true, generation: self.generation }
    }

    /// Starts to fetch what settling it needs.
    pub fn prefetch(&self) {
        prefetch::whole(&*self.body);
        self.promise.outcomes().for_each(prefetch::whole);
    }

    /// Gives each record its result. The body goes back first, so that whoever learns of that finds its memory free.
    pub fn settle(self, result: Result<Written>) {
        let Self { header, body, raw_len, promise, .. } = self;
        let result = result.map_err(|error| Failed { error, saved: promise.save(header, raw_len, body.pieces()) });
        drop(body);
        promise.settle(result);
    }

    /// Swaps the body for its compressed form.
    pub fn set_compressed(&mut self, codec: Codec, body: BatchBuffer) {
        self.header.attributes = codec as i16;
        self.header.body_len = body.pieces().map(<[u8]>::len).sum();
        self.body = Arc::new(body);
    }

    /// Repacks the records into uncompressed batches, starting a new one wherever `cut_before(index, bytes)`,
    /// where `bytes` is the most that the piece would take with that record.
    pub fn split(mut self, mut cut_before: impl FnMut(usize, usize) -> bool) -> Vec<Self> {
        let (raw, mut pieces, mut builder) = (self.unpack(), Vec::new(), Builder::default());
        for (index, record) in records(&raw) {
            if index > 0 && cut_before(index, builder.header.body_len + record.position.fields_len + MAX_POSITION_LEN) {
                pieces.push(self.piece(&mut builder));
            }
            builder.push(self.header.timestamp_of(&record.position), &record.fields);
        }
        pieces.push(self.piece(&mut builder));
        pieces
    }

    /// Splits a batch of several records in two, of about the same length.
    pub fn halve(self) -> Vec<Self> {
        let (half, last) = (self.raw_len / 2, self.header.count as usize - 1);
        let mut cut = false;
        self.split(|index, bytes| {
            (bytes > half + MAX_POSITION_LEN || index == last) && !std::mem::replace(&mut cut, true)
        })
    }

    /// Splits a batch of several records after the first that together take at most `len` bytes uncompressed, and
    /// with `Cut::Everywhere` goes on like that.
    pub fn cut(self, len: usize, cut: Cut) -> Vec<Self> {
        let mut cuts = 0;
        self.split(|_, bytes| {
            let here = bytes > len && (cuts == 0 || cut == Cut::Everywhere);
            cuts += usize::from(here);
            here
        })
    }

    /// Repacks the records into one uncompressed batch, except the `invalid` ones, whose indexes must rise. Those fail
    /// with their own errors when the batch is settled.
    pub fn without(mut self, invalid: Vec<(usize, Error)>) -> Self {
        let (mut builder, mut failed, mut invalid) = (Builder::default(), Vec::new(), invalid.into_iter().peekable());
        for (index, record) in records(&self.unpack()) {
            let timestamp = self.header.timestamp_of(&record.position);
            if let Some((_, error)) = invalid.next_if(|(next, _)| *next == index) {
                failed.push((index, fail_alone(&self.promise, timestamp, &record.fields, error)));
            } else {
                builder.push(timestamp, &record.fields);
            }
        }
        self.promise.drop_records(failed);
        self.rebuilt_from(&builder)
    }

    /// Repacks this batch and those that follow it into one, uncompressed.
    pub fn merge(mut self, later: Vec<Self>) -> Self {
        let mut builder = Builder::default();
        for batch in std::iter::once(&self).chain(&later) {
            for (_, record) in records(&batch.unpack()) {
                builder.push(batch.header.timestamp_of(&record.position), &record.fields);
            }
        }
        later.into_iter().for_each(|batch| self.promise.append(batch.promise));
        self.rebuilt_from(&builder)
    }

    fn rebuilt_from(self, builder: &Builder) -> Self {
        let body = Arc::new(self.body.replacement(builder.body(), OVERHEAD));
        Self { header: builder.header, body, raw_len: builder.header.body_len, ..self }
    }

    fn unpack(&self) -> Vec<u8> {
        let (packed, mut raw) = (self.body.pieces().collect::<Vec<_>>().concat(), Vec::new());
        match self.header.codec().expect(OWN) {
            Codec::None => return packed,
            codec => codec.decompress(&packed, &mut raw, self.raw_len).expect(OWN),
        };
        raw
    }

    fn piece(&mut self, builder: &mut Builder) -> Self {
        let (header, body) = (builder.header, Arc::new(self.body.replacement(builder.body(), OVERHEAD)));
        builder.clear();
        let promise = self.promise.split_off_front(header.count as u32);
        Self { header, body, raw_len: header.body_len, created: self.created, generation: self.generation, promise }
    }
}

/// The failure of one record of `promise` that is in no batch, and so is not written.
pub(super) fn fail_alone<'a>(
    promise: &Promises,
    timestamp: i64,
    fields: &Fields<'a, impl ExactSizeIterator<Item = wire::Header<'a>> + Clone>,
    error: Error,
) -> Failed {
    let mut builder = Builder::default();
    builder.push(timestamp, fields);
    let saved = promise.save(builder.header, builder.header.body_len, [builder.body()].into_iter());
    Failed { error: error.with_fate(Fate::NotWritten), saved }
}

fn records(raw: &[u8]) -> impl Iterator<Item = (usize, RecordView<'_>)> {
    Records(raw).map(|record| record.expect(OWN)).enumerate()
}
