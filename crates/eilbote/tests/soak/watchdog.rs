//! Turning a call that does not return into a failure that names it.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(100);
/// Counting ticks rather than time forgives a machine that was suspended.
const STALL_TICKS: u32 = 60;

/// The calls that are under way, by who makes them, each with its age in ticks.
#[derive(Default)]
pub struct Watchdog(Mutex<BTreeMap<Who, (&'static str, u32)>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Round,
    Caller(u16),
}

/// Lasts as long as a call.
pub struct Watched<'a>(&'a Watchdog, Who);

impl Watchdog {
    pub fn during(&self, who: Who, call: &'static str) -> Watched<'_> {
        self.0.lock().unwrap().insert(who, (call, 0));
        Watched(self, who)
    }

    fn tick(&self) -> Result<(), String> {
        let mut calls = self.0.lock().unwrap();
        calls.values_mut().for_each(|(_, age)| *age += 1);
        match calls.iter().find(|(_, (_, age))| *age >= STALL_TICKS) {
            Some((who, (call, _))) => Err(format!("{who:?} is stalled in {call} for {:?}", TICK * STALL_TICKS)),
            None => Ok(()),
        }
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        self.0.0.lock().unwrap().remove(&self.1);
    }
}

/// Runs `round` on a thread of its own, which is left behind if it stalls.
pub fn watch<T: Send + 'static>(round: impl FnOnce(&Watchdog) -> T + Send + 'static) -> Result<T, String> {
    let (watchdog, (done, result)) = (Arc::new(Watchdog::default()), mpsc::channel());
    let shared = watchdog.clone();
    thread::spawn(move || done.send(round(&shared)).ok());
    loop {
        match result.recv_timeout(TICK) {
            Ok(output) => return Ok(output),
            Err(RecvTimeoutError::Timeout) => watchdog.tick()?,
            Err(RecvTimeoutError::Disconnected) => return Err("the round panicked".into()),
        }
    }
}
