//! The bearer token that all connections share, and when to fetch the next.

use std::time::{Duration, Instant};

use crate::config::Secret;
use crate::{Result, Token};

/// A fetch that has taken this long no longer keeps another from starting.
const FETCH_PATIENCE: Duration = Duration::from_secs(60);
/// The least that a token's lifetime counts as, and the pause after a failed refresh.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Tokens {
    held: Option<Held>,
    fetch: Fetch,
}

struct Held {
    value: Secret,
    refresh_at: Instant,
    usable_until: Instant,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Fetch {
    #[default]
    Idle,
    Wanted,
    Since(Instant),
}

impl Tokens {
    /// Whether the token is fresh. If not, another is wanted.
    pub(super) fn prepare(&mut self) -> bool {
        let now = Instant::now();
        let is_fresh = self.held.as_ref().is_some_and(|held| now < held.refresh_at);
        if !is_fresh && !matches!(self.fetch, Fetch::Since(start) if now < start + FETCH_PATIENCE) {
            self.fetch = Fetch::Wanted;
        }
        is_fresh
    }

    /// An ageing token still serves while the next one is fetched.
    pub(super) fn usable(&mut self) -> Option<&str> {
        self.held.take_if(|held| held.usable_until <= Instant::now());
        self.prepare();
        self.held.as_ref().map(|held| &*held.value.0)
    }

    /// Returns the token that is given up.
    pub(super) fn discard(&mut self) -> Option<Secret> {
        self.held.take().map(|held| held.value)
    }

    pub(super) fn start_fetch(&mut self) -> bool {
        let is_wanted = self.fetch == Fetch::Wanted;
        if is_wanted {
            self.fetch = Fetch::Since(Instant::now());
        }
        is_wanted
    }

    /// Fails if no usable token is left.
    pub(super) fn finish_fetch(&mut self, token: Result<Token>) -> Result<()> {
        let now = Instant::now();
        self.fetch = Fetch::Idle;
        match (token, self.held.as_mut().filter(|held| now < held.usable_until)) {
            (Ok(Token { value, lifetime }), _) => {
                let lifetime = lifetime.clamp(SHORTEST_WAIT, Duration::from_millis(i32::MAX as u64));
                // Before a connection renews its login, so that the renewal gets the next token.
                let refresh_at = now + lifetime * 2 / 3;
                self.held = Some(Held { value, refresh_at, usable_until: now + lifetime.mul_f64(0.95) });
            }
            (Err(error), Some(held)) => {
                crate::util::monitor::log(move || tracing::warn!(%error, "using the old token while it lasts"));
                held.refresh_at = now + SHORTEST_WAIT;
            }
            (Err(error), None) => return Err(error),
        }
        Ok(())
    }
}
