//! What the keys about partitioners ask for.

use super::keys::*;
use super::settings::{KeyHash, Keyless};
use super::{Config, invalid};
use crate::error::Result;

impl Config {
    pub(super) fn placement(&self) -> Result<(KeyHash, Keyless)> {
        let (class, keyless) = (self.given(PARTITIONER_CLASS), self.keyless()?);
        let ignore_keys = class.is_none() && self.value::<bool>(IGNORE_KEYS);
        let java = class.map(|_| PARTITIONER_CLASS).or(ignore_keys.then_some(IGNORE_KEYS));
        if let (Some(java), Some(_)) = (java, self.given(PARTITIONER)) {
            return Err(self.contradiction(PARTITIONER, java, "both say how keys are placed"));
        }
        match class.map(|class| class.trim_start_matches("org.apache.kafka.clients.producer.")) {
            Some("RoundRobinPartitioner") => return Ok((KeyHash::Ignore, Keyless::RoundRobin)),
            Some("UniformStickyPartitioner") => return Ok((KeyHash::Ignore, keyless)),
            Some("internals.DefaultPartitioner" | "DefaultPartitioner") | None => {}
            // The user's partitioner does the class's work.
            Some(_) if self.hooks.partitioner.is_some() => {}
            Some(_) => {
                return Err(invalid(
                    "partitioner.class: this Java class cannot run here; remove the key to place records as Java does \
                     by default or, in the library, use Config::partitioner",
                ));
            }
        }
        let name = self.effective(PARTITIONER);
        let hash = match name.trim_end_matches("_random") {
            _ if ignore_keys => return Ok((KeyHash::Ignore, keyless)),
            "" => return Ok((KeyHash::Undecided, keyless)),
            // librdkafka picks a random partition for each record that has a key.
            "random" if self.given(KEYLESS).is_none() => return Ok((KeyHash::Ignore, Keyless::RoundRobin)),
            "random" => KeyHash::Ignore,
            "consistent" => KeyHash::Crc32,
            "fnv1a" => KeyHash::Fnv1a,
            _ => KeyHash::Murmur2,
        };
        match self.given(KEYLESS) {
            _ if name.ends_with("random") => Ok((hash, keyless)),
            Some(_) => Err(self.contradiction(PARTITIONER, KEYLESS, "that partitioner hashes a missing key as empty")),
            None => Ok((hash, Keyless::HashedAsEmpty)),
        }
    }

    pub(super) fn preferred_rack(&self) -> Result<Option<String>> {
        match self.given(RACK).filter(|rack| !rack.is_empty()) {
            _ if !self.value::<bool>(RACK_AWARE) => Ok(None),
            Some(rack) => Ok(Some(rack.to_owned())),
            None => Err(invalid("partitioner.rack.aware needs client.rack")),
        }
    }

    fn keyless(&self) -> Result<Keyless> {
        let time = self.given(STICKY_TIME).map(|_| self.duration(STICKY_TIME));
        match (self.given(KEYLESS), time) {
            (Some("round_robin") | None, Some(time)) if time.is_zero() => Ok(Keyless::RoundRobin),
            (Some("sticky") | None, Some(time)) if !time.is_zero() => Ok(Keyless::StickyFor(time)),
            (_, Some(_)) => {
                Err(self.contradiction(KEYLESS, STICKY_TIME, "both say how records without a key are placed"))
            }
            (Some("round_robin"), None) => Ok(Keyless::RoundRobin),
            (_, None) => Ok(if self.value(ADAPTIVE) { Keyless::Adaptive } else { Keyless::Sticky }),
        }
    }
}
