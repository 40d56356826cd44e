//! Work that may block, kept off the network's thread.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::Sender;
use std::task::Waker;

use super::dial::broken;
use super::tls;
use super::transport::ConnectionId;
use crate::Token;
use crate::config::{Address, IpVersion};
use crate::error::{ErrorKind, Result};
use crate::util::monitor::Monitor;
use crate::util::threads::{self, Role};

pub(super) enum TaskResult {
    /// Where to connect, and with which certificates.
    Prepared(ConnectionId, Result<Vec<SocketAddr>>, Option<tls::Setup>),
    Token(Result<Token>),
}

pub(super) struct BlockingTasks {
    pub done: Sender<TaskResult>,
    pub waker: Waker,
}

impl BlockingTasks {
    /// Nobody waits for the thread, so a lookup that hangs cannot hold up closing.
    pub fn run(&self, task: impl FnOnce() -> TaskResult + Send + 'static) -> Result<()> {
        let (done, waker) = (self.done.clone(), self.waker.clone());
        let run = move || {
            if done.send(task()).is_ok() {
                waker.wake();
            }
        };
        let thread = threads::spawn(Role::Blocking, Monitor::current(), run);
        thread.map(drop).map_err(|error| error.with_kind(ErrorKind::Connection))
    }
}

/// Blocks, unless the host is an IP address.
pub(crate) fn resolve(address: &Address, version: Option<IpVersion>) -> Result<Vec<SocketAddr>> {
    let peers =
        (&*address.host, address.port).to_socket_addrs().map_err(|cause| broken("cannot resolve the name", cause))?;
    Ok(peers.filter(|peer| version.is_none_or(|version| peer.is_ipv4() == (version == IpVersion::V4))).collect())
}
