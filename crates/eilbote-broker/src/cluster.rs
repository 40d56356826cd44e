//! What all nodes and connections of a cluster share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use eilbote_log::storage::Storage;
use eilbote_log::{Folder, Format};
use parking_lot::RwLock;
use uuid::Uuid;

use crate::groups::Groups;
use crate::journal::{self, Change, Journal, Key};
use crate::nodes::{Endpoint, Nodes};
use crate::partition::watchers::{Event, Watchers};
use crate::resources::{Descriptors, Resources};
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
    pub resources: Resources,
    /// Every waiting fetch, to be woken when the cluster closes.
    pub watchers: Watchers,
    closed: AtomicBool,
}

impl Cluster {
    pub fn open(storage: impl Storage, dir: PathBuf, endpoints: Vec<Endpoint>, settings: Settings) -> Result<Self> {
        let descriptors = Descriptors::of_process();
        let adoptable = |name: &str| name == journal::FOLDER || parse_folder_name(name).is_some();
        let folder = Folder::open_adopting(storage, dir, FORMAT, adoptable)?;
        folder.set_open_files(descriptors.written_files);
        let journal = Arc::new(Journal::open(&folder)?);
        let id = match journal.get(&Key::ClusterId)? {
            Some(id) => id,
            None => {
                let id = Uuid::new_v4().simple().to_string();
                journal.write(vec![Change::set(Key::ClusterId, &id)]).map(|()| id)?
            }
        };
        let nodes = Arc::new(RwLock::new(Nodes::new(endpoints)));
        let topics = Arc::new(Topics::open(folder, journal.clone(), nodes.clone())?);
        let transactions = Transactions::open(journal.clone(), topics.clone())?;
        Ok(Self {
            id,
            settings: settings.into(),
            nodes,
            journal,
            topics,
            groups: Groups::default(),
            transactions,
            resources: Resources::new(descriptors),
            watchers: Watchers::default(),
            closed: AtomicBool::default(),
        })
    }

    pub fn settings(&self) -> Settings {
        *self.settings.read()
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// Ends every wait, so that the connections' threads finish.
    pub fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.watchers.notify_all(Event::Other);
        self.groups.close();
    }
}
