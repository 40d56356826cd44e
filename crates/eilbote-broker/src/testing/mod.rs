//! A Kafka cluster in memory that does what a test tells it to.

mod control;
mod fault;
mod gate;
mod injector;
mod node;
mod stored;

use std::sync::Arc;

use eilbote_log::storage::MemoryDisk;
pub use eilbote_wire::batch::Header as BatchHeader;
use parking_lot::Mutex;

pub use self::fault::{Fault, On};
use self::injector::FaultInjector;
use self::node::TestNode;
pub use self::stored::StoredRecord;
use crate::cluster::{Cluster, Settings};
pub use crate::hooks::{SeenRequest, Subject};
use crate::housekeeping::Housekeeper;
use crate::offsets::GroupPartition;
use crate::partition::{Isolation, Partition};
use crate::server::Server;
use crate::topics::Mode;
use crate::topics::config::Overrides;
use crate::{ApiKey, TransactionVersion};

const LOOPBACK: &str = "127.0.0.1:0";

/// Kafka nodes on loopback ports, inside the test's own process. They stop when this is dropped.
///
/// Node ids count from 0. A new topic's partition `p` is led by node `p % nodes`, and node 0 is the coordinator of all
/// groups and transactions. The nodes share one log in memory, as if replication were instant.
///
/// Every method takes `&self`, so threads can share a cluster. Like an assertion, a method panics if it names a node,
/// topic or partition that does not exist, or asks for what Kafka would refuse.
///
/// ```
/// use eilbote_broker::{ApiKey, TestCluster};
///
/// let cluster = TestCluster::start(3);
/// cluster.create_topic_with("orders", 6, &[("max.message.bytes", "20000")]);
/// let lost = cluster.on(ApiKey::Produce).topic("orders").once().drop_reply();
/// cluster.stop(1);
/// assert_eq!(cluster.leader("orders", 1), Some(2));
/// assert_eq!(lost.hits(), 0);
/// ```
pub struct TestCluster {
    cluster: Arc<Cluster>,
    injector: Arc<FaultInjector>,
    nodes: Mutex<Vec<TestNode>>,
    _housekeeper: Housekeeper,
}

#[track_caller]
fn must<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("test cluster: {error}"),
    }
}

fn overrides(config: &[(&str, &str)]) -> Overrides {
    config.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

/// Starting and setting up.
impl TestCluster {
    /// Starts so many nodes. Like Kafka, they create a topic of one partition when a client asks for an unknown one.
    #[track_caller]
    pub fn start(nodes: usize) -> Self {
        assert!(nodes > 0, "a test cluster needs a node");
        let listeners: Vec<_> = must((0..nodes).map(|_| Server::bind(LOOPBACK)).collect());
        let endpoints = listeners.iter().map(|&(_, address)| address.into()).collect();
        let (disk, injector) = (MemoryDisk::default(), Arc::<FaultInjector>::default());
        let cluster = Arc::new(must(Cluster::open(disk, "memory".into(), endpoints, Settings::default())));
        let start = |(node, bound)| TestNode::start(&cluster, &injector, node, bound);
        let nodes = Mutex::new(must((0..).zip(listeners).map(start).collect()));
        Self { injector, nodes, _housekeeper: must(Housekeeper::start(cluster.clone(), None)), cluster }
    }

    /// The addresses of all nodes, for `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        self.nodes.lock().iter().map(|node| node.server.address.to_string()).collect::<Vec<_>>().join(",")
    }

    /// The cluster's id, which no other cluster has.
    pub fn id(&self) -> &str {
        &self.cluster.id
    }

    /// Sets how many partitions a topic gets when a client asks for an unknown one. With `None` it stays unknown.
    pub fn auto_create_topics(&self, partitions: Option<i32>) {
        let mut settings = self.cluster.settings.write();
        (settings.auto_create_topics, settings.partitions) = (partitions.is_some(), partitions.unwrap_or(1));
    }

    /// Picks the generation of the transaction protocol that new connections are told of. The default is the second.
    pub fn set_transaction_version(&self, version: TransactionVersion) {
        self.cluster.settings.write().transaction_version = version;
    }

    /// Serves an API only up to the version `max`, as an older broker does; with -1, not at all. A request above the
    /// cap closes its connection.
    pub fn cap_version(&self, api: ApiKey, max: i16) {
        self.injector.version_caps.lock().insert(api as i16, max);
    }
}

/// Topics.
impl TestCluster {
    /// Creates a topic with Kafka's default settings.
    #[track_caller]
    pub fn create_topic(&self, topic: &str, partitions: i32) {
        self.create_topic_with(topic, partitions, &[]);
    }

    /// Creates a topic with settings such as `("cleanup.policy", "compact")`.
    #[track_caller]
    pub fn create_topic_with(&self, topic: &str, partitions: i32, config: &[(&str, &str)]) {
        must(self.cluster.topics.create(topic, partitions, overrides(config), Mode::Apply));
    }

    /// Changes some of a topic's settings.
    #[track_caller]
    pub fn configure_topic(&self, topic: &str, config: &[(&str, &str)]) {
        must(self.cluster.topics.configure(topic, Mode::Apply, |current| {
            current.extend(overrides(config));
            Ok(())
        }));
    }

