//! Where we promise to do just what another client does.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use eilbote::Record;
use eilbote::serializer::{BigEndian, Serializer};

use super::producer;
use crate::kafka::Cluster;
use crate::process::output;
use crate::{java, kcat, readback};

/// No power of two, so that every bit of a hash counts, its sign too.
const PARTITIONS: usize = 11;

pub fn java_placement(cluster: &Cluster) -> Result<()> {
    let keys = random_keys(0, |_| true);
    same_placement(cluster, "java", &[], &keys, |topic| {
        let lines: String = keys.iter().map(|key| hex(key) + "\n").collect();
        output(java::program("ProduceKeys")?.args([&cluster.bootstrap(), topic]), lines.as_bytes())
    })
}

pub fn librdkafka_placement(cluster: &Cluster, partitioner: &str) -> Result<()> {
    // This one alone treats an empty key as no key.
    let shortest = usize::from(partitioner == "consistent_random");
    let keys = random_keys(shortest, |byte| !b"\0\t\n".contains(byte));
    same_placement(cluster, partitioner, &[("partitioner", partitioner)], &keys, |topic| {
        let lines: Vec<u8> = keys.iter().flat_map(|key| [key, &b"\ttheirs\n"[..]].concat()).collect();
        let (bootstrap, setting) = (cluster.bootstrap(), format!("partitioner={partitioner}"));
        kcat::run(
            &["-P", "-b", &bootstrap, "-t", topic, "-K", "\t", "-X", &setting, "-X", "enable.idempotence=true"],
            &lines,
        )
    })
}

fn random_keys(shortest: usize, allowed: impl Fn(&u8) -> bool) -> BTreeSet<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut keys = BTreeSet::new();
    while keys.len() < 10_000 {
        let length = random.usize(shortest..70);
        keys.insert(std::iter::repeat_with(|| random.u8(..)).filter(&allowed).take(length).collect());
    }
    keys
}

/// Both clients send every key to one topic, where each key has to show twice on one partition.
fn same_placement(
    cluster: &Cluster,
    name: &str,
    settings: &[(&str, &str)],
    keys: &BTreeSet<Vec<u8>>,
    other_client: impl FnOnce(&str) -> Result<String>,
) -> Result<()> {
    let topic = format!("placed-{}", name.replace('_', "-"));
    cluster.create_topic(&topic, PARTITIONS, &[])?;
    let producer = producer(cluster, settings)?;
    keys.iter().try_for_each(|key| producer.enqueue_blocking(Record::to(&topic).key(key).value("ours")))?;
    producer.flush_blocking()?;
    other_client(&topic)?;

    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for record in readback::all(&cluster.bootstrap(), &topic)? {
        partitions.entry(record.key).or_default().push(record.partition);
    }
    for key in keys {
        let found = partitions.remove(&Some(key.clone())).unwrap_or_default();
        ensure!(matches!(found[..], [one, other] if one == other), "key {} is on partitions {found:?}", hex(key));
    }
    Ok(())
}

pub fn java_numbers() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(3);
    // Zeros, extremes, infinities and odd NaNs; a narrower type takes the upper bits.
    let edges = [0, 1, u64::MAX, 1 << 63, u64::MAX >> 1, 0x7ff0 << 48, 0xfff0 << 48, 0x7f80 << 48, 0xff80 << 48];
    let mut cases = Vec::new();
    for bits in edges.into_iter().chain((0..1000).map(|_| random.u64(..))) {
        let (short, int, long) = ((bits >> 48) as i16, (bits >> 32) as i32, bits as i64);
        cases.extend([
            (format!("short {short}"), encoded(short)?),
            (format!("int {int}"), encoded(int)?),
            (format!("long {long}"), encoded(long)?),
            (format!("float {int}"), encoded(f32::from_bits(int as u32))?),
            (format!("double {long}"), encoded(f64::from_bits(bits))?),
        ]);
    }
    let questions: String = cases.iter().map(|(question, _)| format!("{question}\n")).collect();
    let answers = output(&mut java::program("SerializeNumbers")?, questions.as_bytes())?;
    let mut answers = answers.lines();
    for (question, ours) in &cases {
        let theirs = answers.next();
        ensure!(theirs == Some(ours), "for {question} we write {ours} and Java {theirs:?}");
    }
    Ok(())
}

fn encoded<T>(number: T) -> Result<String>
where
    BigEndian: Serializer<T>,
{
    let mut bytes = Vec::new();
    BigEndian.serialize(&number, &mut bytes).map_err(|error| anyhow!(error))?;
    Ok(hex(&bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
