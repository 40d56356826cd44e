//! The memory pool: [recycled buffers](super::shelf) within a [budget](super::budget).

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::body::{Body, Chunk};
use super::budget::{Account, Budget, Turn};
use super::shelf::{Buffer, PAGE, SMALLEST, Shelf};
use crate::sync::{AtomicBool, Mutex, MutexGuard, Ordering, Padded};

/// After somebody had to wait, so many budgets' worth of memory is handed out sparingly.
const SPARING_BUDGETS: usize = 4;

/// What a partition takes in its slot, its lane and metadata replies, and how many partitions go uncounted.
const PARTITION_COST: usize = 1280;
const FREE_PARTITIONS: usize = 2048;

/// A request for memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Need {
    pub account: Account,
    /// The room that is required.
    pub bytes: usize,
    /// How long the batch will probably get.
    pub expected: usize,
    /// Bookkeeping elsewhere that counts against the budget.
    pub overhead: usize,
}

/// How a need is met.
#[derive(Debug, Clone, Copy)]
struct Plan {
    account: Account,
    /// A multiple of the smallest buffer.
    bytes: usize,
    charge: usize,
}

pub(crate) struct Pool {
    /// `buffer.memory`.
    memory: usize,
    state: Padded<Mutex<State>>,
    starved: AtomicBool,
}

struct State {
    budget: Budget,
    shelf: Shelf,
    /// The bytes still to be handed out sparingly.
    sparing: usize,
}

impl State {
    /// Room to spare saves callers a trip here, and is wasted at the end of each batch: good until memory gets short.
    fn plan(&self, need: Need) -> Plan {
        let Budget { limit, used, .. } = self.budget;
        let plentiful = self.sparing == 0 && used < limit / 4 * 3;
        let wish = if plentiful { need.expected + need.expected / 8 } else { need.expected / 32 };
        let bytes = need.bytes.max(wish.min(PAGE).min(limit / 16)).max(1);
        let pages = (bytes - 1) / PAGE * PAGE;
        let bytes = pages + (bytes - pages).next_power_of_two().max(SMALLEST);
        // Rounding must not keep a record out that is itself within the limit.
        Plan { account: need.account, bytes, charge: (bytes + need.overhead).min(limit) }
    }

    /// The chunks for a plan that is paid for. The one to use first comes last, and bears the overhead.
    fn hand_out(&mut self, pool: &Arc<Pool>, Plan { account, mut bytes, mut charge }: Plan) -> Body {
        self.sparing = self.sparing.saturating_sub(bytes);
        let mut body = Body::empty(pool.clone());
        while bytes > 0 {
            let buffer = self.shelf.take(PAGE.min(1 << bytes.trailing_zeros()));
            bytes -= buffer.bytes.len();
            let share = if bytes == 0 { charge } else { charge.min(buffer.bytes.len()) };
            charge -= share;
            body.chunks.push(Chunk { buffer, account, charge: share });
        }
        body
    }
}

impl Pool {
    pub fn new(limit: usize) -> Arc<Self> {
        let state = State { budget: Budget::new(limit), shelf: Shelf::new(limit), sparing: 0 };
        Arc::new(Self { memory: limit, state: Padded(Mutex::new(state)), starved: AtomicBool::new(false) })
    }

    /// Memory at once, unless it is short or somebody is waiting for it.
    pub fn try_reserve(self: &Arc<Self>, need: Need) -> Option<Body> {
        let mut state = self.state.lock();
        let plan = state.plan(need);
        state.budget.try_take(plan.account, plan.charge).then(|| state.hand_out(self, plan))
    }

    /// Joins the queue for memory. Dropping the future passes its turn on.
    pub fn reserve(self: &Arc<Self>, need: Need) -> Reserve<'_> {
        let mut state = self.state.lock();
        state.sparing = state.budget.limit.saturating_mul(SPARING_BUDGETS);
        let plan = state.plan(need);
        let turn = state.budget.join_queue(plan.account, plan.charge);
        self.serve_waiters(state);
        Reserve { pool: self, plan, turn: Some(turn) }
    }

    /// Memory even beyond the budget, for a copy that is about to replace its original.
    pub fn overdraw(self: &Arc<Self>, need: Need) -> Body {
        let mut state = self.state.lock();
        // A copy never grows, so it gets a close fit.
        let bytes = need.bytes.max(1).next_multiple_of(SMALLEST.max(need.bytes.next_power_of_two() / 16).min(PAGE / 8));
        let plan = Plan { account: need.account, bytes, charge: bytes + need.overhead };
        state.budget.overdraw(plan.account, plan.charge);
        state.hand_out(self, plan)
    }

    /// Counts memory that is allocated elsewhere, until it is [released](Self::release).
    pub fn charge(&self, account: Account, bytes: usize) -> Chunk {
        self.state.lock().budget.overdraw(account, bytes);
        Chunk { buffer: Buffer::default(), account, charge: bytes }
    }

    pub fn release(&self, chunks: impl Iterator<Item = Chunk>) {
        let mut state = self.state.lock();
        for Chunk { buffer, account, charge } in chunks {
            state.budget.give_back(account, charge);
            state.shelf.put(buffer);
        }
        self.serve_waiters(state);
    }

    pub fn set_brokers(&self, brokers: usize) {
        let mut state = self.state.lock();
        state.budget.brokers = brokers;
        self.serve_waiters(state);
    }

    /// Takes what the bookkeeping of very many partitions costs out of the budget, up to half of it.
    pub fn set_partitions(&self, partitions: usize) {
        let limit = self.memory - (partitions.saturating_sub(FREE_PARTITIONS) * PARTITION_COST).min(self.memory / 2);
        let mut state = self.state.lock();
        state.budget.limit = limit;
        state.shelf.set_limit(limit);
    }

    fn serve_waiters(&self, mut state: MutexGuard<'_, State>) {
        let wakers = state.budget.grant();
        self.starved.store(state.budget.waiting > 0, Ordering::Relaxed);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Whether anybody waits for memory.
    pub fn is_starved(&self) -> bool {
        self.starved.load(Ordering::Relaxed)
    }

    /// The bytes that are taken.
    pub fn used(&self) -> usize {
        self.state.lock().budget.used
    }
}

/// A place in the queue for memory.
pub(crate) struct Reserve<'a> {
    pool: &'a Arc<Pool>,
    plan: Plan,
    turn: Option<Turn>,
}

impl Future for Reserve<'_> {
    type Output = Body;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Body> {
        let Self { pool, plan, turn } = *self;
        let mut state = pool.state.lock();
        if let Some(waker) = state.budget.waker_of(plan.account, turn.expect("polled after completion")) {
            let _replaced = waker.replace(cx.waker().clone());
            drop(state);
            return Poll::Pending;
        }
        self.turn = None;
        Poll::Ready(state.hand_out(pool, plan))
    }
}

impl Drop for Reserve<'_> {
    fn drop(&mut self) {
        if let Some(turn) = self.turn {
            let mut state = self.pool.state.lock();
            let _waker = state.budget.leave_queue(self.plan.account, turn, self.plan.charge);
            self.pool.serve_waiters(state);
        }
    }
}
