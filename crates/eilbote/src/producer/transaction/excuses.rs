//! The errors that callers got during the open transaction, and that the sender does not know of.

use std::collections::VecDeque;

use crate::Error;

/// How many refusals can wait to be excused. It bounds the memory of a caller who ignores them.
const MOST_KEPT: usize = 10_000;

/// While it holds any error, the transaction cannot commit.
#[derive(Default)]
pub(in crate::producer) struct Refusals {
    /// One for each refused record, oldest first, so that excusing one leaves those of other tasks.
    excusable: VecDeque<Error>,
    inexcusable: Option<Error>,
}

impl Refusals {
    /// A send has refused a record. Its caller must get a clone of this very `error`, or cannot excuse it.
    pub fn add(&mut self, error: &Error) {
        if self.excusable.len() < MOST_KEPT {
            self.excusable.push_back(error.clone());
        } else {
            self.add_inexcusable(error);
        }
    }

    pub(super) fn add_inexcusable(&mut self, error: &Error) {
        self.inexcusable.get_or_insert_with(|| error.clone());
    }

    /// Forgets the refusal that ended with `error`, and says whether there was one.
    pub(super) fn excuse(&mut self, error: &Error) -> bool {
        let index = self.excusable.iter().position(|refusal| refusal.is(error));
        index.and_then(|index| self.excusable.remove(index)).is_some()
    }

    /// Why the transaction cannot commit.
    pub(super) fn first(&self) -> Option<Error> {
        self.excusable.front().or(self.inexcusable.as_ref()).cloned()
    }
}
