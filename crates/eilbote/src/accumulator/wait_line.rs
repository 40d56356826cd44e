//! The sends that wait at one topic, in the order in which they began.
//!
//! Each stands in the line of its partition, and only the first there may append. While a line is not empty its queue
//! is *held*, which sends newcomers to the end of it. A send whose partition depends on metadata is put into its line
//! in the same step that makes the metadata visible, so it keeps its turn even if nobody polls it. One that the user's
//! partitioner has yet to place holds back all later sends to the topic, since it may end up anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use smallvec::{SmallVec, smallvec};

use super::{PartitionQueue, StickyPartitioner};
use crate::config::Settings;
use crate::{Error, ErrorKind};

/// How long a partition that was just added may take to show up in metadata.
const PARTITION_GRACE: Duration = Duration::from_secs(1);

/// A waiting send's number. Lower began earlier.
pub(crate) type Ticket = u64;

/// Where a waiting send goes.
#[derive(Debug, Clone)]
pub(crate) enum Route {
    /// To one of these. There are several for a bulk send or if it may go to any, and none if it only
    /// wants the metadata.
    Partitions(SmallVec<[i32; 2]>),
    /// Where its key's hash says.
    Hash(u32),
    /// Anywhere; it has this many bytes.
    Any(usize),
    /// Where the user's partitioner will say.
    Custom,
}

impl Route {
    pub fn to(partition: i32) -> Self {
        Self::Partitions(smallvec![partition])
    }
}

/// Who waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Send,
    /// A send from a callback, which holds up all other callbacks.
    Callback,
    /// A record that is already accepted.
    Staged,
}

pub(super) struct Waiter {
    pub route: Route,
    pub kind: Kind,
    /// Whether it is staged or had to wait for metadata, and so is here for another reason than a full buffer.
    cold: bool,
    began: Instant,
    pub waker: Option<Waker>,
    /// Why the metadata that it lacks will not come.
    pub failure: Option<Error>,
}

#[derive(Default)]
struct PartitionLine {
    tickets: BTreeSet<Ticket>,
    /// How many of them are callbacks or staged records, which hold up room while they wait.
    holders: usize,
    /// When one last got through.
    advanced: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Line {
    /// Every partition that the topic has had.
    pub queues: Arc<Vec<Arc<PartitionQueue>>>,
    /// How many of them it has now; 0 until it is known.
    pub count: usize,
    waiters: BTreeMap<Ticket, Waiter>,
    partitions: BTreeMap<i32, PartitionLine>,
    /// Those that lack metadata.
    lacking: BTreeSet<Ticket>,
    /// Those that the user's partitioner has yet to place.
    unplaced: BTreeSet<Ticket>,
    cold: usize,
    sticky: Option<StickyPartitioner>,
    /// When the metadata came.
    pub known_at: Option<Instant>,
    /// Whom to wake once the lock is released.
    pub wakers: Vec<Waker>,
}

/// What placing a record needs besides the topic.
#[derive(Clone, Copy)]
pub(super) struct Placing<'a> {
    pub settings: &'a Settings,
    pub seed: u64,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Whether sends wait at `partition` that came for lack of memory, and none that came for lack of metadata.
    pub fn waits_for_memory(&self, partition: i32) -> bool {
        self.count > 0 && self.cold == 0 && self.partitions.get(&partition).is_some_and(|line| !line.tickets.is_empty())
    }

    pub fn lacks_metadata(&self) -> bool {
        !self.lacking.is_empty()
    }

    pub fn lacks_metadata_for(&self, ticket: Ticket) -> bool {
        self.lacking.contains(&ticket)
    }

    pub fn has_staged(&self, before: Ticket) -> bool {
        self.waiters.range(..before).any(|(_, waiter)| waiter.kind == Kind::Staged)
    }

    pub fn waiter(&mut self, ticket: Ticket) -> &mut Waiter {
        self.waiters.get_mut(&ticket).expect("a place stays in its line until it is dropped")
    }

    fn is_covered(&self, route: &Route) -> bool {
        let exists = |partition: &i32| (*partition as usize) < self.count;
        self.count > 0 && !matches!(route, Route::Partitions(partitions) if !partitions.iter().all(exists))
    }

