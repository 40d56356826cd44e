//! The handle to one record's result.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::Outcome;
use super::promise::Span;
use crate::{Fate, Result, threads};

/// A record that did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ack {
    /// Its partition; -1 if it was filtered.
    pub partition: i32,
    /// Its offset. There is none with `acks=0`, for a filtered record, or if the broker confirmed a retry without one.
    pub offset: Option<i64>,
    /// Its timestamp in milliseconds since 1970, the broker's if the topic uses log-append time; -1 if it was filtered.
    pub timestamp: i64,
    /// [`Fate::Written`], [`Fate::Sent`] or [`Fate::Filtered`].
    pub fate: Fate,
}

impl Ack {
    pub(crate) const FILTERED: Self = Self { partition: -1, offset: None, timestamp: -1, fate: Fate::Filtered };
}

/// The result of an accepted record, to await on any executor or to [`wait`](Self::wait) for.
///
/// Dropping it never takes the record back, and holding it keeps no payload in memory. If the record fails and its
/// delivery goes unread, the failure is logged and fails the next flush.
pub struct Delivery {
    /// `None` for a filtered record.
    outcome: Option<Arc<Outcome>>,
    timestamp: i64,
    index: u32,
    /// Where our waker is among the outcome's.
    seat: Option<u32>,
    read: bool,
}

impl Delivery {
    pub(super) const FILTERED: Self = Self { outcome: None, timestamp: -1, index: 0, seat: None, read: false };

    #[inline(always)]
    pub(super) fn new(outcome: Arc<Outcome>, index: u32, timestamp: i64) -> Self {
        Self { outcome: Some(outcome), timestamp, index, seat: None, read: false }
    }

    /// Blocks until the record is written or has failed.
    pub fn wait(mut self) -> Result<Ack> {
        self.try_wait().unwrap_or_else(|| threads::block_on(self))
    }

    /// The result, if there is one yet.
    #[inline]
    pub fn try_wait(&mut self) -> Option<Result<Ack>> {
        self.read(None)
    }

    #[inline]
    fn read(&mut self, waker: Option<&Waker>) -> Option<Result<Ack>> {
        let Some(outcome) = &self.outcome else { return Some(Ok(Ack::FILTERED)) };
        let mut report = |span: &Span| {
            if !std::mem::replace(&mut self.read, true) {
                span.mark_reported();
            }
            span.result(outcome.partition, self.index, self.timestamp)
        };
        match outcome.first.get().filter(|span| span.records.contains(&self.index)) {
            Some(span) => Some(report(span)),
            None => outcome.span(self.index, waker.map(|waker| (&mut self.seat, waker))).as_ref().map(report),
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
