//! What every Rust driver shares: its arguments, and the ways in which it is timed.
//!
//! A driver takes `--name=value` for each field of [`Job`] and `key=value` for Java's producer settings. It prints its
//! figures as one JSON object. The drivers in Go and Java do the same.

#[cfg(feature = "tasks")]
mod tasks;
mod timing;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::iter::StepBy;
use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

/// Those of a job with headers.
const HEADERS: [(&str, &str); 3] = [("source", "web"), ("type", "order"), ("v", "2")];

/// The records that one thread sends, by number.
pub type Numbers = StepBy<Range<usize>>;

/// A producer, as far as all of them are timed alike. Each method panics or exits if a record fails.
pub trait Driver: Sync {
    /// Sends by the producer's cheapest interface.
    fn send(&self, numbers: Numbers);
    /// Sends one record and waits for its acknowledgement.
    fn send_and_wait(&self, number: usize);
    /// Sends one record, and has [`Job::acknowledged`] called when it is.
    fn send_timed(&self, number: usize);
    /// Waits until all that was sent is acknowledged.
    fn flush(&self);
}

/// What to send, and how.
pub struct Job {
    /// `plain`, `async`, `round-trip`, `paced`, `first`, `transactions`, or one that only eilbote's driver knows.
    pub way: String,
    /// Records go to these in turn.
    pub topics: Vec<String>,
    /// Those of each record.
    pub headers: &'static [(&'static str, &'static str)],
    /// How many records are timed.
    pub records: usize,
    /// How many threads or tasks send.
    pub threads: usize,
    /// The producer's settings, `bootstrap.servers` among them.
    pub config: BTreeMap<String, String>,
    options: BTreeMap<String, String>,
    values: Vec<&'static [u8]>,
    keys: Vec<&'static [u8]>,
    epoch: Instant,
    /// When each paced record was acknowledged, in nanoseconds since `epoch`.
    acknowledged: Vec<AtomicU64>,
}

impl Job {
    /// Reads the command line and the payload file.
    pub fn from_args() -> &'static Self {
        let (mut options, mut config) = (BTreeMap::new(), BTreeMap::new());
        for arg in std::env::args().skip(1) {
            let (key, value) = arg.split_once('=').expect("--name=value or key=value");
            match key.strip_prefix("--") {
                Some(name) => options.insert(name.to_owned(), value.to_owned()),
                None => config.insert(key.to_owned(), value.to_owned()),
            };
        }
        let (way, records): (String, _) = (parse(&options, "way"), parse(&options, "records"));
        let payload = std::fs::read(&options["payload"]).expect("the payload file").leak();
        let key = |i: usize| &*format!("user-{i:07}").into_bytes().leak();
        let topic = |i: usize| if i == 0 { options["topic"].clone() } else { format!("{}-{i}", options["topic"]) };
        Box::leak(Box::new(Self {
            topics: (0..parse(&options, "topics")).map(topic).collect(),
            headers: &HEADERS[..parse(&options, "headers")],
            threads: parse(&options, "threads"),
            values: payload.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect(),
            keys: (0..parse(&options, "keys")).map(key).collect(),
            epoch: Instant::now(),
            acknowledged: (0..if way == "paced" { records } else { 0 }).map(|_| AtomicU64::new(0)).collect(),
            way,
            records,
            config,
            options,
        }))
    }

    /// The value of `--name`.
    pub fn option<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        parse(&self.options, name)
    }

    /// The index of a record's topic.
    #[inline]
    pub fn topic_index(&self, number: usize) -> usize {
        if self.topics.len() > 1 { number % self.topics.len() } else { 0 }
    }

    /// A record's topic.
    #[inline]
    pub fn topic(&self, number: usize) -> &str {
        &self.topics[self.topic_index(number)]
    }

    /// A record's key, unless the job is keyless.
    #[inline]
    pub fn key(&self, number: usize) -> Option<&'static [u8]> {
        (!self.keys.is_empty()).then(|| self.keys[number % self.keys.len()])
    }

    /// A record's value.
    #[inline]
    pub fn value(&self, number: usize) -> &'static [u8] {
        self.values[number % self.values.len()]
    }

    /// Deals `0..records` out to the job's threads or tasks.
    pub fn shares(&self, records: usize) -> impl Iterator<Item = Numbers> {
        (0..self.threads).map(move |first| (first..records).step_by(self.threads))
    }

    /// Runs `send` on each of the job's threads.
    pub fn on_threads(&self, records: usize, send: impl Fn(Numbers) + Sync) {
        std::thread::scope(|scope| {
            for numbers in self.shares(records) {
                scope.spawn(|| send(numbers));
            }
        });
    }

    /// Cuts `0..records` into transactions.
    pub fn transactions(&self, records: usize) -> impl Iterator<Item = Numbers> {
        let len = self.option("group");
        (0..records).step_by(len).map(move |first| (first..records.min(first + len)).step_by(1))
    }
}

fn parse<T: FromStr<Err: Debug>>(options: &BTreeMap<String, String>, name: &str) -> T {
    options.get(name).unwrap_or_else(|| panic!("--{name} is missing")).parse().expect(name)
}
