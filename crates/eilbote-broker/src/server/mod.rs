//! One node's listener. Each connection gets a thread.

mod connection;
mod reply_queue;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle, Scope};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::api::Disconnect;
use crate::cluster::Cluster;
use crate::hooks::NodeHooks;
use crate::{Error, Result, small_thread};

static NEXT_CONNECTION: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    sockets: Mutex<Sockets>,
    stopped: Condvar,
}

#[derive(Default)]
struct Sockets {
    phase: Phase,
    open: HashMap<u64, Arc<TcpStream>>,
}

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    Listening,
    Stopping,
    Stopped,
}

impl Server {
    pub fn bind(address: &str) -> Result<(TcpListener, SocketAddr)> {
        let bound = TcpListener::bind(address).and_then(|listener| listener.local_addr().map(|at| (listener, at)));
        bound.map_err(|cause| Error::Listen { address: address.into(), cause })
    }

    pub fn start(
        cluster: Arc<Cluster>,
        node: i32,
        listener: TcpListener,
        address: SocketAddr,
        hooks: Option<Arc<dyn NodeHooks>>,
    ) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let acceptor = Acceptor { cluster, node, hooks, shared: shared.clone() };
        let work = move || thread::scope(|scope| acceptor.run(listener, scope));
        let thread = thread::Builder::new().name("broker-accept".into()).spawn(work).map_err(Error::Thread)?;
        Ok(Self { address, shared, thread: Some(thread) })
    }

    pub fn connections(&self) -> usize {
        self.shared.sockets.lock().open.len()
    }

    pub fn disconnect(&self) {
        self.shared.sockets.lock().open.drain().for_each(|(_, socket)| drop(socket.shutdown(Shutdown::Both)));
    }

    /// Closes the listener and every connection. Requests that are being served run to their end.
    pub fn stop(&self) {
        let mut sockets = self.shared.sockets.lock();
        while sockets.phase != Phase::Stopped {
            sockets.phase = Phase::Stopping;
            // Only a connection wakes a thread that waits in `accept` on every system.
            let _ = TcpStream::connect_timeout(&dialable(self.address), Duration::from_millis(100));
            self.shared.stopped.wait_for(&mut sockets, Duration::from_millis(100));
        }
        drop(sockets);
        self.disconnect();
    }

    /// Waits for all threads of a stopped server.
    pub fn join(&mut self) {
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn dialable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

struct Acceptor {
    cluster: Arc<Cluster>,
    node: i32,
    hooks: Option<Arc<dyn NodeHooks>>,
    shared: Arc<Shared>,
}

impl Acceptor {
    fn run<'a>(&'a self, listener: TcpListener, scope: &'a Scope<'a, '_>) {
        loop {
            let accepted = listener.accept();
            if self.shared.sockets.lock().phase != Phase::Listening {
                break;
            }
            if let Err(error) = accepted.and_then(|(socket, _)| self.spawn(Arc::new(socket), scope)) {
                tracing::warn!(%error, "the broker refused a connection");
                // Without a free file descriptor, `accept` fails at once each time.
                thread::sleep(Duration::from_millis(10));
            }
        }
        drop(listener);
        self.shared.sockets.lock().phase = Phase::Stopped;
        self.shared.stopped.notify_all();
    }

    fn spawn<'a>(&'a self, socket: Arc<TcpStream>, scope: &'a Scope<'a, '_>) -> std::io::Result<()> {
        let mut sockets = self.shared.sockets.lock();
        let limit = self.cluster.resources.connections;
        if sockets.open.len() >= limit {
            return Err(std::io::Error::other(format!("{limit} connections are open already")));
        }
        let (id, served) = (NEXT_CONNECTION.fetch_add(1, Ordering::Relaxed), socket.clone());
        small_thread("broker-serve").spawn_scoped(scope, move || {
            // Even after a panic the client must see its connection close.
            let serve = || connection::serve(self, id, &served);
            match catch_unwind(AssertUnwindSafe(serve)) {
                // The client sees only a closed socket, so this is the one place where the cause shows.
                Ok(Err(Disconnect::Refused(reason))) => tracing::warn!("the broker closed a connection: {reason}"),
                Ok(Err(reason)) => tracing::debug!(%reason, "a connection ended"),
                Ok(Ok(())) | Err(_) => {}
            }
            self.shared.sockets.lock().open.remove(&id);
        })?;
        sockets.open.insert(id, socket);
        Ok(())
    }
}
