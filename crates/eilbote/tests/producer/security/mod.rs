//! TLS, SASL and the readiness check, against mocks. `cargo xtask interop security` runs them against Kafka.
#![cfg(all(feature = "keystores", feature = "oidc"))]

mod advice;
mod check;
mod gate;
mod logins;
mod pki;
mod tls;
mod tokens;

use crate::support::*;

/// The error of creating a producer, or of its first send. `max.block.ms` is longer than a test waits, so the error
/// has to come without a timeout.
fn first_error(config: Config) -> Error {
    Producer::new(config).and_then(|producer| deliver(&producer, record("refused"))).unwrap_err()
}

fn assert_delivers(config: Config) {
    assert_eq!(deliver(&Producer::new(config).unwrap(), record(0)).unwrap().fate, Fate::Written);
}

/// A record goes through, and none of the attempts that failed before it is in the log.
#[track_caller]
fn assert_mended(gate: &gate::Gate, config: Config) {
    assert_delivers(config);
    assert_eq!(values(&gate.cluster, 0), ["0"]);
}

/// Runs the calling test again once for each set of variables, with no others, and does `scenario` there.
fn in_environments(environments: &[Settings], scenario: impl FnOnce()) {
    const CHILD: &str = "EILBOTE_TEST_ENVIRONMENT";
    if std::env::var_os(CHILD).is_some() {
        return scenario();
    }
    for variables in environments {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]).env_clear().env(CHILD, "1");
        // Windows opens no socket without it.
        command.envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
        let stdout = String::from_utf8(command.envs(variables.iter().copied()).output().unwrap().stdout).unwrap();
        assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    }
}
