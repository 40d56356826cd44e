//! Who may use how much of `buffer.memory`. Plain arithmetic; the [budget](super::budget) adds the queue.
//!
//! Each partition has an account. It counts towards its topic's share, and towards its broker's or, while the partition
//! is refused or has no leader, towards one share for all that are stuck. A share may grow only while it leaves a
//! fraction of its own size free, so that whatever stops draining leaves room for the rest.

use std::time::Instant;

/// One of several brokers, or all stuck partitions together, may hold this many times what they leave free.
const OWNER_RATIO: usize = 2;
/// A topic may take nearly all: what it leaves of the default buffer still holds the largest record.
const TOPIC_RATIO: usize = 23;
/// What a topic's stuck partitions hold weighs half as much, which leaves its others half of that reserve.
const STUCK_IN_TOPIC_RATIO: usize = 2 * TOPIC_RATIO + 2;

/// Whose memory it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Account(u32);

impl Account {
    /// Callbacks that have yet to run.
    pub const CALLBACKS: Self = Self(0);
    /// Records that are accepted and not yet in a batch.
    pub const STAGED: Self = Self(1);

    pub fn partition(id: usize) -> Self {
        Self(id as u32 + 2)
    }
}

/// The partitions whose memory drains, or fails to, together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Broker(usize),
    Stuck,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    /// A send that is willing to wait.
    Normal,
    /// A `try_` send, which would fail if it were held back on mere suspicion.
    Impatient,
    /// A callback or a staged record is waiting for it, so the room of such cannot come free first.
    Urgent,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Claim {
    pub account: Account,
    pub bytes: usize,
    pub priority: Priority,
}

/// Why memory cannot be had at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// The budget is used up.
    Total,
    /// The topic has had its share.
    Topic(usize),
    /// The owner has had its share.
    Owner(Owner),
    /// The broker holds as much as it can take within `delivery.timeout.ms`.
    Rate(usize),
    /// As many records are queued as `queue.buffering.max.messages` allows.
    Records,
}

/// What the sender knows of a broker's pace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Allowance {
    /// The most that it may hold, going by its measured rate.
    pub measured: Option<usize>,
    /// The most that it may hold while it has yet to show its rate.
    pub cautious: Option<usize>,
    /// The end of a pause that it has asked for. Waiting for that is no stall.
    pub throttled_until: Option<Instant>,
}

/// The queue is served in numbered rounds.
pub(super) type Round = u64;

#[derive(Default, Clone)]
pub(super) struct Share {
    used: usize,
    /// The last round in which somebody waited for it, whom nobody may overtake.
    pub awaited: Round,
    /// The last round in which some of it was given back.
    pub released: Round,
}

#[derive(Default, Clone)]
pub(super) struct Balance {
    used: usize,
    /// Its topic and owner, if it is a partition's.
    pub member: Option<(usize, Owner)>,
    /// When it was last offered memory, or some of what it waits for came free.
    pub advanced: Option<Instant>,
    /// What it waits for, if it does.
    pub shortage: Option<Shortage>,
}

#[derive(Default)]
pub(super) struct Shares {
    pub limit: usize,
    /// How many brokers the cluster has. A lone one needs no cap.
    pub broker_count: usize,
    accounts: Vec<Balance>,
    total: Share,
    /// For each topic, its partitions that are not stuck, and the bytes of those that are.
    topics: Vec<(Share, usize)>,
    brokers: Vec<(Share, Allowance)>,
    stuck: Share,
}

fn grown_to<T: Default>(all: &mut Vec<T>, index: usize) -> &mut T {
    if index >= all.len() {
        all.resize_with(index + 1, T::default);
    }
    &mut all[index]
}

impl Shares {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn used(&self) -> usize {
        self.total.used
    }

    pub fn used_by(&self, account: Account) -> usize {
        self.accounts.get(account.0 as usize).map_or(0, |balance| balance.used)
    }

    pub fn used_by_stuck(&self) -> usize {
        self.stuck.used
    }

    pub fn balance(&mut self, account: Account) -> &mut Balance {
        grown_to(&mut self.accounts, account.0 as usize)
    }

    pub fn allowance(&mut self, broker: usize) -> &mut Allowance {
        &mut grown_to(&mut self.brokers, broker).1
    }

