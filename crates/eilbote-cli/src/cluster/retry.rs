//! Telling retriable errors from fatal ones, and trying again.

use std::thread;
use std::time::{Duration, Instant};

use crate::failure::{Exit, Failure, Result};

/// An attempt with less time than this would fail for that reason alone, and hide the real one.
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(250);

pub type Attempt<T> = std::result::Result<T, AttemptError>;

pub enum AttemptError {
    Retriable(String),
    Fatal(Failure),
}

impl From<Failure> for AttemptError {
    fn from(failure: Failure) -> Self {
        Self::Fatal(failure)
    }
}

impl From<eilbote::Error> for AttemptError {
    fn from(error: eilbote::Error) -> Self {
        if error.is_retriable() { Self::Retriable(error.to_string()) } else { Self::Fatal(error.into()) }
    }
}

/// Repeats `attempt`, which is told how much time is left, until it succeeds or `limit` has passed.
pub fn retry<T>(limit: Duration, mut attempt: impl FnMut(Duration) -> Attempt<T>) -> Result<T> {
    let start = Instant::now();
    let left = || limit.saturating_sub(start.elapsed());
    let mut pause = Duration::from_millis(10);
    loop {
        let cause = match attempt(left()) {
            Ok(value) => return Ok(value),
            Err(AttemptError::Fatal(failure)) => return Err(failure),
            Err(AttemptError::Retriable(cause)) => cause,
        };
        if left() < pause + SHORTEST_ATTEMPT {
            return Err(Exit::Failed.because(format_args!("gave up after {limit:?}: {cause}")));
        }
        tracing::info!("trying again: {cause}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}
