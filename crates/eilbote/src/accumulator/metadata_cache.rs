//! The topics as callers see them: the partitions that the sender publishes, and the [line](super::wait_line) at each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use smallvec::SmallVec;

use super::wait_line::{Kind, Line, Placing, Route, Ticket, is_hopeless};
use super::{Mailbox, Notice, PartitionQueue, Reachability};
use crate::config::Settings;
use crate::delivery::Counts;
use crate::memory::{Pool, Priority};
use crate::util::panics::wake_all;
use crate::util::sync::{AtomicU64, Mutex, Ordering, Padded};
use crate::{Error, Result};

/// How many topics' errors are kept. Callers may try any number of names that do not exist.
const MAX_TOPIC_ERRORS: usize = 1024;
/// After this long, somebody may have granted what was missing.
const VERDICT_LASTS: Duration = Duration::from_secs(1);

/// A topic's partitions, swapped only when their number changes. Empty for good once the topic is forgotten.
pub(crate) type Snapshot = Arc<ArcSwap<Arc<[Arc<PartitionQueue>]>>>;

/// Sends come here only to meet a topic and to wait. Otherwise they read a [`Snapshot`], without a lock.
pub(crate) struct MetadataCache {
    version: Padded<AtomicU64>,
    state: Mutex<State>,
    settings: Arc<Settings>,
    mailbox: Arc<Mailbox>,
    seed: u64,
    pub reachability: Arc<Reachability>,
    /// The cluster that the sender has pinned.
    pub cluster_id: OnceLock<String>,
}

#[derive(Default)]
struct State {
    /// Those that are known, or that somebody waits for.
    topics: BTreeMap<Arc<str>, Topic>,
    next_ticket: Ticket,
    /// The topics that the sender is asking about.
    lookups: HashSet<Arc<str>>,
    topic_errors: HashMap<Arc<str>, (Error, Instant)>,
    /// Why a partition last got stuck.
    stuck: Option<Error>,
}

#[derive(Default)]
struct Topic {
    snapshot: Snapshot,
    line: Line,
}

