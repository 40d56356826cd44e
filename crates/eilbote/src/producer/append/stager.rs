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
use super::{errors, routes};
use crate::accumulator::{Accumulator, Notice, PartitionQueue, Staged, Standing, Ticket};
use crate::config::Timeout;
use crate::delivery::Outcome;
use crate::producer::Core;
use crate::util::clock::OVERSLEPT;
use crate::{Error, ErrorKind, Result};

/// A topic, and the partition once that is known. Records that wait for metadata and name their partition have a line
/// of their own, so that one which is missing holds up no other.
type LineName = (Arc<str>, Stage);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Unplaced(Option<i32>),
    Placed(i32),
}

#[derive(Default)]
struct Line {
    records: BTreeMap<Ticket, Staged>,
    queue: Option<Arc<PartitionQueue>>,
}

/// What became of the first record in a line.
enum Step {
    Placed(Arc<PartitionQueue>),
    Appended,
}

/// Runs until the staging area is [stopped](crate::accumulator::Staging::stop).
pub(crate) async fn run(core: Core) {
    let accumulator = &*core.accumulator;
    let (mut lines, mut alarm) = (BTreeMap::<LineName, Line>::new(), core.timer.alarm());
    poll_fn(|cx| {
        let Some(new) = accumulator.staging.collect(cx.waker()) else { return Poll::Ready(()) };
        for staged in new {
            let name = (staged.place.topic.clone(), Stage::Unplaced(staged.partition));
            lines.entry(name).or_default().records.insert(staged.place.ticket, staged);
        }
        // A record moves only to a line that comes later in this order, so one pass sees to all.
        let mut waiting = BTreeMap::new();
        while let Some((name, mut line)) = lines.pop_first() {
            serve(&core, cx, &mut line, &mut lines);
            waiting.extend((!line.records.is_empty()).then_some((name, line)));
        }
        lines = waiting;
        if accumulator.staging.is_empty() {
            accumulator.halted.forget_lifted();
        }
        // A record's batch may have been acknowledged before we let go of it.
        accumulator.wake_sender_if_idle();
        let expiry = |line: &Line| deadline(accumulator, line.records.values().next()?, line.queue.as_deref());
        let next = lines.values().filter_map(expiry).min();
        if next.is_none() {
            alarm = core.timer.alarm();
        }
        next.map_or(Poll::Pending, |time| alarm.set(time, cx.waker()))
    })
    .await;
}

fn deadline(accumulator: &Accumulator, staged: &Staged, queue: Option<&PartitionQueue>) -> Option<Instant> {
    let advanced = queue.and_then(|queue| staged.place.advanced(queue, &accumulator.pool));
    accumulator.settings.delivery_timeout.map(|timeout| timeout.deadline(staged.accepted, advanced))
}

/// Deals with the records at the front of `line`, as far as they need not wait.
fn serve(core: &Core, cx: &Context<'_>, line: &mut Line, others: &mut BTreeMap<LineName, Line>) {
    let (accumulator, queue) = (&*core.accumulator, line.queue.as_deref());
    while let Some(mut first) = line.records.first_entry() {
        let step = match advance(core, cx, first.get_mut(), queue) {
            Poll::Ready(step) => step,
            Poll::Pending
                if deadline(accumulator, first.get(), queue).is_none_or(|time| accumulator.clock.now() < time) =>
            {
                return;
            }
            Poll::Pending => Err(expired(accumulator, first.get(), queue)),
        };
        let (ticket, staged) = first.remove_entry();
        match step {
            Ok(Step::Placed(queue)) => {
                let line = others.entry((queue.topic.clone(), Stage::Placed(queue.partition))).or_default();
                line.records.insert(ticket, staged);
                line.queue = Some(queue);
            }
            Ok(Step::Appended) => {
                accumulator.staging.note_appended();
                staged.place.pass_on(accumulator.clock.now());
            }
            Err(error) => fail(accumulator, staged, queue, error),
        }
    }
}

fn advance(core: &Core, cx: &Context<'_>, staged: &mut Staged, queue: Option<&PartitionQueue>) -> Poll<Result<Step>> {
    let (accumulator, ticket) = (&*core.accumulator, staged.place.ticket);
    if let Some(reason) = accumulator.staging.cancellation(ticket) {
        let is_behind = |queue: &&PartitionQueue| staged.place.poll_turn(cx, queue).is_pending();
        let ahead = queue.filter(is_behind).map(|queue| errors::behind(accumulator, queue));
        let cause = ahead.or_else(|| accumulator.metadata.last_error(&staged.place.topic));
        return Poll::Ready(Err(if cause.is_some() { reason.caused_by(cause) } else { reason }));
    }
    accumulator.halted.check(&staged.place.topic, ticket)?;
    let Some(queue) = queue else {
        let destination = ready!(staged.place.poll_destination(cx))?;
        let decide = || staged.open(|arrival, place, _, _| routes::decide(core, arrival.record, place, destination));
        let panicked = || Error::new(ErrorKind::Rejected, "the partitioner panicked");
        let queues = catch_unwind(AssertUnwindSafe(decide)).unwrap_or_else(|_| Err(panicked()))?;
        return Poll::Ready(Ok(Step::Placed(queues[0].clone())));
    };
    ready!(staged.place.poll_turn(cx, queue));
    let accepted = staged.accepted;
    // This thread was held up past the record's deadline. In a batch it would expire too, with the broker as the cause.
    if let Some(Timeout::Fixed(timeout)) = accumulator.settings.delivery_timeout
        && accumulator.clock.now() > accepted + timeout + OVERSLEPT
    {
        return Poll::Ready(Err(unsent(errors::slow_stager())));
    }
    staged.open(|arrival, _, flush_guard, watch| {
        watch.append(accumulator, queue, arrival, Standing::Staged { ticket, flush_guard, accepted })
    })?;
    Poll::Ready(Ok(Step::Appended))
}

fn expired(accumulator: &Accumulator, staged: &Staged, queue: Option<&PartitionQueue>) -> Error {
    let timeout = accumulator.settings.delivery_timeout.map(|timeout| timeout.duration()).unwrap_or_default();
    let cause = match queue {
        Some(queue) => {
            errors::no_room(accumulator, queue, accumulator.pool.wait_of(queue.account()).0, Some(timeout), None)
        }
        None => errors::no_metadata(accumulator, &staged.place.topic, timeout, None),
    };
    unsent(cause)
}

fn unsent(cause: Error) -> Error {
    Error::new(ErrorKind::Expired, "the record's time ran out before it could be sent").caused_by(Some(cause))
}

fn fail(accumulator: &Accumulator, mut staged: Staged, queue: Option<&PartitionQueue>, error: Error) {
    halt_if_strict(accumulator, &staged.place.topic, queue, || staged.place.ticket, &error);
    let error = error.with_partition(queue.map(|queue| queue.partition).or(staged.partition));
    let settle = staged.open(|arrival, place, flush_guard, watch| {
        let (topic, process) = (place.topic.clone(), accumulator.process);
        let outcome = move || Outcome::open(topic, -1, process).finish();
        watch.fail(accumulator, arrival, outcome, flush_guard.clone(), error)
    });
    // From here on it counts as a batch of its own.
    accumulator.staging.note_appended();
    // Whoever learns of the failure must not find the record still in line, or holding back a flush.
    let Staged { place, flush_guard, room, .. } = staged;
    drop((place, flush_guard));
    settle();
    drop(room);
    // A close or a commit may be waiting for just this.
    accumulator.mailbox.post(Notice::Look);
}
