//! Moving leaders, and stopping, stalling and restarting a test cluster's nodes.

use std::net::SocketAddr;

use parking_lot::{MappedMutexGuard, MutexGuard};

use super::node::TestNode;
use super::{LOOPBACK, TestCluster, must};
use crate::nodes::Endpoint;
use crate::server::Server;

/// Nodes and leaders.
impl TestCluster {
    #[track_caller]
    fn node(&self, node: i32) -> MappedMutexGuard<'_, TestNode> {
        let found = MutexGuard::try_map(self.nodes.lock(), |nodes| nodes.get_mut(usize::try_from(node).ok()?));
        must(found.map_err(|_| format!("there is no node {node}")))
    }

    /// The address that a node listens on, or did before it stopped.
    #[track_caller]
    pub fn address(&self, node: i32) -> SocketAddr {
        self.node(node).server.address
    }

    /// Tells clients to reach a node at another `host:port`, such as that of a proxy.
    #[track_caller]
    pub fn advertise(&self, node: i32, address: &str) {
        let _locked = self.node(node);
        self.cluster.nodes.write().all[node as usize].endpoint = must(Endpoint::parse(address));
    }

    /// Gives a node a `broker.rack`.
    #[track_caller]
    pub fn set_rack(&self, node: i32, rack: &str) {
        let _locked = self.node(node);
        self.cluster.nodes.write().all[node as usize].rack = Some(rack.into());
    }

    /// How many connections a node has open.
    #[track_caller]
    pub fn connections(&self, node: i32) -> usize {
        self.node(node).server.connections()
    }

    /// The node that leads a partition.
    #[track_caller]
    pub fn leader(&self, topic: &str, partition: i32) -> Option<i32> {
        self.partition(topic, partition).leader().node
    }

    /// Makes `node` lead a partition, in a new leader epoch. The old leader refuses records and names the new one.
    #[track_caller]
    pub fn move_leader(&self, topic: &str, partition: i32, node: i32) {
        let _locked = self.node(node);
        self.partition(topic, partition).elect(Some(node));
    }

    /// Makes `node` lead a partition in leader epoch 0, as after the cluster's metadata was restored from a backup.
    #[track_caller]
    pub fn reset_leader(&self, topic: &str, partition: i32, node: i32) {
        let _locked = self.node(node);
        self.partition(topic, partition).reset_leader(node);
    }

    /// Leaves a partition without a leader, until [`move_leader`](Self::move_leader) gives it one.
    #[track_caller]
    pub fn remove_leader(&self, topic: &str, partition: i32) {
        self.partition(topic, partition).elect(None);
    }

    /// The node that coordinates groups and transactions.
    pub fn coordinator(&self) -> i32 {
        self.cluster.nodes.read().coordinator
    }

    /// Makes `node` coordinate groups and transactions. Their state moves along.
    #[track_caller]
    pub fn move_coordinator(&self, node: i32) {
        let _locked = self.node(node);
        self.cluster.nodes.write().coordinator = node;
    }

    /// Stops a node: it closes its connections, refuses new ones and leaves the metadata. The next running node takes
    /// over what it led and coordinated.
    #[track_caller]
    pub fn stop(&self, node: i32) {
        let locked = self.node(node);
        self.set_listed(node, false);
        locked.stop();
    }

    /// Stops a node without the cluster noticing: the metadata still sends clients to it.
    #[track_caller]
    pub fn stop_unnoticed(&self, node: i32) {
        self.node(node).stop();
    }

    /// Starts a stopped node on its old port; a running one is stopped first. It keeps what no other has taken over.
    #[track_caller]
    pub fn restart(&self, node: i32) {
        self.restart_at(node, &self.address(node).to_string());
    }

    /// Like [`restart`](Self::restart), on a new port.
    #[track_caller]
    pub fn restart_on_new_port(&self, node: i32) {
        self.restart_at(node, LOOPBACK);
    }

    /// Like [`restart`](Self::restart), on a given address, such as one that a node of another cluster has left.
    #[track_caller]
    pub fn restart_at(&self, node: i32, address: &str) {
        let mut locked = self.node(node);
        locked.stop();
        let (listener, address) = must(Server::bind(address));
        if address != locked.server.address {
            self.cluster.nodes.write().all[node as usize].endpoint = address.into();
        }
        self.set_listed(node, true);
        *locked = must(TestNode::start(&self.cluster, &self.injector, node, (listener, address)));
    }

    /// Lists a node or takes it off the list, and hands the work of unlisted nodes to listed ones.
    fn set_listed(&self, node: i32, listed: bool) {
        let mut nodes = self.cluster.nodes.write();
        nodes.all[node as usize].listed = listed;
        nodes.coordinator = nodes.listed_from(nodes.coordinator);
        self.each_partition(|partition| {
            let leader = partition.leader().node;
            let successor = leader.map(|leader| nodes.listed_from(leader));
            if successor != leader {
                partition.elect(successor);
            }
        });
    }

    /// Closes a node's connections. It takes new ones.
    #[track_caller]
    pub fn disconnect(&self, node: i32) {
        self.node(node).server.disconnect();
    }

    /// Freezes a node: it keeps its connections and its place in the metadata, but reads no further request.
    #[track_caller]
    pub fn stall(&self, node: i32) {
        self.stall_after(node, 0);
    }

    /// Like [`stall`](Self::stall) once the node has read so many more bytes of requests, even in the middle of one.
    #[track_caller]
    pub fn stall_after(&self, node: i32, bytes: usize) {
        self.node(node).gate().allow(Some(bytes));
    }

    /// Lets a stalled node read on. It carries out what was sent meanwhile, even by clients that have given up.
    #[track_caller]
    pub fn resume(&self, node: i32) {
        self.node(node).gate().allow(None);
    }
}
