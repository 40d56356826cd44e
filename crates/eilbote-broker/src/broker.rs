//! The embedded broker: one node on a folder.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use eilbote_log::storage::{Disk, Storage};

use crate::cluster::{Cluster, Settings};
use crate::housekeeping::Housekeeper;
use crate::nodes::Endpoint;
use crate::server::Server;
use crate::{Error, Finding, Result, limits};

/// Less than this is read again at the next start faster than a snapshot is written.
const CHECKPOINT_AT_STOP_BYTES: usize = 128 << 10;

/// What an acknowledgement with `acks=all` means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// The record is on the device and survives a power cut. Requests that wait together share one sync.
    #[default]
    Synced,
    /// The operating system has the record, as on Apache Kafka by default. It survives the broker's death, but not the
    /// machine's.
    Unsynced,
}

/// How a [`Broker`] runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Options {
    /// The data folder: missing, empty, a broker's, or with only copies of partitions' folders. Any other is refused.
    pub dir: PathBuf,
    /// The `host:port` to listen on; port 0 picks a free one. There is no authentication, so keep to loopback unless
    /// the network is yours. Default: `127.0.0.1:0`.
    pub listen: String,
    /// The `host:port` that clients are told to use, behind a port mapping. Default: the address that they reached.
    pub advertise: Option<String>,
    /// The partitions of a topic that is created without a count. Default: 1.
    pub partitions: i32,
    /// Whether asking for an unknown topic creates it. Default: yes.
    pub auto_create_topics: bool,
    /// What an acknowledgement means.
    pub durability: Durability,
    /// How often segments past their topic's retention are deleted. A topic has none unless it sets `retention.ms` or
    /// `retention.bytes`. Default: 5 minutes.
    pub retention_check_interval: Duration,
}

impl Options {
    /// The defaults, on the data folder `dir`.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            listen: "127.0.0.1:0".into(),
            advertise: None,
            partitions: 1,
            auto_create_topics: true,
            durability: Durability::default(),
            retention_check_interval: Duration::from_secs(300),
        }
    }

    fn settings(&self) -> Result<Settings> {
        if !(1..=limits::PARTITIONS as i32).contains(&self.partitions) {
            let (limit, given) = (limits::PARTITIONS, self.partitions);
            return Err(Error::Option(format!("a topic has 1 to {limit} partitions, not {given}")));
        }
        let Self { partitions, auto_create_topics, durability, .. } = *self;
        Ok(Settings { partitions, auto_create_topics, durability, ..Settings::default() })
    }
}

/// A one-node Kafka broker on threads of its own. It stops when dropped.
///
/// ```
/// use eilbote_broker::{Broker, Options};
///
/// # let dir = tempfile::tempdir()?;
/// let broker = Broker::start(Options { partitions: 3, ..Options::new(dir.path()) })?;
/// println!("bootstrap.servers={}", broker.address());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Broker {
    cluster: Arc<Cluster>,
    server: Server,
    housekeeper: Housekeeper,
}

impl Broker {
    /// Opens the data folder, recovers it and listens. Clients can connect when this returns.
    pub fn start(options: Options) -> Result<Self> {
        let disk = if options.durability == Durability::Synced { Disk::Synced } else { Disk::Unsynced };
        Self::start_on(disk, options)
    }

    /// Like [`start`](Self::start) on another file layer, such as one that loses power.
    pub fn start_on(storage: impl Storage, options: Options) -> Result<Self> {
        let (settings, advertised) =
            (options.settings()?, options.advertise.as_deref().map(Endpoint::parse).transpose()?);
        let (listener, address) = Server::bind(&options.listen)?;
        let endpoints = vec![advertised.unwrap_or_else(|| address.into())];
        let cluster = Arc::new(Cluster::open(storage, options.dir, endpoints, settings)?);
        let housekeeper = Housekeeper::start(cluster.clone(), Some(options.retention_check_interval))?;
        Ok(Self { server: Server::start(cluster.clone(), 0, listener, address, None)?, cluster, housekeeper })
    }

    /// The address it listens on, for `bootstrap.servers`.
    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// The torn writes and the damage found in the data folder since the last call, at the start or while serving.
    /// Each also goes to `tracing`.
    pub fn take_findings(&self) -> Vec<Finding> {
        let mut findings = self.cluster.journal.take_findings();
        for topic in self.cluster.topics.all() {
            findings.extend(topic.partitions.iter().flat_map(|partition| partition.log.take_findings()));
        }
        findings
    }
}

impl std::fmt::Debug for Broker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Broker").field("address", &self.address()).finish_non_exhaustive()
    }
}

impl Drop for Broker {
    /// Waits for every thread, so that the folder is synced and unlocked afterwards.
    fn drop(&mut self) {
        self.server.stop();
        self.cluster.close();
        self.server.join();
        self.housekeeper.stop();
        self.cluster.topics.checkpoint(CHECKPOINT_AT_STOP_BYTES);
    }
}
