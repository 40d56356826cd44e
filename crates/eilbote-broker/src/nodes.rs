//! The nodes of a cluster, as clients are told of them.

use std::net::{IpAddr, SocketAddr};

use crate::{Error, Result};

/// Where clients reach a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn parse(address: &str) -> Result<Self> {
        let parsed = address.rsplit_once(':').and_then(|(host, port)| {
            let host = host.trim_matches(['[', ']']).to_owned();
            Some(Self { port: port.parse().ok().filter(|_| !host.is_empty())?, host })
        });
        parsed.ok_or_else(|| Error::Option(format!("the address to advertise must be host:port, not {address:?}")))
    }

    /// No client can dial "every interface", so it gets the address that it has already `reached`.
    pub fn seen_from(mut self, reached: IpAddr) -> Self {
        if self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            self.host = reached.to_canonical().to_string();
        }
        self
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

#[derive(Debug)]
pub(crate) struct Node {
    pub rack: Option<String>,
    pub endpoint: Endpoint,
    /// Whether the cluster counts it as alive, and lists it in the metadata.
    pub listed: bool,
}

/// A node's id is its index.
#[derive(Debug)]
pub(crate) struct Nodes {
    pub all: Vec<Node>,
    /// The node that coordinates every group and transaction.
    pub coordinator: i32,
}

impl Nodes {
    pub fn new(endpoints: Vec<Endpoint>) -> Self {
        Self {
            all: endpoints.into_iter().map(|endpoint| Node { rack: None, endpoint, listed: true }).collect(),
            coordinator: 0,
        }
    }

    pub fn ids(&self) -> std::ops::Range<i32> {
        0..self.all.len() as i32
    }

    /// Where a node is, if it is listed.
    pub fn endpoint(&self, id: i32) -> Option<&Endpoint> {
        self.all.get(usize::try_from(id).ok()?).filter(|node| node.listed).map(|node| &node.endpoint)
    }

    /// The first listed node from `id` on, wrapping around. If none is listed, it is `id` itself.
    pub fn listed_from(&self, id: i32) -> i32 {
        let count = self.ids().end;
        (id..id + count).map(|id| id % count).find(|&id| self.endpoint(id).is_some()).unwrap_or(id % count)
    }
}
