//! The files that a folder stands for.

use std::path::{Path, PathBuf};

use same_file::Handle;
use walkdir::{DirEntry, WalkDir};

use crate::failure::{Exit, Result};

/// What Hadoop, Spark and Databricks put beside the data that they write. A `*` at the end stands for anything.
const BOOKKEEPING: [&str; 6] =
    ["_SUCCESS", "_temporary", "_metadata", "_common_metadata", "_started_*", "_committed_*"];

/// The files and folders that this command writes to. Reading them back would send our own words, perhaps without end.
pub struct Outputs(Vec<Handle>);

impl Outputs {
    pub fn new(paths: &[&Path]) -> Self {
        // Opening a named pipe would wait for its other end.
        let named = paths.iter().filter(|path| path.is_file() || path.is_dir()).map(Handle::from_path);
        Self(named.chain([Handle::stdout(), Handle::stderr()]).flatten().collect())
    }

    fn contain(&self, entry: &DirEntry) -> bool {
        let (path, kind) = (entry.path(), entry.file_type());
        let is_store = kind.is_dir() && path.join("eilbote-format").exists();
        is_store || (kind.is_file() || kind.is_dir()) && Handle::from_path(path).is_ok_and(|it| self.0.contains(&it))
    }
}

/// The files in `folder` and in the folders below it, ordered by the bytes of their names.
pub fn files(folder: &Path, outputs: &Outputs) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            // An editor's lock is a link to nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_left_out) => continue,
            entry => entry.map_err(|error| Exit::Input.because(error))?,
        };
        let refuse = |cause| Err(Exit::Input.because(cause).about(entry.path().display()));
        let kind = entry.file_type();
        if entry.depth() == 0 && outputs.contain(&entry) {
            return refuse("eilbote keeps its own data in this folder, so it is no input");
        } else if entry.depth() > 0 && (is_left_out(entry.path()) || outputs.contain(&entry)) {
            if kind.is_dir() {
                entries.skip_current_dir();
            }
        } else if kind.is_file() {
            files.push(entry.into_path());
        } else if !kind.is_dir() {
            return refuse("it is neither a file nor a folder; name the inputs one by one");
        }
    }
    Ok(files)
}

fn is_left_out(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let matches = |pattern: &&str| pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start));
    name.starts_with('.') || BOOKKEEPING.iter().any(matches)
}
