//! TLS, SASL and the readiness check, against mocks. `cargo xtask interop security` runs them against Kafka.
#![cfg(all(feature = "keystores", feature = "oidc"))]

mod check;
mod gate;
mod logins;
mod pki;
mod tls;
mod tokens;

use crate::support::*;

/// The error of a first send. `max.block.ms` is longer than a test waits, so it has to come without a timeout.
fn first_error(config: Config) -> Error {
    deliver(&Producer::new(config).unwrap(), record(0)).unwrap_err()
}

fn assert_delivers(config: Config) {
    assert_eq!(deliver(&Producer::new(config).unwrap(), record(0)).unwrap().fate, Fate::Written);
}
