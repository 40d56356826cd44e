//! Connections: each is one task that writes frames to a socket and one that is the broker's end.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::World;
use super::cluster::{Peer, QUOTA_BURST, Response};
use super::faults::Fault;
use super::scenario::{Speed, one_in, pick, up_to};
use super::tasks::{Queue, now, sleep, sleep_until, spawn};
use crate::config::Address;
use crate::net::transport::{ConnectionId, Event, Frame, Transport};
use crate::{Error, ErrorKind};

/// Bytes per second.
const FAST: f64 = 100e6;
const SLOW: f64 = 8e3;
/// The connections on a thin link take turns with this many bytes.
const PACKET: usize = 4096;

#[derive(Default)]
pub struct Network {
    /// The bytes that thin links have taken.
    carried: Cell<usize>,
    pub events: Queue<Event>,
    connections: RefCell<BTreeMap<ConnectionId, Rc<Connection>>>,
    /// How often the sender has called.
    pub calls: Cell<u64>,
}

struct Connection {
    id: ConnectionId,
    peer: Peer,
    open: Cell<bool>,
    /// Frames that the socket has not taken in full. They hold their buffers, as they do in the real transport.
    outbox: Queue<Frame>,
    written: Cell<u64>,
    /// When the sender handed over each request that has yet to arrive.
    sent_at: RefCell<VecDeque<Instant>>,
    /// Requests on their way, each with when it arrives.
    wire: Queue<(Instant, Bytes)>,
    socket_buffer: usize,
    unread: Cell<usize>,
}

impl Connection {
    fn shut(&self) -> bool {
        self.outbox.items.take();
        self.open.replace(false)
    }
}

impl Network {
    fn fail(&self, connection: &Connection, kind: ErrorKind) {
        if connection.shut() {
            tracing::info!("connection {} breaks", connection.id.number);
            self.events.push(Event::Closed(connection.id, Error::new(kind, "the connection broke")));
        }
    }

    fn reset(&self, connection: &Connection) {
        self.fail(connection, ErrorKind::Connection);
    }

    fn tell(&self, connection: &Connection, event: Event) {
        if connection.open.get() {
            self.events.push(event);
        }
    }

    pub fn reset_node(&self, node: usize) {
        self.connections.borrow().values().filter(|it| it.peer == Peer::Node(node)).for_each(|it| self.reset(it));
    }

    /// As when the sender's thread ends.
    pub fn close_all(&self) {
        for connection in self.connections.take().values() {
            connection.shut();
        }
    }
}

impl Transport for Rc<World> {
    fn connect(&mut self, id: ConnectionId, address: &Address) {
        let peer = self.cluster.borrow().resolve(address);
        tracing::info!("connection {} to {peer:?}", id.number);
        let connection = Rc::new(Connection {
            id,
            peer,
            open: true.into(),
            outbox: Queue::default(),
            written: 0.into(),
            sent_at: RefCell::default(),
            wire: Queue::default(),
            socket_buffer: pick(&[100, 4_000, 64_000]),
            unread: 0.into(),
        });
        self.network.calls.update(|calls| calls + 1);
        self.network.connections.borrow_mut().insert(id, connection.clone());
        spawn(open(self.clone(), connection));
    }

    fn send(&mut self, id: ConnectionId, frame: Frame) {
        self.network.calls.update(|calls| calls + 1);
        let connection = &self.network.connections.borrow()[&id];
        if connection.open.get() {
            connection.outbox.push(frame);
            connection.sent_at.borrow_mut().push_back(now());
        }
    }

    fn close(&mut self, id: ConnectionId) -> u64 {
        tracing::info!("connection {} is closed", id.number);
        self.network.calls.update(|calls| calls + 1);
        self.network.connections.borrow_mut().remove(&id).map_or(0, |connection| {
            connection.shut();
            connection.written.get()
        })
    }
}

impl World {
    async fn travel(&self) {
        sleep(self.scenario.shape.latency / 2 + up_to(self.scenario.shape.latency)).await;
    }

    async fn thaw(&self, peer: Peer) {
        let stalled_until = || self.cluster.borrow().node(peer).map(|node| node.stalled_until);
        while let Some(time) = stalled_until().filter(|time| *time > now()) {
            sleep_until(time).await;
        }
    }

    /// Carries a request over a thin link, and returns whether its connection has lasted.
    async fn carry(&self, connection: &Connection, len: usize) -> bool {
        let (Speed::ThinLink(rate), Peer::Node(node)) = (self.scenario.shape.speed, connection.peer) else {
            return true;
        };
        let carried = self.network.carried.replace(self.network.carried.get() + len);
        for start in (self.scenario.shape.burst.saturating_sub(carried)..len).step_by(PACKET) {
            if !connection.open.get() {
                return false;
            }
            let time = Duration::from_secs_f64(PACKET.min(len - start) as f64 / rate);
            let free_at = now().max(self.cluster.borrow().nodes[node].link_free_at) + time;
            self.cluster.borrow_mut().nodes[node].link_free_at = free_at;
            sleep_until(free_at).await;
        }
        true
    }

