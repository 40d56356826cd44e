//! The [`Produce`] trait, and the private traits that seal it.
//!
//! A handle, such as a producer or a transaction, leads to an [`Outlet`], which does the work of a send. There are two
//! outlets: the [`Appender`], and the spool, which is its own.

// The private bounds are what seals the trait.
#![allow(private_bounds)]

use std::sync::Arc;

use super::append::{Appender, halt_if_strict};
use super::{Producer, RecordSink, Topic, Transaction};
use crate::accumulator::{Unwatched, Watch, WithDelivery};
use crate::{Ack, Delivery, Error, Mark, Record, Result, Serializer};

/// Anything that takes records: a [`Producer`], a [`Transaction`] or a `Spool`, or a reference or an [`Arc`] to one.
///
/// Use it for code that works with any of them. Each type has these sends as its own methods too, and documents there
/// what they wait for. The trait is sealed.
///
/// ```no_run
/// use eilbote::{Produce, Record};
///
/// async fn book(to: &impl Produce, account: &str, amount: &str) -> eilbote::Result<()> {
///     to.enqueue(Record::to("bookings").key(account).value(amount)).await
/// }
///
/// # async fn run(producer: eilbote::Producer, transaction: eilbote::Transaction<'_>) -> eilbote::Result<()> {
/// book(&producer, "account-1", "12.50").await?;
/// book(&transaction, "account-2", "12.50").await?;
/// transaction.commit().await
/// # }
/// ```
pub trait Produce: Send + Sync + Handle<<Self as Produce>::Delivery> {
    /// What a send returns: a [`Delivery`], or the spool's `Receipt`. Await it for the broker's acknowledgement, or
    /// block on it with [`wait`](Self::wait).
    type Delivery: IntoFuture<Output = Result<Ack>, IntoFuture: Send> + Send + 'static + SendResult;

    /// Accepts a record and returns its delivery. It waits for room, within `max.block.ms`, but not for the broker.
    #[inline]
    fn send(&self, record: impl AsRecord) -> impl Future<Output = Result<Self::Delivery>> + Send {
        async move { self.outlet().put(record.as_record(), WithDelivery).await }
    }

    /// [`send`](Self::send) for code that is not async.
    #[inline]
    fn send_blocking(&self, record: impl AsRecord) -> Result<Self::Delivery> {
        self.outlet().put_blocking(record.as_record(), WithDelivery)
    }

    /// [`send`](Self::send) without ever waiting: it fails if there is no room.
    #[inline]
    fn try_send(&self, record: impl AsRecord) -> Result<Self::Delivery> {
        self.outlet().try_put(record.as_record(), WithDelivery)
    }

    /// [`send`](Self::send) without a delivery. If the record fails, the next flush or commit says so.
    #[inline]
    fn enqueue(&self, record: impl AsRecord) -> impl Future<Output = Result<()>> + Send {
        async move { self.outlet().put(record.as_record(), Unwatched).await }
    }

    /// [`enqueue`](Self::enqueue) for code that is not async.
    #[inline]
    fn enqueue_blocking(&self, record: impl AsRecord) -> Result<()> {
        self.outlet().put_blocking(record.as_record(), Unwatched)
    }

    /// [`enqueue`](Self::enqueue) without ever waiting, like [`try_send`](Self::try_send).
    #[inline]
    fn try_enqueue(&self, record: impl AsRecord) -> Result<()> {
        self.outlet().try_put(record.as_record(), Unwatched)
    }

    /// Blocks until the broker has acknowledged the record of `delivery`, or the record has failed.
    fn wait(delivery: Self::Delivery) -> Result<Ack> {
        delivery.wait_for_ack()
    }

    /// A handle to the topic `name` that serializes keys and values. It borrows `self`; [`Topic::new`] takes ownership.
    fn topic<K: ?Sized, V: ?Sized>(
        &self,
        name: impl Into<String>,
        keys: impl Serializer<K>,
        values: impl Serializer<V>,
    ) -> Topic<K, V, &Self> {
        Topic::new(self, name, keys, values)
    }

    /// A [`Sink`](futures_sink::Sink) for records. It borrows `self`; [`RecordSink::new`] takes ownership.
    fn sink(&self) -> RecordSink<'_> {
        RecordSink::new(self)
    }
}

/// A [`Record`] or a reference to one, which is what the sends of [`Produce`] take.
// With `Borrow<Record<'a>>` in its place, Rust 1.89 cannot prove that a caller's future is `Send`.
pub trait AsRecord: Send {
    /// The record.
    fn as_record(&self) -> &Record<'_>;
}

impl AsRecord for Record<'_> {
    #[inline(always)]
    fn as_record(&self) -> &Record<'_> {
        self
    }
}

