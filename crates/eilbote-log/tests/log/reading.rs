//! Finding offsets and times, and deleting from the front.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use eilbote_log::storage::Disk;
use eilbote_log::{Error, Retention, Stamp};

use crate::*;

/// Appends random batches, and returns each one's offsets and size, and each record's timestamp.
fn append_random(log: &Log, rng: &mut fastrand::Rng) -> (Vec<(std::ops::Range<i64>, usize)>, Vec<i64>) {
    let (mut batches, mut times) = (Vec::new(), Vec::new());
    for at in 0..300 {
        let value = vec![0; rng.usize(..1500)];
        let records: Vec<_> = (0..rng.usize(1..4)).map(|_| (at / 20 * 100 + rng.i64(0..150), &value[..])).collect();
        let batch = batch_of(&records);
        batches.push((log.append(&batch).unwrap()..log.end_offset(), batch.len()));
        times.extend(records.iter().map(|&(time, _)| time));
    }
    (batches, times)
}

#[test]
fn every_lookup_agrees_with_a_plain_list() {
    for (seed, segment_bytes) in [(1, HUGE), (2, 60_000), (3, 1)] {
        let (disk, mut rng) = (MemoryDisk::default(), fastrand::Rng::with_seed(seed));
        let mut log = open(&disk, segment_bytes);
        let (batches, times) = append_random(&log, &mut rng);
        for start in [0, 0, 77] {
            log.delete_before(start).unwrap();
            for offset in start..log.end_offset() {
                let (max_bytes, end) = (rng.usize(..20_000), offset + rng.i64(1..40));
                let slice = log.slice(offset..end, max_bytes).unwrap().unwrap();
                let wanted: Vec<_> = batches.iter().filter(|(at, _)| at.end > offset && at.start < end).collect();
                let (sent, left) = wanted.split_at(wanted.partition_point(|(at, _)| at.end <= slice.next_offset()));
                assert_eq!(slice.size(), sent.iter().map(|(_, size)| size).sum());
                assert!(sent.len() == 1 || slice.size() <= max_bytes);
                assert!(segment_bytes < HUGE || left.first().is_none_or(|(_, size)| slice.size() + size > max_bytes));
            }
            for time in (0..1700).step_by(7) {
                let first = (0..).zip(&times).find(|&(offset, &timestamp)| offset >= start && timestamp >= time);
                assert_eq!(log.find_time(time).unwrap(), first.map(|(offset, &timestamp)| Stamp { offset, timestamp }));
            }
            drop(log);
            log = open(&disk, segment_bytes);
            assert_eq!((log.start_offset(), log.max_timestamp()), (start, times.iter().copied().max()));
        }
    }
}

#[test]
fn a_lookup_reads_a_few_pages_and_opening_reads_no_more_than_the_tail() {
    let disk = MemoryDisk::default();
    fill(&open(&disk, HUGE), 40_000, 1000);
    let log = open(&disk, HUGE);
    assert!(disk.bytes_read() < 20_000, "opening read {} bytes", disk.bytes_read());
    for offset in [0, 12_345, 39_999] {
        let before = disk.bytes_read();
        assert_eq!(log.read(offset, 0).unwrap().next_offset, offset + 1);
        assert_eq!(log.find_time(offset).unwrap().unwrap().offset, offset);
        assert!(disk.bytes_read() - before < 2 * 4096, "two lookups read {} bytes", disk.bytes_read() - before);
    }
}

#[test]
fn readers_follow_a_writer_across_segments_without_a_gap() {
    let log = open(&MemoryDisk::default(), 700);
    std::thread::scope(|scope| {
        let follow = |read: fn(&Log, i64) -> i64| {
            let mut offset = 0;
            while offset < 1500 {
                let next = read(&log, offset);
                assert!(next <= offset + 1, "jumped from {offset} to {next}");
                offset = next;
                std::thread::yield_now();
            }
        };
        scope.spawn(move || follow(|log, at| log.read(at, 0).unwrap().next_offset));
        scope.spawn(move || follow(|log, at| log.slice(at..i64::MAX, 0).unwrap().map_or(at, |s| s.next_offset())));
        fill(&log, 1500, 100);
    });
}

#[test]
fn a_slice_reaches_a_socket_even_after_its_segment_is_gone() {
    let dir = tempfile::tempdir().unwrap();
    let log = Log::open(Folder::open(Disk::Synced, dir.path(), FORMAT).unwrap(), Options::default()).unwrap();
    fill(&log, 5, 100);
    let (slice, expected) = (log.slice(1..5, 1 << 20).unwrap().unwrap(), log.read(1, 1 << 20).unwrap().bytes);
    log.roll().and_then(|()| log.delete_before(5)).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    slice.send_to(&TcpStream::connect(listener.local_addr().unwrap()).unwrap()).unwrap();
    let mut received = Vec::new();
    listener.accept().unwrap().0.read_to_end(&mut received).unwrap();
    assert_eq!((received, log.size()), (expected, 0));
}

#[test]
fn retention_goes_by_whole_segments() {
    let size = numbered(0, 100).len() as u64;
    let log = open(&MemoryDisk::default(), 10 * size);
    fill(&log, 35, 100);
    let expired = |bytes, since| log.expired_before(Retention { bytes, since });
    assert_eq!([None, Some(15 * size + 1), Some(15 * size)].map(|bytes| expired(bytes, None)), [0, 10, 20]);
    assert_eq!([9, 10, 99].map(|since| expired(None, Some(since))), [0, 10, 35]);

    log.delete_before(23).unwrap();
    assert_eq!((contents(&log), log.size()), (range(23..35), 15 * size));
    assert!(matches!(log.read(22, 0), Err(Error::OutOfRange { offset: 22, start: 23, end: 35 })));
    assert!(log.read(35, 0).unwrap().is_empty() && log.read(36, 0).is_err());
}

#[test]
fn a_segment_without_timestamps_expires_with_the_next() {
    let log = open(&MemoryDisk::default(), 1);
    for timestamp in [-1, 10, -1, 20, -1] {
        log.append(&numbered(timestamp, 10)).unwrap();
    }
    let expired = |since| log.expired_before(Retention { bytes: None, since: Some(since) });
    assert_eq!([10, 11, 99].map(expired), [0, 2, 4]);
}

#[test]
fn only_one_whole_batch_is_appended() {
    let (log, batch) = (open(&MemoryDisk::default(), HUGE), numbered(0, 10));
    for bad in [&batch[1..], &batch[..70], &batch.repeat(2), &batch_of(&[]), &[]] {
        assert!(matches!(log.append(bad), Err(Error::Batch(_))));
    }
    assert_eq!(log.size(), 0);
}
