//! Moves [staged](crate::accumulator::Staging) records into batches when their turn comes, or fails them.
//!
//! It has a thread of its own because it runs the user's partitioner.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use super::refusals::halt_if_strict;
use super::{causes, routes};
use crate::accumulator::{Notice, Shared, Slot, Staged, Standing, Turn};
use crate::clock::OVERSLEPT;
use crate::config::Timeout;
use crate::outcome::Outcome;
use crate::{Error, ErrorKind, Result};

/// A topic, and the partition once that is known. Records that wait for metadata and name their partition have a queue
/// of their own, so that one which is missing holds up no other.
type QueueName = (Arc<str>, Stage);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Unplaced(Option<i32>),
    Placed(i32),
}

#[derive(Default)]
struct Queue {
    records: BTreeMap<Turn, Staged>,
    slot: Option<Arc<Slot>>,
}

/// What became of the first record in a queue.
enum Step {
    Placed(Arc<Slot>),
    Appended,
}

/// Runs until the staging area is [stopped](crate::accumulator::Staging::stop).
pub(crate) async fn run(shared: Arc<Shared>) {
    let (mut queues, mut alarm) = (BTreeMap::<QueueName, Queue>::new(), shared.timer.alarm());
    poll_fn(|cx| {
        let Some(new) = shared.staging.collect(cx.waker()) else { return Poll::Ready(()) };
        for staged in new {
            let name = (staged.place.topic.clone(), Stage::Unplaced(staged.partition));
            queues.entry(name).or_default().records.insert(staged.place.turn, staged);
        }
        // A record moves only to a queue that comes later in this order, so one pass sees to all.
        let mut waiting = BTreeMap::new();
        while let Some((name, mut queue)) = queues.pop_first() {
            serve(&shared, cx, &mut queue, &mut queues);
            waiting.extend((!queue.records.is_empty()).then_some((name, queue)));
        }
        queues = waiting;
        if shared.staging.is_empty() {
            shared.halted.forget_lifted();
        }
        if shared.results.flushes.is_idle() {
            // A record's batch may have been acknowledged before we let go of it, and a close or a commit waits.
            shared.mailbox.post(Notice::Look);
        }
        let expiry = |queue: &Queue| deadline(&shared, queue.records.values().next()?, queue.slot.as_deref());
        let next = queues.values().filter_map(expiry).min();
        if next.is_none() {
            alarm = shared.timer.alarm();
        }
        next.map_or(Poll::Pending, |time| alarm.set(time, cx.waker()))
    })
    .await;
}

fn deadline(shared: &Shared, staged: &Staged, slot: Option<&Slot>) -> Option<Instant> {
    let advanced = slot.and_then(|slot| staged.place.advanced(slot, &shared.pool));
    shared.settings.delivery_timeout.map(|timeout| timeout.deadline(staged.accepted, advanced))
}

/// Deals with the records at the front of `queue`, as far as they need not wait.
fn serve(shared: &Shared, cx: &Context<'_>, queue: &mut Queue, others: &mut BTreeMap<QueueName, Queue>) {
    let slot = queue.slot.as_deref();
    while let Some(mut first) = queue.records.first_entry() {
        let step = match advance(shared, cx, first.get_mut(), slot) {
            Poll::Ready(step) => step,
            Poll::Pending if deadline(shared, first.get(), slot).is_none_or(|time| shared.clock.now() < time) => return,
            Poll::Pending => Err(expired(shared, first.get(), slot)),
        };
        let (turn, staged) = first.remove_entry();
        match step {
            Ok(Step::Placed(slot)) => {
                let queue = others.entry((slot.topic.clone(), Stage::Placed(slot.partition))).or_default();
                queue.records.insert(turn, staged);
                queue.slot = Some(slot);
            }
            Ok(Step::Appended) => {
                shared.staging.note_appended();
                staged.place.pass_on(shared.clock.now());
            }
            Err(error) => fail(shared, staged, slot, error),
        }
    }
}

fn advance(shared: &Shared, cx: &Context<'_>, staged: &mut Staged, slot: Option<&Slot>) -> Poll<Result<Step>> {
    let turn = staged.place.turn;
    if let Some(reason) = shared.staging.cancellation(turn) {
        let is_behind = |slot: &&Slot| staged.place.poll_turn(cx, slot).is_pending();
        let ahead = slot.filter(is_behind).map(|slot| causes::behind(shared, slot));
        let cause = ahead.or_else(|| shared.directory.trouble(&staged.place.topic));
        return Poll::Ready(Err(if cause.is_some() { reason.caused_by(cause) } else { reason }));
    }
    shared.halted.check(&staged.place.topic, turn)?;
    let Some(slot) = slot else {
        let destination = ready!(staged.place.poll_destination(cx))?;
        let decide = || staged.open(|arrival, place, _, _| routes::decide(shared, arrival.record, place, destination));
        let panicked = || Error::new(ErrorKind::Rejected, "the partitioner panicked");
        let slots = catch_unwind(AssertUnwindSafe(decide)).unwrap_or_else(|_| Err(panicked()))?;
        return Poll::Ready(Ok(Step::Placed(slots[0].clone())));
    };
    ready!(staged.place.poll_turn(cx, slot));
    let accepted = staged.accepted;
    // Had we been running, it would have expired by now. In a batch it would fail too, and have the broker blamed.
    if let Some(Timeout::Fixed(timeout)) = shared.settings.delivery_timeout
        && shared.clock.now() > accepted + timeout + OVERSLEPT
    {
        return Poll::Ready(Err(unsent(causes::slow_stager())));
    }
    staged.open(|arrival, _, ticket, watch| {
        watch.append(shared, slot, arrival, Standing::Staged { turn, ticket, accepted })
    })?;
    Poll::Ready(Ok(Step::Appended))
}

fn expired(shared: &Shared, staged: &Staged, slot: Option<&Slot>) -> Error {
    let timeout = shared.settings.delivery_timeout.map(|timeout| timeout.duration()).unwrap_or_default();
    let cause = match slot {
        Some(slot) => causes::no_room(shared, slot, shared.pool.wait_of(slot.account()).0, Some(timeout), None),
        None => causes::no_metadata(shared, &staged.place.topic, timeout, None),
    };
    unsent(cause)
}

fn unsent(cause: Error) -> Error {
    Error::new(ErrorKind::Expired, "the record's time ran out before it could be sent").caused_by(Some(cause))
}

fn fail(shared: &Shared, staged: Staged, slot: Option<&Slot>, error: Error) {
    let Staged { place, ticket, watch, partition, room, .. } = staged;
    halt_if_strict(shared, &place.topic, slot, || place.turn, &error);
    let (topic, partition) = (place.topic.clone(), slot.map(|slot| slot.partition).or(partition).unwrap_or(-1));
    drop(place);
    watch.fail(shared, || Outcome::new(topic, partition, shared.process), ticket, error);
    drop(room);
    // A close or a commit may be waiting for just this.
    shared.mailbox.post(Notice::Look);
}
