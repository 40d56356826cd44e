//! The background thread for timeouts, checkpoints and retention.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::cluster::Cluster;
use crate::{Error, Result, limits, now_ms};

const TICK: Duration = Duration::from_millis(250);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);
/// Bounds what a start after a crash reads of each partition.
const CHECKPOINT_BYTES: usize = 8 << 20;

pub(crate) struct Housekeeper(Option<(Sender<()>, JoinHandle<()>)>);

impl Housekeeper {
    /// Without a `retention_interval`, records are kept for ever.
    pub fn start(cluster: Arc<Cluster>, retention_interval: Option<Duration>) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let work = move || {
            let (mut checkpointed, mut retained) = (Instant::now(), Instant::now());
            // For a broker that keeps being killed before the first interval is over.
            cluster.topics.checkpoint(CHECKPOINT_BYTES);
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                cluster.groups.time_out(Instant::now());
                cluster.resources.evict_stalled(Instant::now());
                cluster.transactions.time_out(now_ms());
                if is_due(&mut checkpointed, CHECKPOINT_INTERVAL) {
                    cluster.topics.limit_producers(limits::PRODUCERS);
                    cluster.topics.checkpoint(CHECKPOINT_BYTES);
                }
                if retention_interval.is_some_and(|interval| is_due(&mut retained, interval)) {
                    cluster.topics.retain(now_ms());
                    cluster.transactions.forget_idle(now_ms());
                }
            }
        };
        let thread = thread::Builder::new().name("broker-chores".into()).spawn(work).map_err(Error::Thread)?;
        Ok(Self(Some((stop, thread))))
    }

    pub fn stop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Drop for Housekeeper {
    fn drop(&mut self) {
        self.stop();
    }
}

fn is_due(last: &mut Instant, interval: Duration) -> bool {
    let due = last.elapsed() >= interval;
    if due {
        *last = Instant::now();
    }
    due
}
