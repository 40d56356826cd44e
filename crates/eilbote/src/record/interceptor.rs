//! Code that sees every record before it is sent, and every outcome.

use crate::{Ack, BoxError, Record, Result};

/// What an [`Interceptor`] decides about a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Pass it on, to the next interceptor and then to Kafka.
    Send,
    /// Drop it. That is no error: it ends as [`Fate::Filtered`](crate::Fate::Filtered) and is counted.
    Filter,
}

/// Sees every record before it is sent, and every outcome. Add one with
/// [`Config::interceptor`](crate::Config::interceptor).
///
/// ```
/// use eilbote::{BoxError, Interceptor, Record, Verdict};
///
/// struct Stamp;
///
/// impl Interceptor for Stamp {
///     fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
///         if record.key.is_none() {
///             return Err("every record needs a key".into());
///         }
///         record.headers.push("service", "checkout");
///         Ok(Verdict::Send)
///     }
/// }
/// ```
pub trait Interceptor: Send + Sync + 'static {
    /// Runs on the caller's thread before anything else, and may change any part of the record. An error refuses the
    /// record with [`ErrorKind::Rejected`](crate::ErrorKind::Rejected). A panic unwinds into the caller.
    fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
        let _ = record;
        Ok(Verdict::Send)
    }

    /// Runs once for each record: on the callback thread and in order per partition if the record was accepted, on
    /// the caller's thread if it was filtered or refused. Seeing a failure here does not count as reporting it.
    fn on_outcome(&self, topic: &str, outcome: &Result<Ack>) {
        let _ = (topic, outcome);
    }
}
