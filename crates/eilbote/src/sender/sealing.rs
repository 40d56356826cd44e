//! Compressing batches: small ones on the spot, large ones on workers. A batch keeps its place in its lane meanwhile,
//! and gets its sequence number only afterwards, so workers cannot reorder anything.

use std::collections::VecDeque;
use std::sync::Arc;

use eilbote_wire::codec::{Codec, Compressor};

use super::Sender;
use super::lane::{Entry, Queued, Serial, Stage};
use crate::accumulator::{BATCH_OVERHEAD, Body, SlotId};
use crate::config::Settings;
use crate::{Error, ErrorKind, Result};

/// What the sender compresses itself in one turn. Up to here, waking a worker would take longer.
const INLINE_BYTES: usize = 32 << 10;
/// What may wait for each worker. More would only close batches that could still grow.
const BYTES_PER_WORKER: usize = 1 << 20;

pub(crate) fn compressor(settings: &Settings) -> Result<Compressor> {
    Compressor::new(settings.codec, settings.compression_level)
        .map_err(|cause| Error::new(ErrorKind::Config, "compression.type cannot be used").caused_by(Some(cause)))
}

pub(crate) struct SealJob {
    lane: SlotId,
    serial: Serial,
    body: Arc<Body>,
    len: usize,
    /// How many jobs are out, this one included.
    pub at_once: usize,
}

pub(crate) struct Sealed {
    lane: SlotId,
    serial: Serial,
    len: usize,
    /// `None` leaves the batch uncompressed.
    body: Option<Body>,
}

impl SealJob {
    pub fn run(&self, compressor: &mut Compressor) -> Sealed {
        Sealed { body: compress(compressor, &self.body, self.len), ..self.skip() }
    }

    pub fn skip(&self) -> Sealed {
        Sealed { lane: self.lane, serial: self.serial, len: self.len, body: None }
    }
}

/// The compressed body, if that is shorter.
fn compress(compressor: &mut Compressor, body: &Body, len: usize) -> Option<Body> {
    let packed = compressor.compress(body.pieces()).ok().filter(|packed| packed.len() < len)?;
    Some(body.replacement(packed, BATCH_OVERHEAD))
}

pub(super) struct Sealing {
    codec: Codec,
    compressor: Compressor,
    workers: usize,
    /// Jobs for the driver to hand out.
    pub jobs: Vec<SealJob>,
    jobs_out: usize,
    bytes_out: usize,
    inline_bytes: usize,
    /// What share of their length batches have lately kept.
    ratio: f64,
    waiting: VecDeque<SlotId>,
}

impl Sealing {
    pub fn new(settings: &Settings, workers: usize) -> Result<Self> {
        let (codec, compressor, waiting) = (settings.codec, compressor(settings)?, VecDeque::new());
        Ok(Self {
            codec,
            compressor,
            workers,
            jobs: Vec::new(),
            jobs_out: 0,
            bytes_out: 0,
            inline_bytes: 0,
            ratio: 1.0,
            waiting,
        })
    }

    pub fn is_busy(&self) -> bool {
        self.jobs_out > self.workers && self.bytes_out >= self.workers * BYTES_PER_WORKER
    }

    /// How many of one lane's batches to prepare beyond the next, so that a single partition keeps all workers busy.
    pub fn look_ahead(&self) -> usize {
        if self.codec == Codec::None { 0 } else { self.workers + 1 }
    }

    pub fn wait(&mut self, lane: SlotId) {
        self.waiting.push_back(lane);
    }

    /// Makes a raw batch ready, or starts to.
    pub fn begin(&mut self, lane: SlotId, entry: &mut Entry) {
        let len = entry.batch.raw_len;
        if self.codec == Codec::None {
            entry.stage = Stage::Ready;
        } else if self.inline_bytes + len <= INLINE_BYTES {
            self.inline_bytes += len;
            let body = compress(&mut self.compressor, &entry.batch.body, len);
            self.finish(entry, body);
        } else {
            entry.stage = Stage::Sealing;
            (self.jobs_out, self.bytes_out) = (self.jobs_out + 1, self.bytes_out + len);
            let (serial, body) = (entry.serial, entry.batch.body.clone());
            self.jobs.push(SealJob { lane, serial, body, len, at_once: self.jobs_out });
        }
    }

    /// How long a batch may be that is to take about `len` bytes once it is compressed.
    pub fn raw_len_for(&self, len: usize) -> usize {
        (len as f64 / self.ratio) as usize
    }

    fn finish(&mut self, entry: &mut Entry, body: Option<Body>) {
        entry.stage = Stage::Ready;
        if let Some(body) = body {
            entry.batch.seal(self.codec, body);
        }
        self.ratio += (entry.batch.header.body_len as f64 / entry.batch.raw_len as f64 - self.ratio) / 4.0;
    }
}

impl Sender {
    pub(super) fn on_sealed(&mut self, Sealed { lane, serial, len, body }: Sealed) {
        self.sealing.jobs_out -= 1;
        self.sealing.bytes_out -= len;
        self.lanes[lane].at_sealer -= 1;
        if let Some(entry) = self.lanes[lane].find(serial).filter(|entry| matches!(entry.stage, Stage::Sealing)) {
            self.sealing.finish(entry, body);
        }
    }

    /// Gives idle workers the lanes that waited for them.
    pub(super) fn feed_sealers(&mut self) {
        self.sealing.inline_bytes = 0;
        while !self.sealing.is_busy()
            && let Some(lane) = self.sealing.waiting.pop_front()
        {
            self.lanes[lane].queued = Queued::Nowhere;
            self.prepare(lane);
        }
    }
}
