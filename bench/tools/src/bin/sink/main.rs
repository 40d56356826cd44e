//! A Kafka endpoint that checks batches and discards them, so that the client is what is timed.
//!
//! `sink PARTITIONS DELAY_MS [PEM]` prints its loopback address, serves until standard input closes, and then prints
//! its counts. With a PEM file that holds a certificate and its key it speaks TLS, and takes no delay.

mod answers;
mod ledger;

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tools::Frames;

use crate::answers::Sink;

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (partitions, delay) = (args[0].parse().unwrap(), Duration::from_millis(args[1].parse().unwrap()));
    let tls = args.get(2).map(|pem| tls_config(pem));
    assert!(tls.is_none() || delay.is_zero(), "TLS takes no delay");
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let sink: &Sink = Box::leak(Box::new(Sink { address, partitions, ledger: Mutex::default() }));
    println!("{address}");
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let tls = tls.clone();
            thread::spawn(move || match tls {
                Some(config) => serve_tls(sink, socket, config),
                None => serve_plain(sink, socket, delay),
            });
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink())?;
    println!("{}", sink.ledger.lock().unwrap());
    Ok(())
}

#[expect(deprecated, reason = "ring builds quickly, and a sink on loopback needs no post-quantum key exchange")]
fn tls_config(pem: &str) -> Arc<ServerConfig> {
    let (certificate, key) = (CertificateDer::from_pem_file(pem).unwrap(), PrivateKeyDer::from_pem_file(pem).unwrap());
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(builder.with_single_cert(vec![certificate], key).unwrap())
}

fn serve_plain(sink: &Sink, socket: TcpStream, delay: Duration) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket.try_clone()?);
    if delay.is_zero() {
        return serve(sink, &mut reader, |_, reply| (&socket).write_all(&reply));
    }
    let (later, due) = mpsc::channel::<(Instant, BytesMut)>();
    thread::spawn(move || {
        due.into_iter().try_for_each(|(at, reply)| {
            thread::sleep(at.saturating_duration_since(Instant::now()));
            (&socket).write_all(&reply)
        })
    });
    serve(sink, &mut reader, |_, reply| later.send((Instant::now() + delay, reply)).map_err(io::Error::other))
}

fn serve_tls(sink: &Sink, socket: TcpStream, config: Arc<ServerConfig>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let socket = Buffered(BufReader::with_capacity(256 << 10, socket));
    let mut stream = StreamOwned::new(ServerConnection::new(config).unwrap(), socket);
    serve(sink, &mut stream, |stream, reply| stream.write_all(&reply))
}

fn serve<S: Read>(sink: &Sink, stream: &mut S, reply: impl Fn(&mut S, BytesMut) -> io::Result<()>) -> io::Result<()> {
    let mut frames = Frames::default();
    loop {
        let answer = sink.answer(frames.read(stream)?);
        reply(stream, answer)?;
    }
}

/// rustls reads a few KiB at a time, and a system call for each would make the sink the limit.
struct Buffered(BufReader<TcpStream>);

impl Read for Buffered {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
