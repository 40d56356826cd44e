//! One connection: its requests are read and served in turn.

use std::io::{self, BufReader, ErrorKind, Read};
use std::net::TcpStream;

use bytes::Bytes;

use super::gate::Gate;
use super::{Acceptor, outbox};
use crate::api::{self, Hangup, Peer};
use crate::{ApiKey, limits};

/// A buffer that one large request has grown is not kept beyond this.
const KEPT_BUFFER_BYTES: usize = 8 << 20;

pub(super) fn serve(acceptor: &Acceptor, id: u64, socket: &TcpStream) -> Result<(), Hangup> {
    let Acceptor { cluster, node, shared } = acceptor;
    socket.set_nodelay(true)?;
    let (local, remote) = (socket.local_addr()?.ip(), socket.peer_addr()?.ip());
    let peer = Peer { cluster, node: *node, connection: id, local, remote };
    let (mut input, mut buffer) = (BufReader::new(socket), Vec::new());
    outbox::with(socket, |mut outbox| {
        loop {
            let frame = read_frame(&mut input, &shared.gate, buffer)?;
            // A socket that was shut down still hands out what it had received.
            if !shared.sockets.lock().open.contains_key(&id) {
                return Ok(());
            }
            outbox.put(api::serve(&peer, frame.clone())?)?;
            let kept = frame.try_into_mut().ok().filter(|buffer| buffer.capacity() <= KEPT_BUFFER_BYTES);
            buffer = kept.map(Vec::from).unwrap_or_default();
        }
    })
}

fn read_frame(input: &mut impl Read, gate: &Gate, mut buffer: Vec<u8>) -> Result<Bytes, Hangup> {
    let mut len = [0; 4];
    input.read_exact(&mut len)?;
    let len = u32::from_be_bytes(len) as usize;
    if len > limits::REQUEST_BYTES {
        return Err(Hangup::Refused(format!("a request of {len} bytes is too large; is the client using TLS?")));
    }
    // The buffer grows with what arrives, not with what the length promises.
    buffer.clear();
    while buffer.len() < len {
        let admitted = gate.admit(len - buffer.len());
        if input.take(admitted as u64).read_to_end(&mut buffer)? < admitted {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
    }
    if len > limits::OTHER_REQUEST_BYTES && !buffer.starts_with(&(ApiKey::Produce as i16).to_be_bytes()) {
        return Err(Hangup::Refused(format!("a request of {len} bytes is too large")));
    }
    Ok(buffer.into())
}
