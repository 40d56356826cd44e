//! A locked, versioned folder and the files in it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{at, if_found};
use crate::storage::{Access, File, Lock, Storage};
use crate::writers::Writers;
use crate::{Error, Result};

pub(crate) const LOCK_FILE: &str = ".lock";
/// The file that makes a folder ours, and names its [`Format`].
pub const FORMAT_FILE: &str = "eilbote-format";

/// What a folder holds. It stands in the file `eilbote-format`, as name and version on one line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// One word, so that one program does not open another's folder.
    pub name: &'static str,
    /// The version that is written. Folders of this and of earlier versions open.
    pub version: u32,
}

/// A folder of logs and small files, private to the user. It stays locked while any clone, child or log of it lives.
#[derive(Debug, Clone)]
pub struct Folder {
    storage: Arc<dyn Storage>,
    path: PathBuf,
    /// `None` when only inspecting.
    lock: Option<Arc<Lock>>,
    pub(crate) writers: Arc<Writers>,
}

impl Folder {
    /// Opens or creates a folder for this process alone. It must be new, empty or of this format; nothing is written to
    /// any other, nor to one inside Apache Kafka's data folder.
    pub fn open(storage: impl Storage, path: impl Into<PathBuf>, format: Format) -> Result<Self> {
        Self::open_adopting(storage, path, format, |_| false)
    }

    /// Like [`open`](Self::open), and also takes a folder that holds only copies of logs whose names are `adoptable`.
    pub fn open_adopting(
        storage: impl Storage,
        path: impl Into<PathBuf>,
        format: Format,
        adoptable: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        // An empty path lists nothing, and yet its files would land in the working folder.
        let path = Some(path.into()).filter(|path: &PathBuf| !path.as_os_str().is_empty()).unwrap_or(".".into());
        let mut folder = Self::unlocked(storage, path);
        folder.check_ownership(adoptable)?;
        // Before the lock file is made, and again under the lock.
        folder.version(format)?;
        let Self { storage, path, .. } = &folder;
        storage.create_dir(path).map_err(at(path))?;
        let lock = storage.lock(&path.join(LOCK_FILE)).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => Error::Locked(path.clone()),
            _ => at(path)(cause),
        })?;
        folder.lock = Some(Arc::new(lock));
        if folder.version(format)? != Some(format.version) {
            folder.write(FORMAT_FILE, format!("{} {}\n", format.name, format.version).as_bytes())?;
        }
        Ok(folder)
    }

    /// Opens an existing folder for reading only, even while another process writes to it. Each log shows what it held
    /// when it was opened.
    pub fn inspect(storage: impl Storage, path: impl Into<PathBuf>, format: Format) -> Result<Self> {
        let folder = Self::unlocked(storage, path.into());
        folder.storage.list(&folder.path).map_err(at(&folder.path))?;
        folder.version(format)?;
        Ok(folder)
    }

    fn unlocked(storage: impl Storage, path: PathBuf) -> Self {
        Self { storage: Arc::new(storage), path, lock: None, writers: Arc::default() }
    }

    /// Sets how many segments the logs under this lock keep open for writing; at first, 1,024. Any number of logs can be
    /// written to in turn, at the price of opening their files again.
    pub fn set_open_files(&self, limit: usize) {
        self.writers.set_limit(limit);
    }

    fn version(&self, format: Format) -> Result<Option<u32>> {
        let Some(bytes) = self.read(FORMAT_FILE)? else { return Ok(None) };
        let found = String::from_utf8_lossy(&bytes).trim().to_owned();
        match found.split_once(' ').map(|(name, version)| (name, version.parse())) {
            Some((name, Ok(version))) if name == format.name && version <= format.version => Ok(Some(version)),
            _ => {
                let expected = format!("{} {}", format.name, format.version);
                Err(Error::Format { path: self.path.clone(), found, expected })
            }
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A folder inside this one, under the same lock. It is created when something is written to it.
    ///
    /// # Panics
    /// If `name` is not one plain component of a path.
    pub fn child(&self, name: &str) -> Self {
        Self { path: self.join(name), ..self.clone() }
    }

    fn join(&self, name: &str) -> PathBuf {
        assert!(Path::new(name).file_name().is_some_and(|plain| plain == name), "{name:?} is not a plain file name");
        self.path.join(name)
    }

    /// The names of the files and folders in it, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut names = if_found(self.storage.list(&self.path).map_err(at(&self.path)))?.unwrap_or_default();
        names.sort();
        Ok(names)
    }

    /// The whole of a small file, if it exists.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = if_found(self.file(name, Access::Read))? else { return Ok(None) };
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(0, &mut bytes)?;
        Ok(Some(bytes))
    }

    /// Replaces a small file durably. A crash leaves the old contents or the new.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.replace(name, |file| file.write_at(0, &[bytes]))
    }

    pub(crate) fn replace(&self, name: &str, fill: impl FnOnce(&Handle) -> Result<()>) -> Result<()> {
        let draft = format!("{name}.tmp");
        self.create()?;
        let file = self.file(&draft, Access::Write)?;
        if let Err(error) = file.truncate(0).and_then(|()| fill(&file)).and_then(|()| file.sync()) {
            let _ = self.remove(&draft);
            return Err(error);
        }
        self.rename(&draft, name)?;
        self.sync()
    }

    /// Removes a file, and says whether there was one.
    pub fn remove(&self, name: &str) -> Result<bool> {
        let path = self.join(name);
        Ok(if_found(self.writable()?.remove(&path).map_err(at(&path)))?.is_some())
    }

    /// Removes this folder and the files in it, durably.
    pub fn remove_all(&self) -> Result<()> {
        let removed = if_found(self.writable()?.remove_dir(&self.path).map_err(at(&self.path)))?;
        removed.and(self.path.parent()).map_or(Ok(()), |parent| self.storage.sync_dir(parent).map_err(at(parent)))
    }

    pub(crate) fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.lock.is_some()
    }

    pub(crate) fn writable(&self) -> Result<&dyn Storage> {
        if self.is_writable() { Ok(&*self.storage) } else { Err(Error::ReadOnly(self.path.clone())) }
    }

    pub(crate) fn create(&self) -> Result<()> {
        self.writable()?.create_dir(&self.path).map_err(at(&self.path))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.writable()?.sync_dir(&self.path).map_err(at(&self.path))
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = self.join(from);
        self.writable()?.rename(&from, &self.join(to)).map_err(at(&from))
    }

    pub(crate) fn file(&self, name: &str, access: Access) -> Result<Handle> {
        let storage = if access == Access::Write { self.writable()? } else { &*self.storage };
        let path = self.join(name);
        Ok(Handle { file: storage.open(&path, access).map_err(at(&path))?, path: path.into() })
    }
}

/// An open file whose errors name it.
#[derive(Debug, Clone)]
pub(crate) struct Handle {
    pub file: Arc<dyn File>,
    pub path: Arc<Path>,
}

impl Handle {
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(at(&self.path))
    }

    pub fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_at(position, buffer).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => self.damaged(position),
            _ => at(&self.path)(cause),
        })
    }

    pub fn write_at(&self, position: u64, pieces: &[&[u8]]) -> Result<()> {
        self.file.write_at(position, pieces).map_err(at(&self.path))
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.file.truncate(size).map_err(at(&self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(at(&self.path))
    }

    pub fn damaged(&self, position: u64) -> Error {
        Error::Damaged { path: self.path.to_path_buf(), position }
    }
}
