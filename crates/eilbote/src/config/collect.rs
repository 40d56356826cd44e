//! A [`Config`] as a collection: built from pairs, and read entry by entry.

use super::{Config, ConfigEntry};

/// [Sets](Config::set) each pair in order. The first error is kept: [`validate`](Config::validate) returns it, and so
/// does everything that uses the configuration, whatever is set afterwards.
///
/// ```
/// let mut config = eilbote::Config::from([("bootstrap.servers", "localhost:9092")]);
/// config.extend([("lingr.ms", "20")]);
/// assert!(config.validate().unwrap_err().to_string().contains("did you mean `linger.ms`?"));
/// ```
impl<K: AsRef<str>, V: AsRef<str>> Extend<(K, V)> for Config {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        for (key, value) in pairs {
            if let Err(error) = self.set(key, value) {
                self.deferred_error.get_or_insert(error);
            }
        }
    }
}

/// Like [`extend`](Config::extend), starting from the defaults.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Config {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut config = Self::new();
        config.extend(pairs);
        config
    }
}

/// Like [`extend`](Config::extend), starting from the defaults.
impl<K: AsRef<str>, V: AsRef<str>, const LEN: usize> From<[(K, V); LEN]> for Config {
    fn from(pairs: [(K, V); LEN]) -> Self {
        Self::from_iter(pairs)
    }
}

/// Goes through [`Config::entries`], so secrets are masked.
impl IntoIterator for &Config {
    type Item = ConfigEntry;
    type IntoIter = std::vec::IntoIter<ConfigEntry>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries().into_iter()
    }
}
