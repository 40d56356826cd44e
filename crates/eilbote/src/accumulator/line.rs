//! The sends that wait at one topic, in the order in which they began.
//!
//! Each stands in the line of its partition, and only the first there may append. While a line is not empty its slot is
//! *held*, which sends newcomers to the end of it. A send whose partition depends on metadata is put into its line in
//! the same step that makes the metadata visible, so it keeps its turn even if nobody polls it. One that the user's
//! partitioner has yet to place holds back all later sends to the topic, since it may end up anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;
use smallvec::{SmallVec, smallvec};

use super::Slot;
use crate::config::Settings;
use crate::partitioner::Rotation;
use crate::{Error, ErrorKind};

/// How long a partition that was just added may take to show up in metadata.
const PARTITION_GRACE: Duration = Duration::from_secs(1);

/// A waiting send's number. Lower began earlier.
pub(crate) type Turn = u64;

/// Where a waiting send goes.
#[derive(Debug, Clone)]
pub(crate) enum Route {
    /// To one of these. There are several only if it may go to any, and none if it only wants the metadata.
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
    kind: Kind,
    /// Whether it is staged or had to wait for metadata, and so is here for another reason than a full buffer.
    cold: bool,
    began: Instant,
    pub waker: Option<Waker>,
    /// Why the metadata that it lacks will not come.
    pub failure: Option<Error>,
}

#[derive(Default)]
struct PartitionLine {
    turns: BTreeSet<Turn>,
    /// How many of them are callbacks or staged records, which hold up room while they wait.
    holders: usize,
    /// When one last got through.
    advanced: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Line {
    /// Every partition that the topic has had.
    pub slots: Arc<Vec<Arc<Slot>>>,
    /// How many of them it has now; 0 until it is known.
    pub count: usize,
    waiters: BTreeMap<Turn, Waiter>,
    partitions: BTreeMap<i32, PartitionLine>,
    /// Those that lack metadata.
    lacking: BTreeSet<Turn>,
    /// Those that the user's partitioner has yet to place.
    unplaced: BTreeSet<Turn>,
    cold: usize,
    rotation: Option<Rotation>,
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
        self.count > 0 && self.cold == 0 && self.partitions.get(&partition).is_some_and(|line| !line.turns.is_empty())
    }

    pub fn lacks_metadata(&self) -> bool {
        !self.lacking.is_empty()
    }

    pub fn lacks_metadata_for(&self, turn: Turn) -> bool {
        self.lacking.contains(&turn)
    }

    pub fn waiter(&mut self, turn: Turn) -> &mut Waiter {
        self.waiters.get_mut(&turn).expect("a place stays in its line until it is dropped")
    }

    fn is_covered(&self, route: &Route) -> bool {
        let exists = |partition: &i32| (*partition as usize) < self.count;
        self.count > 0 && !matches!(route, Route::Partitions(partitions) if !partitions.iter().all(exists))
    }

    pub fn join(&mut self, turn: Turn, route: Route, kind: Kind, now: Instant, placing: Placing<'_>) {
        let lacking = !self.is_covered(&route);
        self.lacking.extend(lacking.then_some(turn));
        let cold = lacking || kind == Kind::Staged;
        self.cold += usize::from(cold);
        self.waiters.insert(turn, Waiter { route: Route::Custom, kind, cold, began: now, waker: None, failure: None });
        self.place(turn, route, placing);
    }

    /// Puts a waiter that is in no partition's line into those that `route` leads to, as far as they are known.
    pub fn place(&mut self, turn: Turn, route: Route, placing: Placing<'_>) {
        let slots = &self.slots[..self.count];
        let route = match route {
            Route::Hash(hash) if self.count > 0 => Route::to((hash % self.count as u32) as i32),
            Route::Any(len) if self.count > 0 => {
                let rotation = self.rotation.get_or_insert_with(|| Rotation::new(placing.seed));
                Route::to(rotation.pick(placing.settings, slots, len, 0) as i32)
            }
            route => route,
        };
        let holds_room = self.waiter(turn).kind != Kind::Send;
        match &route {
            Route::Partitions(partitions) => {
                for &partition in partitions {
                    let line = self.partitions.entry(partition).or_default();
                    line.turns.insert(turn);
                    line.holders += usize::from(holds_room);
                    let is_first_holder = holds_room && line.holders == 1;
                    self.update_hold(partition);
                    if is_first_holder {
                        self.wake_first(partition);
                    }
                }
                self.mark_placed(turn);
            }
            Route::Custom => {
                self.unplaced.insert(turn);
                if self.unplaced.len() == 1 {
                    self.update_holds();
                }
            }
            Route::Hash(_) | Route::Any(_) => {}
        }
        self.waiter(turn).route = route;
    }

