//! The memory pool: [recycled buffers](super::free_list) within a [budget](super::budget).

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use super::batch_buffer::{BatchBuffer, Chunk};
use super::budget::{Budget, Position, Served};
use super::free_list::{Buffer, FreeList, PAGE, SMALLEST};
use super::shares::{Account, Allowance, Balance, Claim, Owner, Priority, Shares, Shortage};
use crate::util::clock::earliest;
use crate::util::panics::wake_all;
use crate::util::sync::{Mutex, MutexGuard, Padded};

/// After somebody had to wait, so many budgets' worth of memory is handed out sparingly.
const SPARING_BUDGETS: usize = 4;
/// Even then a small batch grows by up to this much, or nearly every record would have to come here.
const SPARING_STEP: usize = 1 << 10;

/// What a partition takes in its queue, in the sender and in metadata replies, and how many partitions go uncounted.
const PARTITION_COST: usize = 1280;
const FREE_PARTITIONS: usize = 2048;

/// The most pages that are freed in one go, which takes a few tens of milliseconds.
const MOST_FREED: usize = 4096;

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

impl Plan {
    fn claim(self, priority: Priority) -> Claim {
        Claim { account: self.account, bytes: self.charge, priority }
    }
}

/// Where the memory is, for the error of a send that gets none.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Usage {
    pub limit: usize,
    pub stuck: usize,
    pub callbacks: usize,
}

pub(crate) struct Pool {
    /// `buffer.memory`.
    memory: usize,
    limits_records: bool,
    state: Padded<Mutex<State>>,
    /// The sender [serves](Self::serve) the queue, once a turn however many buffers have come back.
    wake_sender: Box<dyn Fn() + Send + Sync>,
}

struct State {
    budget: Budget,
    /// For the [limit on records](super::record_limit).
    records: Budget,
    free_list: FreeList,
    /// The bytes still to be handed out sparingly.
    sparing: usize,
    /// The most that was in use since pages were last given back.
    peak: usize,
    /// What sends that do not wait have told the sender of since the queue was served.
    refusals: Vec<Shortage>,
    sender_is_told: bool,
}

impl State {
    /// Room to spare saves callers a trip here, and is wasted at the end of each batch: good until memory gets short.
    fn plan(&self, need: Need) -> Plan {
        let (limit, used) = (self.budget.shares.limit, self.budget.shares.used());
        let plentiful = self.sparing == 0 && used < limit / 4 * 3;
        let wish = if plentiful {
            need.expected + need.expected / 8
        } else {
            (need.expected / 32).max(SPARING_STEP.min(need.expected / 2))
        };
        let bytes = need.bytes.max(wish.min(PAGE).min(limit / 16)).max(1);
        let pages = (bytes - 1) / PAGE * PAGE;
        let bytes = pages + (bytes - pages).next_power_of_two().max(SMALLEST);
        // Rounding must not keep a record out that is itself within the limit.
        Plan { account: need.account, bytes, charge: (bytes + need.overhead).min(limit) }
    }

    /// The chunks for a plan that is paid for. The one to use first comes last, and bears the overhead.
    fn hand_out(&mut self, pool: &Arc<Pool>, Plan { account, mut bytes, mut charge }: Plan) -> BatchBuffer {
        self.sparing = self.sparing.saturating_sub(bytes);
        self.peak = self.peak.max(self.budget.shares.used());
        let mut body = BatchBuffer::empty(pool.clone());
        while bytes > 0 {
            let buffer = self.free_list.take(PAGE.min(1 << bytes.trailing_zeros()));
            bytes -= buffer.bytes.len();
            let share = if bytes == 0 { charge } else { charge.min(buffer.bytes.len()) };
            charge -= share;
            body.push(Chunk { buffer, account, charge: share });
        }
        body
    }

    fn overdraw(&mut self, pool: &Arc<Pool>, plan: Plan) -> BatchBuffer {
        self.budget.shares.take(plan.account, plan.charge);
        self.hand_out(pool, plan)
    }
}

impl Pool {
    pub fn new(limit: usize, record_limit: Option<usize>, wake_sender: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let (budget, free_list) = (Budget::new(limit), FreeList::new(limit));
        let records = Budget::new(record_limit.unwrap_or(usize::MAX));
        let state =
            State { budget, records, free_list, sparing: 0, peak: 0, refusals: Vec::new(), sender_is_told: false };
        Arc::new(Self {
            memory: limit,
            limits_records: record_limit.is_some(),
            state: Padded(Mutex::new(state)),
            wake_sender: Box::new(wake_sender),
        })
    }

