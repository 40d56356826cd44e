//! The files that a folder stands for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use same_file::Handle;
use walkdir::{DirEntry, WalkDir};

use crate::failure::{Exit, Result};

/// What Hadoop, Spark, Databricks and Athena put beside the data that they write. A `*` stands for anything.
const BOOKKEEPING: [&str; 8] = [
    "_SUCCESS",
    "_temporary",
    "_*metadata",
    "_delta_log",
    "_started_*",
    "_committed_*",
    "*.csv.metadata",
    "*_$folder$",
];
const PACKED: [&str; 5] = ["gz", "zst", "xz", "bz2", "lz4"];
const ONE_BY_ONE: &str = "name the inputs one by one";

/// Whether a broker or a spool keeps its records in `folder`.
pub fn is_store(folder: &Path) -> bool {
    folder.join("eilbote-format").exists()
}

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
        kind.is_dir() && is_store(path)
            || (kind.is_file() || kind.is_dir()) && Handle::from_path(path).is_ok_and(|it| self.0.contains(&it))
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
        let refuse = |cause: &str| Err(Exit::Input.because(cause).about(entry.path().display()));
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
            return refuse(&format!("it is neither a file nor a folder; {ONE_BY_ONE}"));
        }
    }
    refuse_packed_twins(&files)?;
    Ok(without_aliases(folder, files))
}

/// `gunzip -k` leaves both, and so does a packer that is still at work.
fn refuse_packed_twins(files: &[PathBuf]) -> Result<()> {
    let all: HashSet<_> = files.iter().collect();
    let is_packed = |file: &Path| file.extension().is_some_and(|it| PACKED.iter().any(|packed| it == *packed));
    let Some(twin) = files.iter().find(|file| is_packed(file) && all.contains(&file.with_extension(""))) else {
        return Ok(());
    };
    let cause = format!("it may hold the same records as {}; {ONE_BY_ONE}", twin.with_extension("").display());
    Err(Exit::Input.because(cause).about(twin.display()))
}

/// A link such as `current.log` or `latest/` adds nothing if its files are read under another name.
fn without_aliases(folder: &Path, files: Vec<PathBuf>) -> Vec<PathBuf> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let base = real(folder);
    let unresolved = |file: &PathBuf| base.join(file.strip_prefix(folder).unwrap_or(file));
    let mut seen: HashSet<_> = files.iter().map(unresolved).collect();
    let is_new = |file: &PathBuf| {
        let real = real(file);
        real == unresolved(file) || seen.insert(real)
    };
    files.into_iter().filter(is_new).collect()
}

fn is_left_out(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let matches = |pattern: &&str| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *pattern,
    };
    name.starts_with('.') || BOOKKEEPING.iter().any(matches)
}
