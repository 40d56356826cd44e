//! What takes a process of its own: being killed, and having a heap that holds nothing else.
//!
//! Each test runs itself again as that process. The long forms need `--release -- --ignored`.

use std::alloc::System;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use eilbote_broker::{Broker, Durability};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use super::*;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The most records that one crash repeats.
const ROUND: usize = 65_536;

/// What a child process is to work on.
struct Job {
    dir: String,
    config: Config,
    first: u64,
}

impl Job {
    /// `None` in the parent.
    fn of_this_process() -> Option<Self> {
        let mut config = Config::new();
        config.bootstrap_servers(std::env::var("SPOOL_TEST_SERVERS").ok()?);
        let (dir, first) = (std::env::var("SPOOL_TEST_DIR").ok()?, std::env::var("SPOOL_TEST_FIRST").ok()?);
        Some(Self { dir, config, first: first.parse().ok()? })
    }

    fn command(dir: &Path, servers: &str, first: u64) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
        command.env("SPOOL_TEST_DIR", dir).env("SPOOL_TEST_SERVERS", servers);
        command.env("SPOOL_TEST_FIRST", first.to_string());
        command
    }
}

#[test]
fn kills_under_load_lose_nothing_that_was_safe() {
    kill(12);
}

#[test]
#[ignore = "takes a minute"]
fn two_hundred_kills_lose_nothing_that_was_safe() {
    kill(200);
}

fn kill(times: u64) {
    if let Some(job) = Job::of_this_process() {
        return send_until_killed(job);
    }
    let (dir, cluster, mut random) = (tempfile::tempdir().unwrap(), cluster(), fastrand::Rng::with_seed(times));
    let mut safe = Vec::new();
    for first in (0..times).map(|run| run << 32) {
        let mut child = Job::command(dir.path(), &cluster.bootstrap(), first)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut reports = lines.map(|line| line.strip_suffix(" safe").and_then(|it| it.parse::<u64>().ok()));
        let reported = reports.nth(random.usize(..15)).flatten().expect("the child failed");
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        child.kill().and_then(|()| child.wait()).unwrap();
        safe.push(first..first + reports.flatten().last().unwrap_or(reported));
        cluster.clear_requests();
    }
    Spool::open(dir.path(), config(&cluster)).unwrap().flush_blocking().unwrap();
    let (arrived, repeats) = arrivals(&cluster);
    assert_eq!(safe.iter().cloned().flatten().find(|number| !arrived.contains(number)), None);
    assert!(repeats <= times as usize * ROUND);
    println!("{} records, {repeats} repeats", arrived.len());
}

/// Ends by itself if the parent is gone, since it cannot report then.
fn send_until_killed(job: Job) {
    let spool = Spool::open_with(job.dir, job.config, Options { max_bytes: 2 << 20, ..Options::default() }).unwrap();
    let mut behind = None;
    for (count, number) in (0..10_000_000).zip(job.first..) {
        let receipt = spool.send_blocking(numbered(number)).unwrap();
        if count % 500 == 0
            && let Some((safe, earlier)) = behind.replace((count + 1, receipt))
        {
            earlier.on_disk_blocking().unwrap();
            eprintln!("{safe} safe");
        }
    }
}

#[test]
fn a_backlog_drains_in_bounded_memory() {
    drain(100_000, 1000);
}

#[test]
#[ignore = "writes 4 GB"]
fn a_backlog_of_two_gigabytes_drains_in_bounded_memory() {
    drain(20_000_000, 100);
}

fn drain(records: u64, size: usize) {
    let Some(mut job) = Job::of_this_process() else {
        let dir = tempfile::tempdir().unwrap();
        let options = eilbote_broker::Options::new(dir.path().join("broker"));
        let options = eilbote_broker::Options { partitions: 6, durability: Durability::Unsynced, ..options };
        let broker = Broker::start(options).unwrap();
        let child = Job::command(&dir.path().join("spool"), &broker.address().to_string(), 0).output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&child.stderr));
        return assert!(child.status.success() && !child.stderr.is_empty());
    };
    build_backlog(&job.dir, records, size);
    let buffer_memory = 8 << 20;
    job.config.buffer_memory(buffer_memory);
    let (before, began, mut peak) = (heap_in_use(), Instant::now(), 0);
    let spool = Spool::open(job.dir, job.config).unwrap();
    while spool.stats().backlog > 0 {
        assert!(began.elapsed() < 5 * LONG, "{:?}", spool.stats());
        peak = peak.max(heap_in_use() - before);
        std::thread::sleep(Duration::from_micros(200));
    }
    eprintln!("drained in {:?} with at most {peak} bytes of heap", began.elapsed());
    assert_eq!(spool.stats().written, records);
    assert!(peak <= (buffer_memory + (32 << 20)) as isize);
}

fn build_backlog(dir: &str, records: u64, size: usize) {
    let (cluster, value) = (broken_cluster(), vec![b'x'; size]);
    let spool = Spool::open(dir, config(&cluster)).unwrap();
    let (before, began) = (HEAP.stats(), Instant::now());
    for number in 0..records {
        spool.enqueue_blocking(Record::to(TOPIC).key(&number.to_be_bytes()).value(&value)).unwrap();
    }
    let (bytes, used) = (spool.close_blocking(Duration::ZERO).unwrap().bytes, HEAP.stats() - before);
    let allocations = (used.allocations + used.reallocations) as u64;
    eprintln!("spooled {bytes} bytes in {:?} with {allocations} allocations", began.elapsed());
    assert!(allocations < records / 4);
}

fn heap_in_use() -> isize {
    let stats = HEAP.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}
