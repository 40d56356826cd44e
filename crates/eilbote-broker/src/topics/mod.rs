//! The set of topics: creating, changing, deleting and finding them.

pub(crate) mod config;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use eilbote_log::Folder;
use eilbote_wire::protocol::messages::TopicName;
use eilbote_wire::topic::{NAME_RULE, is_valid_name};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::config::{Config, Overrides};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, refuse};
use crate::journal::{Change, Journal, Key};
use crate::nodes::Nodes;
use crate::partition::Partition;
use crate::partition::watchers::Event;
use crate::{Error, Result, limits};

/// A topic at one moment; a change replaces it and keeps the partitions.
#[derive(Debug, Clone)]
pub(crate) struct Topic {
    pub name: String,
    pub id: Uuid,
    pub config: Config,
    pub partitions: Vec<Arc<Partition>>,
}

impl Topic {
    pub fn wire_name(&self) -> TopicName {
        TopicName(self.name.clone().into())
    }

    pub fn partition(&self, index: i32) -> ApiResult<&Arc<Partition>> {
        Ok(usize::try_from(index).ok().and_then(|index| self.partitions.get(index)).ok_or(UnknownTopicOrPartition)?)
    }
}

/// A topic in the journal.
#[derive(Serialize, Deserialize)]
struct Stored {
    id: u128,
    partitions: usize,
    config: Overrides,
}

/// Whether a change is made, or only checked as with `validate_only`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Apply,
    Check,
}

impl Mode {
    pub fn of_request(validate_only: bool) -> Self {
        if validate_only { Self::Check } else { Self::Apply }
    }
}

pub(crate) struct Topics {
    folder: Folder,
    journal: Arc<Journal>,
    nodes: Arc<RwLock<Nodes>>,
    table: RwLock<Table>,
    /// Lets changes take turns without keeping readers of `table` waiting for the disk.
    changing: Mutex<()>,
}

#[derive(Default)]
struct Table {
    by_name: BTreeMap<String, Arc<Topic>>,
    by_id: HashMap<Uuid, Arc<Topic>>,
    by_folded_name: HashMap<String, String>,
    partitions: usize,
}

impl Table {
    fn insert(&mut self, topic: Topic) -> Arc<Topic> {
        let topic = Arc::new(topic);
        self.remove(&topic.name);
        self.partitions += topic.partitions.len();
        self.by_id.insert(topic.id, topic.clone());
        self.by_folded_name.insert(fold(&topic.name), topic.name.clone());
        self.by_name.insert(topic.name.clone(), topic.clone());
        topic
    }

    fn remove(&mut self, name: &str) {
        if let Some(topic) = self.by_name.remove(name) {
            self.by_id.remove(&topic.id);
            self.by_folded_name.remove(&fold(name));
            self.partitions -= topic.partitions.len();
        }
    }
}

impl Topics {
    pub fn open(folder: Folder, journal: Arc<Journal>, nodes: Arc<RwLock<Nodes>>) -> Result<Self> {
        let topics = Self { folder, journal, nodes, table: RwLock::default(), changing: Mutex::default() };
        let name = |key: &Key| if let Key::Topic(name) = key { Some(name.clone()) } else { None };
        for (name, stored) in topics.journal.range::<_, Stored>(Key::Topic(String::new()), name)? {
            let config = check_name(&name).and_then(|()| Config::new(stored.config));
            let config = config.map_err(|api_error| Error::State(api_error.to_string()))?;
            let mut topic = Topic { name, id: Uuid::from_u128(stored.id), config, partitions: Vec::new() };
            topics.open_partitions(&mut topic, stored.partitions)?;
            topics.table.write().insert(topic);
        }
        topics.adopt_folders()?;
        Ok(topics)
    }

    /// Serves partition folders that the journal does not know: copied from Apache Kafka, or lost to damage.
    fn adopt_folders(&self) -> Result<()> {
        let mut counts = BTreeMap::new();
        for folder in self.folder.list()? {
            let Some((name, index)) = parse_folder_name(&folder) else { continue };
            let known = self.get(name).is_ok_and(|topic| topic.partition(index).is_ok());
            if !known && !name.starts_with("__") && self.folder.child(&folder).holds_log() {
                self.folder.child(&folder).check_usable_for_log()?;
                let count = counts.entry(name.to_owned()).or_insert(0);
                *count = index.saturating_add(1).max(*count);
            }
        }
        for (name, count) in counts {
            let adopted = match self.get(&name) {
                Ok(_) => self.grow(&name, count, Mode::Apply),
                Err(_) => self.create(&name, count, Overrides::new(), Mode::Apply),
            };
            if let Err(api_error) = adopted {
                tracing::warn!(%api_error, "the folders of {name} are not served");
            }
        }
        Ok(())
    }

