//! Brokers' addresses, and rules that send connections elsewhere.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use super::invalid;
use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 9092;

/// A broker's host and port.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Reads `host`, `host:port` or `[v6]:port`. A listener's name in front, as in `SASL_SSL://`, is passed over.
impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (host, port) = split(text.split_once("://").map_or(text, |(_, rest)| rest))?;
        Ok(Self { host, port: port.unwrap_or(DEFAULT_PORT) })
    }
}

fn split(text: &str) -> Result<(String, Option<u16>)> {
    if text.contains('@') {
        return Err(invalid("an address cannot hold a user name or password"));
    }
    let bad = || invalid("an address is host:port, with a port from 1 to 65535");
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port != 0).ok_or_else(bad)?)),
        None => (text, None),
    };
    let is_name = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(ip) if Ipv6Addr::from_str(ip).is_ok() => Ok((ip.into(), port)),
        None if is_name(host) => Ok((host.into(), port)),
        _ => Err(bad()),
    }
}

pub(super) fn parse_list(text: &str) -> Result<Vec<Address>> {
    let list: Vec<_> =
        text.split([',', ' ', '\t']).filter(|it| !it.is_empty()).map(str::parse).collect::<Result<_>>()?;
    if list.is_empty() { Err(invalid("expected at least one host:port")) } else { Ok(list) }
}

/// Where to dial in place of an address. The first rule that matches counts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Rewrites(Vec<Rule>);

/// `None` matches anything on the left, and keeps the port on the right.
#[derive(Debug, Clone)]
struct Rule {
    from: (Option<String>, Option<u16>),
    to: (String, Option<u16>),
}

impl Rewrites {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let rule = |text: &str| {
            let (from, to) = text.split_once('=').ok_or_else(|| invalid("a rule is from=to"))?;
            let from = match from.trim() {
                "*" => (None, None),
                from => split(from).map(|(host, port)| (Some(host), port))?,
            };
            Ok(Rule { from, to: split(to.trim())? })
        };
        text.split(',').filter(|it| !it.trim().is_empty()).map(rule).collect::<Result<_>>().map(Self)
    }

    pub fn apply(&self, address: &Address) -> Address {
        let matches = |Rule { from: (host, port), .. }: &&Rule| {
            host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&address.host))
                && port.is_none_or(|port| port == address.port)
        };
        match self.0.iter().find(matches) {
            Some(Rule { to: (host, port), .. }) => Address { host: host.clone(), port: port.unwrap_or(address.port) },
            None => address.clone(),
        }
    }
}
