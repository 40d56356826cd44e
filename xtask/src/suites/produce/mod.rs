//! The producer against three healthy brokers.

mod like_others;
mod racks;
mod topics;

use anyhow::{Result, ensure};
use eilbote::{Fate, Producer};

use super::Run;
use crate::kafka::{Cluster, Spec, Version};
use crate::ledger::{Ledger, config};
use crate::process::wait_for;
use crate::{readback, samples};

/// In the order of their numbers in a batch's attributes.
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

pub fn run(run: &mut Run) -> Result<()> {
    let cluster = &Spec::new(run.kafka).nodes(3).start()?;
    for (number, codec) in (0..).zip(CODECS) {
        run.check(&format!("a million records arrive as sent, with codec {codec}"), || {
            compressed(cluster, codec, number)
        });
    }
    run.check("records that are sent in bulk arrive as sent", || in_bulk(cluster));
    run.check("with acks=1 records arrive as sent", || without_waiting_for_replicas(cluster, "1", Fate::Written));
    run.check("with acks=0 records arrive as sent", || without_waiting_for_replicas(cluster, "0", Fate::Sent));
    for codec in ["none", "lz4"] {
        run.check(&format!("batches fit a small max.message.bytes, with codec {codec}"), || {
            topics::small(cluster, codec)
        });
    }
    run.check("a record over the topic's limit fails alone", || topics::oversized_record(cluster));
    // Older brokers do not say which record they refuse.
    if run.kafka >= Version(2, 4, 0) {
        run.check("a keyless record fails alone on a compacted topic", || topics::compacted(cluster));
    }
    run.check("log-append time is reported", || topics::log_append_time(cluster));
    run.check("a topic is created on first use", || topics::automatic(cluster));
    let kafka = run.kafka;
    run.check("a topic can be deleted and recreated", || topics::recreated(cluster, kafka));
    run.check("records without a key stay in the client's rack", || racks::keyless(cluster));
    run.check("keys land where Java puts them", || like_others::java_placement(cluster));
    for partitioner in ["consistent", "consistent_random", "fnv1a", "fnv1a_random", "murmur2", "murmur2_random"] {
        let name = format!("keys land where librdkafka's {partitioner} puts them");
        run.check(&name, || like_others::librdkafka_placement(cluster, partitioner));
    }
    run.check("numbers are encoded as Java encodes them", like_others::java_numbers);
    Ok(())
}

fn producer(cluster: &Cluster, settings: &[(&str, &str)]) -> Result<Producer> {
    Ok(Producer::new(config(&cluster.bootstrap(), settings)?)?)
}

fn in_bulk(cluster: &Cluster) -> Result<()> {
    cluster.create_topic("bulk", 6, &[])?;
    let producer = producer(cluster, &[("buffer.memory", "2000000")])?;
    let records: Vec<_> = (0..200_000).map(|number| samples::record("bulk", number)).collect();
    let (all_at_once, rest) = records.split_at(100_000);
    let mut deliveries = Vec::from_iter(producer.send_all_blocking(all_at_once)?);
    for some in rest.chunks(500) {
        deliveries.extend(producer.try_send_all(some).or_else(|_| producer.send_all_blocking(some))?);
    }
    let ledger = Ledger::collect("bulk", deliveries);
    ensure!(ledger.errors().count() == 0, "records failed, the first with: {:?}", ledger.errors().next());
    ledger.audit(&cluster.bootstrap())
}

fn compressed(cluster: &Cluster, codec: &str, codec_number: u8) -> Result<()> {
    let topic = format!("codec-{codec}");
    cluster.create_topic(&topic, 6, &[])?;
    Ledger::send(&producer(cluster, &[("compression.type", codec)])?, &topic, 1_000_000)?
        .audit(&cluster.bootstrap())?;
    // A consumer hides the codec, so look at the broker's file.
    let codecs = batch_codecs(&cluster.first_segment(&topic, 0)?);
    ensure!(codecs.contains(&codec_number), "no batch is stored with this codec: {codecs:?}");
    Ok(())
}

fn batch_codecs(mut segment: &[u8]) -> Vec<u8> {
    let mut codecs = Vec::new();
    while let Some(header) = segment.first_chunk::<23>() {
        codecs.push(header[22] & 0b111);
        let length = u32::from_be_bytes([header[8], header[9], header[10], header[11]]);
        segment = segment.get(12 + length as usize..).unwrap_or_default();
    }
    codecs
}

fn without_waiting_for_replicas(cluster: &Cluster, acks: &str, fate: Fate) -> Result<()> {
    const RECORDS: usize = 50_000;
    let topic = format!("acks-{acks}");
    cluster.create_topic(&topic, 6, &[])?;
    let producer = producer(cluster, &[("acks", acks)])?;
    let ledger = Ledger::send(&producer, &topic, RECORDS)?;
    ensure!(ledger.outcomes.iter().flatten().all(|ack| ack.fate == fate), "not every record ended as {fate:?}");
    // Consumers see a record only once it is replicated.
    wait_for("the records to show", || {
        Ok((readback::all(&cluster.bootstrap(), &topic)?.len() >= RECORDS).then_some(()))
    })?;
    ledger.audit(&cluster.bootstrap())
}
