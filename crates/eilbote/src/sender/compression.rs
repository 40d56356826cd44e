//! Compressing batches: small ones on the spot, large ones on workers. A batch keeps its place in its partition
//! meanwhile, and gets its sequence number only afterwards, so workers cannot reorder anything.

use std::collections::VecDeque;
use std::sync::Arc;

use eilbote_wire::codec::{Codec, Compressor};

use super::partition::{BatchState, Entry, Queued, Serial};
use super::scheduler::Partitions;
use crate::accumulator::{BATCH_OVERHEAD, Compressed, PartitionId};
use crate::config::Settings;
use crate::memory::BatchBuffer;
use crate::{Error, ErrorKind, Result};

/// What the sender compresses itself in one turn. Up to here, waking a worker would take longer.
const INLINE_BYTES: usize = 32 << 10;
/// What may wait for each worker. More would only close batches that could still grow.
const BYTES_PER_WORKER: usize = 1 << 20;

pub(crate) fn compressor(settings: &Settings) -> Result<Compressor> {
    Compressor::new(settings.codec, settings.compression_level)
        .map_err(|cause| Error::new(ErrorKind::Config, "compression.type cannot be used").caused_by(Some(cause)))
}

pub(crate) struct CompressionJob {
    partition: PartitionId,
    serial: Serial,
    body: Arc<BatchBuffer>,
    len: usize,
    /// How many jobs are out, this one included.
    pub at_once: usize,
}

impl CompressionJob {
    pub fn run(&self, compressor: &mut Compressor) -> Compressed {
        Compressed { body: compress(compressor, &self.body, self.len), ..self.skip() }
    }

    pub fn skip(&self) -> Compressed {
        Compressed { partition: self.partition, serial: self.serial, raw_len: self.len, body: None }
    }
}

/// The compressed body, if that is shorter.
fn compress(compressor: &mut Compressor, body: &BatchBuffer, len: usize) -> Option<BatchBuffer> {
    let packed = compressor.compress(body.pieces()).ok().filter(|packed| packed.len() < len)?;
    Some(body.replacement(packed, BATCH_OVERHEAD))
}

pub(super) struct Compression {
    codec: Codec,
    compressor: Compressor,
    workers: usize,
    /// Jobs for the sender's thread to hand out.
    jobs: Vec<CompressionJob>,
    jobs_out: usize,
    bytes_out: usize,
    inline_bytes: usize,
    /// What share of their length batches have lately kept.
    ratio: f64,
    waiting: VecDeque<PartitionId>,
}

impl Compression {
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

    /// How many of one partition's batches to prepare beyond the next, so that a single partition keeps all workers
    /// busy.
    pub fn look_ahead(&self) -> usize {
        if self.codec == Codec::None { 0 } else { self.workers + 1 }
    }

    pub fn wait(&mut self, partition: PartitionId) {
        self.waiting.push_back(partition);
    }

    /// Makes a raw batch ready, or starts to.
    pub fn begin(&mut self, partition: PartitionId, entry: &mut Entry) {
        let len = entry.batch.raw_len;
        if self.codec == Codec::None {
            entry.state = BatchState::Ready;
        } else if self.inline_bytes + len <= INLINE_BYTES {
            self.inline_bytes += len;
            let body = compress(&mut self.compressor, &entry.batch.body, len);
            self.finish(entry, body);
        } else {
            entry.state = BatchState::Compressing;
            (self.jobs_out, self.bytes_out) = (self.jobs_out + 1, self.bytes_out + len);
            let (serial, body) = (entry.serial, entry.batch.body.clone());
            self.jobs.push(CompressionJob { partition, serial, body, len, at_once: self.jobs_out });
        }
    }

    /// How long a batch may be that is to take about `len` bytes once it is compressed.
    pub fn raw_len_for(&self, len: usize) -> usize {
        (len as f64 / self.ratio) as usize
    }

    pub fn take_jobs(&mut self) -> impl Iterator<Item = CompressionJob> {
        self.jobs.drain(..)
    }

    pub fn on_compressed(&mut self, compressed: Compressed, partitions: &mut Partitions) {
        let Compressed { partition, serial, raw_len, body } = compressed;
        (self.jobs_out, self.bytes_out) = (self.jobs_out - 1, self.bytes_out - raw_len);
        let partition = &mut partitions[partition];
        partition.at_compressor -= 1;
        if let Some(entry) = partition.find(serial).filter(|entry| matches!(entry.state, BatchState::Compressing)) {
            self.finish(entry, body);
        }
    }

    pub fn begin_turn(&mut self) {
        self.inline_bytes = 0;
    }

    /// A partition that has waited for a worker, if one is free.
    pub fn next_waiting(&mut self, partitions: &mut Partitions) -> Option<PartitionId> {
        if self.is_busy() {
            return None;
        }
        self.waiting.pop_front().inspect(|id| partitions[*id].queued = Queued::Nowhere)
    }

    fn finish(&mut self, entry: &mut Entry, body: Option<BatchBuffer>) {
        entry.state = BatchState::Ready;
        if let Some(body) = body {
            entry.batch.set_compressed(self.codec, body);
        }
        self.ratio += (entry.batch.header.body_len as f64 / entry.batch.raw_len as f64 - self.ratio) / 4.0;
    }
}
