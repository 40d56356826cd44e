//! The file layer under a log: the real [`Disk`], or a [`MemoryDisk`] that can fill up, break and lose power.

mod disk;
mod memory;

use std::any::Any;
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use disk::Disk;
#[cfg(target_os = "linux")]
pub(crate) use disk::progress;
pub use memory::MemoryDisk;

/// What a file is opened for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Reading a file that exists.
    Read,
    /// Reading and writing. A missing file is created, private to the user.
    Write,
}

/// Holds a lock until it is dropped.
pub type Lock = Box<dyn Any + Send + Sync>;

/// A file system. Creating, renaming or removing a file survives a power cut only after [`sync_dir`](Self::sync_dir).
pub trait Storage: Debug + Send + Sync + 'static {
    /// Creates a folder and its parents, durably and private to the user, unless it exists.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Removes a folder with the files in it.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes the folder's list of files durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// The names of the files and folders in a folder.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;
    /// Renames a file within its folder, replacing any of the new name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file. Those who have it open can still read it.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Locks a file, or fails with [`io::ErrorKind::WouldBlock`] if somebody else has.
    fn lock(&self, path: &Path) -> io::Result<Lock>;
    /// Whether a write would show under another name too: this is a symbolic link, or a file with several hard links.
    fn is_link(&self, _path: &Path) -> io::Result<bool> {
        Ok(false)
    }
    /// Where a path that exists leads, from the root and without symbolic links.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}

/// An open file. What is written survives a power cut only after [`sync`](Self::sync).
pub trait File: Debug + Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer` with the bytes at `position`.
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes `pieces` back to back at `position`, which is the file's end. A failure may leave a part behind.
    fn write_at(&self, position: u64, pieces: &[&[u8]]) -> io::Result<()>;
    /// Cuts the file to `size` bytes.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes its contents durable.
    fn sync(&self) -> io::Result<()>;
    /// The system's file behind it, if there is one to send from without a copy.
    fn as_std(&self) -> Option<&std::fs::File> {
        None
    }
}
