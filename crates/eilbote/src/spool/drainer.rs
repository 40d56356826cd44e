//! The thread that reads the log round by round, and records what became of each record.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::forwarder::{Forwarder, PATIENCE};
use super::pass::Holdup;
use super::round::{self, Round, Stage};
use super::shared::{Shared, State, TICK};
use super::store::{Store, failed};
use crate::util::blocking::within;
use crate::util::monitor::{self, log_loss};
use crate::{Error, ErrorKind, Failure, Result};

/// The least time from one attempt that met trouble to the next.
const RETRY: Duration = Duration::from_secs(1);
/// How many causes of failures are kept for the user to collect.
const MAX_CAUSES: usize = 1000;
/// Rounds per second under a rate limit.
const PACED_ROUNDS: u64 = 10;

pub(super) struct Drainer {
    shared: Arc<Shared>,
    store: Arc<Store>,
    forwarder: Forwarder,
    /// Offsets that an earlier run settled out of turn.
    recorded: Vec<i64>,
    last_logged: Option<Instant>,
}

impl Drainer {
    pub fn new(shared: Arc<Shared>, store: Arc<Store>) -> Result<Self> {
        let (forwarder, recorded) = (Forwarder::new(shared.clone(), store.clone())?, store.settled()?);
        let drainer = Self { shared, store, forwarder, recorded, last_logged: None };
        drainer.report_damage(0);
        Ok(drainer)
    }

    pub fn run(mut self) {
        while let Some(offsets) = self.await_records() {
            let (began, rate) = (Instant::now(), self.shared.options.drain_rate);
            let max_bytes = rate.map_or(u64::MAX, |rate| rate / PACED_ROUNDS).min(round::MAX_BYTES as u64);
            match self.store.log.read(offsets.start, max_bytes as usize) {
                Ok(chunk) => {
                    let mut round = Round::new(&chunk, offsets, &self.recorded);
                    self.report_damage(round.lost);
                    self.deliver(&mut round);
                    self.rest(began, rate.map_or(Duration::ZERO, |rate| time_for(round.bytes, rate)));
                }
                Err(error) => self.hold_up(Holdup::Pause(failed(error)), began),
            }
        }
    }

    /// The offsets that are synced and not drained; `None` once the spool stops.
    fn await_records(&self) -> Option<std::ops::Range<i64>> {
        let shared = &self.shared;
        let waiting = |state: &mut State| (state.drained < state.synced).then_some(state.drained..state.synced);
        shared.unless_stopped(Duration::MAX, shared.wait_for(&shared.written, waiting))
    }

    fn rest(&self, since: Instant, time: Duration) {
        within(time.saturating_sub(since.elapsed()), self.shared.stop.wait());
    }

    fn deliver(&mut self, round: &mut Round<'_>) {
        let mut last_recorded = Instant::now();
        loop {
            let (began, stopping) = (Instant::now(), self.shared.stop.get().is_some());
            let mut step = Ok(());
            if stopping {
                self.forwarder.finish(round);
            } else if round.first_open().is_some() {
                step = self.forwarder.advance(round);
            }
            let last = stopping || round.first_open().is_none();
            if last || step.is_err() || last_recorded.elapsed() >= PATIENCE {
                step = self.record(round).map_err(Holdup::Pause).and(step);
                last_recorded = Instant::now();
            }
            match step {
                Ok(()) if last => return,
                Ok(()) => {}
                Err(holdup) => self.hold_up(holdup, began),
            }
            if stopping {
                return;
            }
        }
    }

    /// Puts the round's new results on disk, and only then lets anybody know.
    fn record(&mut self, round: &mut Round<'_>) -> Result<()> {
        let buried = self.dead_letter(round);
        self.advance(round).and(buried)
    }

    fn advance(&self, round: &mut Round<'_>) -> Result<()> {
        let (start, mut ahead) = round.progress();
        ahead.extend(self.recorded.iter().filter(|offset| **offset >= round.end));
        let known = {
            let state = self.shared.lock();
            (state.drained, state.drained_ahead)
        };
        if known == (start, ahead.len() as u64) {
            return Ok(());
        }
        self.store.advance(start, &ahead)?;
        let written = self.announce(round, Result::is_ok);

        let mut state = self.shared.lock();
        (state.drained, state.drained_ahead, state.written) = (start, ahead.len() as u64, state.written + written);
        state.pages.forget_before(start);
        state.kafka_trouble = None;
        // The writer does the counting, and wakes those who wait for room.
        let delay = if state.starved { Duration::ZERO } else { TICK };
        self.shared.call_writer(&mut state, delay);
        drop(state);
        self.store.set_trouble(None);
        self.shared.drained.notify(usize::MAX);
        Ok(())
    }

    /// Writes the round's new dead letters.
    fn dead_letter(&mut self, round: &mut Round<'_>) -> Result<()> {
        let letters = round.items.iter().filter_map(|item| match &item.stage {
            Stage::Settled(Err(error)) => Some((item.entry, error)),
            _ => None,
        });
        let Some((_, first)) = letters.clone().next() else { return Ok(()) };
        self.store.dead_letters.ensure_below(self.shared.options.max_bytes)?;
        self.store.reserve.spend_on(|| self.store.dead_letters.append(letters.clone()))?;
        if self.last_logged.is_none_or(|time| time.elapsed() >= RETRY) {
            self.last_logged = Some(Instant::now());
            let (count, file) = (letters.clone().count(), self.store.dead_letters.path.display());
            log_loss(format!("{count} record(s) went to {file}: {first}"));
        }
        for (entry, error) in letters {
            let (record, mut state) = (entry.record(), self.shared.lock());
            state.dead_letters += 1;
            let (topic, partition) = (record.topic.into(), record.partition.unwrap_or(-1));
            note_failure(&mut state, Failure { topic, partition, records: 1, error: error.clone() });
        }
        self.announce(round, Result::is_err);
        Ok(())
    }

    /// Passes the `chosen` new results on to receipts and interceptors, and counts them.
    fn announce(&self, round: &mut Round<'_>, chosen: fn(&Result<crate::Ack>) -> bool) -> u64 {
        let (pages, mut count) = (self.shared.lock().pages.watched_before(round.end), 0);
        for item in &mut round.items {
            if let Stage::Settled(result) = &item.stage
                && chosen(result)
            {
                if !self.shared.hooks.interceptors.is_empty() {
                    // The panic hook has told the user, and the other records must not suffer.
                    let _ = catch_unwind(AssertUnwindSafe(|| self.shared.report(&item.entry.record().topic, result)));
                }
                pages.fill(item.offset, result.clone());
                (item.stage, count) = (Stage::Recorded, count + 1);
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
            note_failure(&mut self.shared.lock(), Failure { topic: String::new(), partition: -1, records, error });
        }
    }

    /// Makes the trouble known, and waits before the attempt that `began` is repeated.
    fn hold_up(&self, holdup: Holdup, began: Instant) {
        let mut state = self.shared.lock();
        state.pauses += u64::from(matches!(holdup, Holdup::Pause(_)));
        let (Holdup::Outage(error) | Holdup::Pause(error)) = holdup;
        let before = state.kafka_trouble.replace(error.clone());
        drop(state);
        if before.is_none_or(|before| (before.kind(), before.code()) != (error.kind(), error.code())) {
            let message = format!("records wait in the spool {}: {error}", self.shared.dir.display());
            monitor::log(move || tracing::warn!("{message}"));
            self.store.set_trouble(Some(&error));
        }
        self.shared.drained.notify(usize::MAX);
        self.rest(began, RETRY);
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