    pub fn join(&mut self, ticket: Ticket, route: Route, kind: Kind, now: Instant, placing: Placing<'_>) {
        let lacking = !self.is_covered(&route);
        self.lacking.extend(lacking.then_some(ticket));
        let cold = lacking || kind == Kind::Staged;
        self.cold += usize::from(cold);
        self.waiters
            .insert(ticket, Waiter { route: Route::Custom, kind, cold, began: now, waker: None, failure: None });
        self.place(ticket, route, placing);
    }

    /// Puts a waiter that is in no partition's line into those that `route` leads to, as far as they are known.
    pub fn place(&mut self, ticket: Ticket, route: Route, placing: Placing<'_>) {
        let queues = &self.queues[..self.count];
        let route = match route {
            Route::Hash(hash) if self.count > 0 => Route::to((hash % self.count as u32) as i32),
            Route::Any(len) if self.count > 0 => {
                let sticky = self.sticky.get_or_insert_with(|| StickyPartitioner::new(placing.seed));
                Route::to(sticky.pick(placing.settings, queues, len, 0) as i32)
            }
            route => route,
        };
        let holds_room = self.waiter(ticket).kind != Kind::Send;
        match &route {
            Route::Partitions(partitions) => {
                for &partition in partitions {
                    let line = self.partitions.entry(partition).or_default();
                    line.tickets.insert(ticket);
                    line.holders += usize::from(holds_room);
                    let is_first_holder = holds_room && line.holders == 1;
                    self.update_hold(partition);
                    if is_first_holder {
                        self.wake_first(partition);
                    }
                }
                self.mark_placed(ticket);
            }
            Route::Custom => {
                self.unplaced.insert(ticket);
                if self.unplaced.len() == 1 {
                    self.update_holds();
                }
            }
            Route::Hash(_) | Route::Any(_) => {}
        }
        self.waiter(ticket).route = route;
    }

    /// Lets those go on whom only this waiter's unknown partition held back.
    fn mark_placed(&mut self, ticket: Ticket) {
        if !self.unplaced.remove(&ticket) {
            return;
        }
        let next = self.unplaced.first().copied().unwrap_or(Ticket::MAX);
        if ticket < next {
            self.wakers.extend(self.waiters.range_mut(ticket + 1..next).filter_map(|(_, waiter)| waiter.waker.take()));
        }
        if self.unplaced.is_empty() {
            self.update_holds();
        }
    }

    /// Takes a waiter out. If it `appended`, the time of that.
    pub fn leave(&mut self, ticket: Ticket, appended: Option<Instant>) -> Option<Waiter> {
        let waiter = self.waiters.remove(&ticket)?;
        self.lacking.remove(&ticket);
        self.cold -= usize::from(waiter.cold);
        self.mark_placed(ticket);
        let Route::Partitions(partitions) = &waiter.route else { return Some(waiter) };
        partitions.iter().for_each(|partition| self.leave_partition(ticket, waiter.kind, *partition, appended));
        Some(waiter)
    }

    /// Takes a waiter out of one partition's line, if it is still there.
    pub fn leave_partition(&mut self, ticket: Ticket, kind: Kind, partition: i32, appended: Option<Instant>) {
        let Some(line) = self.partitions.get_mut(&partition) else { return };
        let was_first = line.tickets.first() == Some(&ticket);
        if !line.tickets.remove(&ticket) {
            return;
        }
        line.holders -= usize::from(kind != Kind::Send);
        line.advanced = line.advanced.max(appended);
        if line.tickets.is_empty() {
            self.partitions.remove(&partition);
            self.update_hold(partition);
        } else if was_first {
            self.wake_first(partition);
        }
    }

    fn wake_first(&mut self, partition: i32) {
        if let Some(&first) = self.partitions.get(&partition).and_then(|line| line.tickets.first()) {
            self.wake(first);
        }
    }

    fn wake(&mut self, ticket: Ticket) {
        let waker = self.waiter(ticket).waker.take();
        self.wakers.extend(waker);
    }

