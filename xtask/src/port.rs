//! Ports for servers that get killed and come back.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

/// Holds a loopback port below those that the system hands out, so that nobody takes it while its server is down.
pub fn reserve() -> Result<TcpListener> {
    let mut attempts = (0..1000).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, fastrand::u16(10_000..32_000))));
    attempts.find_map(Result::ok).context("no free port on loopback")
}
