//! What a send waits for within one `max.block.ms`: metadata, its turn at the partition, and memory.
//!
//! It takes its place in the line before it first waits. Nothing is awaited once a record is in its batch, so a send
//! that is cancelled has sent nothing.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use smallvec::SmallVec;

use super::{Appender, Stop, check_size, errors, routes};
use crate::accumulator::{
    Accumulator, Appended, Arrival, Attach, Destination, Kind, LATEST, PartitionQueue, Place, Route, Standing,
    Supplies, Watch,
};
use crate::config::Timeout;
use crate::memory::{PermitWait, Reserve};
use crate::producer::Core;
use crate::util::blocking;
use crate::util::clock::OVERSLEPT;
use crate::util::threads::{self, Role};
use crate::{Error, Record, Result};

/// A send that had to wait, and has got in.
pub(super) struct Waited<T> {
    pub output: T,
    /// Where it went, unless it was staged.
    queue: Option<Arc<PartitionQueue>>,
}

impl<T> Waited<T> {
    /// For a blocking send: lets the sends that waited behind it get through first.
    pub fn after_those_behind(self, accumulator: &Accumulator) -> T {
        if let Some(queue) = self.queue {
            blocking::let_others_pass(|| queue.is_held() && accumulator.pool.wait_of(queue.account()).0.is_none());
        }
        self.output
    }
}

/// Why a wait has ended without success.
pub(super) enum WaitError {
    Failed(Error),
    /// Time is up. With the reason, if that is not what the send waited for.
    TimedOut(Option<Error>),
}

/// One call's `max.block.ms`.
pub(super) struct MaxBlock<'a> {
    pub core: &'a Core,
    pub began: Instant,
}

impl MaxBlock<'_> {
    /// Polls `attempt` until it is ready, time is up or the producer closes. `progress` is when the queue last moved.
    pub async fn wait<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Context<'_>) -> Poll<Result<T>>,
        progress: impl Fn() -> Option<Instant>,
    ) -> Result<T, WaitError> {
        let (accumulator, timeout) = (&*self.core.accumulator, self.core.accumulator.settings.max_block);
        let (mut alarm, mut deadline) = (self.core.timer.alarm(), timeout.deadline(self.began, None));
        poll_fn(|cx| {
            accumulator.process.ensure_current().map_err(WaitError::Failed)?;
            if let Poll::Ready(result) = attempt(cx) {
                return Poll::Ready(result.map_err(WaitError::Failed));
            }
            // A close wakes the whole line, and `attempt` has just left a waker there.
            accumulator.results.flushes.ensure_open().map_err(WaitError::Failed)?;
            let now = accumulator.clock.now();
            if now >= deadline {
                let overslept = Some(now - deadline).filter(|late| *late > OVERSLEPT);
                if overslept.is_some() && matches!(timeout, Timeout::WithoutProgress(_)) {
                    self.began = now;
                }
                deadline = timeout.deadline(self.began, progress());
                if now >= deadline {
                    return Poll::Ready(Err(WaitError::TimedOut(overslept.map(errors::not_polled))));
                }
            }
            alarm.set(deadline, cx.waker())
        })
        .await
    }

    async fn await_destination(&mut self, place: &Place) -> Result<Destination> {
        let (accumulator, waited) = (&*self.core.accumulator, self.core.accumulator.settings.max_block.duration());
        self.wait(|cx| place.poll_destination(cx), || None).await.map_err(|ended| match ended {
            WaitError::Failed(error) => error,
            WaitError::TimedOut(cause) => place
                .missing_partition()
                .unwrap_or_else(|| errors::no_metadata(accumulator, &place.topic, waited, cause)),
        })
    }
}

/// A partition that a waiting record may go to, and what it waits for and has got once it is first there.
pub(super) struct Candidate<'a> {
    pub queue: Arc<PartitionQueue>,
    reserve: Option<Reserve<'a>>,
    permit_wait: PermitWait<'a>,
    supplies: Supplies,
}

impl<'a> Candidate<'a> {
    pub fn new(accumulator: &'a Accumulator, queue: &Arc<PartitionQueue>) -> Self {
        let permit_wait = PermitWait::new(&accumulator.pool, queue.account());
        Self { queue: queue.clone(), reserve: None, permit_wait, supplies: Supplies::default() }
    }
}

impl Kind {
    /// That of a send on this thread.
    pub(super) fn of_caller() -> Self {
        if threads::current_role() == Some(Role::Callbacks) { Self::Callback } else { Self::Send }
    }
}

