//! The memory pool: recycled buffers within a [budget](super::budget).

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::body::{Body, Chunk};
use super::budget::{Account, Budget, Shortage, Turn};
use crate::sync::{AtomicBool, Mutex, MutexGuard, Ordering};

/// Chunks come in the powers of two between these. The largest is still below the size that allocators map afresh.
const SMALLEST: usize = 256;
const LARGEST: usize = 64 << 10;
const CLASSES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;

/// A request for memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Need {
    pub account: Account,
    /// The room that is required.
    pub bytes: usize,
    /// The room that would save coming back soon.
    pub wish: usize,
    /// Bookkeeping elsewhere that counts against the budget.
    pub overhead: usize,
}

/// The chunks that meet a need.
#[derive(Debug, Clone, Copy)]
struct Plan {
    account: Account,
    largest: usize,
    last: usize,
    charge: usize,
}

pub(crate) struct Pool {
    state: Mutex<State>,
    starved: AtomicBool,
}

struct State {
    budget: Budget,
    idle: [Vec<Box<[u8]>>; CLASSES],
    idle_bytes: usize,
}

fn class(size: usize) -> usize {
    (size / SMALLEST).ilog2() as usize
}

impl State {
    fn plan(&self, need: Need) -> Plan {
        let Budget { limit, used, .. } = self.budget;
        // Unused room at the end of a batch is cheap until memory gets short.
        let wish = if used < limit / 2 { need.wish } else { need.wish / 8 };
        let bytes = need.bytes.max(wish.min(LARGEST).min(limit / 16)).max(1);
        let largest = (bytes - 1) / LARGEST;
        let last = (bytes - largest * LARGEST).next_power_of_two().max(SMALLEST);
        // Rounding must not keep a record out that is itself within the limit.
        Plan { account: need.account, largest, last, charge: (largest * LARGEST + last + need.overhead).min(limit) }
    }

    /// The chunks for a plan that is paid for, smallest first.
    fn hand_out(&mut self, pool: &Arc<Pool>, plan: Plan) -> Body {
        let mut body = Body::empty(pool.clone());
        let first_charge = plan.charge.saturating_sub(plan.largest * LARGEST);
        let mut unassigned = plan.charge - first_charge;
        body.chunks.push(Chunk::new(self.buffer(plan.last), plan.account, first_charge));
        for _ in 0..plan.largest {
            let charge = unassigned.min(LARGEST);
            unassigned -= charge;
            body.chunks.push(Chunk::new(self.buffer(LARGEST), plan.account, charge));
        }
        body
    }

    fn buffer(&mut self, size: usize) -> Box<[u8]> {
        if let Some(buffer) = self.idle[class(size)].pop() {
            self.idle_bytes -= size;
            return buffer;
        }
        while self.budget.used + self.idle_bytes > self.budget.limit
            && let Some(evicted) = self.idle.iter_mut().rev().find_map(Vec::pop)
        {
            self.idle_bytes -= evicted.len();
        }
        vec![0; size].into()
    }
}

impl Pool {
    pub fn new(limit: usize) -> Arc<Self> {
        let state = State { budget: Budget::new(limit), idle: Default::default(), idle_bytes: 0 };
        Arc::new(Self { state: Mutex::new(state), starved: AtomicBool::new(false) })
    }

    /// Memory at once, unless it is short or somebody is waiting for it.
    pub fn try_reserve(self: &Arc<Self>, need: Need) -> Result<Body, Shortage> {
        let mut state = self.state.lock();
        let plan = state.plan(need);
        state.budget.try_take(plan.account, plan.charge)?;
        Ok(state.hand_out(self, plan))
    }

    /// Joins the queue for memory. Dropping the future passes its turn on.
    pub fn reserve(self: &Arc<Self>, need: Need) -> Reserve<'_> {
        let mut state = self.state.lock();
        let plan = state.plan(need);
        let turn = state.budget.join_queue(plan.account, plan.charge);
        self.serve_waiters(state);
        Reserve { pool: self, plan, turn: Some(turn) }
    }

    /// Memory even beyond the budget, for a copy that is about to replace its original.
    pub fn overdraw(self: &Arc<Self>, need: Need) -> Body {
        let mut state = self.state.lock();
        let plan = state.plan(need);
        state.budget.overdraw(plan.account, plan.charge);
        state.hand_out(self, plan)
    }

    /// Counts memory that is allocated elsewhere, until it is [released](Self::release).
    pub fn charge(&self, account: Account, bytes: usize) -> Chunk {
        self.state.lock().budget.overdraw(account, bytes);
        Chunk::new(Box::default(), account, bytes)
    }

    pub fn release(&self, chunks: impl Iterator<Item = Chunk>) {
        let mut state = self.state.lock();
        for Chunk { bytes, account, charge, .. } in chunks {
            state.budget.give_back(account, charge);
            if !bytes.is_empty() {
                state.idle_bytes += bytes.len();
                state.idle[class(bytes.len())].push(bytes);
            }
        }
        self.serve_waiters(state);
    }

    pub fn set_brokers(&self, brokers: usize) {
        let mut state = self.state.lock();
        state.budget.brokers = brokers;
        self.serve_waiters(state);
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
