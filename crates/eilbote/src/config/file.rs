//! Property files, as Java and kcat read them, and environment variables.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::key::{self, Name};
use super::keys::JAAS;
use super::providers::Providers;
use super::{Config, invalid, repeated, unknown};
use crate::error::{Error, Result};

/// Far above any configuration or certificate store.
const MAX_FILE_SIZE: u64 = 16 << 20;
const BOM: char = '\u{feff}';

impl Config {
    /// Sets all that a Java `client.properties` or a librdkafka or kcat file holds. If it fails, nothing is set.
    ///
    /// `${env:NAME}` in a value stands for that environment variable.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<&mut Self> {
        let path = path.as_ref();
        let text = read_properties(path)?;
        self.load_str(&text).map_err(|cause| invalid(shown(path)).caused_by(Some(cause)))
    }

    /// Like [`load`](Self::load), for the text of such a file.
    pub fn load_str(&mut self, text: &str) -> Result<&mut Self> {
        let properties = parse(text)?;
        let providers = Providers::declared_in(&properties);
        let mut loaded = self.clone();
        let mut names = HashMap::new();
        for Property { line, name, value } in &properties {
            let found = Name::find(name).ok_or_else(|| at_line(*line, unknown::name_in_file(name)))?;
            let before = loaded.get(name).map(str::to_owned);
            providers.expand(value).and_then(|value| loaded.set(name, value)).map_err(|cause| at_line(*line, cause))?;
            // In librdkafka a topic's setting beats the general one, wherever it stands.
            let name = &name.to_ascii_lowercase();
            if let Name::Ours(key, _) = found
                && let Some(other) = names.insert(key.name, name.clone()).filter(|other| other != name)
                && before.as_deref() != loaded.get(name)
            {
                return Err(at_line(*line, invalid(format!("{name} contradicts {other}, which is the same setting"))));
            }
        }
        *self = loaded;
        Ok(self)
    }

    /// Sets the keys that environment variables name: with the prefix `KAFKA_`, `KAFKA_LINGER_MS` is `linger.ms`.
    ///
    /// Other variables with that prefix, such as `KAFKA_HOME`, are passed over unless they look like a misspelt key.
    pub fn load_env(&mut self, prefix: &str) -> Result<&mut Self> {
        let mut variables: Vec<_> = std::env::vars_os().collect();
        variables.sort();
        for (variable, value) in &variables {
            self.set_variable(prefix, &variable.to_string_lossy(), value.to_str())?;
        }
        Ok(self)
    }

    pub(super) fn set_variable(&mut self, prefix: &str, variable: &str, value: Option<&str>) -> Result<()> {
        let Some(name) = variable.strip_prefix(prefix) else { return Ok(()) };
        let name = name.trim_start_matches('_').replace('_', ".").to_ascii_lowercase();
        // A single word, such as the `debug` of Kafka's own scripts, is too common to take for another client's key.
        let is_meant = match Name::find(&name) {
            Some(Name::Ours(..)) => true,
            Some(Name::Foreign(_)) => name.contains('.'),
            None => name.contains('.') && unknown::nearest(&name).0 <= unknown::TYPO,
        };
        if !is_meant {
            return Ok(());
        }
        let set = value.ok_or_else(|| invalid("the value is not UTF-8")).and_then(|value| self.set(name, value));
        set.map(drop).map_err(|cause| invalid(variable).caused_by(Some(cause)))
    }
}

/// Reads a file that a setting names.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes));
    match read {
        Ok(len) if len as u64 > MAX_FILE_SIZE => Err(io::Error::other("it is over the limit of 16 MiB")),
        other => other,
    }
    .map_err(|cause| invalid(format!("cannot read {}", shown(path))).caused_by(Some(cause)))?;
    Ok(bytes)
}

fn shown(path: &Path) -> String {
    repeated(&path.to_string_lossy()).into()
}

/// Reads UTF-8, or UTF-16 after its byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    decode(&read(path)?).ok_or_else(|| not_text(path))
}

/// Like [`read_text`], but a comment may be in any encoding, since Java's own is Latin-1.
pub(super) fn read_properties(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let line = |line: &[u8]| match line.trim_ascii_start() {
        [b'#' | b'!', ..] => Some(String::from_utf8_lossy(line).into_owned()),
        _ => String::from_utf8(line.into()).ok(),
    };
    let by_lines = || bytes.split_inclusive(|byte| b"\r\n".contains(byte)).map(line).collect();
    decode(&bytes).or_else(by_lines).filter(|text| !text.contains('\0')).ok_or_else(|| not_text(path))
}

fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (units, []) => char::decode_utf16(units.iter().copied().map(unit)).collect::<Result<String, _>>().ok(),
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.into()).ok(),
    };
    text.map(|text| text.trim_start_matches(BOM).into())
}

fn not_text(path: &Path) -> Error {
    invalid(format!("{} is not UTF-8; save it as UTF-8", shown(path)))
}

pub(super) struct Property {
    pub line: usize,
    pub name: String,
    pub value: String,
}

fn at_line(line: usize, cause: Error) -> Error {
    invalid(format!("line {line}")).caused_by(Some(cause))
}

/// Java gives backslashes a meaning and kcat does not, so the file's keys decide how its values are read.
pub(super) fn parse(text: &str) -> Result<Vec<Property>> {
    let text = text.replace("\r\n", "\n");
    // Files that were joined have a byte-order mark in the middle.
    let lines = || (1..).zip(text.split(['\n', '\r']).map(|line| line.trim_start_matches(BOM).trim()));
    let has = |test: fn(&str) -> bool| lines().any(|(_, line)| test(split(line).0));
    let is_kcat = has(key::shows_librdkafka) && !has(|name| name.eq_ignore_ascii_case(JAAS.name));

    let mut properties = Vec::new();
    let mut lines = lines();
    while let Some((line, first)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut text = first.to_owned();
        let mut last = first;
        while !is_kcat && (last.len() - last.trim_end_matches('\\').len()) % 2 == 1 {
            text.pop();
            last = lines.next().map_or("", |(_, next)| next);
            text.push_str(last);
        }
        let (name, value) = split(&text);
        let value = if is_kcat { value.to_owned() } else { unescape(value).map_err(|cause| at_line(line, cause))? };
        properties.push(Property { line, name: name.into(), value });
    }
    Ok(properties)
}

/// A name ends at `=`, `:` or a space.
fn split(line: &str) -> (&str, &str) {
    let (name, rest) =
        line.split_at(line.find(|c: char| c == '=' || c == ':' || c.is_whitespace()).unwrap_or(line.len()));
    let rest = rest.trim_start();
    (name, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim())
}

/// Java's escapes name UTF-16 units, so a pair of them can make one character.
fn unescape(value: &str) -> Result<String> {
    let bad = || invalid(r"\u must be followed by a character's four hex digits; write \\ for a backslash");
    let mut units = Vec::new();
    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        let c = match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some('u')) => {
                let digits: String = chars.by_ref().take(4).collect();
                units.push(u16::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 4).ok_or_else(bad)?);
                continue;
            }
            (_, Some('n')) => '\n',
            (_, Some('r')) => '\r',
            (_, Some('t')) => '\t',
            (_, Some('f')) => '\x0c',
            (_, Some(c)) | (c, None) => c,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| bad())
}
