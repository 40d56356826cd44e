//! The thread that reads the log one read-ahead at a time, and records what became of each record.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attempt::Stall;
use super::core::{POLL_INTERVAL, SpoolCore};
use super::forwarder::{Forwarder, STALL_TIMEOUT};
use super::read_ahead::{self, ItemState, ReadAhead};
use super::state::State;
use super::store::{Store, failed};
use crate::util::blocking::within;
use crate::util::monitor::{self, log_loss};
use crate::{Error, ErrorKind, Failure, Result};

/// The least time from a failed attempt to the next.
const RETRY: Duration = Duration::from_secs(1);
/// How many causes of failures are kept for the user to collect.
const MAX_CAUSES: usize = 1000;
/// Read-aheads per second under a rate limit.
const WINDOWS_PER_SECOND: u64 = 10;

pub(super) struct Drainer {
    core: Arc<SpoolCore>,
    store: Arc<Store>,
    forwarder: Forwarder,
    /// Offsets that an earlier run settled ahead of the start of the log.
    recorded: Vec<i64>,
    last_logged: Option<Instant>,
}

impl Drainer {
    pub fn new(core: Arc<SpoolCore>, store: Arc<Store>) -> Result<Self> {
        let (forwarder, recorded) = (Forwarder::new(core.clone(), store.clone())?, store.settled()?);
        let drainer = Self { core, store, forwarder, recorded, last_logged: None };
        drainer.report_damage(0);
        Ok(drainer)
    }

    pub fn run(mut self) {
        while let Some(offsets) = self.await_records() {
            let (began, rate) = (Instant::now(), self.core.options.drain_rate);
            let max_bytes = rate.map_or(u64::MAX, |rate| rate / WINDOWS_PER_SECOND).min(read_ahead::MAX_BYTES as u64);
            match self.store.log.read(offsets.start, max_bytes as usize) {
                Ok(chunk) => {
                    let mut read_ahead = ReadAhead::new(&chunk, offsets, &self.recorded);
                    self.report_damage(read_ahead.lost);
                    self.deliver(&mut read_ahead);
                    self.sleep(began, rate.map_or(Duration::ZERO, |rate| time_for(read_ahead.bytes, rate)));
                }
                Err(error) => self.back_off(Stall::Pause(failed(error)), began),
            }
        }
    }

    /// The offsets that are synced and not drained; `None` once the spool stops.
    fn await_records(&self) -> Option<std::ops::Range<i64>> {
        let core = &self.core;
        let waiting = |state: &mut State| (state.drained < state.synced).then_some(state.drained..state.synced);
        core.unless_stopped(Duration::MAX, core.wait_for(&core.written, waiting))
    }

    fn sleep(&self, since: Instant, time: Duration) {
        within(time.saturating_sub(since.elapsed()), self.core.stop.wait());
    }

    fn deliver(&mut self, read_ahead: &mut ReadAhead<'_>) {
        let mut last_recorded = Instant::now();
        loop {
            let (began, stopping) = (Instant::now(), self.core.stop.get().is_some());
            let mut step = Ok(());
            if stopping {
                self.forwarder.finish(read_ahead);
            } else if read_ahead.first_pending().is_some() {
                step = self.forwarder.advance(read_ahead);
            }
            let last = stopping || read_ahead.first_pending().is_none();
            if last || step.is_err() || last_recorded.elapsed() >= STALL_TIMEOUT {
                step = self.persist_results(read_ahead).map_err(Stall::Pause).and(step);
                last_recorded = Instant::now();
            }
            match step {
                Ok(()) if last => return,
                Ok(()) => {}
                Err(stall) => self.back_off(stall, began),
            }
            if stopping {
                return;
            }
        }
    }

    /// Puts the read-ahead's new results on disk, and only then lets anybody know.
    fn persist_results(&mut self, read_ahead: &mut ReadAhead<'_>) -> Result<()> {
        let dead_letters = self.write_dead_letters(read_ahead);
        self.persist_progress(read_ahead).and(dead_letters)
    }

