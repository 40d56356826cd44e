//! What each sending thread keeps to itself, so that a send writes to nothing shared but its partition.
//!
//! A thread has one cursor per producer that it reaches without any lock: that of its usual topic. Its others are in a
//! table that only it uses, but which the sender can empty, so that an idle thread keeps no forgotten topic alive.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use hashbrown::hash_table::{Entry, HashTable};
use smallvec::SmallVec;
use spin::mutex::SpinMutex;

use super::{Accumulator, MetadataCache, PartitionQueue, Snapshot, StickyPartitioner};
use crate::util::clock::TimestampCache;
use crate::util::sync::Mutex;

/// The cursors in all of a producer's tables, at about 200 bytes each. Beyond that a table keeps only a few.
const MOST_CURSORS: usize = 16 << 10;
const LEAST_PER_TABLE: usize = 7;
/// Every so many sends through the table, that send's topic becomes the usual one. A prime, so as not to keep step
/// with a program that goes through its topics in turn.
const PROMOTE_EVERY: u32 = 1021;

/// A topic's name, which mostly needs no further cache line.
type Name = SmallVec<[u8; 32]>;

/// One thread's view of one topic.
#[repr(C)]
pub(crate) struct Cursor {
    pub queues: Arc<[Arc<PartitionQueue>]>,
    /// The [version](MetadataCache::version) at which `queues` was last found current.
    version: u64,
    pub sticky: StickyPartitioner,
    snapshot: Snapshot,
}

impl Cursor {
    #[cold]
    fn new(accumulator: &Accumulator, topic: &str) -> Option<Self> {
        let (snapshot, sticky) = (accumulator.metadata.get(topic)?, StickyPartitioner::new(accumulator.seeds.next()));
        let mut cursor = Self { queues: Arc::default(), version: 0, sticky, snapshot };
        cursor.refresh(&accumulator.metadata).then_some(cursor)
    }

    /// Brings it up to date. Returns false if the topic was forgotten.
    #[inline(always)]
    fn is_current(&mut self, metadata: &MetadataCache) -> bool {
        self.version == metadata.version() || self.refresh(metadata)
    }

    #[cold]
    fn refresh(&mut self, metadata: &MetadataCache) -> bool {
        let version = metadata.version();
        self.queues = (**self.snapshot.load()).clone();
        if !self.queues.is_empty() {
            self.version = version;
        }
        !self.queues.is_empty()
    }
}

struct Table {
    cursors: HashTable<(Name, Cursor)>,
    hasher: foldhash::fast::RandomState,
    count: Weak<AtomicUsize>,
}

/// Names are mostly so short that calling `memcmp` takes longer than comparing their ends.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    match a.len() {
        len if len != b.len() => false,
        4..8 => ends::<4>(a) == ends::<4>(b),
        8..16 => ends::<8>(a) == ends::<8>(b),
        16..=32 => ends::<16>(a) == ends::<16>(b),
        _ => a == b,
    }
}

impl Table {
    #[inline]
    fn find(&mut self, accumulator: &Accumulator, topic: &str) -> Option<&mut Cursor> {
        let hash = self.hasher.hash_one(topic.as_bytes());
        let is_it = |(name, _): &(Name, Cursor)| is_same(name, topic.as_bytes());
        let mut index = self.cursors.find_bucket_index(hash, is_it);
        if index
            .is_none_or(|it| self.cursors.get_bucket_mut(it).is_none_or(|it| !it.1.is_current(&accumulator.metadata)))
        {
            self.insert(topic.as_bytes().into(), Cursor::new(accumulator, topic)?);
            index = self.cursors.find_bucket_index(hash, is_it);
        }
        Some(&mut self.cursors.get_bucket_mut(index?)?.1)
    }

    fn insert(&mut self, name: Name, cursor: Cursor) {
        let Some(count) = self.count.upgrade() else { return };
        if count.load(Ordering::Relaxed) >= MOST_CURSORS && self.cursors.len() >= LEAST_PER_TABLE {
            self.clear();
        }
        let hash = |name: &[u8]| self.hasher.hash_one(name);
        let entry = self.cursors.entry(hash(&name), |(other, _)| *other == name, |(name, _)| hash(name));
        if matches!(entry, Entry::Vacant(_)) {
            count.fetch_add(1, Ordering::Relaxed);
        }
        entry.insert((name, cursor));
    }

    fn remove(&mut self, topic: &str) -> Option<Cursor> {
        let (topic, hash) = (topic.as_bytes(), self.hasher.hash_one(topic.as_bytes()));
        let ((_, cursor), _) = self.cursors.find_entry(hash, |(name, _)| **name == *topic).ok()?.remove();
        self.count.upgrade().inspect(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
        Some(cursor)
    }

    fn clear(&mut self) {
        let cursors = std::mem::take(&mut self.cursors);
        self.count.upgrade().inspect(|count| _ = count.fetch_sub(cursors.len(), Ordering::Relaxed));
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.clear();
    }
}

/// All threads' tables for one producer.
#[derive(Default)]
pub(crate) struct Cursors {
    /// The cursors in them. Its address tells the producer from others.
    count: Arc<AtomicUsize>,
    tables: Mutex<Vec<Weak<SpinMutex<Table>>>>,
}

impl Cursors {
    pub fn is_crowded(&self) -> bool {
        self.count.load(Ordering::Relaxed) >= MOST_CURSORS
    }

