//! The topics as callers see them: snapshots that the sender publishes, and the questions it has yet to answer.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Slot;
use crate::Error;
use crate::latch::Latch;
use crate::sync::Mutex;

/// How many topics' errors are kept. Callers may try any number of names that do not exist.
const MAX_TROUBLES: usize = 1024;

/// A topic's partitions, swapped only when their number changes. Empty once the topic has long been idle.
pub(crate) type Snapshot = Arc<ArcSwap<Vec<Arc<Slot>>>>;

/// A request for a topic's metadata that all who wait for it share. It ends in an error, or `None` if all is well.
pub(crate) type Lookup = Latch<Option<Error>>;

/// Each thread comes here once per topic; after that it reads its [`Snapshot`] without a lock.
#[derive(Default)]
pub(crate) struct Directory(Mutex<State>);

#[derive(Default)]
struct State {
    topics: HashMap<Arc<str>, Snapshot>,
    /// Also the partitions that have left the snapshot.
    slots: HashMap<Arc<str>, Vec<Arc<Slot>>>,
    lookups: HashMap<Arc<str>, Arc<Lookup>>,
    topic_troubles: HashMap<Arc<str>, Error>,
    connection_trouble: Option<Error>,
}

impl Directory {
    pub fn get(&self, topic: &str) -> Option<Snapshot> {
        self.0.lock().topics.get(topic).cloned()
    }

    /// The lookup under way for `topic`. If this call began it, also the name to tell the sender.
    pub fn look_up(&self, topic: &str) -> (Arc<Lookup>, Option<Arc<str>>) {
        let mut state = self.0.lock();
        if let Some(lookup) = state.lookups.get(topic) {
            return (lookup.clone(), None);
        }
        let name = Arc::<str>::from(topic);
        (state.lookups.entry(name.clone()).or_default().clone(), Some(name))
    }

    /// Every partition that `topic` ever had.
    pub fn slots(&self, topic: &str) -> Vec<Arc<Slot>> {
        self.0.lock().slots.get(topic).cloned().unwrap_or_default()
    }

    pub fn all_slots(&self) -> Vec<Arc<Slot>> {
        self.0.lock().slots.values().flatten().cloned().collect()
    }

    /// Lets callers see the first `count` of `slots`.
    pub fn publish(&self, topic: &Arc<str>, slots: Vec<Arc<Slot>>, count: usize) {
        let snapshot = Arc::new(slots[..count].to_vec());
        let mut state = self.0.lock();
        state.topics.entry(topic.clone()).or_default().store(snapshot);
        state.slots.insert(topic.clone(), slots);
    }

    /// Ends the lookup for `topic`, if there is one.
    pub fn answer(&self, topic: &Arc<str>, trouble: Option<Error>) {
        let mut state = self.0.lock();
        if state.topic_troubles.len() >= MAX_TROUBLES {
            state.topic_troubles.clear();
        }
        match &trouble {
            Some(error) => state.topic_troubles.insert(topic.clone(), error.clone()),
            None => state.topic_troubles.remove(topic),
        };
        let lookup = state.lookups.remove(topic);
        drop(state);
        if let Some(lookup) = lookup {
            lookup.set(trouble);
        }
    }

    /// Whether the cluster has lately said anything about `topic`.
    pub fn was_answered(&self, topic: &str) -> bool {
        let state = self.0.lock();
        state.topic_troubles.contains_key(topic) || state.topics.get(topic).is_some_and(|it| !it.load().is_empty())
    }

    /// Why the cluster cannot be asked at present, if it cannot.
    pub fn set_connection_trouble(&self, trouble: Option<Error>) {
        self.0.lock().connection_trouble = trouble;
    }

    /// The last real obstacle on the way to `topic`.
    pub fn trouble(&self, topic: &str) -> Option<Error> {
        let state = self.0.lock();
        state.connection_trouble.as_ref().or(state.topic_troubles.get(topic)).cloned()
    }
}
