//! Connecting to whichever of several addresses answers first.

use std::time::{Duration, Instant};

use eilbote_wire::protocol::protocol::StrBytes;

use super::{BrokerConnection, ConnectionKey, Connector, Progress};
use crate::config::Address;
use crate::net::transport::{Event, Transport};

/// Attempts to connect that overlap. The first to open wins, and the others are closed. The owner picks the addresses.
pub(crate) struct Race<P> {
    /// The winner, or until there is one, the latest attempt.
    pub connection: BrokerConnection<P>,
    /// Earlier attempts, which were slow but may yet be the first to open.
    pub rivals: Vec<BrokerConnection<P>>,
    /// When the latest attempt's head start is over.
    pub next_at: Option<Instant>,
}

impl<P> Race<P> {
    pub fn new(connector: &Connector, key: ConnectionKey) -> Self {
        Self { connection: BrokerConnection::new(connector, key), rivals: Vec::new(), next_at: None }
    }

    /// The attempts that are under way.
    pub fn attempts(&self) -> impl Iterator<Item = &BrokerConnection<P>> {
        self.rivals.iter().chain([&self.connection]).filter(|it| it.is_connecting())
    }

    /// Whether the latest attempt has used up its head start without opening. It says so once for each attempt.
    pub fn wants_another(&mut self, now: Instant) -> bool {
        self.next_at.take_if(|time| *time <= now).is_some() && self.connection.is_connecting()
    }

    /// Starts on `address`, while the attempts so far go on. Without a `head_start` no further one is asked for.
    pub fn start(
        &mut self,
        now: Instant,
        connector: &Connector,
        address: &Address,
        cluster: Option<StrBytes>,
        head_start: Option<Duration>,
        io: &mut dyn Transport,
    ) {
        if !self.connection.is_closed() {
            let successor = self.connection.successor(connector);
            self.rivals.push(std::mem::replace(&mut self.connection, successor));
        }
        self.next_at = head_start.map(|length| now + length).or(self.next_at);
        self.connection.connect(now, address, cluster, io);
    }

    /// What `event` means, and at which address.
    pub fn on_event(&mut self, now: Instant, event: Event, io: &mut dyn Transport) -> Option<(Progress<P>, Address)> {
        let rival = self.rivals.iter().position(|rival| rival.owns(&event));
        let connection = rival.map_or(&mut self.connection, |index| &mut self.rivals[index]);
        let (progress, address) = (connection.on_event(now, event, io)?, connection.address.clone());
        if let Some(index) = rival {
            // A rival's only progress is to open or to fail.
            let rival = self.rivals.remove(index);
            if matches!(progress, Progress::Opened) {
                self.rivals.push(std::mem::replace(&mut self.connection, rival));
            }
        }
        if matches!(progress, Progress::Opened) {
            self.rivals.drain(..).for_each(|mut rival| rival.hang_up(io));
            self.next_at = None;
        }
        Some((progress, address))
    }
}
