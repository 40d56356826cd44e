use std::io::Write;

use eilbote_wire::Error;
use eilbote_wire::codec::{Codec, Compressor};
use fastrand::Rng;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::{LIMIT, codecs, compress, garbled, noise, text};

fn real_codecs() -> impl Iterator<Item = Codec> {
    codecs().filter(|codec| *codec != Codec::None)
}

fn decompress(codec: Codec, input: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
    codec.decompress(input, &mut b"left over".to_vec(), limit).map(<[u8]>::to_vec)
}

fn lz4_frame(info: FrameInfo, input: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(input).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn one_compressor_round_trips_input_after_input() {
    let rng = &mut Rng::with_seed(1);
    for codec in codecs() {
        let mut compressor = Compressor::new(codec, None).unwrap();
        for len in [65_537, 0, 131_072, 1, 65_535, 13, 65_536, 5_000] {
            for input in [text(rng, len), noise(rng, len), vec![7; len]] {
                let packed = compressor.compress([&input[..]]).unwrap();
                assert!(decompress(codec, packed, len).unwrap() == input, "{codec}, {len} bytes");
            }
        }
    }
}

#[test]
fn where_the_input_is_cut_makes_no_difference() {
    let rng = &mut Rng::with_seed(2);
    let input = text(rng, 140_000);
    for codec in codecs() {
        let whole = compress(codec, None, &input);
        for len in [7, 1024, 65_535, 65_536, 100_000] {
            let pieces = input.chunks(len).flat_map(|piece| [&[][..], piece]);
            assert!(Compressor::new(codec, None).unwrap().compress(pieces).unwrap() == whole, "{codec}, {len}");
        }
    }
}

#[test]
fn text_shrinks_and_noise_barely_grows() {
    let rng = &mut Rng::with_seed(3);
    for codec in real_codecs() {
        assert!(compress(codec, None, &text(rng, 100_000)).len() < 50_000, "{codec}");
        assert!(compress(codec, None, &noise(rng, 100_000)).len() < 100_100, "{codec}");
    }
}

#[test]
fn levels_have_javas_ranges() {
    let input = text(&mut Rng::with_seed(4), 20_000);
    let mut ranges = vec![(Codec::Gzip, [-1, 1, 9], [-2, 0, 10])];
    ranges.extend(cfg!(feature = "liblz4").then_some((Codec::Lz4, [1, 9, 17], [-1, 0, 18])));
    ranges.extend(cfg!(feature = "zstd").then_some((Codec::Zstd, [-131_072, 0, 22], [i32::MIN, -131_073, 23])));
    for (codec, known, unknown) in ranges {
        for level in known {
            assert!(decompress(codec, &compress(codec, Some(level), &input), LIMIT).unwrap() == input);
        }
        for level in unknown {
            let error = Compressor::new(codec, Some(level)).err().unwrap();
            assert!(error.to_string().starts_with(&format!("{codec}: there is no level {level}")), "{error}");
        }
    }
}

#[test]
fn gzip_level_minus_one_is_level_six() {
    let input = text(&mut Rng::with_seed(5), 20_000);
    assert!(compress(Codec::Gzip, Some(-1), &input) == compress(Codec::Gzip, Some(6), &input));
}

#[test]
#[cfg(feature = "liblz4")]
fn lz4_is_fast_at_level_nine_and_thorough_on_either_side() {
    let input = text(&mut Rng::with_seed(6), 50_000);
    let len = |level| compress(Codec::Lz4, level, &input).len();
    assert_eq!(len(Some(9)), len(None));
    assert!(len(Some(8)).max(len(Some(10))) < len(None) * 9 / 10);
}

#[test]
#[cfg(not(feature = "liblz4"))]
fn thorough_lz4_names_the_missing_feature() {
    assert!(Compressor::new(Codec::Lz4, Some(12)).err().unwrap().to_string().contains("`liblz4`"));
}

#[test]
#[cfg(feature = "zstd")]
fn a_zstd_level_is_zstds_own() {
    let input = text(&mut Rng::with_seed(7), 20_000);
    for level in [-5, 1, 3, 9] {
        assert!(compress(Codec::Zstd, Some(level), &input) == zstd::bulk::compress(&input, level).unwrap());
    }
}

#[test]
fn lz4_and_snappy_start_as_javas_do() {
    assert!(compress(Codec::Lz4, None, b"x").starts_with(&[0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82]));
    assert!(compress(Codec::Snappy, None, b"x").starts_with(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"));
}

#[test]
fn other_clients_framings_are_read() {
    let input = text(&mut Rng::with_seed(8), 100_000);
    let checked = FrameInfo::new().block_size(BlockSize::Max4MB).block_checksums(true).content_checksum(true);
    for (codec, packed) in [
        (Codec::Snappy, snap::raw::Encoder::new().compress_vec(&input).unwrap()),
        (Codec::Lz4, lz4_frame(checked.content_size(Some(input.len() as u64)), &input)),
        (Codec::Gzip, input.chunks(30_000).flat_map(|member| compress(Codec::Gzip, None, member)).collect()),
    ] {
        assert!(decompress(codec, &packed, input.len()).unwrap() == input, "{codec}");
        assert_eq!(decompress(codec, &packed, input.len() - 1), Err(Error::TooLarge(input.len() - 1)));
    }
}

#[test]
fn linked_lz4_blocks_are_refused_as_kafka_refuses_them() {
    let packed = lz4_frame(FrameInfo::new().block_mode(BlockMode::Linked), b"value");
    assert!(decompress(Codec::Lz4, &packed, LIMIT).unwrap_err().to_string().contains("independent blocks"));
}

#[test]
fn decompression_stops_at_the_limit() {
    for codec in real_codecs() {
        let (bomb, mut scratch) = (compress(codec, None, &vec![0; 2 << 20]), Vec::new());
        assert_eq!(codec.decompress(&bomb, &mut scratch, 100_000), Err(Error::TooLarge(100_000)));
        assert!(scratch.capacity() < 300_000, "{codec} took {} bytes", scratch.capacity());
    }
}

#[test]
fn a_snappy_block_gets_no_memory_on_its_word() {
    let (claims_2_gib, mut scratch) = ([0x80, 0x80, 0x80, 0x80, 0x08, 0, 0], Vec::new());
    assert_eq!(Codec::Snappy.decompress(&claims_2_gib, &mut scratch, usize::MAX), Err(Error::Truncated));
    assert_eq!(scratch.capacity(), 0);
}

#[test]
fn input_cut_at_any_byte_is_an_error() {
    let input = text(&mut Rng::with_seed(9), 600);
    for codec in real_codecs() {
        let packed = compress(codec, None, &input);
        // Snappy's framing has no end mark: its bare header is an empty stream.
        for len in (0..packed.len()).filter(|len| (codec, *len) != (Codec::Snappy, 16)) {
            assert!(decompress(codec, &packed[..len], LIMIT).is_err(), "{codec} cut at {len}");
        }
    }
}

#[test]
fn garbled_input_stays_within_the_limit() {
    let rng = &mut Rng::with_seed(10);
    for codec in real_codecs() {
        let packed = compress(codec, None, &text(rng, 600));
        for _ in 0..300 {
            let unpacked = decompress(codec, &garbled(rng, &packed), 600);
            assert!(unpacked.map_or(0, |bytes| bytes.len()) <= 600, "{codec}");
        }
    }
}
