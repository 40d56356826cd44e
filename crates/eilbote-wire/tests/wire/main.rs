//! The wire formats against themselves, against `kafka-protocol`'s record layer, and against damaged input.

mod batches;
mod codecs;
mod frames;

use eilbote_wire::codec::{Codec, Compressor};
use fastrand::Rng;

const LIMIT: usize = 4 << 20;

/// The codecs of this build.
fn codecs() -> impl Iterator<Item = Codec> {
    Codec::ALL.into_iter().filter(|codec| *codec != Codec::Zstd || cfg!(feature = "zstd"))
}

fn compress(codec: Codec, level: Option<i32>, input: &[u8]) -> Vec<u8> {
    Compressor::new(codec, level).unwrap().compress([input]).unwrap().to_vec()
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Words from a small vocabulary, which every codec can shrink.
fn text(rng: &mut Rng, len: usize) -> Vec<u8> {
    let words: Vec<String> = (0..60).map(|i| (0..3 + i % 7).map(|_| rng.lowercase()).collect()).collect();
    std::iter::repeat_with(|| words[rng.usize(..words.len())].bytes().chain([b' '])).flatten().take(len).collect()
}

fn garbled(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let at = rng.usize(..bytes.len());
    bytes[at] ^= rng.u8(1..);
    bytes
}
