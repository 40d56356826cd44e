//! One partition: its log, its producers and its leader.

pub(crate) mod marker;
pub(crate) mod producers;
mod sync;
pub(crate) mod validate;
pub(crate) mod watchers;

use std::ops::Range;

use eilbote_log::{Folder, Log, Result, Retention};
use eilbote_wire::batch::{Batch, CONTROL};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::marker::Outcome;
use self::producers::{Aborted, Producers, Written};
pub(crate) use self::sync::sync_all;
use self::validate::Valid;
use self::watchers::{Event, Watchers};
use crate::ResponseError::*;
use crate::api_error::ApiResult;
use crate::journal::to_json;
use crate::now_ms;
use crate::topics::config::Config;
use crate::transactions::ProducerIdAndEpoch;

/// Spares the next start from reading the batches that it covers.
const SNAPSHOT: &str = "producers.json";
const REPLAY_BYTES: usize = 256 << 10;
/// Kafka's `producer.id.expiration.ms`.
const PRODUCER_EXPIRY_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Leader {
    pub node: Option<i32>,
    pub epoch: i32,
}

/// Which records a reader may see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Isolation {
    Uncommitted,
    Committed,
}

impl From<i8> for Isolation {
    fn from(level: i8) -> Self {
        if level == 1 { Self::Committed } else { Self::Uncommitted }
    }
}

/// A partition's log start offset, last stable offset and log end offset at one moment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Watermarks {
    pub start: i64,
    /// The last stable offset: every transaction before it has ended.
    pub stable: i64,
    pub end: i64,
}

impl Watermarks {
    pub fn visible_end(&self, isolation: Isolation) -> i64 {
        if isolation == Isolation::Committed { self.stable } else { self.end }
    }
}

#[derive(Debug)]
pub(crate) struct Partition {
    pub log: Log,
    leader: Mutex<Leader>,
    /// Held across an append, so that checking a sequence number and storing its batch are one step.
    state: Mutex<State>,
    /// The stable and the end offset, apart from `state` so that readers do not wait for an append.
    ends: Mutex<(i64, i64)>,
    pub watchers: Watchers,
}

#[derive(Debug)]
struct State {
    producers: Producers,
    bytes_since_snapshot: usize,
    /// When the partition was opened, or last began a segment because of its age.
    rolled_ms: i64,
    deleted: bool,
}

impl Partition {
    pub fn open(folder: Folder, config: &Config, leader: i32) -> Result<Self> {
        let log = Log::open(folder, config.log_options())?;
        let state = State::restore(&log)?;
        let ends = Mutex::new((state.producers.stable_offset(), log.end_offset()));
        let leader = Mutex::new(Leader { node: Some(leader), epoch: state.producers.leader_epoch });
        Ok(Self { log, leader, state: state.into(), ends, watchers: Watchers::default() })
    }

    pub fn leader(&self) -> Leader {
        *self.leader.lock()
    }

    pub fn elect(&self, node: Option<i32>) {
        let mut leader = self.leader.lock();
        *leader = Leader { node, epoch: leader.epoch + 1 };
        self.watchers.notify_all(Event::Other);
    }

    pub fn reset_leader(&self, node: i32) {
        *self.leader.lock() = Leader { node: Some(node), epoch: 0 };
        self.watchers.notify_all(Event::Other);
    }

    /// Checks that `node` leads, in the epoch that the client knows of unless that is -1.
    pub fn check_leader(&self, node: i32, epoch: i32) -> ApiResult<()> {
        match self.leader() {
            leader if (0..leader.epoch).contains(&epoch) => Err(FencedLeaderEpoch.into()),
            leader if epoch > leader.epoch => Err(UnknownLeaderEpoch.into()),
            leader if leader.node != Some(node) => Err(NotLeaderOrFollower.into()),
            _ => Ok(()),
        }
    }

    pub fn watermarks(&self) -> Watermarks {
        let (start, (stable, end)) = (self.log.start_offset(), *self.ends.lock());
        Watermarks { start, stable: stable.max(start), end: end.max(start) }
    }

