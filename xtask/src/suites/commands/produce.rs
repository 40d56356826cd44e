//! `eilbote produce`.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};

use super::eilbote;
use crate::kafka::Cluster;
use crate::kcat;

/// A byte-order mark, CRLF, blank lines, empty and missing keys and values, several delimiters, and no last line end.
const AWKWARD: &str = "\u{feff}k1:v1\r\n\n \nk2:\n:v3\n:\nplain\nk4:a:b;c::d\tz\n\t\n{\n}\né:ü\x1elast:unended";

pub fn like_kcat(cluster: &Cluster) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("input");
    std::fs::write(&file, AWKWARD)?;
    let (lines, whole) = (format!("-p 1 -K : -l {}", file.display()), format!("-p 1 -k K {}", file.display()));
    let fixed = [
        "-p 1",
        "-p 1 -Z",
        "-p 1 -K:",
        "-p 1 -K : -Z",
        "-p 1 -K ::",
        r"-p 1 -K \t",
        "-p 1 -k K",
        "-p 1 -k K -Z",
        "-p 1 -k K -K :",
        "-p 1 -k K -K : -Z",
        "-p 1 -D ;",
        r"-p 1 -D \x1e -K :",
        "-p 1 -D ::",
        "-p 1 -c 3",
        "-p 1 -c 0",
        "-p 1 -H a=1 -H b -H c= -H a=x=y",
        "-p 1 -z gzip",
    ];
    for (case, flags) in fixed.into_iter().chain([lines.as_str()]).enumerate() {
        compare(cluster, &format!("lines-{case}"), flags, "", AWKWARD)?;
    }
    compare(cluster, "whole", &whole, "--whole", "")?;

    let keyed: String = (0..100).map(|number| format!("key-{number}:{number}\n")).collect();
    compare(cluster, "crc", "-K :", "-X partitioner=consistent_random", &keyed)?;
    for partitioner in ["consistent", "murmur2", "fnv1a_random"] {
        compare(cluster, partitioner, &format!("-K : -X partitioner={partitioner}"), "", &keyed)?;
    }
    Ok(())
}

/// Sends `input` with the same `flags` through both programs. We also get `our_flags`.
fn compare(cluster: &Cluster, name: &str, flags: &str, our_flags: &str, input: &str) -> Result<()> {
    let (ours, theirs) = (format!("ours-{name}"), format!("theirs-{name}"));
    for topic in [&ours, &theirs] {
        eilbote(cluster, &format!("topics create {topic}"), "")?;
    }
    eilbote(cluster, &format!("produce -P -t {ours} {our_flags} {flags}"), input)?;
    let bootstrap = cluster.bootstrap();
    let arguments = ["-P", "-b", &bootstrap, "-t", &theirs].into_iter().chain(flags.split_whitespace());
    kcat::run(&Vec::from_iter(arguments), input.as_bytes())?;

    let (ours, theirs) = (records(cluster, &ours)?, records(cluster, &theirs)?);
    ensure!(!ours.is_empty() && ours == theirs, "`{flags}` gives {ours:?}, and with kcat {theirs:?}");
    Ok(())
}

/// As kcat reads them. The lengths tell null from empty.
fn records(cluster: &Cluster, topic: &str) -> Result<Vec<String>> {
    let format = r"%p/%o %K:%k %S:%s %h\x1f";
    let arguments = ["-C", "-e", "-b", &cluster.bootstrap(), "-t", topic, "-X", "fetch.wait.max.ms=1", "-f", format];
    let mut records = Vec::from_iter(kcat::run(&arguments, b"")?.split_terminator('\x1f').map(String::from));
    records.sort_unstable();
    Ok(records)
}

pub fn old_records(cluster: &Cluster) -> Result<()> {
    let month_ago = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() - 30 * 86_400_000;
    let input = format!("{{\"time\":{month_ago}}}\n");
    let send = |topic: &str, flags: &str| {
        eilbote(cluster, &format!("produce -t {topic} -k K --format jsonl --timestamp-field time {flags}"), &input)
    };
    eilbote(cluster, "topics create weekly --config retention.ms=604800000", "")?;
    let refusal = send("weekly", "").err().map(|error| error.to_string()).unwrap_or_default();
    ensure!(refusal.contains("keeps records for 7 days"), "a month-old record gives {refusal:?}");
    ensure!(records(cluster, "weekly")?.is_empty(), "the refused record was sent");
    send("weekly", "--allow-expired")?;

    let keeping = ["retention.ms=-1", "cleanup.policy=compact", "message.timestamp.type=LogAppendTime"];
    for (case, setting) in keeping.into_iter().enumerate() {
        let topic = format!("keeping-{case}");
        eilbote(cluster, &format!("topics create {topic} --config {setting}"), "")?;
        send(&topic, "")?;
        ensure!(records(cluster, &topic)?.len() == 1, "with {setting} the record is missing");
    }
    Ok(())
}