impl AsRecord for &Record<'_> {
    #[inline(always)]
    fn as_record(&self) -> &Record<'_> {
        self
    }
}

/// The private half of [`Produce`], for a handle whose sends return a `D`.
pub(crate) trait Handle<D: SendResult> {
    fn outlet(&self) -> &D::Outlet;

    /// Waits until the records accepted so far are safe, and reports the failures since `mark`.
    fn flush_sink(&self, mark: Mark) -> impl Future<Output = Result<()>> + Send;
}

/// What a send returns. It determines the outlet, so the public bound `Produce<Delivery = Delivery>` gives access to
/// the appender and its callbacks.
pub(crate) trait SendResult: Sized {
    type Outlet: Outlet + Put<Unwatched, Output = ()> + Put<WithDelivery, Output = Self>;

    fn wait_for_ack(self) -> Result<Ack>;
}

/// Where the records of a handle go.
pub(crate) trait Outlet: Sync {
    /// Treats a record that could not be serialized like any other refused record. Returns the error for the caller.
    fn refuse_unserialized(&self, topic: &str, error: Error) -> Error;

    /// Reports a record that was never accepted, although its caller was told so and can no longer be reached.
    fn report_lost(&self, topic: &str, error: Error);

    /// The present moment, for [`Handle::flush_sink`].
    fn mark(&self) -> Mark;
}

/// The three ways to wait, for sends whose caller hears back through a `W`.
pub(crate) trait Put<W> {
    type Output;

    fn put(&self, record: &Record<'_>, watch: W) -> impl Future<Output = Result<Self::Output>> + Send;
    fn put_blocking(&self, record: &Record<'_>, watch: W) -> Result<Self::Output>;
    fn try_put(&self, record: &Record<'_>, watch: W) -> Result<Self::Output>;
}

impl<W: Watch<Output: Send> + Send> Put<W> for Appender {
    type Output = W::Output;

    #[inline(always)]
    fn put(&self, record: &Record<'_>, watch: W) -> impl Future<Output = Result<W::Output>> + Send {
        Appender::put(self, record, watch)
    }

    #[inline(always)]
    fn put_blocking(&self, record: &Record<'_>, watch: W) -> Result<W::Output> {
        Appender::put_blocking(self, record, watch)
    }

    #[inline(always)]
    fn try_put(&self, record: &Record<'_>, watch: W) -> Result<W::Output> {
        Appender::try_put(self, record, watch)
    }
}

impl Outlet for Appender {
    fn refuse_unserialized(&self, topic: &str, error: Error) -> Error {
        self.refuse(topic, None, error)
    }

    fn report_lost(&self, topic: &str, error: Error) {
        let accumulator = &*self.core.accumulator;
        if accumulator.process.is_current() {
            halt_if_strict(accumulator, topic, None, || accumulator.metadata.next_ticket(), &error);
            accumulator.results.failures.record_unheard(error.with_topic(topic));
        }
    }

    fn mark(&self) -> Mark {
        let accumulator = &self.core.accumulator;
        if accumulator.process.is_current() { accumulator.results.failures.mark() } else { Mark::default() }
    }
}

impl SendResult for Delivery {
    type Outlet = Appender;

    fn wait_for_ack(self) -> Result<Ack> {
        self.wait()
    }
}

impl Produce for Producer {
    type Delivery = Delivery;
}

impl Handle<Delivery> for Producer {
    #[inline]
    fn outlet(&self) -> &Appender {
        Producer::outlet(self)
    }

    fn flush_sink(&self, mark: Mark) -> impl Future<Output = Result<()>> + Send {
        self.flush_since(mark)
    }
}

impl Produce for Transaction<'_> {
    type Delivery = Delivery;
}

impl Handle<Delivery> for Transaction<'_> {
    #[inline]
    fn outlet(&self) -> &Appender {
        Transaction::outlet(self)
    }

    fn flush_sink(&self, mark: Mark) -> impl Future<Output = Result<()>> + Send {
        self.flush_since(mark)
    }
}

macro_rules! produce_through_pointer {
    ($pointer:ty) => {
        impl<P: Produce + ?Sized> Produce for $pointer {
            type Delivery = P::Delivery;
        }

        impl<D: SendResult, P: Handle<D> + ?Sized> Handle<D> for $pointer {
            #[inline]
            fn outlet(&self) -> &D::Outlet {
                P::outlet(self)
            }

            fn flush_sink(&self, mark: Mark) -> impl Future<Output = Result<()>> + Send {
                P::flush_sink(self, mark)
            }
        }
    };
}

produce_through_pointer!(&P);
produce_through_pointer!(Arc<P>);