    /// Empties every table that is not in use this very moment.
    pub fn clear(&self) {
        let tables: Vec<_> = self.tables.lock().iter().filter_map(Weak::upgrade).collect();
        tables.iter().filter_map(|table| table.try_lock()).for_each(|mut table| table.clear());
    }

    /// Also drops the calling thread's usual cursor.
    pub fn close(&self) {
        self.clear();
        let _ = LOCAL.try_with(|local| local.try_borrow_mut().map(|mut it| it.views.retain(|view| !view.is_of(self))));
    }

    #[cold]
    fn new_table(&self) -> Arc<SpinMutex<Table>> {
        let table = Arc::new(SpinMutex::new(Table {
            cursors: HashTable::new(),
            hasher: Default::default(),
            count: Arc::downgrade(&self.count),
        }));
        let mut tables = self.tables.lock();
        if tables.len() == tables.capacity() {
            tables.retain(|table| table.strong_count() > 0);
        }
        tables.push(Arc::downgrade(&table));
        table
    }
}

/// One thread's cursors for one producer.
struct View {
    producer: Weak<AtomicUsize>,
    usual: Option<(Name, Cursor)>,
    others: Option<Arc<SpinMutex<Table>>>,
    since_promotion: u32,
}

impl View {
    #[inline(always)]
    fn is_of(&self, cursors: &Cursors) -> bool {
        std::ptr::eq(self.producer.as_ptr(), Arc::as_ptr(&cursors.count))
    }

    /// Makes `topic` the usual one.
    #[cold]
    fn promote(&mut self, accumulator: &Accumulator, topic: &str) {
        self.since_promotion = 0;
        let mut table = self.others.as_ref().map(|table| table.lock());
        let mut cursor = table.as_mut().and_then(|table| table.remove(topic));
        cursor.take_if(|cursor| !cursor.is_current(&accumulator.metadata));
        let usual = cursor.or_else(|| Cursor::new(accumulator, topic)).map(|it| (topic.as_bytes().into(), it));
        if let Some((table, (name, mut before))) = table.as_mut().zip(std::mem::replace(&mut self.usual, usual))
            && before.is_current(&accumulator.metadata)
        {
            table.insert(name, before);
        }
    }
}

#[derive(Default)]
pub(crate) struct Local {
    time: TimestampCache,
    views: Vec<View>,
}

#[cfg(not(loom))]
thread_local!(static LOCAL: RefCell<Local> = RefCell::default());
#[cfg(loom)]
loom::thread_local!(static LOCAL: RefCell<Local> = RefCell::default());

impl Local {
    /// Runs `work` with the calling thread's state, unless the thread is ending or is sending from inside a send.
    #[inline(always)]
    pub fn with<T>(work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        // Returned through `try_with`, the result would be copied from one wrapper into the next.
        let mut result = None;
        let _ = LOCAL.try_with(
            #[inline(always)]
            |local| {
                result = local.try_borrow_mut().ok().and_then(
                    #[inline(always)]
                    |mut local| work(&mut local),
                )
            },
        );
        result
    }

    #[inline(always)]
    pub fn timestamp(&mut self, accumulator: &Accumulator) -> i64 {
        accumulator.clock.timestamp(&mut self.time)
    }

    /// Runs `work` with the cursor for `topic`. `None` until the cluster has described the topic.
    #[inline(always)]
    pub fn with_cursor<T>(
        &mut self,
        accumulator: &Accumulator,
        topic: &str,
        work: impl FnOnce(&mut Cursor) -> T,
    ) -> Option<T> {
        let view = match self.views.iter().position(|view| view.is_of(&accumulator.cursors)) {
            Some(index) => &mut self.views[index],
            None => self.add_view(&accumulator.cursors),
        };
        let metadata = &*accumulator.metadata;
        let usual = view.usual.as_mut().and_then(|(name, cursor)| cursor.is_current(metadata).then_some(name));
        let mut is_usual = usual.as_ref().is_some_and(|name| is_same(name, topic.as_bytes()));
        if !is_usual {
            view.since_promotion += 1;
            is_usual = view.since_promotion == PROMOTE_EVERY || usual.is_none();
            if is_usual {
                view.promote(accumulator, topic);
            }
        }
        let mut table;
        let cursor = if is_usual {
            &mut view.usual.as_mut()?.1
        } else {
            table = view.others.get_or_insert_with(|| accumulator.cursors.new_table()).lock();
            table.find(accumulator, topic)?
        };
        Some(work(cursor))
    }

    #[cold]
    fn add_view(&mut self, cursors: &Cursors) -> &mut View {
        self.views.retain(|view| view.producer.strong_count() > 0);
        self.views.push(View {
            producer: Arc::downgrade(&cursors.count),
            usual: None,
            others: None,
            since_promotion: 0,
        });
        self.views.last_mut().expect("it was just added")
    }
}
