//! A proxy on loopback that passes requests on slowly, or not at all.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Takes no more connections once dropped; each one ends with its client or its broker.
pub struct SlowLink {
    pub address: String,
    line: Arc<Line>,
}

struct Line {
    per_byte: Duration,
    /// When the packets so far have passed. Each books its time here, so that connections take turns.
    free_at: Mutex<Instant>,
    /// Connections from an earlier generation are forgotten.
    generation: AtomicUsize,
    stopped: AtomicBool,
}

impl SlowLink {
    /// All connections share `bytes_per_second`.
    pub fn to(broker: SocketAddr, bytes_per_second: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (per_byte, free_at) = (Duration::from_secs(1) / bytes_per_second, Instant::now().into());
        let line = Arc::new(Line { per_byte, free_at, generation: 0.into(), stopped: false.into() });
        let link = Self { address: listener.local_addr().unwrap().to_string(), line: line.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !line.stopped.load(Ordering::Relaxed)) {
                let line = line.clone();
                thread::spawn(move || line.relay(&client, &TcpStream::connect(broker)?));
            }
        });
        link
    }

    /// Swallows all further requests on the open connections without closing them, as a load balancer does.
    pub fn forget_connections(&self) {
        self.line.generation.fetch_add(1, Ordering::Relaxed);
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        self.line.stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(&self.address);
    }
}

impl Line {
    fn relay(&self, client: &TcpStream, broker: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true).and(broker.set_nodelay(true))?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &*broker, &mut &*client).and(client.shutdown(Shutdown::Both)));
            self.trickle(client, broker).and(broker.shutdown(Shutdown::Both))
        })
    }

    fn trickle(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        let (mut packet, generation) = ([0; 1460], self.generation.load(Ordering::Relaxed));
        while let len @ 1.. = from.read(&mut packet)? {
            if self.generation.load(Ordering::Relaxed) == generation {
                thread::sleep(self.book(len));
                to.write_all(&packet[..len])?;
            }
        }
        Ok(())
    }

    /// How long it takes until `len` more bytes have passed.
    fn book(&self, len: usize) -> Duration {
        let (mut free_at, now) = (self.free_at.lock().unwrap(), Instant::now());
        *free_at = now.max(*free_at) + self.per_byte * len as u32;
        *free_at - now
    }
}
