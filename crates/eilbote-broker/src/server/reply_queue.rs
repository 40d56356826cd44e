//! Sends a connection's replies in order, each once its records are durable.
//!
//! Syncing happens on a second thread, so that the next requests are read and appended meanwhile. All that arrive
//! during one sync share the next.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Scope};

use eilbote_log::Slice;

use crate::api::Reply;
use crate::partition::sync_all;
use crate::resources::{STEP_BYTES, Transfers};
use crate::small_thread;

/// The most replies that wait for a sync before the connection stops reading.
const WAITING_REPLIES: usize = 64;

pub(super) struct ReplyQueue<'scope, 'env> {
    output: Output<'env>,
    /// The replies that the second thread has not sent yet.
    waiting: &'env AtomicUsize,
    scope: &'scope Scope<'scope, 'env>,
    /// `None` until a reply needs a sync.
    queue: Option<SyncSender<Reply>>,
}

/// Lends `work` a reply queue, and returns when all that was put into it is sent.
pub(super) fn with<T>(socket: &Arc<TcpStream>, transfers: &Transfers, work: impl FnOnce(ReplyQueue) -> T) -> T {
    let waiting = &AtomicUsize::new(0);
    thread::scope(|scope| {
        work(ReplyQueue { output: Output { socket, transfers: Some(transfers) }, waiting, scope, queue: None })
    })
}

impl ReplyQueue<'_, '_> {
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
            // After a failed sync the client gets no answer, and so knows that the records may or may not be stored.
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
    /// `None` for a reply that holds no memory permit, and has none waiting behind it.
    transfers: Option<&'a Transfers>,
}

impl Output<'_> {
    fn send(self, reply: &Reply) -> io::Result<()> {
        let len = reply.bytes.len() + reply.slices.iter().map(|(_, slice)| slice.size()).sum::<usize>();
        (0..len).step_by(STEP_BYTES).try_for_each(|at| self.step(|| self.send_part(reply, at..at + STEP_BYTES)))
    }

    /// Sends `part` of the reply's bytes on the wire, which include the records from its files.
    fn send_part(self, reply: &Reply, mut part: Range<usize>) -> io::Result<()> {
        let mut overlap_with_next = |len: usize| {
            let overlap = part.start.min(len)..part.end.min(len);
            part = part.start - overlap.start..part.end - overlap.end;
            overlap
        };
        let mut write = |bytes: &[u8], slice: Option<&Slice>| {
            (&**self.socket).write_all(&bytes[overlap_with_next(bytes.len())])?;
            slice.map_or(Ok(()), |slice| slice.send_part_to(self.socket, overlap_with_next(slice.size())))
        };
        let mut passed = 0;
        for (position, slice) in &reply.slices {
            write(&reply.bytes[passed..*position], Some(slice))?;
            passed = *position;
        }
        write(&reply.bytes[passed..], None)
    }

    fn step(self, step: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match self.transfers {
            Some(transfers) => transfers.watch(self.socket, step),
            None => step(),
        }
    }
}
