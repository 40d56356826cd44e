//! A pipeline that keeps its transaction in a struct, and commits every few records. An order that is too large goes
//! to a dead-letter topic in the same transaction.
//!
//! The test cluster stands in for a consumer. docs/transactions.md shows how to use rdkafka's.

use std::time::Duration;

use eilbote::{Config, ErrorKind, Group, Offset, OwnedTransaction, Producer, Record, Result, TransactionalProducer};
use eilbote_broker::TestCluster;

const GROUP: &str = "invoicing";
const RECORDS_PER_TRANSACTION: usize = 3;

struct Pipeline {
    producer: TransactionalProducer,
    open: Option<Open>,
}

/// The open transaction, and how far it has got in the input.
struct Open {
    transaction: OwnedTransaction,
    records: usize,
    next_offset: i64,
}

impl Pipeline {
    /// After an error the open transaction is aborted, so read on from the group's committed offset.
    async fn process(&mut self, offset: i64, order: &str) -> Result<()> {
        // Taken out of `self`, the transaction is dropped, and so aborted, if this fails or is cancelled.
        let (transaction, records) = match self.open.take() {
            Some(open) => (open.transaction, open.records + 1),
            None => (self.producer.begin_owned().await?, 1),
        };
        match transaction.enqueue(Record::to("invoices").value(format!("invoice for {order}"))).await {
            Err(error) if error.kind() == ErrorKind::TooLarge => {
                let letter = Record::to("orders.dead").key(offset.to_string()).value(error.to_string());
                transaction.enqueue(letter).await?;
                transaction.excuse(&error)?;
            }
            result => result?,
        }
        self.open = Some(Open { transaction, records, next_offset: offset + 1 });
        if records == RECORDS_PER_TRANSACTION { self.commit().await } else { Ok(()) }
    }

    /// Call it also when the input is idle, well within `transaction.timeout.ms`.
    async fn commit(&mut self) -> Result<()> {
        let Some(Open { transaction, next_offset, .. }) = self.open.take() else { return Ok(()) };
        transaction.send_offsets(&Group::new(GROUP), &[Offset::new("orders", 0, next_offset)]).await?;
        transaction.commit().await
    }
}

#[cfg_attr(test, tokio::test)]
#[cfg_attr(not(test), tokio::main)]
async fn main() -> Result<()> {
    let cluster = TestCluster::start(1);
    ["orders", "invoices", "orders.dead"].iter().for_each(|topic| cluster.create_topic(topic, 1));
    let mut config = Config::new();
    config.bootstrap_servers(cluster.bootstrap());
    let input = Producer::new(config.clone())?;
    for order in ["tea", &"cake ".repeat(1000), "milk", "honey"] {
        input.enqueue(Record::to("orders").value(order)).await?;
    }
    input.close(Duration::from_secs(30)).await?;

    config.transactional_id("invoicing-1").max_request_size(2000);
    let mut pipeline = Pipeline { producer: TransactionalProducer::new(config)?, open: None };
    for order in cluster.committed_records("orders", 0) {
        pipeline.process(order.offset, &order.text()).await?;
    }
    assert_eq!(cluster.committed_offset(GROUP, "orders", 0), Some(3));

    // With its last transaction open, the pipeline moves to another task.
    let shutdown = tokio::spawn(async move {
        pipeline.commit().await?;
        pipeline.producer.close(Duration::from_secs(30)).await
    });
    shutdown.await.expect("the task panicked")?;

    let read = |topic| Vec::from_iter(cluster.committed_records(topic, 0).iter().map(|record| record.text()));
    let (invoices, dead) = (read("invoices"), read("orders.dead"));
    assert_eq!(invoices, ["invoice for tea", "invoice for milk", "invoice for honey"]);
    assert_eq!((dead.len(), cluster.committed_offset(GROUP, "orders", 0)), (1, Some(4)));
    println!("{invoices:?}\ndead letters: {dead:?}");
    Ok(())
}