    fn is_down(&self, peer: Peer) -> bool {
        self.cluster.borrow().node(peer).is_some_and(|node| node.down_until > now())
    }
}

async fn open(world: Rc<World>, connection: Rc<Connection>) {
    world.travel().await;
    world.thaw(connection.peer).await;
    if world.is_down(connection.peer) || world.faults.strikes(Fault::RefusedConnection) {
        world.network.reset(&connection);
    } else if world.faults.strikes(Fault::RefusedLogin) {
        world.network.fail(&connection, ErrorKind::Authentication);
    } else if world.faults.strikes(Fault::BlackHole) {
        sleep_until(world.faults.end()).await;
        world.network.reset(&connection);
    } else {
        world.network.tell(&connection, Event::Open(connection.id, world.cluster.borrow().versions()));
        spawn(serve(world.clone(), connection.clone()));
        write(&world, &connection).await;
    }
}

async fn write(world: &World, connection: &Connection) {
    let mut clear_at = now();
    loop {
        connection.outbox.filled().await;
        let len: usize = connection.outbox.items.borrow()[0].slices().map(<[u8]>::len).sum();
        let slow = world.cluster.borrow().node(connection.peer).is_some_and(|node| node.slow_until > now());
        let time_for = |bytes: usize| Duration::from_secs_f64(bytes as f64 / if slow { SLOW } else { FAST });
        clear_at = clear_at.max(now()) + time_for(len);
        if clear_at > now() + time_for(connection.socket_buffer) {
            sleep_until(clear_at - time_for(connection.socket_buffer)).await;
        }
        if connection.unread.get() + len > connection.socket_buffer {
            world.thaw(connection.peer).await;
        }
        // A frame that is cut off by a close never becomes a request.
        let Some(frame) = connection.outbox.items.borrow_mut().pop_front() else { return };
        let bytes = Bytes::from(frame.slices().collect::<Vec<_>>().concat());
        assert_eq!(bytes[..4], (len as u32 - 4).to_be_bytes(), "a frame has the wrong length");
        connection.written.update(|count| count + 1);
        connection.unread.update(|unread| unread + len);
        connection.wire.push((clear_at + world.scenario.shape.latency / 2, bytes));
        world.network.tell(connection, Event::Written(connection.id));
    }
}

/// A broker takes a connection's requests in turn, and goes on with those it has after the client has gone.
async fn serve(world: Rc<World>, connection: Rc<Connection>) {
    let (network, faults) = (&world.network, &world.faults);
    loop {
        let (arrival, request) = connection.wire.pop().await;
        sleep_until(arrival).await;
        if !world.carry(&connection, request.len()).await {
            return;
        }
        if faults.strikes(Fault::LateRequest) {
            if one_in(2) {
                network.reset(&connection);
            }
            sleep_until(faults.end()).await;
        }
        world.thaw(connection.peer).await;
        connection.unread.update(|unread| unread - request.len());
        if world.is_down(connection.peer) || faults.strikes(Fault::LostRequest) || !connection.open.get() && one_in(4) {
            return network.reset(&connection);
        }
        tracing::info!("connection {} delivers a request", connection.id.number);
        world.journal.request_sent_at.set(connection.sent_at.borrow_mut().pop_front());
        let response = world.cluster.borrow_mut().handle(&world, connection.peer, request.slice(4..));
        if faults.strikes(Fault::BlackHole) {
            sleep_until(faults.end()).await;
            return network.reset(&connection);
        }
        let is_produce = request[4..6] == [0, 0];
        let paid_at = world.cluster.borrow().node(connection.peer).map_or(now(), |node| node.paid_at);
        if let (true, Speed::SlowBroker(delay)) = (is_produce, world.scenario.shape.speed) {
            sleep(delay).await;
        }
        match response {
            Response::Silence => {}
            Response::HangUp => return network.reset(&connection),
            Response::Frame(_) if faults.strikes(Fault::LostReply) => network.reset(&connection),
            Response::Frame(frame) => {
                world.travel().await;
                let frame = if faults.strikes(Fault::GarbledReply) { garble(frame) } else { frame };
                network.tell(&connection, Event::Reply(connection.id, Bytes::from(frame).slice(4..)));
            }
        }
        // A broker does not read from a connection that it has throttled.
        if is_produce && paid_at > now() + QUOTA_BURST {
            sleep(paid_at - now() - QUOTA_BURST).await;
        }
    }
}

/// Cuts a reply short, or makes it answer another request.
fn garble(mut frame: Vec<u8>) -> Vec<u8> {
    if one_in(2) {
        frame.truncate(fastrand::usize(4..frame.len()));
    } else {
        frame[7] ^= 1;
    }
    frame
}
