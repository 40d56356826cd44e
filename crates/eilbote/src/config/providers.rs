//! Kafka's stock config providers: `${env:NAME}`, `${file:PATH:KEY}` and `${directory:PATH:FILE}` in a value.

use std::collections::HashMap;
use std::path::Path;

use super::file::{self, Property};
use super::invalid;
use crate::error::Result;

/// Each provider's class, by the name that values call it.
pub(super) struct Providers<'a>(HashMap<&'a str, &'a str>);

impl<'a> Providers<'a> {
    pub fn declared_in(properties: &'a [Property]) -> Self {
        let declared = properties.iter().filter_map(|Property { name, value, .. }| {
            let name = name.strip_prefix("config.providers.")?.strip_suffix(".class")?;
            Some((name, value.rsplit('.').next()?))
        });
        Self([("env", "EnvVarConfigProvider")].into_iter().chain(declared).collect())
    }

    /// What only looks like a reference stays as it is, since a password may hold anything.
    pub fn expand(&self, value: &str) -> Result<String> {
        let mut pieces = value.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let reference = piece.split_once('}').and_then(|(reference, rest)| {
                let (provider, what) = reference.split_once(':')?;
                Some((self.0.get(provider)?, what, rest))
            });
            match reference {
                Some((class, what, rest)) => expanded.extend([&*look_up(class, what)?, rest]),
                None => expanded.extend(["${", piece]),
            }
        }
        Ok(expanded)
    }
}

fn look_up(class: &str, what: &str) -> Result<String> {
    let (path, name) = what.rsplit_once(':').unwrap_or(("", what));
    match class {
        "EnvVarConfigProvider" => std::env::var(name)
            .map_err(|_| invalid(format!("the environment variable {name} is not set, or not UTF-8"))),
        "DirectoryConfigProvider" => Ok(file::read_text(&Path::new(path).join(name))?.trim().into()),
        "FileConfigProvider" => {
            let properties = file::parse(&file::read_properties(path.as_ref())?)?;
            let found = properties.into_iter().rfind(|property| property.name == name);
            found.map(|property| property.value).ok_or_else(|| invalid(format!("{path} has no key {name}")))
        }
        _ => Err(invalid(format!("config.providers: the Java class {class} cannot run here"))),
    }
}
