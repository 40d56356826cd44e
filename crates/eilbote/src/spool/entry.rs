//! How a record is stored, and which timestamp it leaves with.
//!
//! An entry is a Kafka record whose timestamp is the time of capture. Its first header is named after the topic, and
//! holds what the caller chose: nothing, or a partition (4 bytes) and a timestamp (8 bytes), each -1 if unset. No
//! partition is picked before a record leaves, so it needs no metadata and can be placed again.

use std::borrow::Cow;
use std::iter::once;

use bytes::{Buf, BufMut};
use eilbote_wire::record::{Fields, Header, RecordView};

use crate::Record;

/// The header that holds a record's time of capture, as decimal milliseconds since 1970, if its timestamp does not.
pub const CAPTURED_HEADER: &str = "eilbote.captured.ms";

/// The most that [`CAPTURED_HEADER`] adds to a record.
pub(super) const CAPTURED_LEN: usize = CAPTURED_HEADER.len() + 24;

/// A capture time that is no older than this is safe as a timestamp.
const FRESH_MS: i64 = 60_000;
/// The start of 2025. A clock that shows less was never set.
const EARLIEST_PLAUSIBLE: i64 = 1_735_689_600_000;
/// What Kafka takes as "no timestamp": it is never refused, and retention then goes by the broker's clock.
const NO_TIMESTAMP: i64 = -1;

/// The partition and timestamp that the caller chose.
pub(super) type Overrides = Option<[u8; 12]>;

#[inline]
pub(super) fn overrides(record: &Record<'_>) -> Overrides {
    (record.partition.is_some() || record.timestamp.is_some()).then(|| {
        let mut bytes = [0; 12];
        let mut out = &mut bytes[..];
        out.put_i32(record.partition.unwrap_or(-1));
        out.put_i64(record.timestamp.unwrap_or(-1));
        bytes
    })
}

/// The fields to store for `record`.
#[inline]
pub(super) fn fields<'a>(
    record: &'a Record<'a>,
    overrides: &'a Overrides,
) -> Fields<'a, impl ExactSizeIterator<Item = Header<'a>> + Clone> {
    let Fields { key, value, headers } = record.fields();
    let count = 1 + headers.len();
    let mut all = once((record.topic.as_bytes(), overrides.as_ref().map(|bytes| &bytes[..]))).chain(headers);
    // A chain does not know its length.
    Fields { key, value, headers: (0..count).map(move |_| all.next().unwrap_or_default()) }
}

/// A stored record.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    bytes: &'a [u8],
    pub captured: i64,
}

impl<'a> Entry<'a> {
    /// Takes one off the front of a batch's `body`. `None` if that is no entry.
    pub fn take(body: &mut &'a [u8], batch: &eilbote_wire::batch::Header) -> Option<Self> {
        let before = *body;
        let captured = batch.timestamp_of(&RecordView::take(body).ok()?.position);
        Some(Self { bytes: &before[..before.len() - body.len()], captured })
    }

    /// The record as the caller gave it. One that we never wrote has no topic, and so becomes a dead letter.
    pub fn record(mut self) -> Record<'a> {
        let mut record = Record::to("");
        let Ok(RecordView { fields: Fields { key, value, mut headers }, .. }) = RecordView::take(&mut self.bytes)
        else {
            return record;
        };
        (record.key, record.value) = (key.map(Cow::Borrowed), value.map(Cow::Borrowed));
        let (topic, overrides) = headers.next().unwrap_or_default();
        record.topic = text(topic);
        if let Some(mut overrides) = overrides {
            record.partition = overrides.try_get_i32().ok().filter(|partition| *partition >= 0);
            record.timestamp = overrides.try_get_i64().ok().filter(|timestamp| *timestamp >= 0);
        }
        headers.for_each(|(name, value)| record.headers.push_nullable(text(name), value.map(Cow::Borrowed)));
        record
    }
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    Cow::Borrowed(str::from_utf8(bytes).unwrap_or_default())
}

/// What a record without a timestamp of its own leaves with. Each is tried once the broker has refused the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TimestampMode {
    /// Its capture time while that is fresh, and else the present.
    Captured,
    Present,
    /// Our clock is wrong.
    Omitted,
}

impl TimestampMode {
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Captured => Some(Self::Present),
            Self::Present => Some(Self::Omitted),
            Self::Omitted => None,
        }
    }

    /// Gives `record` a timestamp, unless the caller did. `digits` holds the header's value, if one is needed.
    pub fn apply<'a>(self, record: &mut Record<'a>, captured: i64, now: i64, digits: &'a mut itoa::Buffer) {
        if record.timestamp.is_none() {
            let replacement = self.replacement(captured, now);
            record.timestamp = replacement.or(Some(captured));
            if replacement.is_some() {
                note_capture(record, digits.format(captured));
            }
        }
    }

    /// The timestamp that replaces the capture time, if one has to.
    fn replacement(self, captured: i64, now: i64) -> Option<i64> {
        match self {
            _ if now < EARLIEST_PLAUSIBLE => Some(NO_TIMESTAMP),
            Self::Captured if (now - FRESH_MS..=now).contains(&captured) => None,
            Self::Captured | Self::Present => Some(now),
            Self::Omitted => Some(NO_TIMESTAMP),
        }
    }
}

/// Adds the [`CAPTURED_HEADER`], unless the record has it from an earlier stay in a spool.
pub(super) fn note_capture<'a>(record: &mut Record<'a>, captured: &'a str) {
    if record.headers.get(CAPTURED_HEADER).is_none() {
        record.headers.push(CAPTURED_HEADER, captured);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000_000;

    #[test]
    fn only_a_fresh_capture_time_is_kept_as_the_timestamp() {
        assert_eq!(TimestampMode::Captured.replacement(NOW - 500, NOW), None);
        for captured in [0, NOW - FRESH_MS - 1, NOW + 1, i64::MAX] {
            assert_eq!(TimestampMode::Captured.replacement(captured, NOW), Some(NOW));
        }
    }

    #[test]
    fn a_clock_that_was_never_set_gives_no_timestamp() {
        assert_eq!(TimestampMode::Captured.replacement(5_000, 5_001), Some(NO_TIMESTAMP));
    }
}
