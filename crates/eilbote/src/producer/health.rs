//! Whether a producer can reach its cluster, also while it has nothing to send.

use std::time::Duration;

use super::runtime::Runtime;
use super::{Producer, TransactionalProducer};
use crate::accumulator::Notice;
use crate::util::blocking::block_on;
use crate::{Error, ErrorKind, Health, HealthState, Result};

/// How often [`Producer::ready`] looks.
const POLL: Duration = Duration::from_millis(10);

impl Runtime {
    fn health(&self) -> Health {
        let open = self.unless_forked().and_then(|it| it.results.flushes.ensure_open().map(|()| it));
        match open {
            Err(error) => {
                Health { state: HealthState::Closed, last_error: (error.kind() != ErrorKind::Closed).then_some(error) }
            }
            Ok(accumulator) => {
                let (reachability, now) = (&accumulator.metadata.reachability, accumulator.clock.now());
                if reachability.note_interest(now) {
                    accumulator.mailbox.post(Notice::StartHeartbeats);
                }
                reachability.health(now)
            }
        }
    }

    async fn ready(&self) -> Result<()> {
        let accumulator = self.unless_forked()?;
        let patience = accumulator.settings.max_block.duration();
        let deadline = accumulator.clock.now() + patience;
        let misconfiguration = accumulator.metadata.reachability.new_misconfiguration();
        loop {
            accumulator.results.flushes.ensure_open()?;
            match self.health() {
                Health { state: HealthState::Ready, .. } => return Ok(()),
                Health { state: HealthState::Closed, last_error: Some(error) } => return Err(error),
                _ if accumulator.clock.now() >= deadline => {
                    let error = Error::new(ErrorKind::Connection, format!("no broker answered within {patience:?}"));
                    return Err(error.caused_by(accumulator.metadata.reachability.obstacle()));
                }
                _ => self.pause(POLL).await,
            }
            misconfiguration().map_or(Ok(()), Err)?;
        }
    }
}

impl Producer {
    /// Whether the cluster answers, for a readiness probe. It never waits.
    ///
    /// From the first call on, the producer connects and sends one small request every two seconds, so that the answer
    /// is true while it is idle too. A cluster that answers may still refuse a topic or lack a leader, which shows in
    /// the records' results.
    pub fn health(&self) -> Health {
        self.0.health()
    }

    /// Waits until [`health`](Self::health) is ready, for at most `max.block.ms`. A wrong password or certificate fails
    /// it at once.
    pub async fn ready(&self) -> Result<()> {
        self.0.ready().await
    }

    /// [`ready`](Self::ready) for code that is not async.
    pub fn ready_blocking(&self) -> Result<()> {
        block_on(self.ready())
    }
}

impl TransactionalProducer {
    /// Like [`Producer::health`]. A producer that is fenced counts as closed.
    pub fn health(&self) -> Health {
        self.runtime().health()
    }

    /// Like [`Producer::ready`].
    pub async fn ready(&self) -> Result<()> {
        self.runtime().ready().await
    }

    /// [`ready`](Self::ready) for code that is not async.
    pub fn ready_blocking(&self) -> Result<()> {
        block_on(self.ready())
    }
}
