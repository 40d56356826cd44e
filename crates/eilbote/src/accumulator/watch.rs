//! The three ways to learn a record's result. The send path is compiled for each, so none pays for another.

use std::sync::Arc;

use super::batch::fail_alone;
use super::{Accumulator, Arrival, OpenBatch, PartitionQueue, Standing};
use crate::delivery::{Callbacks, Delivery, FlushGuard, Issuer, Outcome, Promise, Promises};
use crate::{Ack, Error, Result};

/// What an append needs of a [`Watch`].
pub(crate) trait Attach {
    /// What the send returns.
    type Output;
    /// Whether the batch needs its callbacks.
    const HAS_CALLBACK: bool = false;

    /// Runs under the partition's lock, when the record has become number `index` of `batch`.
    fn attach(&mut self, batch: &mut OpenBatch, index: u32, timestamp: i64) -> Self::Output;

    /// Runs under the same lock, if the record did not get in quietly. A bulk send adds more, up to a length of `limit`.
    #[inline(always)]
    fn append_more(&mut self, _: &Accumulator, _: &mut OpenBatch, _limit: usize) {}
}

/// A watch of one record.
pub(crate) trait Watch: Attach {
    /// Runs in place of an append if an interceptor filtered the record.
    fn filtered(&mut self) -> Self::Output;

    /// Runs in place of an append if the record is staged. `outcome` makes one for this record alone.
    fn defer(&mut self, outcome: impl FnOnce() -> Issuer) -> (Self::Output, Deferred);
}

pub(crate) struct Unwatched;

impl Attach for Unwatched {
    type Output = ();

    #[inline(always)]
    fn attach(&mut self, _: &mut OpenBatch, _: u32, _: i64) {}
}

impl Watch for Unwatched {
    fn filtered(&mut self) {}

    fn defer(&mut self, _: impl FnOnce() -> Issuer) -> ((), Deferred) {
        ((), Deferred::Unwatched)
    }
}

pub(crate) struct WithDelivery;

impl Attach for WithDelivery {
    type Output = Delivery;

    #[inline(always)]
    fn attach(&mut self, batch: &mut OpenBatch, index: u32, timestamp: i64) -> Delivery {
        Delivery::new(batch.outcome.issue(), index, timestamp)
    }
}

impl Watch for WithDelivery {
    fn filtered(&mut self) -> Delivery {
        Delivery::FILTERED
    }

    fn defer(&mut self, outcome: impl FnOnce() -> Issuer) -> (Delivery, Deferred) {
        let mut outcome = outcome();
        (Delivery::new(outcome.issue(), 0, -1), Deferred::Delivery(outcome.finish()))
    }
}

pub(crate) struct Callback<F>(pub Option<F>);

impl<F: FnOnce(Result<Ack>) + Send + 'static> Attach for Callback<F> {
    type Output = ();
    const HAS_CALLBACK: bool = true;

    #[inline(always)]
    fn attach(&mut self, batch: &mut OpenBatch, index: u32, _: i64) {
        if let Some(callbacks) = &mut batch.callbacks
            && let Some(callback) = self.0.take()
        {
            callbacks.push(index, callback);
        }
    }
}

impl<F: FnOnce(Result<Ack>) + Send + 'static> Watch for Callback<F> {
    fn filtered(&mut self) {
        if let Some(callback) = self.0.take() {
            callback(Ok(Ack::FILTERED));
        }
    }

    fn defer(&mut self, _: impl FnOnce() -> Issuer) -> ((), Deferred) {
        ((), Deferred::Callback(Callback(self.0.take().map(|callback| Box::new(callback) as _))))
    }
}

type AnyCallback = Box<dyn FnOnce(Result<Ack>) + Send>;

/// The watch of a record that was accepted before it could join a batch.
pub(crate) enum Deferred {
    Unwatched,
    Delivery(Arc<Outcome>),
    Callback(Callback<AnyCallback>),
}

impl Deferred {
    /// Appends the record, and from then on its batch answers for it.
    pub fn append(
        &mut self,
        accumulator: &Accumulator,
        queue: &PartitionQueue,
        arrival: Arrival<'_>,
        standing: Standing<'_>,
    ) -> Result<()> {
        match self {
            Self::Unwatched => queue.append_staged(accumulator, arrival, standing, &mut Unwatched),
            Self::Callback(callback) => queue.append_staged(accumulator, arrival, standing, callback),
            Self::Delivery(outcome) => {
                queue.append_staged(accumulator, arrival, standing, &mut WithDelivery).map(|it| outcome.move_to(it))
            }
        }
    }

    /// Makes the record a batch of its own, and returns the call that fails it. The caller can leave the line before
    /// that. `outcome` is used only if the record has no delivery.
    pub fn fail<F: FnOnce() -> Arc<Outcome>>(
        &mut self,
        accumulator: &Accumulator,
        arrival: Arrival<'_>,
        outcome: F,
        flush_guard: FlushGuard,
        error: Error,
    ) -> impl FnOnce() + use<F> {
        let observed = matches!(self, Self::Callback(_)) || accumulator.is_intercepted;
        let mut callbacks = observed.then(|| Callbacks::new(&accumulator.pool));
        callbacks.iter_mut().for_each(|callbacks| callbacks.note(0, -1));
        let outcome = match (std::mem::replace(self, Self::Unwatched), &mut callbacks) {
            (Self::Delivery(outcome), _) => outcome,
            (Self::Callback(Callback(Some(callback))), Some(callbacks)) => {
                callbacks.push(0, callback);
                outcome()
            }
            _ => outcome(),
        };
        accumulator.results.counts.accepted(&outcome.topic, 1);
        let promise = Promises::from(Promise::new(outcome, 1, flush_guard, callbacks));
        let failed = fail_alone(&promise, arrival.timestamp, &arrival.record.fields(), error);
        move || promise.settle(Err(failed))
    }
}