    /// Lets those go on whom only this waiter's unknown partition held back.
    fn mark_placed(&mut self, turn: Turn) {
        if !self.unplaced.remove(&turn) {
            return;
        }
        let next = self.unplaced.first().copied().unwrap_or(Turn::MAX);
        if turn < next {
            self.wakers.extend(self.waiters.range_mut(turn + 1..next).filter_map(|(_, waiter)| waiter.waker.take()));
        }
        if self.unplaced.is_empty() {
            self.update_holds();
        }
    }

    /// Takes a waiter out. If it `appended`, the time of that.
    pub fn leave(&mut self, turn: Turn, appended: Option<Instant>) -> Option<Waiter> {
        let waiter = self.waiters.remove(&turn)?;
        self.lacking.remove(&turn);
        self.cold -= usize::from(waiter.cold);
        self.mark_placed(turn);
        let Route::Partitions(partitions) = &waiter.route else { return Some(waiter) };
        for partition in partitions {
            let Some(line) = self.partitions.get_mut(partition) else { continue };
            let was_first = line.turns.first() == Some(&turn);
            line.turns.remove(&turn);
            line.holders -= usize::from(waiter.kind != Kind::Send);
            line.advanced = line.advanced.max(appended);
            if line.turns.is_empty() {
                self.partitions.remove(partition);
                self.update_hold(*partition);
            } else if was_first {
                self.wake_first(*partition);
            }
        }
        Some(waiter)
    }

    fn wake_first(&mut self, partition: i32) {
        if let Some(&first) = self.partitions.get(&partition).and_then(|line| line.turns.first()) {
            self.wake(first);
        }
    }

    fn wake(&mut self, turn: Turn) {
        let waker = self.waiter(turn).waker.take();
        self.wakers.extend(waker);
    }

    pub fn wake_all(&mut self) {
        self.wakers.extend(self.waiters.values_mut().filter_map(|waiter| waiter.waker.take()));
    }

    fn update_hold(&self, partition: i32) {
        if let Some(slot) = self.slots.get(partition as usize) {
            slot.set_held(!self.unplaced.is_empty() || self.partitions.contains_key(&partition));
        }
    }

    pub fn update_holds(&self) {
        (0..self.slots.len() as i32).for_each(|partition| self.update_hold(partition));
    }

    /// If it is this waiter's turn at `partition`: whether a callback or a staged record waits there.
    pub fn is_first(&self, turn: Turn, partition: i32) -> Option<bool> {
        let line = self.partitions.get(&partition).filter(|line| line.turns.first() == Some(&turn))?;
        self.unplaced.first().is_none_or(|first| turn < *first).then_some(line.holders > 0)
    }

    /// Whether it is a staged record's turn at `partition`.
    pub fn waits_for_stager(&self, partition: i32) -> bool {
        let first = self.partitions.get(&partition).and_then(|line| line.turns.first());
        first.into_iter().chain(self.unplaced.first()).min().is_some_and(|turn| self.waiters[turn].kind == Kind::Staged)
    }

    pub fn advanced(&self, partition: i32) -> Option<Instant> {
        self.partitions.get(&partition)?.advanced
    }

    /// Takes in new partitions. Call it before callers can see them.
    pub fn learn(&mut self, slots: Vec<Arc<Slot>>, count: usize, now: Instant, placing: Placing<'_>) {
        (self.slots, self.count, self.known_at) = (Arc::new(slots), count, Some(now));
        if !self.is_empty() {
            self.update_holds();
        }
        for turn in self.lacking.clone() {
            let route = self.waiter(turn).route.clone();
            if self.is_covered(&route) {
                self.lacking.remove(&turn);
                if matches!(route, Route::Hash(_) | Route::Any(_)) {
                    self.place(turn, route, placing);
                }
                self.wake(turn);
            }
        }
    }

    /// Fails those who lack metadata, as far as the cluster's answer leaves them no hope.
    pub fn answer(&mut self, topic: &str, trouble: Option<&Error>, settings: &Settings, now: Instant) {
        let is_missing = |trouble: &Error| trouble.code() == Some(ResponseError::UnknownTopicOrPartition.code());
        let grace = match (trouble, settings.missing_topic_wait) {
            (None, _) => PARTITION_GRACE,
            (Some(trouble), _) if is_hopeless(trouble) => Duration::ZERO,
            (Some(trouble), Some(wait)) if is_missing(trouble) => wait,
            (Some(_), _) => return,
        };
        for turn in self.lacking.clone() {
            let had_its_chance = grace.is_zero() || now >= self.waiter(turn).began + grace;
            if had_its_chance && let Some(error) = trouble.cloned().or_else(|| self.missing_partition(topic, turn)) {
                self.lacking.remove(&turn);
                self.waiter(turn).failure = Some(error);
                self.wake(turn);
            }
        }
    }

    /// The error for a waiter that names a partition which the known topic lacks.
    pub fn missing_partition(&mut self, topic: &str, turn: Turn) -> Option<Error> {
        let count = self.count;
        let Route::Partitions(partitions) = &self.waiter(turn).route else { return None };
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
