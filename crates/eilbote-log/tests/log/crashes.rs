//! Torn writes, power cuts, and disks that fill up or break.

use eilbote_log::{Error, Finding};

use crate::*;

#[test]
fn a_cut_at_any_byte_keeps_every_whole_batch() {
    let (disk, size) = (MemoryDisk::default(), numbered(0, 500).len());
    // Closed in between, so that the cuts fall before and behind what the stored indexes cover.
    fill(&open(&disk, HUGE), 10, 500);
    let log = open(&disk, HUGE);
    fill(&log, 2, 500);
    for cut in 0..=12 * size {
        let disk = edited(&disk, &path(0, "log"), |bytes| bytes.truncate(cut));
        let (log, whole) = (open(&disk, HUGE), (cut / size) as i64);
        let torn = Finding::TornTail { path: path(0, "log"), bytes: (cut % size) as u64 };
        // The stored index names the batch at offset 8, which proves that it had been synced.
        let missing = Finding::Missing { path: "data".into(), offsets: whole..9 };
        let expected = [(cut % size > 0).then_some(torn), (whole < 9).then_some(missing)];
        assert_eq!(log.take_findings(), Vec::from_iter(expected.into_iter().flatten()), "cut at {cut}");
        fill(&log, 1, 20);
        assert_eq!(contents(&open(&disk.after_kill(), HUGE)), range(0..whole + 1), "cut at {cut}");
    }
}

#[test]
fn a_tail_of_zeros_is_torn() {
    let disk = MemoryDisk::default();
    fill(&open(&disk, HUGE), 3, 10);
    let log = open(&edited(&disk, &path(0, "log"), |bytes| bytes.extend([0; 4096])), HUGE);
    assert!(matches!(log.take_findings()[..], [Finding::TornTail { bytes: 4096, .. }]));
    assert_eq!(contents(&log), range(0..3));
}

#[test]
fn a_batch_inside_a_torn_record_is_not_taken_for_one_of_the_log() {
    let (disk, mut inner) = (MemoryDisk::default(), numbered(5, 10));
    inner[..8].copy_from_slice(&5_i64.to_be_bytes());
    open(&disk, HUGE).append(&batch_of(&[(0, &inner), (0, b"padding")])).unwrap();
    let log = open(&edited(&disk, &path(0, "log"), |bytes| bytes.truncate(bytes.len() - 3)), HUGE);
    assert_eq!(log.end_offset(), 0);
}

/// What the log has promised so far.
#[derive(Default)]
struct Promises {
    synced: i64,
    deleted: i64,
    deletion_synced: i64,
}

fn work(disk: &MemoryDisk, promises: &mut Promises) -> eilbote_log::Result<()> {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..3 {
        let log = try_open(disk, 12_000)?;
        for step in 1..=30 {
            log.append(&numbered(log.end_offset(), rng.usize(..3000)))?;
            if step % 14 == 0 {
                log.roll()?;
                promises.deleted = log.end_offset() - rng.i64(0..2) * 5;
                log.delete_before(promises.deleted)?;
            }
            if rng.u8(..4) == 0 {
                (promises.synced, promises.deletion_synced) = (log.sync()?, log.start_offset());
            }
        }
    }
    Ok(())
}

#[test]
fn a_crash_at_any_step_loses_nothing_that_was_synced() {
    let mut rng = fastrand::Rng::with_seed(1);
    for steps in 0.. {
        let (disk, mut promises) = (MemoryDisk::default(), Promises::default());
        disk.break_after(Some(steps));
        let finished = work(&disk, &mut promises).is_ok();
        for after in [disk.after_kill(), disk.after_power_cut(), disk.after_power_cut_keeping(|n| rng.usize(..=n))] {
            let log = open(&after, 12_000);
            assert!(log.end_offset() >= promises.synced, "step {steps}");
            assert!((promises.deletion_synced..=promises.deleted).contains(&log.start_offset()), "step {steps}");
            fill(&log, 1, 10);
            assert_eq!(contents(&log), range(log.start_offset()..log.end_offset()), "step {steps}");
            assert!(log.take_findings().iter().all(|finding| matches!(finding, Finding::TornTail { .. })));
        }
        if finished {
            assert!(steps > 200 && promises.synced > 80);
            break;
        }
    }
}

#[test]
fn a_power_cut_loses_what_was_not_synced() {
    let disk = MemoryDisk::default();
    let log = open(&disk, HUGE);
    fill(&log, 2, 10);
    log.sync_before(1).unwrap();
    fill(&log, 1, 10);
    log.sync_before(2).unwrap();
    assert_eq!(contents(&open(&disk.after_power_cut(), HUGE)), [0, 1]);
}

#[test]
fn after_a_crash_only_the_tail_is_scanned() {
    let disk = MemoryDisk::default();
    let log = open(&disk, HUGE);
    for _ in 0..40 {
        fill(&log, 10, 100_000);
        log.sync().unwrap();
    }
    let after = disk.after_kill();
    assert_eq!(open(&after, HUGE).end_offset(), 400);
    assert!(after.bytes_read() < 20 << 20, "{} bytes were read", after.bytes_read());
}

#[test]
fn a_full_disk_refuses_appends_loses_nothing_and_can_be_freed() {
    for room in (20_000..23_000).step_by(97) {
        let disk = MemoryDisk::default();
        let log = open(&disk, 10_000);
        disk.set_capacity(Some(room));
        let error = (0..).find_map(|offset| log.append(&numbered(offset, 900)).err()).unwrap();
        assert!(error.is_disk_full(), "{error}");
        let end = log.sync().unwrap();
        assert_eq!(contents(&open(&disk.after_power_cut(), 10_000)), range(0..end));

        drop(log);
        let log = open(&disk, 10_000);
        log.delete_before(15).unwrap();
        fill(&log, 5, 900);
        assert_eq!((contents(&log), log.take_findings()), (range(15..end + 5), vec![]));
    }
}

#[test]
fn a_failed_sync_is_never_followed_by_a_successful_one() {
    let disk = MemoryDisk::default();
    let log = open(&disk, HUGE);
    fill(&log, 1, 10);
    disk.break_after(Some(0));
    assert!(log.sync().is_err());
    disk.break_after(None);
    assert!(matches!(
        (log.sync(), log.append(&numbered(1, 10))),
        (Err(Error::Halted { .. }), Err(Error::Halted { .. }))
    ));
    assert_eq!(contents(&log), [0]);
}
