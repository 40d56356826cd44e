//! Configuration: text as people write it goes into a [`Config`], and checked [`Settings`] come out.

mod address;
mod collect;
pub(crate) mod file;
mod foreign;
mod hooks;
mod jaas;
mod key;
mod keys;
mod listing;
mod partitioner_keys;
mod placement;
mod providers;
mod resolve;
pub(crate) mod sasl;
mod secrets;
mod setters;
mod settings;
#[cfg(test)]
mod tests;
pub(crate) mod tls;
mod token;
mod unknown;

use std::collections::BTreeMap;
use std::fmt;

pub use address::Address;
pub(crate) use hooks::Hooks;
use key::{Key, Name};
pub use listing::ConfigEntry;
pub use placement::Placement;
pub(crate) use placement::hash_key;
use secrets::shown;
pub(crate) use secrets::{Secret, repeated};
pub use setters::Mechanism;
pub use settings::Acks;
pub(crate) use settings::*;
pub use token::Token;
pub(crate) use token::TokenProvider;

use crate::error::{Error, ErrorKind, Result};

/// A producer's settings, under Java's or librdkafka's names.
///
/// ```
/// let mut config = eilbote::Config::new();
/// config.set("bootstrap.servers", "localhost:9092")?.set("compression.type", "lz4")?;
/// config.linger(std::time::Duration::from_millis(20));
/// # Ok::<(), eilbote::Error>(())
/// ```
///
/// A later value replaces an earlier one, so [load a file](Self::load) first and override it afterwards.
/// `Debug` shows no secret.
#[derive(Clone, Default)]
pub struct Config {
    /// By the key's main name.
    values: BTreeMap<&'static str, Value>,
    /// Other clients' keys, which change nothing here. Any of them may hold a secret, so none is ever shown.
    ignored: BTreeMap<String, Secret>,
    /// Whether a name was used that [shows](key::shows_librdkafka) these to be librdkafka's.
    from_librdkafka: bool,
    /// Whether a name was used that only Java knows.
    has_java_name: bool,
    /// Why a pair was not set by `extend`, which cannot return an error.
    deferred_error: Option<Error>,
    token_provider: Option<TokenProvider>,
    pub(crate) hooks: Hooks,
}

#[derive(Clone)]
struct Value {
    key: &'static Key,
    /// The name it was set under, for messages.
    name: &'static str,
    text: String,
}

impl Config {
    /// The defaults. Only `bootstrap.servers` must be added.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one key. It fails for an unknown key, a bad value, or a behaviour that eilbote cannot honour.
    /// Settings that contradict each other are found when the configuration is used, or by [`validate`](Self::validate).
    pub fn set(&mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Result<&mut Self> {
        let (key, value) = (key.as_ref(), value.as_ref());
        let found = Name::find(key).ok_or_else(|| unknown::given_name(key))?;
        match found {
            Name::Ours(key, name) => {
                drop(self.values.insert(key.name, Value { key, name, text: key.check(name, value)? }))
            }
            Name::Foreign(foreign) => {
                let name = key::plain(key);
                foreign.check(&name, value)?;
                self.ignored.insert(name, Secret(value.trim().into()));
            }
        }
        self.from_librdkafka |= key::shows_librdkafka(key);
        self.has_java_name |= foreign::is_java_only(&key::plain(key));
        Ok(self)
    }

    /// A stricter [`set`](Self::set), for a key that is meant for this producer alone, as on a command line.
    ///
    /// `set` ignores other clients' keys, so that they can share a file. This refuses those among them that would
    /// have changed the records, such as the Schema Registry's.
    pub fn require(&mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Result<&mut Self> {
        foreign::check_required(&key::plain(key.as_ref()), value.as_ref())?;
        self.set(key, value)
    }

    /// Declares that the settings were written for librdkafka. Setting a key that only librdkafka has does the same.
    ///
    /// Settings that both clients have then take librdkafka's meaning, and records with a key need a `partitioner`.
    pub fn written_for_librdkafka(&mut self) -> &mut Self {
        self.from_librdkafka = true;
        self
    }

    /// The value that was set for `key`, under any of its names. This includes other clients' keys that are ignored.
    ///
    /// The value may be a secret. [`entries`](Self::entries) masks secrets, and also has the defaults.
    pub fn get(&self, key: &str) -> Option<&str> {
        match Name::find(key)? {
            Name::Ours(key, _) => self.values.get(key.name).map(|value| &*value.text),
            Name::Foreign(_) => self.ignored.get(&key::plain(key)).map(|value| &*value.0),
        }
    }

    /// Checks the settings against each other, as creating a producer does. It opens no file or connection.
    pub fn validate(&self) -> Result<()> {
        self.settings().map(drop)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Config ")?;
        f.debug_map().entries(self.values.values().map(|it| (it.name, shown(it.key, &it.text)))).finish()
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

/// The error for a setting that this build cannot serve.
pub(crate) fn needs_feature(what: &str, feature: &str) -> Error {
    invalid(format!("{what} needs eilbote's `{feature}` feature, which this build lacks"))
}
