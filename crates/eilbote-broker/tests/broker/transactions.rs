//! Transactions in both generations of the protocol.

use eilbote_broker::ResponseError::{self, *};
use eilbote_broker::{TestCluster, TransactionVersion};
use eilbote_wire::batch::TRANSACTIONAL;

use crate::client::*;
use crate::produce::start;

const BOTH: [TransactionVersion; 2] = [TransactionVersion::V1, TransactionVersion::V2];

/// A transactional producer, step by step.
#[derive(Clone)]
pub struct Producer {
    id: TransactionalId,
    version: TransactionVersion,
    pub identity: (i64, i16),
    sequence: i32,
}

impl Producer {
    pub fn init(client: &mut Client, id: &str, version: TransactionVersion) -> Self {
        Self::try_init(client, id, version, 600_000, (-1, -1)).unwrap()
    }

    fn try_init(
        client: &mut Client,
        id: &str,
        version: TransactionVersion,
        timeout_ms: i32,
        was: (i64, i16),
    ) -> Result<Self, ResponseError> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(id)))
            .with_transaction_timeout_ms(timeout_ms);
        let response = client.call(&request.with_producer_id(was.0.into()).with_producer_epoch(was.1), 5);
        let identity = (response.producer_id.0, response.producer_epoch);
        verdict(response.error_code).map(|()| Self { id: text(id), version, identity, sequence: 0 })
    }

    fn pick(&self, first: i16, second: i16) -> i16 {
        if self.version == TransactionVersion::V1 { first } else { second }
    }

    fn add(&self, client: &mut Client, partitions: &[i32]) -> Vec<Result<(), ResponseError>> {
        let topic = add_partitions_to_txn_request::AddPartitionsToTxnTopic::default().with_name(text(TOPIC));
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.identity.0.into())
            .with_v3_and_below_producer_epoch(self.identity.1)
            .with_v3_and_below_topics(vec![topic.with_partitions(partitions.into())]);
        let results = client.call(&request, 3).results_by_topic_v3_and_below.remove(0).results_by_partition;
        results.iter().map(|result| verdict(result.partition_error_code)).collect()
    }

    fn produce(&mut self, client: &mut Client, partitions: &[i32], value: &str) -> Result<(), ResponseError> {
        let mut batch = sequenced(self.identity, self.sequence, &[value]);
        batch.header.attributes = TRANSACTIONAL;
        let request = produce_request(partitions, batch.finish()).with_transactional_id(Some(self.id.clone()));
        verdict(client.call(&request, self.pick(11, 12)).responses[0].partition_responses[0].error_code)?;
        self.sequence += 1;
        Ok(())
    }

    /// Writes to both partitions.
    pub fn write(&mut self, client: &mut Client, value: &str) -> Result<(), ResponseError> {
        if self.version == TransactionVersion::V1 {
            self.add(client, &[0, 1])[0]?;
        }
        self.produce(client, &[0, 1], value)
    }

    pub fn commit_offset(&self, client: &mut Client, offset: i64) -> Result<(), ResponseError> {
        let (id, epoch) = (ProducerId(self.identity.0), self.identity.1);
        if self.version == TransactionVersion::V1 {
            let add =
                AddOffsetsToTxnRequest::default().with_transactional_id(self.id.clone()).with_group_id(text(GROUP));
            verdict(client.call(&add.with_producer_id(id).with_producer_epoch(epoch), 4).error_code)?;
        }
        let partition =
            txn_offset_commit_request::TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = txn_offset_commit_request::TxnOffsetCommitRequestTopic::default().with_name(text(TOPIC));
        let request =
            TxnOffsetCommitRequest::default().with_transactional_id(self.id.clone()).with_group_id(text(GROUP));
        let request = request
            .with_producer_id(id)
            .with_producer_epoch(epoch)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        verdict(client.call(&request, self.pick(4, 5)).topics[0].partitions[0].error_code)
    }

    pub fn end(&mut self, client: &mut Client, commit: bool) -> Result<(), ResponseError> {
        let request = EndTxnRequest::default().with_transactional_id(self.id.clone()).with_committed(commit);
        let request = request.with_producer_id(self.identity.0.into()).with_producer_epoch(self.identity.1);
        let response = client.call(&request, self.pick(4, 5));
        verdict(response.error_code)?;
        if self.version == TransactionVersion::V2 {
            (self.identity, self.sequence) = ((response.producer_id.0, response.producer_epoch), 0);
        }
        Ok(())
    }
}

fn committed(cluster: &TestCluster) -> Vec<String> {
    cluster.committed_records(TOPIC, 1).iter().map(|record| record.text()).collect()
}

#[test]
fn readers_see_committed_records_up_to_the_first_open_transaction() {
    for version in BOTH {
        let (cluster, ref mut client) = start(&[]);
        let [mut one, mut two] = ["one", "two"].map(|id| Producer::init(client, id, version));
        one.write(client, "aborted").unwrap();
        two.write(client, "kept").and_then(|()| two.end(client, true)).unwrap();
        assert_eq!((client.read_committed(0), committed(&cluster)), (vec![], vec![]));
        one.end(client, false).and_then(|()| one.write(client, "next")).and_then(|()| one.end(client, true)).unwrap();
        two.write(client, "open").unwrap();
        assert_eq!([client.read_committed(0), committed(&cluster)], [["kept", "next"]; 2]);
        assert_eq!(client.read_from(0), ["aborted", "kept", "next", "open"]);
    }
}

