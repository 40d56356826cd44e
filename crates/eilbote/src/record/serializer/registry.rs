//! The Schema Registry's wire format.

use eilbote_wire::varint;

use super::Serializer;
use crate::BoxError;

/// Puts the Schema Registry's framing in front of what another serializer writes: a zero byte and the schema's id.
///
/// It does not talk to the registry. Register the schema when you deploy or start, and pass its id.
///
/// ```
/// use eilbote::serializer::{Registry, Serializer, Utf8};
///
/// let mut bytes = Vec::new();
/// Registry::new(7, Utf8).serialize("{}", &mut bytes)?;
/// assert_eq!(bytes, b"\0\0\0\0\x07{}");
/// # Ok::<(), eilbote::BoxError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Registry<S> {
    prefix: Vec<u8>,
    inner: S,
}

impl<S> Registry<S> {
    /// The framing for Avro and JSON Schema.
    pub fn new(schema_id: u32, inner: S) -> Self {
        Self { prefix: [&[0], &schema_id.to_be_bytes()[..]].concat(), inner }
    }

    /// The framing for Protobuf, which also says which message of the schema file is meant: `[0]` is the file's first,
    /// `[1, 0]` the first that is nested in its second.
    ///
    /// ```
    /// use eilbote::serializer::{Raw, Registry, Serializer};
    ///
    /// let (mut first, mut nested) = (Vec::new(), Vec::new());
    /// Registry::protobuf(7, &[0], Raw).serialize(&[0xff], &mut first)?;
    /// Registry::protobuf(7, &[1, 0], Raw).serialize(&[0xff], &mut nested)?;
    /// assert_eq!(first, [0, 0, 0, 0, 7, 0, 0xff]);
    /// assert_eq!(nested, [0, 0, 0, 0, 7, 4, 2, 0, 0xff]);
    /// # Ok::<(), eilbote::BoxError>(())
    /// ```
    pub fn protobuf(schema_id: u32, message_indexes: &[u32], inner: S) -> Self {
        let mut framed = Self::new(schema_id, inner);
        // The most common path is written as an empty one.
        let indexes = if message_indexes == [0] { &[] } else { message_indexes };
        varint::put(&mut framed.prefix, indexes.len() as i64);
        indexes.iter().for_each(|&index| varint::put(&mut framed.prefix, index.into()));
        framed
    }
}

impl<T: ?Sized, S: Serializer<T>> Serializer<T> for Registry<S> {
    fn serialize(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        out.extend_from_slice(&self.prefix);
        self.inner.serialize(value, out)
    }
}
