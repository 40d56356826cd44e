//! Variable-length integers: zigzag inside records, unsigned in the protocol's compact fields.

use crate::{Error, Out, Result};

#[inline(always)]
fn zigzag(n: i64) -> u64 {
    ((n << 1) ^ (n >> 63)) as u64
}

/// How many bytes [`put`] writes for `n`.
#[inline(always)]
pub fn len(n: i64) -> usize {
    match zigzag(n) {
        ..0x80 => 1,
        0x80..0x4000 => 2,
        n => n.ilog2() as usize / 7 + 1,
    }
}

/// Writes a zigzag varint.
#[inline(always)]
pub fn put(out: &mut impl Out, n: i64) {
    put_unsigned(out, zigzag(n));
}

/// Writes an unsigned varint.
#[inline(always)]
pub fn put_unsigned(out: &mut impl Out, mut n: u64) {
    match n {
        ..0x80 => return out.put(&[n as u8]),
        0x80..0x4000 => return out.put(&[n as u8 | 0x80, (n >> 7) as u8]),
        _ => {}
    }
    while n >= 0x80 {
        out.put(&[n as u8 | 0x80]);
        n >>= 7;
    }
    out.put(&[n as u8]);
}

/// Takes a zigzag varint off the front of `input`.
#[inline(always)]
pub fn take(input: &mut &[u8]) -> Result<i64> {
    let mut n = 0u64;
    for shift in (0..64).step_by(7) {
        let Some(&byte) = input.split_off_first() else { return Err(Error::Truncated) };
        n |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((n >> 1) as i64 ^ -((n & 1) as i64));
        }
    }
    Err(Error::Malformed("a varint is longer than ten bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_round_trips_at_its_stated_length() {
        for n in (0..63).flat_map(|bit| [(1i64 << bit) - 1, 1 << bit, -(1 << bit)]).chain([i64::MIN, i64::MAX]) {
            let mut bytes = Vec::new();
            put(&mut bytes, n);
            assert_eq!(bytes.len(), len(n), "{n}");
            assert_eq!(take(&mut &bytes[..]), Ok(n));
        }
    }
}
