//! A file system in memory, for tests.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Access, File, Lock, Storage};

/// A file system in memory that knows what was synced. Clones share it.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    dirs: BTreeMap<PathBuf, Dir>,
    locks: HashSet<PathBuf>,
    capacity: Option<u64>,
    changes_left: Option<u64>,
    bytes_read: u64,
}

type Files = BTreeMap<PathBuf, Arc<Mutex<Content>>>;

#[derive(Default)]
struct Dir {
    files: Files,
    synced: Files,
}

#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    synced: usize,
}

impl MemoryDisk {
    /// What a machine would find if it lost power now: only what was synced. This disk itself carries on.
    pub fn after_power_cut(&self) -> Self {
        self.after_power_cut_keeping(|_| 0)
    }

    /// Like [`after_power_cut`](Self::after_power_cut), but `keep` says how many of each file's unsynced bytes had
    /// reached the device anyway.
    pub fn after_power_cut_keeping(&self, mut keep: impl FnMut(usize) -> usize) -> Self {
        self.image(|dir| &dir.synced, |content| content.synced + keep(content.bytes.len() - content.synced))
    }

    /// What the next process would find if this one were killed now: all that was written, and no locks.
    pub fn after_kill(&self) -> Self {
        self.image(|dir| &dir.files, |content| content.bytes.len())
    }

    fn image(&self, files: fn(&Dir) -> &Files, mut len: impl FnMut(&Content) -> usize) -> Self {
        let mut copy = |content: &Content| {
            let bytes = content.bytes[..len(content).min(content.bytes.len())].to_vec();
            Arc::new(Mutex::new(Content { synced: bytes.len(), bytes }))
        };
        let mut image = State::default();
        for (path, dir) in &self.0.lock().dirs {
            let files: Files = files(dir).iter().map(|(path, content)| (path.clone(), copy(&content.lock()))).collect();
            image.dirs.insert(path.clone(), Dir { synced: files.clone(), files });
        }
        Self(Arc::new(Mutex::new(image)))
    }

    /// Limits the bytes that all files hold together. A write past the limit is cut short and fails as on a full disk.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// Lets so many more writes, syncs, renames and removals succeed, and fails all later ones. `None` mends the disk.
    pub fn break_after(&self, changes: Option<u64>) {
        self.0.lock().changes_left = changes;
    }

    /// The bytes that all files hold together.
    pub fn used(&self) -> u64 {
        self.0.lock().used()
    }

    /// The bytes that were read so far.
    pub fn bytes_read(&self) -> u64 {
        self.0.lock().bytes_read
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.0.lock();
        if let Some(left) = &mut state.changes_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the disk is broken"))?;
        }
        change(&mut state)
    }
}

impl State {
    fn used(&self) -> u64 {
        self.dirs.values().flat_map(|dir| dir.files.values()).map(|content| content.lock().bytes.len() as u64).sum()
    }

    fn dir(&mut self, path: &Path) -> io::Result<&mut Dir> {
        self.dirs.get_mut(path).ok_or_else(not_found)
    }

    fn files_beside(&mut self, path: &Path) -> io::Result<&mut Files> {
        Ok(&mut self.dir(path.parent().ok_or_else(not_found)?)?.files)
    }
}

fn not_found() -> io::Error {
    ErrorKind::NotFound.into()
}

impl fmt::Debug for MemoryDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MemoryDisk")
    }
}

impl Storage for MemoryDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.change(|state| {
            for path in path.ancestors() {
                state.dirs.entry(path.into()).or_default();
            }
            Ok(())
        })
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.change(|state| state.dirs.remove(path).map(drop).ok_or_else(not_found))
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.change(|state| state.dir(path).map(|dir| dir.synced = dir.files.clone()))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let state = self.0.lock();
        let files = state.dirs.get(path).ok_or_else(not_found)?.files.keys();
        let below = state.dirs.range(path.to_path_buf()..).map(|(dir, _)| dir).take_while(|dir| dir.starts_with(path));
        let paths = files.chain(below.filter(|dir| dir.parent() == Some(path)));
        Ok(paths.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect())
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let content = match access {
            Access::Read => self.0.lock().files_beside(path)?.get(path).cloned().ok_or_else(not_found),
            Access::Write => self.change(|state| Ok(state.files_beside(path)?.entry(path.into()).or_default().clone())),
        }?;
        Ok(Arc::new(MemoryFile { disk: self.clone(), content }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(|state| {
            let files = state.files_beside(from)?;
            let content = files.remove(from).ok_or_else(not_found)?;
            files.insert(to.into(), content);
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(|state| state.files_beside(path)?.remove(path).map(drop).ok_or_else(not_found))
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        if !self.0.lock().locks.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Locked(self.clone(), path.into())))
    }
}

struct Locked(MemoryDisk, PathBuf);

impl Drop for Locked {
    fn drop(&mut self) {
        self.0.0.lock().locks.remove(&self.1);
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    content: Arc<Mutex<Content>>,
}

impl fmt::Debug for MemoryFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MemoryFile")
    }
}

impl Content {
    fn resize(&mut self, size: u64) {
        self.bytes.resize(size as usize, 0);
        self.synced = self.synced.min(self.bytes.len());
    }
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.content.lock().bytes.len() as u64)
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.disk.0.lock().bytes_read += buffer.len() as u64;
        let range = position as usize..position as usize + buffer.len();
        buffer.copy_from_slice(self.content.lock().bytes.get(range).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, position: u64, pieces: &[&[u8]]) -> io::Result<()> {
        self.disk.change(|state| {
            self.content.lock().resize(position);
            for piece in pieces {
                let room = state.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(state.used()));
                let fits = room.min(piece.len() as u64) as usize;
                self.content.lock().bytes.extend_from_slice(&piece[..fits]);
                if fits < piece.len() {
                    return Err(ErrorKind::StorageFull.into());
                }
            }
            Ok(())
        })
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.change(|_| {
            self.content.lock().resize(size);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.change(|_| {
            let mut content = self.content.lock();
            content.synced = content.bytes.len();
            Ok(())
        })
    }
}
