//! Topics with rules of their own, and topics that come and go.

use anyhow::{Result, bail, ensure};
use eilbote::{ErrorKind, Fate, Record};

use super::producer;
use crate::kafka::{Cluster, Version};
use crate::ledger::Ledger;
use crate::{readback, samples};

pub fn small(cluster: &Cluster, codec: &str) -> Result<()> {
    let topic = format!("small-{codec}");
    cluster.create_topic(&topic, 3, &["max.message.bytes=20000"])?;
    Ledger::send(&producer(cluster, &[("compression.type", codec)])?, &topic, 100_000)?.audit(&cluster.bootstrap())
}

pub fn oversized_record(cluster: &Cluster) -> Result<()> {
    let culprit = Record::to("oversized").key("large").value(vec![7; 30_000]);
    let error = fails_alone(cluster, "max.message.bytes=20000", culprit)?;
    ensure!(error.kind() == ErrorKind::TooLarge, "it failed with {error:?}");
    Ok(())
}

pub fn compacted(cluster: &Cluster) -> Result<()> {
    let error = fails_alone(cluster, "cleanup.policy=compact", Record::to("compacted").value("no key"))?;
    ensure!(error.to_string().contains("without key"), "the broker's reason is missing from {error:?}");
    Ok(())
}

/// Sends `culprit` amid 100 good records, checks that they arrive in order without it, and returns its error.
fn fails_alone(cluster: &Cluster, topic_setting: &str, culprit: Record) -> Result<eilbote::Error> {
    let topic = &*culprit.topic;
    cluster.create_topic(topic, 1, &[topic_setting])?;
    // Nothing leaves before the flush, so the culprit shares its batch.
    let producer = producer(cluster, &[("linger.ms", "60000")])?;
    let mut records: Vec<_> = (0..100).map(|number| Record::to(topic).key(number.to_string()).value("good")).collect();
    records.insert(50, culprit.clone());
    let deliveries = records.iter().map(|record| producer.send_blocking(record)).collect::<Result<Vec<_>, _>>()?;
    // Its verdict repeats what the deliveries say.
    let _ = producer.flush_blocking();
    let mut outcomes = Ledger::collect(topic, deliveries).outcomes;

    records.remove(50);
    let Err(error) = outcomes.remove(50) else { bail!("the culprit was accepted") };
    ensure!(error.fate() == Fate::NotWritten, "the culprit failed with {error:?}");
    let stored = readback::all(&cluster.bootstrap(), topic)?;
    for ((sent, outcome), stored) in records.iter().zip(outcomes).zip(&stored) {
        ensure!(samples::same(sent, stored) && outcome?.offset == Some(stored.offset), "{sent:?} became {stored:?}");
    }
    ensure!(stored.len() == records.len(), "the topic holds {} records", stored.len());
    Ok(error)
}

pub fn log_append_time(cluster: &Cluster) -> Result<()> {
    let topic = "log-append-time";
    cluster.create_topic(topic, 3, &["message.timestamp.type=LogAppendTime"])?;
    let start = samples::now();
    let ledger = Ledger::send(&producer(cluster, &[])?, topic, 10_000)?;
    // Half of the records were sent with earlier timestamps.
    ensure!(ledger.outcomes.iter().flatten().all(|ack| ack.timestamp >= start), "a timestamp is not the broker's");
    ledger.audit(&cluster.bootstrap())
}

pub fn automatic(cluster: &Cluster) -> Result<()> {
    Ledger::send(&producer(cluster, &[])?, "automatic", 1000)?.audit(&cluster.bootstrap())
}

/// The producer is not told, so it still holds the old topic's id, leaders and sequence numbers.
pub fn recreated(cluster: &Cluster, kafka: Version) -> Result<()> {
    let topic = "recreated";
    // A background refresh must not bring the topic back before we do.
    let producer = producer(cluster, &[("allow.auto.create.topics", "false")])?;
    // Before 2.5 a new leader refuses a producer that it does not know. A batch that went to the old leader first is in
    // doubt by then, and such a batch is never renumbered.
    let excused = |error: &eilbote::Error| kafka < Version(2, 5, 0) && error.fate() == Fate::PossiblyWritten;
    for partitions in [3, 3, 7] {
        cluster.create_topic(topic, partitions, &[])?;
        let ledger = Ledger::attempt(&producer, topic, 10_000)?;
        if let Some(error) = ledger.errors().find(|error| !excused(error)) {
            bail!("a record failed: {error}");
        }
        ledger.audit(&cluster.bootstrap())?;
        producer.send_blocking(Record::to(topic).value("the producer goes on"))?.wait()?;
        cluster.delete_topic(topic)?;
    }
    Ok(())
}
