//! What other threads tell the sender, through its [mailbox](super::mailbox).

use std::sync::Arc;
use std::time::Instant;

use super::{Head, PartitionId};
use crate::delivery::Generation;
use crate::memory::{BatchBuffer, Shortage};
use crate::util::latch::Latch;
use crate::{Error, Group, Offset, Result};

pub(crate) enum Notice {
    /// A partition got its first batch, or its first batch became more pressing.
    Batch(PartitionId, Head),
    /// Somebody needs fresh metadata for this topic.
    Lookup(Arc<str>),
    Compressed(Box<Compressed>),
    Transaction(Box<Command>),
    /// Fail with this error all that is certainly not written.
    Purge(Error),
    /// Batches before this generation may not linger.
    Flush(Generation),
    /// Set the latch once the topic's batches before this generation are settled.
    AwaitTopic(Arc<str>, Generation, Arc<Latch<()>>),
    /// Set the latch, now that all earlier notices are dealt with.
    Confirm(Arc<Latch<()>>),
    /// Somebody cares about health, so keep asking the cluster from now on.
    StartHeartbeats,
    /// Deliver what can be delivered by then, and stop.
    Close(Instant),
    /// A send that does not wait found no memory. As a notice, this cannot overtake the news of the batches that hold
    /// it.
    Declined(Shortage),
    /// Something changed that the sender can see for itself, such as who waits for memory.
    Look,
}

/// A worker is done with a batch.
pub(crate) struct Compressed {
    pub partition: PartitionId,
    /// Which of the partition's batches it is.
    pub serial: u64,
    pub raw_len: usize,
    /// `None` leaves the batch uncompressed.
    pub body: Option<BatchBuffer>,
}

/// What a transactional producer asks of the sender.
pub(crate) struct Command {
    pub order: Order,
    pub answer: Arc<Latch<Result<()>>>,
    /// When its caller stops waiting. For a commit or abort that time starts when the records are settled.
    pub deadline: Option<Instant>,
}

pub(crate) enum Order {
    Begin,
    Offsets(Group, Vec<Offset>),
    /// `refused` is the error of a record that a send did not accept.
    Commit {
        refused: Option<Error>,
    },
    Abort,
}

impl Command {
    pub fn new(order: Order) -> Self {
        Self { order, answer: Arc::default(), deadline: None }
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(self.order, Order::Commit { .. } | Order::Abort)
    }
}
