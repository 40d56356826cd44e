//! The checks that work gets done: a record fails only for a cause that the run holds, and on a healthy cluster it is
//! written in bounded time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::World;
use super::faults::Fault;
use super::faults::Fault::*;
use super::journal::{Admission, Entry, Form, RecordId, TransactionEnding};
use super::scenario::{Ending, Speed};
use crate::{Error, ErrorKind, Fate};

/// The faults after which a broker cannot say whether it has a batch.
const FORGETTING: &[Fault] = &[ProducerError, Restart, Amnesia, RecreatedTopic];
/// The round trips that a record may need whatever else is sent: connecting, metadata, an id, and finding its pace.
const ROUNDS: u32 = 16;
/// What a request carries at least once it has found its pace, unless the settings or the link say otherwise.
const FULL_REQUEST: usize = 200_000;
/// For callbacks, compression and notices that are a little late, and a topic that is still being created.
const SLACK: Duration = Duration::from_millis(400);
/// How many batches one partition may send while another waits with none on its way: a connection's deepest pipeline.
const MOST_TURNS: usize = 12;

struct Run<'a> {
    world: &'a World,
    entries: &'a [Entry],
}

pub fn judge(world: &World) {
    let run = Run { world, entries: &world.journal.entries.borrow() };
    for (id, entry) in run.entries.iter().enumerate() {
        if let Some(error) = entry.error() {
            assert!(run.explains(id, error), "record {id} failed for no reason: {error:?}");
        }
        run.check_latency(id);
    }
    run.check_turns();
    for transaction in world.journal.transactions.borrow().iter() {
        if let Some(error) = &transaction.error {
            let failed =
                run.entries[transaction.records.clone()].iter().any(|it| it.error().is_some() || run.may_fail(it));
            let hurried =
                world.scenario.duration("transaction.timeout.ms") < Some(transaction.time.end - transaction.time.start);
            let troubled = run.was_troubled(transaction.time.start..transaction.time.end);
            let doomed = world.cluster.borrow().coordinator.doomed;
            assert!(failed || hurried || troubled || doomed, "a transaction failed for no reason: {error:?}");
        }
    }
}

