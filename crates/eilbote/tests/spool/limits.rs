//! The size limit, the rate limit, and disks that fill up or break.

use eilbote::ErrorKind;

use super::refusals::{self, compacted_cluster, keyless};
use super::*;

const LIMIT: u64 = 200_000;

fn open_small(disk: &MemoryDisk, cluster: &TestCluster, max_block: Duration) -> Spool {
    let mut config = config(cluster);
    config.max_block(max_block);
    open_with(disk, config, Options { max_bytes: LIMIT, ..Options::default() })
}

/// How many records the spool took.
fn fill(spool: &Spool, record: fn(u64) -> Record<'static>) -> u64 {
    (0..).take_while(|&number| spool.enqueue_blocking(record(number)).is_ok()).count() as u64
}

#[test]
fn at_the_limit_sends_fail_and_nothing_is_dropped() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open_small(&disk, &cluster, Duration::from_millis(100));
    let accepted = fill(&spool, numbered);
    let error = spool.try_send(numbered(accepted)).unwrap_err();
    assert!(error.kind() == ErrorKind::SpoolFull && error.to_string().contains("200000"), "{error}");
    assert!((LIMIT - 500..=LIMIT).contains(&spool.close_blocking(Duration::ZERO).unwrap().bytes));

    cluster.clear_faults();
    open_with(&disk, config(&cluster), Options { max_bytes: 1000, ..Options::default() }).flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..accepted);
}

#[test]
fn sends_that_wait_at_the_limit_go_on_as_it_drains() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    let spool = open_small(&disk, &cluster, LONG);
    enqueue(&spool, 0..10_000);
    // This fits only once the delivered end of the last segment is gone too.
    spool.enqueue_blocking(numbered(10_000).value(format!("10000{}", " ".repeat(199_000)))).unwrap();
    spool.flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..10_001);
}

#[test]
fn a_close_releases_sends_that_wait() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open_small(&disk, &cluster, 10 * LONG);
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| fill(&spool, numbered));
        eventually(|| spool.stats().bytes > LIMIT - 500);
        assert_eq!(spool.close_blocking(Duration::ZERO).unwrap().backlog, sender.join().unwrap());
    });
}

#[test]
fn dead_letters_count_until_they_are_taken_away() {
    let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
    let spool = open_small(&disk, &cluster, Duration::ZERO);
    let bury =
        |number| spool.send_blocking(keyless(number).header("h", vec![0xff; 4000])).map(|it| it.in_kafka_blocking());
    let error = (0..).find_map(|number| bury(number).err()).unwrap();
    assert!(error.kind() == ErrorKind::SpoolFull && error.to_string().contains("dead-letters.jsonl"), "{error}");
    disk.remove(refusals::FILE.as_ref()).unwrap();
    eventually(|| spool.try_enqueue(numbered(0).value(vec![0; 100_000])).is_ok());
}

#[test]
fn dead_letters_at_the_limit_pause_the_spool_and_repeat_nothing() {
    let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
    cluster.on_any().drop_request();
    let spool = open(&disk, &cluster);
    spool.enqueue_blocking(keyless(0)).unwrap();
    enqueue(&spool, 1..10);
    drop(spool);
    write(&disk, refusals::FILE, &[b'\n'; LIMIT as usize]);
    cluster.clear_faults();
    let spool = open_small(&disk, &cluster, LONG);
    assert_eq!(spool.flush_blocking().unwrap_err().kind(), ErrorKind::SpoolFull);
    drop(spool);

    disk.remove(refusals::FILE.as_ref()).unwrap();
    assert_eq!(open(&disk, &cluster).close_blocking(LONG).unwrap().dead_letters, 1);
    assert_once_in_order(&cluster, 1..10);
}

#[test]
fn a_full_disk_is_an_error_that_loses_nothing() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    disk.set_capacity(Some(LIMIT / 2));
    let spool = open_small(&disk, &cluster, Duration::from_millis(100));
    let accepted = fill(&spool, numbered);
    assert_eq!(spool.sync_blocking().unwrap_err().kind(), ErrorKind::SpoolFull);
    assert!(spool.stats().on_disk < accepted);

    cluster.clear_faults();
    eventually(|| spool.stats().backlog == 0);
    assert_once_in_order(&cluster, 0..accepted);
}

#[test]
fn opening_and_draining_need_no_free_space() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    enqueue(&open(&disk, &cluster), 0..5000);
    disk.set_capacity(Some(0));
    cluster.clear_faults();
    assert_eq!(open(&disk, &cluster).close_blocking(LONG).unwrap().bytes, 0);
    assert_once_in_order(&cluster, 0..5000);
}

#[test]
fn a_dead_letter_on_a_full_disk_is_kept_and_blocks_nothing() {
    let (disk, cluster) = (MemoryDisk::default(), compacted_cluster());
    cluster.on_any().drop_request();
    let spool = open_small(&disk, &cluster, LONG);
    spool.enqueue_blocking(keyless(0)).unwrap();
    enqueue(&spool, 1..1000);
    spool.close_blocking(Duration::ZERO).unwrap();
    disk.set_capacity(Some(disk.used()));

    cluster.clear_faults();
    assert_eq!(open(&disk, &cluster).close_blocking(LONG).unwrap().backlog, 0);
    assert_eq!(refusals::dead_letters(&disk), [0]);
    assert_once_in_order(&cluster, 1..1000);
}

#[test]
fn a_broken_disk_fails_every_call_that_needs_it() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open(&disk, &cluster);
    let safe = spool.send_blocking(numbered(0)).unwrap();
    safe.on_disk_blocking().unwrap();
    disk.break_after(Some(0));
    let doomed = spool.send_blocking(numbered(1)).unwrap();
    let calls = [doomed.on_disk_blocking(), spool.enqueue_blocking(numbered(2)), spool.flush_blocking()];
    assert_eq!(calls.map(|result| result.unwrap_err().kind()), [ErrorKind::Disk; 3]);
    let error = spool.close_blocking(Duration::ZERO).unwrap_err();
    assert!(error.to_string().starts_with("1 record(s) are not safe on disk"), "{error}");
    safe.on_disk_blocking().unwrap();
}

#[test]
fn a_drain_rate_holds_the_backlog_back() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    enqueue(&open(&disk, &cluster), 0..5000);
    cluster.clear_faults();
    let spool = open_with(&disk, config(&cluster), Options { drain_rate: Some(1), ..Options::default() });
    eventually(|| spool.stats().written > 0);
    assert!(spool.close_blocking(Duration::from_millis(300)).unwrap().written < 1000);
}
