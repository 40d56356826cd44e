//! One node of a test cluster: a server with hooks.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use super::gate::Gate;
use super::injector::FaultInjector;
use crate::Result;
use crate::cluster::Cluster;
use crate::hooks::{NodeHooks, RequestHooks, SeenRequest};
use crate::server::Server;

pub(super) struct TestNode {
    pub server: Server,
    hooks: Arc<Hooks>,
}

struct Hooks {
    /// A restarted node gets a new gate, so that threads left from before cannot use up its allowance.
    gate: Gate,
    /// Shared by all nodes.
    injector: Arc<FaultInjector>,
}

impl TestNode {
    pub fn start(
        cluster: &Arc<Cluster>,
        injector: &Arc<FaultInjector>,
        id: i32,
        (listener, address): (TcpListener, SocketAddr),
    ) -> Result<Self> {
        let hooks = Arc::new(Hooks { gate: Gate::default(), injector: injector.clone() });
        Ok(Self { server: Server::start(cluster.clone(), id, listener, address, Some(hooks.clone()))?, hooks })
    }

    pub fn gate(&self) -> &Gate {
        &self.hooks.gate
    }

    /// The gate opens last, so that stalled threads find their connections closed and serve nothing more.
    pub fn stop(&self) {
        self.server.stop();
        self.gate().allow(None);
    }
}

impl NodeHooks for Hooks {
    fn before_read(&self, wanted: usize) -> usize {
        self.gate.admit(wanted)
    }

    fn max_version(&self, api_key: i16) -> Option<i16> {
        self.injector.version_caps.lock().get(&api_key).copied()
    }

    fn on_request(&self, request: SeenRequest) -> Box<dyn RequestHooks> {
        Box::new(self.injector.observe(request))
    }
}
