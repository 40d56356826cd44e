//! Sends a connection's replies in order, each once its records are durable.
//!
//! Syncing happens on a second thread, so that the next requests are read and appended meanwhile. All that arrive
//! during one sync share the next.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Scope};

use crate::api::Reply;
use crate::partition::sync_all;
use crate::resources::{STEP_BYTES, Transfers};
use crate::small_thread;

/// The most replies that wait for a sync before the connection stops reading.
const WAITING_REPLIES: usize = 64;

pub(super) struct Outbox<'scope, 'env> {
    output: Output<'env>,
    /// The replies that the second thread has not sent yet.
    waiting: &'env AtomicUsize,
    scope: &'scope Scope<'scope, 'env>,
    /// `None` until a reply needs a sync.
    queue: Option<SyncSender<Reply>>,
}

/// Lends `work` an outbox, and returns when all that was put into it is sent.
pub(super) fn with<T>(socket: &Arc<TcpStream>, transfers: &Transfers, work: impl FnOnce(Outbox) -> T) -> T {
    let waiting = &AtomicUsize::new(0);
    thread::scope(|scope| {
        work(Outbox { output: Output { socket, transfers: Some(transfers) }, waiting, scope, queue: None })
    })
}

impl Outbox<'_, '_> {
    pub fn put(&mut self, reply: Reply) -> io::Result<()> {
        if reply.unsynced.is_empty() && self.waiting.load(Ordering::Acquire) == 0 {
            let transfers = self.output.transfers.filter(|_| reply.memory.is_some());
            return Output { transfers, ..self.output }.send(&reply);
        }
        let queue = self.queue.take().map_or_else(|| self.start_thread(), Ok)?;
        self.waiting.fetch_add(1, Ordering::Relaxed);
        self.queue.insert(queue).send(reply).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn start_thread(&self) -> io::Result<SyncSender<Reply>> {
        let (queue, replies) = mpsc::sync_channel(WAITING_REPLIES);
        let (output, waiting) = (self.output, self.waiting);
        small_thread("broker-sync").spawn_scoped(self.scope, move || {
            // After a failed sync the client gets no answer, and so knows that the outcome is open.
            if sync_and_send(output, &replies, waiting).is_err() {
                let _ = output.socket.shutdown(Shutdown::Both);
            }
        })?;
        Ok(queue)
    }
}

fn sync_and_send(output: Output, replies: &Receiver<Reply>, waiting: &AtomicUsize) -> io::Result<()> {
    while let Ok(first) = replies.recv() {
        let mut group: Vec<_> = [first].into_iter().chain(replies.try_iter().take(WAITING_REPLIES)).collect();
        sync_all(group.iter_mut().flat_map(|reply| reply.unsynced.drain(..)).collect()).map_err(|error| {
            tracing::error!(%error, "the broker could not sync");
            io::Error::other(error)
        })?;
        group.iter().try_for_each(|reply| output.send(reply))?;
        waiting.fetch_sub(group.len(), Ordering::Release);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Output<'a> {
    socket: &'a Arc<TcpStream>,
    /// `None` for a reply that holds no share of the memory, and has none waiting behind it.
    transfers: Option<&'a Transfers>,
}

impl Output<'_> {
    fn send(self, reply: &Reply) -> io::Result<()> {
        let mut sent = 0;
        for (position, slice) in &reply.slices {
            self.write(&reply.bytes[sent..*position])?;
            self.step(|| slice.send_to(self.socket))?;
            sent = *position;
        }
        self.write(&reply.bytes[sent..])
    }

    fn write(self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(STEP_BYTES).try_for_each(|piece| self.step(|| (&**self.socket).write_all(piece)))
    }

    fn step(self, step: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match self.transfers {
            Some(transfers) => transfers.watch(self.socket, step),
            None => step(),
        }
    }
}
