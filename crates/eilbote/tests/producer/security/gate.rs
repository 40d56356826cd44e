//! A mock that puts TLS and SASL in front of a test cluster's only node.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use bytes::Bytes;
use eilbote_wire::frame;
use eilbote_wire::protocol::messages::api_versions_response::ApiVersion;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::{Decodable, decode_request_header_from_buffer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::*;

/// Serves each connection on a thread of its own until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), stopped: Arc::default() };
        let (stopped, serve) = (server.stopped.clone(), Arc::new(serve));
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let serve = serve.clone();
                thread::spawn(move || socket.set_nodelay(true).and_then(|()| serve(socket)));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(self.address));
    }
}

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub fn secured(socket: TcpStream, tls: Option<Arc<ServerConfig>>) -> Box<dyn Stream> {
    match tls {
        Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
        None => Box::new(socket),
    }
}

/// How the gate behaves, and what it has seen.
#[derive(Default)]
pub struct State {
    pub tls: Option<Arc<ServerConfig>>,
    /// The mechanism that it demands. It accepts every login, except as `password` and `refusals` say.
    pub mechanism: Option<&'static str>,
    /// The password or token that a login has to contain.
    pub password: Option<&'static str>,
    pub lifetime_ms: i64,
    /// A login's number, counted from 0, and the reason given.
    pub refusals: Vec<(usize, &'static str)>,
    pub logins: Vec<String>,
    pub renewals: usize,
    /// The connection of each login, counted from 0.
    pub login_connections: Vec<usize>,
    pub connections: usize,
    /// The connections that have ended.
    pub ended: Vec<usize>,
    /// Renewals that followed a login with no request in between.
    pub idle_renewals: usize,
}

pub struct Gate {
    pub cluster: TestCluster,
    pub server: Server,
    state: Arc<Mutex<State>>,
}

impl Gate {
    pub fn start(state: State) -> Self {
        let (cluster, state) = (cluster(1, 1), Arc::new(Mutex::new(state)));
        let (node, shared) = (cluster.bootstrap(), state.clone());
        let server = Server::start(move |socket| {
            let (tls, connection) = {
                let mut state = shared.lock().unwrap();
                state.connections += 1;
                (state.tls.clone(), state.connections - 1)
            };
            let result = serve(&mut *secured(socket, tls), TcpStream::connect(&node)?, &shared, connection);
            shared.lock().unwrap().ended.push(connection);
            result
        });
        Self { cluster, server, state }
    }

    /// A gate that takes no login.
    pub fn with_tls(tls: Option<Arc<ServerConfig>>) -> Self {
        Self::start(State { tls, ..State::default() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Every connection is rewritten to the gate.
    pub fn config(&self, settings: Settings) -> Config {
        let rewrite = format!("*={}", self.server.address);
        config(&self.cluster, &[&[("broker.address.rewrite", &*rewrite)], settings].concat())
    }
}

fn read_frame(stream: &mut dyn Stream) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    // Like Kafka, hang up on a TLS greeting, which reads as a huge length.
    let mut frame = vec![
        0;
        4 + Some(u32::from_be_bytes(len) as usize)
            .filter(|len| *len < 1 << 24)
            .ok_or(io::ErrorKind::InvalidData)?
    ];
    frame[..4].copy_from_slice(&len);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}

fn serve(client: &mut dyn Stream, mut node: TcpStream, state: &Mutex<State>, connection: usize) -> io::Result<()> {
    let mechanism = state.lock().unwrap().mechanism;
    // Requests since the last login; `None` while there is none.
    let mut work = mechanism.is_none().then_some(0);
    loop {
        let request = read_frame(client)?;
        let mut body = Bytes::from(request.clone()).slice(4..);
        let header = decode_request_header_from_buffer(&mut body).unwrap();
        let (version, id) = (header.request_api_version, header.correlation_id);
        let mut forward = || node.write_all(&request).and_then(|()| read_frame(&mut node));
        let reply = match (ApiKey::try_from(header.request_api_key).unwrap(), &mut work) {
            (ApiKey::ApiVersions, _) => frame::encode_response(&with_sasl(forward()?, version), version, id).unwrap(),
            (ApiKey::SaslHandshake, _) => {
                let mut state = state.lock().unwrap();
                state.renewals += usize::from(work.is_some());
                state.idle_renewals += usize::from(work.take() == Some(0));
                let asked = SaslHandshakeRequest::decode(&mut body, version).unwrap().mechanism;
                let code = mechanism.map_or(34, |ours| if *asked == *ours { 0 } else { 33 });
                let response = SaslHandshakeResponse::default().with_error_code(code);
                frame::encode_response(
                    &response.with_mechanisms(Vec::from_iter(mechanism.map(Into::into))),
                    version,
                    id,
                )
                .unwrap()
            }
            (ApiKey::SaslAuthenticate, _) => {
                let response = state
                    .lock()
                    .unwrap()
                    .judge(SaslAuthenticateRequest::decode(&mut body, version).unwrap(), connection);
                work = (response.error_code == 0).then_some(0);
                frame::encode_response(&response, version, id).unwrap()
            }
            (_, Some(work)) => forward().inspect(|_| *work += 1)?,
            (_, None) => return Ok(()),
        };
        client.write_all(&reply)?;
    }
}

fn with_sasl(reply: Vec<u8>, version: i16) -> ApiVersionsResponse {
    let mut response: ApiVersionsResponse = frame::decode_response(Bytes::from(reply).slice(4..), version).unwrap();
    let offer = |key: ApiKey, max| ApiVersion::default().with_api_key(key as i16).with_max_version(max);
    response.api_keys.splice(..0, [offer(ApiKey::SaslHandshake, 1), offer(ApiKey::SaslAuthenticate, 2)]);
    response
}

impl State {
    fn judge(&mut self, request: SaslAuthenticateRequest, connection: usize) -> SaslAuthenticateResponse {
        let login = String::from_utf8(request.auth_bytes.into()).unwrap();
        let planned = self.refusals.iter().find(|(number, _)| *number == self.logins.len()).map(|(_, reason)| *reason);
        let refusal = planned.or(self.password.is_some_and(|it| !login.contains(it)).then_some("Invalid credentials"));
        self.login_connections.push(connection);
        self.logins.push(login);
        SaslAuthenticateResponse::default()
            .with_error_code(refusal.map_or(0, |_| ResponseError::SaslAuthenticationFailed.code()))
            .with_error_message(refusal.map(Into::into))
            .with_session_lifetime_ms(self.lifetime_ms)
    }
}