    /// The share that a shortage is about.
    pub fn share(&mut self, shortage: Shortage) -> &mut Share {
        match shortage {
            Shortage::Total | Shortage::Records => &mut self.total,
            Shortage::Topic(topic) => &mut grown_to(&mut self.topics, topic).0,
            Shortage::Owner(Owner::Stuck) => &mut self.stuck,
            Shortage::Owner(Owner::Broker(broker)) | Shortage::Rate(broker) => {
                &mut grown_to(&mut self.brokers, broker).0
            }
        }
    }

    /// The shares that `account` counts towards, the narrowest first.
    pub fn of(&mut self, account: Account) -> impl Iterator<Item = Shortage> + use<> {
        let member = self.balance(account).member;
        let topic = member.filter(|(_, owner)| *owner != Owner::Stuck).map(|(topic, _)| Shortage::Topic(topic));
        member.map(|(_, owner)| Shortage::Owner(owner)).into_iter().chain(topic).chain([Shortage::Total])
    }

    /// Changes what `account` and each of its shares hold.
    fn change(&mut self, account: Account, change: impl Fn(usize) -> usize) {
        for shortage in self.of(account) {
            let share = self.share(shortage);
            share.used = change(share.used);
        }
        let balance = self.balance(account);
        balance.used = change(balance.used);
        if let Some((topic, Owner::Stuck)) = balance.member {
            let (_, stuck) = grown_to(&mut self.topics, topic);
            *stuck = change(*stuck);
        }
    }

    /// Takes `bytes` whether or not they are there.
    pub fn take(&mut self, account: Account, bytes: usize) {
        self.change(account, |used| used + bytes);
    }

    pub fn give_back(&mut self, account: Account, bytes: usize) {
        self.change(account, |used| used - bytes);
    }

    /// Moves a partition, with all that it holds, to another topic and owner; or with `None` out of any.
    pub fn assign(&mut self, account: Account, member: Option<(usize, Owner)>) {
        let bytes = self.balance(account).used;
        self.give_back(account, bytes);
        self.balance(account).member = member;
        self.take(account, bytes);
    }

    /// Frees the accounts at the end that nobody has any more.
    pub fn shrink(&mut self) {
        let in_use = |balance: &Balance| balance.member.is_some() || balance.used > 0;
        self.accounts.truncate(self.accounts.iter().rposition(in_use).map_or(0, |last| last + 1));
        self.accounts.shrink_to_fit();
    }

    /// The bytes that `claim` could have if no share limited it.
    pub fn free_for(&self, claim: Claim) -> usize {
        let staged = self.used_by(Account::STAGED);
        let behind = match claim.priority {
            Priority::Urgent => staged + self.used_by(Account::CALLBACKS),
            // Their topic may never come, and nothing else would come free.
            _ if staged == self.used() && claim.account != Account::STAGED => staged,
            _ => 0,
        };
        self.limit.saturating_sub(self.used() - behind)
    }

    /// What keeps `claim` out while `promised` bytes are spoken for. A share that holds nothing never does.
    pub fn shortage(&mut self, claim: Claim, promised: usize) -> Option<Shortage> {
        // The limit may have shrunk since the claim was made.
        let (bytes, free) = (claim.bytes.min(self.limit), self.free_for(claim).saturating_sub(promised));
        let left = free.saturating_sub(bytes);
        let Some((topic, owner)) = self.balance(claim.account).member else {
            let stages_more = claim.account == Account::STAGED && self.used_by(claim.account) > 0;
            let in_reserve = stages_more && left < self.limit / (TOPIC_RATIO + 1);
            return (in_reserve || bytes > free).then_some(Shortage::Total);
        };
        let held = self.share(Shortage::Owner(owner)).used;
        if held > 0 {
            if (owner == Owner::Stuck || self.broker_count > 1) && (held + bytes) / OWNER_RATIO > left {
                return Some(Shortage::Owner(owner));
            }
            if let Owner::Broker(broker) = owner {
                let Allowance { measured, cautious, .. } = *self.allowance(broker);
                let cautious = cautious.filter(|_| claim.priority == Priority::Normal);
                if measured.into_iter().chain(cautious).any(|most| held + bytes > most) {
                    return Some(Shortage::Rate(broker));
                }
            }
        }
        let (Share { used: flowing, .. }, stuck) = *grown_to(&mut self.topics, topic);
        if flowing + stuck > 0 && (flowing + bytes) / TOPIC_RATIO + stuck / STUCK_IN_TOPIC_RATIO > left {
            return Some(if owner == Owner::Stuck { Shortage::Owner(owner) } else { Shortage::Topic(topic) });
        }
        (bytes > free).then_some(Shortage::Total)
    }
}
