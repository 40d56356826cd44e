//! A log whose files are damaged in any way opens, gives back only batches that were appended, and takes new ones.
#![no_main]

use std::path::Path;

use eilbote_log::storage::{Access, MemoryDisk, Storage};
use eilbote_log::{Folder, Format, Log, Options};
use eilbote_wire::batch::{Builder, HEADER_LEN};
use eilbote_wire::record::Fields;

const BATCHES: i64 = 24;

/// A file, a position in it, how many bytes to take out there, and what to put in.
type Damage<'a> = (u8, u16, u16, &'a [u8]);

fn open(disk: &MemoryDisk) -> Log {
    let folder = Folder::open(disk.clone(), "/data", Format { name: "fuzz", version: 1 }).unwrap();
    Log::open(folder.child("log"), Options { segment_bytes: 10_000 }).unwrap()
}

fn batch(number: i64) -> Vec<u8> {
    let (mut builder, value) = (Builder::default(), [number as u8; 1000]);
    builder.push(number, &Fields { key: None, value: Some(&value), headers: std::iter::empty() });
    builder.finish().to_vec()
}

fn harm(disk: &MemoryDisk, folder: &Path, (file, at, removed, inserted): Damage<'_>) {
    let mut names = disk.list(folder).unwrap();
    names.sort();
    let file = disk.open(&folder.join(&names[usize::from(file) % names.len()]), Access::Write).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    let (front, rest) = bytes.split_at(usize::from(at) % (bytes.len() + 1));
    let removed = if removed % 2 == 0 { inserted.len() } else { usize::from(removed / 2) };
    file.truncate(0).unwrap();
    file.write_at(0, &[front, inserted, &rest[removed.min(rest.len())..]]).unwrap();
}

libfuzzer_sys::fuzz_target!(|damage: Vec<Damage<'_>>| {
    let disk = MemoryDisk::default();
    let log = open(&disk);
    (0..BATCHES).for_each(|number| assert_eq!(log.append(&batch(number)).unwrap(), number));
    log.sync().unwrap();
    let folder = log.folder().path().to_owned();
    drop(log);
    damage.into_iter().for_each(|damage| harm(&disk, &folder, damage));

    let log = open(&disk);
    let last = log.append(&batch(BATCHES)).unwrap();
    let _ = log.find_time(BATCHES / 2).unwrap();
    let (mut offset, mut numbers) = (log.start_offset(), Vec::new());
    while offset <= last {
        let chunk = log.read(offset, 3000).unwrap();
        for stored in chunk.batches() {
            numbers.push(stored.header.max_timestamp);
            assert_eq!(stored.bytes[HEADER_LEN..], batch(stored.header.max_timestamp)[HEADER_LEN..]);
        }
        assert!(chunk.next_offset > offset);
        offset = chunk.next_offset;
    }
    assert!(numbers.is_sorted_by(|a, b| a < b) && numbers.last() == Some(&BATCHES), "{numbers:?}");
});
