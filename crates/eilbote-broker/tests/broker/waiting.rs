//! What wakes a fetch that waits, and what does not.

use std::io::ErrorKind;

use eilbote_broker::ResponseError::*;
use eilbote_broker::{Broker, Options, TestCluster, TransactionVersion, limits};
use eilbote_log::storage::MemoryDisk;

use crate::client::*;
use crate::transactions::Producer;

/// A fetch of partition 0, which reads from the disk each time that it looks, since one record is there already.
struct Waiting {
    disk: MemoryDisk,
    _broker: Broker,
    writer: Client,
    reader: Client,
    /// What the disk has read once the fetch is asleep.
    bytes_read: u64,
}

impl Waiting {
    fn for_bytes(min_bytes: i32, isolation_level: i8) -> Self {
        let disk = MemoryDisk::default();
        let broker = Broker::start_on(disk.clone(), Options { partitions: 2, ..Options::new("data") }).unwrap();
        let [mut writer, mut reader] = [(); 2].map(|()| Client::connect(broker.address()));
        writer.metadata(TOPIC);
        writer.produce(batch(&["first"])).unwrap();
        let (request, before) = (fetch_request(0).with_isolation_level(isolation_level), disk.bytes_read());
        let sent = reader.fetch(&request).records.unwrap().len() as u64;
        let look = disk.bytes_read() - before - sent;
        reader.send(&request.with_min_bytes(min_bytes).with_max_wait_ms(i32::MAX), 11).unwrap();
        // It looks before and after it subscribes.
        let bytes_read = before + sent + 3 * look;
        wait_until(|| disk.bytes_read() == bytes_read);
        Self { disk, _broker: broker, writer, reader, bytes_read }
    }

    #[track_caller]
    fn assert_asleep(&self) {
        assert_eq!(self.disk.bytes_read(), self.bytes_read);
    }

    /// It has to come well before the longest wait is over.
    fn answer(&mut self) -> fetch_response::PartitionData {
        self.reader.0.set_read_timeout(Some(PATIENCE / 3)).unwrap();
        self.reader.receive::<FetchRequest>(11).unwrap().responses.remove(0).partitions.remove(0)
    }

    fn value_count(&mut self) -> usize {
        values(&self.answer().records.unwrap()).0.len()
    }
}

#[test]
fn a_fetch_sleeps_through_appends_to_other_partitions() {
    let mut waiting = Waiting::for_bytes(100, 0);
    (0..50).for_each(|_| drop(waiting.writer.call(&produce_request(&[1], batch(&["other"]).finish()), 9)));
    waiting.assert_asleep();
    waiting.writer.produce(batch(&["second"])).unwrap();
    assert_eq!(waiting.value_count(), 2);
}

#[test]
fn a_fetch_sleeps_until_its_bytes_have_arrived() {
    let mut waiting = Waiting::for_bytes(10_000, 0);
    (0..50).for_each(|_| assert!(waiting.writer.produce(batch(&["small"])).is_ok()));
    waiting.assert_asleep();
    waiting.writer.produce(batch(&[&"x".repeat(7000)])).unwrap();
    assert_eq!(waiting.value_count(), 52);
}

#[test]
fn a_fetch_of_committed_records_sleeps_until_the_commit() {
    let mut waiting = Waiting::for_bytes(1000, 1);
    let mut producer = Producer::init(&mut waiting.writer, "id", TransactionVersion::V2);
    (0..50).for_each(|_| producer.write(&mut waiting.writer, "open").unwrap());
    waiting.assert_asleep();
    producer.end(&mut waiting.writer, true).unwrap();
    assert_eq!(waiting.value_count(), 51);
}

#[test]
fn a_fetch_learns_at_once_that_its_topic_is_deleted() {
    let mut waiting = Waiting::for_bytes(100, 0);
    waiting.writer.delete_topic(TOPIC).unwrap();
    assert_eq!(verdict(waiting.answer().error_code), Err(UnknownTopicOrPartition));
}

/// So many clients whose `request` the broker has taken up.
fn idle_consumers(cluster: &TestCluster, count: usize, request: FetchRequest) -> Vec<Client> {
    let request = request.with_min_bytes(1).with_max_wait_ms(i32::MAX);
    let connect = |_| {
        let mut client = Client::connect(cluster.address(0));
        cluster.clear_requests();
        client.send(&request, 11).unwrap();
        wait_until(|| !cluster.requests_of(ApiKey::Fetch).is_empty());
        client.0.set_nonblocking(true).unwrap();
        client
    };
    (0..count).map(connect).collect()
}

fn answered(clients: &[Client]) -> usize {
    let is_silent = |client: &Client| client.0.peek(&mut [0]).is_err_and(|it| it.kind() == ErrorKind::WouldBlock);
    clients.iter().filter(|client| !is_silent(client)).count()
}

#[test]
fn idle_consumers_of_many_partitions_hold_up_no_producer() {
    let (cluster, all) = (TestCluster::start(1), Vec::from_iter(0..1000));
    ["idle", TOPIC].iter().for_each(|topic| cluster.create_topic(topic, 1000));
    let mut request = fetch_request(0);
    let (topic, wanted) = (request.topics[0].clone().with_topic(text("idle")), &request.topics[0].partitions[0]);
    request.topics = vec![topic.with_partitions(all.iter().map(|&it| wanted.clone().with_partition(it)).collect())];
    let consumers = idle_consumers(&cluster, 200, request);
    let written = Client::connect(cluster.address(0)).call(&produce_request(&all, batch(&["a"]).finish()), 9);
    assert!(written.responses[0].partition_responses.iter().all(|partition| partition.error_code == 0));
    assert_eq!(answered(&consumers), 0);
    cluster.delete_topic("idle");
    wait_until(|| answered(&consumers) == 200);
}

#[test]
fn fetches_that_have_no_room_to_wait_are_answered_at_once() {
    let cluster = TestCluster::start(1);
    cluster.create_topic(TOPIC, 1);
    let forgotten = fetch_request::ForgottenTopic::default().with_topic(text(&"x".repeat(32_000)));
    let consumers = idle_consumers(&cluster, 10, fetch_request(0).with_forgotten_topics_data(vec![forgotten; 250]));
    wait_until(|| answered(&consumers) >= 2);
    let small = idle_consumers(&cluster, 1, fetch_request(0));
    Client::connect(cluster.address(0)).produce_bytes(&vec![0; limits::REQUEST_BYTES - 100]);
    assert_eq!([answered(&consumers), answered(&small)], [2, 0]);
}
