//! The error for a key that nobody knows. A password, or a piece of one, can stand where a key should.

use super::invalid;
use super::key::{Key, Kind};
use crate::error::Error;

/// The most edits that make a typo.
pub(super) const TYPO: usize = 2;
/// Longer than any key.
const LONGEST: usize = 80;

/// The known name most like `name`, and how many edits away it is.
pub(super) fn nearest(name: &str) -> (usize, &'static str) {
    let name: String = name.chars().take(100).map(|c| if c == '_' { '.' } else { c.to_ascii_lowercase() }).collect();
    let distances = Key::all().flat_map(Key::names).map(|known| (strsim::osa_distance(&name, known), known));
    distances.min_by_key(|(distance, _)| *distance).expect("the table has keys")
}

/// For a name that came as an argument. It is repeated if it looks like a key, and no password may be glued to it.
pub(super) fn given_name(name: &str) -> Error {
    let is_plain = name.len() <= LONGEST && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'.');
    let starts_like = |known| (1..name.len()).any(|end| strsim::osa_distance(&name[..end], known) <= TYPO);
    let mut secret_keys = Key::all().filter(|key| matches!(key.kind, Kind::Secret)).flat_map(Key::names);
    let is_harmless = is_plain && name.contains('.') && !secret_keys.any(starts_like);
    error(name, is_harmless.then_some(name))
}

/// For a name in a file, where the line's number tells which it is.
pub(super) fn name_in_file(name: &str) -> Error {
    error(name, None)
}

fn error(name: &str, harmless: Option<&str>) -> Error {
    let (distance, nearest) = nearest(name);
    let is_typo = distance <= TYPO && name.contains(['.', '_']) && name.len() <= nearest.len();
    let subject = harmless.or(is_typo.then_some(name)).map_or("unknown key".into(), |it| format!("unknown key `{it}`"));
    let mut known = Key::all().map(|key| key.name);
    let related = known.find(|known| name.len() > 3 && (known.contains(name) || name.starts_with(known)));
    match Some(nearest).filter(|_| distance <= nearest.len() / 3).or(related) {
        Some(known) => invalid(format!("{subject}; did you mean `{known}`?")),
        None if !name.contains('.') || name.len() > LONGEST => {
            invalid("unknown key; keys look like `bootstrap.servers`")
        }
        None => invalid(format!("{subject}; the nearest is `{nearest}`")),
    }
}
