//! What a topic holds, according to Java's consumer.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};

use crate::java;
use crate::process::Dialogue;

/// Whether to show the records of aborted transactions.
#[derive(Clone, Copy)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

/// A record in the log.
#[derive(Debug)]
pub struct Stored {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    /// Whether the broker set the timestamp.
    pub log_append_time: bool,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// Hands `visit` every record up to the topic's present end, each partition in order.
pub fn read(
    bootstrap: &str,
    topic: &str,
    isolation: Isolation,
    mut visit: impl FnMut(Stored) -> Result<()>,
) -> Result<()> {
    let isolation = match isolation {
        Isolation::Committed => "read_committed",
        Isolation::Uncommitted => "read_uncommitted",
    };
    let mut consumer = Dialogue::spawn(java::program("Consume")?.args([bootstrap, topic, isolation]))?;
    while !consumer.output.fill_buf()?.is_empty() {
        visit(record(&mut consumer.output).context("Java's consumer broke off")?)?;
    }
    ensure!(consumer.process.wait()?.success(), "Java's consumer could not read {topic}");
    Ok(())
}

/// The committed records of a small topic.
pub fn all(bootstrap: &str, topic: &str) -> Result<Vec<Stored>> {
    let mut records = Vec::new();
    read(bootstrap, topic, Isolation::Committed, |record| {
        records.push(record);
        Ok(())
    })?;
    Ok(records)
}

fn record(input: &mut impl Read) -> Result<Stored> {
    Ok(Stored {
        partition: i32::from_be_bytes(array(input)?),
        offset: i64::from_be_bytes(array(input)?),
        timestamp: i64::from_be_bytes(array(input)?),
        log_append_time: array(input)? == [1],
        key: bytes(input)?,
        value: bytes(input)?,
        headers: (0..i32::from_be_bytes(array(input)?)).map(|_| header(input)).collect::<Result<_>>()?,
    })
}

fn header(input: &mut impl Read) -> Result<(String, Option<Vec<u8>>)> {
    Ok((String::from_utf8(bytes(input)?.context("a header has no name")?)?, bytes(input)?))
}

fn bytes(input: &mut impl Read) -> Result<Option<Vec<u8>>> {
    let Ok(length) = usize::try_from(i32::from_be_bytes(array(input)?)) else { return Ok(None) };
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(Some(bytes))
}

fn array<const N: usize>(input: &mut impl Read) -> Result<[u8; N]> {
    let mut array = [0; N];
    input.read_exact(&mut array)?;
    Ok(array)
}
