//! The thread that appends and syncs, keeps count of the spool's size, and sees a close through.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::buffer::Buffer;
use super::drainer::Drainer;
use super::shared::{Shared, State, TICK};
use super::store::Store;
use crate::util::blocking::within;
use crate::{ErrorKind, Result};

/// Starts both of the spool's threads.
pub(super) fn start(shared: &Arc<Shared>, store: Store) -> Result<()> {
    let store = Arc::new(store);
    let drainer = Drainer::new(shared.clone(), store.clone())?;
    let drainer = shared.spawn("drainer", || drainer.run(), |_| ())?;
    let writer = Writer { shared: shared.clone(), store, held: Buffer::default(), drainer: Some(drainer) };
    shared.spawn("writer", || writer.run(), announce_end).map(drop)
}

fn announce_end(shared: &Shared) {
    shared.stopped.set(());
    shared.written.notify(usize::MAX);
    shared.drained.notify(usize::MAX);
}

struct Writer {
    shared: Arc<Shared>,
    store: Arc<Store>,
    /// The buffer that callers are not filling. Empty between turns, unless the disk refused it.
    held: Buffer,
    drainer: Option<std::thread::JoinHandle<()>>,
}

impl Writer {
    fn run(mut self) {
        while !has_written_all(&self.shared.lock()) {
            self.await_turn();
            self.turn();
        }
        self.await_delivery();
    }

    fn await_turn(&self) {
        loop {
            let called = self.shared.called.listen();
            let (mut state, now) = (self.shared.lock(), Instant::now());
            if state.writer_due.take_if(|due| *due <= now).is_some() {
                return;
            }
            let timeout = state.writer_due.map_or(Duration::MAX, |due| due - now);
            drop(state);
            within(timeout, called);
        }
    }

    fn turn(&mut self) {
        let (shared, store) = (&self.shared, &self.store);
        let mut state = shared.lock();
        if self.held.len() == 0 {
            std::mem::swap(&mut self.held, &mut state.buffer);
            state.stored += self.held.len() as u64;
        }
        let needs_room = std::mem::take(&mut state.starved) || state.disk_trouble.is_some();
        drop(state);

        if needs_room {
            store.shed_delivered();
        }
        let appended = self.held.append_to(&store.log);
        // Also after a failed append: only what is synced can be drained to make room.
        let (synced, size) = (store.log.sync(), store.size());

        let mut state = shared.lock();
        if let Ok(size) = size {
            state.set_size(size, self.held.len());
        }
        state.disk_trouble = appended.and(synced.map(|end| state.synced = end)).err().map(super::store::failed);
        if state.disk_trouble.is_some() {
            shared.call_writer(&mut state, TICK);
        } else if state.buffer.len() > 0 && state.writer_due.is_none() {
            shared.call_writer(&mut state, Duration::ZERO);
        }
        drop(state);
        shared.written.notify(usize::MAX);
    }

    /// Gives the drainer until the close's deadline, which another close may bring forward.
    fn await_delivery(&self) {
        let (shared, pauses) = (&self.shared, self.shared.lock().pauses);
        let is_over = |state: &mut State| {
            (state.drained >= state.synced || state.pauses > pauses || is_overdue(state)).then_some(())
        };
        while within(TICK, shared.wait_for(&shared.drained, is_over)).is_none() {}
    }
}

/// Whether the spool is closing, and has written all that it ever will.
fn has_written_all(state: &State) -> bool {
    let given_up = state.disk_trouble.as_ref().is_some_and(|it| it.kind() != ErrorKind::SpoolFull || is_overdue(state));
    state.closed.is_some() && (state.synced == state.accepted || given_up)
}

fn is_overdue(state: &State) -> bool {
    state.close_by.is_some_and(|time| time <= Instant::now())
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.stop.set(());
        if let Some(drainer) = self.drainer.take() {
            let _ = drainer.join();
        }
        self.store.shed_delivered();
        if let Ok(size) = self.store.size() {
            self.shared.lock().set_size(size, 0);
        }
    }
}
