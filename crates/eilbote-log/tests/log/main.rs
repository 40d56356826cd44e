//! The log through its public interface: in order, after crashes, and with damaged files.

mod crashes;
mod damage;
mod folders;
mod reading;

use std::path::{Path, PathBuf};

use eilbote_log::storage::{Access, MemoryDisk, Storage};
use eilbote_log::{Folder, Format, Log, Options};
use eilbote_wire::batch::Builder;
use eilbote_wire::record::Fields;

const FORMAT: Format = Format { name: "test", version: 2 };
const HUGE: u64 = 1 << 30;

fn try_open(disk: &MemoryDisk, segment_bytes: u64) -> eilbote_log::Result<Log> {
    Log::open(Folder::open(disk.clone(), "data", FORMAT)?, Options { segment_bytes })
}

fn open(disk: &MemoryDisk, segment_bytes: u64) -> Log {
    try_open(disk, segment_bytes).unwrap()
}

fn inspect(disk: &MemoryDisk) -> Log {
    Log::open(Folder::inspect(disk.clone(), "data", FORMAT).unwrap(), Options::default()).unwrap()
}

fn batch_of(records: &[(i64, &[u8])]) -> Vec<u8> {
    let mut batch = Builder::default();
    for &(timestamp, value) in records {
        batch.push(timestamp, &Fields { key: None, value: Some(value), headers: std::iter::empty() });
    }
    batch.finish().to_vec()
}

/// A batch of one record whose timestamp is `number`, so that a reader can tell it is at the right offset.
fn numbered(number: i64, size: usize) -> Vec<u8> {
    batch_of(&[(number, &vec![b'x'; size])])
}

fn fill(log: &Log, batches: usize, size: usize) {
    for _ in 0..batches {
        log.append(&numbered(log.end_offset(), size)).unwrap();
    }
}

/// The offsets of all [`numbered`] batches.
fn contents(log: &Log) -> Vec<i64> {
    let (mut offset, mut found) = (log.start_offset(), Vec::new());
    while offset < log.end_offset() {
        let chunk = log.read(offset, 50_000).unwrap();
        for batch in chunk.batches() {
            assert_eq!(batch.header.base_offset, batch.header.max_timestamp);
            found.push(batch.header.base_offset);
        }
        offset = chunk.next_offset;
    }
    found
}

fn range(offsets: std::ops::Range<i64>) -> Vec<i64> {
    offsets.collect()
}

fn path(base: i64, suffix: &str) -> PathBuf {
    Path::new("data").join(format!("{base:020}.{suffix}"))
}

fn read_file(disk: &MemoryDisk, path: &Path) -> Vec<u8> {
    let file = disk.open(path, Access::Read).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    bytes
}

/// A copy of the disk in which one file was changed.
fn edited(disk: &MemoryDisk, path: &Path, edit: impl FnOnce(&mut Vec<u8>)) -> MemoryDisk {
    let (copy, mut bytes) = (disk.after_kill(), read_file(disk, path));
    edit(&mut bytes);
    let file = copy.open(path, Access::Write).unwrap();
    file.truncate(0).and_then(|()| file.write_at(0, &[&bytes])).and_then(|()| file.sync()).unwrap();
    copy
}
