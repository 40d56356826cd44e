//! The one seam through which a test cluster watches requests and makes them fail.
//!
//! A node that is started with [`NodeHooks`] calls them while it serves. `testing` implements them, and a `Broker` has
//! none. No other code knows of `testing`, which tests/layers.rs checks.

use std::time::Instant;

use eilbote_wire::batch::Header;

use crate::ApiKey;
use crate::api::{Disconnect, Reply};
use crate::api_error::ApiResult;

/// What a node calls on the threads of its connections.
pub(crate) trait NodeHooks: Send + Sync {
    /// Waits until the node may read some of the `wanted` bytes of a request, and returns how many.
    fn before_read(&self, wanted: usize) -> usize;

    /// The highest version of an API that the node may serve, if that is limited.
    fn max_version(&self, api_key: i16) -> Option<i16>;

    /// Called for each request that was read. The result is dropped once the request has been served.
    fn on_request(&self, request: SeenRequest) -> Box<dyn RequestHooks>;
}

/// What a node calls while it serves one request. The defaults change nothing.
pub(crate) trait RequestHooks {
    /// Called before the request has any effect. It may wait, or close the connection.
    fn before_request(&self) -> Result<(), Disconnect> {
        Ok(())
    }

    /// An error is the answer for `scope`, which is then not carried out.
    fn before_part(&self, _scope: Scope) -> ApiResult<()> {
        Ok(())
    }

    /// An error is the answer for `scope`, although that was carried out.
    fn after_part(&self, _scope: Scope) -> ApiResult<()> {
        Ok(())
    }

    /// Checks one partition of a request that is carried out as a whole. Errors for the whole request are left to
    /// [`before_part`](Self::before_part) and [`after_part`](Self::after_part).
    fn check_partition(&self, _topic: &str, _index: i32) -> ApiResult<()> {
        Ok(())
    }

    /// The throttle time for the response.
    fn throttle_ms(&self) -> i32 {
        0
    }

    /// Called before `reply` is sent. It may wait, replace the reply, or close the connection.
    fn before_reply(&self, reply: Reply) -> Result<Reply, Disconnect> {
        Ok(reply)
    }
}

/// The hooks of a request to a node that has none. It has no size, so boxing it allocates nothing.
pub(crate) struct NoHooks;

impl RequestHooks for NoHooks {}

/// A part of a request that has an error code of its own in the response.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scope<'a> {
    Request,
    Topic(&'a str),
    Partition(&'a str, i32),
}

/// A request that reached a node, whatever became of it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SeenRequest {
    /// Its kind.
    pub api: ApiKey,
    /// The version of that API.
    pub version: i16,
    /// The node it came to.
    pub node: i32,
    /// The same for all requests on one connection, and for no others.
    pub connection: u64,
    /// The client's `client.id`.
    pub client_id: String,
    /// Its size.
    pub bytes: usize,
    /// When the node had read it.
    pub at: Instant,
    /// The topics and partitions that it names.
    pub subjects: Vec<Subject>,
}

impl SeenRequest {
    /// The headers of the batches in a Produce request.
    pub fn batches(&self) -> impl Iterator<Item = Header> {
        self.subjects.iter().filter_map(|subject| subject.batch)
    }
}

/// A topic or partition that a request names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subject {
    /// The topic's name; empty if the request gave an unknown id.
    pub topic: String,
    /// `None` if the request is about the whole topic.
    pub partition: Option<i32>,
    /// The header of the batch that a Produce request carries for it.
    pub batch: Option<Header>,
}

impl Subject {
    pub(crate) fn topic(topic: &str) -> Self {
        // The name is repeated for each partition, and no legal one is longer.
        Self { topic: topic.chars().take(255).collect(), partition: None, batch: None }
    }

    pub(crate) fn partition(topic: &str, partition: i32) -> Self {
        Self { partition: Some(partition), ..Self::topic(topic) }
    }
}
