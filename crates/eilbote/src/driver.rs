//! The threads around the [sender](crate::sender): one that drives it, one for callbacks, and compression workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use crate::accumulator::{Notice, Shared};
use crate::blocking::within;
use crate::clock::Clock;
use crate::config::Settings;
use crate::hooks::Hooks;
use crate::latch::Latch;
use crate::monitor::Monitor;
use crate::net::Network;
use crate::outcome::Report;
use crate::pace::Pace;
use crate::sender::{self, Next, SealJob, Sender};
use crate::threads::{self, GRACE, Role};
use crate::transport::Event;
use crate::{Error, ErrorKind, Result};

/// Each worker keeps a few megabytes of buffers, and eight outrun one sender thread.
const MAX_SEALERS: usize = 8;

/// Starts a producer's threads. The latch is set when they have ended.
pub(crate) fn start(settings: Settings, hooks: Hooks, monitor: &Monitor) -> Result<(Arc<Shared>, Arc<Latch<()>>)> {
    let settings = Arc::new(settings);
    let network = Network::new(settings.clone())?;
    let (shared, reports) = Shared::new(settings, hooks, Clock::System, fastrand::u64(..), network.waker());
    let sealers = Sealers::new(&shared);
    let sender = Sender::new(shared.clone(), sealers.limit)?;
    let (stopped, reporter_ended) = (Arc::new(Latch::default()), Arc::new(Latch::default()));
    let (for_reporter, ended) = (shared.clone(), reporter_ended.clone());
    let monitor = || Some(monitor.clone());
    let driver = Driver { shared: shared.clone(), reporter_ended, stopped: stopped.clone(), grace_ends: None };
    threads::spawn(Role::Reporter, monitor(), move || {
        run_reports(&for_reporter, &reports);
        ended.set(());
    })?;
    shared.timer.start()?;
    let started = threads::spawn(Role::Sender, monitor(), move || driver.run(sender, network, sealers));
    started.inspect_err(|_| shared.timer.stop())?;
    Ok((shared, stopped))
}

fn run_reports(shared: &Shared, reports: &mpsc::Receiver<Option<Report>>) {
    let mut count = 0;
    while let Ok(Some(report)) = reports.recv() {
        shared.results.run_report(report, &shared.hooks.interceptors, &mut count);
        if shared.results.flushes.is_idle() {
            // A close or a commit may be waiting for just this.
            shared.mailbox.post(Notice::Look);
        }
    }
}

struct Driver {
    shared: Arc<Shared>,
    reporter_ended: Arc<Latch<()>>,
    stopped: Arc<Latch<()>>,
    /// Until when the threads that run the user's code are waited for, all together.
    grace_ends: Option<Instant>,
}

impl Driver {
    fn run(mut self, mut sender: Sender, mut network: Network, mut sealers: Sealers) {
        // It outlives the sender, so that its last figures count the records that were abandoned.
        #[cfg(feature = "metrics")]
        let mut publisher = crate::stats::Publisher::new(self.shared.clone());
        let ended = catch_unwind(AssertUnwindSafe(|| {
            drive(
                &mut sender,
                &mut network,
                &mut sealers,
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
        let shared = self.shared.clone();
        shared.close(reason.clone());
        self.await_briefly(shared.staging.stop(reason.clone()));
        sender.abandon(reason);
    }

    fn await_briefly(&mut self, future: impl Future<Output = ()>) {
        let ends = *self.grace_ends.get_or_insert_with(|| Instant::now() + GRACE);
        within(ends.saturating_duration_since(Instant::now()), future);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.results.end_reports();
        self.await_briefly(self.reporter_ended.clone().wait());
        if let Some(monitor) = Monitor::current() {
            self.await_briefly(monitor.caught_up());
        }
        self.stopped.set(());
    }
}

fn drive(
    sender: &mut Sender,
    network: &mut Network,
    sealers: &mut Sealers,
    #[cfg(feature = "metrics")] publisher: &mut crate::stats::Publisher,
) -> std::io::Result<()> {
    let (mut events, mut pace) = (Vec::new(), Pace::default());
    let eager = sealers.shared.settings.linger.is_zero();
    while let Next::SleepUntil(deadline) = sender.turn(Instant::now(), events.drain(..), network) {
        sender.seal_jobs().for_each(|job| sealers.submit(job));
        #[cfg(feature = "metrics")]
        let deadline = crate::clock::earliest(deadline, publisher.tick(Instant::now()));
        let now = Instant::now();
        let spinning = eager && pace.spin(now);
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(now));
        network.poll(if spinning { Some(Duration::ZERO) } else { timeout }, &mut events)?;
        if eager && events.iter().any(|event| matches!(event, Event::Reply(..))) {
            pace.note(Instant::now());
        }
    }
    Ok(())
}

/// Workers that compress batches. They start as they are needed and end with the sender.
struct Sealers {
    shared: Arc<Shared>,
    jobs: mpsc::Sender<SealJob>,
    queue: Arc<Mutex<mpsc::Receiver<SealJob>>>,
    started: usize,
    limit: usize,
}

impl Sealers {
    fn new(shared: &Arc<Shared>) -> Self {
        let (jobs, queue) = mpsc::channel();
        let limit = threads::cores().min(MAX_SEALERS);
        Self { shared: shared.clone(), jobs, queue: Arc::new(Mutex::new(queue)), started: 0, limit }
    }

    fn submit(&mut self, job: SealJob) {
        if self.started < self.limit.min(job.at_once) {
            let (shared, queue) = (self.shared.clone(), self.queue.clone());
            self.started +=
                usize::from(threads::spawn(Role::Sealer, Monitor::current(), move || seal(&shared, &queue)).is_ok());
        }
        if self.started == 0 {
            self.shared.mailbox.post(Notice::Sealed(Box::new(job.skip())));
        } else {
            let _ = self.jobs.send(job);
        }
    }
}

fn seal(shared: &Shared, queue: &Mutex<mpsc::Receiver<SealJob>>) {
    let mut compressor = sender::compressor(&shared.settings).ok();
    while let Some(job) = queue.lock().ok().and_then(|queue| queue.recv().ok()) {
        // A batch that cannot be compressed goes out as it is.
        let sealed = compressor.as_mut().and_then(|it| catch_unwind(AssertUnwindSafe(|| job.run(it))).ok());
        let sealed = sealed.unwrap_or_else(|| job.skip());
        drop(job);
        shared.mailbox.post(Notice::Sealed(Box::new(sealed)));
    }
}
