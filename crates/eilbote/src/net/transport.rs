//! What the cluster layer and the network say to each other. The simulator implements the same trait.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use eilbote_wire::protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use eilbote_wire::protocol::protocol::Request;

use crate::config::Address;
use crate::error::{Error, ErrorKind, Result};

/// How long an attempt to connect has to itself, before another address is tried beside it.
pub(crate) const HEAD_START: Duration = Duration::from_millis(300);

/// The first version of ApiVersions with tagged fields and features, and the newest that brokers from 2.4 on all answer.
pub(crate) const GREETING_VERSION: i16 = 3;

pub(crate) fn greeting() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name("eilbote".into())
        .with_client_software_version(env!("CARGO_PKG_VERSION").into())
}

/// Names one connection attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ConnectionId {
    /// Tells it from all others by itself, and fits into a `usize` wherever we run. Never 0.
    pub number: u32,
    /// For the caller to find whose it is.
    pub owner: u32,
}

impl ConnectionId {
    pub fn next(owner: u32) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self { number: COUNT.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1, owner }
    }
}

/// Connections to brokers. No call blocks; what comes of it arrives as an [`Event`]. Timeouts are the caller's job.
pub(crate) trait Transport {
    /// Resolves, connects, secures, asks for versions and logs in. Ends in [`Event::Open`] or [`Event::Closed`].
    fn connect(&mut self, id: ConnectionId, address: &Address);

    /// Queues a request on an open connection. Its correlation id is not negative; the transport's own are.
    fn send(&mut self, id: ConnectionId, frame: Frame);

    /// Closes at once and drops what is queued. Returns how many frames have left in full on this connection.
    /// Events for `id` may still follow and mean nothing.
    fn close(&mut self, id: ConnectionId) -> u64;
}

#[derive(Debug)]
pub(crate) enum Event {
    /// The connection takes requests.
    Open(ConnectionId, Versions),
    /// The oldest frame not yet reported has left in full. Comes before that frame's reply, and before `Closed`.
    Written(ConnectionId),
    /// A response, without its length.
    Reply(ConnectionId, Bytes),
    /// The connection failed or ended. The error names the address.
    Closed(ConnectionId, Error),
}

impl Event {
    pub fn connection(&self) -> ConnectionId {
        let (Self::Open(id, _) | Self::Written(id) | Self::Reply(id, _) | Self::Closed(id, _)) = self;
        *id
    }
}

/// Bytes in several pieces that a frame can refer to instead of copying them.
pub(crate) trait Payload: Send + Sync {
    /// The piece at `index`, if there are that many.
    fn piece(&self, index: usize) -> Option<&[u8]>;
}

/// One request. It keeps its payloads alive, so their buffers cannot be reused while it is being written.
#[derive(Default)]
pub(crate) struct Frame {
    /// Everything but the payloads.
    pub bytes: Vec<u8>,
    /// Each payload with the length of `bytes` that goes before it, in rising order.
    pub payloads: Vec<(usize, Arc<dyn Payload>)>,
    /// Whether the broker sends no reply, which is so only with `acks=0`.
    pub unanswered: bool,
}

impl Frame {
    /// The frame's bytes, in order. No slice is empty.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.payloads.iter().map(|(at, _)| *at));
        let tail = &self.bytes[self.payloads.last().map_or(0, |(at, _)| *at)..];
        (starts.zip(&self.payloads))
            .flat_map(|(start, (end, payload))| {
                [&self.bytes[start..*end]].into_iter().chain((0..).map_while(|index| payload.piece(index)))
            })
            .chain([tail])
            .filter(|slice| !slice.is_empty())
    }
}

impl From<Vec<u8>> for Frame {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}

/// The requests and features that a broker advertises.
#[derive(Debug, Clone)]
pub(crate) struct Versions(pub ApiVersionsResponse);

impl Versions {
    /// The newest version of `R` within `ours` that the broker speaks.
    pub fn pick<R: Request>(&self, ours: RangeInclusive<i16>) -> Result<i16> {
        let theirs = self.0.api_keys.iter().find(|api| api.api_key == R::KEY);
        let theirs = theirs.map(|api| api.min_version..=api.max_version);
        (ours.clone().rev()).find(|version| theirs.as_ref().is_some_and(|theirs| theirs.contains(version))).ok_or_else(
            || {
                let name = ApiKey::try_from(R::KEY).map_or_else(|()| R::KEY.to_string(), |key| format!("{key:?}"));
                let theirs = theirs.map_or("none".into(), |theirs| format!("{theirs:?}"));
                let message = format!("eilbote needs {name} versions {ours:?} and the broker offers {theirs}");
                Error::new(ErrorKind::Unsupported, message)
            },
        )
    }

    /// Whether the cluster runs the second generation of the transaction protocol (KIP-890).
    pub fn transactions_v2(&self) -> bool {
        (self.0.finalized_features.iter()).any(|it| &*it.name == "transaction.version" && it.max_version_level >= 2)
    }
}
