//! Telling what may pass from what will not, and trying again.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;

use crate::failure::{Exit, Failure, Result};

/// An attempt with less time than this would fail for that reason alone, and hide the real one.
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(250);

pub type Attempt<T> = std::result::Result<T, Trouble>;

pub enum Trouble {
    Passing(String),
    Lasting(Failure),
}

impl Trouble {
    /// Fails unless a broker's `code` about `subject` says that all is well.
    pub fn check(subject: impl Display, code: i16) -> Attempt<()> {
        let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
        let message = format!("{subject}: the broker answered {error:?} (error {code})");
        Err(match error {
            ResponseError::TopicAuthorizationFailed => {
                Exit::Failed.because(format_args!("{message}; grant the ACL to this client's principal")).into()
            }
            _ if error.is_retriable() => Self::Passing(message),
            _ => Exit::Failed.because(message).into(),
        })
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Lasting(failure)
    }
}

impl From<eilbote::Error> for Trouble {
    fn from(error: eilbote::Error) -> Self {
        let refusal = error.code().and_then(ResponseError::try_from_code);
        let lasts = error.kind().is_misconfiguration() || refusal.is_some_and(|refusal| !refusal.is_retriable());
        if lasts { Self::Lasting(error.into()) } else { Self::Passing(error.to_string()) }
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
            Err(Trouble::Lasting(failure)) => return Err(failure),
            Err(Trouble::Passing(cause)) => cause,
        };
        if left() < pause + SHORTEST_ATTEMPT {
            return Err(Exit::Failed.because(format_args!("gave up after {limit:?}: {cause}")));
        }
        tracing::info!("trying again: {cause}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}
