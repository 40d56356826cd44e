//! Who is next for memory. The [pool](super::pool) locks this.
//!
//! Waiters are served in turn, except that one who waits for a [share](super::shares) holds up only those who need the
//! same. Memory is offered to a waiter and not handed to it: a future that nobody polls any more takes none, and its
//! offer lapses.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::shares::{Account, Claim, Owner, Priority, Round, Shares, Shortage};
use crate::util::clock::earliest;

/// How long offered memory is kept from others.
const OFFER: Duration = Duration::from_millis(20);

/// A place in the queue. Lower is earlier.
pub(super) type Position = u64;

struct Waiter {
    claim: Claim,
    waker: Option<Waker>,
    offered_until: Option<Instant>,
}

/// What comes of serving the queue.
#[derive(Default)]
pub(crate) struct Served {
    /// What callers are short of, each once.
    pub shortages: Vec<Shortage>,
    /// When an offer lapses, and the queue has to be served again.
    pub again_at: Option<Instant>,
}

pub(super) struct Budget {
    pub shares: Shares,
    waiters: BTreeMap<Position, Waiter>,
    next_position: Position,
    /// The bytes on offer.
    promised: usize,
    round: Round,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { shares: Shares::new(limit), waiters: BTreeMap::new(), next_position: 0, promised: 0, round: 1 }
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// What keeps `claim` out: a shortage, or somebody who came first.
    fn obstacle(&mut self, claim: Claim, behind_others: bool) -> Option<Shortage> {
        let mut shares = self.shares.of(claim.account).filter(|_| behind_others && claim.priority != Priority::Urgent);
        let awaited = shares.find(|shortage| self.shares.share(*shortage).awaited == self.round);
        self.shares.shortage(claim, self.promised).or(awaited)
    }

    pub fn try_take(&mut self, claim: Claim) -> Result<(), Shortage> {
        self.obstacle(claim, self.has_waiters()).map_or(Ok(()), Err)?;
        self.shares.take(claim.account, claim.bytes);
        Ok(())
    }

    pub fn give_back(&mut self, account: Account, bytes: usize) {
        self.shares.give_back(account, bytes);
        if self.has_waiters() {
            self.shares.of(account).for_each(|shortage| self.shares.share(shortage).released = self.round);
        }
    }

    /// Takes the bytes and returns true, or else waits at `position`. `waker` is swapped for the one it replaces.
    pub fn poll(&mut self, position: &mut Option<Position>, claim: Claim, waker: &mut Option<Waker>) -> bool {
        let waited_for = self.shares.balance(claim.account).shortage;
        let before = position.and_then(|position| self.remove(position));
        let obstacle = match &before {
            None if position.is_none() => self.obstacle(claim, self.has_waiters()),
            // Its offer has lapsed, but all who wait now came later.
            None => self.obstacle(claim, false),
            Some(Waiter { offered_until: Some(_), .. }) => {
                (claim.bytes.min(self.shares.limit) > self.shares.free_for(claim)).then_some(Shortage::Total)
            }
            Some(_) if claim.priority == Priority::Urgent => self.obstacle(claim, false),
            Some(_) => waited_for.or(Some(Shortage::Total)),
        };
        let new = std::mem::replace(waker, before.and_then(|before| before.waker));
        let Some(shortage) = obstacle else {
            *position = None;
            self.shares.take(claim.account, claim.bytes);
            return true;
        };
        if !self.has_waiters() {
            // What earlier waiters waited for no longer counts.
            self.round += 1;
        }
        self.next_position += 1;
        let position = *position.get_or_insert(self.next_position);
        self.waiters.insert(position, Waiter { claim, waker: new, offered_until: None });
        self.note_wait(claim.account, shortage);
        false
    }

    /// Returns whether it is the first in this round to wait for that share.
    fn note_wait(&mut self, account: Account, shortage: Shortage) -> bool {
        self.shares.balance(account).shortage = Some(shortage);
        std::mem::replace(&mut self.shares.share(shortage).awaited, self.round) != self.round
    }

    fn remove(&mut self, position: Position) -> Option<Waiter> {
        let waiter = self.waiters.remove(&position)?;
        self.promised -= waiter.offered_until.map_or(0, |_| waiter.claim.bytes);
        self.shares.balance(waiter.claim.account).shortage = None;
        Some(waiter)
    }

