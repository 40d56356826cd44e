//! Counting records by topic and by error kind, a batch at a time.
//!
//! An append writes nothing here, so the records of an open batch are counted only in its header. This keeps a list of
//! the open batches instead, and a snapshot visits just those, however many partitions there are.

use std::collections::BTreeMap;
use std::sync::Arc;

use eilbote_wire::topic::is_valid_name;
use foldhash::HashMap;

use super::Outcome;
use crate::util::sync::Mutex;
use crate::{ErrorKind, Stats, TopicStats};

/// How many topics are counted by name. Callers may try any number of names.
const MAX_TOPICS: usize = 1000;
/// The list of open batches gives back its memory beyond this many entries, whenever it is empty.
const KEPT_CAPACITY: usize = 4096;

/// No other lock is taken while this one is held.
#[derive(Default)]
pub(crate) struct Counts(Mutex<State>);

#[derive(Default)]
struct State {
    /// No topic ever leaves, so a batch is settled in the entry where it was counted as pending.
    topics: HashMap<Box<str>, TopicStats>,
    other_topics: TopicStats,
    /// By the outcome's address.
    open: HashMap<usize, Arc<Outcome>>,
    refused_since_snapshot: bool,
}

fn address(outcome: &Arc<Outcome>) -> usize {
    Arc::as_ptr(outcome).addr()
}

impl State {
    fn update(&mut self, topic: &str, change: impl FnOnce(&mut TopicStats)) {
        if let Some(stats) = self.topics.get_mut(topic) {
            change(stats);
        } else if self.topics.len() < MAX_TOPICS && is_valid_name(topic) {
            change(self.topics.entry(topic.into()).or_default());
        } else {
            change(&mut self.other_topics);
        }
    }
}

impl Counts {
    pub(super) fn opened(&self, outcome: &Arc<Outcome>) {
        self.0.lock().open.insert(address(outcome), outcome.clone());
    }

    pub(super) fn closed(&self, outcome: &Arc<Outcome>, records: u32) {
        let mut state = self.0.lock();
        state.open.remove(&address(outcome));
        if state.open.is_empty() {
            state.open.shrink_to(KEPT_CAPACITY);
        }
        state.update(&outcome.topic, |stats| stats.pending += u64::from(records));
    }

    pub(super) fn settled(&self, topic: &str, records: u32, failure: Option<ErrorKind>) {
        self.0.lock().update(topic, |stats| {
            stats.pending -= u64::from(records);
            *failure.map_or(&mut stats.written, |kind| stats.failed_by_kind.entry(kind).or_default()) +=
                u64::from(records);
        });
    }

    /// Counts a send that was not accepted. Returns whether it is the first since the last snapshot.
    pub fn refused(&self, topic: &str, kind: ErrorKind) -> bool {
        let mut state = self.0.lock();
        state.update(topic, |stats| *stats.refused_by_kind.entry(kind).or_default() += 1);
        !std::mem::replace(&mut state.refused_since_snapshot, true)
    }

    /// The counts of each topic. `records_in` tells how many records a batch has, if it is still open in its queue.
    pub fn snapshot(&self, records_in: impl Fn(&Arc<Outcome>) -> Option<u64>) -> BTreeMap<String, TopicStats> {
        // A partition's lock comes before ours, so the batches are read in between two visits here.
        let open: Vec<_> = self.0.lock().open.values().cloned().collect();
        let open: Vec<_> = open.into_iter().map(|outcome| (records_in(&outcome), outcome)).collect();
        // A batch that has left its queue is about to be `closed`. Until then its records are counted nowhere.
        for (_, outcome) in open.iter().filter(|(records, _)| records.is_none()) {
            while self.0.lock().open.contains_key(&address(outcome)) {
                std::thread::yield_now();
            }
        }
        let mut state = self.0.lock();
        state.refused_since_snapshot = false;
        let mut copy =
            State { topics: state.topics.clone(), other_topics: state.other_topics.clone(), ..State::default() };
        // Those that have closed meanwhile are in the counts already.
        let open: Vec<_> = open.iter().filter(|(_, outcome)| state.open.contains_key(&address(outcome))).collect();
        drop(state);
        for (records, outcome) in open {
            copy.update(&outcome.topic, |stats| stats.pending += records.unwrap_or(0));
        }
        let others = Some((Stats::OTHER_TOPICS.into(), copy.other_topics)).filter(|it| it.1 != TopicStats::default());
        copy.topics.into_iter().chain(others).map(|(name, stats)| (name.into(), stats)).collect()
    }
}
