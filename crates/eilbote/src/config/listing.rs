//! Every key with its value, for people to read.

use super::Config;
use super::keys::GROUPS;
use super::secrets::shown;

/// One key of a [`Config`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigEntry {
    /// The heading that the key stands under.
    pub group: &'static str,
    /// Its main name.
    pub key: &'static str,
    /// librdkafka's other names for it.
    pub aliases: Vec<&'static str>,
    /// Empty if it has none.
    pub default: &'static str,
    /// The value in effect, which may follow from other keys. Empty if it has none; `[hidden]` for a secret.
    pub value: String,
    /// Whether the value was set.
    pub is_set: bool,
    /// What it means.
    pub doc: &'static str,
}

impl Config {
    /// Every key, group by group, with its default and the value in effect. Secrets are masked.
    pub fn entries(&self) -> Vec<ConfigEntry> {
        let keys = GROUPS.iter().flat_map(|(group, keys)| keys.iter().map(move |key| (group, key)));
        keys.map(|(group, key)| ConfigEntry {
            group,
            key: key.name,
            aliases: key.names().filter(|name| *name != key.name).collect(),
            default: key.default,
            value: shown(key, &self.effective(key)).into(),
            is_set: self.values.contains_key(key.name),
            doc: key.doc,
        })
        .collect()
    }
}
