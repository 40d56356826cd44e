//! The nine sends, written once for [`Producer`](crate::Producer), [`Topic`](crate::Topic) and
//! [`Transaction`](crate::Transaction): three ways to wait times three ways to hear back.

/// The sends take an `$arg`, turn it into a `$view`, and pass that to `put`, `put_blocking` or `try_put` of
/// `self.outlet()`. The async ones return a block because an `async fn` would copy its record once more.
///
/// `@plain` gives only the six without a callback, and `@callbacks` the other three.
macro_rules! sends {
    ($lifetime:lifetime, $arg:ty, |$record:ident| $view:expr) => {
        sends!(@plain $lifetime, $arg, |$record| $view, $crate::Delivery);
        sends!(@callbacks $lifetime, $arg, |$record| $view);
    };
    (@plain $lifetime:lifetime, $arg:ty, |$record:ident| $view:expr, $delivery:ty) => {
        /// Queues a record and returns its [`Delivery`](crate::Delivery), without waiting for the broker.
        ///
        /// It waits only for the topic's metadata, the first time, and for room in `buffer.memory`, within
        /// `max.block.ms`. Sends to one partition keep the order in which they were first polled, also while they
        /// wait. An error means that the record was not accepted.
        ///
        /// # Cancelling
        /// If the future is dropped before it completes, the record is not sent. One that is kept but no longer
        /// polled holds up later sends to its partition.
        #[inline]
        pub fn send<$lifetime>(&self, $record: $arg) -> impl Future<Output = $crate::Result<$delivery>> {
            async move { self.outlet().put($view, $crate::accumulator::WithDelivery).await }
        }

        /// [`send`](Self::send) for code that is not async.
        #[inline]
        pub fn send_blocking<$lifetime>(&self, $record: $arg) -> $crate::Result<$delivery> {
            self.outlet().put_blocking($view, $crate::accumulator::WithDelivery)
        }

        /// [`send`](Self::send) without ever waiting: it fails with [`BufferFull`](crate::ErrorKind::BufferFull)
        /// instead. Pass a reference to keep the record for another try.
        ///
        /// Records for a topic that is not known yet are accepted, into at most a quarter of `buffer.memory`.
        #[inline]
        pub fn try_send<$lifetime>(&self, $record: $arg) -> $crate::Result<$delivery> {
            self.outlet().try_put($view, $crate::accumulator::WithDelivery)
        }

        /// [`send`](Self::send) without a delivery. If the record fails, the next flush, close or commit says so.
        #[inline]
        pub fn enqueue<$lifetime>(&self, $record: $arg) -> impl Future<Output = $crate::Result<()>> {
            async move { self.outlet().put($view, $crate::accumulator::Unwatched).await }
        }

        /// [`enqueue`](Self::enqueue) for code that is not async.
        #[inline]
        pub fn enqueue_blocking<$lifetime>(&self, $record: $arg) -> $crate::Result<()> {
            self.outlet().put_blocking($view, $crate::accumulator::Unwatched)
        }

        /// [`enqueue`](Self::enqueue) without ever waiting, like [`try_send`](Self::try_send).
        #[inline]
        pub fn try_enqueue<$lifetime>(&self, $record: $arg) -> $crate::Result<()> {
            self.outlet().try_put($view, $crate::accumulator::Unwatched)
        }
    };
    (@callbacks $lifetime:lifetime, $arg:ty, |$record:ident| $view:expr) => {
        /// [`send`](Self::send) with a callback in place of the delivery. It runs once if this returns `Ok`, and
        /// never otherwise.
        ///
        /// Callbacks run on a thread of their own, in order per partition. The callback of a filtered record runs at
        /// once, on the caller's thread. Slow callbacks slow down sends but never the network, and one that panics
        /// harms no other. A callback may send, but a flush or close fails there with
        /// [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock).
        #[inline]
        pub fn send_with<$lifetime>(
            &self,
            $record: $arg,
            callback: impl FnOnce($crate::Result<$crate::Ack>) + Send + 'static,
        ) -> impl Future<Output = $crate::Result<()>> {
            async move { self.outlet().put($view, $crate::accumulator::Callback(Some(callback))).await }
        }

        /// [`send_with`](Self::send_with) for code that is not async.
        #[inline]
        pub fn send_with_blocking<$lifetime>(
            &self,
            $record: $arg,
            callback: impl FnOnce($crate::Result<$crate::Ack>) + Send + 'static,
        ) -> $crate::Result<()> {
            self.outlet().put_blocking($view, $crate::accumulator::Callback(Some(callback)))
        }

        /// [`send_with`](Self::send_with) without ever waiting, like [`try_send`](Self::try_send).
        #[inline]
        pub fn try_send_with<$lifetime>(
            &self,
            $record: $arg,
            callback: impl FnOnce($crate::Result<$crate::Ack>) + Send + 'static,
        ) -> $crate::Result<()> {
            self.outlet().try_put($view, $crate::accumulator::Callback(Some(callback)))
        }
    };
}

/// The three bulk sends, for a type whose `outlet()` is an [`Appender`](super::append::Appender).
macro_rules! bulk_sends {
    () => {
        /// Queues many records in one call, with one delivery for all of them.
        ///
        /// The records may go to any topics, and each partition gets its own in the order of the slice. The call waits
        /// for metadata and room as `send` does, so the records need not fit into `buffer.memory` together.
        ///
        /// A record that `send` would refuse, or for which `max.block.ms` runs out, fails through the returned
        /// delivery, and the others go on. An error means that no record was accepted: the producer is closed, or
        /// strict mode has refused the whole call because one record is invalid.
        ///
        /// # Cancelling
        /// The records that are queued by then are sent, which in each partition are the first. The others are not.
        pub async fn send_all(&self, records: &[$crate::Record<'_>]) -> $crate::Result<$crate::BulkDelivery> {
            self.outlet().put_all(records).await
        }

        /// [`send_all`](Self::send_all) for code that is not async.
        pub fn send_all_blocking(&self, records: &[$crate::Record<'_>]) -> $crate::Result<$crate::BulkDelivery> {
            $crate::util::blocking::block_on(self.send_all(records))
        }

        /// [`send_all`](Self::send_all) without ever waiting: it accepts all the records, or none.
        ///
        /// It fails with [`BufferFull`](crate::ErrorKind::BufferFull) if there is no room for all of them now, and with
        /// [`TooLarge`](crate::ErrorKind::TooLarge) if there never will be. Records that are accepted can still fail
        /// one by one.
        pub fn try_send_all(&self, records: &[$crate::Record<'_>]) -> $crate::Result<$crate::BulkDelivery> {
            self.outlet().try_put_all(records)
        }
    };
}

pub(super) use {bulk_sends, sends};
