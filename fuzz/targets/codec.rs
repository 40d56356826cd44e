//! Each codec gives back what it was given, and keeps to its limit on any bytes and on damaged output of its own.
#![no_main]

use eilbote_wire::codec::{Codec, Compressor};

const LIMIT: usize = 1 << 18;

fn decompress_within_limit(codec: Codec, input: &[u8]) {
    assert!(codec.decompress(input, &mut Vec::new(), LIMIT).map_or(0, <[u8]>::len) <= LIMIT);
}

libfuzzer_sys::fuzz_target!(|input: (u8, u16, Vec<(u16, u8)>, &[u8])| {
    let (codec, cut, damage, bytes) = input;
    let codec = Codec::ALL[1 + usize::from(codec) % 4];
    decompress_within_limit(codec, bytes);

    let (front, back) = bytes.split_at(usize::from(cut).min(bytes.len()));
    let mut packed = Compressor::new(codec, None).unwrap().compress([front, back]).unwrap().to_vec();
    assert_eq!(codec.decompress(&packed, &mut Vec::new(), bytes.len()).unwrap(), bytes);

    let len = packed.len();
    damage.into_iter().for_each(|(at, bits)| packed[usize::from(at) % len] ^= bits);
    decompress_within_limit(codec, &packed);
});
