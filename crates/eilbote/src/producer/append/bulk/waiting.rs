//! A bulk send that waits for metadata and memory, within one `max.block.ms`.
//!
//! Before it first waits, each group that is left takes a place in its partition's line, so no later send passes it. A
//! group leaves the line as soon as it is done, and one that is stuck holds up no other broker's.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::{Appender, Bulk, Group, Groups, Sorted};
use crate::accumulator::{Destination, Kind, PartitionQueue, Place, Route, StickyPartitioner};
use crate::memory::Priority;
use crate::producer::append::errors;
use crate::producer::append::refusals::halt_if_strict;
use crate::producer::append::waiting::{Candidate, MaxBlock, WaitError};
use crate::util::sync::Mutex;
use crate::{BulkDelivery, Error, Record, Result};

/// A group gets so many buffers in a row. Otherwise the first of a huge call would fill `buffer.memory` alone.
const BUFFERS_PER_TURN: usize = 4;

/// A group that stands in line.
struct Waiting<'a> {
    group: Group,
    /// The groups of a topic that was unknown share the place that it had.
    place: Arc<Place>,
    /// `None` until the metadata has come.
    candidate: Option<Candidate<'a>>,
}

impl Appender {
    pub async fn put_all(&self, records: &[Record<'_>]) -> Result<BulkDelivery> {
        let (mut bulk, Sorted { placed, unplaced }) = self.sort(records)?;
        bulk.fail_refused();
        let mut waiting = self.append_at_once(&mut bulk, placed);
        waiting.extend(unplaced.into_iter().map(|(topic, group)| self.stand_in_line(&topic, Route::Custom, group)));
        if !waiting.is_empty() {
            self.wait_for_all(&mut bulk, waiting).await;
        }
        Ok(bulk.finish())
    }

    /// Appends what needs no wait, and puts the other groups in line.
    fn append_at_once(&self, bulk: &mut Bulk<'_>, mut groups: Groups) -> Vec<Waiting<'_>> {
        let (accumulator, mut waiting) = (bulk.accumulator, Vec::new());
        while !groups.all.is_empty() {
            groups.all.retain_mut(|(queue, group)| {
                for _ in 0..BUFFERS_PER_TURN {
                    let Some((arrival, mut run)) = bulk.next_of(group) else { return false };
                    match queue.try_append(accumulator, arrival, Priority::Normal, &mut run) {
                        Ok(Ok(())) => continue,
                        Ok(Err(_)) => {
                            waiting.push(self.stand_in_line(&queue.topic, Route::to(queue.partition), *group))
                        }
                        Err(error) => bulk.fail_group(*group, Some(queue.partition), &error),
                    }
                    return false;
                }
                true
            });
        }
        waiting
    }

    fn stand_in_line(&self, topic: &str, route: Route, group: Group) -> Waiting<'_> {
        let accumulator = &*self.core.accumulator;
        let place = accumulator.metadata.join(topic, route, Kind::of_caller(), accumulator.clock.now());
        Waiting { group, place: Arc::new(place), candidate: None }
    }

    async fn wait_for_all<'a>(&'a self, bulk: &mut Bulk<'_>, waiting: Vec<Waiting<'a>>) {
        let accumulator = bulk.accumulator;
        // The groups, and when any last got a record in. Only this task takes the lock.
        let state = Mutex::new((waiting, None));
        let attempt = |cx: &mut Context<'_>| {
            let (waiting, advanced) = &mut *state.lock();
            self.poll_all(cx, bulk, waiting, advanced).map(Ok)
        };
        let progress = || {
            let (waiting, advanced) = &*state.lock();
            let of = |it: &Waiting<'_>| it.place.advanced(&it.candidate.as_ref()?.queue, &accumulator.pool);
            waiting.iter().filter_map(of).max().max(*advanced)
        };
        let mut max_block = MaxBlock { core: &self.core, began: accumulator.clock.now() };
        let Err(ended) = max_block.wait(attempt, progress).await else { return };
        let waited = accumulator.settings.max_block.duration();
        for left in std::mem::take(&mut state.lock().0) {
            let error = match (&ended, &left.candidate) {
                (WaitError::Failed(error), _) => error.clone(),
                (WaitError::TimedOut(cause), Some(Candidate { queue, .. })) => {
                    let shortage = accumulator.pool.wait_of(queue.account()).0;
                    errors::no_room(accumulator, queue, shortage, Some(waited), cause.clone())
                }
                (WaitError::TimedOut(cause), None) => (left.place.missing_partition())
                    .unwrap_or_else(|| errors::no_metadata(accumulator, &left.place.topic, waited, cause.clone())),
            };
            bulk.give_up(left, &error);
        }
    }

    /// Only one group of each broker asks for memory at a time, so that a wake-up costs little however many are left.
    fn poll_all<'a>(
        &'a self,
        cx: &mut Context<'_>,
        bulk: &mut Bulk<'_>,
        waiting: &mut Vec<Waiting<'a>>,
        advanced: &mut Option<Instant>,
    ) -> Poll<()> {
        let (mut short_of_memory, mut due) = (HashSet::default(), std::mem::take(waiting));
        while !due.is_empty() {
            let mut placed = Vec::new();
            for mut next in due {
                let owner = next.candidate.as_ref().filter(|it| !it.waits_for_memory()).map(|it| it.queue.owner());
                if owner.is_some_and(|owner| short_of_memory.contains(&owner)) {
                    waiting.push(next);
                    continue;
                }
                let before = next.group.first;
                let polled = match &mut next.candidate {
                    Some(candidate) => self.poll_room(cx, bulk, &next.place, candidate, &mut next.group),
                    None => next.place.poll_destination(cx).map_ok(|it| self.place_group(bulk, &next, it, &mut placed)),
                };
                if next.group.first != before {
                    *advanced = Some(bulk.accumulator.clock.now());
                }
                match polled {
                    Poll::Ready(Err(error)) => bulk.give_up(next, &error),
                    Poll::Ready(Ok(())) => {
                        if let Some(place) = Arc::into_inner(next.place) {
                            place.pass_on(bulk.accumulator.clock.now());
                        }
                    }
                    Poll::Pending => {
                        let asking = next.candidate.as_ref().filter(|it| it.waits_for_memory());
                        short_of_memory.extend(asking.map(|it| it.queue.owner()));
                        waiting.push(next);
                    }
                }
            }
            due = placed;
        }
        if waiting.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn poll_room<'a>(
        &'a self,
        cx: &mut Context<'_>,
        bulk: &mut Bulk<'_>,
        place: &Place,
        candidate: &mut Candidate<'a>,
        group: &mut Group,
    ) -> Poll<Result<()>> {
        while let Some((arrival, mut run)) = bulk.next_of(group) {
            ready!(self.poll_candidate(cx, place, candidate, arrival, &mut run))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Adds to `placed` what becomes of a group whose metadata has come.
    fn place_group<'a>(
        &'a self,
        bulk: &mut Bulk<'_>,
        Waiting { group, place, .. }: &Waiting<'a>,
        destination: Destination,
        placed: &mut Vec<Waiting<'a>>,
    ) {
        let (accumulator, mut group) = (&*self.core.accumulator, *group);
        let at = |(queue, group): (Arc<PartitionQueue>, Group)| Waiting {
            group,
            place: place.clone(),
            candidate: Some(Candidate::new(accumulator, &queue)),
        };
        let (queues, count) = match destination {
            Destination::Queues(queues) => return placed.push(at((queues[0].clone(), group))),
            Destination::Undecided(queues, count) => (queues, count),
        };
        let (mut groups, mut sticky) = (Groups::default(), StickyPartitioner::new(accumulator.seeds.next()));
        let mut missing = std::collections::BTreeMap::<i32, Group>::new();
        while let Some(index) = group.pop(&mut bulk.links) {
            let arrival = bulk.arrival(index);
            let named = arrival.record.partition.unwrap_or_default();
            match self.place(&queues[..count], &mut sticky, arrival, &mut groups) {
                Ok(found) => found.unwrap_or_else(|| missing.entry(named).or_default()).push(&mut bulk.links, index),
                Err(error) => {
                    halt_if_strict(accumulator, &place.topic, None, || place.ticket, &error);
                    bulk.fail(index, None, error);
                }
            }
        }
        // They wait for a partition that may just have been added.
        placed.extend(missing.into_iter().map(|(it, group)| self.stand_in_line(&place.topic, Route::to(it), group)));
        place.choose(Route::Partitions(groups.all.iter().map(|(queue, _)| queue.partition).collect::<SmallVec<_>>()));
        placed.extend(groups.all.into_iter().map(at));
    }
}

impl Bulk<'_> {
    pub(super) fn fail_group(&mut self, mut group: Group, partition: Option<i32>, error: &Error) {
        while let Some(index) = group.pop(&mut self.links) {
            self.fail(index, partition, error.clone());
        }
    }

    /// In strict mode the halt has to come before the next in line goes on.
    fn give_up(&mut self, Waiting { group, place, candidate }: Waiting<'_>, error: &Error) {
        let queue = candidate.as_ref().map(|candidate| &*candidate.queue);
        halt_if_strict(self.accumulator, &place.topic, queue, || place.ticket, error);
        self.fail_group(group, queue.map(|queue| queue.partition), error);
    }
}
