//! The envelope format: one record as one line of JSON, without loss.
//!
//! The spool writes its dead letters in this format, and the `eilbote` command reads and writes it.
//!
//! ```json
//! {"topic":"orders","partition":0,"partitions":3,"offset":7,"timestamp":1700000000000,"key":"o-17","value":{"base64":"AP8="},"headers":[["source","web"]]}
//! ```
//!
//! A key, a value, and a header's name or value are each a string if they are UTF-8, `{"base64":"..."}` if not, and
//! `null` if null. Only `value` is required, so that a tombstone is never made by leaving something out. The [`Reader`]
//! also takes what `kcat -C -J` writes.
//!
//! ```
//! use eilbote::Record;
//! use eilbote::envelope::{Envelope, Reader};
//!
//! let record = Record::to("orders").key("o-17").value("tea");
//! let (mut envelope, mut line) = (Envelope::of(&record), Vec::new());
//! envelope.error = Some("out of stock");
//! envelope.write(&mut line);
//! assert_eq!(line, br#"{"topic":"orders","key":"o-17","value":"tea","error":"out of stock"}"#);
//!
//! let mut reader = Reader::default();
//! let dead_letter = reader.read(&line)?;
//! assert_eq!(dead_letter.error, Some("out of stock"));
//! assert_eq!(dead_letter.to_record()?, record);
//! # Ok::<(), eilbote::envelope::Invalid>(())
//! ```

#[doc(hidden)]
pub mod json;
mod read;
#[cfg(all(test, not(loom)))]
mod tests;

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use read::{RawHeaders, Reader};

use crate::Record;

/// A header's name and value; `None` is null. The name is bytes, since other clients may write one that is not UTF-8.
pub type RawHeader<'a> = (&'a [u8], Option<&'a [u8]>);

/// A record, and where it came from or should go. `H` is an iterator over its headers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Envelope<'a, H = RawHeaders<'a>> {
    /// The record's topic.
    pub topic: Option<&'a str>,
    /// The record's partition; never negative when read.
    pub partition: Option<i32>,
    /// How many partitions that topic had, which tells whether the partition means the same in another.
    pub partitions: Option<i32>,
    /// Where the record was stored.
    pub offset: Option<i64>,
    /// Milliseconds since 1970; never negative when read.
    pub timestamp: Option<i64>,
    /// The key; `None` is null.
    pub key: Option<&'a [u8]>,
    /// The value; `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers, in order.
    pub headers: H,
    /// Why the record is a dead letter.
    pub error: Option<&'a str>,
}

/// Why a line is not an envelope, or why an envelope cannot become a [`Record`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(Box<str>);

impl<'a> Envelope<'a> {
    /// The envelope of `record`, which borrows from it.
    pub fn of(record: &'a Record<'a>) -> Envelope<'a, impl ExactSizeIterator<Item = RawHeader<'a>> + Clone> {
        let headers = record.headers.iter().map(|(name, value)| (name.as_bytes(), value));
        Envelope {
            topic: Some(&record.topic),
            partition: record.partition,
            timestamp: record.timestamp,
            ..Envelope::new(record.key.as_deref(), record.value.as_deref(), headers)
        }
    }
}

impl<'a, H: ExactSizeIterator<Item = RawHeader<'a>> + Clone> Envelope<'a, H> {
    /// An envelope in which all other fields are `None`.
    #[inline(always)]
    pub fn new(key: Option<&'a [u8]>, value: Option<&'a [u8]>, headers: H) -> Self {
        let (topic, partition, partitions, offset, timestamp, error) = Default::default();
        Self { topic, partition, partitions, offset, timestamp, key, value, headers, error }
    }

    /// The record, with the envelope's topic, partition and timestamp. Change those on the envelope to send it
    /// elsewhere. Fails if there is no topic, or if a header's name is not UTF-8.
    pub fn to_record(&self) -> Result<Record<'a>, Invalid> {
        let mut record = Record::to(self.topic.ok_or_else(|| Invalid("the envelope names no topic".into()))?);
        (record.key, record.value) = (self.key.map(Cow::Borrowed), self.value.map(Cow::Borrowed));
        (record.partition, record.timestamp) = (self.partition, self.timestamp);
        self.headers.clone().try_fold(record, |record, (name, value)| {
            let name = str::from_utf8(name).map_err(|_| Invalid("a header's name is not UTF-8".into()))?;
            Ok(match value {
                Some(value) => record.header(name, value),
                None => record.null_header(name),
            })
        })
    }

    /// Appends the envelope, without a line end.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        if let Some(topic) = self.topic {
            out.extend_from_slice(b"\"topic\":");
            json::put_string(out, topic);
            out.push(b',');
        }
        put_number(out, "\"partition\":", self.partition.map(i64::from));
        put_number(out, "\"partitions\":", self.partitions.map(i64::from));
        put_number(out, "\"offset\":", self.offset);
        put_number(out, "\"timestamp\":", self.timestamp);
        put_bytes(out, "\"key\":", self.key);
        put_bytes(out, ",\"value\":", self.value);
        if self.headers.len() > 0 {
            for (index, (name, value)) in self.headers.clone().enumerate() {
                put_bytes(out, if index == 0 { ",\"headers\":[[" } else { "],[" }, Some(name));
                put_bytes(out, ",", value);
            }
            out.extend_from_slice(b"]]");
        }
        if let Some(error) = self.error {
            out.extend_from_slice(b",\"error\":");
            json::put_string(out, error);
        }
        out.push(b'}');
    }
}

fn put_number(out: &mut Vec<u8>, prefix: &str, number: Option<i64>) {
    if let Some(number) = number {
        out.extend_from_slice(prefix.as_bytes());
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        out.push(b',');
    }
}

fn put_bytes(out: &mut Vec<u8>, prefix: &str, bytes: Option<&[u8]>) {
    out.extend_from_slice(prefix.as_bytes());
    let Some(bytes) = bytes else { return out.extend_from_slice(b"null") };
    match str::from_utf8(bytes) {
        Ok(text) => json::put_string(out, text),
        Err(_) => {
            out.extend_from_slice(b"{\"base64\":\"");
            out.extend_from_slice(STANDARD.encode(bytes).as_bytes());
            out.extend_from_slice(b"\"}");
        }
    }
}
