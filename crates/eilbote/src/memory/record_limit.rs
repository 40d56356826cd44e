//! `queue.buffering.max.messages`: a second [budget](super::budget), counted in records. The [pool](super::pool) locks
//! and serves it beside the one for memory. Unless that key is set, none of this runs.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::budget::Position;
use super::pool::Pool;
use super::shares::{Account, Claim, Priority, Shortage};

/// The right of so many records to be queued. Dropping it gives that back.
pub(crate) struct Permits {
    pool: Arc<Pool>,
    account: Account,
    records: usize,
}

impl Permits {
    fn one(pool: &Arc<Pool>, account: Account) -> Self {
        Self { pool: pool.clone(), account, records: 1 }
    }

    /// Permits at once, unless they are over the limit or somebody is waiting.
    pub fn try_take(pool: &Arc<Pool>, account: Account, records: usize) -> Result<Self, Shortage> {
        let taken = pool.with_record_budget(|budget| {
            let is_free = !budget.has_waiters() && budget.shares.used() + records <= budget.shares.limit;
            is_free.then(|| budget.shares.take(account, records))
        });
        taken.map(|()| Self { pool: pool.clone(), account, records }).ok_or(Shortage::Records)
    }

    /// A permit even beyond the limit, for a record that must not wait.
    pub fn overdraw(pool: &Arc<Pool>, account: Account) -> Self {
        pool.with_record_budget(|budget| budget.shares.take(account, 1));
        Self::one(pool, account)
    }

    /// `other` is of the same partition.
    pub fn join(mut self, other: Option<Self>) -> Self {
        self.records += other.map_or(0, |mut other| std::mem::take(&mut other.records));
        self
    }

    pub fn split_off(&mut self, records: usize) -> Self {
        self.records -= records;
        Self { pool: self.pool.clone(), account: self.account, records }
    }
}

impl Drop for Permits {
    fn drop(&mut self) {
        if self.records > 0 {
            self.pool.with_record_budget(|budget| budget.give_back(self.account, self.records));
        }
    }
}

/// A place in the queue for a permit, from when it is polled. Dropping it passes its turn on.
pub(crate) struct PermitWait<'a> {
    pool: &'a Arc<Pool>,
    account: Account,
    position: Option<Position>,
}

impl<'a> PermitWait<'a> {
    pub fn new(pool: &'a Arc<Pool>, account: Account) -> Self {
        Self { pool, account, position: None }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, priority: Priority) -> Poll<Permits> {
        let claim = Claim { account: self.account, bytes: 1, priority };
        let mut waker = Some(cx.waker().clone());
        let taken = self.pool.with_record_budget(|budget| budget.poll(&mut self.position, claim, &mut waker));
        if taken { Poll::Ready(Permits::one(self.pool, self.account)) } else { Poll::Pending }
    }
}

impl Drop for PermitWait<'_> {
    fn drop(&mut self) {
        if let Some(position) = self.position {
            let _waker = self.pool.with_record_budget(|budget| budget.leave(position));
        }
    }
}
