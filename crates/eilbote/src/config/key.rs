//! What a key is, which values it takes, and how a name finds it.

use super::address::{self, Rewrites};
use super::foreign::{self, Foreign};
use super::keys::{GROUPS, PARTITIONER};
use super::{invalid, secrets};
use crate::error::Result;

/// One row of the [table](super::keys).
#[derive(Debug, Clone, Copy)]
pub(super) struct Key {
    pub name: &'static str,
    /// Names that only librdkafka uses. It may be `name` itself.
    pub librdkafka: &'static [&'static str],
    pub kind: Kind,
    /// Empty for none.
    pub default: &'static str,
    pub doc: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    Text,
    /// Text that is never shown.
    Secret,
    Bool,
    /// A whole number between these two, both included.
    Int(i64, i64),
    /// Milliseconds from this many to `i32::MAX`. Fractions are allowed.
    Millis(i64),
    OneOf(&'static [&'static str]),
    Addresses,
    Rewrites,
}

impl Key {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        GROUPS.iter().flat_map(|(_, keys)| keys.iter().copied())
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.librdkafka.iter().copied())
    }

    /// The one spelling of `value` that the rest of the module reads. An error calls the key `name`.
    pub fn check(&self, name: &str, value: &str) -> Result<String> {
        let text = value.trim();
        let refuse = |expected: String| invalid(format!("{name} takes {expected}"));
        let choose = |choices: &[&str]| {
            let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
            choice.map(|choice| choice.to_string()).ok_or_else(|| refuse(format!("one of {}", choices.join(", "))))
        };
        let named = |cause| invalid(name).caused_by(Some(cause));
        match self.kind {
            Kind::Text if secrets::holds_a_setting(text) => {
                Err(invalid(format!("{name} runs on into another setting; give each a line, or an -X, of its own")))
            }
            Kind::Text => Ok(text.into()),
            Kind::Secret => Ok(value.into()),
            // librdkafka's spellings.
            Kind::Bool if matches!(text, "1" | "t") => Ok("true".into()),
            Kind::Bool if matches!(text, "0" | "f") => Ok("false".into()),
            Kind::Bool => choose(&["true", "false"]),
            // Templates leave such keys blank where they do not apply.
            Kind::OneOf(_) if text.is_empty() && self.default.is_empty() => Ok(String::new()),
            Kind::OneOf(choices) => choose(choices),
            Kind::Int(min, max) => (text.parse::<i64>().ok().filter(|number| (min..=max).contains(number)))
                .map(|number| number.to_string())
                .ok_or_else(|| refuse(format!("a whole number from {min} to {max}"))),
            // Java takes a long here, and people write its maximum for "forever".
            Kind::Millis(min) => {
                (text.parse::<f64>().ok().filter(|millis| millis.is_finite() && *millis >= min as f64))
                    .map(|millis| millis.min(i32::MAX.into()).to_string())
                    .ok_or_else(|| refuse(format!("a number of milliseconds, {min} or more")))
            }
            Kind::Addresses => address::parse_list(text).map(|_| text.into()).map_err(named),
            Kind::Rewrites => Rewrites::parse(text).map(|_| text.into()).map_err(named),
        }
    }
}

/// What a name stands for.
#[derive(Clone, Copy)]
pub(super) enum Name {
    /// A key of the table, with the name that found it.
    Ours(&'static Key, &'static str),
    Foreign(&'static Foreign),
}

impl Name {
    /// Letter case does not count, nor does kcat's `topic.` in front.
    pub fn find(name: &str) -> Option<Self> {
        let exact = |name: &str| {
            let ours = Key::all().find_map(|key| Some(Self::Ours(key, key.names().find(|it| *it == name)?)));
            ours.or_else(|| foreign::find(name).map(Self::Foreign))
        };
        let name = name.trim().to_ascii_lowercase();
        exact(&name).or_else(|| exact(name.strip_prefix("topic.")?))
    }
}

/// Whether Java lacks the name, as it is spelt.
pub(super) fn is_librdkafka_only(name: &str) -> bool {
    let is_marked = |found| match found {
        Name::Ours(key, name) => key.librdkafka.contains(&name),
        Name::Foreign(foreign) => foreign.librdkafka_only,
    };
    Name::find(name).is_some_and(|found| is_marked(found) || name.trim().to_ascii_lowercase().starts_with("topic."))
}

/// Whether the name leaves no doubt. `partitioner` is also what people add to a Java file to share topics with
/// librdkafka.
pub(super) fn shows_librdkafka(name: &str) -> bool {
    is_librdkafka_only(name) && !name.trim().eq_ignore_ascii_case(PARTITIONER.name)
}

/// The one spelling of another client's key.
pub(super) fn plain(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase();
    name.strip_prefix("topic.").filter(|rest| foreign::find(rest).is_some()).unwrap_or(&name).into()
}
