//! The operating system's files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, File, Lock, Storage};

/// The real file system.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Disk {
    /// A sync waits for the device, so what it covers survives a power cut.
    #[default]
    Synced,
    /// A sync does nothing. What was written survives the death of the process, but not of the machine.
    Unsynced,
}

impl Storage for Disk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        if let Ok(found) = path.metadata() {
            return if found.is_dir() { Ok(()) } else { Err(io::ErrorKind::NotADirectory.into()) };
        }
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if !parent.exists() && parent != path {
            self.create_dir(parent)?;
        }
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;
        self.sync_dir(parent)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // Only Unix can open a folder; Windows journals its entries.
        if !cfg!(unix) || *self == Self::Unsynced {
            return Ok(());
        }
        match fs::File::open(path).and_then(|dir| dir.sync_all()) {
            // SMB shares and Docker's mounts cannot sync a folder, and nobody can sync one that they may not read.
            Err(error) if is_unsupported(&error) || error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            synced => synced,
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(DiskFile { file: open(path, access)?, disk: *self }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        let file = open(path, Access::Write)?;
        file.try_lock()?;
        Ok(Box::new(Locked(file)))
    }

    fn is_link(&self, path: &Path) -> io::Result<bool> {
        let found = path.symlink_metadata()?;
        #[cfg(unix)]
        if found.is_file() {
            return Ok(std::os::unix::fs::MetadataExt::nlink(&found) > 1);
        }
        Ok(found.is_symlink())
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }
}

/// Whether a sync failed because the file system has none of its kind, and not because the device did.
fn is_unsupported(error: &io::Error) -> bool {
    #[cfg(unix)]
    if let Some(errno) = rustix::io::Errno::from_io_error(error) {
        use rustix::io::Errno;
        return [Errno::INVAL, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOSYS, Errno::NOTTY, Errno::BADF]
            .contains(&errno);
    }
    error.kind() == io::ErrorKind::Unsupported
}

fn open(path: &Path, access: Access) -> io::Result<fs::File> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(access == Access::Write).create(access == Access::Write).open(path)
}

struct Locked(fs::File);

impl Drop for Locked {
    /// Closing is not enough: a child process that another thread is starting shares the file for a moment.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[derive(Debug)]
struct DiskFile {
    file: fs::File,
    disk: Disk,
}

impl File for DiskFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, mut position: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            let read = progress(read_some(&self.file, buffer, position), io::ErrorKind::UnexpectedEof)?;
            buffer = &mut buffer[read..];
            position += read as u64;
        }
        Ok(())
    }

    fn write_at(&self, mut position: u64, pieces: &[&[u8]]) -> io::Result<()> {
        let mut slices: Vec<_> = pieces.iter().filter(|piece| !piece.is_empty()).map(|p| io::IoSlice::new(p)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = progress(write_some(&self.file, rest, position), io::ErrorKind::WriteZero)?;
            io::IoSlice::advance_slices(&mut rest, written);
            position += written as u64;
        }
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        if self.disk == Disk::Unsynced {
            return Ok(());
        }
        match self.file.sync_data() {
            // On macOS that asks for F_FULLFSYNC, which network shares lack.
            #[cfg(unix)]
            Err(error) if is_unsupported(&error) => Ok(rustix::fs::fsync(&self.file)?),
            synced => synced,
        }
    }

    fn as_std(&self) -> Option<&fs::File> {
        Some(&self.file)
    }
}

/// How far one system call got: nowhere if a signal came, and an error of kind `stuck` if it never will.
pub(crate) fn progress(result: io::Result<usize>, stuck: io::ErrorKind) -> io::Result<usize> {
    match result {
        Ok(0) => Err(stuck.into()),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(0),
        other => other,
    }
}

fn read_some(file: &fs::File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, position);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, position);
}

fn write_some(file: &fs::File, pieces: &[io::IoSlice], position: u64) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::io::pwritev(file, pieces, position)?);
    #[cfg(all(unix, not(target_os = "linux")))]
    return std::os::unix::fs::FileExt::write_at(file, &pieces[0], position);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_write(file, &pieces[0], position);
}
