//! Outages of one node.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::Cluster;

/// What happens to a node.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// It dies without warning, and is started again.
    Kill,
    /// It stands still for so many seconds.
    Freeze(u64),
    /// It shuts down in good order, and is started again.
    Restart,
}

impl Cluster {
    /// Returns once the cluster is whole again: it is set up to survive one fault at a time.
    pub fn suffer(&mut self, fault: Fault, id: usize) -> Result<()> {
        let node = self.node(id);
        match fault {
            Fault::Kill => node.restart()?,
            Fault::Freeze(seconds) => {
                node.freeze()?;
                sleep(Duration::from_secs(seconds));
                node.thaw()?;
            }
            Fault::Restart => node.stop().and_then(|()| node.restart())?,
        }
        self.heal()
    }
}
