//! A segmented, crash-safe log of record batches, in Kafka's own file format.
//!
//! A [`Folder`] is locked for one process and carries a format version. It holds any number of [`Log`]s, and small
//! files beside them. All file access goes through a [`Storage`](storage::Storage), so tests can cut the power or fill
//! the disk.
//!
//! ```
//! use eilbote_log::{Folder, Format, Log, Options, storage::Disk};
//! use eilbote_wire::{batch::Builder, record::Fields};
//!
//! # let dir = tempfile::tempdir()?;
//! let folder = Folder::open(Disk::default(), dir.path(), Format { name: "example", version: 1 })?;
//! let log = Log::open(folder.child("events"), Options::default())?;
//!
//! let mut batch = Builder::default();
//! batch.push(1_700_000_000_000, &Fields { key: None, value: Some(b"hello"), headers: std::iter::empty() });
//! let offset = log.append(batch.finish())?;
//! log.sync()?;
//!
//! let stored = log.read(offset, 1 << 20)?;
//! assert_eq!(stored.batches().count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod folder;
mod index;
mod log;
mod ownership;
mod read;
mod recovery;
mod scanner;
mod segment;
mod segments;
pub mod storage;
mod writers;

pub use error::{Error, Result};
pub use folder::{FORMAT_FILE, Folder, Format};
pub use log::{Log, MAX_BATCH_BYTES, Options, Retention};
pub use read::{Chunk, Slice, Stamp};
pub use recovery::Finding;
