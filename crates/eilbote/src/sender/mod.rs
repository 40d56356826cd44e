//! The sender: a state machine that turns batches into requests and replies into results.
//!
//! It has no socket, thread or sleep of its own. Each [turn](Sender::turn) is told the time and what the network did,
//! and says when it wants the next. A producer's thread runs it in earnest, the simulator under faults.
//!
//! Its parts own their state, and [`Sender`] passes what one of them has found out to the others:
//! - [`Topics`] knows the topics and each partition's leader.
//! - [`Scheduler`] holds every [partition]'s batches, and decides what each waits for.
//! - [`Brokers`] has the connections that carry records, and decides when each takes a request.
//! - [`ProducerIds`] and [`Compression`] give a batch what it needs before it can leave.

mod brokers;
mod compression;
mod partition;
mod produce;
mod producer_id;
mod scheduler;
mod topics;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brokers::Brokers;
use compression::Compression;
pub(crate) use compression::{CompressionJob, compressor};
#[cfg(all(test, not(loom)))]
pub(crate) use partition::FIRST_SEQUENCE;
use producer_id::ProducerIds;
use scheduler::{Scheduler, Suspects};
use topics::Topics;

use crate::accumulator::{Accumulator, Notice, Rest};
use crate::cluster::{
    CONTROL_KEY, Connector, ControlConnection, ControlEvent, ControlFailure, Delays, FIRST_BROKER_KEY, MetadataUpdate,
};
use crate::config::Settings;
use crate::delivery::Generation;
use crate::memory::{Shortage, prefetch};
use crate::net::transport::{Event, Transport};
use crate::stats::Meter;
use crate::util::clock::{OVERSLEPT, TimestampCache, earliest};
use crate::{Error, Result};

/// Sweeps are a quarter of `metadata.max.idle.ms` apart, within these bounds.
const LEAST_SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const GREATEST_SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// What holds throughout one turn.
#[derive(Clone, Copy)]
struct Turn<'a> {
    now: Instant,
    /// The same moment, in milliseconds since 1970.
    timestamp: i64,
    settings: &'a Settings,
    /// Whether callers have told of new batches.
    has_new_batches: bool,
}

/// What the thread does after a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// Waits until then, an event or a wake-up.
    SleepUntil(Option<Instant>),
    /// Calls [`Sender::abandon`].
    Stop,
}

pub(crate) struct Sender {
    accumulator: Arc<Accumulator>,
    meter: Arc<Meter>,
    control: ControlConnection,
    topics: Topics,
    scheduler: Scheduler,
    brokers: Brokers,
    producer_ids: ProducerIds,
    compression: Compression,
    delays: Delays,
    /// The settings again, for a turn to borrow while it changes the sender.
    settings: Arc<Settings>,
    wall_clock: TimestampCache,
    /// Kept for its capacity.
    notices: Vec<Notice>,
    /// When the last turn wanted the next.
    planned: Option<Instant>,
    next_sweep: Option<Instant>,
    close_by: Option<Instant>,
}

impl Sender {
    /// `workers` is how many [compression jobs](Self::compression_jobs) can run at once.
    pub fn new(accumulator: Arc<Accumulator>, meter: Arc<Meter>, workers: usize) -> Result<Self> {
        let Accumulator { settings, clock, seeds, pool, metadata, .. } = &*accumulator;
        let connector = Connector { settings: settings.clone(), clock: clock.clone(), seeds: seeds.clone() };
        Ok(Self {
            delays: Delays::new(seeds),
            control: ControlConnection::new(connector.clone(), metadata.clone()),
            producer_ids: ProducerIds::new(&connector, &accumulator),
            topics: Topics::new(metadata.clone(), pool.clone()),
            scheduler: Scheduler::new(pool.clone(), metadata.clone()),
            brokers: Brokers::new(connector, pool.clone(), meter.clone()),
            compression: Compression::new(settings, workers)?,
            settings: settings.clone(),
            wall_clock: TimestampCache::default(),
            notices: Vec::new(),
            planned: None,
            next_sweep: None,
            close_by: None,
            accumulator,
            meter,
        })
    }