    /// Gives up a place in the queue, and returns the waker that was left there.
    pub fn leave(&mut self, position: Position) -> Option<Waker> {
        self.remove(position)?.waker
    }

    /// Makes an offer to every waiter that fits, in order, and adds whom to wake to `wakers`.
    pub fn serve(&mut self, now: Instant, wakers: &mut Vec<Waker>) -> Served {
        let (mut served, mut waiters, last_round) = (Served::default(), std::mem::take(&mut self.waiters), self.round);
        self.round += 1;
        waiters.retain(|_, waiter| waiter.offered_until.is_none_or(|until| now < until));
        self.promised = waiters.values().filter(|it| it.offered_until.is_some()).map(|it| it.claim.bytes).sum();
        for Waiter { claim, waker, offered_until } in waiters.values_mut() {
            if offered_until.is_none() {
                let obstacle = self.obstacle(*claim, true);
                let progress = obstacle.map_or(Some(now), |it| self.progress(claim.account, it, last_round, now));
                let balance = self.shares.balance(claim.account);
                (balance.advanced, balance.shortage) = (balance.advanced.max(progress), None);
                match obstacle {
                    Some(shortage) => {
                        served.shortages.extend(self.note_wait(claim.account, shortage).then_some(shortage))
                    }
                    None => {
                        (*offered_until, self.promised) = (Some(now + OFFER), self.promised + claim.bytes);
                        wakers.extend(waker.take());
                    }
                }
            }
            served.again_at = earliest(served.again_at, *offered_until);
        }
        self.waiters = waiters;
        served
    }

    /// Up to when a waiter's queue counts as moving: memory came free that it waits for, or from its own broker.
    fn progress(&mut self, account: Account, shortage: Shortage, round: Round, now: Instant) -> Option<Instant> {
        let mut moved = self.shares.share(shortage).released == round;
        let mut throttled_until = None;
        if let Some((_, owner @ Owner::Broker(broker))) = self.shares.balance(account).member {
            moved |= self.shares.share(Shortage::Owner(owner)).released == round;
            throttled_until = self.shares.allowance(broker).throttled_until;
        }
        moved.then_some(now).max(throttled_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 24_000;

    /// Partitions 0 and 1 are of topic 0, and partition 2 of topic 1, all on one broker.
    fn budget() -> Budget {
        let mut budget = Budget::new(LIMIT);
        (0..3).for_each(|id| budget.shares.assign(Account::partition(id), Some((id / 2, Owner::Broker(0)))));
        budget
    }

    fn claim(partition: usize, bytes: usize) -> Claim {
        Claim { account: Account::partition(partition), bytes, priority: Priority::Normal }
    }

    fn fill(budget: &mut Budget, partition: usize) -> usize {
        10 * (0..).take_while(|_| budget.try_take(claim(partition, 10)).is_ok()).count()
    }

    #[test]
    fn a_partition_that_fills_the_buffer_and_then_sticks_leaves_room_for_its_topic_and_for_others() {
        let mut budget = budget();
        assert_eq!(fill(&mut budget, 0), 23_000);
        budget.shares.assign(Account::partition(0), Some((0, Owner::Stuck)));
        assert_eq!([0, 1, 2].map(|partition| fill(&mut budget, partition)), [0, 500, 480]);
    }

    #[test]
    fn an_offer_that_is_not_taken_up_lapses() {
        let (mut budget, now, mut wakers) = (budget(), Instant::now(), Vec::new());
        budget.try_take(claim(0, LIMIT)).unwrap();
        let (mut left, mut second) = (None, None);
        assert!(!budget.poll(&mut left, claim(1, LIMIT), &mut Some(Waker::noop().clone())));
        assert!(!budget.poll(&mut second, claim(2, LIMIT), &mut Some(Waker::noop().clone())));
        budget.give_back(Account::partition(0), LIMIT);

        assert_eq!(budget.serve(now, &mut wakers).again_at, Some(now + OFFER));
        assert_eq!((wakers.len(), budget.shares.used()), (1, 0));
        budget.serve(now + OFFER, &mut wakers);
        assert_eq!(wakers.len(), 2);
        assert!(budget.poll(&mut second, claim(2, LIMIT), &mut None));
    }
}
