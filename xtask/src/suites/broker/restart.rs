//! kcat writes and reads across restarts of the embedded broker.

use std::path::Path;

use anyhow::{Result, ensure};
use eilbote_broker::{Broker, Options};

use crate::kcat;

pub fn run(data: &Path) -> Result<()> {
    let mut written = String::new();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let broker = Broker::start(Options::new(data))?;
        let address = broker.address().to_string();
        let place = ["-b", &address, "-t", "kept", "-p", "0", "-K", ":"];
        let lines: String = (0..1000).map(|number| format!("{codec}:record {number}\n")).collect();
        kcat::run(&[&["-P", "-z", codec], &place[..]].concat(), lines.as_bytes())?;
        written += &lines;
        let read = kcat::run(&[&["-C", "-e", "-X", "check.crcs=true"], &place[..]].concat(), b"")?;
        ensure!(read == written, "kcat wrote {} lines and read {}", written.lines().count(), read.lines().count());
    }
    Ok(())
}
