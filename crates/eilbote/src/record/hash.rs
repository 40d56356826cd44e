//! The key hashes of Java and librdkafka.

/// The hash that Java takes modulo the number of partitions.
#[inline]
pub(crate) fn java(key: &[u8]) -> u32 {
    murmur2(key) & 0x7fff_ffff
}

/// Java's murmur2, before its sign bit is masked.
#[inline(always)]
fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ word >> 24).wrapping_mul(M);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, byte| word << 8 | u32::from(*byte))).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    hash ^ hash >> 15
}

pub(crate) fn crc32(key: &[u8]) -> u32 {
    crc_fast::crc32_iso_hdlc(key)
}

/// FNV-1a, read as a signed number and made positive, as Sarama and librdkafka do.
pub(crate) fn fnv1a(key: &[u8]) -> u32 {
    let hash = key.iter().fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193));
    (hash as i32).unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_the_other_clients() {
        for (key, expected) in [
            ("", [0x106e_08d9, 0, 0x7ee3_623b]),
            ("4", [0x5a4b_5ca1, 0xf3b6_1b38, 0x310c_a263]),
            ("34", [0x8739_30da, 0x9406_837a, 0x740f_a83e]),
            ("234", [0xe7c0_09ca, 0x0d71_7969, 0x2dea_3cd2]),
            ("1234", [0x9fc9_7b14, 0x9be3_e0a3, 0x023b_dd03]),
            ("kafka", [0xd067_cf64, 0x5bbc_7517, 0x0d33_c4e1]),
        ] {
            assert_eq!([murmur2, crc32, fnv1a].map(|hash| hash(key.as_bytes())), expected, "{key:?}");
        }
    }
}
