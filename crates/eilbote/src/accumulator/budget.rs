//! Who may use how much of `buffer.memory`, and who is next. Plain arithmetic; the [pool](super::pool) locks it.

use std::collections::VecDeque;
use std::task::Waker;

/// Whose memory it is. Each broker has an account, so that a slow one cannot take everything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Account(pub u32);

impl Account {
    /// Callbacks that have yet to run.
    pub const OBSERVERS: Self = Self(0);
    /// Records sent from inside a callback.
    pub const FROM_CALLBACK: Self = Self(1);
    /// Partitions without a leader.
    pub const LEADERLESS: Self = Self(2);

    pub fn broker(index: usize) -> Self {
        Self(index as u32 + 3)
    }
}

/// Why memory cannot be had at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shortage {
    /// This account has had its share; others may still get some.
    Share,
    /// The budget is used up.
    Total,
}

/// A place in the queue. Lower is earlier.
pub(super) type Turn = u64;

struct Waiter {
    turn: Turn,
    bytes: usize,
    waker: Option<Waker>,
}

#[derive(Default)]
struct Balance {
    used: usize,
    waiters: VecDeque<Waiter>,
}

pub(super) struct Budget {
    pub limit: usize,
    pub used: usize,
    pub waiting: usize,
    /// How many brokers lead partitions. A lone broker needs no cap.
    pub brokers: usize,
    accounts: Vec<Balance>,
    next_turn: Turn,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0, waiting: 0, brokers: 0, accounts: Vec::new(), next_turn: 0 }
    }

    fn balance(&mut self, account: Account) -> &mut Balance {
        let index = account.0 as usize;
        if index >= self.accounts.len() {
            self.accounts.resize_with(index + 1, Balance::default);
        }
        &mut self.accounts[index]
    }

    fn used_by(&self, account: Account) -> usize {
        self.accounts.get(account.0 as usize).map_or(0, |balance| balance.used)
    }

    /// An account may hold twice what it leaves free: one stalled broker gets two thirds, two get four fifths.
    fn shortage(&self, account: Account, bytes: usize) -> Option<Shortage> {
        // The limit may have shrunk since the waiter asked.
        let bytes = bytes.min(self.limit);
        if account == Account::FROM_CALLBACK {
            // The callbacks behind this one cannot give their memory back until it returns.
            return (self.used - self.used_by(Account::OBSERVERS) + bytes > self.limit).then_some(Shortage::Total);
        }
        let (held, free) = (self.used_by(account), self.limit.saturating_sub(self.used));
        let capped = self.brokers > 1 || account == Account::LEADERLESS;
        if capped && held > 0 && (held + bytes) / 2 > free.saturating_sub(bytes) {
            Some(Shortage::Share)
        } else {
            (bytes > free).then_some(Shortage::Total)
        }
    }

    /// The account of the earliest waiter that is not held back by its own share, and whether it fits.
    fn next_in_line(&self) -> Option<(Account, Option<Shortage>)> {
        let heads = (0..).map(Account).zip(&self.accounts).filter_map(|(account, balance)| {
            let head = balance.waiters.front()?;
            Some((account, head.turn, self.shortage(account, head.bytes)))
        });
        heads
            .filter(|(_, _, shortage)| *shortage != Some(Shortage::Share))
            .min_by_key(|(account, turn, _)| (*account != Account::FROM_CALLBACK, *turn))
            .map(|(account, _, shortage)| (account, shortage))
    }

    /// Takes `bytes` unless they are short or somebody came first.
    pub fn try_take(&mut self, account: Account, bytes: usize) -> bool {
        let behind = self.waiting > 0
            && account != Account::FROM_CALLBACK
            && (self.next_in_line().is_some() || !self.balance(account).waiters.is_empty());
        let taken = !behind && self.shortage(account, bytes).is_none();
        if taken {
            self.overdraw(account, bytes);
        }
        taken
    }

    /// Takes `bytes` whether or not they are there.
    pub fn overdraw(&mut self, account: Account, bytes: usize) {
        self.used += bytes;
        self.balance(account).used += bytes;
    }

    /// Follow with [`grant`](Self::grant).
    pub fn give_back(&mut self, account: Account, bytes: usize) {
        self.used -= bytes;
        self.balance(account).used -= bytes;
    }

    pub fn join_queue(&mut self, account: Account, bytes: usize) -> Turn {
        let turn = self.next_turn;
        self.next_turn += 1;
        self.waiting += 1;
        self.balance(account).waiters.push_back(Waiter { turn, bytes, waker: None });
        turn
    }

    fn position(&mut self, account: Account, turn: Turn) -> Option<usize> {
        self.balance(account).waiters.binary_search_by_key(&turn, |waiter| waiter.turn).ok()
    }

    /// Where to leave a waker; `None` once the waiter has been granted its bytes.
    pub fn waker_of(&mut self, account: Account, turn: Turn) -> Option<&mut Option<Waker>> {
        let position = self.position(account, turn)?;
        Some(&mut self.balance(account).waiters[position].waker)
    }

    /// Gives up a place in the queue, or the bytes granted to it. Follow with [`grant`](Self::grant).
    pub fn leave_queue(&mut self, account: Account, turn: Turn, bytes: usize) -> Option<Waker> {
        let Some(position) = self.position(account, turn) else {
            self.give_back(account, bytes);
            return None;
        };
        self.waiting -= 1;
        self.balance(account).waiters.remove(position)?.waker
    }

    /// Serves every waiter that fits, in order, and returns whom to wake.
    pub fn grant(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        while self.waiting > 0
            && let Some((account, None)) = self.next_in_line()
            && let Some(waiter) = self.balance(account).waiters.pop_front()
        {
            self.waiting -= 1;
            self.overdraw(account, waiter.bytes);
            wakers.extend(waiter.waker);
        }
        wakers
    }
}
