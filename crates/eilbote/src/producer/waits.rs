//! What a send waits for within one `max.block.ms`: metadata, its turn at the partition, and memory.
//!
//! It takes its place in the line before it first waits. Nothing is awaited once a record is in its batch, so a send
//! that is cancelled has sent nothing.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use smallvec::SmallVec;

use super::causes;
use super::intake::{Intake, Stop, check_size};
use super::routes;
use crate::accumulator::{
    Appended, Arrival, Destination, Kind, LATEST, PermitWait, Place, Reserve, Route, Shared, Slot, Standing, Supplies,
};
use crate::blocking;
use crate::clock::OVERSLEPT;
use crate::config::Timeout;
use crate::outcome::Watch;
use crate::threads::{self, Role};
use crate::{Error, Record, Result};

/// A send that had to wait, and has got in.
pub(super) struct Waited<T> {
    pub output: T,
    /// Where it went, unless it was staged.
    slot: Option<Arc<Slot>>,
}

impl<T> Waited<T> {
    /// For a thread, which can afford to stand aside while the line behind it gets through.
    pub fn after_those_behind(self, shared: &Shared) -> T {
        if let Some(slot) = self.slot {
            blocking::let_others_pass(|| slot.is_held() && shared.pool.wait_of(slot.account()).0.is_none());
        }
        self.output
    }
}

/// Why a wait has ended without success.
enum Unmet {
    Failed(Error),
    /// Time is up. With the reason, if that is not what the send waited for.
    TimedOut(Option<Error>),
}

/// One call's `max.block.ms`.
struct Patience<'a> {
    shared: &'a Shared,
    began: Instant,
}

impl Patience<'_> {
    /// Polls `attempt` until it is ready, time is up or the producer closes. `progress` tells when the queue last moved.
    async fn wait<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Context<'_>) -> Poll<Result<T>>,
        progress: impl Fn() -> Option<Instant>,
    ) -> Result<T, Unmet> {
        let (shared, timeout) = (self.shared, self.shared.settings.max_block);
        let (mut alarm, mut deadline) = (shared.timer.alarm(), timeout.deadline(self.began, None));
        poll_fn(|cx| {
            shared.process.ensure_current().map_err(Unmet::Failed)?;
            if let Poll::Ready(result) = attempt(cx) {
                return Poll::Ready(result.map_err(Unmet::Failed));
            }
            // A close wakes the whole line, and `attempt` has just left a waker there.
            shared.results.flushes.ensure_open().map_err(Unmet::Failed)?;
            let now = shared.clock.now();
            if now >= deadline {
                let overslept = Some(now - deadline).filter(|late| *late > OVERSLEPT);
                if overslept.is_some() && matches!(timeout, Timeout::WithoutProgress(_)) {
                    self.began = now;
                }
                deadline = timeout.deadline(self.began, progress());
                if now >= deadline {
                    return Poll::Ready(Err(Unmet::TimedOut(overslept.map(causes::not_polled))));
                }
            }
            alarm.set(deadline, cx.waker())
        })
        .await
    }

    async fn await_destination(&mut self, place: &Place) -> Result<Destination> {
        let (shared, waited) = (self.shared, self.shared.settings.max_block.duration());
        self.wait(|cx| place.poll_destination(cx), || None).await.map_err(|unmet| match unmet {
            Unmet::Failed(error) => error,
            Unmet::TimedOut(cause) => {
                place.missing_partition().unwrap_or_else(|| causes::no_metadata(shared, &place.topic, waited, cause))
            }
        })
    }
}

/// A partition that a waiting record may go to, and what it waits for and has got once it is first there.
struct Way<'a> {
    slot: &'a Arc<Slot>,
    reserve: Option<Reserve<'a>>,
    permit_wait: PermitWait<'a>,
    supplies: Supplies,
}

