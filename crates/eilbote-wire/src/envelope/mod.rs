//! The envelope format: one record as one line of JSON, without loss.
//!
//! ```json
//! {"topic":"orders","partition":0,"partitions":3,"offset":7,"timestamp":1700000000000,"key":"o-17","value":{"base64":"AP8="},"headers":[["source","web"]]}
//! ```
//!
//! A key, a value, and a header's name or value are each a string if they are UTF-8, `{"base64":"..."}` if not, and
//! `null` if null. Only `value` is required, so that a tombstone is never made by leaving something out.
//!
//! The [`Reader`] also takes what `kcat -C -J` writes. kcat puts binary data into strings as it is, which is not JSON,
//! so no JSON library is used here.

pub mod json;
mod read;
#[cfg(test)]
mod tests;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::record::{Fields, Header};
pub use read::{Headers, Invalid, Reader};

/// A record and where it came from or should go.
#[derive(Debug, Clone)]
pub struct Envelope<'a, H> {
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
    /// Key, value and headers.
    pub fields: Fields<'a, H>,
    /// Why the record is a dead letter.
    pub error: Option<&'a str>,
}

impl<'a, H: ExactSizeIterator<Item = Header<'a>> + Clone> Envelope<'a, H> {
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
        put_bytes(out, "\"key\":", self.fields.key);
        put_bytes(out, ",\"value\":", self.fields.value);
        if self.fields.headers.len() > 0 {
            for (index, (name, value)) in self.fields.headers.clone().enumerate() {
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