    pub fn producers(&self) -> MappedMutexGuard<'_, Producers> {
        MutexGuard::map(self.state.lock(), |state| &mut state.producers)
    }

    /// The aborted transactions that reach into `offsets`, unless those were deleted and the transactions forgotten.
    pub fn aborted(&self, offsets: Range<i64>) -> ApiResult<Vec<Aborted>> {
        let aborted = self.producers().aborted(offsets.start, offsets.end);
        if offsets.start < self.log.start_offset() { Err(OffsetOutOfRange.into()) } else { Ok(aborted) }
    }

    /// Stores a producer's batch, unless it is a duplicate. Either way it returns where the batch is stored.
    pub fn append(&self, batch: &Valid) -> ApiResult<Written> {
        let mut state = self.state.lock();
        if state.deleted {
            return Err(UnknownTopicOrPartition.into());
        }
        self.log.check_health()?;
        if let Some(written) = state.producers.check(&batch.header)? {
            return Ok(written);
        }
        let stored = self.store(&mut state, Batch { header: batch.header, bytes: &batch.bytes });
        Ok(stored.inspect_err(|_| state.producers.expect(&batch.header, now_ms()))?)
    }

    /// Ends a producer's transaction here. The caller syncs.
    pub fn append_marker(&self, producer: ProducerIdAndEpoch, outcome: Outcome) -> Result<()> {
        let (mut state, mut marker) = (self.state.lock(), marker::build(producer, outcome));
        if !state.deleted {
            self.store(&mut state, Batch { header: marker.header, bytes: marker.finish() })?;
        }
        Ok(())
    }

    fn store(&self, state: &mut State, mut batch: Batch) -> Result<Written> {
        batch.header.leader_epoch = self.leader().epoch;
        let offset = self.log.append_in_epoch(batch.bytes, batch.header.leader_epoch)?;
        state.apply(&batch, offset);
        let (stable, end) = (state.producers.stable_offset(), self.log.end_offset());
        *self.ends.lock() = (stable, end);
        self.watchers.notify_all(match batch.bytes.len() {
            _ if batch.header.has(CONTROL) => Event::Other,
            bytes if stable == end => Event::Stable(bytes),
            bytes => Event::Unstable(bytes),
        });
        Ok(Written::new(&batch.header, offset))
    }

    fn sync_before(&self, offset: i64) -> Result<()> {
        // Records that were deleted with their topic meanwhile are no reason to fail the others.
        self.log.sync_before(offset).or_else(|error| if self.state.lock().deleted { Ok(()) } else { Err(error) })
    }

    /// Writes a snapshot if the next start would otherwise have to read `min_bytes` or more.
    pub fn checkpoint(&self, min_bytes: usize) -> Result<()> {
        if self.state.lock().bytes_since_snapshot < min_bytes {
            return Ok(());
        }
        // Most of the waiting is done here, while appends go on.
        self.log.sync()?;
        self.snapshot(&mut self.state.lock())
    }

    fn snapshot(&self, state: &mut State) -> Result<()> {
        if state.bytes_since_snapshot > 0 && !state.deleted {
            self.log.sync()?;
            self.log.folder().write(SNAPSHOT, &to_json(&state.producers))?;
            state.bytes_since_snapshot = 0;
        }
        Ok(())
    }

    pub fn retain(&self, config: &Config, now_ms: i64) -> Result<()> {
        let mut state = self.state.lock();
        state.producers.forget_idle(now_ms - PRODUCER_EXPIRY_MS);
        if now_ms - state.rolled_ms >= config.segment_ms {
            state.rolled_ms = now_ms;
            self.log.roll()?;
        }
        drop(state);
        let since = config.retention_ms.map(|retention_ms| now_ms - retention_ms);
        self.delete_before(self.log.expired_before(Retention { bytes: config.retention_bytes, since }))
    }

    pub fn delete_before(&self, offset: i64) -> Result<()> {
        let mut state = self.state.lock();
        if offset <= self.log.start_offset() || state.deleted {
            return Ok(());
        }
        // The producers must outlive their batches, but a full disk must not keep space from being freed.
        let snapshot = self.snapshot(&mut state);
        if offset >= self.log.end_offset() {
            self.log.roll()?;
        }
        self.log.delete_before(offset)?;
        self.log.sync()?;
        // If this were done earlier, a crash could leave aborted records that look committed.
        state.producers.forget_aborted_before(offset);
        snapshot.or_else(|_| self.snapshot(&mut state))
    }

    pub fn destroy(&self) -> Result<()> {
        let mut state = self.state.lock();
        (state.deleted, state.bytes_since_snapshot) = (true, 0);
        self.log.destroy()
    }
}

impl State {
    /// Loads the snapshot if it fits the log, and replays the batches behind it.
    fn restore(log: &Log) -> Result<Self> {
        let stored = log.folder().read(SNAPSHOT)?;
        let snapshot = stored.as_ref().and_then(|bytes| serde_json::from_slice::<Producers>(bytes).ok());
        let snapshot = snapshot.filter(|snapshot| snapshot.end_offset <= log.end_offset());
        if stored.is_some() && snapshot.is_none() {
            // Once the log has grown past it again, it would seem to fit.
            log.folder().write(SNAPSHOT, &to_json(&Producers::default()))?;
        }
        let mut state = Self {
            producers: snapshot.unwrap_or_default(),
            bytes_since_snapshot: 0,
            rolled_ms: now_ms(),
            deleted: false,
        };
        let mut offset = state.producers.end_offset.max(log.start_offset());
        while offset < log.end_offset() {
            let chunk = log.read(offset, REPLAY_BYTES)?;
            chunk.batches().for_each(|batch| state.apply(&batch, batch.header.base_offset));
            offset = chunk.next_offset;
        }
        state.producers.end_offset = log.end_offset();
        Ok(state)
    }

    fn apply(&mut self, batch: &Batch, offset: i64) {
        self.producers.apply(batch, offset, now_ms());
        self.bytes_since_snapshot = self.bytes_since_snapshot.saturating_add(batch.bytes.len());
    }
}
