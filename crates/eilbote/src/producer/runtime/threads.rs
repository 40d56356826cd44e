//! The threads around the [sender](crate::sender): one that drives it, one for callbacks, and compression workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use crate::accumulator::{Accumulator, Notice};
use crate::config::{Hooks, Settings};
use crate::delivery::CallbackJob;
use crate::net::Network;
use crate::net::transport::Event;
use crate::producer::Core;
use crate::sender::{self, CompressionJob, Next, Sender};
use crate::util::blocking::within;
use crate::util::clock::Clock;
use crate::util::latch::Latch;
use crate::util::monitor::Monitor;
use crate::util::spin::Spin;
use crate::util::threads::{self, GRACE, Role};
use crate::{Error, ErrorKind, Result};

/// Each worker keeps a few megabytes of buffers, and eight outrun one sender thread.
const MAX_COMPRESSORS: usize = 8;

/// Starts a producer's threads. The latch is set when they have ended.
pub(crate) fn start(settings: Settings, hooks: Hooks, monitor: &Monitor) -> Result<(Core, Arc<Latch<()>>)> {
    let settings = Arc::new(settings);
    let network = Network::new(settings.clone())?;
    let (core, jobs) = Core::new(settings, hooks, Clock::System, fastrand::u64(..), network.waker());
    let compressors = Compressors::new(&core.accumulator);
    let sender = Sender::new(core.accumulator.clone(), core.meter.clone(), compressors.limit)?;
    let (stopped, callbacks_ended) = (Arc::new(Latch::default()), Arc::new(Latch::default()));
    let (for_callbacks, ended) = (core.clone(), callbacks_ended.clone());
    let monitor = || Some(monitor.clone());
    let driver = Driver { core: core.clone(), callbacks_ended, stopped: stopped.clone(), grace_ends: None };
    threads::spawn(Role::Callbacks, monitor(), move || {
        run_callbacks(&for_callbacks, &jobs);
        ended.set(());
    })?;
    core.timer.start()?;
    let started = threads::spawn(Role::Sender, monitor(), move || driver.run(sender, network, compressors));
    started.inspect_err(|_| core.timer.stop())?;
    Ok((core, stopped))
}

fn run_callbacks(Core { accumulator, hooks, .. }: &Core, jobs: &mpsc::Receiver<Option<CallbackJob>>) {
    let mut count = 0;
    while let Ok(Some(job)) = jobs.recv() {
        accumulator.results.run_callbacks(job, &hooks.interceptors, &mut count);
        accumulator.wake_sender_if_idle();
    }
}

struct Driver {
    core: Core,
    callbacks_ended: Arc<Latch<()>>,
    stopped: Arc<Latch<()>>,
    /// Until when the threads that run the user's code are waited for, all together.
    grace_ends: Option<Instant>,
}

impl Driver {
    fn run(mut self, mut sender: Sender, mut network: Network, mut compressors: Compressors) {
        // It outlives the sender, so that its last figures count the records that were abandoned.
        #[cfg(feature = "metrics")]
        let mut publisher = super::metrics::Publisher::new(self.core.clone());
        let ended = catch_unwind(AssertUnwindSafe(|| {
            drive(
                &mut sender,
                &mut network,
                &mut compressors,
                #[cfg(feature = "metrics")]
                &mut publisher,
            )
        }));
        drop(network);
        let crashed = |message| Error::new(ErrorKind::Crashed, message);
        let reason = match ended {
            Ok(Ok(())) => Error::new(ErrorKind::Closed, "the producer closed before the broker acknowledged"),
            Ok(Err(cause)) => crashed("the sender could not wait for its sockets").caused_by(Some(cause)),
            Err(_) => crashed("the sender panicked"),
        };
        let accumulator = self.core.accumulator.clone();
        accumulator.close(reason.clone());
        self.await_briefly(accumulator.staging.stop(reason.clone()));
        sender.abandon(reason);
    }

    fn await_briefly(&mut self, future: impl Future<Output = ()>) {
        let ends = *self.grace_ends.get_or_insert_with(|| Instant::now() + GRACE);
        within(ends.saturating_duration_since(Instant::now()), future);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.core.accumulator.results.end_callbacks();
        self.await_briefly(self.callbacks_ended.clone().wait());
        if let Some(monitor) = Monitor::current() {
            self.await_briefly(monitor.caught_up());
        }
        self.stopped.set(());
    }
}

fn drive(
    sender: &mut Sender,
    network: &mut Network,
    compressors: &mut Compressors,
    #[cfg(feature = "metrics")] publisher: &mut super::metrics::Publisher,
) -> std::io::Result<()> {
    let (mut events, mut spin) = (Vec::new(), Spin::default());
    let eager = compressors.accumulator.settings.linger.is_zero();
    while let Next::SleepUntil(deadline) = sender.turn(Instant::now(), events.drain(..), network) {
        sender.compression_jobs().for_each(|job| compressors.submit(job));
        #[cfg(feature = "metrics")]
        let deadline = crate::util::clock::earliest(deadline, publisher.tick(Instant::now()));
        let now = Instant::now();
        let spinning = eager && spin.spin(now);
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(now));
        network.poll(if spinning { Some(Duration::ZERO) } else { timeout }, &mut events)?;
        if eager && events.iter().any(|event| matches!(event, Event::Reply(..))) {
            spin.note(Instant::now());
        }
    }
    Ok(())
}

/// Workers that compress batches. They start as they are needed and end with the sender.
struct Compressors {
    accumulator: Arc<Accumulator>,
    jobs: mpsc::Sender<CompressionJob>,
    queue: Arc<Mutex<mpsc::Receiver<CompressionJob>>>,
    started: usize,
    limit: usize,
}

impl Compressors {
    fn new(accumulator: &Arc<Accumulator>) -> Self {
        let (jobs, queue) = mpsc::channel();
        let limit = threads::cores().min(MAX_COMPRESSORS);
        Self { accumulator: accumulator.clone(), jobs, queue: Arc::new(Mutex::new(queue)), started: 0, limit }
    }

    fn submit(&mut self, job: CompressionJob) {
        if self.started < self.limit.min(job.at_once) {
            let (accumulator, queue) = (self.accumulator.clone(), self.queue.clone());
            self.started += usize::from(
                threads::spawn(Role::Compressor, Monitor::current(), move || compress(&accumulator, &queue)).is_ok(),
            );
        }
        if self.started == 0 {
            self.accumulator.mailbox.post(Notice::Compressed(Box::new(job.skip())));
        } else {
            let _ = self.jobs.send(job);
        }
    }
}

fn compress(accumulator: &Accumulator, queue: &Mutex<mpsc::Receiver<CompressionJob>>) {
    let mut compressor = sender::compressor(&accumulator.settings).ok();
    while let Some(job) = queue.lock().ok().and_then(|queue| queue.recv().ok()) {
        // A batch that cannot be compressed goes out as it is.
        let compressed = compressor.as_mut().and_then(|it| catch_unwind(AssertUnwindSafe(|| job.run(it))).ok());
        let compressed = compressed.unwrap_or_else(|| job.skip());
        drop(job);
        accumulator.mailbox.post(Notice::Compressed(Box::new(compressed)));
    }
}
