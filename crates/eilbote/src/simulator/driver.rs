//! What the producer's threads do, as tasks, with the checks that hold at every turn of the sender.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::{or, pending, poll_fn};

use super::World;
use super::faults::Fault;
use super::scenario::{one_in, up_to};
use super::tasks::{self, Queue, now, sleep, sleep_until, spawn};
use crate::accumulator::{Notice, Shared};
use crate::clock::Clock;
use crate::hooks::Hooks;
use crate::latch::Latch;
use crate::outcome::Report;
use crate::producer::stager;
use crate::sender::{self, Next, Sender};
use crate::{Error, ErrorKind};

/// How many turns in a row may do nothing at all and ask for the next at once.
const IDLE_TURNS_AT_ONCE: u32 = 20;

pub struct Driver {
    pub shared: Arc<Shared>,
    pub stopped: Arc<Latch<()>>,
    pub turns: Cell<u64>,
}

/// The sender's waker.
#[derive(Default)]
struct Bell {
    rung: AtomicBool,
    sleeper: Mutex<Option<Waker>>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.rung.store(true, Ordering::Relaxed);
        self.sleeper.lock().unwrap().take().into_iter().for_each(Waker::wake);
    }
}

impl Bell {
    async fn rings(&self) {
        poll_fn(|cx| {
            *self.sleeper.lock().unwrap() = Some(cx.waker().clone());
            if self.rung.swap(false, Ordering::Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

pub fn start(world: &Rc<World>, clock: Clock) -> Rc<Driver> {
    let (settings, bell) = (world.scenario.settings.clone(), Arc::new(Bell::default()));
    let (shared, reports) = Shared::new(settings, Hooks::default(), clock, fastrand::u64(..), bell.clone().into());
    let driver = Rc::new(Driver { shared, stopped: Arc::default(), turns: Cell::new(0) });
    let shared = &driver.shared;
    spawn(drive(world.clone(), driver.clone(), bell, reports));
    spawn(stager::run(shared.clone()));
    spawn(ring(shared.clone()));
    LATE_NOTICES.set(world.scenario.shape.late_notices.then(|| Arc::downgrade(shared)));
    driver
}

thread_local!(static LATE_NOTICES: RefCell<Option<Weak<Shared>>> = const { RefCell::new(None) });

/// Holds some notices of batches back for a moment, as when a caller loses its processor just before it posts one.
pub(crate) fn delay_notice(notice: Notice, due: Instant) -> Option<Notice> {
    let shared = LATE_NOTICES.with_borrow(|shared| shared.as_ref()?.upgrade());
    let Some(shared) = shared.filter(|_| matches!(notice, Notice::Batch(..)) && one_in(4)) else { return Some(notice) };
    spawn(async move {
        sleep(up_to(Duration::from_millis(20))).await;
        shared.mailbox.post_by(notice, due);
    });
    None
}

async fn ring(shared: Arc<Shared>) {
    let bell = Arc::new(Bell::default());
    loop {
        let next = shared.timer.ring(&bell.clone().into());
        or(bell.rings(), sleep_until_or_never(next)).await;
    }
}

async fn sleep_until_or_never(time: Option<Instant>) {
    if let Some(time) = time { sleep_until(time).await } else { pending().await }
}

impl Driver {
    pub fn run(&self, main: impl Future<Output = ()>) {
        /// Dropping a producer blocks until its sender has stopped, which after a failed check it never would.
        struct Finish<'a>(&'a Latch<()>);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.set(());
                tasks::clear();
            }
        }
        let _finish = Finish(&self.stopped);
        tasks::run(main);
    }
}

async fn drive(world: Rc<World>, driver: Rc<Driver>, bell: Arc<Bell>, reports: mpsc::Receiver<Option<Report>>) {
    let (shared, network) = (&driver.shared, &world.network);
    let mut sender = Sender::new(shared.clone(), fastrand::usize(1..3)).unwrap();
    let (reporter, mut pace) = (Rc::new(Queue::default()), Pace::new());
    spawn(report(world.clone(), driver.clone(), reporter.clone()));
    loop {
        let progress = || (network.calls.get(), shared.pool.used());
        let (events, before) = (network.events.items.take(), progress());
        let had_events = !events.is_empty();
        let next = sender.turn(now(), events.into_iter(), &mut world.clone());
        driver.turns.update(|turns| turns + 1);
        let will_sleep = !matches!(next, Next::SleepUntil(Some(time)) if time <= now());
        pace.check(&world, had_events || will_sleep || progress() != before);
        world.journal.check_memory(shared);
        reports.try_iter().for_each(|report| reporter.push(report));
        sender.seal_jobs().for_each(|job| spawn(seal(shared.clone(), job)));
        let Next::SleepUntil(deadline) = next else { break };
        let alarm = sleep_until_or_never(deadline);
        let rung = async {
            bell.rings().await;
            pace.idle_turns = 0;
        };
        or(or(rung, network.events.filled()), alarm).await;
        // The thread does not always get a core at once, so news piles up and goes stale.
        if one_in(8) {
            sleep(up_to(Duration::from_millis(2))).await;
        }
    }
    network.close_all();
    let reason = Error::new(ErrorKind::Closed, "the producer closed before the broker acknowledged");
    shared.staging.stop(reason.clone()).await;
    sender.abandon(reason);
    shared.results.end_reports();
    reports.try_iter().for_each(|report| reporter.push(report));
}

async fn report(world: Rc<World>, driver: Rc<Driver>, reports: Rc<Queue<Option<Report>>>) {
    while let Some(report) = reports.pop().await {
        if world.faults.strikes(Fault::SlowCallback) {
            sleep(up_to(Duration::from_millis(20))).await;
        }
        report.run(&[], || ());
        if driver.shared.results.flushes.is_idle() {
            driver.shared.mailbox.post(Notice::Look);
        }
    }
    driver.stopped.set(());
}

/// Jobs take different times, so they come back out of order.
async fn seal(shared: Arc<Shared>, job: sender::SealJob) {
    sleep(up_to(Duration::from_millis(20))).await;
    let sealed = if one_in(20) { job.skip() } else { job.run(&mut sender::compressor(&shared.settings).unwrap()) };
    drop(job);
    shared.mailbox.post(Notice::Sealed(Box::new(sealed)));
}

/// Catches busy loops, on the spot and through the network.
struct Pace {
    idle_turns: u32,
    second: Instant,
    turns_this_second: usize,
}

impl Pace {
    fn new() -> Self {
        Self { idle_turns: 0, second: now(), turns_this_second: 0 }
    }

    fn check(&mut self, world: &World, did_something: bool) {
        self.idle_turns = if did_something { 0 } else { self.idle_turns + 1 };
        assert!(self.idle_turns <= IDLE_TURNS_AT_ONCE, "the sender spins");
        if now() >= self.second + Duration::from_secs(1) {
            (self.second, self.turns_this_second) = (now(), 0);
        }
        self.turns_this_second += 1;
        assert!(self.turns_this_second <= 1000 + 40 * world.scenario.shape.records, "the sender retries without pause");
    }
}
