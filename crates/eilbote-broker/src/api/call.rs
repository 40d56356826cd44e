//! What a request's handler knows besides the request.

use std::cell::Cell;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use eilbote_wire::protocol::protocol::StrBytes;

use crate::ResponseError::NotCoordinator;
use crate::api_error::ApiResult;
use crate::cluster::Cluster;
use crate::hooks::{NodeHooks, RequestHooks, Scope};
use crate::partition::Partition;
use crate::resources::Permit;

/// One client's connection to one node.
pub(crate) struct Peer<'a> {
    pub cluster: &'a Cluster,
    pub node: i32,
    pub hooks: Option<&'a dyn NodeHooks>,
    pub connection: u64,
    pub local: IpAddr,
    pub remote: IpAddr,
}

/// One request on its way through. It derefs to the cluster.
pub(super) struct Call<'a> {
    pub peer: &'a Peer<'a>,
    pub version: i16,
    pub client_id: StrBytes,
    pub hooks: Box<dyn RequestHooks>,
    pub frame_bytes: usize,
    /// What decoding and serving it may come to.
    pub decoded: Cell<Option<Permit>>,
    /// What is [reserved](Self::reserve) for its reply.
    pub memory: Cell<Option<Permit>>,
}

impl Deref for Call<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.peer.cluster
    }
}

impl Call<'_> {
    /// Waits for room to build a reply of about so many bytes, unless it has some. No lock may be held.
    pub fn reserve(&self, bytes: usize) {
        self.memory.set(self.memory.take().or_else(|| self.resources.reply_permit(bytes)));
    }

    /// Runs `sleep` without the memory for serving the request, which others need meanwhile.
    pub fn pause(&self, sleep: impl FnOnce()) {
        match self.decoded.take() {
            Some(permit) => self.decoded.set(Some(permit.release_during(sleep))),
            None => sleep(),
        }
    }

    /// Does one part of a request, unless a hook fails it before or after.
    pub fn attempt<T>(&self, scope: Scope, work: impl FnOnce() -> ApiResult<T>) -> ApiResult<T> {
        self.hooks.before_part(scope)?;
        let done = work()?;
        self.hooks.after_part(scope).map(|()| done)
    }

    /// Like [`attempt`](Self::attempt), for work that only the coordinator does.
    pub fn coordinate<T>(&self, work: impl FnOnce() -> ApiResult<T>) -> ApiResult<T> {
        self.attempt(Scope::Request, || {
            let here = self.nodes.read().coordinator == self.peer.node;
            if here { work() } else { Err(NotCoordinator.into()) }
        })
    }

    /// Checks one of the partitions of a request that is then carried out as a whole, in [`Scope::Request`].
    pub fn check_partition(&self, topic: &str, index: i32) -> ApiResult<()> {
        self.hooks.check_partition(topic, index)?;
        self.topics.partition(topic, index).map(drop)
    }

    /// A partition that this node leads, in the `epoch` that the client knows of unless that is -1.
    pub fn led_partition(&self, topic: &str, index: i32, epoch: i32) -> ApiResult<Arc<Partition>> {
        let partition = self.topics.partition(topic, index)?;
        partition.check_leader(self.peer.node, epoch).map(|()| partition)
    }

    /// The host and port at which this client reaches a node, if that is listed.
    pub fn endpoint(&self, node: i32) -> Option<(StrBytes, i32)> {
        let endpoint = self.nodes.read().endpoint(node)?.clone().seen_from(self.peer.local);
        Some((endpoint.host.into(), endpoint.port.into()))
    }

    /// Each listed node with its host and port.
    pub fn endpoints(&self) -> impl Iterator<Item = (i32, (StrBytes, i32))> {
        let ids = self.nodes.read().ids();
        ids.filter_map(|node| Some((node, self.endpoint(node)?)))
    }
}
