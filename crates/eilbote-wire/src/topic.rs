//! Kafka's rule for topic names.

/// The rule that [`is_valid_name`] checks, in words.
pub const NAME_RULE: &str = "a name is 1 to 249 ASCII letters, digits, '.', '_' or '-', and not \".\" or \"..\"";

/// Whether Kafka accepts `name` for a topic. Such a name is also safe as one component of a path.
pub fn is_valid_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
