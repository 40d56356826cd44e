//! Running a scenario in a process of its own, since the tracing subscriber and standard error belong to the process.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::NamedTempFile;

use super::PATIENCE;

const CHILD: &str = "EILBOTE_TEST_CHILD";

/// Runs the calling test again in a child that does `scenario`, and lets `check` see its standard output and error.
pub fn in_a_process(scenario: impl FnOnce(), check: impl FnOnce(&str, &str)) {
    if env::var_os(CHILD).is_some() {
        return scenario();
    }
    let err = NamedTempFile::new().unwrap();
    let (outcome, err) = (run_child(err.reopen().unwrap().into()), text(&err));
    check(&outcome.unwrap_or_else(|out| panic!("{out}{err}")), &err);
}

/// Like [`in_a_process`], where standard error is a full pipe that nobody reads.
pub fn with_standard_error_blocked(scenario: impl FnOnce()) {
    if env::var_os(CHILD).is_some() {
        std::panic::set_hook(Box::new(|panic| println!("{panic}")));
        thread::spawn(|| io::stderr().write_all(&vec![b'.'; 16 << 20]));
        thread::sleep(Duration::from_millis(100));
        return scenario();
    }
    run_child(Stdio::piped()).unwrap_or_else(|out| panic!("{out}"));
}

/// Returns the child's standard output, as an error unless its test passed.
fn run_child(stderr: Stdio) -> Result<String, String> {
    let out = NamedTempFile::new().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(CHILD, "1");
    let mut child = command.stdout(out.reopen().unwrap()).stderr(stderr).spawn().unwrap();
    // The child's own guards come first, since they know what hangs.
    let deadline = Instant::now() + 2 * PATIENCE;
    while child.try_wait().unwrap().is_none() {
        if Instant::now() > deadline {
            child.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(5));
    }
    let (status, out) = (child.wait().unwrap(), text(&out));
    if status.success() && out.contains("1 passed") { Ok(out) } else { Err(format!("{status}\n{out}")) }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
