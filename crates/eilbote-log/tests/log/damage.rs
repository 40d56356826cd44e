//! Bytes that changed after they were stored.

use eilbote_log::Finding;

use crate::*;

/// The bytes that the only finding says were set aside, and the first missing offset.
fn set_aside(log: &Log, disk: &MemoryDisk) -> (Vec<u8>, i64) {
    match &log.take_findings()[..] {
        [Finding::Damage { kept_in: Some(file), offset, .. }] => (read_file(disk, file), *offset),
        other => panic!("{other:?}"),
    }
}

#[test]
fn any_changed_byte_costs_one_batch_which_is_set_aside() {
    let (disk, size) = (MemoryDisk::default(), numbered(0, 10).len());
    fill(&open(&disk, 3 * size as u64), 6, 10);
    for (base, at, bit) in
        [0, 3].into_iter().flat_map(|base| (0..3 * size).flat_map(move |at| [(base, at, 4), (base, at, 128)]))
    {
        let victim = base + (at / size) as i64;
        // No checksum covers the leader epoch, and a later offset in the very last batch looks like compaction.
        if (12..16).contains(&(at % size)) || victim == 5 && (4..8).contains(&(at % size)) {
            continue;
        }
        let disk = edited(&disk, &path(base, "log"), |bytes| bytes[at] ^= bit);
        let bad = read_file(&disk, &path(base, "log"))[at / size * size..][..size].to_vec();
        let log = open(&disk, HUGE);
        assert_eq!(set_aside(&log, &disk), (bad, victim), "byte {at} of {base}");
        assert_eq!(
            contents(&log),
            (0..6).filter(|&offset| offset != victim).collect::<Vec<_>>(),
            "byte {at} of {base}"
        );
        assert_eq!(open(&disk.after_power_cut(), HUGE).take_findings(), []);
    }
}

#[test]
fn damage_deep_in_a_large_segment_is_found_by_the_first_read() {
    let (disk, size) = (MemoryDisk::default(), numbered(0, 10_000).len());
    fill(&open(&disk, HUGE), 200, 10_000);
    for at in [7, 9, 16, 5000] {
        let disk = edited(&disk, &path(0, "log"), |bytes| bytes[50 * size + at] ^= 64);
        let log = open(&disk, HUGE);
        assert_eq!(log.slice(50..200, 0).unwrap().unwrap().next_offset(), 52);
        assert_eq!(set_aside(&log, &disk).1, 50);
        fill(&log, 1, 10);
        log.sync().unwrap();
        assert_eq!(contents(&open(&disk.after_power_cut(), HUGE)), [range(0..50), range(51..201)].concat());
    }
}

#[test]
fn a_crash_while_damage_is_set_aside_loses_no_more() {
    let disk = MemoryDisk::default();
    fill(&open(&disk, HUGE), 3, 100);
    for steps in 0..30 {
        let disk = edited(&disk, &path(0, "log"), |bytes| bytes[100] ^= 1);
        disk.break_after(Some(steps));
        let _ = try_open(&disk, HUGE);
        let after = disk.after_power_cut();
        assert_eq!(contents(&open(&after, HUGE)), [1, 2]);
        assert!(!read_file(&after, &path(0, "1.damaged")).is_empty());
    }
}

#[test]
fn a_lost_segment_is_reported() {
    let disk = MemoryDisk::default();
    fill(&open(&disk, 1), 3, 10);
    disk.remove(&path(1, "log")).unwrap();
    let log = open(&disk, 1);
    assert_eq!(log.take_findings(), [Finding::Missing { path: "data".into(), offsets: 1..2 }]);
    assert_eq!(contents(&log), [0, 2]);
    log.delete_before(2).unwrap();
    assert_eq!(open(&disk.after_kill(), 1).take_findings(), []);
}

#[test]
fn a_lost_first_or_last_segment_is_reported_and_its_base_is_kept() {
    let whole = MemoryDisk::default();
    fill(&open(&whole, 1), 3, 10);
    for (base, rest, end) in [(0, [1, 2], 3), (2, [0, 1], 2)] {
        let (disk, missing) = (whole.after_kill(), [Finding::Missing { path: "data".into(), offsets: base..base + 1 }]);
        disk.remove(&path(base, "log")).unwrap();
        assert_eq!(inspect(&disk).take_findings(), missing);
        let log = open(&disk, 1);
        assert_eq!((log.take_findings(), contents(&log), log.end_offset()), (missing.into(), rest.into(), end));
        fill(&log, 1, 10);
        assert_eq!(contents(&open(&disk.after_kill(), 1)), [rest[0], rest[1], end]);
    }
}

#[test]
fn inspecting_counts_the_batches_behind_damage() {
    let (disk, size) = (MemoryDisk::default(), numbered(0, 100).len());
    fill(&open(&disk, HUGE), 5, 100);
    let log = inspect(&edited(&disk, &path(0, "log"), |bytes| bytes[size + 100] ^= 1));
    let damage = Finding::Damage { path: path(0, "log"), offset: 1, bytes: size as u64, kept_in: None };
    assert_eq!((log.take_findings(), log.end_offset(), log.size()), (vec![damage], 5, 5 * size as u64));
}

#[test]
fn bad_indexes_are_rebuilt_as_they_were() {
    let disk = MemoryDisk::default();
    fill(&open(&disk, 1_500_000), 400, 5000);
    let edits: [fn(&mut Vec<u8>); 4] =
        [Vec::clear, |index| index.truncate(index.len() - 1), |index| index.extend([0; 240]), |index| index.fill(0x55)];
    for (file, edit) in [path(0, "index"), path(0, "timeindex")].iter().flat_map(|file| edits.map(|edit| (file, edit)))
    {
        let copy = edited(&disk, file, edit);
        let log = open(&copy, HUGE);
        assert_eq!((contents(&log), log.find_time(100).unwrap().unwrap().offset), (range(0..400), 100));
        assert_eq!((read_file(&copy, file), log.take_findings()), (read_file(&disk, file), vec![]));
    }
}

#[test]
fn a_wrong_entry_inside_an_index_misleads_no_lookup() {
    let disk = MemoryDisk::default();
    fill(&open(&disk, HUGE), 300, 5000);
    let mut rng = fastrand::Rng::with_seed(3);
    for suffix in ["index", "timeindex"].repeat(10) {
        let flip = |index: &mut Vec<u8>| index[rng.usize(..2000)] ^= 1 << rng.u8(..8);
        let log = open(&edited(&disk, &path(0, suffix), flip), HUGE);
        for offset in 0..300 {
            assert_eq!(log.find_time(offset).unwrap().map(|hit| hit.offset), Some(offset));
            assert_eq!(log.read(offset, 0).unwrap().next_offset, offset + 1);
        }
    }
}

#[test]
fn a_slice_of_large_batches_from_an_earlier_process_is_checked_to_its_last_byte() {
    let disk = MemoryDisk::default();
    fill(&open(&disk, HUGE), 4, 700_000);
    let size = numbered(0, 700_000).len();
    assert_eq!(open(&disk, HUGE).slice(0..4, usize::MAX).unwrap().unwrap().size(), 4 * size);

    let log = open(&edited(&disk, &path(0, "log"), |bytes| bytes[2 * size - 1] ^= 1), HUGE);
    assert_eq!((log.take_findings().len(), log.slice(0..4, usize::MAX).unwrap().unwrap().size()), (0, 3 * size));
}
