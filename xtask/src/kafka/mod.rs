//! Apache Kafka on loopback.

mod fault;
mod node;
mod spec;
mod version;

use std::sync::Mutex;

use anyhow::{Result, ensure};

pub use self::fault::Fault;
pub use self::node::Node;
pub use self::spec::Spec;
pub use self::version::Version;
use crate::java;
use crate::process::{Dialogue, Process, Scratch};

/// The listener that every cluster has, and that its brokers use among themselves.
const PLAINTEXT: &str = "PLAINTEXT";

/// A running cluster. Dropping it kills the brokers and deletes their data; their logs stay in target/kafka.
pub struct Cluster {
    admin: Mutex<Option<Dialogue>>,
    nodes: Vec<Node>,
    _zookeeper: Option<Process>,
    data: Scratch,
}

impl Cluster {
    /// The plaintext addresses, separated by commas.
    pub fn bootstrap(&self) -> String {
        self.bootstrap_of(PLAINTEXT)
    }

    /// The addresses of a [`Spec::listener`].
    pub fn bootstrap_of(&self, listener: &str) -> String {
        self.nodes.iter().map(|node| node.address(listener)).collect::<Vec<_>>().join(",")
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn node(&mut self, id: usize) -> &mut Node {
        &mut self.nodes[id]
    }

    /// Creates a topic with `KEY=VALUE` settings and up to three replicas, and waits until its leaders serve it.
    pub fn create_topic(&self, topic: &str, partitions: usize, settings: &[&str]) -> Result<()> {
        self.administer(&format!("create {topic} {partitions} {} {}", self.nodes.len().min(3), settings.join(" ")))
    }

    /// Deletes a topic, and waits until it is no longer listed.
    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        self.administer(&format!("delete {topic}"))
    }

    /// Waits until every replica of every topic is in sync, and moves leaders back to where they started.
    pub fn heal(&self) -> Result<()> {
        self.administer("heal")
    }

    /// Waits until a consumer group has committed `offset` for a topic's first partition, with none pending.
    pub fn wait_for_offset(&self, group: &str, topic: &str, offset: i64) -> Result<()> {
        self.administer(&format!("await {group} {topic} {offset}"))
    }

    /// The first file of a partition's log, as the first node has it.
    pub fn first_segment(&self, topic: &str, partition: i32) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.data.path().join(format!("0/{topic}-{partition}/{:020}.log", 0)))?)
    }

    fn administer(&self, order: &str) -> Result<()> {
        let mut slot = self.admin.lock().expect("nothing panics under this lock");
        let admin = match &mut *slot {
            Some(admin) => admin,
            None => slot.insert(Dialogue::spawn(java::program("Administer")?.arg(self.bootstrap()))?),
        };
        let answer = admin.ask(order)?;
        ensure!(answer == "done", "cannot {order}: {answer}");
        Ok(())
    }
}
