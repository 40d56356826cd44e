//! One connection: requests are served in turn, and replies leave in the same order.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use bytes::Bytes;

use super::gate::Gate;
use crate::api::{self, Hangup, Peer, Reply};
use crate::cluster::Cluster;
use crate::partition::sync_all;
use crate::{ApiKey, limits};

/// The most pipelined requests that share one sync, which bounds how long the first of them waits.
const REPLIES_PER_SYNC: usize = 64;
/// A buffer that one large request has grown is not kept beyond this.
const KEPT_BUFFER_BYTES: usize = 8 << 20;

pub(super) fn serve(cluster: &Cluster, node: i32, id: u64, socket: &TcpStream, gate: &Gate) -> Result<(), Hangup> {
    socket.set_nodelay(true)?;
    let peer =
        Peer { cluster, node, connection: id, local: socket.local_addr()?.ip(), remote: socket.peer_addr()?.ip() };
    let mut connection =
        Connection { socket, input: BufReader::new(socket), gate, buffer: Vec::new(), replies: Vec::new() };
    loop {
        if let Err(hangup) = connection.serve_one(&peer) {
            // The requests before the bad one have their answers.
            return connection.flush().and(Err(hangup));
        }
    }
}

struct Connection<'a> {
    socket: &'a TcpStream,
    input: BufReader<&'a TcpStream>,
    gate: &'a Gate,
    buffer: Vec<u8>,
    /// Replies that wait for a sync.
    replies: Vec<Reply>,
}

impl Connection<'_> {
    fn serve_one(&mut self, peer: &Peer) -> Result<(), Hangup> {
        let frame = self.read_frame()?;
        if !is_produce(&frame) {
            // Anything else may wait for a long time.
            self.flush()?;
        }
        let reply = api::serve(peer, frame.clone())?;
        let kept = frame.try_into_mut().ok().filter(|buffer| buffer.capacity() <= KEPT_BUFFER_BYTES);
        self.buffer = kept.map(Vec::from).unwrap_or_default();

        let can_wait = !reply.unsynced.is_empty() && self.replies.len() < REPLIES_PER_SYNC;
        self.replies.push(reply);
        if can_wait && self.has_input()? { Ok(()) } else { self.flush() }
    }

    fn read_frame(&mut self) -> Result<Bytes, Hangup> {
        let mut len = [0; 4];
        self.input.read_exact(&mut len)?;
        let len = u32::from_be_bytes(len) as usize;
        if len > limits::REQUEST_BYTES {
            return Err(Hangup::Refused(format!("a request of {len} bytes is too large; is the client using TLS?")));
        }
        // The buffer grows with what arrives, not with what the length promises.
        self.buffer.clear();
        while self.buffer.len() < len {
            let admitted = self.gate.admit(len - self.buffer.len());
            if self.input.by_ref().take(admitted as u64).read_to_end(&mut self.buffer)? < admitted {
                return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
            }
        }
        if len > limits::OTHER_REQUEST_BYTES && !is_produce(&self.buffer) {
            return Err(Hangup::Refused(format!("a request of {len} bytes is too large")));
        }
        Ok(std::mem::take(&mut self.buffer).into())
    }

    /// Whether the client has begun to send another request.
    fn has_input(&mut self) -> io::Result<bool> {
        if self.input.buffer().is_empty() {
            self.socket.set_nonblocking(true)?;
            // Any error but "nothing yet" comes again at the next read.
            let _ = self.input.fill_buf();
            self.socket.set_nonblocking(false)?;
        }
        Ok(!self.input.buffer().is_empty())
    }

    /// Sends the waiting replies. If their sync fails, the client gets none and knows that the outcome is open.
    fn flush(&mut self) -> Result<(), Hangup> {
        let mut replies = std::mem::take(&mut self.replies);
        let unsynced: Vec<_> = replies.iter_mut().flat_map(|reply| reply.unsynced.drain(..)).collect();
        sync_all(&unsynced).map_err(|error| {
            tracing::error!(%error, "the broker could not sync");
            Hangup::Refused(error.to_string())
        })?;
        for reply in replies {
            let mut sent = 0;
            for (position, slice) in &reply.slices {
                self.socket.write_all(&reply.bytes[sent..*position])?;
                slice.send_to(self.socket)?;
                sent = *position;
            }
            self.socket.write_all(&reply.bytes[sent..])?;
        }
        Ok(())
    }
}

fn is_produce(frame: &[u8]) -> bool {
    frame.starts_with(&(ApiKey::Produce as i16).to_be_bytes())
}
