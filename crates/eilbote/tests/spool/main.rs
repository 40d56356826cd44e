//! The spool against the test cluster, on the real disk and on one that fills up, breaks and loses power.
#![cfg(feature = "spool")]

mod crashes;
mod delivery;
mod limits;
mod processes;
mod refusals;
mod sinks;
mod timestamps;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use eilbote::spool::Options;
use eilbote::{Config, Record, Spool};
use eilbote_broker::TestCluster;
use eilbote_log::storage::{Access, MemoryDisk, Storage};

const TOPIC: &str = "readings";
const KEYS: u64 = 7;
/// Long enough for anything that is going to happen.
const LONG: Duration = Duration::from_secs(120);

/// One node with [`TOPIC`] in three partitions.
fn cluster() -> TestCluster {
    let cluster = TestCluster::start(1);
    cluster.create_topic(TOPIC, 3);
    cluster
}

/// A [`cluster`] that hangs up on everybody until its faults are cleared. A stopped one could lose its port.
fn broken_cluster() -> TestCluster {
    let cluster = cluster();
    cluster.on_any().drop_request();
    cluster
}

fn config(cluster: &TestCluster) -> Config {
    let mut config = Config::new();
    config.bootstrap_servers(cluster.bootstrap());
    config
}

fn open(disk: &MemoryDisk, cluster: &TestCluster) -> Spool {
    open_with(disk, config(cluster), Options::default())
}

fn open_with(disk: &MemoryDisk, config: Config, options: Options) -> Spool {
    Spool::open_on(disk.clone(), "spool", config, options).unwrap()
}

/// Its value is the number, padded to 100 bytes.
fn numbered(number: u64) -> Record<'static> {
    Record::to(TOPIC).key(format!("key-{}", number % KEYS)).value(format!("{number:<100}"))
}

fn enqueue(spool: &Spool, numbers: Range<u64>) {
    numbers.for_each(|number| spool.enqueue_blocking(numbered(number)).unwrap());
}

/// The numbers in [`TOPIC`], and how many of its records are repeats. First copies must be in order per key.
#[track_caller]
fn arrivals(cluster: &TestCluster) -> (HashSet<u64>, usize) {
    let records = cluster.all_records(TOPIC);
    let (mut seen, mut newest) = (HashSet::new(), HashMap::new());
    for record in &records {
        let number: u64 = record.text().trim().parse().unwrap();
        if seen.insert(number) {
            let before = newest.insert(&record.key, number);
            assert!(before < Some(number), "{number} arrived behind {before:?}");
        }
    }
    let repeats = records.len() - seen.len();
    (seen, repeats)
}

#[track_caller]
fn assert_once_in_order(cluster: &TestCluster, numbers: impl IntoIterator<Item = u64>) {
    let ((seen, repeats), expected) = (arrivals(cluster), HashSet::from_iter(numbers));
    assert_eq!(seen.symmetric_difference(&expected).min(), None, "missing or unexpected");
    assert_eq!(repeats, 0, "repeats");
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LONG, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn read(disk: &MemoryDisk, path: &str) -> Vec<u8> {
    let file = disk.open(path.as_ref(), Access::Read).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    bytes
}

fn write(disk: &MemoryDisk, path: &str, bytes: &[u8]) {
    let file = disk.open(path.as_ref(), Access::Write).unwrap();
    file.truncate(0).and_then(|()| file.write_at(0, &[bytes])).unwrap();
}