    pub fn turn(&mut self, now: Instant, events: impl Iterator<Item = Event>, io: &mut dyn Transport) -> Next {
        let settings = self.settings.clone();
        let mut turn = self.begin_turn(now, &settings);
        let overslept = self.notice_suspension(now);
        let declined = self.read_notices(&mut turn);
        events.for_each(|event| self.on_event(event, turn, io));
        if overslept {
            // The replies that came meanwhile have yet to be read, and nothing may expire before they are.
            return Next::SleepUntil(Some(now));
        }
        self.check_deadlines(turn, io);
        self.feed_compressors(turn);
        self.schedule(turn);
        let (offer_lapses, nothing_lingers) = self.serve_memory(declined, turn);
        self.send_requests(turn, io);
        self.schedule(turn);
        self.serve_transaction(turn, io);
        self.scheduler.release_settled();
        self.serve_control(turn, io);
        self.sweep_if_due(turn, io);
        if self.close_by.is_some_and(|time| time <= now || self.has_nothing_left()) {
            return Next::Stop;
        }
        let flushing_before = if nothing_lingers { Generation::MAX } else { self.scheduler.flushed() };
        let rest = Rest { until: earliest(self.deadline(turn), offer_lapses), flushing_before };
        self.planned = self.accumulator.mailbox.rest(rest).map(|planned| planned.max(now));
        Next::SleepUntil(self.planned)
    }

    /// Batches to compress. Each comes back as a [`Notice::Compressed`].
    pub fn compression_jobs(&mut self) -> impl Iterator<Item = CompressionJob> {
        self.compression.take_jobs()
    }

    /// Fails all that is in batches with `reason`. The producer must be closed, and nothing staged any more.
    pub fn abandon(mut self, reason: Error) {
        let settings = self.settings.clone();
        let turn = self.begin_turn(self.accumulator.clock.now(), &settings);
        let (scheduler, suspects) = self.scheduler_and_suspects();
        scheduler.abandon(&reason, turn, suspects);
        self.accumulator.results.failures.log_the_rest();
    }

