//! A spool's statistics, and the status of its folder.

use std::path::PathBuf;

use super::state::State;
use super::store::{Store, failed};
use crate::{Error, Result};

/// What a spool has done since it was opened. From [`Spool::stats`](super::Spool::stats) and from a close.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// Records that sends have accepted.
    pub accepted: u64,
    /// How many of those, counting from the first, have reached the disk.
    pub on_disk: u64,
    /// Records that an interceptor dropped.
    pub filtered: u64,
    /// Records that Kafka acknowledged, those of earlier runs included.
    pub written: u64,
    /// Records that became dead letters, those of earlier runs included.
    pub dead_letters: u64,
    /// Records that wait for Kafka.
    pub backlog: u64,
    /// What counts against [`Options::max_bytes`](super::Options::max_bytes).
    pub bytes: u64,
    /// What keeps records from the disk or from Kafka at present.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::error::as_text"))]
    pub trouble: Option<Error>,
}

impl Stats {
    pub(super) fn of(state: &State) -> Self {
        Self {
            accepted: (state.accepted - state.first) as u64,
            on_disk: (state.synced - state.first) as u64,
            filtered: state.filtered,
            written: state.written,
            dead_letters: state.dead_letters,
            backlog: state.backlog(),
            bytes: state.stored + state.buffer.len() as u64,
            trouble: state.disk_error.clone().or(state.kafka_error.clone()),
        }
    }
}

/// What a spool's folder holds. From [`Spool::inspect`](super::Spool::inspect).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Records that wait for Kafka.
    pub records: u64,
    /// What counts against [`Options::max_bytes`](super::Options::max_bytes).
    pub bytes: u64,
    /// When the first of the waiting records was captured, in milliseconds since 1970.
    pub oldest: Option<i64>,
    /// The lines in the dead-letter file.
    pub dead_letters: u64,
    /// Where that file is, or would be.
    pub dead_letter_file: PathBuf,
    /// Files with bytes that were found damaged and set aside.
    pub damaged_files: Vec<PathBuf>,
    /// Descriptions of damage that was found on opening and is not set aside yet. The rest is found while draining.
    pub damage: Vec<String>,
    /// The cluster that the spool belongs to, once it has reached one.
    pub cluster_id: Option<String>,
    /// What last kept records from Kafka, unless they have flowed since.
    pub trouble: Option<String>,
}

impl Status {
    pub(super) fn of(store: &Store) -> Result<Self> {
        let (log, folder) = (&store.log, store.log.folder());
        let damaged = folder.list().map_err(failed)?.into_iter().filter(|name| name.ends_with(".damaged"));
        Ok(Self {
            records: (log.end_offset() - log.start_offset()) as u64 - store.settled()?.len() as u64,
            bytes: store.size()?.total,
            // A running spool may delete the record before it is read.
            oldest: log.find_time(0).ok().flatten().map(|stamp| stamp.timestamp),
            dead_letters: store.dead_letters.count()?,
            dead_letter_file: store.dead_letters.path.clone(),
            damaged_files: damaged.map(|name| folder.path().join(name)).collect(),
            damage: store.take_damage().collect(),
            cluster_id: store.cluster_id()?,
            trouble: store.last_error()?,
        })
    }
}
