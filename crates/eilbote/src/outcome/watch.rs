//! The three ways to hear of one record. The send path is compiled for each, so none pays for another.

use super::{Ack, Delivery};
use crate::Result;
use crate::accumulator::OpenBatch;

pub(crate) trait Watch {
    /// What the send returns.
    type Output;
    /// Whether the batch needs its observers.
    const OBSERVES: bool = false;

    /// Runs under the partition's lock, when the record has become number `index` of `batch`.
    fn attach(&mut self, batch: &mut OpenBatch, index: u32, timestamp: i64) -> Self::Output;

    /// Runs instead if an interceptor filtered the record.
    fn filtered(&mut self) -> Self::Output;
}

pub(crate) struct Unwatched;

impl Watch for Unwatched {
    type Output = ();

    #[inline(always)]
    fn attach(&mut self, _: &mut OpenBatch, _: u32, _: i64) {}

    fn filtered(&mut self) {}
}

pub(crate) struct WithDelivery;

impl Watch for WithDelivery {
    type Output = Delivery;

    #[inline(always)]
    fn attach(&mut self, batch: &mut OpenBatch, index: u32, timestamp: i64) -> Delivery {
        Delivery::new(batch.outcome.clone(), index, timestamp)
    }

    fn filtered(&mut self) -> Delivery {
        Delivery::FILTERED
    }
}

pub(crate) struct Callback<F>(pub Option<F>);

impl<F: FnOnce(Result<Ack>) + Send + 'static> Watch for Callback<F> {
    type Output = ();
    const OBSERVES: bool = true;

    #[inline(always)]
    fn attach(&mut self, batch: &mut OpenBatch, index: u32, _: i64) {
        if let Some(observers) = &mut batch.observers
            && let Some(callback) = self.0.take()
        {
            observers.push(index, callback);
        }
    }

    fn filtered(&mut self) {
        if let Some(callback) = self.0.take() {
            callback(Ok(Ack::FILTERED));
        }
    }
}
