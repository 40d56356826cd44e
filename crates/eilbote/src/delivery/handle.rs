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

    /// Whether the record has failed, if it has a result. This does not count as reporting a failure.
    #[inline]
    pub(super) fn has_failed(&mut self, waker: &Waker) -> Option<bool> {
        self.look(Some(waker), |span, _| span.is_failure(), |ended| ended.is_err())
    }

    #[inline]
    fn read(&mut self, waker: Option<&Waker>) -> Option<Result<Ack>> {
        let report = |span: &Span, (partition, index, timestamp)| {
            span.mark_reported(index);
            span.result(partition, index, timestamp)
        };
        self.look(waker, report, |ended| ended)
    }

    /// Finds the record's span, or else a result that needs none. If there is neither yet, it leaves `waker`.
    #[inline]
    fn look<T>(
        &mut self,
        waker: Option<&Waker>,
        from_span: impl FnOnce(&Span, (i32, u32, i64)) -> T,
        from_result: impl FnOnce(Result<Ack>) -> T,
    ) -> Option<T> {
        let Some(outcome) = &self.outcome else { return Some(from_result(Ok(Ack::FILTERED))) };
        let locked;
        let (span, partition) = match outcome.first.get().filter(|span| span.records.contains(&self.index)) {
            Some(span) => (span, outcome.partition),
            None => match self.find_locked(waker)? {
                Ok((span, partition)) => {
                    locked = span;
                    (&locked, partition)
                }
                Err(error) => return Some(from_result(Err(error))),
            },
        };
        Some(from_span(span, (partition, self.index, self.timestamp)))
    }

    fn find_locked(&mut self, waker: Option<&Waker>) -> Option<Result<(Span, i32)>> {
        let outcome = self.outcome.as_ref()?;
        if let Err(error) = outcome.process.ensure_current() {
            // The parent goes on sending it.
            let error = error.with_topic(outcome.topic.clone()).with_partition(outcome.partition);
            return Some(Err(error.with_fate(Fate::PossiblyWritten)));
        }
        match outcome.find(self.index, waker.map(|waker| (&mut self.waker_index, waker))) {
            Found::Span(span) => Some(Ok((span, outcome.partition))),
            Found::Moved(delivery) => {
                *self = delivery;
                self.find_locked(waker)
            }
            Found::Nothing => None,
        }
    }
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
