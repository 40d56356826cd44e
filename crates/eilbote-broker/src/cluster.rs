//! What all nodes and connections of a cluster share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use eilbote_log::storage::Storage;
use eilbote_log::{Folder, Format};
use parking_lot::{Condvar, Mutex, RwLock};
use uuid::Uuid;

use crate::groups::Groups;
use crate::journal::{self, Change, Journal, Key};
use crate::nodes::{Endpoint, Nodes};
use crate::testing::Probe;
use crate::topics::{Topics, parse_folder_name};
use crate::transactions::Transactions;
use crate::{Durability, Result, TransactionVersion};

const FORMAT: Format = Format { name: "broker", version: 1 };

#[derive(Debug, Clone, Copy)]
pub(crate) struct Settings {
    pub partitions: i32,
    pub auto_create_topics: bool,
    pub durability: Durability,
    pub transaction_version: TransactionVersion,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            partitions: 1,
            auto_create_topics: true,
            durability: Durability::Unsynced,
            transaction_version: TransactionVersion::V2,
        }
    }
}

pub(crate) struct Cluster {
    pub id: String,
    pub settings: RwLock<Settings>,
    pub nodes: Arc<RwLock<Nodes>>,
    pub journal: Arc<Journal>,
    pub topics: Arc<Topics>,
    pub groups: Groups,
    pub transactions: Transactions,
    pub appends: Arc<Appends>,
    /// Only a test cluster has one.
    pub probe: Option<Probe>,
}

impl Cluster {
    pub fn open(
        storage: impl Storage,
        dir: PathBuf,
        endpoints: Vec<Endpoint>,
        settings: Settings,
        probe: Option<Probe>,
    ) -> Result<Self> {
        #[cfg(unix)]
        raise_file_limit();
        let adoptable = |name: &str| name == journal::FOLDER || parse_folder_name(name).is_some();
        let folder = Folder::open_adopting(storage, dir, FORMAT, adoptable)?;
        let journal = Arc::new(Journal::open(&folder)?);
        let id = match journal.get(&Key::ClusterId)? {
            Some(id) => id,
            None => {
                let id = Uuid::new_v4().simple().to_string();
                journal.write(vec![Change::set(Key::ClusterId, &id)]).map(|()| id)?
            }
        };
        let (nodes, appends) = (Arc::new(RwLock::new(Nodes::new(endpoints))), Arc::<Appends>::default());
        let topics = Arc::new(Topics::open(folder, journal.clone(), nodes.clone(), appends.clone())?);
        let transactions = Transactions::open(journal.clone(), topics.clone())?;
        Ok(Self {
            id,
            settings: settings.into(),
            nodes,
            journal,
            topics,
            groups: Groups::default(),
            transactions,
            appends,
            probe,
        })
    }

    pub fn settings(&self) -> Settings {
        *self.settings.read()
    }

    /// Ends every wait, so that the connections' threads finish.
    pub fn close(&self) {
        self.appends.close();
        self.groups.close();
        self.probe.iter().for_each(Probe::clear_faults);
    }
}

/// Each connection and each written partition holds a file open, and the usual soft limit is 256 or 1024. The JVM raises
/// it for Kafka in the same way.
#[cfg(unix)]
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // macOS reports no hard limit, and refuses more than its OPEN_MAX.
    let most = limit.maximum.unwrap_or(10_240);
    if limit.current.is_some_and(|current| current < most) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(most), ..limit });
    }
}

/// Lets fetches wait for the next append to any partition.
#[derive(Debug)]
pub(crate) struct Appends {
    /// `None` once the cluster closes.
    count: Mutex<Option<u64>>,
    changed: Condvar,
}

impl Default for Appends {
    fn default() -> Self {
        Self { count: Mutex::new(Some(0)), changed: Condvar::new() }
    }
}

impl Appends {
    pub fn announce(&self) {
        self.count.lock().iter_mut().for_each(|count| *count += 1);
        self.changed.notify_all();
    }

    fn close(&self) {
        *self.count.lock() = None;
        self.changed.notify_all();
    }

    /// Calls `look` after each append until its result is `enough` or the deadline has come, and returns the last.
    pub fn watch<T>(&self, deadline: Instant, mut look: impl FnMut() -> T, enough: impl Fn(&T) -> bool) -> T {
        loop {
            let seen = *self.count.lock();
            let found = look();
            if seen.is_none() || enough(&found) || Instant::now() >= deadline {
                return found;
            }
            self.changed.wait_while_until(&mut self.count.lock(), |count| *count == seen, deadline);
        }
    }
}
