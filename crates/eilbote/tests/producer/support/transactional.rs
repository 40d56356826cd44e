//! Running a scenario under both generations of the transaction protocol.

pub use eilbote::{Group, Offset, Transaction, TransactionalProducer};
pub use eilbote_broker::TransactionVersion::{self, V1, V2};

use super::*;

/// Gives `scenario` two nodes with a partition each; node 0 is the coordinator.
pub fn in_both_generations(scenario: impl Fn(&TestCluster, TransactionVersion)) {
    for generation in [V1, V2] {
        println!("under {generation:?}");
        let cluster = cluster(2, 2);
        cluster.set_transaction_version(generation);
        scenario(&cluster, generation);
    }
}

pub fn transactional(cluster: &TestCluster, settings: Settings) -> TransactionalProducer {
    let producer =
        TransactionalProducer::new(config(cluster, &[&[("transactional.id", "billing")], settings].concat()));
    producer.inspect(|producer| eventually(|| producer.partition_count_blocking(TOPIC).is_ok())).unwrap()
}

/// Begins a transaction with `value` on its way to partition 0.
#[track_caller]
pub fn begin_with<'p>(producer: &'p mut TransactionalProducer, value: &str) -> Transaction<'p> {
    let transaction = finish(producer.begin()).unwrap();
    finish(transaction.enqueue(record(value).partition(0))).unwrap();
    transaction
}

/// Begins a transaction with `value` in the log of partition 0.
#[track_caller]
pub fn begin_written<'p>(producer: &'p mut TransactionalProducer, value: &str) -> Transaction<'p> {
    let transaction = finish(producer.begin()).unwrap();
    finish(async { transaction.send(record(value).partition(0)).await?.await }).unwrap();
    transaction
}

#[track_caller]
pub fn commit_one(producer: &mut TransactionalProducer, value: &str) {
    finish(begin_with(producer, value).commit()).unwrap();
}

/// What a `read_committed` consumer gets, partition by partition.
pub fn committed(cluster: &TestCluster) -> Vec<String> {
    (0..2).flat_map(|partition| cluster.committed_records(TOPIC, partition)).map(|record| record.text()).collect()
}