    fn open_partitions(&self, topic: &mut Topic, count: usize) -> eilbote_log::Result<()> {
        for index in topic.partitions.len()..count {
            let folder = self.folder.child(&folder_name(&topic.name, index));
            let leader = self.nodes.read().listed_from(index as i32);
            topic.partitions.push(Arc::new(Partition::open(folder, &topic.config, leader)?));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> ApiResult<Arc<Topic>> {
        Ok(self.table.read().by_name.get(name).cloned().ok_or(UnknownTopicOrPartition)?)
    }

    pub fn get_by_id(&self, id: Uuid) -> ApiResult<Arc<Topic>> {
        Ok(self.table.read().by_id.get(&id).cloned().ok_or(UnknownTopicId)?)
    }

    pub fn partition(&self, name: &str, index: i32) -> ApiResult<Arc<Partition>> {
        self.get(name)?.partition(index).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Topic>> {
        self.table.read().by_name.values().cloned().collect()
    }

    pub fn partition_count(&self) -> usize {
        self.table.read().partitions
    }

    pub fn create(&self, name: &str, partitions: i32, overrides: Overrides, mode: Mode) -> ApiResult<Arc<Topic>> {
        check_name(name)?;
        let _held = self.changing.lock();
        if self.get(name).is_ok() {
            return refuse(TopicAlreadyExists, format!("the topic {name} exists already"));
        }
        if let Some(other) = self.table.read().by_folded_name.get(&fold(name)) {
            return refuse(InvalidTopicException, format!("the name {name} collides with that of the topic {other}"));
        }
        let config = Config::new(overrides)?;
        self.extend(Topic { name: name.into(), id: Uuid::new_v4(), config, partitions: Vec::new() }, partitions, mode)
    }

    pub fn grow(&self, name: &str, partitions: i32, mode: Mode) -> ApiResult<Arc<Topic>> {
        let _held = self.changing.lock();
        self.extend(Topic::clone(&*self.get(name)?), partitions, mode)
    }

    fn extend(&self, mut topic: Topic, partitions: i32, mode: Mode) -> ApiResult<Arc<Topic>> {
        let (has, limit) = (topic.partitions.len(), limits::PARTITIONS);
        let Some(count) = usize::try_from(partitions).ok().filter(|&count| count > has) else {
            return refuse(InvalidPartitions, format!("the partition count must be above {has}, not {partitions}"));
        };
        if self.table.read().partitions + count - has > limit {
            return refuse(PolicyViolation, format!("this broker holds at most {limit} partitions in all"));
        }
        (has..count).try_for_each(|index| self.check_folder(&topic.name, index))?;
        if mode == Mode::Apply {
            self.open_partitions(&mut topic, count)?;
        }
        self.store(topic, mode)
    }

    /// Whatever is in a partition's folder goes when its topic is deleted.
    fn check_folder(&self, topic: &str, index: usize) -> ApiResult<()> {
        let reason = match self.folder.child(&folder_name(topic, index)).check_usable_for_log() {
            Err(eilbote_log::Error::NotEmpty { path, name }) => {
                format!("{} is no partition and holds {name:?}: move that folder away", path.display())
            }
            Err(error @ eilbote_log::Error::Link(_)) => error.to_string(),
            checked => return Ok(checked?),
        };
        // A Metadata response has no room for the reason.
        tracing::warn!("the topic {topic} is refused: {reason}");
        refuse(InvalidTopicException, reason)
    }

    pub fn configure(
        &self,
        name: &str,
        mode: Mode,
        edit: impl FnOnce(&mut Overrides) -> ApiResult<()>,
    ) -> ApiResult<()> {
        let _held = self.changing.lock();
        let mut topic = Topic::clone(&*self.get(name)?);
        edit(&mut topic.config.overrides)?;
        topic.config = Config::new(topic.config.overrides)?;
        self.store(topic, mode).map(drop)
    }

    fn store(&self, topic: Topic, mode: Mode) -> ApiResult<Arc<Topic>> {
        if mode == Mode::Check {
            return Ok(Arc::new(topic));
        }
        let (id, partitions, config) = (topic.id.as_u128(), topic.partitions.len(), topic.config.overrides.clone());
        let changes = vec![Change::set(Key::Topic(topic.name.clone()), &Stored { id, partitions, config })];
        self.journal.check_room(&changes)?;
        self.journal.write(changes)?;
        topic.partitions.iter().for_each(|partition| partition.log.set_options(topic.config.log_options()));
        Ok(self.table.write().insert(topic))
    }

    /// Deletes the records first: that frees a full disk, and no crash leaves folders for a later topic to inherit.
    pub fn delete(&self, name: &str) -> ApiResult<Arc<Topic>> {
        let _held = self.changing.lock();
        let topic = self.get(name)?;
        topic.partitions.iter().try_for_each(|partition| partition.destroy())?;
        let offsets = self.journal.offsets(None).into_iter().filter(|(place, _)| place.topic == name);
        let keys = offsets.map(|(place, _)| place.key()).chain([Key::Topic(name.into())]);
        self.journal.write(keys.map(Change::remove).collect())?;
        self.table.write().remove(name);
        topic.partitions.iter().for_each(|partition| partition.watchers.notify_all(Event::Other));
        Ok(topic)
    }

    /// Spares the next start from reading `min_bytes` or more of any partition.
    pub fn checkpoint(&self, min_bytes: usize) {
        self.maintain(|_, partition| partition.checkpoint(min_bytes));
    }

    /// Deletes what has outlived its topic's retention.
    pub fn retain(&self, now_ms: i64) {
        self.maintain(|topic, partition| partition.retain(&topic.config, now_ms));
    }

    /// If the partitions remember more than `limit` producers together, they forget those that have been quiet longest.
    pub fn limit_producers(&self, limit: usize) {
        let topics = self.all();
        let partitions = || topics.iter().flat_map(|topic| &topic.partitions);
        if partitions().map(|partition| partition.producers().count()).sum::<usize>() > limit {
            let mut seen = Vec::new();
            partitions().for_each(|partition| seen.extend(partition.producers().last_seen_ms()));
            seen.sort_unstable();
            if let Some(&last_forgotten) = seen.iter().rev().nth(limit - limit / 4) {
                partitions().for_each(|partition| partition.producers().forget_idle(last_forgotten + 1));
            }
        }
    }

    fn maintain(&self, chore: impl Fn(&Topic, &Partition) -> eilbote_log::Result<()>) {
        for topic in self.all() {
            for error in topic.partitions.iter().filter_map(|partition| chore(&topic, partition).err()) {
                tracing::warn!(%error, "a partition of {} could not be maintained", topic.name);
            }
        }
    }
}

/// Kafka treats `.` and `_` as equal. The usual file systems of macOS and Windows ignore letter case.
fn fold(name: &str) -> String {
    let name = name.replace('.', "_");
    if cfg!(any(target_os = "macos", windows)) { name.to_ascii_lowercase() } else { name }
}

fn folder_name(topic: &str, index: usize) -> String {
    format!("{topic}-{index}")
}

/// The topic and the partition in a name that [`folder_name`] made.
pub(crate) fn parse_folder_name(folder: &str) -> Option<(&str, i32)> {
    let (topic, index) = folder.rsplit_once('-')?;
    let index: i32 = index.parse().ok()?;
    (is_valid_name(topic) && folder_name(topic, index as usize) == folder).then_some((topic, index))
}

pub(crate) fn check_name(name: &str) -> ApiResult<()> {
    if is_valid_name(name) { Ok(()) } else { refuse(InvalidTopicException, format!("{NAME_RULE}; found {name:?}")) }
}

#[cfg(test)]
mod tests {
    use eilbote_log::storage::MemoryDisk;
    use eilbote_wire::batch::Header;

    use super::*;
    use crate::cluster::{Cluster, Settings};
    use crate::nodes::Endpoint;

    #[test]
    fn beyond_the_limit_the_producers_that_were_quiet_longest_are_forgotten() {
        let endpoints = vec![Endpoint::parse("localhost:1").unwrap()];
        let cluster = Cluster::open(MemoryDisk::default(), "data".into(), endpoints, Settings::default()).unwrap();
        let topic = cluster.topics.create("t", 2, Overrides::new(), Mode::Apply).unwrap();
        let producers = |id: i64| topic.partitions[id as usize % 2].producers();
        (0..10).for_each(|id| producers(id).expect(&Header { producer_id: id, base_sequence: 0, ..Header::EMPTY }, id));
        let known_within = |limit| {
            cluster.topics.limit_producers(limit);
            (0..10).filter(|&id| producers(id).knows(id)).collect::<Vec<_>>()
        };
        assert_eq!((known_within(10).len(), known_within(4)), (10, vec![7, 8, 9]));
    }
}