impl MetadataCache {
    pub fn new(settings: Arc<Settings>, mailbox: Arc<Mailbox>, seed: u64) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            settings,
            mailbox,
            seed,
            reachability: Arc::default(),
            cluster_id: OnceLock::new(),
            version: Padded(AtomicU64::new(1)),
        })
    }

    fn placing(&self, ticket: Ticket) -> Placing<'_> {
        Placing { settings: &self.settings, seed: self.seed.wrapping_add(ticket) }
    }

    /// Rises after any topic's [`Snapshot`] has changed, and is never 0.
    #[inline(always)]
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// `None` until the cluster has described the topic.
    pub fn get(&self, topic: &str) -> Option<Snapshot> {
        self.state.lock().topics.get(topic).filter(|topic| topic.line.count > 0).map(|topic| topic.snapshot.clone())
    }

    /// How many partitions `topic` has, if that is known.
    pub fn count(&self, topic: &str) -> Option<usize> {
        Some(self.state.lock().topics.get(topic)?.line.count).filter(|count| *count > 0)
    }

    /// Every partition that `topic` has had since it was last forgotten.
    pub fn queues(&self, topic: &str) -> Arc<Vec<Arc<PartitionQueue>>> {
        self.state.lock().topics.get(topic).map(|topic| topic.line.queues.clone()).unwrap_or_default()
    }

    /// The turn of whoever waits next.
    pub fn next_ticket(&self) -> Ticket {
        self.state.lock().next_ticket
    }

    /// Whether a send that has found `queue` held would, after all, be waiting for memory.
    pub fn waits_for_memory(&self, queue: &PartitionQueue) -> bool {
        self.state.lock().topics.get(&queue.topic).is_some_and(|topic| topic.line.waits_for_memory(queue.partition))
    }

    /// Whether it is a staged record's turn at `queue`.
    pub fn waits_for_stager(&self, queue: &PartitionQueue) -> bool {
        self.state.lock().topics.get(&queue.topic).is_some_and(|topic| topic.line.waits_for_stager(queue.partition))
    }

    /// Takes a place at the end of the line, and asks for any metadata that `route` needs.
    pub fn join(self: &Arc<Self>, topic: &str, route: Route, kind: Kind, now: Instant) -> Place {
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        let name = state.topics.get_key_value(topic).map_or_else(|| topic.into(), |(name, _)| name.clone());
        let line = &mut state.topics.entry(name.clone()).or_default().line;
        line.join(ticket, route, kind, now, self.placing(ticket));
        let (lacking, wakers) = (line.lacks_metadata_for(ticket), std::mem::take(&mut line.wakers));
        drop(state);
        wake_all(wakers);
        if lacking {
            self.look_up(&name);
        }
        Place { metadata: self.clone(), topic: name, ticket }
    }

    /// Has the sender ask about `topic`, unless it is doing so already.
    pub fn look_up(&self, topic: &str) {
        let mut state = self.state.lock();
        if !state.lookups.contains(topic) {
            let name = Arc::<str>::from(topic);
            state.lookups.insert(name.clone());
            drop(state);
            self.mailbox.post(Notice::Lookup(name));
        }
    }

    /// Changes a topic's line, if it has one, and then wakes whom that concerns.
    fn change<T>(&self, topic: &str, change: impl FnOnce(&mut Line) -> T) -> Option<T> {
        let mut state = self.state.lock();
        let line = &mut state.topics.get_mut(topic)?.line;
        let (result, wakers) = (change(line), std::mem::take(&mut line.wakers));
        if line.is_empty() && line.queues.is_empty() {
            state.topics.remove(topic);
        }
        drop(state);
        wake_all(wakers);
        Some(result)
    }

    /// Wakes every waiting send, since the producer has closed.
    pub fn wake_all(&self) {
        let mut wakers = Vec::new();
        for topic in self.state.lock().topics.values_mut() {
            topic.line.wake_all();
            wakers.append(&mut topic.line.wakers);
        }
        wake_all(wakers);
    }

    /// Lets callers see the first `count` of `queues`, behind those who have waited for them.
    pub fn publish(&self, topic: &Arc<str>, queues: Vec<Arc<PartitionQueue>>, count: usize, now: Instant) {
        let (snapshot, mut state) = (Arc::new(queues[..count].into()), self.state.lock());
        let placing = self.placing(state.next_ticket);
        let topic = state.topics.entry(topic.clone()).or_default();
        topic.line.learn(queues, count, now, placing);
        topic.snapshot.store(snapshot);
        self.version.fetch_add(1, Ordering::Release);
        let wakers = std::mem::take(&mut topic.line.wakers);
        drop(state);
        wake_all(wakers);
    }

    /// Forgets `topic`, unless somebody waits there or one of its partitions has records or is halted. Its queues stay
    /// held, so a send that still has one comes here and finds the topic unknown.
    pub fn forget(&self, topic: &str, counts: &Counts) -> bool {
        let mut state = self.state.lock();
        let Some(Topic { snapshot, line }) = state.topics.get(topic) else { return true };
        if !line.is_empty() || !line.queues.iter().all(|queue| queue.hold_if_unused()) {
            line.update_holds();
            return false;
        }
        counts.forget(topic, line.queues.iter().map(|queue| queue.collect_accepted().records).sum());
        snapshot.store(Arc::default());
        self.version.fetch_add(1, Ordering::Release);
        state.topics.remove(topic);
        state.topic_errors.remove(topic);
        true
    }

    /// Notes what the cluster said about `topic`. Returns whether to ask again, because somebody still waits.
    pub fn answer(&self, topic: &Arc<str>, last_error: Option<Error>, now: Instant) -> bool {
        let mut state = self.state.lock();
        if state.topic_errors.len() >= MAX_TOPIC_ERRORS {
            state.topic_errors.clear();
        }
        match &last_error {
            Some(error) => state.topic_errors.insert(topic.clone(), (error.clone(), now)),
            None => state.topic_errors.remove(topic),
        };
        drop(state);
        self.change(topic, |line| line.answer(topic, last_error.as_ref(), &self.settings, now));
        self.keep_asking(topic)
    }

    /// Whether somebody waits for the topic's metadata. If not, the next who does has the sender ask anew.
    pub fn keep_asking(&self, topic: &str) -> bool {
        let mut state = self.state.lock();
        let awaited = state.topics.get(topic).is_some_and(|topic| topic.line.lacks_metadata());
        if !awaited {
            state.lookups.remove(topic);
        }
        awaited
    }

    /// Whether the cluster has lately said anything about `topic`.
    pub fn was_answered(&self, topic: &str) -> bool {
        let state = self.state.lock();
        state.topic_errors.contains_key(topic) || state.topics.get(topic).is_some_and(|it| it.line.count > 0)
    }

    /// The last real obstacle on the way to `topic`.
    pub fn last_error(&self, topic: &str) -> Option<Error> {
        self.reachability
            .obstacle()
            .or_else(|| self.state.lock().topic_errors.get(topic).map(|(error, _)| error.clone()))
    }

    /// Whether a record for `topic` that was staged before `ticket` is still in the line.
    pub fn has_staged(&self, topic: &str, ticket: Ticket) -> bool {
        self.state.lock().topics.get(topic).is_some_and(|topic| topic.line.has_staged(ticket))
    }

    /// The error that the cluster has just given for `topic`, if waiting would not mend it.
    pub fn verdict(&self, topic: &str, now: Instant) -> Option<Error> {
        let state = self.state.lock();
        let (error, time) = state.topic_errors.get(topic)?;
        (is_hopeless(error) && now < *time + VERDICT_LASTS).then(|| error.clone())
    }

    pub fn note_stuck(&self, cause: Option<Error>) {
        self.state.lock().stuck = cause;
    }

    /// Why a partition last got stuck.
    pub fn last_stuck(&self) -> Option<Error> {
        self.state.lock().stuck.clone()
    }
}

