//! Appends a record to the write buffer, on the caller's thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::{or, pending};

use super::buffer::CAPACITY;
use super::core::{POLL_INTERVAL, SpoolCore};
use super::dead_letters::in_the_way;
use super::state::State;
use super::wait_line::Place;
use super::{Receipt, Spool, entry};
use crate::accumulator::{Unwatched, WithDelivery};
use crate::config::Timeout;
use crate::producer::spool_seam::{Outlet, Put, RECORD_OVERHEAD, check_record, check_size_limit};
use crate::util::blocking::{self, block_on};
use crate::util::clock::Clock;
use crate::util::monitor::log_loss;
use crate::{Error, ErrorKind, Fate, Mark, Record, Result, Verdict};

/// What a send of the spool returns, for each way to hear back that the spool has.
pub(crate) trait Returns {
    type Output: Send;

    fn output(receipt: impl FnOnce() -> Receipt) -> Self::Output;
}

impl Returns for Unwatched {
    type Output = ();

    #[inline]
    fn output(_: impl FnOnce() -> Receipt) {}
}

impl Returns for WithDelivery {
    type Output = Receipt;

    #[inline]
    fn output(receipt: impl FnOnce() -> Receipt) -> Receipt {
        receipt()
    }
}

impl<W: Returns + Send> Put<W> for Spool {
    type Output = W::Output;

    async fn put(&self, record: &Record<'_>, _: W) -> Result<W::Output> {
        let (core, mut changed) = (self.core(), None);
        let Some(record) = core.admit(record, &mut changed)? else { return core.filtered::<W>() };
        let attempt = core.append::<W>(&mut *core.lock_unless_forked()?, record, None);
        match attempt {
            Some(output) => Ok(output),
            None => Box::pin(core.wait_and_append::<W>(record, core.settings.max_block)).await,
        }
    }

    fn put_blocking(&self, record: &Record<'_>, _: W) -> Result<W::Output> {
        self.core().put_within::<W>(record, self.core().settings.max_block)
    }

    fn try_put(&self, record: &Record<'_>, _: W) -> Result<W::Output> {
        self.core().put_within::<W>(record, Timeout::Fixed(Duration::ZERO))
    }
}

impl Outlet for Spool {
    fn refuse_unserialized(&self, topic: &str, error: Error) -> Error {
        self.core().refuse(topic, None, error)
    }

    fn report_lost(&self, _: &str, error: Error) {
        log_loss(error.to_string());
    }

    /// A sink flushes the spool to disk, and that reports its failures without a mark.
    fn mark(&self) -> Mark {
        Mark::default()
    }
}

impl SpoolCore {
    fn put_within<W: Returns>(self: &Arc<Self>, record: &Record<'_>, timeout: Timeout) -> Result<W::Output> {
        let mut changed = None;
        let Some(record) = self.admit(record, &mut changed)? else { return self.filtered::<W>() };
        let attempt = self.append::<W>(&mut *self.lock_unless_forked()?, record, None);
        let wait = || block_on(self.wait_and_append::<W>(record, timeout)).inspect(|_| self.let_others_pass());
        attempt.map_or_else(wait, Ok)
    }

    fn let_others_pass(&self) {
        blocking::let_others_pass(|| {
            let line = &self.lock().line;
            !line.is_first(None) && line.needed.is_none()
        });
    }

    fn filtered<W: Returns>(self: &Arc<Self>) -> Result<W::Output> {
        let mut state = self.lock_unless_forked()?;
        state.filtered += 1;
        Ok(W::output(|| state.pages.receipt(self, None)))
    }

    /// Runs the interceptors and checks the record. Returns the record to store, or `None` if it was filtered.
    /// `changed` holds the copy that the interceptors work on.
    #[inline]
    fn admit<'a, 'b>(
        &self,
        record: &'a Record<'a>,
        changed: &'b mut Option<Record<'a>>,
    ) -> Result<Option<&'b Record<'b>>> {
        let record = if self.hooks.interceptors.is_empty() {
            record
        } else {
            let record = changed.insert(record.reborrow());
            match self.hooks.on_send(record).map_err(|error| self.refuse(&record.topic, record.partition, error))? {
                Verdict::Send => record,
                Verdict::Filter => return Ok(None),
            }
        };
        self.check(record).map_err(|error| self.refuse(&record.topic, record.partition, error))?;
        Ok(Some(record))
    }

