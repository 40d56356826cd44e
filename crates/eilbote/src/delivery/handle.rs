//! The handle to one record's result.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, iter};

use super::listener::Listener;
use super::promise::{Found, NO_WAKER, Span};
use crate::util::blocking::{block_on, within};
use crate::util::spin::Spin;
use crate::{Ack, Fate, Result};

/// The result of an accepted record, to await on any executor or to [`wait`](Self::wait) for.
///
/// Dropping it never takes the record back, and holding it keeps no payload in memory unless the record fails: then
/// the error [hands the record back](crate::Error::record). A failure whose delivery goes unread is logged, and fails
/// the next flush.
pub struct Delivery {
    /// `None` for a filtered record.
    outcome: Option<Listener>,
    timestamp: i64,
    index: u32,
    /// Where our waker is among the outcome's, or [`NO_WAKER`]. An `Option` would make this a third larger.
    waker_index: u32,
}

impl Delivery {
    pub(crate) const FILTERED: Self = Self { outcome: None, timestamp: -1, index: 0, waker_index: NO_WAKER };

    #[inline(always)]
    pub(crate) fn new(outcome: Listener, index: u32, timestamp: i64) -> Self {
        Self { outcome: Some(outcome), timestamp, index, waker_index: NO_WAKER }
    }

    /// Blocks until the record is written or has failed.
    pub fn wait(mut self) -> Result<Ack> {
        thread_local!(static SPIN: Cell<Spin> = Cell::default());
        self.try_wait().unwrap_or_else(|| {
            let mut spin = SPIN.get();
            let spun = iter::from_fn(|| spin.spin(Instant::now()).then(|| self.try_wait())).flatten().next();
            let result = spun.unwrap_or_else(|| block_on(self));
            spin.note(Instant::now());
            SPIN.set(spin);
            result
        })
    }

    /// Blocks until the record is written or has failed, but for at most `timeout`. After `None` the record is still on
    /// its way, and the delivery can be waited for again.
    #[must_use = "`None` means that the record has no result yet"]
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<Ack>> {
        self.try_wait().or_else(|| within(timeout, self))
    }

    /// The result, if there is one yet.
    #[inline]
    pub fn try_wait(&mut self) -> Option<Result<Ack>> {
        self.read(None)
    }

    #[inline]
    fn read(&mut self, waker: Option<&Waker>) -> Option<Result<Ack>> {
        let Some(outcome) = &self.outcome else { return Some(Ok(Ack::FILTERED)) };
        match outcome.first.get().filter(|span| span.records.contains(&self.index)) {
            Some(span) => Some(report(span, outcome.partition, self.index, self.timestamp)),
            None => self.read_locked(waker),
        }
    }

    fn read_locked(&mut self, waker: Option<&Waker>) -> Option<Result<Ack>> {
        let outcome = self.outcome.as_ref()?;
        if let Err(error) = outcome.process.ensure_current() {
            // The parent goes on sending it.
            let error = error.with_topic(outcome.topic.clone()).with_partition(outcome.partition);
            return Some(Err(error.with_fate(Fate::PossiblyWritten)));
        }
        match outcome.find(self.index, waker.map(|waker| (&mut self.waker_index, waker))) {
            Found::Span(span) => Some(report(&span, outcome.partition, self.index, self.timestamp)),
            Found::Moved(delivery) => {
                *self = delivery;
                self.read(waker)
            }
            Found::Nothing => None,
        }
    }
}

#[inline]
fn report(span: &Span, partition: i32, index: u32, timestamp: i64) -> Result<Ack> {
    span.mark_reported(index);
    span.result(partition, index, timestamp)
}

impl Future for Delivery {
    type Output = Result<Ack>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Ack>> {
        self.read(Some(cx.waker())).map_or(Poll::Pending, Poll::Ready)
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.outcome.as_ref().map(|outcome| (&outcome.topic, outcome.partition));
        f.debug_struct("Delivery").field("to", &place).finish_non_exhaustive()
    }
}