    /// Adds partitions until the topic has so many.
    #[track_caller]
    pub fn grow_topic(&self, topic: &str, partitions: i32) {
        must(self.cluster.topics.grow(topic, partitions, Mode::Apply));
    }

    /// Deletes a topic. Created again, it has a new id, and its offsets and leader epochs start at 0. Clients bring it
    /// back by asking for it, unless [`auto_create_topics`](Self::auto_create_topics) is off.
    #[track_caller]
    pub fn delete_topic(&self, topic: &str) {
        must(self.cluster.topics.delete(topic));
    }

    /// Deletes the records before `offset`, as retention does.
    #[track_caller]
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        must(self.partition(topic, partition).delete_before(offset));
    }

    /// How many partitions a topic has, if it exists.
    pub fn partition_count(&self, topic: &str) -> Option<i32> {
        self.cluster.topics.get(topic).ok().map(|topic| topic.partitions.len() as i32)
    }

    #[track_caller]
    fn partition(&self, topic: &str, index: i32) -> Arc<Partition> {
        must(self.cluster.topics.partition(topic, index).map_err(|_| format!("{topic} has no partition {index}")))
    }

    fn each_partition(&self, each: impl Fn(&Partition)) {
        self.cluster.topics.all().iter().flat_map(|topic| &topic.partitions).for_each(|partition| each(partition));
    }
}

/// Faults.
impl TestCluster {
    /// Begins a fault that strikes requests of one kind.
    pub fn on(&self, api: ApiKey) -> On<'_> {
        On::new(&self.injector, Some(api))
    }

    /// Begins a fault that strikes requests of every kind.
    pub fn on_any(&self) -> On<'_> {
        On::new(&self.injector, None)
    }

    /// [Clears](Fault::clear) every fault that [`on`](Self::on) and [`on_any`](Self::on_any) have armed.
    pub fn clear_faults(&self) {
        self.injector.clear_faults();
    }

    /// Makes all partitions forget the producers without an open transaction, as Kafka does after a day. Their next
    /// batch is taken at any sequence number, and a repeated one is stored again.
    pub fn forget_producers(&self) {
        self.each_partition(|partition| partition.producers().forget_idle(i64::MAX));
    }

    /// Makes all partitions remember only each producer's last batch instead of five, as Kafka does after a restart.
    pub fn forget_older_batches(&self) {
        self.each_partition(|partition| partition.producers().forget_older_batches());
    }

    /// Aborts every open transaction as if its timeout had passed.
    pub fn time_out_transactions(&self) {
        self.cluster.transactions.time_out(i64::MAX);
    }

    /// Makes the coordinator forget the transactional ids without an open transaction, as Kafka does after a week.
    pub fn forget_transactional_ids(&self) {
        self.cluster.transactions.forget_idle(i64::MAX);
    }
}

/// Looking inside.
impl TestCluster {
    /// The records of a partition, in order. Those of open and of aborted transactions are among them.
    #[track_caller]
    pub fn records(&self, topic: &str, partition: i32) -> Vec<StoredRecord> {
        stored::records(&self.partition(topic, partition), partition, Isolation::Uncommitted)
    }

    /// The records of all partitions of a topic, partition by partition; none if it does not exist.
    pub fn all_records(&self, topic: &str) -> Vec<StoredRecord> {
        (0..self.partition_count(topic).unwrap_or(0)).flat_map(|partition| self.records(topic, partition)).collect()
    }

    /// The records of a partition that a `read_committed` consumer gets.
    #[track_caller]
    pub fn committed_records(&self, topic: &str, partition: i32) -> Vec<StoredRecord> {
        stored::records(&self.partition(topic, partition), partition, Isolation::Committed)
    }

    /// The headers of a partition's batches, transaction markers included.
    #[track_caller]
    pub fn batches(&self, topic: &str, partition: i32) -> Vec<BatchHeader> {
        let (partition, mut headers) = (self.partition(topic, partition), Vec::new());
        stored::for_each_batch(&partition, partition.watermarks().end, |batch| headers.push(batch.header));
        headers
    }

    /// The offset that a partition's next record gets.
    #[track_caller]
    pub fn end_offset(&self, topic: &str, partition: i32) -> i64 {
        self.partition(topic, partition).watermarks().end
    }

    /// The offset that a consumer group has committed, by itself or through a committed transaction.
    pub fn committed_offset(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let place = GroupPartition { group: group.into(), topic: topic.into(), partition };
        self.cluster.journal.committed(&place).map(|committed| committed.offset)
    }

    /// The requests that the nodes have read, oldest first.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.injector.requests.lock().clone()
    }

    /// The requests of one kind that the nodes have read, oldest first.
    pub fn requests_of(&self, api: ApiKey) -> Vec<SeenRequest> {
        self.injector.requests.lock().iter().filter(|request| request.api == api).cloned().collect()
    }

    /// Empties the list of requests.
    pub fn clear_requests(&self) {
        self.injector.requests.lock().clear();
    }
}

impl std::fmt::Debug for TestCluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TestCluster").field("bootstrap", &self.bootstrap()).finish_non_exhaustive()
    }
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        self.nodes.get_mut().iter().for_each(TestNode::stop);
        self.cluster.close();
        // Held requests go on, so that their threads end.
        self.injector.clear_faults();
    }
}
