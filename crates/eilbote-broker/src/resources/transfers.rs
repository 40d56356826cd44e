//! The connections that hold memory from a budget while they wait for their client.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A client that does not move so many bytes within [`STALL_TIMEOUT`] has stalled.
pub(crate) const STEP_BYTES: usize = 1 << 20;
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Transfers(Mutex<Steps>);

#[derive(Default)]
struct Steps {
    under_way: HashMap<u64, (Arc<TcpStream>, Instant)>,
    begun: u64,
}

impl Transfers {
    /// Runs a `step` that reads or writes up to [`STEP_BYTES`].
    pub fn watch<T>(&self, socket: &Arc<TcpStream>, step: impl FnOnce() -> T) -> T {
        let mut steps = self.0.lock();
        let id = steps.begun;
        steps.begun += 1;
        steps.under_way.insert(id, (socket.clone(), Instant::now()));
        drop(steps);
        let done = step();
        self.0.lock().under_way.remove(&id);
        done
    }

    pub fn close_stalled(&self, now: Instant) {
        let stalled: Vec<_> =
            self.0.lock().under_way.extract_if(|_, (_, since)| now - *since > STALL_TIMEOUT).collect();
        for (_, (socket, _)) in stalled {
            tracing::warn!("the broker closed a connection: it stalled with memory that others wait for");
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}