    fn persist_progress(&self, read_ahead: &mut ReadAhead<'_>) -> Result<()> {
        let (start, mut ahead) = read_ahead.progress();
        ahead.extend(self.recorded.iter().filter(|offset| **offset >= read_ahead.end));
        let known = {
            let state = self.core.lock();
            (state.drained, state.drained_ahead)
        };
        if known == (start, ahead.len() as u64) {
            return Ok(());
        }
        self.store.advance(start, &ahead)?;
        let written = self.publish(read_ahead, Result::is_ok);

        let mut state = self.core.lock();
        (state.drained, state.drained_ahead, state.written) = (start, ahead.len() as u64, state.written + written);
        state.pages.forget_before(start);
        state.kafka_error = None;
        // The writer measures the spool's size, and wakes the sends that wait for room.
        let delay = if state.hit_size_limit { Duration::ZERO } else { POLL_INTERVAL };
        self.core.schedule_write(&mut state, delay);
        drop(state);
        self.store.set_last_error(None);
        self.core.drained.notify(usize::MAX);
        Ok(())
    }

    fn write_dead_letters(&mut self, read_ahead: &mut ReadAhead<'_>) -> Result<()> {
        let letters = read_ahead.items.iter().filter_map(|item| match &item.stage {
            ItemState::Settled(Err(error)) => Some((item.entry, error)),
            _ => None,
        });
        let Some((_, first)) = letters.clone().next() else { return Ok(()) };
        self.store.dead_letters.ensure_below(self.core.options.max_bytes)?;
        self.store.reserve.spend_on(|| self.store.dead_letters.append(letters.clone()))?;
        if self.last_logged.is_none_or(|time| time.elapsed() >= RETRY) {
            self.last_logged = Some(Instant::now());
            let (count, file) = (letters.clone().count(), self.store.dead_letters.path.display());
            log_loss(format!("{count} record(s) went to {file}: {first}"));
        }
        for (entry, error) in letters {
            let (record, mut state) = (entry.record(), self.core.lock());
            state.dead_letters += 1;
            let (topic, partition) = (record.topic.into(), record.partition.unwrap_or(-1));
            note_failure(&mut state, Failure { topic, partition, records: 1, error: error.clone() });
        }
        self.publish(read_ahead, Result::is_err);
        Ok(())
    }

    /// Passes the `chosen` new results on to receipts and interceptors, and counts them.
    fn publish(&self, read_ahead: &mut ReadAhead<'_>, chosen: fn(&Result<crate::Ack>) -> bool) -> u64 {
        let (pages, mut count) = (self.core.lock().pages.watched_before(read_ahead.end), 0);
        for item in &mut read_ahead.items {
            if let ItemState::Settled(result) = &item.stage
                && chosen(result)
            {
                if !self.core.hooks.interceptors.is_empty() {
                    // The panic hook has told the user, and the other records must not suffer.
                    let _ = catch_unwind(AssertUnwindSafe(|| {
                        self.core.hooks.on_outcome(&item.entry.record().topic, result)
                    }));
                }
                pages.fill(item.offset, result.clone());
                (item.stage, count) = (ItemState::Recorded, count + 1);
            }
        }
        count
    }

    /// Reports what the log has set aside, and the `lost` records that it turned out to hold.
    fn report_damage(&self, lost: u64) {
        let damage = self.store.take_damage().map(|message| (0, message));
        let gap = (lost > 0).then(|| (lost, format!("{lost} record(s) are missing from the spool's files")));
        for (records, message) in damage.chain(gap) {
            log_loss(message.clone());
            let error = Error::new(ErrorKind::Disk, message);
            note_failure(&mut self.core.lock(), Failure { topic: String::new(), partition: -1, records, error });
        }
    }

    /// Publishes the error, and waits until [`RETRY`] has passed since the failed attempt `began`.
    fn back_off(&self, stall: Stall, began: Instant) {
        let mut state = self.core.lock();
        state.pauses += u64::from(matches!(stall, Stall::Pause(_)));
        let (Stall::Outage(error) | Stall::Pause(error)) = stall;
        let before = state.kafka_error.replace(error.clone());
        drop(state);
        if before.is_none_or(|before| (before.kind(), before.code()) != (error.kind(), error.code())) {
            let message = format!("records wait in the spool {}: {error}", self.core.dir.display());
            monitor::log(move || tracing::warn!("{message}"));
            self.store.set_last_error(Some(&error));
        }
        self.core.drained.notify(usize::MAX);
        self.sleep(began, RETRY);
    }
}

fn note_failure(state: &mut State, failure: Failure) {
    state.failures.not_written += failure.records;
    if state.failures.causes.len() < MAX_CAUSES {
        state.failures.causes.push(failure);
    }
}

fn time_for(bytes: usize, rate: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / rate as f64)
}