    /// Whether each record needs a [permit](super::Permits).
    pub fn limits_records(&self) -> bool {
        self.limits_records
    }

    pub(super) fn with_record_budget<T>(&self, work: impl FnOnce(&mut Budget) -> T) -> T {
        let mut state = self.state.lock();
        let output = work(&mut state.records);
        self.tell_sender(state);
        output
    }

    /// Memory at once, unless it is short or somebody is waiting for it.
    pub fn try_reserve(self: &Arc<Self>, need: Need, priority: Priority) -> Result<BatchBuffer, Shortage> {
        let mut state = self.state.lock();
        let plan = state.plan(need);
        state.budget.try_take(plan.claim(priority)).map(|()| state.hand_out(self, plan))
    }

    /// A claim that joins the queue when it is polled. Dropping it passes its turn on.
    pub fn reserve(self: &Arc<Self>, need: Need) -> Reserve<'_> {
        Reserve { pool: self, need, plan: None, position: None }
    }

    /// Memory even beyond the budget, for a staged record that is about to give its own back.
    pub fn overdraw(self: &Arc<Self>, need: Need) -> BatchBuffer {
        let mut state = self.state.lock();
        let plan = state.plan(need);
        state.overdraw(self, plan)
    }

    /// Memory even beyond the budget, for a copy that is about to replace its original.
    pub fn copy(self: &Arc<Self>, account: Account, len: usize, overhead: usize) -> BatchBuffer {
        // A copy never grows, so it gets a close fit.
        let bytes = len.max(1).next_multiple_of(SMALLEST.max(len.next_power_of_two() / 16).min(PAGE / 8));
        self.state.lock().overdraw(self, Plan { account, bytes, charge: bytes + overhead })
    }

    /// Counts memory that is allocated elsewhere, until it is [released](Self::release).
    pub fn charge(&self, account: Account, bytes: usize) -> Chunk {
        self.state.lock().budget.shares.take(account, bytes);
        Chunk { buffer: Buffer::default(), account, charge: bytes }
    }

    /// Counts the bytes of all `claims`, or of none. Each buffer that it returns gives one claim back.
    pub fn try_charge_all(self: &Arc<Self>, claims: &[(Account, usize)]) -> Result<Vec<BatchBuffer>, Shortage> {
        let mut state = self.state.lock();
        // Shares are there for the sake of others, and would keep out for good what needs most of the buffer.
        let is_alone = state.budget.shares.used() == 0 && !state.budget.has_waiters();
        for (taken, &(account, bytes)) in claims.iter().enumerate() {
            if is_alone {
                state.budget.shares.take(account, bytes);
            } else if let Err(shortage) = state.budget.try_take(Claim { account, bytes, priority: Priority::Impatient })
            {
                claims[..taken].iter().for_each(|&(account, bytes)| state.budget.shares.give_back(account, bytes));
                return Err(shortage);
            }
        }
        drop(state);
        let held = |&(account, charge): &(Account, usize)| {
            let mut held = BatchBuffer::empty(self.clone());
            held.push(Chunk { buffer: Buffer::default(), account, charge });
            held
        };
        Ok(claims.iter().map(held).collect())
    }

    /// Counts a staged record, if there is room, until it is [unstaged](Self::unstage).
    pub fn try_stage(&self, bytes: usize, priority: Priority) -> Result<(), Shortage> {
        self.state.lock().budget.try_take(Claim { account: Account::STAGED, bytes, priority })
    }

    pub fn unstage(&self, bytes: usize) {
        self.release([Chunk { buffer: Buffer::default(), account: Account::STAGED, charge: bytes }].into_iter());
    }

    pub fn release(&self, chunks: impl Iterator<Item = Chunk>) {
        let mut state = self.state.lock();
        for Chunk { buffer, account, charge } in chunks {
            state.budget.give_back(account, charge);
            state.free_list.put(buffer);
        }
        self.tell_sender(state);
    }

    /// Has the queue served again, if anybody is in it.
    fn tell_sender(&self, mut state: MutexGuard<'_, State>) {
        if (state.budget.has_waiters() || state.records.has_waiters())
            && !std::mem::replace(&mut state.sender_is_told, true)
        {
            drop(state);
            (self.wake_sender)();
        }
    }

    /// Notes that a send failed for lack of memory. Returns whether that is news to the sender.
    pub fn note_refusal(&self, shortage: Shortage) -> bool {
        let mut state = self.state.lock();
        let is_news = !state.refusals.contains(&shortage);
        state.refusals.extend(is_news.then_some(shortage));
        is_news
    }

    /// For the sender: offers free memory to those who wait, and tells what callers are still short of.
    pub fn serve(&self, now: Instant) -> Served {
        let (mut state, mut wakers) = (self.state.lock(), Vec::new());
        state.sender_is_told = false;
        let mut served =
            if state.budget.has_waiters() { state.budget.serve(now, &mut wakers) } else { Served::default() };
        if state.records.has_waiters() {
            let Served { shortages, again_at } = state.records.serve(now, &mut wakers);
            served.shortages.extend(shortages.first().map(|_| Shortage::Records));
            served.again_at = earliest(served.again_at, again_at);
        }
        state.refusals.clear();
        drop(state);
        wake_all(wakers);
        served
    }

    fn change_shares(&self, change: impl FnOnce(&mut Shares)) {
        let mut state = self.state.lock();
        change(&mut state.budget.shares);
        self.tell_sender(state);
    }

    /// Moves a partition's account to a topic and owner, or with `None` out of any.
    pub fn assign(&self, account: Account, member: Option<(usize, Owner)>) {
        self.change_shares(|shares| shares.assign(account, member));
    }

    pub fn set_allowance(&self, broker: usize, allowance: Allowance) {
        self.change_shares(|shares| *shares.allowance(broker) = allowance);
    }

    pub fn set_brokers(&self, brokers: usize) {
        self.change_shares(|shares| shares.broker_count = brokers);
    }

    /// Takes what the bookkeeping of very many partitions costs out of the budget, up to half of it.
    pub fn set_partitions(&self, partitions: usize) {
        let limit = self.memory - (partitions.saturating_sub(FREE_PARTITIONS) * PARTITION_COST).min(self.memory / 2);
        let mut state = self.state.lock();
        state.budget.shares.limit = limit;
        state.free_list.set_limit(limit);
        self.tell_sender(state);
    }

    /// Frees the pages that have not been needed since the last call, and returns whether any are left.
    pub fn give_back_pages(&self) -> bool {
        let mut state = self.state.lock();
        let used = state.budget.shares.used();
        let needed = std::mem::replace(&mut state.peak, used);
        let (pages, any_left) =
            (state.free_list.take_surplus(needed + needed / 4, MOST_FREED), state.free_list.has_pages());
        state.budget.shares.shrink();
        drop(state);
        pages.into_iter().for_each(Buffer::give_back);
        any_left
    }

    /// What a partition's first waiter lacks, if it is waiting, and when its wait last made progress.
    pub fn wait_of(&self, account: Account) -> (Option<Shortage>, Option<Instant>) {
        let mut state = self.state.lock();
        let Balance { shortage, advanced, .. } = *state.budget.shares.balance(account);
        if !self.limits_records {
            return (shortage, advanced);
        }
        let for_permit = state.records.shares.balance(account);
        (shortage.or(for_permit.shortage.map(|_| Shortage::Records)), advanced.max(for_permit.advanced))
    }

    /// The bytes that are taken.
    pub fn used(&self) -> usize {
        self.state.lock().budget.shares.used()
    }

    pub fn usage(&self) -> Usage {
        let shares = &self.state.lock().budget.shares;
        Usage { limit: shares.limit, stuck: shares.used_by_stuck(), callbacks: shares.used_by(Account::CALLBACKS) }
    }
}

/// A place in the queue for memory.
pub(crate) struct Reserve<'a> {
    pool: &'a Arc<Pool>,
    need: Need,
    plan: Option<Plan>,
    position: Option<Position>,
}

impl Reserve<'_> {
    pub fn poll(&mut self, cx: &mut Context<'_>, priority: Priority) -> Poll<BatchBuffer> {
        let mut waker = Some(cx.waker().clone());
        let mut state = self.pool.state.lock();
        let plan = *self.plan.get_or_insert_with(|| {
            state.sparing = state.budget.shares.limit.saturating_mul(SPARING_BUDGETS);
            state.plan(self.need)
        });
        let taken = state.budget.poll(&mut self.position, plan.claim(priority), &mut waker);
        let poll = if taken { Poll::Ready(state.hand_out(self.pool, plan)) } else { Poll::Pending };
        self.pool.tell_sender(state);
        poll
    }
}

impl Drop for Reserve<'_> {
    fn drop(&mut self) {
        if let Some(position) = self.position {
            let mut state = self.pool.state.lock();
            let _waker = state.budget.leave(position);
            self.pool.tell_sender(state);
        }
    }
}
