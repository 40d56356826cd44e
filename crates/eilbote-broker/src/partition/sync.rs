//! Syncing many partitions at once.

use std::cmp::Reverse;
use std::sync::Arc;
use std::thread;

use eilbote_log::Result;
use parking_lot::Mutex;

use super::Partition;
use crate::small_thread;

/// A sync mostly waits, and a file system commits those that wait together in one go.
const THREADS: usize = 16;

/// Makes each partition durable up to the offset that goes with it.
pub(crate) fn sync_all(mut unsynced: Vec<(i64, Arc<Partition>)>) -> Result<()> {
    unsynced.sort_unstable_by_key(|(offset, partition)| (Arc::as_ptr(partition), Reverse(*offset)));
    unsynced.dedup_by_key(|(_, partition)| Arc::as_ptr(partition));
    let (helpers, queue) = (unsynced.len().min(THREADS).saturating_sub(1), Mutex::new(unsynced));
    let work = || {
        let mut permits = std::iter::from_fn(|| queue.lock().pop());
        permits.try_for_each(|(offset, partition)| partition.sync_before(offset))
    };
    thread::scope(|scope| {
        // Without helpers it only takes longer.
        let helpers: Vec<_> =
            (0..helpers).map_while(|_| small_thread("broker-sync").spawn_scoped(scope, work).ok()).collect();
        let mut joined =
            helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
        work().and_then(|()| joined.try_for_each(|synced| synced))
    })
}