    pub fn wake_all(&mut self) {
        self.wakers.extend(self.waiters.values_mut().filter_map(|waiter| waiter.waker.take()));
    }

    fn update_hold(&self, partition: i32) {
        if let Some(queue) = self.queues.get(partition as usize) {
            queue.set_held(!self.unplaced.is_empty() || self.partitions.contains_key(&partition));
        }
    }

    pub fn update_holds(&self) {
        (0..self.queues.len() as i32).for_each(|partition| self.update_hold(partition));
    }

    /// If it is this waiter's turn at `partition`: whether a callback or a staged record waits there.
    pub fn is_first(&self, ticket: Ticket, partition: i32) -> Option<bool> {
        let line = self.partitions.get(&partition).filter(|line| line.tickets.first() == Some(&ticket))?;
        self.unplaced.first().is_none_or(|first| ticket < *first).then_some(line.holders > 0)
    }

    /// Whether it is a staged record's turn at `partition`.
    pub fn waits_for_stager(&self, partition: i32) -> bool {
        let first = self.partitions.get(&partition).and_then(|line| line.tickets.first());
        first
            .into_iter()
            .chain(self.unplaced.first())
            .min()
            .is_some_and(|ticket| self.waiters[ticket].kind == Kind::Staged)
    }

    pub fn advanced(&self, partition: i32) -> Option<Instant> {
        self.partitions.get(&partition)?.advanced
    }

    /// Takes in new partitions. Call it before callers can see them.
    pub fn learn(&mut self, queues: Vec<Arc<PartitionQueue>>, count: usize, now: Instant, placing: Placing<'_>) {
        (self.queues, self.count, self.known_at) = (Arc::new(queues), count, Some(now));
        if !self.is_empty() {
            self.update_holds();
        }
        for ticket in self.lacking.clone() {
            let route = self.waiter(ticket).route.clone();
            if self.is_covered(&route) {
                self.lacking.remove(&ticket);
                if matches!(route, Route::Hash(_) | Route::Any(_)) {
                    self.place(ticket, route, placing);
                }
                self.wake(ticket);
            }
        }
    }

    /// Fails those who lack metadata, as far as the cluster's answer leaves them no hope.
    pub fn answer(&mut self, topic: &str, last_error: Option<&Error>, settings: &Settings, now: Instant) {
        let is_missing = |last_error: &Error| last_error.code() == Some(ResponseError::UnknownTopicOrPartition.code());
        let grace = match (last_error, settings.missing_topic_wait) {
            (None, _) => PARTITION_GRACE,
            (Some(last_error), _) if is_hopeless(last_error) => Duration::ZERO,
            (Some(last_error), Some(wait)) if is_missing(last_error) => wait,
            (Some(_), _) => return,
        };
        for ticket in self.lacking.clone() {
            let had_its_chance = grace.is_zero() || now >= self.waiter(ticket).began + grace;
            if had_its_chance && let Some(error) = last_error.cloned().or_else(|| self.missing_partition(topic, ticket))
            {
                self.lacking.remove(&ticket);
                self.waiter(ticket).failure = Some(error);
                self.wake(ticket);
            }
        }
    }

    /// The error for a waiter that names a partition which the known topic lacks.
    pub fn missing_partition(&mut self, topic: &str, ticket: Ticket) -> Option<Error> {
        let count = self.count;
        let Route::Partitions(partitions) = &self.waiter(ticket).route else { return None };
        let missing = partitions.iter().find(|partition| count > 0 && **partition as usize >= count)?;
        Some(no_such_partition(topic, *missing, count))
    }
}

#[cold]
pub(crate) fn no_such_partition(topic: &str, partition: i32, count: usize) -> Error {
    let message = format!("topic {topic:?} has no partition {partition}: it has {count}, numbered from 0");
    Error::new(ErrorKind::UnknownPartition, message)
}

/// Whether asking for metadata again would get the same answer.
pub(super) fn is_hopeless(error: &Error) -> bool {
    let illegal = ResponseError::InvalidTopicException.code();
    error.kind().is_misconfiguration() || error.code() == Some(illegal)
}
