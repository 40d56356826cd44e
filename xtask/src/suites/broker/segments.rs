//! Kafka's tool reads our files, and our broker serves Kafka's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use eilbote_broker::{Broker, Options};

use crate::java::{self, Tuning};
use crate::kafka::Version;
use crate::process::{Process, tail};
use crate::{kcat, readback};

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Adds a topic of several segments to what the clients left in `data`, and has every file checked.
pub fn dump_ours(data: &Path) -> Result<()> {
    let broker = Broker::start(Options::new(data))?;
    let address = broker.address().to_string();
    super::librdkafka::administer(&address, "create rolled 1 segment.bytes=1048576", "NO_ERROR")?;
    let lines = format!("{:100}\n", "record").repeat(30_000);
    kcat::run(
        &["-b", &address, "-P", "-t", "rolled", "-X", "batch.num.messages=25", "-X", "transactional.id=rolled"],
        lines.as_bytes(),
    )?;
    drop(broker);

    let files: Vec<_> = entries(data)?.iter().flat_map(|folder| entries(folder).unwrap_or_default()).collect();
    let dump_all =
        |suffix: &str| dump(files.iter().filter(|file| file.extension().is_some_and(|found| found == suffix)));
    let batches = dump_all("log")?;
    ensure!(
        batches.matches("isvalid: true").count() > 1000 && !batches.contains("isvalid: false"),
        "{}",
        tail(&batches)
    );
    ensure!(!batches.contains("invalid bytes") && batches.contains("endTxnMarker: COMMIT"), "{}", tail(&batches));
    ensure!(dump_all("index")?.matches("position:").count() > 500, "the offset indexes are nearly empty");
    ensure!(dump_all("timeindex")?.matches("timestamp:").count() > 10, "the time indexes are nearly empty");
    Ok(())
}

/// What DumpLogSegments prints, unless it complains. It does that on its standard error, and still succeeds.
fn dump<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Result<String> {
    let files: Vec<_> = files.map(|file| file.display().to_string()).collect();
    let (printed, complaints) = (tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?);
    let mut tool =
        java::kafka_class(Version::NEWEST, Tuning::QuickStart, "warn", "org.apache.kafka.tools.DumpLogSegments")?;
    tool.args(["--deep-iteration", "--files", &files.join(",")]).stdout(printed.reopen()?).stderr(complaints.reopen()?);
    let status = Process::spawn(&mut tool)?.wait()?;
    let complaints = fs::read_to_string(complaints)?;
    // It takes the start of every segment but the first for a gap, in Kafka's own files too.
    let harmless = |line: &str| line.starts_with("Non-consecutive offsets") || line.contains(" -1 is followed by");
    ensure!(status.success() && complaints.lines().all(harmless), "{}", tail(&complaints));
    Ok(fs::read_to_string(printed)?)
}

/// Copies partitions from under a running Kafka, whose indexes are then padded with zeros, and compares what is served.
pub fn serve_kafkas(bootstrap: &str, kafka: &Path, ours: &Path) -> Result<()> {
    let topics = ["franz-codecs", "kcat-codecs", "java-transactions"];
    let data = entries(kafka)?.pop().context("Kafka has no data folder")?.join("0");
    for partition in topics.map(|topic| format!("{topic}-0")) {
        fs::create_dir_all(ours.join(&partition))?;
        for file in entries(&data.join(&partition))? {
            fs::copy(&file, ours.join(file.strip_prefix(&data)?))?;
        }
    }
    let broker = Broker::start(Options { auto_create_topics: false, ..Options::new(ours) })?;
    for topic in topics {
        let read = |bootstrap: &str| readback::all(bootstrap, topic).map(|records| format!("{records:?}"));
        let expected = read(bootstrap)?;
        ensure!(expected.len() > 100 && read(&broker.address().to_string())? == expected, "{topic} differs");
    }
    let findings = broker.take_findings();
    ensure!(findings.is_empty(), "{findings:?}");
    Ok(())
}
