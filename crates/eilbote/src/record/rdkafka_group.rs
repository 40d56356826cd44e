//! A [`Group`] from rdkafka's consumer. rdkafka keeps its group metadata opaque, so this calls librdkafka's getters.

use std::ffi::{CStr, c_char};

use rdkafka::bindings::{
    rd_kafka_consumer_group_metadata, rd_kafka_consumer_group_metadata_destroy,
    rd_kafka_consumer_group_metadata_generation_id, rd_kafka_consumer_group_metadata_group_id,
    rd_kafka_consumer_group_metadata_group_instance_id, rd_kafka_consumer_group_metadata_member_id,
};
use rdkafka::client::Client;
use rdkafka::consumer::{Consumer, ConsumerContext};

use crate::{Error, ErrorKind, Group, Result};

impl Group {
    /// The group of a consumer that subscribes, with its membership at this moment. Needs the `rdkafka` feature.
    ///
    /// Call it when you have polled the transaction's first record, and keep the result for
    /// [`send_offsets`](crate::Transaction::send_offsets). The broker then refuses the offsets if the group has
    /// rebalanced since. A later call could return a newer membership, and the broker would accept offsets for a
    /// partition that the consumer has lost.
    ///
    /// It fails with [`Aborted`](ErrorKind::Aborted) while the consumer is not a member of its group, and with
    /// [`Config`](ErrorKind::Config) if it has no `group.id`. A consumer that assigns itself partitions is never a
    /// member: use [`Group::new`].
    pub fn from_rdkafka<C: ConsumerContext>(consumer: &impl Consumer<C>) -> Result<Self> {
        let no_group = || Error::new(ErrorKind::Config, "the consumer has no group.id");
        let group = read(consumer.client()).ok_or_else(no_group)?;
        // Outside the group, librdkafka has an empty member id or a generation below 1. With both, a broker would take
        // it for a consumer that assigns itself partitions, and accept its offsets unchecked.
        if group.member_id.is_empty() || group.generation < 1 {
            let error = Error::new(ErrorKind::Aborted, format!("the consumer is not a member of group {:?}", group.id));
            return Err(error.with_advice("abort the transaction and poll; without a subscription, use Group::new"));
        }
        Ok(group)
    }
}

#[allow(unsafe_code)]
fn read(client: &Client<impl ConsumerContext>) -> Option<Group> {
    // SAFETY: the borrow keeps the client's handle alive, and any thread may call this. It returns null or a copy
    // that is ours alone.
    let metadata = unsafe { rd_kafka_consumer_group_metadata(client.native_ptr()) };
    if metadata.is_null() {
        return None;
    }
    // SAFETY: the getters return fields of `metadata`, whose strings are null or end with a zero byte. They are copied
    // before it is destroyed, and it is not used afterwards.
    unsafe {
        let copy = |text: *const c_char| (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        let group = Group {
            id: copy(rd_kafka_consumer_group_metadata_group_id(metadata)).unwrap_or_default(),
            generation: rd_kafka_consumer_group_metadata_generation_id(metadata),
            member_id: copy(rd_kafka_consumer_group_metadata_member_id(metadata)).unwrap_or_default(),
            instance_id: copy(rd_kafka_consumer_group_metadata_group_instance_id(metadata)),
        };
        rd_kafka_consumer_group_metadata_destroy(metadata);
        Some(group)
    }
}
