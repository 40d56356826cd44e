//! The way of a record from the caller into the write buffer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use eilbote_wire::batch::HEADER_LEN;
use eilbote_wire::record::MAX_POSITION_LEN;
use eilbote_wire::topic;
use futures_lite::future::{or, pending};

use super::buffer::CAPACITY;
use super::dead_letters::in_the_way;
use super::line::Place;
use super::shared::{Shared, State, TICK};
use super::{Receipt, entry};
use crate::config::hash_key;
use crate::config::{KeyHash, Timeout};
use crate::util::blocking::{self, block_on};
use crate::util::clock::Clock;
use crate::{Ack, Error, ErrorKind, Fate, Record, Result, Verdict};

/// The most that a record takes beyond its fields.
pub(super) const OVERHEAD: usize = HEADER_LEN + MAX_POSITION_LEN;

/// What a send returns.
pub(super) trait Watch: Sized {
    /// For the record at `offset`, or with `None` for one that was filtered.
    fn new(shared: &Arc<Shared>, state: &mut State, offset: Option<i64>) -> Self;
}

pub(super) struct Unwatched;

impl Watch for Unwatched {
    #[inline]
    fn new(_: &Arc<Shared>, _: &mut State, _: Option<i64>) -> Self {
        Self
    }
}

impl Watch for Receipt {
    #[inline]
    fn new(shared: &Arc<Shared>, state: &mut State, offset: Option<i64>) -> Self {
        state.pages.receipt(shared, offset)
    }
}

impl Shared {
    pub async fn put<W: Watch>(self: &Arc<Self>, record: &Record<'_>) -> Result<W> {
        let mut changed = None;
        let Some(record) = self.admit(record, &mut changed)? else { return self.filtered() };
        let attempt = self.append(&mut *self.try_lock()?, record, None);
        match attempt {
            Some(watch) => Ok(watch),
            None => Box::pin(self.wait_and_append(record, self.settings.max_block)).await,
        }
    }

    pub fn put_blocking<W: Watch>(self: &Arc<Self>, record: &Record<'_>, patience: Timeout) -> Result<W> {
        let mut changed = None;
        let Some(record) = self.admit(record, &mut changed)? else { return self.filtered() };
        let attempt = self.append(&mut *self.try_lock()?, record, None);
        attempt.map_or_else(|| block_on(self.wait_and_append(record, patience)).inspect(|_| self.let_others_pass()), Ok)
    }

    fn let_others_pass(&self) {
        blocking::let_others_pass(|| {
            let line = &self.lock().line;
            !line.is_first(None) && !line.is_stopped
        });
    }

    fn filtered<W: Watch>(self: &Arc<Self>) -> Result<W> {
        let mut state = self.try_lock()?;
        state.filtered += 1;
        Ok(W::new(self, &mut state, None))
    }

    /// The record as the interceptors leave it, kept in `changed` if there are any; `None` if one filtered it.
    #[inline]
    fn admit<'a, 'b>(
        &self,
        record: &'a Record<'a>,
        changed: &'b mut Option<Record<'a>>,
    ) -> Result<Option<&'b Record<'b>>> {
        if self.hooks.interceptors.is_empty() {
            return self.check(record).map(|()| Some(record));
        }
        let record = changed.insert(record.reborrow());
        for interceptor in &self.hooks.interceptors {
            let verdict = interceptor.on_send(record).map_err(|cause| {
                let error = Error::new(ErrorKind::Rejected, "an interceptor rejected the record");
                self.refuse(record, error.caused_by(Some(cause)))
            })?;
            if verdict == Verdict::Filter {
                self.report(&record.topic, &Ok(Ack::FILTERED));
                return Ok(None);
            }
        }
        self.check(record).map(|()| Some(&*record))
    }

    /// Refuses now what a producer would refuse later, when the caller can no longer be told.
    #[inline]
    fn check(&self, record: &Record<'_>) -> Result<()> {
        let invalid = |message| Err(self.refuse(record, Error::new(ErrorKind::InvalidRecord, message)));
        if !topic::is_valid_name(&record.topic) {
            let name = format!("{:.260}", record.topic);
            return invalid(format!("{name:?} is no legal topic name: {}", topic::NAME_RULE));
        }
        if record.partition.is_some_and(i32::is_negative) || record.timestamp.is_some_and(i64::is_negative) {
            return invalid("the record's partition or timestamp is negative".into());
        }
        let len = record.fields().encoded_len();
        if len > self.max_fields_len {
            let (topic, limit) = (&record.topic, self.max_fields_len);
            let message = format!(
                "a record for topic {topic:?} takes {len} bytes, and the least of max.request.size, buffer.memory and \
                 the spool's size limit allows {limit}"
            );
            return Err(self.refuse(record, Error::new(ErrorKind::TooLarge, message)));
        }
        if self.settings.key_hash == KeyHash::Undecided && self.hooks.partitioner.is_none() {
            let key = record.key.as_deref().filter(|_| record.partition.is_none());
            hash_key(&self.settings, key).map_err(|error| self.refuse(record, error))?;
        }
        Ok(())
    }

