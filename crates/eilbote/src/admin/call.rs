//! One call's connections, deadline and retries.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use eilbote_wire::protocol::protocol::Request;

use crate::client::Connection;
use crate::config::{Address, Config, Settings};
use crate::error::{Error, Result};

/// A connection that was idle for longer is not used again, since its broker may have gone in the meantime.
const MAX_IDLE: Duration = Duration::from_secs(5);
/// After this much silence, a call that has time left tries anew.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// An attempt with less time than this would fail for that reason alone, and hide the real one.
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(250);

/// The connections that calls in quick succession share.
pub(super) struct Connections {
    settings: Arc<Settings>,
    idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Connections {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self { settings: Arc::new(config.settings()?), idle: Mutex::default() })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Connection, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, to: To<'_>) -> Option<Connection> {
        let mut idle = self.idle();
        idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        let index = match to {
            To::Any => idle.len().checked_sub(1),
            To::Broker(address) => idle.iter().position(|(connection, _)| connection.address() == address),
        };
        Some(idle.remove(index?).0)
    }
}

/// Whom a request is for.
#[derive(Clone, Copy)]
pub(super) enum To<'a> {
    Any,
    Broker(&'a Address),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retries {
    UntilTimeout,
    Never,
}

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    connections: &'a Connections,
    start: Instant,
    timeout: Duration,
    retries: Retries,
}

impl<'a> Call<'a> {
    pub fn new(connections: &'a Connections, timeout: Duration, retries: Retries) -> Self {
        Self { connections, start: Instant::now(), timeout, retries }
    }

    /// A part of this call that leaves half of the remaining time to the rest.
    pub fn first_half(&self) -> Self {
        Self { start: Instant::now(), timeout: whole_millis(self.left() / 2), ..*self }
    }

    fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.start.elapsed())
    }

    /// How long to wait for the next connection or reply.
    pub fn wait(&self) -> Duration {
        whole_millis(self.left().min(LONGEST_WAIT))
    }

    /// Lends `work` an open connection, which is kept for later only if all went well.
    pub fn connected<T>(&self, to: To<'_>, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let settings = || self.connections.settings.clone();
        let mut connection = match (self.connections.take(to), to) {
            (Some(connection), _) => connection,
            (None, To::Any) => Connection::to_any(settings(), self.wait())?,
            (None, To::Broker(address)) => Connection::to(settings(), address, self.wait())?,
        };
        connection.set_timeout(self.wait());
        let result = work(&mut connection)?;
        self.connections.idle().push((connection, Instant::now()));
        Ok(result)
    }

    pub fn ask<R: Request>(&self, to: To<'_>, request: &R, versions: RangeInclusive<i16>) -> Result<R::Response> {
        self.connected(to, |connection| connection.call(request, versions))
    }

    /// Repeats `attempt` until it succeeds, fails with an error that is not retriable, or the time is over.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut pause = Duration::from_millis(10);
        loop {
            let cause = match attempt() {
                Err(cause) if cause.is_retriable() && self.retries == Retries::UntilTimeout => cause,
                result => return result,
            };
            if self.left() < pause + SHORTEST_ATTEMPT {
                let message = format!("gave up after {:?}", self.timeout);
                return Err(Error::new(cause.kind(), message).caused_by(Some(cause)));
            }
            tracing::info!("trying again: {cause}");
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }
}

/// These times show in messages.
fn whole_millis(time: Duration) -> Duration {
    Duration::from_millis(time.as_millis().try_into().unwrap_or(u64::MAX))
}
