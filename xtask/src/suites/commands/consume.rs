//! `eilbote consume`.

use anyhow::{Result, ensure};
use eilbote::{Record, TransactionalProducer};

use super::{eilbote, fails};
use crate::kafka::Cluster;
use crate::kcat;
use crate::ledger::config;

/// 2026-01-01, to which the records' timestamps add a few seconds.
const BASE: i64 = 1_767_225_600_000;

/// Both partitions get the same five records, whose timestamps are out of order.
fn fill(cluster: &Cluster, topic: &str) -> Result<()> {
    let records = [
        (1, r#""key":"k","value":"v","headers":[["a","1"],["b",null],["c",""],["a","x,y"]]"#),
        (2, r#""key":"","value":"""#),
        (5, r#""value":null"#),
        (3, r#""key":"é:","value":"two\nlines, \"quoted\"""#),
        (6, r#""key":"last","value":"z""#),
    ];
    let lines = records.map(|(second, fields)| format!("{{\"timestamp\":{},{fields}}}\n", BASE + second * 1000));
    eilbote(cluster, &format!("topics create {topic} --partitions 2 --config retention.ms=-1"), "")?;
    for (partition, codec) in [(0, "none"), (1, "gzip")] {
        eilbote(cluster, &format!("produce -t {topic} -p {partition} -z {codec} --format envelope"), &lines.concat())?;
    }
    Ok(())
}

pub fn like_kcat(cluster: &Cluster) -> Result<()> {
    fill(cluster, "compared")?;
    let at = |second: i64| BASE + second * 1000;
    let fixed = [
        "",
        "-u -q -c 2",
        r"-K \t -D \x1e",
        "-K= -Z",
        "-J",
        "-J -D ; -Z",
        r"-f %t|%p|%o|%T|%k|%K|%s|%S|%R|%h|%%\t\x41\r\n",
        r"-Z -f %k=%s\n",
        "-o beginning",
        "-o end",
        "-o 3",
        "-o -2",
        "-o -99",
        "-o 99 -X auto.offset.reset=earliest",
    ];
    let timed = [format!("-o s@{}", at(4)), format!("-o s@{} -o e@{}", at(2), at(4)), format!("-o 1 -o e@{}", at(9))];
    let bootstrap = cluster.bootstrap();
    for flags in fixed.into_iter().chain(timed.iter().map(String::as_str)) {
        let flags = format!("-C -e -t compared -p 1 {flags}");
        let arguments = flags.split_whitespace().chain(["-b", &bootstrap, "-X", "fetch.wait.max.ms=1"]);
        let theirs = kcat::run(&Vec::from_iter(arguments), b"")?;
        let ours = eilbote(cluster, &format!("consume {flags}"), "")?;
        ensure!(ours == theirs, "`{flags}` gives {ours:?}, and with kcat {theirs:?}");
    }
    Ok(())
}

pub fn selections(cluster: &Cluster) -> Result<()> {
    fill(cluster, "selected")?;
    for (flags, expected) in [
        ("--since 2026-01-01T00:00:02Z --until 2026-01-01T00:00:04Z", "0:1 0:3 1:1 1:3"),
        ("--since 2026-01-01T00:00:04Z", "0:2 0:4 1:2 1:4"),
        ("--since 2026-01-02", ""),
        ("-o 0:4,1:-2", "0:4 1:3 1:4"),
    ] {
        let printed = eilbote(cluster, &format!(r"consume -t selected --format-string %p:%o\n {flags}"), "")?;
        let mut places: Vec<_> = printed.lines().collect();
        places.sort_unstable();
        ensure!(places.join(" ") == expected, "`{flags}` gives {places:?}");
    }
    fails(cluster, "consume -t selected -o 0:6", "offset 6 is beyond the end, which is 5")
}

pub fn transactions(cluster: &Cluster) -> Result<()> {
    eilbote(cluster, "topics create open --partitions 1", "")?;
    eilbote(cluster, "produce -t open", "before\n")?;
    let mut producer = TransactionalProducer::new(config(&cluster.bootstrap(), &[("transactional.id", "open")])?)?;
    let transaction = producer.begin_blocking()?;
    transaction.send_blocking(Record::to("open").value("within"))?.wait()?;
    eilbote(cluster, "produce -t open", "after\n")?;

    fails(cluster, "consume -t open -m 2", "partition 0, offsets 1 to 2")?;
    let all = eilbote(cluster, "consume -t open -X isolation.level=read_uncommitted", "")?;
    ensure!(all == "before\nwithin\nafter\n", "read_uncommitted gives {all:?}");
    transaction.abort_blocking()?;
    let committed = eilbote(cluster, "consume -t open", "")?;
    ensure!(committed == "before\nafter\n", "after the abort it gives {committed:?}");
    Ok(())
}
