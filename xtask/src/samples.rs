//! Numbered records of every shape. A record follows from its number, so millions can be checked without being kept.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use eilbote::Record;

use crate::readback::Stored;

/// Text that compresses about as well as real data, with every byte value in it.
static FILLER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<Vec<u8>> = (0..300).map(|_| (0..8).map(|_| random.u8(..)).collect()).collect();
    (0..4096).flat_map(|_| words[random.usize(..words.len())].clone()).collect()
});

/// Brokers delete records by their timestamps, so ours have to be recent.
static START: LazyLock<i64> = LazyLock::new(now);

/// Milliseconds since 1970.
pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().expect("the clock is past 1970").as_millis() as i64
}

/// The record with this number. The number opens the value, or is the key if the value is null or empty.
pub fn record(topic: &str, number: usize) -> Record<'_> {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let label = (number as u64).to_be_bytes();
    let record = Record::to(topic);
    let length = if random.u16(..2000) == 0 { random.usize(..12_000) } else { random.usize(..100) };
    let value = [&label, filler(&mut random, length)].concat();
    let record = match random.u8(..20) {
        0 => record.key(label.to_vec()),
        1 => record.key(label.to_vec()).value(b""),
        2 => record.key(b"").value(value),
        3..8 => record.value(value),
        length => record.key(filler(&mut random, length.into())).value(value),
    };
    let record = match random.u8(..10) {
        0 => record.header("source", filler(&mut random, 10)),
        1 => record.header("twice", "1").null_header("null").header("twice", "2").header("", "").header("größe", "3"),
        _ => record,
    };
    // Out of order, so that a batch holds negative deltas too. The rest are stamped by the producer.
    if random.bool() { record.timestamp(*START - random.i64(0..600_000)) } else { record }
}

fn filler(random: &mut fastrand::Rng, length: usize) -> &'static [u8] {
    &FILLER[random.usize(..FILLER.len() - length)..][..length]
}

/// The number that a stored record claims.
pub fn number(stored: &Stored) -> Result<usize> {
    let carrier = stored.value.as_ref().filter(|value| !value.is_empty()).or(stored.key.as_ref());
    let label = carrier.and_then(|bytes| bytes.first_chunk()).context("it has no number")?;
    Ok(u64::from_be_bytes(*label) as usize)
}

/// Whether the log has exactly what was sent.
pub fn same(sent: &Record, stored: &Stored) -> bool {
    sent.key.as_deref() == stored.key.as_deref()
        && sent.value.as_deref() == stored.value.as_deref()
        && sent.headers.iter().eq(stored.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())))
        && (stored.log_append_time || sent.timestamp.is_none_or(|timestamp| timestamp == stored.timestamp))
}
