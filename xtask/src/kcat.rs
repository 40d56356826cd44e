//! kcat, which stands for librdkafka.

use std::process::Command;

use anyhow::Result;

/// Runs kcat on `input` and returns what it printed.
pub fn run(arguments: &[&str], input: &[u8]) -> Result<String> {
    // The empty file keeps the user's own kcat.conf out, and `-m` gives a loaded machine time for metadata.
    crate::process::output(Command::new("kcat").args(["-F", "/dev/null", "-m", "120"]).args(arguments), input)
}
