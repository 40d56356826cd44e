//! What may be printed. A slip of the hand puts a password into another key's value, a key's name or a path, so
//! errors repeat no bad value at all, and other text only if it cannot be the outcome of such a slip.

use std::fmt;

use super::key::{Key, Kind};
use super::keys::OAUTH_EXTENSIONS;

const MASK: &str = "[hidden]";
/// Longer than a name or a path, and shorter than a private key.
const LONGEST_SHOWN: usize = 250;

/// Text that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Secret(pub String);

impl Secret {
    /// A server's words, without this secret if it has repeated it.
    pub fn strike_from(&self, text: &str) -> String {
        if self.0.is_empty() { text.into() } else { text.replace(&self.0, MASK) }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// The value of `key` as it may be printed.
pub(super) fn shown<'a>(key: &Key, text: &'a str) -> &'a str {
    match key.kind {
        _ if text.is_empty() => text,
        Kind::Secret => MASK,
        // A typed setter has not checked it.
        _ if key.check(key.name, text).is_err() => MASK,
        Kind::Text if key.name == OAUTH_EXTENSIONS.name && text.split(',').all(is_public_extension) => text,
        Kind::Text => repeated(text),
        Kind::Rewrites if text.split(',').any(is_setting_and_no_rule) => MASK,
        _ => text,
    }
}

/// Confluent Cloud's extensions are ids. Any other may be a credential.
fn is_public_extension(pair: &str) -> bool {
    let is_id = |value: &str| value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    pair.trim()
        .split_once('=')
        .is_some_and(|(name, id)| matches!(name, "logicalCluster" | "identityPoolId") && is_id(id))
}

/// `ssl.key.password=abc` reads as a rule about two hosts.
fn is_setting_and_no_rule(rule: &str) -> bool {
    let from = rule.split('=').next().unwrap_or_default().trim().to_ascii_lowercase();
    from.starts_with("ssl.") || from.starts_with("sasl.") || from.contains("password") || from.contains("secret")
}

/// A name, path or URL as it may be printed: not with further settings, a key or a password in it.
pub(crate) fn repeated(text: &str) -> &str {
    let has_password = || ["password:", "password ", "secret:", "secret "].iter().any(|it| text.contains(it));
    let is_url_with_user = text.contains("://") && text.contains('@');
    let is_key = text.len() > LONGEST_SHOWN || text.contains("PRIVATE KEY");
    if text.contains('=') || is_url_with_user || is_key || has_password() { MASK } else { text }
}

/// Whether a value has swallowed a security setting, for lack of a line break or a second `-X`. Brokers would be sent
/// it as a client's or user's name, and log it.
pub(super) fn holds_a_setting(value: &str) -> bool {
    let starts = value.match_indices("sasl.").chain(value.match_indices("ssl."));
    starts.map(|(start, _)| value[start..].bytes().take(100)).any(|rest| {
        rest.skip_while(|byte| byte.is_ascii_lowercase() || *byte == b'.').find(|byte| *byte != b' ') == Some(b'=')
    })
}