/// A waiting send's place in the line. Dropping it lets the next one go.
pub(crate) struct Place {
    metadata: Arc<MetadataCache>,
    pub topic: Arc<str>,
    pub ticket: Ticket,
}

/// What a place leads to once the topic is known.
pub(crate) enum Destination {
    Queues(SmallVec<[Arc<PartitionQueue>; 1]>),
    /// The user's partitioner has to [choose](Place::choose) among the first so many of these.
    Undecided(Arc<Vec<Arc<PartitionQueue>>>, usize),
}

impl Place {
    fn with<T>(&self, change: impl FnOnce(&mut Line) -> T) -> T {
        self.metadata.change(&self.topic, change).expect("a topic is kept while anybody waits there")
    }

    /// Runs `poll`, and if that is not ready leaves a waker.
    fn poll<T>(&self, cx: &Context<'_>, poll: impl FnOnce(&mut Line) -> Option<T>) -> Poll<T> {
        let mut waker: Option<Waker> = Some(cx.waker().clone());
        self.with(|line| {
            std::mem::swap(&mut line.waiter(self.ticket).waker, &mut waker);
            poll(line).map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Ready when the topic's metadata covers the route, or never will.
    pub fn poll_destination(&self, cx: &Context<'_>) -> Poll<Result<Destination>> {
        self.poll(cx, |line| {
            if let Some(error) = line.waiter(self.ticket).failure.clone() {
                return Some(Err(error));
            }
            (!line.lacks_metadata_for(self.ticket)).then(|| Ok(self.destination(line)))
        })
    }

    fn destination(&self, line: &mut Line) -> Destination {
        match line.waiter(self.ticket).route.clone() {
            Route::Partitions(all) => {
                Destination::Queues(all.iter().map(|it| line.queues[*it as usize].clone()).collect())
            }
            _ => Destination::Undecided(line.queues.clone(), line.count),
        }
    }

    /// Gives an [undecided](Destination::Undecided) place its route.
    pub fn choose(&self, route: Route) -> Destination {
        self.with(|line| {
            line.place(self.ticket, route, self.metadata.placing(self.ticket));
            self.destination(line)
        })
    }

    /// For a bulk send: puts an undecided place into the line of each of `partitions`, whether or not they exist.
    pub fn stand_at(&self, partitions: impl Iterator<Item = i32>) {
        let route = Route::Partitions(partitions.collect());
        self.with(|line| line.place(self.ticket, route, self.metadata.placing(self.ticket)));
    }

    /// Leaves one partition's line. If it `appended` there, the time of that.
    pub fn leave_partition(&self, partition: i32, appended: Option<Instant>) {
        self.with(|line| {
            let kind = line.waiter(self.ticket).kind;
            line.leave_partition(self.ticket, kind, partition, appended);
        });
    }

    /// Ready when nobody is ahead at `queue`, with the priority that those behind lend it.
    pub fn poll_turn(&self, cx: &Context<'_>, queue: &PartitionQueue) -> Poll<Priority> {
        let is_first = self.poll(cx, |line| line.is_first(self.ticket, queue.partition));
        is_first.map(|holds_up_room| if holds_up_room { Priority::Urgent } else { Priority::Normal })
    }

    /// When the line at `queue` last moved: the metadata came, a send got through, or memory came free for the first.
    pub fn advanced(&self, queue: &PartitionQueue, pool: &Pool) -> Option<Instant> {
        self.with(|line| line.advanced(queue.partition).max(line.known_at)).max(pool.wait_of(queue.account()).1)
    }

    /// The error if it names a partition which the known topic lacks.
    pub fn missing_partition(&self) -> Option<Error> {
        self.with(|line| line.missing_partition(&self.topic, self.ticket))
    }

    /// Leaves the line after an append, which counts as progress for those behind.
    pub fn pass_on(self, now: Instant) {
        let _waiter = self.with(|line| line.leave(self.ticket, Some(now)));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let _waiter = self.metadata.change(&self.topic, |line| line.leave(self.ticket, None));
    }
}
