//! One connection: its requests are read and served in turn.

use std::io::{self, BufReader, ErrorKind, Read};
use std::net::TcpStream;
use std::sync::Arc;

use bytes::Bytes;

use super::{Acceptor, reply_queue};
use crate::api::{self, Disconnect, Peer};
use crate::hooks::NodeHooks;
use crate::resources::STEP_BYTES;
use crate::{ApiKey, limits};

/// Up to this size a request goes into the connection's own buffer, and so never waits for memory.
const OWN_BUFFER_BYTES: usize = 64 << 10;

pub(super) fn serve(acceptor: &Acceptor, id: u64, socket: &Arc<TcpStream>) -> Result<(), Disconnect> {
    let Acceptor { cluster, node, hooks, shared } = acceptor;
    let (resources, hooks) = (&cluster.resources, hooks.as_deref());
    socket.set_nodelay(true)?;
    let (local, remote) = (socket.local_addr()?.ip(), socket.peer_addr()?.ip());
    let peer = Peer { cluster, node: *node, hooks, connection: id, local, remote };
    let (mut input, mut own) = (BufReader::new(&**socket), Vec::new());
    reply_queue::with(socket, &resources.transfers, |mut reply_queue| {
        loop {
            let len = read_len(&mut input)?;
            let (mut buffer, permit) = match len {
                0..=OWN_BUFFER_BYTES => (std::mem::take(&mut own), None),
                _ => {
                    let taken = resources.requests.take(len);
                    let (buffer, permit) =
                        taken.map_err(|_| Disconnect::Refused(format!("no memory for {len} bytes")))?;
                    (buffer, Some(permit))
                }
            };
            while buffer.len() < len {
                let end = len.min(buffer.len() + STEP_BYTES);
                let mut step = || read_until(&mut input, hooks, &mut buffer, end);
                if permit.is_some() { resources.transfers.watch(socket, step) } else { step() }?;
            }
            if len > limits::OTHER_REQUEST_BYTES && !buffer.starts_with(&(ApiKey::Produce as i16).to_be_bytes()) {
                return Err(Disconnect::Refused(format!("a request of {len} bytes is too large")));
            }
            // A socket that was shut down still hands out what it had received.
            if !shared.sockets.lock().open.contains_key(&id) {
                return Ok(());
            }
            let frame = Bytes::from(buffer);
            let reply = api::serve(&peer, frame.clone())?;
            let mut buffer = frame.try_into_mut().map(Vec::from).unwrap_or_default();
            buffer.clear();
            // Before the reply, which a client may be slow to take.
            match permit {
                Some(_permit) => resources.requests.give_back(buffer),
                None => own = buffer,
            }
            reply_queue.put(reply)?;
        }
    })
}

fn read_len(input: &mut impl Read) -> Result<usize, Disconnect> {
    let mut len = [0; 4];
    input.read_exact(&mut len)?;
    match u32::from_be_bytes(len) as usize {
        len @ 0..=limits::REQUEST_BYTES => Ok(len),
        len => Err(Disconnect::Refused(format!("a request of {len} bytes is too large; is the client using TLS?"))),
    }
}

fn read_until(
    input: &mut impl Read,
    hooks: Option<&dyn NodeHooks>,
    buffer: &mut Vec<u8>,
    end: usize,
) -> io::Result<()> {
    while buffer.len() < end {
        let wanted = end - buffer.len();
        let admitted = hooks.map_or(wanted, |hooks| hooks.before_read(wanted));
        if input.take(admitted as u64).read_to_end(buffer)? < admitted {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}
