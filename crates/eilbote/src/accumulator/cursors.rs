//! What each sending thread keeps to itself, so that a send writes to nothing shared but its partition.
//!
//! A thread has one cursor per producer that it reaches without any lock: that of its usual topic. Its others are in a
//! table that only it uses, but which the sender can empty, so that an idle thread keeps no forgotten topic alive.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use arc_swap::Cache;
use spin::mutex::SpinMutex;

use super::{Accumulator, PartitionQueue, Snapshot, StickyPartitioner};
use crate::util::clock::TimestampCache;
use crate::util::sync::Mutex;

/// The cursors in all of a producer's tables, at about 200 bytes each. Beyond that a table keeps only a few.
const MOST_CURSORS: usize = 16 << 10;
const LEAST_PER_TABLE: usize = 7;
/// Every so many sends through the table, that send's topic becomes the usual one. A prime, so as not to keep step
/// with a program that goes through its topics in turn.
const PROMOTE_EVERY: u32 = 1021;

/// One thread's view of one topic.
pub(crate) struct Cursor {
    name: Arc<str>,
    pub queues: Cache<Snapshot, Arc<Vec<Arc<PartitionQueue>>>>,
    pub sticky: StickyPartitioner,
}

impl Cursor {
    #[cold]
    fn new(accumulator: &Accumulator, topic: &str) -> Option<Self> {
        let mut queues = Cache::new(accumulator.metadata.get(topic)?);
        let name = queues.load().first()?.topic.clone();
        Some(Self { name, queues, sticky: StickyPartitioner::new(accumulator.seeds.next()) })
    }

    #[inline(always)]
    fn is_current(&mut self) -> bool {
        !self.queues.load().is_empty()
    }
}

struct Table {
    cursors: HashMap<Arc<str>, Cursor, foldhash::fast::RandomState>,
    count: Weak<AtomicUsize>,
}

impl Table {
    fn insert(&mut self, cursor: Cursor) {
        let Some(count) = self.count.upgrade() else { return };
        if count.load(Ordering::Relaxed) >= MOST_CURSORS && self.cursors.len() >= LEAST_PER_TABLE {
            self.clear();
        }
        if self.cursors.insert(cursor.name.clone(), cursor).is_none() {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn remove(&mut self, topic: &str) -> Option<Cursor> {
        let cursor = self.cursors.remove(topic)?;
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
        let table = Arc::new(SpinMutex::new(Table { cursors: HashMap::default(), count: Arc::downgrade(&self.count) }));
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
    usual: Option<Cursor>,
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
        cursor.take_if(|cursor| !cursor.is_current());
        let before = std::mem::replace(&mut self.usual, cursor.or_else(|| Cursor::new(accumulator, topic)));
        if let Some((table, mut before)) = table.as_mut().zip(before)
            && before.is_current()
        {
            table.insert(before);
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
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        LOCAL.try_with(|local| local.try_borrow_mut().ok().map(|mut local| work(&mut local))).ok().flatten()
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
        let mut is_usual = view.usual.as_mut().is_some_and(|cursor| *cursor.name == *topic && cursor.is_current());
        if !is_usual {
            view.since_promotion += 1;
            is_usual = view.since_promotion == PROMOTE_EVERY || view.usual.as_mut().is_none_or(|it| !it.is_current());
            if is_usual {
                view.promote(accumulator, topic);
            }
        }
        let mut table;
        let cursor = if is_usual {
            view.usual.as_mut()?
        } else {
            table = view.others.get_or_insert_with(|| accumulator.cursors.new_table()).lock();
            match table.cursors.get_mut(topic).and_then(|cursor| cursor.is_current().then_some(cursor)) {
                Some(cursor) => cursor,
                None => {
                    table.insert(Cursor::new(accumulator, topic)?);
                    table.cursors.get_mut(topic)?
                }
            }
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
