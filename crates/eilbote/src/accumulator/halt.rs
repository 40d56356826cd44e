//! Strict mode's stop behind a failed record, for a partition or for a whole topic.

use std::collections::HashMap;
use std::ops::Range;

use super::Ticket;
use crate::util::sync::{AtomicBool, Mutex, Ordering};
use crate::{Error, ErrorKind, Result};

/// The turn of a record that is not accepted yet: behind all that are.
pub(crate) const LATEST: Ticket = Ticket::MAX - 1;

/// Which records are stopped. Staged ones are accepted but in no batch, so they are told apart by their turn: those
/// ahead of the failure go on, and those behind it fail even after a resume.
#[derive(Default)]
pub(super) struct Halt(Option<Box<(Range<Ticket>, Error)>>);

impl Halt {
    pub fn begin(&mut self, from: Ticket, error: impl FnOnce() -> Error) {
        let (from, error) = match self.0.take().map(|halt| *halt) {
            Some((tickets, first)) if tickets.end == Ticket::MAX => (from.min(tickets.start), first),
            Some((tickets, _)) => (from.min(tickets.start), error()),
            None => (from, error()),
        };
        self.0 = Some(Box::new((from..Ticket::MAX, error)));
    }

    /// `staged` is the first turn that is yet to be given out, if any record is staged.
    pub fn lift(&mut self, staged: Option<Ticket>) {
        match (&mut self.0, staged) {
            (Some(halt), Some(end)) => halt.0.end = halt.0.end.min(end),
            _ => self.0 = None,
        }
    }

    pub fn check(&self, ticket: Ticket) -> Result<()> {
        self.0.as_ref().filter(|halt| halt.0.contains(&ticket)).map_or(Ok(()), |halt| Err(halt.1.clone()))
    }
}

/// Topics that are halted as a whole, because the record that failed had no partition yet.
#[derive(Default)]
pub(crate) struct HaltedTopics {
    halts: Mutex<HashMap<String, Halt>>,
    any: AtomicBool,
}

impl HaltedTopics {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        !self.any.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn check(&self, topic: &str, ticket: Ticket) -> Result<()> {
        if self.is_empty() { Ok(()) } else { self.look_up(topic, ticket) }
    }

    #[cold]
    fn look_up(&self, topic: &str, ticket: Ticket) -> Result<()> {
        self.halts.lock().get(topic).map_or(Ok(()), |halt| halt.check(ticket))
    }

    fn change(&self, change: impl FnOnce(&mut HashMap<String, Halt>)) {
        let mut halts = self.halts.lock();
        change(&mut halts);
        self.any.store(!halts.is_empty(), Ordering::Relaxed);
    }

    pub fn halt(&self, topic: &str, from: Ticket, cause: &Error) {
        let error = || {
            let message = format!("topic {topic:?} is halted behind a refused record");
            Error::new(ErrorKind::Halted, message).caused_by(Some(cause.clone()))
        };
        self.change(|halts| halts.entry(topic.into()).or_default().begin(from, error));
    }

    /// See [`Halt::lift`].
    pub fn resume(&self, topic: &str, staged: Option<Ticket>) {
        self.change(|halts| halts.get_mut(topic).into_iter().for_each(|halt| halt.lift(staged)));
        if staged.is_none() {
            self.forget_lifted();
        }
    }

    /// For when no record is staged that a lifted halt could still stop.
    pub fn forget_lifted(&self) {
        self.change(|halts| halts.retain(|_, halt| halt.check(LATEST).is_err()));
    }
}
