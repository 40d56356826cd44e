//! What follows when a send refuses a record: strict mode halts, a transaction can no longer commit.

use super::intake::Intake;
use crate::accumulator::{Shared, Slot, Turn};
use crate::config::AfterFailure;
use crate::{Error, ErrorKind, Fate};

/// In strict mode, stops all `from` that turn on: at the record's partition, or in its topic if it had none yet.
pub(super) fn halt_if_strict(
    shared: &Shared,
    topic: &str,
    slot: Option<&Slot>,
    from: impl Fn() -> Turn,
    error: &Error,
) {
    let is_news = !matches!(error.kind(), ErrorKind::Halted | ErrorKind::Closed);
    if shared.settings.after_failure == AfterFailure::Halt && is_news {
        match slot {
            Some(slot) => slot.halt(shared, from(), error),
            None => shared.halted.halt(topic, from(), error),
        }
    }
}

impl Intake {
    /// Draws the consequences of a refusal, and returns the error for the caller.
    #[cold]
    pub(super) fn refuse(&self, topic: &str, slot: Option<&Slot>, error: Error) -> Error {
        self.tell_interceptors(topic, self.note_refusal(topic, slot, None, error))
    }

    /// The part of [`refuse`](Self::refuse) that runs none of the user's code. A send that has waited has a `turn`.
    pub(super) fn note_refusal(&self, topic: &str, slot: Option<&Slot>, turn: Option<Turn>, error: Error) -> Error {
        let (error, shared) = (error.with_fate(Fate::NotWritten), &*self.shared);
        if !shared.process.is_current() {
            return error;
        }
        if shared.settings.transactional.is_some() {
            self.refused.lock().get_or_insert_with(|| error.clone());
        }
        halt_if_strict(shared, topic, slot, || turn.unwrap_or_else(|| shared.directory.next_turn()), &error);
        error
    }

    /// Shows the interceptors that a record was not accepted, and returns the error for the caller.
    pub(super) fn tell_interceptors(&self, topic: &str, error: Error) -> Error {
        self.shared.hooks.interceptors.iter().for_each(|it| it.on_outcome(topic, &Err(error.clone())));
        error
    }

    /// Lifts the halt of one partition, or with `None` every halt in the topic.
    pub(crate) fn resume(&self, topic: &str, partition: Option<i32>) {
        let shared = &*self.shared;
        if !shared.process.is_current() {
            return;
        }
        let staged = (!shared.staging.is_empty()).then(|| shared.directory.next_turn());
        if partition.is_none() {
            shared.halted.resume(topic, staged);
        }
        let slots = shared.directory.slots(topic);
        slots
            .iter()
            .filter(|slot| partition.is_none_or(|it| it == slot.partition))
            .for_each(|slot| slot.resume(staged));
    }
}
