//! Whether the cluster answers: the sender notes it here, and callers read it.

use std::time::{Duration, Instant};

use crate::stats::{Health, HealthState};
use crate::util::sync::Mutex;
use crate::{Error, ErrorKind};

/// Once somebody cares about health, the sender asks the cluster something this often.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(2);
/// Long enough for a heartbeat to find its broker gone and turn to another.
const ANSWER_LASTS: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(crate) struct Reachability {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    answered_at: Option<Instant>,
    /// Why the cluster cannot be asked at present: the last failure, or else what the first connection is waiting for.
    obstacle: Option<Error>,
    has_failed: bool,
    /// How many failures have shown that the settings are wrong, and the last of them.
    misconfigurations: u64,
    misconfiguration: Option<Error>,
    /// Why no transaction can follow.
    fatal: Option<Error>,
    asked_since: Option<Instant>,
}

impl Reachability {
    pub fn note_answer(&self, now: Instant) {
        let mut state = self.state.lock();
        (state.answered_at, state.obstacle, state.has_failed) = (Some(now), None, false);
    }

    pub fn note_connecting(&self, cause: Error) {
        self.state.lock().obstacle = Some(cause);
    }

    pub fn note_failure(&self, error: Error) {
        let mut state = self.state.lock();
        (state.obstacle, state.has_failed) = (Some(error), true);
    }

    pub fn note_misconfiguration(&self, error: Error) {
        let mut state = self.state.lock();
        (state.misconfigurations, state.misconfiguration) = (state.misconfigurations + 1, Some(error));
    }

    /// A test of whether a failure from now on shows that the settings are wrong. They may have been mended since an
    /// earlier one.
    pub fn new_misconfiguration(&self) -> impl Fn() -> Option<Error> {
        let before = self.state.lock().misconfigurations;
        move || {
            let state = self.state.lock();
            state.misconfiguration.clone().filter(|_| state.misconfigurations > before)
        }
    }

    pub fn note_fatal(&self, error: Error) {
        self.state.lock().fatal.get_or_insert(error);
    }

    pub fn obstacle(&self) -> Option<Error> {
        self.state.lock().obstacle.clone()
    }

    /// Notes that somebody cares, and returns whether that is news.
    pub fn note_interest(&self, now: Instant) -> bool {
        let mut state = self.state.lock();
        let is_news = state.asked_since.is_none();
        state.asked_since.get_or_insert(now);
        is_news
    }

    /// An answer grows stale by the caller's clock, so a sender that is stuck does not stay ready.
    pub fn health(&self, now: Instant) -> Health {
        let State { answered_at, obstacle, has_failed, fatal, asked_since, .. } = &*self.state.lock();
        let is_recent = |time: &Option<Instant>| time.is_some_and(|time| now < time + ANSWER_LASTS);
        let state = match fatal {
            Some(_) => HealthState::Closed,
            None if is_recent(answered_at) => HealthState::Ready,
            None if is_recent(asked_since) && !has_failed => HealthState::Connecting,
            None => HealthState::Unreachable,
        };
        let obstacle = obstacle.as_ref().filter(|_| *has_failed || state == HealthState::Unreachable);
        let silence = || Error::new(ErrorKind::Connection, format!("no broker has answered for {ANSWER_LASTS:?}"));
        let last_error = fatal.as_ref().or(obstacle).cloned();
        Health { state, last_error: last_error.or_else(|| (state == HealthState::Unreachable).then(silence)) }
    }
}