impl Run<'_> {
    /// Whether a fault was at work in that time, or so shortly before that the producer may still have been finding out.
    fn was_troubled(&self, time: Range<Instant>) -> bool {
        let settings = &self.world.scenario.settings;
        self.world
            .faults
            .was_felt(time, settings.request_timeout.max(settings.connect_timeout.max) + Duration::from_secs(3))
    }

    fn is_unfit(&self, entry: &Entry) -> bool {
        entry.bad || entry.len() + 80 > self.world.scenario.shape.batch_limit
    }

    /// Whether a record of which the application hears nothing had a reason to fail.
    fn may_fail(&self, entry: &Entry) -> bool {
        let World { scenario, faults, .. } = self.world;
        let forgotten = faults.struck_before(entry.life().end, |fault| FORGETTING.contains(&fault));
        let may_expire = scenario.duration("delivery.timeout.ms").is_some_and(|limit| !limit.is_zero());
        entry.form == Form::Unwatched && (self.is_unfit(entry) || forgotten || may_expire)
    }

    /// Whether the run holds a cause for just this error.
    fn explains(&self, id: RecordId, error: &Error) -> bool {
        let (World { scenario, faults, journal, .. }, entry) = (self.world, &self.entries[id]);
        let (shape, life) = (&scenario.shape, entry.life());
        let struck = |kinds: &[Fault]| faults.struck_before(life.end, |fault| kinds.contains(&fault));
        let any_struck = faults.struck_before(life.end, |_| true);
        let timed_out = |key, default| {
            // A hard limit may be met by a healthy cluster that is just too slow for it, unless callers can be held back.
            let (set, waited) = (scenario.duration(key), life.end - life.start);
            let is_tight = |limit| limit < self.latency_bound(id) && !scenario.holds_callers_back();
            let is_due = set.map_or(waited >= default, |limit| !limit.is_zero() && waited >= limit / 8);
            is_due && (self.was_troubled(life.clone()) || set.is_some_and(is_tight))
        };
        // A batch in doubt cannot be split or numbered anew, so it shares the lot of any record in it or before it.
        let beside =
            |other: &Entry| other.topic == entry.topic && other.began.is_some_and(|(_, time)| time <= life.end);
        let undecidable = error.fate() == Fate::PossiblyWritten
            && any_struck
            && (shape.batch_limit < 1 << 20
                || self.entries.iter().any(|other| beside(other) && (other.bad || other.form == Form::Unwatched))
                    && (shape.bad_records || !scenario.is_patient() || struck(&[FinalError, RefusedLogin]))
                || self
                    .entries
                    .iter()
                    .enumerate()
                    .any(|(at, other)| at != id && beside(other) && other.error().is_some()));
        match (error.kind(), &entry.admission) {
            (ErrorKind::Closed, _) => shape.ending == Ending::HastyClose,
            (ErrorKind::Halted, _) => {
                let may_have_failed = |other: &Entry| other.error().is_some() || self.may_fail(other) || any_struck;
                let is_cause = |other: &Entry| other.error().is_none_or(|error| error.kind() != ErrorKind::Halted);
                scenario.is_strict() && self.entries.iter().any(|it| beside(it) && is_cause(it) && may_have_failed(it))
            }
            (ErrorKind::Aborted | ErrorKind::Fenced, _) if scenario.is_transactional() => {
                // Whether the transaction had a reason to fail is checked for each.
                let transactions = journal.transactions.borrow();
                transactions
                    .iter()
                    .any(|it| it.records.contains(&id) && !matches!(it.ending, TransactionEnding::Committed))
            }
            (ErrorKind::BufferFull | ErrorKind::NoMetadata, _) => timed_out("max.block.ms", Duration::from_secs(60)),
            (ErrorKind::TooLarge, Admission::Refused(..)) => {
                entry.len() + 100 > scenario.settings.max_request_size.min(scenario.settings.buffer_memory)
            }
            (ErrorKind::UnknownPartition, _) => struck(&[MorePartitions, RecreatedTopic]),
            (ErrorKind::Authentication, _) => struck(&[RefusedLogin]),
            (ErrorKind::Config, _) => struck(&[NewAddress]),
            (ErrorKind::Expired, _) if error.to_string().contains("gave up after") => any_struck,
            (ErrorKind::Expired, _) => timed_out("delivery.timeout.ms", Duration::from_secs(100)),
            _ if self.is_unfit(entry) || undecidable || struck(&[FinalError]) => true,
            (ErrorKind::Broker, _) => {
                let fenced =
                    scenario.is_transactional() && (any_struck || self.world.cluster.borrow().coordinator.doomed);
                struck(FORGETTING) || shape.old_records && (any_struck || shape.bad_records) || fenced
            }
            _ => false,
        }
    }

    /// How long a record may take on a healthy cluster, given all the others that were under way beside it.
    fn latency_bound(&self, id: RecordId) -> Duration {
        let (scenario, life) = (&self.world.scenario, self.entries[id].life());
        let (shape, settings) = (&scenario.shape, &scenario.settings);
        let beside = self.entries.iter().filter(|other| other.began.is_some());
        let beside = beside.filter(|other| other.life().start <= life.end && other.life().end >= life.start);
        let (records, bytes) = beside.fold((0, 0), |(records, bytes), other| (records + 1, bytes + other.len() + 100));
        let travel = 2 * shape.latency + Duration::from_millis(50);
        let (round, transfer) = match shape.speed {
            Speed::Fast => (travel, Duration::ZERO),
            Speed::SlowBroker(delay) => (travel + delay, Duration::ZERO),
            Speed::ThinLink(rate) | Speed::Quota(rate) => {
                (travel, Duration::from_secs_f64(2.0 * (bytes + 10_000) as f64 / rate))
            }
        };
        // A broker that has once called a batch too large gets smaller ones from then on.
        let was_limited = self.world.faults.struck_before(life.end, |fault| fault == FinalError);
        let requests =
            if scenario.has_small_requests() || was_limited { 4 * records } else { (bytes / FULL_REQUEST) as u32 };
        let lingers = if settings.buffer_memory < 1 << 20 { 1 + records } else { 1 };
        settings.linger * lingers + round * (ROUNDS + requests) + transfer + self.entries[id].throttled + SLACK
    }

    /// On a thin link that all share, no partition has one batch after another go while another partition waits.
    fn check_turns(&self) {
        let scenario = &self.world.scenario;
        let is_held_back =
            scenario.settings.buffer_memory < 1 << 20 || scenario.duration("delivery.timeout.ms").is_some();
        let is_shared = matches!(scenario.shape.speed, Speed::ThinLink(_)) && scenario.shape.nodes == 1;
        if !is_shared || is_held_back || scenario.is_transactional() {
            return;
        }
        // Each partition's batches by when they were sent, with when their first record began and when they arrived.
        let mut partitions = BTreeMap::<_, BTreeMap<Instant, Range<Instant>>>::new();
        for entry in self.entries {
            if let (Some((partition, journey)), Some((_, began))) = (&entry.journey, entry.began) {
                let batches = partitions.entry((entry.topic, *partition)).or_default();
                let life = batches.entry(journey.start).or_insert(began..journey.end);
                *life = life.start.min(began)..life.end.max(journey.end);
            }
        }
        for (partition, batches) in &partitions {
            let mut last_arrival = None;
            for (&sent_at, life) in batches {
                let ready = last_arrival.replace(life.end).map_or(life.start, |arrival| arrival.max(life.start));
                let wait = (ready + SLACK).min(sent_at)..sent_at;
                let passed = partitions.values().map(|other| other.range(wait.clone()).count()).max().unwrap_or(0);
                assert!(
                    passed <= MOST_TURNS || self.was_troubled(wait),
                    "{partition:?} waited while another partition had {passed} turns"
                );
            }
        }
    }

    fn check_latency(&self, id: RecordId) {
        let (entry, life) = (&self.entries[id], self.entries[id].life());
        if entry.result.get().is_some() && !self.was_troubled(life.clone()) {
            let (took, bound) = (life.end - life.start, self.latency_bound(id));
            assert!(took <= bound, "record {id} took {took:?} on a healthy cluster, where {bound:?} is ample");
        }
    }
}
