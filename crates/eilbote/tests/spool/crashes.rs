//! Torn tails, damage and power cuts.

use eilbote::ErrorKind;

use super::refusals::{self, compacted_cluster, keyless};
use super::*;

const SEGMENT: &str = "spool/records/00000000000000000000.log";

/// Its reserve is quick to fill and copy, which counts when it is opened hundreds of times.
fn tiny() -> Options {
    Options { max_bytes: 20_000, ..Options::default() }
}

fn open_tiny(disk: &MemoryDisk, cluster: &TestCluster) -> Spool {
    open_with(disk, config(cluster), tiny())
}

/// A disk with one synced batch per record, as a kill leaves it, and the segment's size behind each.
fn batches(cluster: &TestCluster, count: u64) -> (MemoryDisk, Vec<usize>) {
    let disk = MemoryDisk::default();
    let spool = open_tiny(&disk, cluster);
    let sync = |number: u64| {
        spool.send_blocking(numbered(number).value(number.to_string())).unwrap().on_disk_blocking().unwrap();
        read(&disk, SEGMENT).len()
    };
    let ends = (0..count).map(sync).collect();
    (disk.after_kill(), ends)
}

#[test]
fn a_cut_at_any_byte_keeps_every_whole_record_and_takes_new_ones() {
    let cluster = broken_cluster();
    let (whole, ends) = batches(&cluster, 3);
    let segment = read(&whole, SEGMENT);
    cluster.clear_faults();
    for cut in 0..=segment.len() {
        let disk = whole.after_kill();
        write(&disk, SEGMENT, &segment[..cut]);
        cluster.delete_topic(TOPIC);
        cluster.create_topic(TOPIC, 1);
        let spool = open_tiny(&disk, &cluster);
        enqueue(&spool, 3..4);
        spool.flush_blocking().unwrap();
        assert_once_in_order(&cluster, (0..ends.partition_point(|end| *end <= cut) as u64).chain([3]));
    }
}

#[test]
fn damage_is_set_aside_and_reported_while_the_rest_drains() {
    let cluster = broken_cluster();
    let (disk, ends) = batches(&cluster, 3);
    let mut segment = read(&disk, SEGMENT);
    segment[ends[1] - 3] ^= 1;
    write(&disk, SEGMENT, &segment);
    cluster.clear_faults();
    let spool = open_tiny(&disk, &cluster);
    let error = spool.flush_blocking().unwrap_err();
    assert!(error.kind() == ErrorKind::RecordsFailed && error.to_string().contains(".damaged"), "{error}");
    assert_eq!(spool.take_failures().not_written, 1);
    assert_once_in_order(&cluster, [0, 2]);
}

#[test]
fn power_cuts_under_load_lose_nothing_that_was_safe() {
    let (mut disk, cluster, mut random) = (MemoryDisk::default(), cluster(), fastrand::Rng::with_seed(7));
    let (mut safe, options) = (Vec::new(), Options { max_bytes: 150_000, ..Options::default() });
    for first in (0..40).map(|run| run * 10_000) {
        let spool = open_with(&disk, config(&cluster), options.clone());
        let middle = first + random.u64(1..500);
        enqueue(&spool, first..middle);
        spool.sync_blocking().unwrap();
        enqueue(&spool, middle..middle + random.u64(..500));
        // Nothing changes from here on, so the old spool cannot get ahead of the disk that the new one finds.
        disk.break_after(Some(random.u64(..12)));
        let _ = spool.close_blocking(Duration::from_millis(random.u64(..10)));
        safe.extend(first..first + spool.stats().on_disk);
        disk = disk.after_power_cut_keeping(|unsynced| random.usize(..=unsynced));
    }
    open_tiny(&disk, &cluster).flush_blocking().unwrap();
    let (arrived, _) = arrivals(&cluster);
    assert_eq!(safe.iter().find(|number| !arrived.contains(number)), None);
}

#[test]
fn a_power_cut_after_a_flush_repeats_nothing() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    let spool = open_tiny(&disk, &cluster);
    enqueue(&spool, 0..1000);
    spool.flush_blocking().unwrap();
    assert_eq!(open(&disk.after_power_cut(), &cluster).stats().backlog, 0);
    assert_once_in_order(&cluster, 0..1000);
}

#[test]
fn a_power_cut_at_any_step_of_draining_loses_no_dead_letter() {
    let cluster = compacted_cluster();
    cluster.on_any().drop_request();
    let filled = MemoryDisk::default();
    open_tiny(&filled, &cluster).enqueue_blocking(keyless(0)).unwrap();
    cluster.clear_faults();
    for steps in 0.. {
        let disk = filled.after_kill();
        disk.break_after(Some(steps));
        let spool = Spool::open_on(disk.clone(), "spool", config(&cluster), tiny());
        let finished = spool.and_then(|spool| spool.close_blocking(LONG)).is_ok_and(|stats| stats.backlog == 0);
        let disk = disk.after_power_cut();
        open_tiny(&disk, &cluster).close_blocking(LONG).unwrap();
        assert!(refusals::dead_letters(&disk).contains(&0), "after {steps} steps");
        if finished {
            break;
        }
    }
}