    /// `None` if the record has to wait, or the spool takes no more.
    #[inline]
    fn append<W: Watch>(
        self: &Arc<Self>,
        state: &mut State,
        record: &Record<'_>,
        place: Option<&Place<'_>>,
    ) -> Option<W> {
        let choices = entry::choices(record);
        let fields = entry::fields(record, &choices);
        let (len, before) = (fields.encoded_len(), state.buffer.len());
        if before >= CAPACITY || state.closed.is_some() || state.disk_trouble.is_some() || !state.line.is_first(place) {
            return None;
        }
        if state.stored + (before + OVERHEAD + len) as u64 > self.options.max_bytes {
            state.starved = true;
            return None;
        }
        state.buffer.push(Clock::System.timestamp(&mut state.time), &fields, len);
        if before < CAPACITY / 4 && state.buffer.len() >= CAPACITY / 4 {
            self.call_writer(state, Duration::ZERO);
        } else if before == 0 {
            self.call_writer(state, self.settings.linger);
        }
        state.accepted += 1;
        Some(W::new(self, state, Some(state.accepted - 1)))
    }

    #[cold]
    async fn wait_and_append<W: Watch>(self: &Arc<Self>, record: &Record<'_>, patience: Timeout) -> Result<W> {
        let (place, began) = (Place::take(self), Instant::now());
        let (mut drained, mut progress) = (None, None);
        let refusal = loop {
            let written = self.written.listen();
            let (is_first, deadline) = {
                let (state, now) = (&mut *self.lock(), Instant::now());
                if let Some(watch) = self.append(state, record, Some(&place)) {
                    state.line.advanced = Some(now);
                    return Ok(watch);
                }
                let is_first = state.line.is_first(Some(&place));
                state.line.is_stopped |= is_first;
                self.call_writer(state, TICK);
                let made_room = drained.replace(state.drained).is_some_and(|before| before < state.drained);
                progress = progress.max(state.line.advanced).max((made_room && state.line.is_stopped).then_some(now));
                let deadline = patience.deadline(began, progress);
                let broken = state.disk_trouble.clone().filter(|trouble| trouble.kind() != ErrorKind::SpoolFull);
                if let Some(error) =
                    state.closed.clone().or(broken).or_else(|| (now >= deadline).then(|| self.no_room(state)))
                {
                    break error;
                }
                (is_first, deadline)
            };
            let moved_up = async { if is_first { pending().await } else { place.reaches_front().await } };
            self.timer.until(deadline, or(written, moved_up)).await;
        };
        drop(place);
        Err(self.refuse(record, refusal))
    }

    fn no_room(&self, state: &State) -> Error {
        let (dir, held, limit) = (self.dir.display(), state.stored + state.buffer.len() as u64, self.options.max_bytes);
        match &state.disk_trouble {
            Some(full) => full.clone(),
            None if !state.line.is_stopped => {
                let message = format!("an earlier send to the spool {dir}, which had to wait for room, has its turn");
                Error::new(ErrorKind::BufferFull, message).with_advice("await or drop every send")
            }
            None if state.buffer.len() >= CAPACITY => {
                Error::new(ErrorKind::BufferFull, format!("the disk under {dir} is slower than the sends"))
            }
            None => {
                let message = format!("the spool {dir} has no room for the record: it holds {held} of {limit} bytes");
                let letters =
                    (state.dead_letter_bytes > held / 2).then(|| in_the_way(&self.dir, state.dead_letter_bytes));
                Error::new(ErrorKind::SpoolFull, message).caused_by(letters.or(state.kafka_trouble.clone()))
            }
        }
    }

    #[cold]
    fn refuse(&self, record: &Record<'_>, error: Error) -> Error {
        let error = error.with_fate(Fate::NotWritten);
        self.report(&record.topic, &Err(error.clone()));
        error
    }

    /// Tells the interceptors how a record ended.
    pub fn report(&self, topic: &str, outcome: &Result<Ack>) {
        self.hooks.interceptors.iter().for_each(|interceptor| interceptor.on_outcome(topic, outcome));
    }
}
