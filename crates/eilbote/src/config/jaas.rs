//! `sasl.jaas.config`: `some.LoginModule required name="value" ...;`.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use super::invalid;
use crate::error::{Error, Result};

/// How the options of Kafka's, Strimzi's and Amazon's login modules begin.
const FAMILIES: &[&str] = &["oauth.", "ssl.", "unsecuredLogin", "user_", "awsRole", "awsMax", "awsAdd"];

#[derive(Default)]
pub(super) struct Jaas {
    /// The class, without its package.
    pub module: String,
    pub options: BTreeMap<String, String>,
    /// The options' names, in the order in which they stand.
    names: Vec<String>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

/// Never repeats the text, which holds a password.
fn malformed(problem: &str) -> Error {
    invalid(format!(r#"sasl.jaas.config {problem}; expected: LoginModule required username="..." password="...";"#))
}

impl Jaas {
    pub fn parse(text: &str) -> Result<Self> {
        use Token::*;
        let tokens = tokens(text)?;
        let is_flag = |flag: &str| ["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_lowercase());
        let (module, rest) = match &tokens[..] {
            [Text(module), Text(flag), rest @ ..] if is_flag(flag) => (module, rest),
            _ => return Err(malformed("does not start with a login module and a flag")),
        };
        let option = |tokens: &[Token]| match tokens {
            [Text(name), Equals, Text(value)] => Ok((name.clone(), value.clone())),
            [End, ..] => Err(malformed("goes on after its semicolon")),
            _ => Err(malformed("has an option that is not name=\"value\"")),
        };
        let options: Vec<_> = rest.strip_suffix(&[End]).unwrap_or(rest).chunks(3).map(option).collect::<Result<_>>()?;
        Ok(Self {
            module: module.rsplit('.').next().unwrap_or_default().into(),
            names: options.iter().map(|(name, _)| name.clone()).collect(),
            options: options.into_iter().collect(),
        })
    }

    /// After a stray quote, a piece of a password stands where a name should. So only the names of known families are
    /// repeated.
    pub fn unknown_option(&self, name: &str) -> Error {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"._".contains(&byte));
        let is_known = is_plain && FAMILIES.iter().any(|family| name.starts_with(family));
        invalid(match self.names.iter().position(|other| other == name) {
            Some(_) if is_known => format!("the option {name} in sasl.jaas.config cannot be honoured"),
            Some(index) => format!(
                "option {} in sasl.jaas.config is unknown; remove it or, if it is a piece of a value, put that value \
                 in quotes of a kind that it does not hold",
                index + 1
            ),
            None => "sasl.oauthbearer.config takes only principal=NAME and extension_NAME=VALUE".into(),
        })
    }
}

fn tokens(text: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        tokens.push(match c {
            _ if c.is_whitespace() => continue,
            '=' => Token::Equals,
            ';' => Token::End,
            '"' | '\'' => Token::Text(quoted(&mut chars, c)?),
            '“' | '”' | '‘' | '’' => return Err(malformed("has typographic quotes")),
            _ => {
                let rest = std::iter::from_fn(|| chars.next_if(|c| !c.is_whitespace() && !"=;".contains(*c)));
                Token::Text([c].into_iter().chain(rest).collect())
            }
        });
    }
    Ok(tokens)
}

/// Escapes are those of Java's `StreamTokenizer`.
fn quoted(chars: &mut Peekable<Chars>, quote: char) -> Result<String> {
    let unclosed = || malformed("has a quote that is not closed");
    let mut text = String::new();
    loop {
        text.push(match chars.next().ok_or_else(unclosed)? {
            c if c == quote => return Ok(text),
            '\\' => match chars.next().ok_or_else(unclosed)? {
                first @ '0'..='7' => {
                    let more =
                        std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8))).take(if first < '4' { 2 } else { 1 });
                    [first].into_iter().chain(more).fold(0, |code, digit| code * 8 + (digit as u8 - b'0')).into()
                }
                c => "abtnvfr".find(c).map_or(c, |index| char::from(7 + index as u8)),
            },
            c => c,
        });
    }
}
