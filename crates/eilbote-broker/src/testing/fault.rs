//! Describing a fault, and watching it strike.

use std::sync::Arc;
use std::time::Duration;

use super::injector::{Effect, FaultInjector, Filter, Moment, Rule};
use crate::{ApiKey, ResponseError};

/// Picks the requests that a fault strikes. The last call in the chain says what happens to them, and arms the fault.
///
/// A fault strikes every matching request until it is cleared, unless [`once`](Self::once) or [`times`](Self::times)
/// limits it. Errors, disconnects and replaced replies that aim at the same part of a request take turns, in the order
/// they were added.
#[derive(Debug)]
#[must_use = "nothing happens until an effect such as `fail` is chosen"]
pub struct On<'a> {
    injector: &'a FaultInjector,
    filter: Filter,
}

impl<'a> On<'a> {
    pub(super) fn new(injector: &'a FaultInjector, api: Option<ApiKey>) -> Self {
        Self { injector, filter: Filter { api, node: None, topic: None, partition: None, skip: 0, times: usize::MAX } }
    }

    /// Only requests to this node.
    pub fn node(mut self, node: i32) -> Self {
        self.filter.node = Some(node);
        self
    }

    /// Only requests that name this topic. An error spares their other topics.
    pub fn topic(mut self, topic: &str) -> Self {
        self.filter.topic = Some(topic.into());
        self
    }

    /// Only requests that name this partition. An error spares their other partitions.
    pub fn partition(mut self, partition: i32) -> Self {
        self.filter.partition = Some(partition);
        self
    }

    /// Lets so many matching requests pass first.
    pub fn skip(mut self, requests: usize) -> Self {
        self.filter.skip = requests;
        self
    }

    /// Strikes so many requests, and then no more.
    pub fn times(mut self, requests: usize) -> Self {
        self.filter.times = requests;
        self
    }

    /// Strikes one request.
    pub fn once(self) -> Self {
        self.times(1)
    }

    /// Answers with an error instead of carrying the request out. [`ResponseError::Unknown`] sends any code.
    pub fn fail(self, error: ResponseError) -> Fault {
        self.arm(Effect::Fail(Moment::Request, error))
    }

    /// Carries the request out and still answers with an error, as a broker whose replicas are slow does.
    pub fn fail_after_applying(self, error: ResponseError) -> Fault {
        self.arm(Effect::Fail(Moment::Reply, error))
    }

    /// Answers with a throttle time, as a broker that enforces a quota does. Keeping to it is left to the client.
    pub fn throttle(self, time: Duration) -> Fault {
        self.arm(Effect::Throttle(time))
    }

    /// Enforces a quota that all matching requests share. Each is answered with the throttle time that pays for its
    /// bytes, and one that comes before the earlier ones are paid for waits until they are.
    ///
    /// # Panics
    /// If the rate is 0.
    #[track_caller]
    pub fn quota(self, bytes_per_second: u32) -> Fault {
        assert!(bytes_per_second > 0, "a quota of 0 lets nothing through; use `hold`");
        self.arm(Effect::Quota(bytes_per_second))
    }

    /// Waits before carrying the request out. Later requests on its connection wait behind it.
    pub fn delay(self, time: Duration) -> Fault {
        self.arm(Effect::Wait(Moment::Request, Some(time)))
    }

    /// Carries the request out, and waits before answering.
    pub fn delay_reply(self, time: Duration) -> Fault {
        self.arm(Effect::Wait(Moment::Reply, Some(time)))
    }

    /// Keeps the request until [`Fault::release`]. It is then carried out, even if its client has long hung up.
    pub fn hold(self) -> Fault {
        self.arm(Effect::Wait(Moment::Request, None))
    }

    /// Carries the request out, and stays silent until [`Fault::release`].
    pub fn hold_reply(self) -> Fault {
        self.arm(Effect::Wait(Moment::Reply, None))
    }

    /// Closes the connection instead of carrying the request out.
    pub fn drop_request(self) -> Fault {
        self.arm(Effect::Disconnect(Moment::Request))
    }

    /// Carries the request out, and closes the connection instead of answering.
    pub fn drop_reply(self) -> Fault {
        self.arm(Effect::Disconnect(Moment::Reply))
    }

    /// Carries the request out, and sends exactly these bytes in place of the reply and its length.
    pub fn reply_with(self, bytes: impl Into<Vec<u8>>) -> Fault {
        self.arm(Effect::Replace(bytes.into()))
    }

    fn arm(self, effect: Effect) -> Fault {
        Fault(self.injector.add(self.filter, effect))
    }
}

/// An armed fault. Dropping this handle leaves it armed.
#[derive(Debug, Clone)]
pub struct Fault(Arc<Rule>);

impl Fault {
    /// How many requests it has struck.
    pub fn hits(&self) -> usize {
        self.0.update(|progress| progress.hits)
    }

    /// Waits until it has struck so many requests.
    ///
    /// # Panics
    /// If that has not happened after a minute.
    #[track_caller]
    pub fn wait_for_hits(&self, hits: usize) {
        assert!(self.0.wait(|progress| progress.hits >= hits), "waited in vain for {hits} hits of {self:?}");
    }

    /// Disarms it, and lets the requests that it holds or delays go on.
    pub fn clear(&self) {
        self.0.update(|progress| progress.cleared = true);
    }

    /// Like [`clear`](Self::clear), and waits until those requests have been carried out.
    ///
    /// # Panics
    /// If that has not happened after a minute, because another fault holds them.
    #[track_caller]
    pub fn release(&self) {
        self.clear();
        assert!(self.0.wait(|progress| progress.active == 0), "the requests are still held after releasing {self:?}");
    }
}
