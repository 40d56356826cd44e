//! A consumer's group and offsets, for a transaction to commit.

/// A consumer group, and the membership of the consumer that read the records.
///
/// With the `rdkafka` feature, `Group::from_rdkafka` reads both from rdkafka's consumer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// The `group.id`.
    pub id: String,
    /// The generation or member epoch; -1 for a consumer that assigns itself partitions.
    pub generation: i32,
    /// The member id; empty for a consumer that assigns itself partitions.
    pub member_id: String,
    /// The `group.instance.id`, if there is one.
    pub instance_id: Option<String>,
}

impl Group {
    /// A group whose consumer assigns itself partitions.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), generation: -1, member_id: String::new(), instance_id: None }
    }

    /// Adds the membership of a consumer that subscribes, so that the broker refuses its offsets after a rebalance.
    #[must_use]
    pub fn member(self, member_id: impl Into<String>, generation: i32) -> Self {
        Self { member_id: member_id.into(), generation, ..self }
    }
}

/// A consumer's position in one partition.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offset {
    /// The topic that was read.
    pub topic: String,
    /// The partition that was read.
    pub partition: i32,
    /// The next offset to read: one more than the last that was processed.
    pub next: i64,
    /// The leader epoch of the last record that was processed, if the consumer knows it.
    pub leader_epoch: Option<i32>,
    /// Text that is stored with the offset.
    pub metadata: Option<String>,
}

impl Offset {
    /// The position at which reading goes on with offset `next`.
    pub fn new(topic: impl Into<String>, partition: i32, next: i64) -> Self {
        Self { topic: topic.into(), partition, next, leader_epoch: None, metadata: None }
    }
}
