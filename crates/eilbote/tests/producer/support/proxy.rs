//! A proxy on loopback that passes requests on slowly.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// Takes no more connections once dropped; each one ends with its client or its broker.
pub struct SlowLink {
    pub address: String,
    stopped: Arc<AtomicBool>,
}

impl SlowLink {
    /// All connections share `bytes_per_second`.
    pub fn to(broker: SocketAddr, bytes_per_second: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { address: listener.local_addr().unwrap().to_string(), stopped: Arc::default() };
        let (stopped, per_byte) =
            (link.stopped.clone(), Arc::new(Mutex::new(Duration::from_secs(1) / bytes_per_second)));
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let per_byte = per_byte.clone();
                thread::spawn(move || relay(&client, &TcpStream::connect(broker)?, &per_byte));
            }
        });
        link
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(&self.address);
    }
}

fn relay(client: &TcpStream, broker: &TcpStream, per_byte: &Mutex<Duration>) -> io::Result<()> {
    client.set_nodelay(true).and(broker.set_nodelay(true))?;
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &*broker, &mut &*client).and(client.shutdown(Shutdown::Both)));
        trickle(client, broker, per_byte).and(broker.shutdown(Shutdown::Both))
    })
}

fn trickle(mut from: &TcpStream, mut to: &TcpStream, per_byte: &Mutex<Duration>) -> io::Result<()> {
    let mut packet = [0; 1460];
    while let len @ 1.. = from.read(&mut packet)? {
        let line = per_byte.lock().unwrap();
        thread::sleep(*line * len as u32);
        to.write_all(&packet[..len])?;
    }
    Ok(())
}