    /// Refuses now what a producer would refuse later, when the caller can no longer be told.
    #[inline]
    fn check(&self, record: &Record<'_>) -> Result<()> {
        let fields_len = record.fields().encoded_len() + entry::CAPTURED_LEN;
        check_record(&self.settings, &self.hooks, record, fields_len)?;
        let limit = self.options.max_bytes.min(eilbote_log::MAX_BATCH_BYTES as u64 / 2) as usize;
        check_size_limit(&record.topic, fields_len, "the spool's size limit", limit)
    }

    /// `None` if the record has to wait, or the spool takes no more.
    #[inline]
    fn append<W: Returns>(
        self: &Arc<Self>,
        state: &mut State,
        record: &Record<'_>,
        place: Option<&Place<'_>>,
    ) -> Option<W::Output> {
        let overrides = entry::overrides(record);
        let fields = entry::fields(record, &overrides);
        let (len, before) = (fields.encoded_len(), state.buffer.len());
        if before >= CAPACITY || state.closed.is_some() || state.disk_error.is_some() || !state.line.is_first(place) {
            return None;
        }
        if self.would_exceed_limit(state, len) {
            state.hit_size_limit = true;
            return None;
        }
        state.buffer.push(Clock::System.timestamp(&mut state.time), &fields, len);
        if before < CAPACITY / 4 && state.buffer.len() >= CAPACITY / 4 {
            self.schedule_write(state, Duration::ZERO);
        } else if before == 0 {
            self.schedule_write(state, self.settings.linger);
        }
        state.accepted += 1;
        Some(W::output(|| state.pages.receipt(self, Some(state.accepted - 1))))
    }

    #[inline]
    fn would_exceed_limit(&self, state: &State, fields_len: usize) -> bool {
        state.stored + (state.buffer.len() + RECORD_OVERHEAD + fields_len) as u64 > self.options.max_bytes
    }

    /// Waits in line for room. The default timeout starts again whenever the line moves or draining makes room.
    #[cold]
    async fn wait_and_append<W: Returns>(self: &Arc<Self>, record: &Record<'_>, timeout: Timeout) -> Result<W::Output> {
        let (place, began) = (Place::take(self), Instant::now());
        let (mut drained, mut progress) = (None, None);
        let refusal = loop {
            // Listen before looking at the state, so that a write in between is not missed.
            let written = self.written.listen();
            let (is_first, deadline) = {
                let (state, now) = (&mut *self.lock(), Instant::now());
                if let Some(output) = self.append::<W>(state, record, Some(&place)) {
                    state.line.advanced = Some(now);
                    return Ok(output);
                }
                let is_first = state.line.is_first(Some(&place));
                if is_first {
                    state.line.needed = Some(entry::fields(record, &entry::overrides(record)).encoded_len());
                }
                self.schedule_write(state, POLL_INTERVAL);
                let made_room = drained.replace(state.drained).is_some_and(|before| before < state.drained);
                progress =
                    progress.max(state.line.advanced).max((made_room && state.line.needed.is_some()).then_some(now));
                let deadline = timeout.deadline(began, progress);
                let broken = state.disk_error.clone().filter(|error| error.kind() != ErrorKind::SpoolFull);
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
        Err(self.refuse(&record.topic, record.partition, refusal))
    }

    fn no_room(&self, state: &State) -> Error {
        let (dir, held, limit) = (self.dir.display(), state.stored + state.buffer.len() as u64, self.options.max_bytes);
        let lacks_room = |len| state.buffer.len() >= CAPACITY || self.would_exceed_limit(state, len);
        match &state.disk_error {
            Some(full) => full.clone(),
            None if !state.line.needed.is_some_and(lacks_room) => {
                let message = format!("an earlier send to the spool {dir}, which had to wait for room, has its turn");
                Error::new(ErrorKind::BufferFull, message).with_advice("await or drop every send")
            }
            None if state.buffer.len() >= CAPACITY => {
                Error::new(ErrorKind::BufferFull, format!("the disk under {dir} is slower than the sends"))
                    .with_advice("send more slowly, or raise max.block.ms")
            }
            None => {
                let message = format!("the spool {dir} has no room for the record: it holds {held} of {limit} bytes");
                let letters =
                    (state.dead_letter_bytes > held / 2).then(|| in_the_way(&self.dir, state.dead_letter_bytes));
                Error::new(ErrorKind::SpoolFull, message).caused_by(letters.or(state.kafka_error.clone()))
            }
        }
    }

    /// Tells the interceptors that a record was not accepted, and returns the error for the caller.
    #[cold]
    fn refuse(&self, topic: &str, partition: Option<i32>, error: Error) -> Error {
        let error = error.with_fate(Fate::NotWritten).with_topic(topic).with_partition(partition);
        self.hooks.on_outcome(topic, &Err(error.clone()));
        error
    }
}
