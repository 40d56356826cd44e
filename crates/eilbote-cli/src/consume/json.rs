//! Records as JSON: envelopes, kcat's form, and how large either gets.

use std::io::Write;

use eilbote::envelope::Envelope;
use eilbote::envelope::json::put_escaped;
use eilbote_wire::batch::LOG_APPEND_TIME;

use super::batches::Fetched;
use super::printer::Size;

/// How bytes that are not UTF-8 are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Base64,
    /// Like text, which makes the line something other than JSON.
    Escaped,
}

pub fn write_as_envelope(record: &Fetched<'_>, out: &mut Vec<u8>) {
    let mut envelope = Envelope::new(record.fields.key, record.fields.value, record.fields.headers.clone());
    envelope.topic = Some(record.topic());
    envelope.partition = Some(record.partition);
    envelope.partitions = Some(record.source.partitions);
    envelope.offset = Some(record.offset);
    envelope.timestamp = Some(record.timestamp).filter(|timestamp| *timestamp >= 0);
    envelope.write(out);
}

pub fn write_as_kcat(record: &Fetched<'_>, out: &mut Vec<u8>) {
    let (Fetched { partition, offset, timestamp, fields, .. }, topic) = (record, record.topic());
    let (clock, broker) =
        (if record.batch.has(LOG_APPEND_TIME) { "logappend" } else { "create" }, record.source.broker);
    _ = write!(out, r#"{{"topic":"{topic}","partition":{partition},"offset":{offset},"#);
    _ = write!(out, r#""tstype":"{clock}","ts":{timestamp},"broker":{broker}"#);
    for (index, (name, value)) in fields.headers.clone().enumerate() {
        put(if index == 0 { r#","headers":["# } else { "," }, Some(name), out);
        put(",", value, out);
    }
    put(if fields.headers.len() > 0 { r#"],"key":"# } else { r#","key":"# }, fields.key, out);
    put(r#","payload":"#, fields.value, out);
    out.push(b'}');
}

fn put(prefix: &str, bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend_from_slice(prefix.as_bytes());
    let Some(bytes) = bytes else { return out.extend_from_slice(b"null") };
    out.push(b'"');
    put_escaped(out, bytes);
    out.push(b'"');
}

pub fn size(record: &Fetched<'_>, binary: Binary) -> Size {
    /// For a field's quotes, brackets and the word base64.
    const PUNCTUATION: usize = 24;
    let headers = record.fields.headers.clone().flat_map(|(name, value)| [Some(name), value]);
    let mut size = Size { output: 0, temporary: 0 };
    for field in [record.fields.key, record.fields.value].into_iter().chain(headers).map(Option::unwrap_or_default) {
        let length = if binary == Binary::Base64 && str::from_utf8(field).is_err() {
            size.temporary = size.temporary.max(field.len().div_ceil(3) * 4);
            field.len().div_ceil(3) * 4
        } else {
            field.iter().fold(0_usize, |sum, byte| sum.saturating_add(escaped_length(*byte)))
        };
        size.output = size.output.saturating_add(length).saturating_add(PUNCTUATION);
    }
    size
}

fn escaped_length(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    }
}
