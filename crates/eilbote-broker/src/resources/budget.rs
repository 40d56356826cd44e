//! A fair semaphore: threads get permits for parts of an amount, in the order in which they ask.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

#[derive(Debug)]
pub(crate) struct Budget {
    total: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    taken: usize,
    /// Waiters take numbered tickets, so that small requests do not keep overtaking a large one.
    next_ticket: u64,
    served: u64,
}

/// A part of a budget, which goes back to it when dropped.
#[derive(Debug)]
pub(crate) struct Permit {
    budget: Arc<Budget>,
    amount: usize,
}

impl Budget {
    pub fn new(total: usize) -> Arc<Self> {
        Arc::new(Self { total, state: Mutex::default(), changed: Condvar::new() })
    }

    /// Waits for `amount`, or for the whole budget if that is less.
    pub fn take(self: &Arc<Self>, amount: usize) -> Permit {
        let (amount, mut state) = (amount.min(self.total), self.state.lock());
        let number = state.next_ticket;
        state.next_ticket += 1;
        self.changed.wait_while(&mut state, |state| state.served != number || state.taken + amount > self.total);
        (state.served, state.taken) = (number + 1, state.taken + amount);
        self.changed.notify_all();
        Permit { budget: self.clone(), amount }
    }

    /// An empty permit.
    pub fn none(self: &Arc<Self>) -> Permit {
        Permit { budget: self.clone(), amount: 0 }
    }

    pub fn has_waiters(&self) -> bool {
        let state = self.state.lock();
        state.next_ticket != state.served
    }
}

impl Permit {
    /// Takes `more` if that is free now.
    pub fn try_grow(&mut self, more: usize) -> bool {
        let mut state = self.budget.state.lock();
        let is_free = state.taken + more <= self.budget.total;
        if is_free {
            (state.taken, self.amount) = (state.taken + more, self.amount + more);
        }
        is_free
    }

    /// Releases the permit during `pause`, and then waits to get it again.
    pub fn release_during(self, pause: impl FnOnce()) -> Self {
        let (budget, amount) = (self.budget.clone(), self.amount);
        drop(self);
        pause();
        budget.take(amount)
    }

    pub fn shrink_to(&mut self, amount: usize) {
        if amount < self.amount {
            self.budget.state.lock().taken -= self.amount - amount;
            self.amount = amount;
            self.budget.changed.notify_all();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_small_permit_waits_behind_a_large_one_that_asked_first() {
        let (budget, order) = (Budget::new(10), Mutex::new(Vec::new()));
        let held = budget.take(1);
        thread::scope(|scope| {
            for (next_ticket, amount) in [(2, 99), (3, 1)] {
                let (budget, order) = (&budget, &order);
                scope.spawn(move || {
                    let permit = budget.take(amount);
                    order.lock().push(permit.amount);
                });
                while budget.state.lock().next_ticket < next_ticket {
                    thread::yield_now();
                }
            }
            drop(held);
        });
        assert_eq!((order.into_inner(), budget.none().try_grow(10)), (vec![10, 1], true));
    }
}
