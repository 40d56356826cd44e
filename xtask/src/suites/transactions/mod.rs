//! Transactions, under each generation of the protocol that the release of Kafka has.

mod crashes;
pub mod worker;

use anyhow::{Result, bail, ensure};
use eilbote::{ErrorKind, Group, Offset, Record, TransactionalProducer};

use super::Run;
use crate::kafka::{Cluster, Spec, Version};
use crate::ledger::config;
use crate::readback;

/// The first release with a second generation, and with a feature to choose by.
const BOTH_SINCE: Version = Version(4, 0, 0);

pub fn run(run: &mut Run, generation: u8) -> Result<()> {
    let mut spec = Spec::new(run.kafka).nodes(3);
    if run.kafka >= BOTH_SINCE {
        spec = spec.format_with("--feature", &format!("transaction.version={generation}"));
    } else if generation > 1 {
        println!("  nothing to check before Kafka {BOTH_SINCE}");
        return Ok(());
    }
    let mut cluster = spec.start()?;
    run.check("a dropped transaction aborts", || dropped(&cluster));
    run.check("a refused record makes the commit fail", || refused_record(&cluster));
    run.check("an owned transaction commits without a record that is excused", || excused_record(&cluster));
    run.check("offsets count only if committed", || offsets(&cluster));
    run.check("offsets from a worker that is not in the group abort the transaction", || stale_member(&cluster));
    run.check("a successor fences its predecessor", || fencing(&cluster));
    run.check("all or nothing while brokers and the producer are killed", || crashes::run(&mut cluster));
    Ok(())
}

fn producer(bootstrap: &str, id: &str) -> Result<TransactionalProducer> {
    Ok(TransactionalProducer::new(config(bootstrap, &[("transactional.id", id)])?)?)
}

/// A topic with one partition, and a producer whose id is the topic's name.
fn set_up(cluster: &Cluster, topic: &str, topic_settings: &[&str]) -> Result<TransactionalProducer> {
    cluster.create_topic(topic, 1, topic_settings)?;
    producer(&cluster.bootstrap(), topic)
}

/// Commits one more record, to show that the producer still works and that nothing else became visible.
fn ends_alone(cluster: &Cluster, producer: &mut TransactionalProducer, topic: &str) -> Result<()> {
    let transaction = producer.begin_blocking()?;
    transaction.send_blocking(Record::to(topic).value("last"))?;
    transaction.commit_blocking()?;
    sees_only_last(cluster, topic)
}

fn sees_only_last(cluster: &Cluster, topic: &str) -> Result<()> {
    let visible = readback::all(&cluster.bootstrap(), topic)?;
    ensure!(matches!(&visible[..], [only] if only.value.as_deref() == Some(b"last")), "Java sees {visible:?}");
    Ok(())
}

fn dropped(cluster: &Cluster) -> Result<()> {
    let topic = "dropped";
    let mut producer = set_up(cluster, topic, &[])?;
    producer.begin_blocking()?.send_blocking(Record::to(topic).value("dropped"))?.wait()?;
    ends_alone(cluster, &mut producer, topic)
}

fn refused_record(cluster: &Cluster) -> Result<()> {
    let topic = "refused";
    let mut producer = set_up(cluster, topic, &["max.message.bytes=20000"])?;
    let transaction = producer.begin_blocking()?;
    transaction.send_blocking(Record::to(topic).value("fine"))?.wait()?;
    transaction.send_blocking(Record::to(topic).value(vec![7; 30_000]))?;
    ensure!(transaction.commit_blocking().is_err(), "the commit succeeded");
    ends_alone(cluster, &mut producer, topic)
}

fn excused_record(cluster: &Cluster) -> Result<()> {
    let topic = "excused";
    let transaction = set_up(cluster, topic, &[])?.begin_owned_blocking()?;
    match transaction.enqueue_blocking(Record::to(topic).value(vec![7; 2 << 20])) {
        Err(error) => transaction.excuse(&error)?,
        Ok(()) => bail!("a record above max.request.size was accepted"),
    }
    transaction.enqueue_blocking(Record::to(topic).value("last"))?;
    transaction.commit_blocking()?;
    sees_only_last(cluster, topic)
}

fn offsets(cluster: &Cluster) -> Result<()> {
    let (topic, group) = ("offsets", "readers");
    let mut producer = set_up(cluster, topic, &[])?;
    for (offset, commit, expected) in [(10, true, 10), (20, false, 10), (30, true, 30)] {
        let transaction = producer.begin_blocking()?;
        transaction.send_offsets_blocking(&Group::new(group), &[Offset::new(topic, 0, offset)])?;
        if commit { transaction.commit_blocking() } else { transaction.abort_blocking() }?;
        cluster.wait_for_offset(group, topic, expected)?;
    }
    Ok(())
}

fn stale_member(cluster: &Cluster) -> Result<()> {
    let topic = "stale";
    let mut producer = set_up(cluster, topic, &[])?;
    let transaction = producer.begin_blocking()?;
    transaction.send_blocking(Record::to(topic).value("from the stale member"))?.wait()?;
    let offsets = transaction.send_offsets_blocking(&Group::new(topic).member("gone", 1), &[Offset::new(topic, 0, 1)]);
    let ends = [offsets, transaction.commit_blocking()];
    ensure!(ends.iter().all(|end| end.as_ref().is_err_and(|it| it.kind() == ErrorKind::Aborted)), "it got {ends:?}");
    ends_alone(cluster, &mut producer, topic)
}

fn fencing(cluster: &Cluster) -> Result<()> {
    let topic = "fenced";
    let mut predecessor = set_up(cluster, topic, &[])?;
    let open = predecessor.begin_blocking()?;
    open.send_blocking(Record::to(topic).value("from the predecessor"))?.wait()?;
    ends_alone(cluster, &mut producer(&cluster.bootstrap(), topic)?, topic)?;
    match open.commit_blocking() {
        Err(error) if error.kind() == ErrorKind::Fenced => Ok(()),
        other => bail!("the predecessor's commit ended with {other:?}"),
    }
}
