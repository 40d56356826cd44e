//! What can go wrong with a folder or a log.

use std::io;
use std::path::{Path, PathBuf};

/// Why a folder or a log could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system refused. A failed append has left nothing behind.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Another process, or another handle in this one, has the folder open.
    #[error("{} is in use by another process", .0.display())]
    Locked(PathBuf),
    /// The folder holds something else, or was written by a newer release.
    #[error("{} has the format {found:?}, but this release reads {expected:?}", path.display())]
    Format {
        /// The folder.
        path: PathBuf,
        /// What its format file says.
        found: String,
        /// The newest format that was asked for.
        expected: String,
    },
    /// The folder holds somebody else's files. Nothing was written to it.
    #[error("{} is not eilbote's folder and holds {name:?}: name a new or empty folder", path.display())]
    NotEmpty {
        /// The folder.
        path: PathBuf,
        /// One of the files in it.
        name: String,
    },
    /// The folder is that of an Apache Kafka, or lies in it. Nothing was written to it.
    #[error(
        "eilbote writes nothing into {}, which is Apache Kafka's data folder: name a new folder outside it, and copy \
         there the folders of any partitions that you want to read",
        .0.display()
    )]
    Kafka(PathBuf),
    /// Writing to a log would change somebody else's files. Nothing was written to it.
    #[error("{} is a link to files that are not this folder's own: replace it with a copy", .0.display())]
    Link(PathBuf),
    /// The folder was opened with [`Folder::inspect`](crate::Folder::inspect).
    #[error("{} is open for reading only", .0.display())]
    ReadOnly(PathBuf),
    /// The offset was deleted, or lies past the end.
    #[error("offset {offset} is outside the log, which runs from {start} to {end}")]
    OutOfRange {
        /// What was asked for.
        offset: i64,
        /// The log's first offset.
        start: i64,
        /// The offset that the next record gets.
        end: i64,
    },
    /// What was to be appended is not one whole batch.
    #[error("not a batch that a log can hold: {0}")]
    Batch(#[from] eilbote_wire::Error),
    /// Stored bytes are damaged and could not be set aside.
    #[error("{} is damaged near byte {position}", path.display())]
    Damaged {
        /// The segment.
        path: PathBuf,
        /// Where reading failed.
        position: u64,
    },
    /// After a failed sync nobody knows what the disk holds, so the log takes nothing more until it is opened again.
    #[error("{} takes no more records since the disk failed: {cause}", path.display())]
    Halted {
        /// The log's folder.
        path: PathBuf,
        /// The first failure.
        cause: String,
    },
}

impl Error {
    /// Whether the disk or the user's quota is full.
    pub fn is_disk_full(&self) -> bool {
        matches!(self.io_kind(), Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    /// Whether a file or folder does not exist.
    pub fn is_not_found(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::NotFound)
    }

    fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { cause, .. } = self { Some(cause.kind()) } else { None }
    }
}

/// The result of working with a folder or a log.
pub type Result<T> = std::result::Result<T, Error>;

/// Names the path in a system error.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { path: path.into(), cause }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
