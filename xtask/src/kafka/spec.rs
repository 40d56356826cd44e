//! What kind of cluster to start, and the configuration files that follow from it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use anyhow::Result;

use super::node::{Node, Ports, logged};
use super::{Cluster, PLAINTEXT, Version};
use crate::java::{self, Tuning};
use crate::process::{Process, Scratch, output};

/// The listener of KRaft's controllers. Without KRaft, ZooKeeper takes the first node's port of this name.
const CONTROLLER: &str = "CONTROLLER";

/// A cluster to be started.
pub struct Spec {
    version: Version,
    nodes: usize,
    tuning: Tuning,
    under: PathBuf,
    /// Name and security protocol.
    listeners: Vec<(String, String)>,
    /// By listener, what it advertises in place of its own address.
    proxies: BTreeMap<String, String>,
    settings: Vec<(String, String)>,
    format_arguments: Vec<String>,
}

impl Spec {
    /// One node with one plaintext listener.
    pub fn new(version: Version) -> Self {
        Self {
            version,
            nodes: 1,
            tuning: Tuning::QuickStart,
            under: env::temp_dir(),
            listeners: vec![(PLAINTEXT.into(), PLAINTEXT.into())],
            proxies: BTreeMap::new(),
            settings: Vec::new(),
            format_arguments: Vec::new(),
        }
    }

