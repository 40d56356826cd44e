//! What follows when a send refuses a record: strict mode halts, a transaction can no longer commit.

use std::collections::HashMap;

use super::intake::Intake;
use crate::accumulator::Slot;
use crate::config::AfterFailure;
use crate::sync::{AtomicBool, Mutex, Ordering};
use crate::{Error, ErrorKind, Fate, Result};

#[derive(Default)]
pub(super) struct Refusals {
    /// Topics that strict mode halted as a whole, because the refused record had no partition yet.
    halted: Mutex<HashMap<String, Error>>,
    any_halted: AtomicBool,
    /// The open transaction's first refusal.
    pub in_transaction: Mutex<Option<Error>>,
}

impl Refusals {
    #[inline]
    pub fn ensure_not_halted(&self, topic: &str) -> Result<()> {
        if self.any_halted.load(Ordering::Relaxed) { self.check(topic) } else { Ok(()) }
    }

    #[cold]
    fn check(&self, topic: &str) -> Result<()> {
        self.halted.lock().get(topic).cloned().map_or(Ok(()), Err)
    }

    fn change(&self, change: impl FnOnce(&mut HashMap<String, Error>)) {
        let mut halted = self.halted.lock();
        change(&mut halted);
        self.any_halted.store(!halted.is_empty(), Ordering::Relaxed);
    }
}

impl Intake {
    /// Draws the consequences of a refusal, and returns the error for the caller.
    #[cold]
    pub(super) fn refuse(&self, topic: &str, slot: Option<&Slot>, error: Error) -> Error {
        let (error, settings) = (error.with_fate(Fate::NotWritten), &self.shared.settings);
        if settings.transactional.is_some() {
            self.refusals.in_transaction.lock().get_or_insert_with(|| error.clone());
        }
        if settings.after_failure == AfterFailure::Halt
            && !matches!(error.kind(), ErrorKind::Halted | ErrorKind::Closed)
        {
            match slot {
                Some(slot) => slot.halt(&self.shared, &error),
                None => self.refusals.change(|halted| {
                    let halt =
                        Error::new(ErrorKind::Halted, format!("topic {topic:?} is halted behind a refused record"));
                    halted.entry(topic.into()).or_insert(halt.caused_by(Some(error.clone())));
                }),
            }
        }
        self.tell_interceptors(topic, error)
    }

    /// Shows the interceptors that a record was not accepted, and returns the error for the caller.
    pub(super) fn tell_interceptors(&self, topic: &str, error: Error) -> Error {
        self.shared.hooks.interceptors.iter().for_each(|it| it.on_outcome(topic, &Err(error.clone())));
        error
    }

    /// Lifts the halt of one partition, or with `None` every halt in the topic.
    pub(crate) fn resume(&self, topic: &str, partition: Option<i32>) {
        if partition.is_none() {
            self.refusals.change(|halted| drop(halted.remove(topic)));
        }
        let slots = self.shared.directory.slots(topic);
        slots.iter().filter(|slot| partition.is_none_or(|it| it == slot.partition)).for_each(|slot| slot.resume());
    }
}
