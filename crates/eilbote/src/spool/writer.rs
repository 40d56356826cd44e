//! The thread that appends and syncs, measures the spool's size, and carries out a close.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::buffer::Buffer;
use super::core::{POLL_INTERVAL, SpoolCore};
use super::drainer::Drainer;
use super::state::State;
use super::store::Store;
use crate::util::blocking::within;
use crate::{ErrorKind, Result};

/// Starts both of the spool's threads.
pub(super) fn start(core: &Arc<SpoolCore>, store: Store) -> Result<()> {
    let store = Arc::new(store);
    let drainer = Drainer::new(core.clone(), store.clone())?;
    let drainer = core.spawn("drainer", || drainer.run(), |_| ())?;
    let writer = Writer { core: core.clone(), store, writing: Buffer::default(), drainer: Some(drainer) };
    core.spawn("writer", || writer.run(), notify_stopped).map(drop)
}

fn notify_stopped(core: &SpoolCore) {
    core.stopped.set(());
    core.written.notify(usize::MAX);
    core.drained.notify(usize::MAX);
}

struct Writer {
    core: Arc<SpoolCore>,
    store: Arc<Store>,
    /// The buffer that callers are not filling. Empty between writes, unless the disk refused it.
    writing: Buffer,
    drainer: Option<std::thread::JoinHandle<()>>,
}

impl Writer {
    fn run(mut self) {
        while !has_written_all(&self.core.lock()) {
            self.await_due_time();
            self.write();
        }
        self.await_delivery();
    }

    fn await_due_time(&self) {
        loop {
            let wakeup = self.core.writer_wakeup.listen();
            let (mut state, now) = (self.core.lock(), Instant::now());
            if state.write_due.take_if(|due| *due <= now).is_some() {
                return;
            }
            let timeout = state.write_due.map_or(Duration::MAX, |due| due - now);
            drop(state);
            within(timeout, wakeup);
        }
    }

    fn write(&mut self) {
        let (core, store) = (&self.core, &self.store);
        let mut state = core.lock();
        if self.writing.len() == 0 {
            std::mem::swap(&mut self.writing, &mut state.buffer);
            state.stored += self.writing.len() as u64;
        }
        let needs_room = std::mem::take(&mut state.hit_size_limit) || state.disk_error.is_some();
        drop(state);

        if needs_room {
            store.delete_delivered();
        }
        let appended = self.writing.append_to(&store.log);
        // Also after a failed append: only what is synced can be drained to make room.
        let (synced, size) = (store.log.sync(), store.size());

        let mut state = core.lock();
        if let Ok(size) = size {
            state.set_size(size, self.writing.len());
        }
        state.disk_error = appended.and(synced.map(|end| state.synced = end)).err().map(super::store::failed);
        if state.disk_error.is_some() {
            core.schedule_write(&mut state, POLL_INTERVAL);
        } else if state.buffer.len() > 0 && state.write_due.is_none() {
            core.schedule_write(&mut state, Duration::ZERO);
        }
        drop(state);
        core.written.notify(usize::MAX);
    }

    /// Gives the drainer until the close's deadline, which another close may bring forward.
    fn await_delivery(&self) {
        let (core, pauses) = (&self.core, self.core.lock().pauses);
        let is_over = |state: &mut State| {
            (state.drained >= state.synced || state.pauses > pauses || is_overdue(state)).then_some(())
        };
        while within(POLL_INTERVAL, core.wait_for(&core.drained, is_over)).is_none() {}
    }
}

/// Whether the spool is closing, and has written all that it ever will.
fn has_written_all(state: &State) -> bool {
    let given_up = state.disk_error.as_ref().is_some_and(|it| it.kind() != ErrorKind::SpoolFull || is_overdue(state));
    state.closed.is_some() && (state.synced == state.accepted || given_up)
}

fn is_overdue(state: &State) -> bool {
    state.close_by.is_some_and(|time| time <= Instant::now())
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.core.stop.set(());
        if let Some(drainer) = self.drainer.take() {
            let _ = drainer.join();
        }
        self.store.delete_delivered();
        if let Ok(size) = self.store.size() {
            self.core.lock().set_size(size, 0);
        }
    }
}
