//! A topic with serializers for its keys and values.

use std::borrow::{Borrow, Cow};
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use super::produce_trait::{Outlet, Produce, Put, SendResult};
use super::send_methods::sends;
use crate::{Delivery, Error, ErrorKind, Headers, IntoNullableBytes, Producer, Record, Result, Serializer};

/// A thread keeps its serialization buffer unless a rare large record grew it past this.
const KEPT_BUFFER: usize = 1 << 20;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A topic that takes keys of type `K` and values of type `V`. From [`Producer::topic`].
///
/// ```no_run
/// use eilbote::serializer::{BigEndian, Utf8};
/// use eilbote::{Entry, Producer, Topic};
///
/// # fn run(producer: Producer) -> eilbote::Result<()> {
/// let stock: Topic<str, i64> = producer.topic("stock", Utf8, BigEndian);
/// stock.send_blocking(("tea", &40))?;
/// stock.send_blocking(Entry::new().key("coffee").header("reason", "discontinued"))?; // a tombstone
/// # Ok(()) }
/// ```
///
/// `P` is where the records go: a [`Producer`], or anything else that implements [`Produce`], from [`Produce::topic`]
/// or [`Topic::new`]. The sends wait as those of `P` do. Over a spool they return its `Receipt`, and there are no
/// sends with a callback.
pub struct Topic<K: ?Sized, V: ?Sized, P = Producer>(Arc<Inner<K, V, P>>);

struct Inner<K: ?Sized, V: ?Sized, P> {
    producer: P,
    name: String,
    keys: Box<dyn Serializer<K>>,
    values: Box<dyn Serializer<V>>,
}

type OutletOf<P> = <<P as Produce>::Delivery as SendResult>::Outlet;

/// A [`Record`] for a [`Topic`], before serialization. A pair `(&key, &value)` converts into one.
#[derive(Debug)]
pub struct Entry<'a, K: ?Sized, V: ?Sized> {
    key: Option<&'a K>,
    value: Option<&'a V>,
    partition: Option<i32>,
    timestamp: Option<i64>,
    headers: Headers<'a>,
}

impl<'a, K: ?Sized, V: ?Sized> Entry<'a, K, V> {
    /// An entry with null key and value.
    #[inline]
    pub fn new() -> Self {
        Self { key: None, value: None, partition: None, timestamp: None, headers: Headers::default() }
    }

    /// Sets the key.
    #[inline]
    #[must_use]
    pub fn key(self, key: &'a K) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Sets the value.
    #[inline]
    #[must_use]
    pub fn value(self, value: &'a V) -> Self {
        Self { value: Some(value), ..self }
    }

    /// Adds a header. A value of `None` is null.
    #[inline]
    #[must_use]
    pub fn header(mut self, name: impl Into<Cow<'a, str>>, value: impl IntoNullableBytes<'a>) -> Self {
        self.headers.push(name, value);
        self
    }

    /// Sends the entry to this partition, whatever its key.
    #[inline]
    #[must_use]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Sets the timestamp, in milliseconds since 1970.
    #[inline]
    #[must_use]
    pub fn timestamp(self, millis: i64) -> Self {
        Self { timestamp: Some(millis), ..self }
    }
}

impl<K: ?Sized, V: ?Sized> Default for Entry<'_, K, V> {
    fn default() -> Self {
        Self::new()
    }
}

/// References do not coerce inside a pair, so this takes a `&String` for a `str` and a `&Vec<u8>` for a `[u8]`.
impl<'a, K: ?Sized, V: ?Sized, A: Borrow<K> + ?Sized, B: Borrow<V> + ?Sized> From<(&'a A, &'a B)> for Entry<'a, K, V> {
    #[inline]
    fn from((key, value): (&'a A, &'a B)) -> Self {
        Self::new().key(key.borrow()).value(value.borrow())
    }
}

impl Producer {
    /// A handle to the topic `name` that serializes keys and values.
    pub fn topic<K: ?Sized, V: ?Sized>(
        &self,
        name: impl Into<String>,
        keys: impl Serializer<K>,
        values: impl Serializer<V>,
    ) -> Topic<K, V> {
        Topic::new(self.clone(), name, keys, values)
    }
}

