//! A file that only takes up space, so that a dead letter cannot block the draining of a full disk.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use eilbote_log::storage::{Access, Storage};

use crate::{ErrorKind, Result};

const FILE: &str = "reserve";
const MAX_BYTES: u64 = 2 << 20;
/// Space is given up in doubling steps from here, since the writer takes whatever is left over.
const FIRST_STEP: u64 = 4096;

pub(super) struct Reserve {
    disk: Arc<dyn Storage>,
    path: PathBuf,
    bytes: u64,
}

impl Reserve {
    pub fn new(disk: Arc<dyn Storage>, dir: &Path, bytes: u64) -> Self {
        Self { disk, path: dir.join(FILE), bytes: bytes.min(MAX_BYTES) }
    }

    /// Takes what it lacks, as far as there is room.
    pub fn top_up(&self) {
        let _ = self.disk.open(&self.path, Access::Write).and_then(|file| {
            let size = file.size()?;
            let mut filling = vec![0; self.bytes.saturating_sub(size) as usize];
            // Some file systems store zeros in no space.
            fastrand::fill(&mut filling);
            file.write_at(size, &[&filling])
        });
    }

    /// Repeats `write` with more and more room for as long as it finds the disk full.
    pub fn spend_on(&self, write: impl Fn() -> Result<()>) -> Result<()> {
        let mut step = FIRST_STEP;
        loop {
            match write() {
                Err(error) if error.kind() == ErrorKind::SpoolFull && self.give_up(step).unwrap_or(false) => step *= 2,
                result => return result,
            }
        }
    }

    /// Whether there was anything to give.
    fn give_up(&self, bytes: u64) -> io::Result<bool> {
        let file = self.disk.open(&self.path, Access::Write)?;
        let size = file.size()?;
        file.truncate(size.saturating_sub(bytes)).and_then(|()| file.sync()).map(|()| size > 0)
    }
}
