//! Files and standard input, read without ever blocking for long.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Something to read, as the command line names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    Stdin,
    File(PathBuf),
}

impl Input {
    pub fn named(path: &Path) -> Self {
        if path.as_os_str() == "-" { Self::Stdin } else { Self::File(path.to_owned()) }
    }

    pub fn can_be_read_again(&self) -> bool {
        matches!(self.size(), Ok(Some(_)))
    }

    /// `None` for a pipe or a device. A named pipe is not opened: that would end it.
    pub fn size(&self) -> io::Result<Option<u64>> {
        let metadata = match self {
            Self::Stdin => match os::stdin()?.metadata() {
                Ok(metadata) => metadata,
                Err(_) => return Ok(None),
            },
            Self::File(path) => fs::metadata(path)?,
        };
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    /// What is read from it is added to `position`.
    pub fn open(&self, position: Arc<AtomicU64>) -> io::Result<Source> {
        let file = match self {
            Self::Stdin => os::stdin()?,
            Self::File(path) => os::open(path)?,
        };
        os::widen_pipe(&file);
        Ok(Source { file, position })
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("stdin"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// An open input. While it is idle, reads fail with `WouldBlock` ten times a second, which lets the reader see signals
/// and failed deliveries without a second thread.
pub struct Source {
    file: File,
    position: Arc<AtomicU64>,
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !os::await_input(&self.file)? {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.file.read(buffer).inspect(|count| _ = self.position.fetch_add(*count as u64, Ordering::Relaxed))
    }
}

/// Whether a read that failed may simply be repeated.
pub fn is_idle(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

#[cfg(unix)]
mod os {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;
    use std::path::Path;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{Mode, OFlags};

    /// Standard input without the standard library's buffer, which `poll` cannot see into.
    pub fn stdin() -> io::Result<File> {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    }

    /// Opening a named pipe waits for its writer, deaf to signals. Linux lets `poll` do that waiting.
    pub fn open(path: &Path) -> io::Result<File> {
        let waiting = if cfg!(target_os = "linux") { OFlags::NONBLOCK } else { OFlags::empty() };
        Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | waiting, Mode::empty())?.into())
    }

    pub fn await_input(file: &File) -> io::Result<bool> {
        let patience = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        Ok(poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&patience))? > 0)
    }

    /// At the default of 64 KiB, writer and reader spend much of their time waking each other.
    pub fn widen_pipe(_file: &File) {
        #[cfg(target_os = "linux")]
        let _not_a_pipe = rustix::pipe::fcntl_setpipe_size(_file, 1 << 20);
    }
}

#[cfg(windows)]
mod os {
    use std::fs::File;
    use std::io;
    use std::os::windows::io::AsHandle;
    use std::path::Path;

    pub fn stdin() -> io::Result<File> {
        io::stdin().as_handle().try_clone_to_owned().map(File::from)
    }

    pub fn open(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub fn await_input(_: &File) -> io::Result<bool> {
        Ok(true)
    }

    pub fn widen_pipe(_: &File) {}
}
