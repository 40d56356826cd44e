//! The broker's own durable state: a map, kept as a log of changes with JSON keys and values.

use std::collections::BTreeMap;

use eilbote_log::{Finding, Folder, Log, Options};
use eilbote_wire::batch::{Batch, Builder};
use eilbote_wire::record::Fields;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ResponseError::PolicyViolation;
use crate::api_error::{ApiResult, refuse};
use crate::{Error, Result, limits, now_ms};

/// No partition's folder has this name, since it does not end in a number.
pub(crate) const FOLDER: &str = "eilbote-state";
const CHUNK_BYTES: usize = 1 << 20;
/// What an entry takes in memory besides its texts.
const ENTRY_BYTES: usize = 200;
const PLAIN_OFFSET_BYTES: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Key {
    ClusterId,
    Topic(String),
    Transaction(String),
    Offset { group: String, topic: String, partition: i32 },
}

impl Key {
    /// The memory that this takes with `value`.
    fn entry_bytes(&self, value: Option<&Vec<u8>>) -> usize {
        let names = match self {
            Self::ClusterId => 0,
            Self::Topic(name) | Self::Transaction(name) => name.len(),
            Self::Offset { group, topic, .. } => group.len() + topic.len(),
        };
        value.map_or(0, |value| ENTRY_BYTES + names + value.len())
    }
}

pub(crate) struct Change {
    key: Key,
    value: Option<Vec<u8>>,
}

impl Change {
    pub fn set(key: Key, value: &impl Serialize) -> Self {
        Self { key, value: Some(to_json(value)) }
    }

    pub fn remove(key: Key) -> Self {
        Self { key, value: None }
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the broker's state has no map whose keys JSON cannot hold")
}

fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::State(error.to_string()))
}

pub(crate) struct Journal {
    log: Log,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<Key, Vec<u8>>,
    /// The memory that they take.
    bytes: usize,
    /// The log's size when it last held nothing but `entries`.
    compacted_size: u64,
}

impl State {
    fn apply(&mut self, Change { key, value }: Change) {
        self.bytes = self.bytes + key.entry_bytes(value.as_ref()) - key.entry_bytes(self.entries.get(&key));
        match value {
            Some(value) => self.entries.insert(key, value),
            None => self.entries.remove(&key),
        };
    }

    fn replay(&mut self, batch: Batch) -> Result<()> {
        let unreadable = |error: eilbote_wire::Error| Error::State(error.to_string());
        for record in batch.records(&mut Vec::new(), 0).map_err(unreadable)? {
            let Fields { key, value, .. } = record.map_err(unreadable)?.fields;
            self.apply(Change { key: from_json(key.unwrap_or_default())?, value: value.map(<[u8]>::to_vec) });
        }
        Ok(())
    }
}

impl Journal {
    pub fn open(root: &Folder) -> Result<Self> {
        let log = Log::open(root.child(FOLDER), Options::default())?;
        // A killed broker leaves changes that were never synced, and none may be acted on that a power cut could undo.
        log.sync()?;
        let (mut state, mut offset) = (State::default(), log.start_offset());
        while offset < log.end_offset() {
            let chunk = log.read(offset, CHUNK_BYTES)?;
            chunk.batches().try_for_each(|batch| state.replay(batch))?;
            offset = chunk.next_offset;
        }
        Ok(Self { log, state: Mutex::new(state) })
    }

    pub fn take_findings(&self) -> Vec<Finding> {
        self.log.take_findings()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        self.state.lock().entries.get(key).map(|value| from_json(value)).transpose()
    }

    /// The entries from the key `first` on, for as long as `pick` returns `Some` for their keys.
    pub fn range<K, T: DeserializeOwned>(&self, first: Key, pick: impl Fn(&Key) -> Option<K>) -> Result<Vec<(K, T)>> {
        let state = self.state.lock();
        let picked = state.entries.range(first..).map_while(|(key, value)| Some((pick(key)?, value)));
        picked.map(|(key, value)| Ok((key, from_json(value)?))).collect()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// Refuses changes that would have it grow beyond its limit. Those that finish earlier work are not checked.
    pub fn check_room(&self, changes: &[Change]) -> ApiResult<()> {
        let state = self.state.lock();
        let growth = |Change { key, value }: &Change| {
            key.entry_bytes(value.as_ref()).saturating_sub(key.entry_bytes(state.entries.get(key)))
        };
        // An offset without a text may always be committed again, so that the groups that are there go on.
        let is_plain_commit = |Change { key, value }: &&Change| {
            let is_short = value.as_ref().is_none_or(|value| value.len() <= PLAIN_OFFSET_BYTES);
            is_short && matches!(key, Key::Offset { .. }) && state.entries.contains_key(key)
        };
        let growth: usize = changes.iter().filter(|change| !is_plain_commit(change)).map(growth).sum();
        if growth == 0 || state.bytes + growth <= limits::STATE_BYTES {
            return Ok(());
        }
        let limit = limits::STATE_BYTES >> 20;
        let reason =
            format!("topics, offsets and transactions take the {limit} MiB they have: delete groups or topics");
        // Few responses have room for the reason.
        tracing::warn!("{reason}");
        refuse(PolicyViolation, reason)
    }

    /// Makes all of the changes durable, or none.
    pub fn write(&self, changes: Vec<Change>) -> eilbote_log::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut batch = Builder::default();
        changes.iter().for_each(|change| push(&mut batch, &change.key, change.value.as_deref()));
        let mut state = self.state.lock();
        let offset = self.log.append(batch.finish())?;
        changes.into_iter().for_each(|change| state.apply(change));
        if self.log.size() > 2 * state.compacted_size + CHUNK_BYTES as u64 {
            if let Err(error) = self.compact(&state) {
                tracing::warn!(%error, "the broker's state could not be compacted");
            }
            state.compacted_size = self.log.size();
        }
        drop(state);
        self.log.sync_before(offset + 1)
    }

    /// Writes every entry again and drops what came before. A crash in between only repeats entries.
    fn compact(&self, state: &State) -> eilbote_log::Result<()> {
        self.log.roll()?;
        let (start, mut batch) = (self.log.end_offset(), Builder::default());
        for (at, (key, value)) in state.entries.iter().enumerate() {
            push(&mut batch, key, Some(value));
            if batch.body().len() >= CHUNK_BYTES || at + 1 == state.entries.len() {
                self.log.append(batch.finish())?;
                batch.clear();
            }
        }
        self.log.sync()?;
        self.log.delete_before(start)
    }
}

fn push(batch: &mut Builder, key: &Key, value: Option<&[u8]>) {
    batch.push(now_ms(), &Fields { key: Some(&to_json(key)), value, headers: std::iter::empty() });
}