impl Intake {
    pub(super) async fn wait_and_put<W: Watch>(
        &self,
        record: &Record<'_>,
        stop: Stop,
        watch: &mut W,
    ) -> Result<Waited<W::Output>> {
        let (shared, topic) = (&*self.shared, &*record.topic);
        let kind = if threads::current_role() == Some(Role::Reporter) { Kind::Callback } else { Kind::Send };
        if kind == Kind::Callback
            && let Some(staged) = self.stage_for_callback(record, &stop, watch)
        {
            return staged.map(|output| Waited { output, slot: None });
        }
        let (arrival, route) = self.route(record, stop)?;
        let mut patience = Patience { shared, began: shared.clock.now() };
        let place = shared.directory.join(topic, route, kind, patience.began);
        let destination = patience.await_destination(&place).await;
        let (error, slot) = match destination.and_then(|it| routes::decide(shared, record, &place, it)) {
            Ok(slots) => match self.await_room(&mut patience, &place, &slots, arrival, watch).await {
                Ok(waited) => {
                    place.pass_on(shared.clock.now());
                    return Ok(waited);
                }
                Err(error) => (error, Some(slots[0].clone())),
            },
            Err(error) => (error, None),
        };
        // In strict mode the halt has to come before the next in line goes on.
        let error = self.note_refusal(topic, slot.as_deref(), Some(place.turn), error);
        drop(place);
        Err(self.tell_interceptors(topic, error))
    }

    /// Waits at each of `slots` for its turn and then for memory, and appends at the first that has both.
    async fn await_room<W: Watch>(
        &self,
        patience: &mut Patience<'_>,
        place: &Place,
        slots: &[Arc<Slot>],
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Result<Waited<W::Output>> {
        let shared = &*self.shared;
        check_size(&shared.settings, arrival)?;
        let ways = slots.iter().map(|slot| {
            let permit_wait = PermitWait::new(&shared.pool, slot.account());
            Way { slot, reserve: None, permit_wait, supplies: Supplies::default() }
        });
        let mut ways: SmallVec<[_; 1]> = ways.collect();
        let attempt = |cx: &mut Context<'_>| {
            let mut polls = ways.iter_mut().map(|way| self.poll_way(cx, place, way, arrival, watch));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        };
        let advanced = |slot: &Arc<Slot>| place.advanced(slot, &shared.pool);
        patience.wait(attempt, || slots.iter().filter_map(advanced).max()).await.map_err(|unmet| match unmet {
            Unmet::Failed(error) => error,
            Unmet::TimedOut(cause) => {
                let (shortage, waited) = (shared.pool.wait_of(slots[0].account()).0, shared.settings.max_block);
                causes::no_room(shared, &slots[0], shortage, Some(waited.duration()), cause)
            }
        })
    }

    fn poll_way<'a, W: Watch>(
        &'a self,
        cx: &mut Context<'_>,
        place: &Place,
        Way { slot, reserve, permit_wait, supplies }: &mut Way<'a>,
        arrival: Arrival<'_>,
        watch: &mut W,
    ) -> Poll<Result<Waited<W::Output>>> {
        let shared = &*self.shared;
        let priority = ready!(place.poll_turn(cx, slot));
        loop {
            shared.results.flushes.ensure_open()?;
            shared.halted.check(&place.topic, LATEST)?;
            supplies.memory = match reserve {
                Some(reserve) => Some(ready!(reserve.poll(cx, priority))),
                None => None,
            };
            match slot.append(shared, arrival, Standing::First, supplies, watch)? {
                Appended::Done(output) => return Poll::Ready(Ok(Waited { output, slot: Some(slot.clone()) })),
                Appended::Lacks(need) => *reserve = Some(shared.pool.reserve(need)),
                Appended::LacksPermit => supplies.permit = Some(ready!(permit_wait.poll(cx, priority))),
                Appended::Held => unreachable!("only newcomers are held back"),
            }
        }
    }

    /// The topic's partition count, once it is known.
    pub(super) async fn await_partitions(&self, topic: &str) -> Result<usize> {
        let shared = &*self.shared;
        shared.process.ensure_current()?;
        if let Some(count) = shared.directory.count(topic) {
            return Ok(count);
        }
        routes::check_name(topic)?;
        let mut patience = Patience { shared, began: shared.clock.now() };
        let place = shared.directory.join(topic, Route::Partitions(SmallVec::new()), Kind::Send, patience.began);
        patience.await_destination(&place).await?;
        Ok(shared.directory.count(topic).expect("a topic is kept while anybody waits there"))
    }
}
