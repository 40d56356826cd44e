//! A look at the command line ahead of clap, for what clap would misread, repeat or leave unexplained.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};

use crate::cluster::split_setting;
use crate::failure::{Exit, Result};

/// How the keys begin that may hold a secret.
const SECURITY_KEYS: [&str; 4] = ["sasl.", "ssl.", "basic.auth.", "bearer.auth."];
/// How those end that do.
const SECRET_ENDINGS: [&str; 7] =
    ["password", "secret", "jaas.config", "oauthbearer.config", "user.info", "key.pem", "keystore.key"];
/// The values that may be any text, by their names in the help.
const FREE_TEXT: [&str; 7] = ["TEXT", "DELIM", "KEY", "NAME", "NAME=VALUE", "[HEADER=]NAME", "A,B,..."];

const NO_COMMAND: &str = "a command comes before its flags; for kcat's -P write `eilbote produce -P`, for -C \
    `eilbote consume -C`, and in place of -L `eilbote topics describe`";
const SPLIT_SECRET: &str =
    "the word behind a secret may be part of it; move each -X to the end of the line, with its setting in quotes";

enum Word<'a> {
    /// A flag that takes a value, and what is glued to it, with any `=`.
    Takes(&'a Arg, &'a str),
    Switch,
    UnknownFlag,
    Plain,
}

/// The arguments for clap. A password that has come apart from its `-X` is refused here, before an error about an
/// unexpected argument or a missing file repeats it.
pub fn read(mut cli: Command) -> Result<Vec<OsString>> {
    cli.build();
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let mut words = words.iter().map(String::as_str).enumerate().skip(1).peekable();
    let mut command = &cli;
    while let Some((index, word)) = words.next() {
        match Word::new(command, word) {
            _ if word == "--" => words.try_for_each(|(_, word)| refuse_setting(word))?,
            // Behind it may be kcat's format string.
            Word::Switch if word == "-f" => _ = words.next_if(|(_, next)| !next.starts_with('-')),
            Word::UnknownFlag if std::ptr::eq(command, &cli) && !word.starts_with("--") => {
                return Err(Exit::Usage.because(NO_COMMAND));
            }
            Word::Switch | Word::UnknownFlag => {}
            Word::Plain => match command.find_subcommand(word) {
                Some(subcommand) => command = subcommand,
                None => refuse_setting(word)?,
            },
            Word::Takes(flag, glued) => {
                let value = match glued {
                    "" => words.next().map(|(_, next)| next),
                    _ => Some(glued.strip_prefix('=').unwrap_or(glued)),
                };
                match (flag.get_short(), value) {
                    // clap drops the `=` of `-K=>`, where kcat takes it for the beginning of the delimiter.
                    (Some(letter @ ('K' | 'D' | 'k')), _) if glued.starts_with('=') && !word.starts_with("--") => {
                        if glued != "=" {
                            let doubt = format!("the = behind -{letter} may or may not be part of the value");
                            return Err(Exit::Usage.because(format_args!("{doubt}; put a space behind -{letter}")));
                        }
                        arguments[index].push("=");
                    }
                    (Some('X'), Some(setting)) => {
                        let (key, _) = split_setting(setting)?;
                        if is_secret(key) && words.peek().is_some_and(|(_, next)| is_stray(command, next)) {
                            return Err(Exit::Usage.because(SPLIT_SECRET));
                        }
                    }
                    (_, Some(value)) if !takes_free_text(flag) => refuse_setting(value)?,
                    _ => {}
                }
            }
        }
    }
    Ok(arguments)
}

impl<'a> Word<'a> {
    fn new(command: &'a Command, word: &'a str) -> Self {
        let flag = |is_it: &dyn Fn(&Arg) -> bool, glued| match command.get_arguments().find(|flag| is_it(flag)) {
            Some(flag) if flag.get_action().takes_values() => Self::Takes(flag, glued),
            Some(_) => Self::Switch,
            None => Self::UnknownFlag,
        };
        match (word.strip_prefix("--"), word.strip_prefix('-')) {
            (Some(""), _) | (_, Some("")) => Self::Switch,
            (Some(long), _) => {
                let (name, glued) = long.split_at(long.find('=').unwrap_or(long.len()));
                let has_alias = |flag: &Arg| flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name));
                flag(&|flag| flag.get_long() == Some(name) || has_alias(flag), glued)
            }
            (_, Some(letters)) => (letters.char_indices())
                .map(|(at, letter)| flag(&|flag| flag.get_short() == Some(letter), &letters[at + letter.len_utf8()..]))
                .find(|word| !matches!(word, Self::Switch))
                .unwrap_or(Self::Switch),
            _ => Self::Plain,
        }
    }
}

fn takes_free_text(flag: &Arg) -> bool {
    flag.get_value_names().into_iter().flatten().any(|name| FREE_TEXT.contains(&name.as_str()))
}

fn is_secret(key: &str) -> bool {
    SECRET_ENDINGS.iter().any(|end| key.trim().to_ascii_lowercase().ends_with(end))
}

/// Whether an error may repeat `word`.
fn is_stray(command: &Command, word: &str) -> bool {
    matches!(Word::new(command, word), Word::Plain | Word::UnknownFlag) && !Path::new(word).exists()
}

fn refuse_setting(word: &str) -> Result<()> {
    let is_security = |key: &str| is_secret(key) || SECURITY_KEYS.iter().any(|start| key.starts_with(start));
    if word.split_once('=').is_some_and(|(key, _)| is_security(key)) && !Path::new(word).exists() {
        return Err(Exit::Usage.because("a setting stands without -X; put -X in front of each"));
    }
    Ok(())
}
