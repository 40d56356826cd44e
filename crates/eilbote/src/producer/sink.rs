//! A [`Sink`] for records.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_sink::Sink;

use super::produce_trait::{Outlet, Produce};
use crate::{Error, ErrorKind, Fate, Mark, Record, Result};

/// A [`Sink`] that sends records through a producer, a transaction or a spool. From [`Produce::sink`].
///
/// ```no_run
/// use eilbote::{Produce, Producer, Record};
/// use futures_util::{StreamExt, stream};
///
/// # async fn run(producer: Producer) -> eilbote::Result<()> {
/// let records = stream::iter(0..1000).map(|n| Ok(Record::to("numbers").value(n.to_string())));
/// records.forward(producer.sink()).await
/// # }
/// ```
///
/// The sink holds one record at a time, and [enqueues](Produce::enqueue) it when it is next polled. So records keep
/// their order, the sink is not ready while there is no room, and what a record borrows must outlive the sink.
///
/// If a record is refused, the next call returns the error. A `feed` that returns such an error has not taken its own
/// record. The sink can still be used after any error.
///
/// # Flushing
/// | Over a | A flush waits until the records are | It fails |
/// |---|---|---|
/// | producer | acknowledged | if a record failed |
/// | transaction | acknowledged, which does not commit them | if a record failed |
/// | spool | safe on disk | if the disk failed |
///
/// A flush reports each failure of the producer since the first record after the last flush, as
/// [`flush_since`](crate::Producer::flush_since) does. That includes records sent through other handles. A failure
/// also fails the producer's own flush until [`take_failures`](crate::Producer::take_failures) collects it.
///
/// `SinkExt::send` flushes after each record. For throughput, use `feed`, `send_all` or `forward`.
///
/// # Closing
/// Closing the sink only flushes it. The producer or spool stays open, and a transaction is not committed.
///
/// A sink that is dropped without a flush still enqueues its last record, if that needs no wait. Otherwise the record
/// counts as failed, so the next flush or commit fails. Over a spool it is only logged.
///
/// # Cancelling
/// If a call is cancelled while it waits for room, the sink's record keeps its place in line. Other sends to that
/// partition wait until the sink is polled again or dropped.
#[must_use = "a sink does nothing unless it is polled"]
pub struct RecordSink<'a>(Box<dyn Sink<Record<'a>, Error = Error> + Send + Unpin + 'a>);

impl<'a> RecordSink<'a> {
    /// A sink that owns `producer`, so that it can move to another task.
    pub fn new(producer: impl Produce + 'a) -> Self {
        Self(Box::new(Adapter {
            producer: Arc::new(producer),
            enqueue: |producer, record: Record<'a>| async move { producer.enqueue(&record).await },
            sending: Box::pin(None),
            topic: String::new(),
            mark: None,
            flushing: None,
        }))
    }
}

impl<'a, 'r: 'a> Sink<Record<'r>> for RecordSink<'a> {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut *self.0).poll_ready(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, record: Record<'r>) -> Result<()> {
        Pin::new(&mut *self.0).start_send(record)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut *self.0).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut *self.0).poll_close(cx)
    }
}

impl fmt::Debug for RecordSink<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordSink").finish_non_exhaustive()
    }
}

/// The sink itself. `F` is the future of a send, a type that has no name, which is why [`RecordSink`] boxes this.
struct Adapter<'a, P: Produce, F: Future<Output = Result<()>>> {
    producer: Arc<P>,
    enqueue: fn(Arc<P>, Record<'a>) -> F,
    /// The send of the record that the sink holds. Every send reuses this allocation.
    sending: Pin<Box<Option<F>>>,
    /// The topic of that record.
    topic: String,
    /// Taken before the first record that no flush has covered yet.
    mark: Option<Mark>,
    flushing: Option<Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>>,
}

impl<'a, P: Produce + 'a, F: Future<Output = Result<()>>> Sink<Record<'a>> for Adapter<'a, P, F> {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(sending) = self.sending.as_mut().as_pin_mut() else { return Poll::Ready(Ok(())) };
        let result = ready!(sending.poll(cx));
        self.sending.set(None);
        Poll::Ready(result)
    }

    /// Does not poll the send. One that has been polled keeps its place in line, and would block other sends to its
    /// partition for as long as the caller leaves the sink alone.
    fn start_send(self: Pin<&mut Self>, record: Record<'a>) -> Result<()> {
        let Self { producer, enqueue, sending, topic, mark, flushing } = self.get_mut();
        assert!(sending.is_none(), "start_send was called before poll_ready was ready");
        // A flush under way does not cover this record. The mark stays, so the next flush reports for both.
        *flushing = None;
        mark.get_or_insert_with(|| producer.outlet().mark());
        (*record.topic).clone_into(topic);
        sending.set(Some(enqueue(producer.clone(), record)));
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        ready!(self.as_mut().poll_ready(cx))?;
        let Some(mark) = self.mark else { return Poll::Ready(Ok(())) };
        let producer = self.producer.clone();
        let flushing = self.flushing.get_or_insert_with(|| Box::pin(async move { producer.flush_sink(mark).await }));
        let result = ready!(flushing.as_mut().poll(cx));
        (self.mark, self.flushing) = (None, None);
        Poll::Ready(result)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_flush(cx)
    }
}

impl<P: Produce, F: Future<Output = Result<()>>> Drop for Adapter<'_, P, F> {
    fn drop(&mut self) {
        let Some(sending) = self.sending.as_mut().as_pin_mut() else { return };
        // A send that has panicked cannot be polled again.
        let cause = match (!std::thread::panicking()).then(|| sending.poll(&mut Context::from_waker(Waker::noop()))) {
            Some(Poll::Ready(Ok(()))) => return,
            Some(Poll::Ready(Err(error))) => Some(error),
            Some(Poll::Pending) | None => None,
        };
        let error =
            Error::new(ErrorKind::Purged, "a sink was dropped without a flush, and its last record was not sent");
        self.producer.outlet().report_lost(&self.topic, error.caused_by(cause).with_fate(Fate::NotWritten));
    }
}
