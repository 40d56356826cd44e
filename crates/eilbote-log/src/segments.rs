//! A log's segments in the order of their offsets, in a skip list that readers walk without stopping the writer.

use std::ops::Bound;
use std::sync::Arc;

use crossbeam_skiplist::SkipMap;
use crossbeam_skiplist::map::Entry;
use parking_lot::RwLock;

use crate::segment::Segment;

/// A repair swaps a segment in place, since replacing its entry would make readers miss it for a moment.
type SegmentCell = RwLock<Arc<Segment>>;

#[derive(Debug, Default)]
pub(crate) struct Segments(SkipMap<i64, SegmentCell>);

fn load(entry: Entry<i64, SegmentCell>) -> Arc<Segment> {
    entry.value().read().clone()
}

impl Segments {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Arc<Segment>> {
        self.0.iter().map(load)
    }

    pub fn get(&self, base: i64) -> Option<Arc<Segment>> {
        self.0.get(&base).map(load)
    }

    pub fn last(&self) -> Option<Arc<Segment>> {
        self.0.back().map(load)
    }

    /// The last segment that starts at or before `offset`, or else the first.
    pub fn holding(&self, offset: i64) -> Option<Arc<Segment>> {
        self.0.upper_bound(Bound::Included(&offset)).or_else(|| self.0.front()).map(load)
    }

    pub fn after(&self, base: i64) -> Option<Arc<Segment>> {
        self.0.lower_bound(Bound::Excluded(&base)).map(load)
    }

    /// Adds a segment, or replaces the one with its base.
    pub fn put(&self, segment: Segment) -> Arc<Segment> {
        let segment = Arc::new(segment);
        *self.0.get_or_insert(segment.base, segment.clone().into()).value().write() = segment.clone();
        segment
    }

    pub fn remove(&self, segment: &Segment) {
        // The skip list frees its entries much later, and an open file keeps its space.
        segment.release();
        self.0.remove(&segment.base);
    }
}
