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
use crate::accumulator::{Accumulator, Notice};
use crate::config::Hooks;
use crate::delivery::CallbackJob;
use crate::producer::Core;
use crate::producer::append::stager;
use crate::sender::{self, Next, Sender};
use crate::util::clock::Clock;
use crate::util::latch::Latch;
use crate::{Error, ErrorKind};

/// How many turns in a row may do nothing at all and ask for the next at once.
const IDLE_TURNS_AT_ONCE: u32 = 20;

pub struct Driver {
    pub core: Core,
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
    let (core, jobs) = Core::new(settings, Hooks::default(), clock, fastrand::u64(..), bell.clone().into());
    let driver = Rc::new(Driver { core, stopped: Arc::default(), turns: Cell::new(0) });
    let core = &driver.core;
    spawn(drive(world.clone(), driver.clone(), bell, jobs));
    spawn(stager::run(core.clone()));
    spawn(ring(core.clone()));
    LATE_NOTICES.set(world.scenario.shape.late_notices.then(|| Arc::downgrade(&core.accumulator)));
    driver
}

thread_local!(static LATE_NOTICES: RefCell<Option<Weak<Accumulator>>> = const { RefCell::new(None) });

/// Holds some notices of batches back for a moment, as when a caller loses its processor just before it posts one.
pub(crate) fn delay_notice(notice: Notice, due: Instant) -> Option<Notice> {
    let accumulator = LATE_NOTICES.with_borrow(|accumulator| accumulator.as_ref()?.upgrade());
    let Some(accumulator) = accumulator.filter(|_| matches!(notice, Notice::Batch(..)) && one_in(4)) else {
        return Some(notice);
    };
    spawn(async move {
        sleep(up_to(Duration::from_millis(20))).await;
        accumulator.mailbox.post_by(notice, due);
    });
    None
}

async fn ring(core: Core) {
    let bell = Arc::new(Bell::default());
    loop {
        let next = core.timer.ring(&bell.clone().into());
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

async fn drive(world: Rc<World>, driver: Rc<Driver>, bell: Arc<Bell>, jobs: mpsc::Receiver<Option<CallbackJob>>) {
    let (accumulator, network) = (&driver.core.accumulator, &world.network);
    let mut sender = Sender::new(accumulator.clone(), driver.core.meter.clone(), fastrand::usize(1..3)).unwrap();
    let (callbacks, mut spin) = (Rc::new(Queue::default()), Spin::new());
    spawn(run_callbacks(world.clone(), driver.clone(), callbacks.clone()));
    loop {
        let progress = || (network.calls.get(), accumulator.pool.used());
        let (events, before) = (network.events.items.take(), progress());
        let had_events = !events.is_empty();
        let next = sender.turn(now(), events.into_iter(), &mut world.clone());
        driver.turns.update(|turns| turns + 1);
        let will_sleep = !matches!(next, Next::SleepUntil(Some(time)) if time <= now());
        spin.check(&world, had_events || will_sleep || progress() != before);
        world.journal.check_memory(accumulator);
        jobs.try_iter().for_each(|job| callbacks.push(job));
        sender.compression_jobs().for_each(|job| spawn(compress(accumulator.clone(), job)));
        let Next::SleepUntil(deadline) = next else { break };
        let alarm = sleep_until_or_never(deadline);
        let rung = async {
            bell.rings().await;
            spin.idle_turns = 0;
        };
        or(or(rung, network.events.filled()), alarm).await;
        // The thread does not always get a core at once, so news piles up and goes stale.
        if one_in(8) {
            sleep(up_to(Duration::from_millis(2))).await;
        }
    }
    network.close_all();
    let reason = Error::new(ErrorKind::Closed, "the producer closed before the broker acknowledged");
    accumulator.staging.stop(reason.clone()).await;
    sender.abandon(reason);
    accumulator.results.end_callbacks();
    jobs.try_iter().for_each(|job| callbacks.push(job));
}

async fn run_callbacks(world: Rc<World>, driver: Rc<Driver>, jobs: Rc<Queue<Option<CallbackJob>>>) {
    while let Some(job) = jobs.pop().await {
        if world.faults.strikes(Fault::SlowCallback) {
            sleep(up_to(Duration::from_millis(20))).await;
        }
        job.run(&[], || ());
        if driver.core.accumulator.results.flushes.is_idle() {
            driver.core.accumulator.mailbox.post(Notice::Look);
        }
    }
    driver.stopped.set(());
}

/// Jobs take different times, so they come back out of order.
async fn compress(accumulator: Arc<Accumulator>, job: sender::CompressionJob) {
    sleep(up_to(Duration::from_millis(20))).await;
    let compressed =
        if one_in(20) { job.skip() } else { job.run(&mut sender::compressor(&accumulator.settings).unwrap()) };
    drop(job);
    accumulator.mailbox.post(Notice::Compressed(Box::new(compressed)));
}

/// Catches busy loops, on the spot and through the network.
struct Spin {
    idle_turns: u32,
    second: Instant,
    turns_this_second: usize,
}

impl Spin {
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
