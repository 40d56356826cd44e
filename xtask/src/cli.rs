//! The `eilbote` command of this checkout.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Result, ensure};

/// Runs `eilbote` on `input` and returns what it printed. If it fails, the error holds its complaints.
pub fn run(arguments: &[&str], input: &[u8]) -> Result<String> {
    crate::process::output(Command::new(binary()?).args(arguments), input)
}

/// Builds it at the first call.
pub fn binary() -> Result<&'static PathBuf> {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    if let Some(binary) = BINARY.get() {
        return Ok(binary);
    }
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--quiet", "--package", "eilbote-cli"]).current_dir(crate::workspace());
    // With this program's profile, it lands beside this program.
    let status = cargo.args((!cfg!(debug_assertions)).then_some("--release")).status()?;
    ensure!(status.success(), "cannot build the eilbote command");
    let binary = env::current_exe()?.with_file_name("eilbote");
    Ok(BINARY.get_or_init(|| binary))
}
