//! Keeps us from writing to files that are somebody else's. Everything here only reads.

use std::path::Path;

use crate::error::{at, if_found};
use crate::folder::{FORMAT_FILE, LOCK_FILE};
use crate::segment::parse_file_name;
use crate::storage::{Access, Storage};
use crate::{Error, Folder, Result};

/// What file systems, file managers and version control put into a folder that its user takes for empty.
const IGNORED_FILES: &[&str] = &[
    "$RECYCLE.BIN",
    ".DS_Store",
    ".Spotlight-V100",
    ".Trashes",
    ".fseventsd",
    ".gitignore",
    ".gitkeep",
    ".keep",
    ".snapshot",
    "System Volume Information",
    "Thumbs.db",
    "desktop.ini",
    "lost+found",
];

/// Kafka's data folder has this file, with one of these keys.
const KAFKA_IDENTITY: (&str, [&str; 2]) = ("meta.properties", ["node.id", "broker.id"]);
const KAFKA_PARTITION_FILES: [&str; 2] = ["partition.metadata", "leader-epoch-checkpoint"];

/// Which links a log's folder may have.
#[derive(Clone, Copy, PartialEq)]
enum Links {
    None,
    /// A log of ours may have been moved to another disk, or backed up with hard links, even if it came from Kafka.
    ToUnclaimed,
}

impl Folder {
    /// Checks that this folder is ours already, or holds nothing but logs that are `adoptable`.
    pub(crate) fn check_ownership(&self, adoptable: impl Fn(&str) -> bool) -> Result<()> {
        let names = self.list()?;
        let is_ours = names.iter().any(|name| name == FORMAT_FILE);
        // Even a new folder in its own keeps Kafka from starting.
        let existing =
            self.path().ancestors().chain([Path::new(".")]).find_map(|path| self.storage().resolve(path).ok());
        let mut around = existing.iter().flat_map(|path| path.ancestors()).take(if is_ours { 1 } else { usize::MAX });
        if let Some(kafkas) = around.find(|dir| is_kafkas(self.storage(), dir)) {
            return Err(Error::Kafka(kafkas.into()));
        }
        if is_ours {
            let mut logs = names.iter().map(|name| self.child(name)).filter(Folder::holds_log);
            return logs.try_for_each(|log| log.check_links(Links::ToUnclaimed));
        }
        let is_from_cut_start = |name: &str| name == LOCK_FILE || name.strip_suffix(".tmp") == Some(FORMAT_FILE);
        for name in names.into_iter().filter(|name| !IGNORED_FILES.contains(&name.as_str())) {
            let child = self.child(&name);
            if adoptable(&name) && child.holds_log() {
                child.check_links(Links::None)?;
            } else if !is_from_cut_start(&name) || child.is_link()? {
                return Err(Error::NotEmpty { path: self.path().into(), name });
            }
        }
        Ok(())
    }

    /// Whether this is a folder with a segment in it.
    pub fn holds_log(&self) -> bool {
        self.list().is_ok_and(|names| names.iter().any(|name| parse_file_name(name, "log").is_some()))
    }

    /// Checks that a new log may be kept in this [`child`](Self::child), and later be destroyed with it: it is missing,
    /// empty or a log's already, and no link into somebody else's.
    pub fn check_usable_for_log(&self) -> Result<()> {
        let mut names = self.list()?;
        names.retain(|name| !IGNORED_FILES.contains(&name.as_str()));
        if names.is_empty() {
            Ok(())
        } else if names.iter().any(|name| is_log_file(name)) {
            // A hard link does not tell where it leads, so these files have to.
            let is_from_kafka = names.iter().any(|name| KAFKA_PARTITION_FILES.contains(&name.as_str()));
            self.check_links(if is_from_kafka { Links::None } else { Links::ToUnclaimed })
        } else {
            Err(Error::NotEmpty { path: self.path().into(), name: names.swap_remove(0) })
        }
    }

    fn check_links(&self, allowed: Links) -> Result<()> {
        let names = self.list()?;
        let files = names.iter().filter(|name| is_log_file(name)).map(|name| self.child(name));
        for entry in [self.clone()].into_iter().chain(files) {
            if entry.is_link()? && (allowed == Links::None || self.is_claimed_elsewhere(entry.path())?) {
                return Err(Error::Link(entry.path().into()));
            }
        }
        Ok(())
    }

    fn is_link(&self) -> Result<bool> {
        // The process that has the folder may delete a file meanwhile, and then the lock should report the error.
        Ok(if_found(self.storage().is_link(self.path()).map_err(at(self.path())))?.unwrap_or(false))
    }

    /// Whether `link` leads into Kafka's data folder, or into one of ours other than this log's.
    fn is_claimed_elsewhere(&self, link: &Path) -> Result<bool> {
        let resolve = |path: &Path| self.storage().resolve(path).map_err(at(path));
        let (home, target) = (resolve(self.path().parent().unwrap_or(self.path()))?, resolve(link)?);
        let is_eilbotes = |dir: &Path| self.storage().open(&dir.join(FORMAT_FILE), Access::Read).is_ok();
        let owner = target.ancestors().find(|dir| is_eilbotes(dir) || is_kafkas(self.storage(), dir));
        Ok(owner.is_some_and(|owner| owner != home))
    }
}

fn is_log_file(name: &str) -> bool {
    ["log", "index", "timeindex", "start"].iter().any(|suffix| parse_file_name(name, suffix).is_some())
}

fn is_kafkas(storage: &dyn Storage, dir: &Path) -> bool {
    let (name, keys) = KAFKA_IDENTITY;
    let read = storage.open(&dir.join(name), Access::Read).and_then(|file| {
        let mut bytes = vec![0; file.size()?.min(4096) as usize];
        file.read_at(0, &mut bytes).map(|()| bytes)
    });
    let is_id = |line: &str| line.split_once('=').is_some_and(|(key, _)| keys.contains(&key));
    read.is_ok_and(|bytes| String::from_utf8_lossy(&bytes).lines().any(is_id))
}