impl Appender {
    pub(super) async fn wait_and_put<W: Watch>(
        &self,
        record: &Record<'_>,
        stop: Stop,
        watch: &mut W,
    ) -> Result<Waited<W::Output>> {
        let (accumulator, topic) = (&*self.core.accumulator, &*record.topic);
        let kind = Kind::of_caller();
        if kind == Kind::Callback
            && let Some(staged) = self.stage_for_callback(record, &stop, watch)
        {
            return staged.map(|output| Waited { output, queue: None });
        }
        let (arrival, route) = self.route(record, stop)?;
        let mut max_block = MaxBlock { core: &self.core, began: accumulator.clock.now() };
        let place = accumulator.metadata.join(topic, route, kind, max_block.began);
        let destination = max_block.await_destination(&place).await;
        let (error, queue) = match destination.and_then(|it| routes::decide(&self.core, record, &place, it)) {
            Ok(queues) => match self.await_room(&mut max_block, &place, &queues, arrival, watch).await {
                Ok(waited) => {
                    place.pass_on(accumulator.clock.now());
                    return Ok(waited);
                }
                Err(error) => (error, Some(queues[0].clone())),
            },
            Err(error) => (error.with_partition(record.partition), None),
        };
        // In strict mode the halt has to come before the next in line goes on.
        let error = self.note_refusal(topic, queue.as_deref(), Some(place.ticket), error);
        drop(place);
        Err(self.tell_interceptors(topic, error))
    }

    /// Waits at each of `queues` for its turn and then for memory, and appends at the first that has both.
    async fn await_room<W: Watch>(
        &self,
        max_block: &mut MaxBlock<'_>,
        place: &Place,
        queues: &[Arc<PartitionQueue>],
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Result<Waited<W::Output>> {
        let accumulator = &*self.core.accumulator;
        check_size(&accumulator.settings, arrival)?;
        let mut candidates: SmallVec<[_; 1]> = queues.iter().map(|it| Candidate::new(accumulator, it)).collect();
        let attempt = |cx: &mut Context<'_>| {
            let mut polls =
                candidates.iter_mut().map(|candidate| self.poll_candidate(cx, place, candidate, arrival, watch));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        };
        let advanced = |queue: &Arc<PartitionQueue>| place.advanced(queue, &accumulator.pool);
        max_block.wait(attempt, || queues.iter().filter_map(advanced).max()).await.map_err(|ended| match ended {
            WaitError::Failed(error) => error,
            WaitError::TimedOut(cause) => {
                let (shortage, waited) =
                    (accumulator.pool.wait_of(queues[0].account()).0, accumulator.settings.max_block);
                errors::no_room(accumulator, &queues[0], shortage, Some(waited.duration()), cause)
            }
        })
    }

    pub(super) fn poll_candidate<'a, W: Attach>(
        &'a self,
        cx: &mut Context<'_>,
        place: &Place,
        Candidate { queue, reserve, permit_wait, supplies }: &mut Candidate<'a>,
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Poll<Result<Waited<W::Output>>> {
        let accumulator = &*self.core.accumulator;
        let priority = ready!(place.poll_turn(cx, queue));
        loop {
            accumulator.results.flushes.ensure_open()?;
            accumulator.halted.check(&place.topic, LATEST)?;
            supplies.memory = match reserve {
                Some(reserve) => Some(ready!(reserve.poll(cx, priority))),
                None => None,
            };
            *reserve = None;
            match queue.append(accumulator, arrival, Standing::First, supplies, watch)? {
                Appended::Done(output) => return Poll::Ready(Ok(Waited { output, queue: Some(queue.clone()) })),
                Appended::Lacks(need) => *reserve = Some(accumulator.pool.reserve(need)),
                Appended::LacksPermit => supplies.permit = Some(ready!(permit_wait.poll(cx, priority))),
                Appended::Held => unreachable!("only newcomers are held back"),
            }
        }
    }

    /// The topic's partition count, once it is known.
    pub async fn await_partitions(&self, topic: &str) -> Result<usize> {
        let accumulator = &*self.core.accumulator;
        accumulator.process.ensure_current()?;
        if let Some(count) = accumulator.metadata.count(topic) {
            return Ok(count);
        }
        routes::check_name(topic)?;
        let mut max_block = MaxBlock { core: &self.core, began: accumulator.clock.now() };
        let place = accumulator.metadata.join(topic, Route::Partitions(SmallVec::new()), Kind::Send, max_block.began);
        max_block.await_destination(&place).await?;
        Ok(accumulator.metadata.count(topic).expect("a topic is kept while anybody waits there"))
    }
}