    /// With three or more, topics have three replicas of which two must be in sync.
    pub fn nodes(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    pub fn tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// Where the brokers keep their data.
    pub fn under(self, under: PathBuf) -> Self {
        Self { under, ..self }
    }

    /// A line of every broker's properties file.
    pub fn set(mut self, key: impl Display, value: impl Display) -> Self {
        self.settings.push((key.to_string(), value.to_string()));
        self
    }

    /// A further listener on every node, such as `("MUTUAL", "SSL")`.
    pub fn listener(mut self, name: &str, protocol: &str) -> Self {
        self.listeners.push((name.into(), protocol.into()));
        self
    }

    /// A further plaintext listener that tells its clients to come through `proxy`. For a single node.
    pub fn proxied_listener(mut self, name: &str, proxy: &str) -> Self {
        self.proxies.insert(name.into(), proxy.into());
        self.listener(name, PLAINTEXT)
    }

    /// An option for `kafka-storage format`, such as `--feature` or `--add-scram`. ZooKeeper has no such step.
    pub fn format_with(mut self, option: &str, value: &str) -> Self {
        self.format_arguments.extend([option.into(), value.into()]);
        self
    }

    /// Starts the cluster, and waits until every node is up.
    pub fn start(self) -> Result<Cluster> {
        let data = Scratch::under(&self.under)?;
        let logs = crate::workspace().join("target/kafka").join(data.path().file_name().expect("it has a name"));
        fs::create_dir_all(&logs)?;
        let ports = self.pick_ports()?;
        let zookeeper = self.version.needs_zookeeper().then(|| self.start_zookeeper(&ports, data.path(), &logs));
        let zookeeper = zookeeper.transpose()?;
        let mut nodes = Vec::new();
        for id in 0..self.nodes {
            let properties = self.prepare_node(id, &ports, data.path())?;
            let mut broker = java::kafka_class(self.version, self.tuning, "info", "kafka.Kafka")?;
            broker.arg(properties);
            nodes.push(Node::launch(id, ports[id].clone(), broker, logs.join(format!("{id}.log")))?);
        }
        nodes.iter_mut().try_for_each(Node::wait_until_up)?;
        Ok(Cluster { admin: Mutex::new(None), nodes, _zookeeper: zookeeper, data })
    }

    fn pick_ports(&self) -> Result<Vec<Ports>> {
        let mut held = Vec::new();
        let mut ports = vec![Ports::new(); self.nodes];
        for node in &mut ports {
            for name in self.listeners.iter().map(|(name, _)| name.as_str()).chain([CONTROLLER]) {
                let socket = crate::port::reserve()?;
                node.insert(name.into(), socket.local_addr()?);
                held.push(socket);
            }
        }
        Ok(ports)
    }

    fn start_zookeeper(&self, ports: &[Ports], data: &Path, logs: &Path) -> Result<Process> {
        let address = ports[0][CONTROLLER];
        let file = data.join("zookeeper.properties");
        let settings = [
            ("dataDir", data.display().to_string()),
            ("clientPortAddress", address.ip().to_string()),
            ("clientPort", address.port().to_string()),
            ("admin.enableServer", false.to_string()),
            ("forceSync", "no".into()),
        ];
        write_properties(&file, settings)?;
        let main_class = "org.apache.zookeeper.server.ZooKeeperServerMain";
        let mut zookeeper = java::kafka_class(self.version, self.tuning, "warn", main_class)?;
        logged(zookeeper.arg(file), &logs.join("zookeeper.log"))
    }

    /// Writes a node's properties file and formats its storage.
    fn prepare_node(&self, id: usize, ports: &[Ports], data: &Path) -> Result<PathBuf> {
        let file = data.join(format!("{id}.properties"));
        let mut settings = BTreeMap::from([("log.dirs", data.join(id.to_string()).display().to_string())]);
        settings.extend(self.sizing().map(|(key, value)| (key, value.to_string())));
        settings.extend(self.network(id, ports));
        settings.insert("broker.rack", format!("zone-{id}"));
        settings.extend(self.settings.iter().map(|(key, value)| (key.as_str(), value.clone())));
        write_properties(&file, settings)?;
        if !self.version.needs_zookeeper() {
            let mut storage = java::kafka_class(self.version, Tuning::QuickStart, "warn", "kafka.tools.StorageTool")?;
            // Any 22 characters of base64 will do, and a port tells two running clusters apart.
            let cluster_id = format!("eilbote-cluster-{}A", ports[0][CONTROLLER].port());
            storage.args(["format", "--cluster-id", &cluster_id, "--config"]).arg(&file);
            output(storage.args(&self.format_arguments), b"")?;
        }
        Ok(file)
    }

    /// Kafka's defaults assume at least three large machines.
    fn sizing(&self) -> [(&str, usize); 10] {
        let (replicas, in_sync) = (self.nodes.min(3), if self.nodes < 3 { 1 } else { 2 });
        [
            ("default.replication.factor", replicas),
            ("min.insync.replicas", in_sync),
            ("offsets.topic.num.partitions", 1),
            ("offsets.topic.replication.factor", replicas),
            ("transaction.state.log.num.partitions", 1),
            ("transaction.state.log.replication.factor", replicas),
            ("transaction.state.log.min.isr", in_sync),
            ("group.initial.rebalance.delay.ms", 0),
            ("log.cleaner.dedupe.buffer.size", 4 << 20),
            ("initial.broker.registration.timeout.ms", 300_000),
        ]
    }

    fn network(&self, id: usize, ports: &[Ports]) -> Vec<(&str, String)> {
        let url = |name: &str| format!("{name}://{}", ports[id][name]);
        let urls = joined(self.listeners.iter().map(|(name, _)| url(name)));
        let advertised = |name: &str| self.proxies.get(name).map_or_else(|| url(name), |at| format!("{name}://{at}"));
        let protocols = joined(self.listeners.iter().map(|(name, protocol)| format!("{name}:{protocol}")));
        let mut settings = vec![
            ("advertised.listeners", joined(self.listeners.iter().map(|(name, _)| advertised(name)))),
            ("inter.broker.listener.name", PLAINTEXT.into()),
            ("listener.security.protocol.map", format!("{protocols},{CONTROLLER}:{PLAINTEXT}")),
        ];
        if self.version.needs_zookeeper() {
            settings.extend([
                ("broker.id", id.to_string()),
                ("listeners", urls),
                ("zookeeper.connect", ports[0][CONTROLLER].to_string()),
                ("zookeeper.connection.timeout.ms", "300000".into()),
            ]);
        } else {
            let voters = ports.iter().enumerate().map(|(id, ports)| format!("{id}@{}", ports[CONTROLLER]));
            settings.extend([
                ("node.id", id.to_string()),
                ("listeners", format!("{urls},{}", url(CONTROLLER))),
                ("process.roles", "broker,controller".into()),
                ("controller.listener.names", CONTROLLER.into()),
                ("controller.quorum.voters", joined(voters)),
            ]);
        }
        settings
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}

fn write_properties<'a>(file: &Path, settings: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    let line = |(key, value): (_, String)| format!("{key}={}\n", value.replace('\\', "\\\\").replace('\n', "\\n"));
    Ok(fs::write(file, settings.into_iter().map(line).collect::<String>())?)
}
