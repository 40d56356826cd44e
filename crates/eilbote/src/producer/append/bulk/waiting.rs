//! A bulk send that waits for metadata and memory, within one `max.block.ms`.
//!
//! Before it first waits, each group that is left takes a place in its partition's line, so no later send passes it. A
//! group leaves the line as soon as it is done, and each waits for memory as a single send would, so one that is
//! stuck holds up no other.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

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
    /// `None` while it has all the records of such a topic.
    partition: Option<i32>,
    step: Step<'a>,
}

enum Step<'a> {
    Metadata,
    /// Its place is shared and the topic lacks its partition. This second place waits for that to be added.
    Partition(Place),
    Room(Box<Candidate<'a>>),
}

impl Waiting<'_> {
    fn queue(&self) -> Option<&PartitionQueue> {
        if let Step::Room(candidate) = &self.step { Some(&candidate.queue) } else { None }
    }

    /// Lets the next in line go on. If it `appended`, the time of that.
    fn leave(self, appended: Option<Instant>) {
        drop(self.step);
        self.partition.inspect(|partition| self.place.leave_partition(*partition, appended));
    }
}

impl Appender {
    pub async fn put_all(&self, records: &[Record<'_>]) -> Result<BulkDelivery> {
        let (mut bulk, Sorted { placed, unplaced }) = self.sort(records)?;
        bulk.fail_refused();
        let mut waiting = self.append_at_once(&mut bulk, placed);
        waiting.extend(unplaced.into_iter().map(|(topic, group)| self.stand_in_line(&topic, None, group)));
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
                        Ok(Err(_)) => waiting.push(self.stand_in_line(&queue.topic, Some(queue.partition), *group)),
                        Err(error) => bulk.fail_group(*group, Some(queue.partition), &error),
                    }
                    return false;
                }
                true
            });
        }
        waiting
    }

    fn join(&self, topic: &str, partition: Option<i32>) -> Place {
        let (accumulator, route) = (&*self.core.accumulator, partition.map_or(Route::Custom, Route::to));
        accumulator.metadata.join(topic, route, Kind::of_caller(), accumulator.clock.now())
    }

    fn stand_in_line(&self, topic: &str, partition: Option<i32>, group: Group) -> Waiting<'_> {
        Waiting { group, place: Arc::new(self.join(topic, partition)), partition, step: Step::Metadata }
    }

    async fn wait_for_all<'a>(&'a self, bulk: &mut Bulk<'_>, waiting: Vec<Waiting<'a>>) {
        // Both closures need the groups. Only this task takes the lock.
        let (accumulator, waiting) = (bulk.accumulator, Mutex::new(waiting));
        let attempt = |cx: &mut Context<'_>| self.poll_all(cx, bulk, &mut waiting.lock()).map(Ok);
        let advanced = |it: &Waiting<'_>| it.place.advanced(it.queue()?, &accumulator.pool);
        let mut max_block = MaxBlock { core: &self.core, began: accumulator.clock.now() };
        let Err(ended) = max_block.wait(attempt, || waiting.lock().iter().filter_map(advanced).max()).await else {
            return;
        };
        let waited = accumulator.settings.max_block.duration();
        for left in std::mem::take(&mut *waiting.lock()) {
            let lacking = |place: &Place, cause: &Option<Error>| {
                let unknown = || errors::no_metadata(accumulator, &place.topic, waited, cause.clone());
                place.missing_partition().unwrap_or_else(unknown)
            };
            let error = match (&ended, &left.step) {
                (WaitError::Failed(error), _) => error.clone(),
                (WaitError::TimedOut(cause), Step::Metadata) => lacking(&left.place, cause),
                (WaitError::TimedOut(cause), Step::Partition(place)) => lacking(place, cause),
                (WaitError::TimedOut(cause), Step::Room(candidate)) => {
                    let queue = &candidate.queue;
                    let shortage = accumulator.pool.wait_of(queue.account()).0;
                    errors::no_room(accumulator, queue, shortage, Some(waited), cause.clone())
                }
            };
            bulk.give_up(left, &error);
        }
    }

    fn poll_all<'a>(&'a self, cx: &mut Context<'_>, bulk: &mut Bulk<'_>, waiting: &mut Vec<Waiting<'a>>) -> Poll<()> {
        let mut due = VecDeque::from(std::mem::take(waiting));
        while let Some(mut next) = due.pop_front() {
            let polled = match &mut next.step {
                Step::Metadata => next.place.poll_destination(cx).map_ok(Some),
                Step::Partition(place) => place.poll_destination(cx).map_ok(Some),
                Step::Room(candidate) => {
                    self.poll_room(cx, bulk, &next.place, candidate, &mut next.group).map_ok(|()| None)
                }
            };
            match polled {
                Poll::Pending => waiting.push(next),
                Poll::Ready(Err(error)) => bulk.give_up(next, &error),
                Poll::Ready(Ok(None)) => next.leave(Some(bulk.accumulator.clock.now())),
                Poll::Ready(Ok(Some(Destination::Queues(queues)))) => {
                    due.push_back(Waiting { step: self.await_room_at(&queues[0]), ..next });
                }
                Poll::Ready(Ok(Some(Destination::Undecided(queues, count)))) => {
                    due.extend(self.split_by_partition(bulk, next, &queues[..count]));
                }
            }
        }
        if waiting.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn await_room_at(&self, queue: &Arc<PartitionQueue>) -> Step<'_> {
        Step::Room(Box::new(Candidate::new(&self.core.accumulator, queue)))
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

    /// Places the records of a topic whose metadata has come.
    fn split_by_partition<'a>(
        &'a self,
        bulk: &mut Bulk<'_>,
        Waiting { mut group, place, .. }: Waiting<'a>,
        queues: &[Arc<PartitionQueue>],
    ) -> Vec<Waiting<'a>> {
        let accumulator = bulk.accumulator;
        let (mut placed, mut missing) = (Groups::default(), BTreeMap::<i32, Group>::new());
        let mut sticky = StickyPartitioner::new(accumulator.seeds.next());
        while let Some(index) = group.pop(&mut bulk.links) {
            let arrival = bulk.arrival(index);
            let named = arrival.record.partition.unwrap_or_default();
            match self.place(queues, &mut sticky, arrival, &mut placed) {
                Ok(found) => found.unwrap_or_else(|| missing.entry(named).or_default()).push(&mut bulk.links, index),
                Err(error) => {
                    halt_if_strict(accumulator, &place.topic, None, || place.ticket, &error);
                    bulk.fail(index, None, error);
                }
            }
        }
        let at = |partition, group, step| Waiting { group, place: place.clone(), partition: Some(partition), step };
        let placed =
            placed.all.into_iter().map(|(queue, group)| at(queue.partition, group, self.await_room_at(&queue)));
        let await_it =
            |(partition, group)| at(partition, group, Step::Partition(self.join(&place.topic, Some(partition))));
        let groups: Vec<_> = placed.chain(missing.into_iter().map(await_it)).collect();
        place.stand_at(groups.iter().filter_map(|group| group.partition));
        groups
    }
}

impl Bulk<'_> {
    pub(super) fn fail_group(&mut self, mut group: Group, partition: Option<i32>, error: &Error) {
        while let Some(index) = group.pop(&mut self.links) {
            self.fail(index, partition, error.clone());
        }
    }

    /// In strict mode the halt has to come before the next in line goes on.
    fn give_up(&mut self, waiting: Waiting<'_>, error: &Error) {
        let Waiting { group, ref place, partition, .. } = waiting;
        halt_if_strict(self.accumulator, &place.topic, waiting.queue(), || place.ticket, error);
        waiting.leave(None);
        self.fail_group(group, partition, error);
    }
}