impl<K: ?Sized, V: ?Sized, P: Produce> Topic<K, V, P> {
    /// A handle to the topic `name` that serializes keys and values, and sends them through `producer`.
    pub fn new(producer: P, name: impl Into<String>, keys: impl Serializer<K>, values: impl Serializer<V>) -> Self {
        Self(Arc::new(Inner { producer, name: name.into(), keys: Box::new(keys), values: Box::new(values) }))
    }

    fn outlet(&self) -> &Inner<K, V, P> {
        &self.0
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static, P: Produce> Topic<K, V, P> {
    sends!(@plain 'a, impl Into<Entry<'a, K, V>>, |entry| entry.into(), P::Delivery);
}

impl<K: ?Sized + 'static, V: ?Sized + 'static, P: Produce<Delivery = Delivery>> Topic<K, V, P> {
    sends!(@callbacks 'a, impl Into<Entry<'a, K, V>>, |entry| entry.into());
}

/// The calling thread's buffer, on loan.
struct Buffer(Vec<u8>);

impl Buffer {
    #[inline]
    fn borrow() -> Self {
        let mut bytes = BUFFER.try_with(Cell::take).unwrap_or_default();
        bytes.clear();
        Self(bytes)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.0.capacity() <= KEPT_BUFFER {
            let _ = BUFFER.try_with(|buffer| buffer.set(std::mem::take(&mut self.0)));
        }
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static, P: Produce> Inner<K, V, P> {
    #[inline]
    async fn put<W, T>(&self, entry: Entry<'_, K, V>, watch: W) -> Result<T>
    where
        OutletOf<P>: Put<W, Output = T>,
    {
        self.producer.outlet().put(&self.serialize(entry, &mut Buffer::borrow())?, watch).await
    }

    #[inline]
    fn put_blocking<W, T>(&self, entry: Entry<'_, K, V>, watch: W) -> Result<T>
    where
        OutletOf<P>: Put<W, Output = T>,
    {
        self.producer.outlet().put_blocking(&self.serialize(entry, &mut Buffer::borrow())?, watch)
    }

    #[inline]
    fn try_put<W, T>(&self, entry: Entry<'_, K, V>, watch: W) -> Result<T>
    where
        OutletOf<P>: Put<W, Output = T>,
    {
        self.producer.outlet().try_put(&self.serialize(entry, &mut Buffer::borrow())?, watch)
    }

    #[inline(always)]
    fn serialize<'a, 'e: 'a>(&'a self, entry: Entry<'e, K, V>, Buffer(bytes): &'a mut Buffer) -> Result<Record<'a>> {
        let Entry { key, value, partition, timestamp, headers } = entry;
        let key_len = self.write("key", &*self.keys, key, bytes)?;
        self.write("value", &*self.values, value, bytes)?;
        let (key_bytes, value_bytes) = bytes.split_at(key_len.min(bytes.len()));
        let (key, value) = (key.map(|_| key_bytes.into()), value.map(|_| value_bytes.into()));
        Ok(Record { topic: Cow::Borrowed(&self.name), key, value, partition, timestamp, headers })
    }

    /// Returns the buffer's new length.
    #[inline(always)]
    fn write<T: ?Sized + 'static>(
        &self,
        part: &str,
        with: &dyn Serializer<T>,
        it: Option<&T>,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        it.map_or(Ok(()), |it| with.serialize(it, out)).map(|()| out.len()).map_err(|cause| {
            let error =
                Error::new(ErrorKind::Serialize, format!("could not serialize a {part} for topic {:?}", self.name));
            self.producer.outlet().refuse_unserialized(&self.name, error.caused_by(Some(cause)))
        })
    }
}

impl<K: ?Sized, V: ?Sized, P> Clone for Topic<K, V, P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: ?Sized, V: ?Sized, P> fmt::Debug for Topic<K, V, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.0.name).finish()
    }
}
