//! Frames in and out of one socket, through TLS if there is any.

use std::io::{self, Read, Write};

use bytes::{Bytes, BytesMut};
use eilbote_wire::frame;

use super::outbox::{Origin, Outbox};
use super::socket::Socket;
use super::tls;
use crate::error::{Error, ErrorKind, Result};

/// Why a connection cannot be read or written any more.
pub(super) enum Break {
    /// The peer closed or reset the connection, or the system gave it up.
    Hangup(io::Error),
    /// The peer answered plaintext with a TLS record.
    SpeaksTls,
    /// Anything else, which no other greeting or address would mend.
    Fault(Error),
}

impl From<io::Error> for Break {
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(Self::Hangup, Self::Fault)
    }
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

pub(super) struct Framed {
    pub socket: Socket,
    pub encryption: Option<tls::Encryption>,
    pub outbox: Outbox,
    inbox: BytesMut,
    /// Frames that have left, minus the replies that came. A peer cannot make us queue more replies than that.
    replies_due: u64,
}

impl Framed {
    pub fn new(socket: Socket, encryption: Option<tls::Encryption>) -> Self {
        Self { socket, encryption, outbox: Outbox::default(), inbox: BytesMut::new(), replies_due: 0 }
    }

    /// Writes until the socket is full, and calls `on_written` for each of the caller's frames that has left.
    pub fn write(&mut self, mut on_written: impl FnMut()) -> Result<(), Break> {
        loop {
            let written = match &mut self.encryption {
                Some(encryption) => {
                    let mut stream = encryption.over(&mut self.socket);
                    stream.flush().and_then(|()| self.outbox.write_next(&mut stream))
                }
                None => self.outbox.write_next(&mut self.socket),
            };
            let Some(origin) = unless_blocked(written)?.flatten() else { return Ok(()) };
            self.replies_due += 1;
            if origin == Origin::Caller {
                on_written();
            }
        }
    }

    /// The next reply of at most `limit` bytes, if all of it is there.
    pub fn read(&mut self, limit: usize, scratch: &mut [u8]) -> Result<Option<Bytes>, Break> {
        loop {
            if let Some(reply) = frame::take(&mut self.inbox, limit).map_err(|_| overlong(&self.inbox, limit))? {
                self.replies_due = self.replies_due.checked_sub(1).ok_or_else(|| not_kafka("a reply to no request"))?;
                return Ok(Some(reply));
            }
            let read = match &mut self.encryption {
                Some(encryption) => encryption.over(&mut self.socket).read(scratch),
                None => self.socket.read(scratch),
            };
            match unless_blocked(read)? {
                None => return Ok(None),
                Some(0) if self.inbox.is_empty() => return Err(closed("the broker closed the connection")),
                Some(0) => return Err(closed("the broker closed the connection in the middle of a reply")),
                Some(len) => self.inbox.extend_from_slice(&scratch[..len]),
            }
        }
    }
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

fn closed(message: &str) -> Break {
    Break::Hangup(io::Error::new(io::ErrorKind::UnexpectedEof, message))
}

pub(super) fn not_kafka(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, format!("the answer does not follow Kafka's protocol: {what}"))
}

/// Another protocol's first bytes read as a huge length.
fn overlong(bytes: &[u8], limit: usize) -> Break {
    let wrong_port = |protocol| {
        let message = format!("this port speaks {protocol}, not Kafka's protocol; check the port number");
        Error::new(ErrorKind::Unsupported, message).into()
    };
    match bytes {
        [0x15 | 0x16, 3, 0..=4, ..] => Break::SpeaksTls,
        [b'H', b'T', b'T', b'P', ..] => wrong_port("HTTP"),
        [b'S', b'S', b'H', b'-', ..] => wrong_port("SSH"),
        _ => {
            let len = bytes.first_chunk().map_or(0, |len| u32::from_be_bytes(*len));
            not_kafka(format_args!("a reply of {len} bytes is over the limit of {limit}")).into()
        }
    }
}
