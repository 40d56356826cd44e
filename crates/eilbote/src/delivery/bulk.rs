//! The handle to the results of records that were sent in one call.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{Delivery, Mark};
use crate::Result;
use crate::util::blocking::{block_on, within};

/// The results of a bulk send, such as [`Producer::send_all`](crate::Producer::send_all).
///
/// Await it, or [`wait`](Self::wait) for it, to learn whether all its records were written. If any failed, the error is
/// [`RecordsFailed`](crate::ErrorKind::RecordsFailed). For each record's own result, iterate over it: that gives one
/// [`Delivery`] for each record, in the order of the call.
///
/// Dropping it takes no record back. A failure that goes unread is logged, and fails the next flush.
pub struct BulkDelivery {
    deliveries: Vec<Delivery>,
    /// How many of them, from the first on, are known to have a result.
    settled: usize,
    has_failure: bool,
}

impl BulkDelivery {
    pub(crate) fn new(deliveries: Vec<Delivery>) -> Self {
        Self { deliveries, settled: 0, has_failure: false }
    }

    /// How many records it covers.
    pub fn len(&self) -> usize {
        self.deliveries.len()
    }

    /// Whether it covers no record.
    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    /// Blocks until every record is written or has failed.
    pub fn wait(&mut self) -> Result<()> {
        block_on(self)
    }

    /// [`wait`](Self::wait) for at most `timeout`. After `None` it can be waited for again.
    #[must_use = "`None` means that some records have no result yet"]
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<()>> {
        within(timeout, self)
    }
}

impl Future for BulkDelivery {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { deliveries, settled, has_failure } = self.get_mut();
        // No failure counts as reported before the end, since the caller may stop waiting.
        while let Some(delivery) = deliveries.get_mut(*settled) {
            let Some(has_failed) = delivery.has_failed(cx.waker()) else { return Poll::Pending };
            (*settled, *has_failure) = (*settled + 1, *has_failure || has_failed);
        }
        let (mut failed, mut first) = (Mark::default(), None);
        if *has_failure {
            for error in deliveries.iter_mut().filter_map(|delivery| delivery.try_wait()?.err()) {
                failed.add(&error, 1);
                first.get_or_insert(error);
            }
        }
        Poll::Ready(failed.into_result("", first.as_ref()))
    }
}

impl IntoIterator for BulkDelivery {
    type Item = Delivery;
    type IntoIter = std::vec::IntoIter<Delivery>;

    fn into_iter(self) -> Self::IntoIter {
        self.deliveries.into_iter()
    }
}

impl fmt::Debug for BulkDelivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkDelivery").field("records", &self.len()).finish_non_exhaustive()
    }
}
