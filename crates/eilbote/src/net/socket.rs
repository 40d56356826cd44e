//! A TCP socket that makes no system call whose answer it already knows.

use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use socket2::{SockRef, TcpKeepalive};

use crate::config::Settings;

/// With epoll and kqueue a short read proves that nothing is left, which saves one call per reply.
const SHORT_READ_DRAINS: bool =
    cfg!(any(target_os = "linux", target_os = "android", target_vendor = "apple", target_os = "freebsd"));

/// Under the idle limits of the common cloud load balancers.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// The system's own interval and count would take over ten minutes to give a dead connection up.
fn keepalive() -> TcpKeepalive {
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
    #[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple", target_os = "freebsd", windows))]
    let keepalive = keepalive.with_interval(Duration::from_secs(5)).with_retries(4);
    keepalive
}

pub(super) struct Socket {
    stream: TcpStream,
    pub peer: SocketAddr,
    /// Whether the peer has sent anything.
    pub heard: bool,
    readable: bool,
    writable: bool,
    /// No further event will come, so reading goes on until it reports the end.
    ending: bool,
}

impl Socket {
    /// Starts to connect.
    pub fn dial(peer: SocketAddr, settings: &Settings, registry: &Registry, token: Token) -> io::Result<Self> {
        let mut stream = TcpStream::connect(peer)?;
        let options = SockRef::from(&stream);
        settings.send_buffer.map_or(Ok(()), |size| options.set_send_buffer_size(size))?;
        settings.receive_buffer.map_or(Ok(()), |size| options.set_recv_buffer_size(size))?;
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { stream, peer, heard: false, readable: false, writable: false, ending: false })
    }

    /// Whether the connection stands by now. If so, it gets the options that not every system takes earlier.
    pub fn finish_dial(&mut self, settings: &Settings) -> io::Result<bool> {
        if let Some(error) = self.stream.take_error()? {
            return Err(error);
        }
        match self.stream.peer_addr() {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => return Ok(false),
            other => other?,
        };
        self.stream.set_nodelay(true)?;
        if settings.keepalive {
            SockRef::from(&self.stream).set_tcp_keepalive(&keepalive())?;
        }
        Ok(true)
    }

    pub fn note(&mut self, event: &Event) {
        self.ending |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable();
        self.writable |= event.is_writable();
    }
}

/// Runs a call unless it is known to block, and remembers when it does.
fn call_if_ready(ready: &mut bool, mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    while *ready {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => *ready = false,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            other => return other,
        }
    }
    Err(io::ErrorKind::WouldBlock.into())
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.readable |= self.ending;
        let len = call_if_ready(&mut self.readable, || self.stream.read(buffer))?;
        self.readable = !SHORT_READ_DRAINS || len == buffer.len();
        self.heard |= len > 0;
        Ok(len)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        // Unlike `writev` this can hold SIGPIPE back, which would kill a program that does not ignore it.
        #[cfg(any(target_os = "linux", target_os = "android"))]
        let write = || SockRef::from(&self.stream).send_vectored_with_flags(slices, libc::MSG_NOSIGNAL);
        #[cfg(not(any(target_os = "linux", target_os = "android")))]
        let write = || self.stream.write_vectored(slices);
        // The last replies on a broken connection may still wait to be read.
        call_if_ready(&mut self.writable, write)
            .inspect_err(|error| self.ending |= error.kind() != io::ErrorKind::WouldBlock)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
