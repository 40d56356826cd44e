//! What users build and implement: records, and the interceptors, partitioners and serializers that handle them.

mod ack;
pub(crate) mod hash;
mod headers;
mod interceptor;
mod into_bytes;
mod offsets;
mod partitioner;
#[cfg(feature = "rdkafka")]
mod rdkafka_group;
pub mod serializer;
mod trace_context;

use std::borrow::Cow;

pub use ack::Ack;
use eilbote_wire::record::{self as wire, Fields};
pub use headers::{HeaderIter, Headers};
pub use interceptor::{Interceptor, Verdict};
pub use into_bytes::{IntoBytes, IntoNullableBytes};
pub use offsets::{Group, Offset};
pub use partitioner::{Partitioner, Partitions};
pub use trace_context::{SpanContext, TraceContext};

/// A record on its way to a topic. It borrows its bytes; a send copies them once, into the batch.
///
/// ```
/// # use eilbote::Record;
/// let order = br#"{"sku":"tea"}"#;
/// let record = Record::to("orders").key("o-17").value(order).header("source", "web");
/// let tombstone = Record::to("orders").key("o-17"); // no value is null, which differs from empty
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The topic's name.
    pub topic: Cow<'a, str>,
    /// The key; `None` is null.
    pub key: Option<Cow<'a, [u8]>>,
    /// The value; `None` is null, a tombstone on compacted topics.
    pub value: Option<Cow<'a, [u8]>>,
    /// The partition; `None` leaves the choice to the partitioner.
    pub partition: Option<i32>,
    /// Milliseconds since 1970; `None` takes the time of the send.
    pub timestamp: Option<i64>,
    /// The headers.
    pub headers: Headers<'a>,
}

impl<'a> Record<'a> {
    /// A record for `topic`, with null key and value.
    #[inline(always)]
    pub fn to(topic: impl Into<Cow<'a, str>>) -> Self {
        let topic = topic.into();
        Self { topic, key: None, value: None, partition: None, timestamp: None, headers: Headers::default() }
    }

    /// Sets the key; `None` is null. Records with the same key go to the same partition, and so stay in order.
    #[inline(always)]
    #[must_use]
    pub fn key(self, key: impl IntoNullableBytes<'a>) -> Self {
        Self { key: key.into_nullable_bytes(), ..self }
    }

    /// Sets the value; `None` is null.
    #[inline(always)]
    #[must_use]
    pub fn value(self, value: impl IntoNullableBytes<'a>) -> Self {
        Self { value: value.into_nullable_bytes(), ..self }
    }

    /// Adds a header. Headers keep their order, and a name may repeat.
    #[inline(always)]
    #[must_use]
    pub fn header(self, name: impl Into<Cow<'a, str>>, value: impl IntoNullableBytes<'a>) -> Self {
        let (name, bytes) = (name.into(), value.into_nullable_bytes());
        let Self { topic, key, value, partition, timestamp, headers } = self;
        Self { topic, key, value, partition, timestamp, headers: headers.with(name, bytes) }
    }

    /// Adds a header whose value is null.
    #[inline(always)]
    #[must_use]
    pub fn null_header(mut self, name: impl Into<Cow<'a, str>>) -> Self {
        self.headers.push_nullable(name.into(), None);
        self
    }

    /// Sends the record to this partition, whatever its key.
    #[inline(always)]
    #[must_use]
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets the timestamp, in milliseconds since 1970.
    #[inline(always)]
    #[must_use]
    pub fn timestamp(mut self, millis: i64) -> Self {
        self.timestamp = Some(millis);
        self
    }

    /// Copies whatever is borrowed, so that the record can outlive its sources.
    pub fn into_owned(self) -> Record<'static> {
        fn own<T: ToOwned + ?Sized>(cow: Cow<'_, T>) -> Cow<'static, T> {
            Cow::Owned(cow.into_owned())
        }
        Record {
            topic: own(self.topic),
            key: self.key.map(own),
            value: self.value.map(own),
            partition: self.partition,
            timestamp: self.timestamp,
            headers: self.headers.to_static(),
        }
    }

    /// A copy that borrows everything from this record, for interceptors to change.
    #[inline(always)]
    pub(crate) fn reborrow(&self) -> Record<'_> {
        Record {
            topic: Cow::Borrowed(&self.topic),
            key: self.key.as_deref().map(Cow::Borrowed),
            value: self.value.as_deref().map(Cow::Borrowed),
            partition: self.partition,
            timestamp: self.timestamp,
            headers: self.headers.reborrow(),
        }
    }

    /// Reads back what [`fields`](Self::fields) has written.
    pub(crate) fn from_fields(topic: &'a str, Fields { key, value, headers }: Fields<'a, wire::Headers<'a>>) -> Self {
        let headers = headers.map(|(name, value)| (str::from_utf8(name).expect("we wrote the name"), value));
        Self { headers: headers.collect(), ..Self::to(topic).key(key).value(value) }
    }

    #[inline(always)]
    pub(crate) fn fields(&self) -> Fields<'_, impl ExactSizeIterator<Item = wire::Header<'_>> + Clone> {
        let headers = self.headers.iter().map(|(name, value)| (name.as_bytes(), value));
        Fields { key: self.key.as_deref(), value: self.value.as_deref(), headers }
    }
}
