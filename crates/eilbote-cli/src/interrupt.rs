//! Ctrl-C, SIGTERM and SIGHUP: the first asks to stop, the second insists.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use eilbote::Producer;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::console;
use crate::failure::{Exit, Failure, Result};

/// Signals closer together than this count as one, as when a wrapper forwards what the whole group received.
const TICK: Duration = Duration::from_millis(50);
/// How long a command that must quit gets for its report.
const LAST_WORDS: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Interrupt {
    /// The latest signal's number. The handler itself sets it, so that when Ctrl-C also ends the program that writes
    /// to us, we know before we see the end of its output, and do not take half a line for the last one.
    signal: Arc<AtomicUsize>,
    unseen: Arc<AtomicBool>,
}

impl Interrupt {
    /// From now on, the signals no longer end the process.
    pub fn catch() -> Result<Self> {
        let this = Self::default();
        let register = |signal: i32| -> io::Result<_> {
            flag::register_usize(signal, this.signal.clone(), signal as usize)?;
            flag::register(signal, this.unseen.clone())
        };
        let registered = [SIGINT, SIGTERM].into_iter().chain(hang_up()).try_for_each(|it| register(it).map(drop));
        registered.map_err(|error| Exit::Failed.because(error).about("signals"))?;
        Ok(this)
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result<()> {
        self.failure().map_or(Ok(()), Err)
    }

    /// Waits for the next signal.
    pub fn wait(&self) {
        self.wait_at_most(Duration::MAX);
    }

    /// Calls `give_up` at the second signal, or `patience` after the first. It should end whatever the command waits
    /// for; failing that, the process exits.
    pub fn insist(&self, patience: Duration, give_up: impl FnOnce() + Send + 'static) {
        let this = self.clone();
        thread::spawn(move || {
            this.wait();
            console::note(format_args!("Stopping within {patience:?}; press Ctrl-C again to quit at once."));
            this.wait_at_most(patience);
            thread::spawn(give_up);
            thread::sleep(LAST_WORDS);
            this.quit("quit while still waiting; the fate of what was under way is unknown");
        });
    }

    /// [Insists](Self::insist) by closing `producer`, which fails what is left and wakes whoever waits for it.
    pub fn close_on_insistence(&self, producer: &Producer, patience: Duration) {
        let producer = producer.clone();
        self.insist(patience, move || _ = producer.close_blocking(Duration::ZERO));
    }

    /// Ends the process on the spot.
    pub fn quit(&self, message: &str) -> ! {
        console::error(message);
        process::exit(self.failure().map_or(Exit::Unknown, |failure| failure.exit).code().into())
    }

    fn failure(&self) -> Option<Failure> {
        let signal = self.signal.load(Ordering::SeqCst) as i32;
        let name = if signal == SIGINT { Some("Ctrl-C") } else { low_level::signal_name(signal) }.unwrap_or("a signal");
        (signal != 0).then(|| Exit::Signal(signal as u8).because(format_args!("stopped by {name}")))
    }

    fn wait_at_most(&self, limit: Duration) {
        let start = Instant::now();
        while !self.unseen.load(Ordering::SeqCst) && start.elapsed() < limit {
            thread::sleep(TICK);
        }
        thread::sleep(TICK);
        self.unseen.store(false, Ordering::SeqCst);
    }
}

/// SIGHUP, unless `nohup` has us ignore it.
#[cfg(unix)]
#[allow(unsafe_code)]
fn hang_up() -> Option<i32> {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only writes the current one to it.
    let current = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current);
        current
    };
    (current.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP)
}

#[cfg(not(unix))]
fn hang_up() -> Option<i32> {
    None
}
