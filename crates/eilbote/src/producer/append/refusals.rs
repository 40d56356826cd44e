//! What follows when a send refuses a record: strict mode halts, a transaction can no longer commit.

use super::Appender;
use crate::accumulator::{Accumulator, Notice, PartitionQueue, Ticket};
use crate::config::AfterFailure;
use crate::{Error, ErrorKind, Fate};

/// In strict mode, stops every record whose ticket is `from` or later: at the failed record's partition, or in its
/// whole topic if it had no partition yet.
pub(in crate::producer) fn halt_if_strict(
    accumulator: &Accumulator,
    topic: &str,
    queue: Option<&PartitionQueue>,
    from: impl Fn() -> Ticket,
    error: &Error,
) {
    let is_news = !matches!(error.kind(), ErrorKind::Halted | ErrorKind::Closed);
    if accumulator.settings.after_failure == AfterFailure::Halt && is_news {
        match queue {
            Some(queue) => queue.halt(accumulator, from(), error),
            None => accumulator.halted.halt(topic, from(), error),
        }
    }
}

impl Appender {
    /// Counts a refusal, halts in strict mode, keeps a transaction from committing, and tells the interceptors. Returns
    /// the error for the caller.
    #[cold]
    pub fn refuse(&self, topic: &str, queue: Option<&PartitionQueue>, error: Error) -> Error {
        self.tell_interceptors(topic, self.note_refusal(topic, queue, None, error))
    }

    /// The part of [`refuse`](Self::refuse) that runs none of the user's code. A send that has waited has a `ticket`.
    pub(super) fn note_refusal(
        &self,
        topic: &str,
        queue: Option<&PartitionQueue>,
        ticket: Option<Ticket>,
        error: Error,
    ) -> Error {
        let (error, accumulator) = (self.not_accepted(topic, queue, error), &*self.core.accumulator);
        if !accumulator.process.is_current() {
            return error;
        }
        if accumulator.settings.transactional.is_some() {
            self.refused.lock().add(&error);
        }
        halt_if_strict(
            accumulator,
            topic,
            queue,
            || ticket.unwrap_or_else(|| accumulator.metadata.next_ticket()),
            &error,
        );
        error
    }

    /// Counts a send that was not accepted, and gives its error a fate, a topic and a partition.
    pub(super) fn not_accepted(&self, topic: &str, queue: Option<&PartitionQueue>, error: Error) -> Error {
        let accumulator = &*self.core.accumulator;
        if accumulator.process.is_current() {
            let is_first = accumulator.results.counts.refused(topic, error.kind());
            // Metrics are published only after the sender has run, and a refused send gives it no other reason to.
            if is_first && cfg!(feature = "metrics") {
                accumulator.mailbox.post(Notice::Look);
            }
        }
        error.with_fate(Fate::NotWritten).with_topic(topic).with_partition(queue.map(|queue| queue.partition))
    }

    /// Shows the interceptors that a record was not accepted, and returns the error for the caller.
    pub(super) fn tell_interceptors(&self, topic: &str, error: Error) -> Error {
        self.core.hooks.on_outcome(topic, &Err(error.clone()));
        error
    }

    /// Lifts the halt of one partition, or with `None` every halt in the topic.
    pub(crate) fn resume(&self, topic: &str, partition: Option<i32>) {
        let accumulator = &*self.core.accumulator;
        if !accumulator.process.is_current() {
            return;
        }
        let staged = (!accumulator.staging.is_empty()).then(|| accumulator.metadata.next_ticket());
        if partition.is_none() {
            accumulator.halted.resume(topic, staged);
        }
        let queues = accumulator.metadata.queues(topic);
        queues
            .iter()
            .filter(|queue| partition.is_none_or(|it| it == queue.partition))
            .for_each(|queue| queue.resume(staged));
    }
}
