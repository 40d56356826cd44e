//! Running a scenario in a process of its own, since the tracing subscriber and standard error belong to the process.

use std::process::Command;
use std::{env, thread};

const CHILD: &str = "EILBOTE_TEST_CHILD";

/// Runs the calling test again in a child that does `scenario`, and lets `check` see its standard output and error.
pub fn in_a_process(scenario: impl FnOnce(), check: impl FnOnce(&str, &str)) {
    if env::var_os(CHILD).is_some() {
        return scenario();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(CHILD, "1");
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains("1 passed"), "{out}{err}");
    check(&out, &err);
}