#[test]
fn a_new_producer_aborts_and_fences_the_old_one() {
    for version in BOTH {
        let (cluster, ref mut client) = start(&[]);
        let mut old = Producer::init(client, "id", version);
        old.write(client, "old").unwrap();
        let mut new = Producer::init(client, "id", version);
        assert_eq!(old.produce(client, &[0], "late"), Err(InvalidProducerEpoch));
        assert_eq!([true, false].map(|commit| old.end(client, commit)), [Err(ProducerFenced); 2]);
        assert_eq!(Producer::try_init(client, "id", version, 1000, old.identity).err(), Some(ProducerFenced));
        new.write(client, "new").and_then(|()| new.end(client, true)).unwrap();
        assert_eq!(committed(&cluster), ["new"]);
    }
}

#[test]
fn a_repeated_end_succeeds_and_only_the_second_generation_keeps_it_from_the_next_transaction() {
    for (version, late) in BOTH.into_iter().zip([Ok(()), Err(ProducerFenced)]) {
        let (_cluster, ref mut client) = start(&[]);
        let mut producer = Producer::init(client, "id", version);
        assert_eq!(producer.end(client, true), Err(InvalidTxnState));
        producer.write(client, "a").unwrap();
        let before = producer.clone();
        producer.end(client, true).unwrap();
        assert_eq!([true, false].map(|commit| before.clone().end(client, commit)), [Ok(()), Err(InvalidTxnState)]);
        producer.write(client, "b").unwrap();
        assert_eq!(before.clone().end(client, true), late);
    }
}

#[test]
fn the_first_generation_writes_only_to_partitions_that_were_added() {
    let (_cluster, ref mut client) = start(&[]);
    let mut producer = Producer::init(client, "id", TransactionVersion::V1);
    assert_eq!(producer.add(client, &[0, 9]), [Err(OperationNotAttempted), Err(UnknownTopicOrPartition)]);
    assert_eq!(producer.produce(client, &[0], "a"), Err(TransactionAbortable));
}

#[test]
fn an_overdue_transaction_is_aborted() {
    for (version, abort) in BOTH.into_iter().zip([Err(ProducerFenced), Ok(())]) {
        let (cluster, ref mut client) = start(&[]);
        assert_eq!(Producer::try_init(client, "id", version, 900_001, (-1, -1)).err(), Some(InvalidTransactionTimeout));
        let mut producer = Producer::try_init(client, "id", version, 1, (-1, -1)).unwrap();
        // In the first generation the timeout may come between adding the partitions and writing to them.
        let _ = producer.write(client, "late");
        wait_until(|| cluster.batches(TOPIC, 0).last().is_some_and(|last| last.producer_epoch == 1));
        assert!(producer.end(client, true).is_err() && committed(&cluster).is_empty());
        assert_eq!(producer.end(client, false), abort);
    }
}

#[test]
fn offsets_are_committed_with_their_transaction() {
    for version in BOTH {
        let (cluster, ref mut client) = start(&[]);
        let mut producer = Producer::init(client, "id", version);
        for (offset, commit) in [(5, true), (9, false)] {
            producer.commit_offset(client, offset).unwrap();
            assert_eq!(client.stable_offset(), Err(UnstableOffsetCommit));
            producer.end(client, commit).unwrap();
            assert_eq!((client.stable_offset(), cluster.committed_offset(GROUP, TOPIC, 0)), (Ok(5), Some(5)));
        }
    }
}

#[test]
fn a_transaction_moves_with_its_coordinator() {
    let cluster = TestCluster::start(2);
    cluster.create_topic(TOPIC, 2);
    let [mut first, mut second] = [0, 1].map(|node| Client::connect(cluster.address(node)));
    let mut producer = Producer::init(&mut first, "id", TransactionVersion::V2);
    producer.write(&mut first, "a").unwrap();
    cluster.move_coordinator(1);
    assert_eq!(producer.end(&mut first, true), Err(NotCoordinator));
    assert_eq!(first.call(&FindCoordinatorRequest::default(), 3).node_id.0, 1);
    producer.end(&mut second, true).unwrap();
    assert_eq!(first.read_committed(0), ["a"]);

    cluster.forget_transactional_ids();
    assert_eq!(producer.end(&mut second, false), Err(InvalidProducerIdMapping));
}

#[test]
fn the_second_generation_is_advertised_only_where_it_is_served() {
    let (cluster, mut client) = start(&[]);
    let mut features = || client.call(&ApiVersionsRequest::default(), 4).finalized_features.len();
    assert_eq!(features(), 1);
    cluster.set_transaction_version(TransactionVersion::V1);
    assert_eq!(features(), 0);
    cluster.set_transaction_version(TransactionVersion::V2);
    cluster.cap_version(ApiKey::EndTxn, 4);
    assert_eq!(features(), 0);
}