    fn begin_turn<'a>(&mut self, now: Instant, settings: &'a Settings) -> Turn<'a> {
        Turn {
            now,
            timestamp: self.accumulator.clock.timestamp(&mut self.wall_clock),
            settings,
            has_new_batches: false,
        }
    }

    fn scheduler_and_suspects(&mut self) -> (&mut Scheduler, Suspects<'_>) {
        let Self { scheduler, brokers, producer_ids, control, .. } = self;
        (scheduler, Suspects { brokers, producer_ids, control })
    }

    /// Returns whether this turn is the first after one. No broker is to blame for that time.
    fn notice_suspension(&mut self, now: Instant) -> bool {
        let length = self.planned.take().map(|planned| now.saturating_duration_since(planned));
        let Some(length) = length.filter(|length| *length > OVERSLEPT) else { return false };
        self.scheduler.note_suspension(length, now);
        self.brokers.excuse(now, length);
        self.control.excuse(now, length);
        self.producer_ids.transactions_mut().into_iter().for_each(|transactions| transactions.excuse(now, length));
        true
    }

    /// Returns what sends that do not wait have been short of.
    fn read_notices(&mut self, turn: &mut Turn<'_>) -> Vec<Shortage> {
        let (mut notices, mut declined) = (std::mem::take(&mut self.notices), Vec::new());
        self.accumulator.mailbox.collect(&mut notices);
        let mut unread = notices.drain(..);
        while let Some(notice) = unread.next() {
            if let Some(Notice::Batch(later, _)) = unread.as_slice().get(3) {
                self.scheduler.partitions.get(*later).inspect(|partition| prefetch::whole(*partition));
            }
            match notice {
                // A notice may be slow enough to find its partition forgotten, or its id given to another. That one
                // then looks into its queue and finds nothing.
                Notice::Batch(id, _) if self.scheduler.partitions.get(id).is_none() => {}
                Notice::Batch(id, head) => {
                    let partition = &mut self.scheduler.partitions[id];
                    partition.hear_of(head);
                    self.topics.note_use(partition.topic, turn.now);
                    turn.has_new_batches = true;
                }
                Notice::Lookup(topic) => {
                    match self.accumulator.metadata.was_answered(&topic) {
                        true => self.control.updater.look_up_again(topic),
                        false => self.control.updater.look_up(topic),
                    }
                    self.producer_ids.prefetch();
                }
                Notice::Compressed(batch) => self.compression.on_compressed(*batch, &mut self.scheduler.partitions),
                Notice::Transaction(command) => {
                    if let Some(transactions) = self.producer_ids.transactions_mut() {
                        transactions.on_command(*command, *turn);
                    }
                }
                Notice::Flush(generation) => self.scheduler.flush(generation, &mut self.brokers, turn.now),
                Notice::Close(time) => {
                    self.close_by = earliest(self.close_by, Some(time));
                    self.scheduler.flush(Generation::MAX, &mut self.brokers, turn.now);
                }
                Notice::Purge(reason) => self.scheduler.purge(&reason, *turn),
                Notice::AwaitTopic(topic, before, settled) => {
                    self.scheduler.await_settled(self.topics.partitions_of(&topic).to_vec(), before, settled);
                }
                Notice::Confirm(latch) => latch.set(()),
                Notice::StartHeartbeats => self.control.updater.start_heartbeats(turn.now),
                Notice::Declined(shortage) => declined.push(shortage),
                // It may follow losses, of which the sweep logs the rest.
                Notice::Look => self.plan_sweep(*turn),
            }
        }
        drop(unread);
        notices.shrink_to(1024);
        self.notices = notices;
        declined
    }

    fn on_event(&mut self, event: Event, turn: Turn<'_>, io: &mut dyn Transport) {
        match event.connection().owner {
            CONTROL_KEY => self.on_control_event(event, turn, io),
            FIRST_BROKER_KEY.. => {
                if let Some(event) = self.brokers.on_event(event, turn, &mut self.scheduler.partitions, io) {
                    self.on_broker_event(event, turn);
                }
            }
            _ => {
                if let Some(transactions) = self.producer_ids.transactions_mut() {
                    transactions.on_event(turn.now, event, io);
                }
            }
        }
    }

    /// Fails the batches and closes the connections whose time is up.
    fn check_deadlines(&mut self, turn: Turn<'_>, io: &mut dyn Transport) {
        let (scheduler, suspects) = self.scheduler_and_suspects();
        scheduler.run_timers(turn, suspects);
        for index in self.broker_indexes() {
            let lost = self.brokers.check(index, turn, &mut self.scheduler.partitions, &mut self.control.updater, io);
            lost.into_iter().for_each(|lost| self.on_lost(lost, turn));
        }
    }

    fn broker_indexes(&self) -> smallvec::SmallVec<[usize; 8]> {
        self.brokers.indexes().collect()
    }

    /// Gives idle workers the partitions that waited for them.
    fn feed_compressors(&mut self, turn: Turn<'_>) {
        self.compression.begin_turn();
        while let Some(id) = self.compression.next_waiting(&mut self.scheduler.partitions) {
            self.prepare(id, turn);
        }
    }

    fn schedule(&mut self, turn: Turn<'_>) {
        let failure = self.producer_ids.failure();
        self.scheduler.schedule_changed(turn, &mut self.brokers, &mut self.control.updater, failure);
    }

    /// Offers memory to those who wait, and ends the lingering of batches that hold what they lack. Returns when an
    /// offer lapses, and whether no batch at all may linger.
    fn serve_memory(&mut self, declined: Vec<Shortage>, turn: Turn<'_>) -> (Option<Instant>, bool) {
        let served = self.accumulator.pool.serve(turn.now);
        let shortages = served.shortages.into_iter().chain(declined);
        (served.again_at, shortages.fold(false, |any, shortage| self.brokers.relieve(shortage, turn) | any))
    }

    /// Connects where there is something to send, and sends where it is due.
    fn send_requests(&mut self, turn: Turn<'_>, io: &mut dyn Transport) {
        for index in self.broker_indexes() {
            let round = self.brokers.begin_round(index, turn);
            for &key in &round.keys {
                if self.brokers.open(key, &round, turn, self.control.cluster_id(), io) {
                    self.send_request(key, turn, io);
                }
            }
        }
    }

    fn serve_transaction(&mut self, turn: Turn<'_>, io: &mut dyn Transport) {
        if self.producer_ids.transactions_mut().is_some_and(|transactions| transactions.check(turn, io)) {
            self.producer_ids.release(&mut self.scheduler.partitions);
            if self.producer_ids.failure().is_some() {
                self.scheduler.partitions.touch_where(|partition| partition.oldest().is_some());
            }
            self.schedule(turn);
        }
        if let Some(transactions) = self.producer_ids.transactions_mut() {
            transactions.advance(turn, &self.scheduler.partitions, self.control.cluster_id(), io);
        }
    }

    fn serve_control(&mut self, turn: Turn<'_>, io: &mut dyn Transport) {
        let now = turn.now;
        let failure = self.control.check(now, io);
        self.on_control_failure(failure, now);
        self.control.connect_if_due(now, self.producer_ids.request_due(now), self.brokers.listed_addresses(), io);
        let failure = self.control.ask_for_metadata(now, || self.topics.names(), &mut self.delays, io);
        self.on_control_failure(failure, now);
        self.producer_ids.ask(turn, &mut self.control, &mut self.scheduler.partitions, &mut self.delays, io);
    }

    fn on_control_event(&mut self, event: Event, turn: Turn<'_>, io: &mut dyn Transport) {
        let failure = match self.control.on_event(turn.now, event, io) {
            None => return,
            Some(ControlEvent::Metadata(update)) => return self.on_metadata(&update, turn, io),
            Some(ControlEvent::Reply(reply)) => {
                let partitions = &mut self.scheduler.partitions;
                let read = self.producer_ids.on_reply(turn, &reply, &self.control, partitions, &mut self.delays);
                read.err().and_then(|error| self.control.reject_reply(turn.now, error, io))
            }
            Some(ControlEvent::Failed(failure)) => Some(failure),
        };
        self.on_control_failure(failure, turn.now);
    }

    fn on_control_failure(&mut self, failure: Option<ControlFailure>, now: Instant) {
        if let Some(failure) = failure {
            failure.unreachable.iter().for_each(|address| self.brokers.note_unreachable(address));
            self.producer_ids.on_control_failure(&failure);
            self.topics.on_control_failure(&failure, now, &self.scheduler.partitions, &mut self.control.updater);
        }
    }

    fn on_metadata(&mut self, update: &MetadataUpdate, turn: Turn<'_>, io: &mut dyn Transport) {
        let MetadataUpdate { response, version, names, is_lookup } = update;
        let lost = self.brokers.update(&response.brokers, turn, &mut self.scheduler.partitions, io);
        lost.into_iter().for_each(|lost| self.on_lost(lost, turn));
        self.plan_sweep(turn);
        let described = response.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)));
        let described: HashMap<_, _> = described.collect();
        for name in names {
            // A topic that was forgotten since we asked stays so.
            if !is_lookup && self.topics.index_of(name).is_none() {
                continue;
            }
            let (answer, partitions) = ((described.get(&**name).copied(), *version), &mut self.scheduler.partitions);
            let updated =
                self.topics.update(name, answer, turn, partitions, &mut self.brokers, &mut self.control.updater);
            if let Ok(index) = updated {
                self.schedule(turn);
                self.topics.publish(index, turn.now, &self.scheduler.partitions);
            }
            if self.accumulator.metadata.answer(name, updated.err(), turn.now) {
                self.control.updater.look_up_again(name.clone());
            }
        }
    }

    /// Makes sure that a sweep comes, since there is something that may fall idle.
    fn plan_sweep(&mut self, turn: Turn<'_>) {
        let interval = (turn.settings.metadata_max_idle / 4).clamp(LEAST_SWEEP_INTERVAL, GREATEST_SWEEP_INTERVAL);
        self.next_sweep.get_or_insert(turn.now + interval);
    }

    /// Gives back what is no longer used: topics, brokers, threads' cursors and the pool's pages.
    fn sweep_if_due(&mut self, turn: Turn<'_>, io: &mut dyn Transport) {
        if self.next_sweep.take_if(|time| *time <= turn.now).is_none() {
            return;
        }
        let Accumulator { results, cursors, pool, .. } = &*self.accumulator;
        results.failures.log_the_rest();
        let idle_since = turn.now.checked_sub(turn.settings.metadata_max_idle.max(LEAST_SWEEP_INTERVAL));
        let forgot_topics = self.topics.forget_idle(
            idle_since,
            &mut self.scheduler.partitions,
            &mut self.producer_ids,
            &results.counts,
        );
        if forgot_topics {
            self.scheduler.shrink_to_fit();
        }
        if forgot_topics || cursors.is_crowded() {
            cursors.clear();
        }
        self.brokers.forget_unlisted(idle_since, &self.scheduler.partitions, io);
        if pool.give_back_pages() || !self.topics.is_empty() || !self.brokers.are_all_listed() {
            self.plan_sweep(turn);
        }
    }

    fn has_nothing_left(&self) -> bool {
        self.accumulator.results.flushes.is_idle() && !self.producer_ids.transactions().is_some_and(|it| it.is_ending())
    }

    fn deadline(&self, Turn { now, settings, has_new_batches, .. }: Turn<'_>) -> Option<Instant> {
        // While batches keep coming we look again within the linger time, so that no caller has to wake us.
        let next_batches = (has_new_batches && !settings.linger.is_zero()).then(|| now + settings.linger);
        let deadlines = [
            self.scheduler.deadline(now),
            self.brokers.deadline(now),
            self.control.deadline(now, self.producer_ids.request_due(now)),
            self.producer_ids.transactions().and_then(|transactions| transactions.deadline(now)),
            self.next_sweep,
            self.close_by,
        ];
        deadlines.into_iter().fold(next_batches, earliest)
    }
}
