//! Locks, format versions, file modes, and looking in from outside.

use eilbote_log::Error;
use eilbote_log::storage::Disk;

use crate::*;

#[test]
fn a_folder_opens_once_until_its_last_log_is_dropped() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Folder::open(Disk::Synced, dir.path(), FORMAT);
    let log = Log::open(open().unwrap().child("log"), Options::default()).unwrap();
    assert!(matches!(open(), Err(Error::Locked(_))));
    drop(log);
    open().unwrap();
}

#[test]
fn a_file_is_no_folder() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Folder::open(Disk::Synced, file.path(), FORMAT).unwrap_err();
    assert!(matches!(error, Error::Io { cause, .. } if cause.kind() == std::io::ErrorKind::NotADirectory));
}

#[test]
fn a_newer_format_or_another_programs_folder_is_refused() {
    let disk = MemoryDisk::default();
    let open = |name, version| Folder::open(disk.clone(), "data", Format { name, version }).map(drop);
    open("spool", 1).and_then(|()| open("spool", 2)).unwrap();
    assert_eq!(
        open("spool", 1).unwrap_err().to_string(),
        r#"data has the format "spool 2", but this release reads "spool 1""#
    );
    assert!(matches!(open("broker", 2), Err(Error::Format { .. })));
}

#[test]
#[cfg(unix)]
fn files_are_private() {
    use std::os::unix::fs::MetadataExt;
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::open(Disk::Synced, dir.path().join("new/data"), FORMAT).unwrap();
    fill(&Log::open(folder.clone(), Options::default()).unwrap(), 1, 10);
    let paths = folder.list().unwrap().into_iter().map(|name| folder.path().join(name)).chain([folder.path().into()]);
    assert_eq!(paths.map(|path| path.metadata().unwrap().mode() & 0o077).collect::<Vec<_>>(), [0; 6]);
}

#[test]
fn inspecting_beside_a_writer_changes_nothing() {
    let disk = MemoryDisk::default();
    let writer = open(&disk, 5000);
    fill(&writer, 12, 1000);
    writer.delete_before(5).unwrap();
    let file = disk.open(&path(8, "log"), Access::Write).unwrap();
    file.write_at(file.size().unwrap(), &[&12_i64.to_be_bytes(), &numbered(12, 1000)[8..500]]).unwrap();

    disk.break_after(Some(0));
    let reader = inspect(&disk);
    assert_eq!((contents(&reader), reader.size(), reader.take_findings()), (range(5..12), writer.size(), vec![]));
    assert!(matches!((reader.append(&numbered(12, 1)), reader.delete_before(6)), (Err(Error::ReadOnly(_)), Err(_))));
    assert!(Folder::inspect(disk, "elsewhere", FORMAT).unwrap_err().is_not_found());
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_system_that_cannot_sync_a_folder_is_no_error() {
    let refusal = std::fs::File::open("/proc").unwrap().sync_all().unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::InvalidInput);
    Disk::Synced.sync_dir(Path::new("/proc")).unwrap();
    Disk::Synced.sync_dir(Path::new("/proc/missing")).unwrap_err();
}

#[test]
fn logs_whose_files_were_closed_for_others_are_still_synced() {
    let disk = MemoryDisk::default();
    let open_all = |disk: &MemoryDisk| {
        let folder = Folder::open(disk.clone(), "data", FORMAT).unwrap();
        folder.set_open_files(1);
        ["synced", "dropped", "last"].map(|name| Log::open(folder.child(name), Options::default()).unwrap())
    };
    let [synced, dropped, last] = open_all(&disk);
    (0..2).for_each(|_| [&synced, &dropped, &last].into_iter().for_each(|log| fill(log, 1, 10)));
    synced.sync().unwrap();
    drop(dropped);
    assert_eq!(open_all(&disk.after_power_cut()).each_ref().map(contents), [range(0..2), range(0..2), vec![]]);
}
