//! `eilbote perf`.

mod meter;
mod payloads;
mod report;
mod sender;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use clap::value_parser;
use eilbote::Producer;

use crate::cluster::{Cluster, ClusterArgs};
use crate::failure::{Exit, Result};
use crate::interrupt::Interrupt;
use crate::parse;
use meter::Meter;
use payloads::Pool;
use report::Progress;
use sender::Sender;

const EXAMPLES: &str = "\
Examples:
  eilbote perf -b kafka:9092 -t test -n 10000000 --record-size 100 --keys 1000
  eilbote perf -b kafka:9092 -t test --rate 100000 --json        latency at a steady rate
  eilbote perf -b kafka:9092 -t test --payload-file events.jsonl -z zstd --threads 4";

/// About how many records are timed. A shorter run times all of them.
const SAMPLES: u64 = 100_000;
const DRAIN_TIME: Duration = Duration::from_secs(30);

/// Measure throughput and latency by sending made-up records
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    test: Test,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Test")]
struct Test {
    /// The topic to fill
    #[arg(short, long, value_parser = parse::topic)]
    topic: String,
    /// How many records to send
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1_000_000, alias = "num-records")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    records: u64,
    /// The size of each value, which is random capital letters
    #[arg(short = 's', long, value_name = "BYTES", default_value_t = 100, alias = "size")]
    #[arg(value_parser = value_parser!(u32).range(..=1 << 30))]
    record_size: u32,
    /// Take the values from this file's lines, in turn
    #[arg(long, value_name = "FILE", conflicts_with = "record_size")]
    payload_file: Option<PathBuf>,
    /// Send at most N records per second; -1 is no limit
    #[arg(long, value_name = "N", default_value = "-1", value_parser = rate, allow_negative_numbers = true)]
    #[arg(alias = "throughput")]
    rate: f64,
    /// How many threads send through the one producer
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1024))]
    threads: u64,
    /// How many different keys to use; 0 sends none
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(..=10_000_000))]
    keys: u32,
    /// Compress with none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC")]
    compression: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn rate(text: &str) -> std::result::Result<f64, String> {
    if text.parse() == Ok(-1.0) {
        return Ok(f64::INFINITY);
    }
    parse::rate(text).map_err(|expected| format!("{expected}, or -1 for no limit"))
}

pub fn run(Args { cluster, test }: &Args) -> Result<()> {
    let mut config = cluster.config.load()?;
    if let Some(codec) = &test.compression {
        config.set("compression.type", codec)?;
    }
    let keys = Pool::keys(test.keys);
    let random = || Ok(Pool::random(test.record_size as usize));
    let values = test.payload_file.as_deref().map_or_else(random, Pool::lines_of)?;
    let cluster = Cluster::open(cluster, config)?;
    let producer = Producer::new(cluster.config.clone())?;
    cluster.prepare_topic(&test.topic)?;
    producer.partition_count_blocking(&test.topic)?;

    let interrupt = Interrupt::catch()?;
    interrupt.close_on_insistence(&producer, DRAIN_TIME);
    let sender = Sender {
        producer: &producer,
        topic: &test.topic,
        keys: &keys,
        values: &values,
        meter: &Arc::new(Meter::new()),
        interrupt: &interrupt,
        start: Instant::now(),
        rate: test.rate.is_finite().then(|| test.rate / test.threads as f64),
        sample_every: test.records.div_ceil(SAMPLES),
    };
    let outcome = send_all(&sender, test).and(producer.flush_blocking());
    let elapsed = sender.start.elapsed();
    // Closing waits for the callbacks, and with them for the last latencies.
    let outcome = outcome.and(producer.close_blocking(DRAIN_TIME));
    let stats = producer.stats();
    report::print(sender.meter, &stats, elapsed, test.json)?;
    interrupt.check()?;
    let Some(error) = sender.meter.failure.get().cloned().or(outcome.err()) else { return Ok(()) };
    Err(if stats.possibly_written > 0 { Exit::Unknown.because(error) } else { error.into() })
}

/// Runs the threads, and shows their progress until the last has sent its share.
fn send_all(sender: &Sender<'_>, test: &Test) -> eilbote::Result<()> {
    let boundary = |thread: u64| (u128::from(test.records) * u128::from(thread) / u128::from(test.threads)) as u64;
    let (finished, outcomes) = mpsc::channel();
    thread::scope(|scope| {
        for (thread, finished) in (0..test.threads).zip(std::iter::repeat_n(finished, test.threads as usize)) {
            scope.spawn(move || finished.send(sender.run(boundary(thread)..boundary(thread + 1))));
        }
        let (mut progress, mut outcome) = (Progress::new(test.records), Ok(()));
        loop {
            match outcomes.recv_timeout(Progress::INTERVAL) {
                Ok(next) => outcome = outcome.and(next),
                Err(mpsc::RecvTimeoutError::Timeout) => progress.show(sender.meter),
                Err(mpsc::RecvTimeoutError::Disconnected) => return outcome,
            }
        }
    })
}
