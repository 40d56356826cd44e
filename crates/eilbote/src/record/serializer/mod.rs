//! Turning typed keys and values into bytes, for a [`Topic`](crate::Topic).

mod registry;

pub use registry::Registry;

use crate::BoxError;

/// Writes a `T` as bytes. Any `Fn(&T, &mut Vec<u8>) -> Result<(), BoxError>` is one.
pub trait Serializer<T: ?Sized>: Send + Sync + 'static {
    /// Appends `value` to `out`. The buffer is reused and may already hold bytes, which must stay as they are.
    fn serialize(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError>;
}

impl<T: ?Sized, F> Serializer<T> for F
where
    F: Fn(&T, &mut Vec<u8>) -> Result<(), BoxError> + Send + Sync + 'static,
{
    fn serialize(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        self(value, out)
    }
}

/// Bytes as they are, like Java's `ByteArraySerializer`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Raw;

impl Serializer<[u8]> for Raw {
    fn serialize(&self, value: &[u8], out: &mut Vec<u8>) -> Result<(), BoxError> {
        out.extend_from_slice(value);
        Ok(())
    }
}

/// Text as UTF-8, like Java's `StringSerializer`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Utf8;

impl Serializer<str> for Utf8 {
    fn serialize(&self, value: &str, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Raw.serialize(value.as_bytes(), out)
    }
}

/// Numbers with their most significant byte first, like Java's serializers for `Short`, `Integer`, `Long`, `Float`
/// and `Double`.
#[derive(Debug, Clone, Copy, Default)]
pub struct BigEndian;

macro_rules! big_endian {
    ($($number:ty),*) => {$(
        impl Serializer<$number> for BigEndian {
            fn serialize(&self, value: &$number, out: &mut Vec<u8>) -> Result<(), BoxError> {
                Raw.serialize(&value.to_be_bytes(), out)
            }
        }
    )*};
}

big_endian!(i16, i32, i64, u16, u32, u64, f32);

impl Serializer<f64> for BigEndian {
    fn serialize(&self, value: &f64, out: &mut Vec<u8>) -> Result<(), BoxError> {
        // Java writes one bit pattern for every double NaN, but keeps a float's.
        self.serialize(&if value.is_nan() { 0x7ff8_0000_0000_0000 } else { value.to_bits() }, out)
    }
}

/// Anything that serde can serialize, as compact JSON. Needs the `json` feature.
///
/// ```
/// use eilbote::serializer::{Json, Serializer};
///
/// let mut bytes = Vec::new();
/// Json.serialize(&("tea", 2), &mut bytes)?;
/// assert_eq!(bytes, br#"["tea",2]"#);
/// # Ok::<(), eilbote::BoxError>(())
/// ```
#[cfg(feature = "json")]
#[derive(Debug, Clone, Copy, Default)]
pub struct Json;

#[cfg(feature = "json")]
impl<T: serde::Serialize + ?Sized> Serializer<T> for Json {
    fn serialize(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(serde_json::to_writer(out, value)?)
    }
}
