//! Counting records by topic and by error kind.
//!
//! Neither an append nor a new batch writes anything here. Each partition's queue counts what it accepts, and a
//! snapshot collects that from the partitions that have been active since the last, however many others there are.

use std::collections::BTreeMap;
use std::sync::Arc;

use eilbote_wire::topic::is_valid_name;
use foldhash::{HashMap, HashSet};

use crate::util::sync::Mutex;
use crate::{ErrorKind, Stats, TopicStats};

/// How many topics are counted by name. Callers may try any number of names.
const MAX_TOPICS: usize = 1000;

/// What a partition's queue has accepted since it was last asked.
pub(crate) struct Accepted {
    pub records: u64,
    /// Whether it may accept more without [telling](Counts::note_active).
    pub stays_active: bool,
}

#[derive(Default)]
pub(crate) struct Counts {
    /// No other lock is taken while this one is held.
    state: Mutex<State>,
    /// Held throughout a snapshot, so that another does not miss what it has collected and not yet added.
    snapshot: Mutex<()>,
}

#[derive(Default)]
struct State {
    topics: Topics,
    active: HashMap<Arc<str>, HashSet<i32>>,
    refused_since_snapshot: bool,
}

/// In these, `pending` counts all that was ever accepted. No topic ever leaves, so its records stay in one entry.
#[derive(Default, Clone)]
struct Topics {
    named: HashMap<Box<str>, TopicStats>,
    others: TopicStats,
}

impl Topics {
    fn update(&mut self, topic: &str, change: impl FnOnce(&mut TopicStats)) {
        if let Some(stats) = self.named.get_mut(topic) {
            change(stats);
        } else if self.named.len() < MAX_TOPICS && is_valid_name(topic) {
            change(self.named.entry(topic.into()).or_default());
        } else {
            change(&mut self.others);
        }
    }
}

impl Counts {
    /// Has the next snapshot ask this partition.
    pub fn note_active(&self, topic: &Arc<str>, partition: i32) {
        self.state.lock().active.entry(topic.clone()).or_default().insert(partition);
    }

    /// Counts records that no queue will report.
    pub fn accepted(&self, topic: &str, records: u64) {
        self.state.lock().topics.update(topic, |stats| stats.pending += records);
    }

    /// For when a topic's queues are gone, with what they had yet to report.
    pub fn forget(&self, topic: &str, records: u64) {
        self.accepted(topic, records);
        let active = &mut self.state.lock().active;
        active.remove(topic);
        active.shrink_to(2 * active.len());
    }

    pub(super) fn settled(&self, topic: &str, records: u32, failure: Option<ErrorKind>) {
        self.state.lock().topics.update(topic, |stats| {
            *failure.map_or(&mut stats.written, |kind| stats.failed_by_kind.entry(kind).or_default()) +=
                u64::from(records);
        });
    }

    /// Counts a send that was not accepted. Returns whether it is the first since the last snapshot.
    pub fn refused(&self, topic: &str, kind: ErrorKind) -> bool {
        let mut state = self.state.lock();
        state.topics.update(topic, |stats| *stats.refused_by_kind.entry(kind).or_default() += 1);
        !std::mem::replace(&mut state.refused_since_snapshot, true)
    }

    /// The counts of each topic. `queues_of` gives a way to ask a topic's partitions.
    pub fn snapshot<F: Fn(i32) -> Option<Accepted>>(
        &self,
        queues_of: impl Fn(&str) -> F,
    ) -> BTreeMap<String, TopicStats> {
        let _snapshot = self.snapshot.lock();
        // What is settled is read before what is accepted, so that no record is missed.
        let mut state = self.state.lock();
        let (mut copy, active) = (state.topics.clone(), std::mem::take(&mut state.active));
        state.refused_since_snapshot = false;
        drop(state);
        for (topic, mut partitions) in active {
            let (ask, mut records) = (queues_of(&topic), 0);
            partitions.retain(|&partition| {
                ask(partition).inspect(|it| records += it.records).is_some_and(|it| it.stays_active)
            });
            let mut state = self.state.lock();
            state.topics.update(&topic, |stats| stats.pending += records);
            if !partitions.is_empty() {
                state.active.entry(topic).or_default().extend(partitions);
            }
        }
        let accepted = &self.state.lock().topics;
        accepted.named.iter().for_each(|(name, all)| copy.named.entry(name.clone()).or_default().pending = all.pending);
        copy.others.pending = accepted.others.pending;
        let topics = copy.named.into_iter().chain([(Stats::OTHER_TOPICS.into(), copy.others)]);
        let less_settled = |(name, stats): (Box<str>, TopicStats)| {
            let settled = stats.written + stats.failed_by_kind.values().sum::<u64>();
            (name.into(), TopicStats { pending: stats.pending.saturating_sub(settled), ..stats })
        };
        topics.filter(|(_, stats)| *stats != TopicStats::default()).map(less_settled).collect()
    }
}
