//! `codecs FILE` times each codec on one core, at its default and at Java's, on batches of the file's lines.

use std::time::{Duration, Instant};

use eilbote_wire::batch::Builder;
use eilbote_wire::codec::{Codec, Compressor};
use eilbote_wire::record::Fields;

const BATCH_LEN: usize = 250_000;
const LEVELS: [(Codec, Option<i32>); 6] = [
    (Codec::Lz4, None),
    (Codec::Snappy, None),
    (Codec::Zstd, None),
    (Codec::Zstd, Some(3)),
    (Codec::Gzip, None),
    (Codec::Gzip, Some(6)),
];

fn batches(file: &[u8]) -> Vec<Vec<u8>> {
    let (mut batches, mut builder) = (Vec::new(), Builder::default());
    for line in file.split(|&byte| byte == b'\n') {
        if builder.body().len() >= BATCH_LEN {
            batches.push(builder.body().to_vec());
            builder.clear();
        }
        builder.push(0, &Fields { key: None, value: Some(line), headers: std::iter::empty() });
    }
    batches.push(builder.body().to_vec());
    batches
}

fn pass(compressor: &mut Compressor, batches: &[Vec<u8>]) -> (Duration, usize) {
    let start = Instant::now();
    let len = batches.iter().map(|batch| compressor.compress([&batch[..]]).unwrap().len()).sum();
    (start.elapsed(), len)
}

fn main() -> std::io::Result<()> {
    let batches = batches(&std::fs::read(std::env::args().nth(1).expect("usage: codecs FILE"))?);
    let total = batches.iter().map(Vec::len).sum::<usize>() as f64;
    for (codec, level) in LEVELS {
        let mut compressor = Compressor::new(codec, level).unwrap();
        let (time, len) = (0..3).map(|_| pass(&mut compressor, &batches)).min().unwrap();
        let level = level.map_or("default".into(), |level| format!("level {level}"));
        let (rate, percent) = (total / time.as_secs_f64() / 1e6, len as f64 / total * 100.0);
        println!("{:8}{level:8}{rate:6.0} MB/s {percent:5.1}%", codec.name());
    }
    Ok(())
}
