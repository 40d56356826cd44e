//! What goes wrong. A seed picks a few kinds of fault; each has an end, and after a while no new one begins.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::World;
use super::scenario::{Scenario, Speed, one_in, pick, up_to};
use super::tasks::{self, now, sleep, sleep_until};

const HOUR: i64 = 3_600_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    // These strike one connection or request.
    RefusedConnection,
    RefusedLogin,
    LostRequest,
    LostReply,
    /// The connection goes silent without closing.
    BlackHole,
    /// A request is held up on the way, often until long after its connection has closed.
    LateRequest,
    GarbledReply,
    Throttle,
    PassingError,
    ErrorAfterAppend,
    FinalError,
    /// The broker claims to expect another sequence number, epoch or id.
    ProducerError,
    SlowCallback,
    /// The application polls a send once, and not again for a while.
    LeftSend,
    // These happen to the cluster.
    LeaderMove,
    Stall,
    SlowLink,
    StaleMetadata,
    NewAddress,
    MorePartitions,
    ClockJump,
    CoordinatorMove,
    Upgrade,
    /// A broker is down for a while, and then remembers one batch per producer.
    Restart,
    /// Partitions forget their producers.
    Amnesia,
    RecreatedTopic,
    /// Another producer takes over the transactional id.
    Rival,
}

use Fault::*;

const ON_REQUESTS: &[Fault] = &[
    RefusedConnection,
    RefusedLogin,
    LostRequest,
    LostReply,
    BlackHole,
    LateRequest,
    GarbledReply,
    Throttle,
    PassingError,
    ErrorAfterAppend,
    FinalError,
    ProducerError,
    SlowCallback,
    LeftSend,
];
const ON_CLUSTER: &[Fault] = &[
    LeaderMove,
    Stall,
    SlowLink,
    StaleMetadata,
    NewAddress,
    MorePartitions,
    ClockJump,
    CoordinatorMove,
    Upgrade,
    Restart,
    Amnesia,
    RecreatedTopic,
    Rival,
];

pub struct Faults {
    mix: Vec<Fault>,
    /// One in so many chances for a fault is taken.
    rarity: u32,
    longest: Duration,
    /// No fault begins after this.
    stop_at: Cell<Instant>,
    /// When all that have begun are over.
    over_at: Cell<Instant>,
    /// Those that have struck, and for how long.
    history: RefCell<Vec<(Fault, Range<Instant>)>>,
}

impl Faults {
    pub fn random(scenario: &Scenario) -> Self {
        let odds = pick(&[2, 4, 4, 8, 16]);
        let is_healthy = one_in(if scenario.shape.speed == Speed::Fast { 8 } else { 2 });
        let mix: Vec<_> =
            ON_REQUESTS.iter().chain(ON_CLUSTER).copied().filter(|_| !is_healthy && one_in(odds)).collect();
        let (rarity, longest) = (pick(&[5, 15, 15, 50]), scenario.settings.request_timeout * pick(&[1, 3, 5]));
        tracing::info!(?mix, rarity, ?longest);
        let stop_at = now() + 4 * longest + scenario.shape.longest_pause * scenario.shape.records as u32;
        Self { mix, rarity, longest, stop_at: stop_at.into(), over_at: now().into(), history: RefCell::default() }
    }

    /// Whether `fault` strikes at this chance.
    pub fn strikes(&self, fault: Fault) -> bool {
        let strikes = self.mix.contains(&fault) && now() < self.stop_at.get() && one_in(self.rarity);
        if strikes {
            tracing::info!("fault: {fault:?}");
            self.note(fault);
        }
        strikes
    }

    fn note(&self, fault: Fault) {
        self.history.borrow_mut().push((fault, now()..now()));
    }

    /// When the fault that has just struck ends.
    pub fn end(&self) -> Instant {
        let end = now() + up_to(self.longest);
        self.history.borrow_mut().last_mut().unwrap().1.end = end;
        self.over_at.set(self.over_at.get().max(end));
        end
    }

    pub fn struck_before(&self, time: Instant, is_meant: impl Fn(Fault) -> bool) -> bool {
        self.history.borrow().iter().any(|(fault, span)| is_meant(*fault) && span.start <= time)
    }

    /// Whether any was at work during `time`, or ended less than `aftermath` before.
    pub fn was_felt(&self, time: Range<Instant>, aftermath: Duration) -> bool {
        self.history.borrow().iter().any(|(_, span)| span.start <= time.end && span.end + aftermath >= time.start)
    }

    /// Lets no more faults begin, and waits for the end of those under way.
    pub async fn stop(&self) {
        self.stop_at.set(now());
        sleep_until(self.over_at.get()).await;
    }
}

/// Does things to the cluster, at about the pace of the traffic and then ever more seldom.
pub async fn disturb(world: Rc<World>) {
    let (faults, shape) = (&world.faults, &world.scenario.shape);
    let kinds: Vec<_> = faults.mix.iter().copied().filter(|fault| ON_CLUSTER.contains(fault)).collect();
    while let Some(&fault) = fastrand::choice(&kinds) {
        sleep(up_to((shape.longest_pause + shape.latency) * faults.rarity + tasks::elapsed())).await;
        if now() >= faults.stop_at.get() {
            return;
        }
        strike(&world, fault);
    }
}

fn strike(world: &Rc<World>, fault: Fault) {
    world.faults.note(fault);
    let (mut cluster, until) = (world.cluster.borrow_mut(), world.faults.end());
    let node = fastrand::usize(..cluster.nodes.len());
    tracing::info!(node, "fault: {fault:?} for {:?}", until - now());
    match fault {
        LeaderMove => cluster.move_a_leader(if one_in(3) { until } else { now() }),
        Stall => {
            cluster.nodes[node].stalled_until = until;
            if one_in(2) {
                cluster.fail_over(node);
            }
        }
        SlowLink => cluster.nodes[node].slow_until = until,
        StaleMetadata => cluster.freeze_view(node, until),
        NewAddress => {
            cluster.give_address_away(node);
            world.network.reset_node(node);
        }
        MorePartitions => cluster.add_a_partition(),
        ClockJump => tasks::shift_wall_clock(pick(&[-HOUR, HOUR])),
        CoordinatorMove => cluster.coordinator.move_to(node, until),
        Upgrade => cluster.upgrade_transactions(),
        Restart => {
            cluster.restart(node, until);
            world.network.reset_node(node);
        }
        Amnesia => cluster.logs.iter_mut().filter(|_| one_in(2)).for_each(|log| log.forget()),
        RecreatedTopic => cluster.recreate_a_topic(until),
        Rival if one_in(4) => cluster.coordinator.admit_rival(),
        _ => {}
    }
}
